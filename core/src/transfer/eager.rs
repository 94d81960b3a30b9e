//! A message that travels without being asked for.
//!
//! ```text
//!          fits one frame: MESSAGE
//!   New ---------------------------------------------------> sent
//!    |  START         all MORE frames out, prepaid             ^
//!    +-------> Body -------------------------------------------+
//!               | |   all out, not prepaid            consumed |
//!               | +------------------------> Confirm ----------+--> refused
//!               |  abort            STOP
//!               +--------> Stop ----------> refused
//! ```
//!
//! Between two endpoints, the whole message is paid for before it starts, so it never stalls for
//! credit. Where one side has no store, a message of any length goes this way: it pays as it goes,
//! and succeeds only on the receiver's report.

use core::task::Poll;

use zerocopy::IntoBytes;

use super::sar;
use crate::layout::{
    FLAG_ACTIVE, FLAG_REMOTE_DATA, FLAG_TAGGED, Flags, KIND_MESSAGE, KIND_MORE, KIND_START,
    KIND_STOP, MESSAGE_COST,
};
use crate::link::{Head, Link, Port, Source};

/// What a message carries beside its payload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Label {
    /// Each is 0 unless its flag is set.
    tag: u64,
    data: u64,
    /// `TAGGED`, `REMOTE_DATA` and `ACTIVE`, as in a frame.
    flags: u32,
}

impl Label {
    /// The label of a bare message.
    pub const NONE: Self = Self { tag: 0, data: 0, flags: 0 };

    /// The label of an active message: its header is the tag, and the handler's id the data.
    #[inline]
    pub const fn active(id: u32, header: u64) -> Self {
        Self { flags: FLAG_ACTIVE as u32, ..Self::NONE }.with_tag(header).with_data(Some(id as u64))
    }

    /// The same label, with a tag.
    #[inline]
    pub const fn with_tag(self, tag: u64) -> Self {
        Self { tag, flags: self.flags | FLAG_TAGGED as u32, ..self }
    }

    /// The same label, with or without 64 bits for the receiver's completion.
    #[inline]
    pub const fn with_data(self, data: Option<u64>) -> Self {
        match data {
            Some(data) => Self { data, flags: self.flags | FLAG_REMOTE_DATA as u32, ..self },
            None => Self { data: 0, flags: self.flags & !(FLAG_REMOTE_DATA as u32), ..self },
        }
    }

    #[inline]
    const fn has(&self, flag: u8) -> bool {
        self.flags & flag as u32 != 0
    }

    /// Whether it has no tag and no data.
    #[inline]
    pub const fn is_bare(&self) -> bool {
        self.flags == 0
    }

    /// Whether it is for a handler.
    #[inline]
    pub const fn is_active(&self) -> bool {
        self.has(FLAG_ACTIVE)
    }

    /// Its tag, if it is tagged.
    #[inline]
    pub const fn tag(&self) -> Option<u64> {
        if self.has(FLAG_TAGGED) { Some(self.tag) } else { None }
    }

    /// Its tag, or 0 if it has none.
    #[inline]
    pub const fn tag_or_zero(&self) -> u64 {
        self.tag
    }

    /// Its 64 bits for the receiver's completion, if it has any.
    #[inline]
    pub const fn data(&self) -> Option<u64> {
        if self.has(FLAG_REMOTE_DATA) { Some(self.data) } else { None }
    }

    /// The label of a frame with these flags and this tag. `data` is 0 unless it has any.
    #[inline]
    pub(crate) fn of_frame(flags: Flags, tag: u64, data: u64) -> Self {
        let flags = flags.bits() & (FLAG_TAGGED | FLAG_REMOTE_DATA | FLAG_ACTIVE);
        Self { tag: if flags & FLAG_TAGGED != 0 { tag } else { 0 }, data, flags: flags.into() }
    }

    /// `TAGGED`, `REMOTE_DATA` and `ACTIVE`, as in a frame.
    #[inline]
    pub(crate) const fn flags(&self) -> u32 {
        self.flags
    }

    /// The head of a frame with this label. Its body must start with [`records`](Self::records).
    #[inline]
    pub(crate) fn head(&self, kind: u8) -> Head {
        Head { kind, flags: Flags::from_bits_retain(self.flags as u8), tag: self.tag }
    }

    #[inline]
    pub(crate) fn records(&self) -> &[u8] {
        if self.has(FLAG_REMOTE_DATA) { self.data.as_bytes() } else { &[] }
    }

    /// Calls `with` on the [`records`](Self::records). Only its data then has to be in memory.
    #[inline]
    pub(crate) fn with_records<T>(self, with: impl FnOnce(&[u8]) -> T) -> T {
        let data = self.data;
        with(if self.has(FLAG_REMOTE_DATA) { data.as_bytes() } else { &[] })
    }

    /// The longest payload that goes in one frame with this label.
    #[inline]
    pub fn frame_limit<P: Port>(&self, link: &Link<P>) -> usize {
        link.frame_limit(self.records().len())
    }
}

