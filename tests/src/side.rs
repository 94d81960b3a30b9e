//! What a case needs of an endpoint, whichever kind it is.

use transom_core::endpoint::{End, Error, Filter, Message, OpId, PeerId, To};
use transom_core::transfer::Spans;

/// The sizes at which a rank changes its ways.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The longest message in a slot.
    pub inline: usize,
    /// The longest message in one frame.
    pub inject: usize,
    /// The longest message that completes unmatched.
    pub eager: usize,
    /// A length well beyond the eager limit and the pool.
    pub large: usize,
    /// More frames than the FIFO holds, and more than the pool has buffers.
    pub many: usize,
    /// The credit that each peer is sure of.
    pub share: usize,
    /// The credit that the peers have in common.
    pub reserve: usize,
}

/// Something that an endpoint has to tell.
#[derive(Debug)]
pub enum News {
    /// An operation has completed.
    Completed(OpId, Result<Message, Error>),
    /// A peer has gone.
    Left(PeerId, End),
    /// A peer has room for a try call.
    Room(PeerId),
}

/// How long a rank may sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// Not at all.
    None,
    /// Until there is news, or something has happened that is none, such as another rank's signal.
    UntilSignal,
    /// Until there is news.
    UntilNews,
}

/// One rank's endpoint, and a way to signal the other ranks that does not use it.
#[allow(missing_docs, reason = "the calls without a comment are the endpoint's own")]
pub trait Side {
    fn post_send(&mut self, to: To, message: Spans) -> Result<OpId, Error>;
    fn post_recv(&mut self, filter: Filter, buffer: Spans) -> Result<OpId, Error>;
    fn try_send(&mut self, to: To, message: &[u8]) -> Result<(), Error>;
    fn try_recv(&mut self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error>;
    fn cancel(&mut self, op: OpId);
    fn abort(&mut self, op: OpId);

    /// Makes progress, and may sleep if there is none.
    fn step(&mut self, patience: Patience);
    /// Waits a little for another rank's signal, without making progress.
    fn doze(&mut self);
    /// The next piece of news.
    fn news(&mut self) -> Option<News>;
    /// Ends every link in good order, once the accepted sends have completed.
    fn close(&mut self);
    /// Stops for good, with no word to anybody. The case then returns.
    fn die(&mut self);

    /// Tells the other ranks how far this one has come.
    fn signal(&mut self, stage: u32);
    /// How far the slowest rank has come.
    fn slowest(&self) -> u32;
}
