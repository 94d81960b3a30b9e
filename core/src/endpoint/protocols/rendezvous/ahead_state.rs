//! What a peer's state holds of the bytes that are sent ahead.

/// One peer's state, as sender and as receiver.
#[derive(Clone, Copy, Debug)]
pub struct Ahead {
    /// Whether a RESUME has come since this side last sent ahead.
    pub(super) invited: bool,
    pub(super) newest: Newest,
}

/// The peer's newest offer, to which any AHEAD frame belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Newest {
    /// Its frames are dropped.
    Missed,
    /// It has this name, and no such frame has been read yet.
    Offered(u64),
    /// Its frames go to the receive with this name.
    Resumed(u64),
    /// As `Resumed`, and one has come.
    Arriving(u64),
}

impl Ahead {
    pub const NEW: Self = Self { invited: false, newest: Newest::Missed };
}