/// The credit that a message costs when `len` bytes of it travel unasked.
#[inline]
pub const fn cost(len: usize) -> usize {
    len.saturating_add(MESSAGE_COST as usize)
}

/// Sends a message in one frame, if it fits and there is room and credit.
#[inline]
pub fn send_whole<P: Port, S: Source + ?Sized>(
    link: &mut Link<P>,
    label: Label,
    source: &S,
) -> bool {
    let (len, cost) = (source.size(), cost(source.size()));
    let head = label.head(KIND_MESSAGE);
    let sent = link.credit(cost) == cost
        && label.with_records(
            #[inline(always)]
            |records| link.send(head, records, source, 0, len),
        );
    if sent {
        link.spend(cost);
    }
    sent
}

/// Sends a message that needs two buffers in one frame, if it can. The caller then pays for it.
fn send_in_pair<P: Port, S: Source + ?Sized>(link: &mut Link<P>, label: Label, source: &S) -> bool {
    let len = source.size();
    len > label.frame_limit(link)
        && link.credit(cost(len)) == cost(len)
        && link.send_pair((label.head(KIND_MESSAGE), label.records()), source, 0, len)
}

/// The receiver gave the message up, or the sender did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Refused;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    New,
    Body,
    Confirm,
    Stop,
}

/// Sends one message. Nothing else may begin a message on the link until it has finished.
#[derive(Clone, Debug)]
pub struct Sender {
    state: State,
    prepaid: bool,
    /// The counts of the first and the last frame.
    first: u32,
    last: u32,
    sent: usize,
}

impl Sender {
    /// A sender that pays for the whole message before it starts, or else as it goes.
    #[inline]
    pub const fn new(prepaid: bool) -> Self {
        Self { state: State::New, prepaid, first: 0, last: 0, sent: 0 }
    }

    /// Whether the peer has seen any of the message.
    #[inline]
    pub fn has_begun(&self) -> bool {
        self.state != State::New
    }

    /// Gives the message up. Returns whether [`pump`](Self::pump) must go on until it is ready, to
    /// tell the peer. It will not read the payload again.
    pub fn abort(&mut self) -> bool {
        if self.state == State::Body {
            self.state = State::Stop;
        }
        self.state == State::Stop
    }

    /// Sends what there is room for. Pass the same label and payload each time.
    #[inline]
    pub fn pump<P: Port, S: Source + ?Sized>(
        &mut self,
        link: &mut Link<P>,
        label: Label,
        source: &S,
    ) -> Poll<Result<(), Refused>> {
        if self.state == State::Stop && link.send_records(Head::new(KIND_STOP, 0), &[]) {
            return Poll::Ready(Err(Refused));
        }
        self.pump_as(link, label, source, self.prepaid)
    }

    /// [`pump`](Self::pump), for a caller that knows `prepaid` at compile time, and sends any
    /// `STOP` itself.
    #[inline]
    pub(super) fn pump_as<P: Port, S: Source + ?Sized>(
        &mut self,
        link: &mut Link<P>,
        label: Label,
        source: &S,
        prepaid: bool,
    ) -> Poll<Result<(), Refused>> {
        let len = source.size();
        if self.state == State::New {
            let whole = len <= label.frame_limit(link) && link.credit(cost(len)) == cost(len);
            if whole && link.send(label.head(KIND_MESSAGE), label.records(), source, 0, len)
                || !P::PROFILE.compact && prepaid && send_in_pair(link, label, source)
            {
                link.spend(cost(len));
                return Poll::Ready(Ok(()));
            }
            // The pool may just have turned out to have no memory.
            let whole = whole && (P::PROFILE.compact || len <= label.frame_limit(link));
            if whole || !self.start(link, label, len, prepaid) {
                return Poll::Pending;
            }
        }
        if self.state == State::Body {
            let mut body = sar::Sender::new(Head::new(KIND_MORE, 0), self.sent..len);
            body.metered = !prepaid;
            let done = body.pump(link, source);
            self.sent = body.left.start;
            if done && prepaid {
                return Poll::Ready(Ok(()));
            } else if done {
                (self.state, self.last) = (State::Confirm, link.next_count().wrapping_sub(1));
            }
        }
        match self.state {
            State::Confirm if link.is_consumed(self.last) => {
                Poll::Ready(if link.is_refused(self.first) { Err(Refused) } else { Ok(()) })
            }
            _ => Poll::Pending,
        }
    }

    fn start<P: Port>(
        &mut self,
        link: &mut Link<P>,
        label: Label,
        len: usize,
        prepaid: bool,
    ) -> bool {
        let mut head = label.head(KIND_START);
        head.flags.set(Flags::CONFIRM, !prepaid);
        let cost = cost(if prepaid { len } else { 0 });
        let records = [label.data, len as u64];
        let records = records.get(usize::from(!label.has(FLAG_REMOTE_DATA))..).unwrap_or_default();
        self.first = link.next_count();
        if len == 0 || link.credit(cost) < cost || !link.send_records(head, records.as_bytes()) {
            return false;
        }
        link.spend(cost);
        self.state = State::Body;
        true
    }
}
