//! What a case needs of an endpoint, whichever kind it is.

use std::ptr::NonNull;

use transom_core::endpoint::{
    Active, At, Atomic, Claim, End, Error, Filter, Key, Loan, Message, OpId, PeerId, Rights, To,
    UnknownId, View, Written,
};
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
    /// The size of a pool buffer, or 0 if there are none.
    pub buffer: usize,
    /// How many of them it lends at a time.
    pub loans: usize,
    /// The longest active message that it takes.
    pub active: usize,
    /// What it can do with its peers' segments.
    pub reach: Reach,
}

impl Limits {
    /// The longest payload in one frame with remote data, or for a handler.
    pub fn inject_with_data(&self) -> usize {
        self.buffer.max(self.inline - 8)
    }
}

/// What a rank can do with a peer's segment by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Nothing: the bytes come through the link.
    None,
    /// Read it.
    Read,
    /// Write it too.
    Write,
}

/// An operation to post.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each is the endpoint's call of that name")]
pub enum Call {
    Send(To),
    Recv(Filter),
    MultiRecv { filter: Filter, min_free: usize },
    Write(At),
    Read(At),
    Atomic(At, Atomic),
    Flush(PeerId),
}

impl Call {
    /// Whether its success brings no completion.
    pub fn is_silent(&self) -> bool {
        match self {
            Self::Send(to) => to.is_silent(),
            Self::Write(at) | Self::Read(at) | Self::Atomic(at, _) => at.is_silent(),
            _ => false,
        }
    }
}

/// Something that an endpoint has to tell.
#[derive(Debug)]
pub enum News {
    /// An operation has a completion.
    #[allow(missing_docs, reason = "the fields are a completion's")]
    Completed { op: OpId, result: Result<Message, Error>, offset: usize, more: bool },
    /// A peer has gone.
    Left(PeerId, End),
    /// A peer has room for a try call.
    Room(PeerId),
    /// A peer has written, and has asked for an event.
    Written(Written),
    /// Active messages have found no handler.
    UnknownId(UnknownId),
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

/// What gets an id's active messages.
pub type Handler = Box<dyn FnMut(&mut Active<'_>) + Send>;

/// One rank's endpoint, and a way to signal the other ranks that does not use it.
#[allow(missing_docs, reason = "the calls without a comment are the endpoint's own")]
pub trait Side {
    /// A send whose one buffer lies in a segment goes from there, and can be viewed.
    fn post(&mut self, call: Call, buffers: Spans) -> Result<OpId, Error>;
    fn try_send(&mut self, to: To, pieces: &[&[u8]]) -> Result<(), Error>;
    /// `try_send_with`, for a closure that pushes these pieces.
    fn try_pack(&mut self, to: To, most: usize, pieces: &[&[u8]]) -> Result<usize, Error>;
    fn try_recv(&mut self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error>;
    fn peek(&mut self, filter: Filter) -> Option<Message>;
    fn claim(&mut self, filter: Filter) -> Option<Claim>;
    fn discard(&mut self, filter: Filter) -> Result<Message, Error>;
    fn cancel(&mut self, op: OpId);
    fn abort(&mut self, op: OpId);
    fn purge(&mut self, peer: PeerId);

    fn set_handler(&mut self, id: u32, handler: Option<Handler>);
    /// All of a segment, registered for one peer, is granted to it.
    fn register(&mut self, memory: Spans, _: Rights, _: Option<PeerId>) -> Result<Key, Error>;
    fn withdraw(&mut self, key: Key) -> Result<(), Error>;
    fn atomic_limit(&mut self, peer: PeerId, atomic: Atomic) -> usize;

    /// Takes a loan, and fills it with these pieces.
    fn lend(&mut self, peer: PeerId, pieces: &[&[u8]]) -> Result<Loan, Error>;
    fn post_loan(&mut self, to: To, loan: Loan) -> Result<OpId, Error>;
    fn give_back(&mut self, loan: Loan);
    /// Makes a segment, which lives as long as this side. `len` is a multiple of 4.
    fn segment(&mut self, len: usize, writable: bool) -> NonNull<[u8]>;
    /// A copy of what a view shows.
    fn view(&mut self, view: View) -> Result<Vec<u8>, Error>;
    fn release(&mut self, view: View) -> Result<(), Error>;

    /// Makes progress, and may sleep if there is none.
    fn step(&mut self, patience: Patience);
    /// Waits a little for another rank's signal, without making progress.
    fn doze(&mut self);
    /// The next piece of news.
    fn news(&mut self) -> Option<News>;
    /// Ends every link in good order, once the accepted sends have completed.
    fn close(&mut self);
    /// Ends a case that has left nothing open on any rank.
    fn leave(&mut self) {
        self.close();
    }
    /// Stops for good, with no word to anybody. The case then returns.
    fn die(&mut self);

    /// Tells the other ranks how far this one has come.
    fn signal(&mut self, stage: u32);
    /// How far the slowest rank has come.
    fn slowest(&self) -> u32;
}
