//! The table of accepted operations, and their completion queue.
//!
//! An operation ends twice: for its user, when it has a result and its buffers are free; and for
//! the link, when it owes the peer nothing more. Either may come first, so that a stopped peer
//! with a full FIFO holds up no completion. The entry is freed after both.

use super::heap::Scaled;
use super::index::{Index, Name, Node, Nodes};
use super::slab::{List, Occupied, Slab};
use crate::endpoint::error::Error;
use crate::endpoint::ids::{EntryId, OpId, PeerId, View};
use crate::endpoint::message::{Completion, Envelope, Filter, Message, Options};
use crate::link::Port;
use crate::profile::ON_HOST;
use crate::trace::trace;
use crate::transfer::{Sink, Spans};

/// What an operation is for, and so who gets its result.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Role {
    /// A receive. A `tentative` one leaves an offer in the store while it moves.
    Receive { view: bool, tentative: bool },
    /// A send, a write, a read, an atomic or a flush.
    Send(Options),
    /// A receive that has got a view.
    View,
    /// A tentative receive of the stored offer with this key.
    Tentative(EntryId),
    /// A buffer for many messages: where its free room starts, and its open parts.
    Multi { parts: List<1>, min_free: usize, offset: usize },
    /// The receive of one message for that buffer.
    Part { parent: EntryId, offset: usize },
    /// A receive for a message that nobody wants.
    Discard,
    /// A receive for an active message.
    Fetch,
    /// Not an operation, but the event of a peer's write.
    Event { offset: usize },
}

/// What an operation is about.
#[derive(Clone, Copy, Debug)]
#[repr(u64)]
pub enum Subject {
    /// A receive has not matched.
    Wanted(Filter, Queue),
    Message(Envelope),
}

/// Where the matcher keeps a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Front,
    Hashed,
    Masked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
enum Outcome {
    Open,
    /// Known, but parts of its buffer are still being filled.
    Held,
    /// In the completion queue.
    Ready,
    /// As `Ready` for a send or a receive that has ended with success, and so needs no closer look.
    Succeeded,
    Taken,
}

/// One operation, with the state `S` of its protocol. A message of one frame touches only the start.
///
/// A free entry keeps its last one, which has not failed, and has no node and the default state.
#[repr(C)]
pub struct Op<S> {
    outcome: Outcome,
    /// Whether the link is done with it.
    ended: bool,
    /// Whether its result is an error. That lies where its buffers did.
    failed: bool,
    pub role: Role,
    pub subject: Subject,
    /// Its place in the order of posting.
    pub serial: u64,
    node: [Option<Node>; ON_HOST],
    pub spans: Spans,
    pub state: S,
}

impl<S> Op<S> {
    #[inline(always)]
    fn blank() -> Self
    where
        S: Default,
    {
        Self {
            outcome: Outcome::Open,
            ended: false,
            role: Role::Discard,
            subject: Subject::Wanted(Filter::UNTAGGED, Queue::Front),
            serial: 0,
            failed: false,
            node: [None; _],
            spans: Spans::default(),
            state: S::default(),
        }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.outcome == Outcome::Open
    }

    /// Whether the index holds it.
    #[inline]
    pub fn is_exposed(&self) -> bool {
        self.node.iter().any(Option::is_some)
    }

    /// Whether its success takes no more than a place in the completion queue.
    #[inline]
    pub fn is_ordinary(&self) -> bool {
        #[cfg(feature = "gpu")]
        if self.spans.gpu_failure().is_some() {
            return false;
        }
        let heard = |options: Options| !options.contains(Options::SILENT);
        (matches!(self.role, Role::Receive { .. })
            || matches!(self.role, Role::Send(it) if heard(it)))
            && !self.is_exposed()
    }

    #[inline]
    pub fn is_posted(&self) -> bool {
        self.is_open() && matches!(self.subject, Subject::Wanted(..))
    }

    #[inline]
    pub fn envelope(&self) -> Option<Envelope> {
        if let Subject::Message(envelope) = self.subject { Some(envelope) } else { None }
    }

    /// Whether it has a message to or from this peer.
    #[inline]
    pub fn is_with(&self, peer: PeerId) -> bool {
        self.envelope().is_some_and(|it| it.peer == peer)
    }

    /// Whether it cannot end without this peer.
    #[inline]
    pub fn needs(&self, peer: PeerId) -> bool {
        !self.ended && self.peer() == Some(peer)
    }

    /// The peer without which it cannot complete.
    #[inline]
    pub fn peer(&self) -> Option<PeerId> {
        match self.subject {
            Subject::Wanted(filter, _) => filter.source(),
            Subject::Message(envelope) => Some(envelope.peer),
        }
    }

    fn fail(&mut self, error: &Error) {
        self.spans.park(error);
        self.failed = true;
    }

    #[inline]
    #[allow(unsafe_code)]
    fn result(&self, key: EntryId) -> Result<Message, Error> {
        if self.failed {
            // SAFETY: `fail` has parked it, and only an open operation is given other buffers.
            return Err(unsafe { self.spans.parked() });
        }
        let message = self.envelope().ok_or(Error::Cancelled)?.message();
        let view = matches!(self.role, Role::View).then_some(View { op: key, peer: message.peer });
        Ok(Message { view, ..message })
    }
}

impl<S, P: Port> Nodes for Slab<'_, Op<S>, P> {
    #[inline]
    fn node(&self, id: u32) -> Option<&Node> {
        self.get(id)?.node.first()?.as_ref()
    }

    #[inline]
    fn place(&mut self, id: u32) -> Option<&mut Option<Node>> {
        self.get_mut(id)?.node.first_mut()
    }
}

/// The operations whose results wait for the user.
pub struct Completions {
    queue: List<1>,
    /// Counts results, so that a caller can tell whether a step has produced one.
    pub count: u32,
}

impl Completions {
    #[inline(always)]
    fn push<S, P: Port>(&mut self, op: &mut Occupied<Op<S>, P>, outcome: Outcome) {
        op.outcome = outcome;
        op.push(&mut self.queue);
        self.count = self.count.wrapping_add(1);
    }

    /// [`Ops::finish`] with success, for an operation that [is ordinary](Op::is_ordinary), is
    /// open, has the default state, and has had room for its message.
    #[inline(always)]
    pub fn succeed<S, P: Port>(&mut self, op: &mut Occupied<Op<S>, P>) {
        op.ended = true;
        self.push(op, Outcome::Succeeded);
    }
}

/// An operation's first pair of links is its owner's, and the second is for the lists here.
#[cfg_attr(target_os = "none", repr(C))] // The most used field first, where it needs no offset.
pub struct Ops<'s, S, P: Port> {
    pub table: Slab<'s, Op<S>, P>,
    pub completions: Completions,
    pub names: Scaled<Index<P>>,
    events: List<1>,
    pub serial: u64,
    /// Counts the ends that protocols have brought about, wanted or not.
    pub finished: u32,
    /// A pointer, so that firmware without buffers for many messages does not have the code.
    complete_part: fn(&mut Self, EntryId, u32) -> Option<()>,
}

impl<'s, S: Default, P: Port> Ops<'s, S, P> {
    #[inline]
    pub fn new(table: Slab<'s, Op<S>, P>) -> Self {
        let completions = Completions { queue: List::EMPTY, count: 0 };
        Self {
            table,
            names: Scaled::new(Index::new),
            completions,
            events: List::EMPTY,
            serial: 0,
            finished: 0,
            complete_part: |_, _, _| None,
        }
    }

    /// A new operation, without buffers and without a place in the order of posting.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[allow(unsafe_code)]
    fn begin<'t>(
        table: &'t mut Slab<'s, Op<S>, P>,
        role: Role,
        subject: Subject,
    ) -> Option<Occupied<'t, 's, Op<S>, P>> {
        // SAFETY: an operation owns nothing, so dropping it changes nothing.
        let mut op = unsafe { table.reuse(Op::blank) }?;
        debug_assert!(!op.failed && !op.is_exposed());
        (op.outcome, op.ended, op.role, op.subject) = (Outcome::Open, false, role, subject);
        Some(op)
    }

    /// Frees an operation that has ended for both sides.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn free(mut op: Occupied<Op<S>, P>) {
        if !P::PROFILE.compact {
            (op.failed, op.state) = (false, S::default());
        }
        op.remove();
    }

    #[inline(always)]
    pub fn open(
        &mut self,
        role: Role,
        spans: Spans,
        subject: Subject,
    ) -> Result<Occupied<'_, 's, Op<S>, P>, Error> {
        let full = Error::TooManyOperations(self.table.limit());
        match self.try_open(role, spans, subject) {
            Some(op) => Ok(op),
            None => Err(full),
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn try_open(
        &mut self,
        role: Role,
        spans: Spans,
        subject: Subject,
    ) -> Option<Occupied<'_, 's, Op<S>, P>> {
        let mut op = Self::begin(&mut self.table, role, subject)?;
        self.serial += 1;
        (op.serial, op.spans) = (self.serial, spans);
        Some(op)
    }

    /// Adds a view that its user has already.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn open_view(&mut self, envelope: Envelope) -> Option<Occupied<'_, 's, Op<S>, P>> {
        let mut op = Self::begin(&mut self.table, Role::View, Subject::Message(envelope))?;
        self.serial += 1;
        (op.serial, op.outcome) = (self.serial, Outcome::Taken);
        Some(op)
    }

    /// Frees a view that no list holds, unless that takes [`finish`](Self::finish).
    #[inline]
    pub fn close_view(op: Occupied<Op<S>, P>) -> bool {
        let simple = op.outcome == Outcome::Taken && !op.is_exposed();
        if simple {
            Self::free(op);
        }
        simple
    }

    /// [`open`](Self::open), for the id alone.
    #[cfg_attr(target_os = "none", inline(always))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn add(&mut self, role: Role, spans: Spans, subject: Subject) -> Result<EntryId, Error> {
        Ok(self.open(role, spans, subject)?.key())
    }

    /// Adds a send that has succeeded already, and so needs only a completion.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn add_sent(&mut self, options: Options, envelope: Envelope) -> Option<EntryId> {
        let mut op = Self::begin(&mut self.table, Role::Send(options), Subject::Message(envelope))?;
        let key = op.key();
        match options.contains(Options::SILENT) {
            true => op.remove(),
            false => self.completions.succeed(&mut op),
        }
        Some(key)
    }

    /// Lets [`named`](Self::named) find an operation until it ends or is hidden.
    pub fn expose(&mut self, index: u32, name: Name) {
        self.names.of_mut::<P>().and_then(|names| names.insert(&mut self.table, index, name));
    }

    #[inline]
    pub fn hide(&mut self, index: u32) {
        if let Some(names) = self.names.of_mut::<P>()
            && self.table.node(index).is_some()
        {
            core::hint::cold_path();
            names.remove(&mut self.table, index);
        }
    }

    /// The oldest operation that was exposed under this name.
    #[inline]
    pub fn named(&self, name: Name) -> Option<u32> {
        self.names.of::<P>()?.first(&self.table, name)
    }

    /// Gives an operation its result, unless it has one. Its buffers are not touched again.
    #[inline]
    pub fn complete(&mut self, index: u32, outcome: Result<(), Error>) {
        let Some(mut op) = self.table.entry(index).filter(|op| op.is_open()) else { return };
        trace!("operation {} completes: {:?}", index, outcome);
        #[cfg(feature = "gpu")]
        let outcome = op.spans.gpu_failure().map_or(outcome, |code| Err(Error::Gpu(code)));
        let receives = !matches!(op.role, Role::Send(_) | Role::View);
        let truncated = op.envelope().filter(|it| receives && it.len > op.spans.capacity() as u64);
        let truncated = truncated.as_ref().map(Envelope::truncated);
        match outcome.as_ref().err().or(truncated.as_ref()) {
            Some(error) => op.fail(error),
            None => op.spans.clear(),
        }
        match op.role {
            Role::Send(options) if options.contains(Options::SILENT) && outcome.is_ok() => {
                op.outcome = Outcome::Taken
            }
            Role::Discard | Role::Fetch => op.outcome = Outcome::Taken,
            Role::Multi { parts, .. } if !parts.is_empty() => op.outcome = Outcome::Held,
            Role::Part { parent, .. } => _ = (self.complete_part)(self, parent, index),
            _ => self.completions.push(&mut op, Outcome::Ready),
        }
    }

    /// Lets operations be parts of a buffer for many from now on.
    pub fn allow_parts(&mut self) {
        self.complete_part = Self::close_part;
    }

    /// The open parts of a buffer for many.
    pub fn parts(&self, parent: EntryId) -> Option<List<1>> {
        if let Role::Multi { parts, .. } = self.table.find(parent)?.role {
            Some(parts)
        } else {
            None
        }
    }

    /// Adds one, which starts at `offset` in that buffer.
    pub fn add_part(
        &mut self,
        parent: EntryId,
        offset: usize,
        room: Spans,
        envelope: &Envelope,
    ) -> Option<u32> {
        let mut parts = self.parts(parent)?;
        let mut part =
            self.try_open(Role::Part { parent, offset }, room, Subject::Message(*envelope))?;
        part.push(&mut parts);
        let index = part.index();
        self.set_parts(parent, parts).and(Some(index))
    }

    /// Moves one to the completion queue. After the last, their buffer follows if it has its result.
    fn close_part(&mut self, parent: EntryId, index: u32) -> Option<()> {
        let (mut parts, mut part) = (self.parts(parent)?, self.table.entry(index)?);
        part.unlink(&mut parts);
        self.completions.push(&mut part, Outcome::Ready);
        self.set_parts(parent, parts)
    }

    fn set_parts(&mut self, parent: EntryId, open: List<1>) -> Option<()> {
        let mut op = self.table.find_entry(parent)?;
        if let Role::Multi { parts, .. } = &mut op.role {
            *parts = open;
        }
        if open.is_empty() && op.outcome == Outcome::Held {
            self.completions.push(&mut op, Outcome::Ready);
        }
        Some(())
    }

    /// Ends an operation for the link too. No list may hold it.
    #[inline(never)]
    pub fn finish(&mut self, index: u32, outcome: Result<(), Error>) {
        self.finished = self.finished.wrapping_add(1);
        self.hide(index);
        self.complete(index, outcome);
        match self.table.entry(index) {
            Some(op) if op.outcome == Outcome::Taken => Self::free(op),
            Some(mut op) => {
                (op.ended, op.state) = (true, S::default());
                let has_succeeded = op.outcome == Outcome::Ready && !op.failed;
                if !P::PROFILE.compact
                    && has_succeeded
                    && op.is_ordinary()
                    && op.envelope().is_some()
                {
                    op.outcome = Outcome::Succeeded;
                }
            }
            None => {}
        }
    }

    /// Turns a success that has not been taken into this error.
    #[cold]
    pub fn retract(&mut self, index: u32, error: Error) {
        if let Some(op) = self.table.get_mut(index) {
            op.fail(&error);
            op.outcome = Outcome::Ready;
        }
    }

    /// Queues the event of a peer's write.
    pub fn raise(&mut self, envelope: Envelope, offset: usize) -> Option<()> {
        let (role, subject) = (Role::Event { offset }, Subject::Message(envelope));
        let mut event = Self::begin(&mut self.table, role, subject)?;
        (event.outcome, event.ended) = (Outcome::Taken, true);
        event.push(&mut self.events);
        Some(())
    }

    #[inline]
    pub fn has_event(&self) -> bool {
        !self.events.is_empty()
    }

    #[inline]
    pub fn take_event(&mut self) -> Option<(Envelope, usize)> {
        let index = self.events.first()?;
        let &Op { role: Role::Event { offset }, subject: Subject::Message(envelope), .. } =
            self.table.get(index)?
        else {
            return None;
        };
        self.table.unlink(&mut self.events, index);
        self.table.remove(index);
        Some((envelope, offset))
    }

    /// Hands a plain success to its user. Any other result stays, for [`take`](Self::take).
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[allow(unsafe_code)]
    pub fn take_success(&mut self, key: EntryId) -> Option<Completion> {
        (!P::PROFILE.compact).then_some(())?;
        let mut op = self.table.find_entry(key).filter(|op| op.outcome == Outcome::Succeeded)?;
        // SAFETY: only an operation that has its message succeeds.
        let message = unsafe { op.envelope().unwrap_unchecked() }.message();
        op.unlink(&mut self.completions.queue);
        op.remove();
        let (op, data) = (OpId(key), message.data);
        Some(Completion { op, result: Ok(message), offset: 0, more: false, data })
    }

    /// Hands an operation's result to its user, if it has one, in the form that `make` gives it.
    #[inline]
    fn take_as<T>(
        &mut self,
        key: EntryId,
        make: impl Fn(&Op<S>) -> Result<T, Error>,
    ) -> Option<Result<T, Error>> {
        let Some(mut op) = self.table.find_entry(key) else {
            return Some(Err(Error::UnknownOperation));
        };
        match op.outcome {
            Outcome::Open | Outcome::Held => return None,
            Outcome::Taken => return Some(Err(Error::UnknownOperation)),
            Outcome::Ready | Outcome::Succeeded => op.unlink(&mut self.completions.queue),
        }
        let made = make(&op);
        match op.ended {
            true => Self::free(op),
            false => op.outcome = Outcome::Taken,
        }
        Some(made)
    }

    #[inline]
    pub fn take(&mut self, key: EntryId) -> Result<Option<Completion>, Error> {
        let completion = |op: &Op<S>| {
            let (id, offset, more) = match op.role {
                Role::Part { parent, offset } => (parent, offset, true),
                Role::Multi { offset, .. } => (key, offset, false),
                _ => (key, 0, false),
            };
            let data = op.envelope().and_then(|it| it.label.data());
            Ok(Completion { op: OpId(id), result: op.result(key), offset, more, data })
        };
        self.take_as(key, completion).transpose()
    }

    #[inline]
    pub fn take_result(&mut self, key: EntryId) -> Option<Result<Message, Error>> {
        self.take_as(key, |op| op.result(key))
    }

    #[inline]
    pub fn has_result(&self) -> bool {
        !self.completions.queue.is_empty()
    }

    #[inline]
    pub fn oldest(&self) -> Option<EntryId> {
        Some(self.table.key(self.completions.queue.first()?))
    }

    /// The results in the completion queue.
    pub fn results(&self) -> impl Iterator<Item = (EntryId, Result<Message, Error>)> {
        let keyed =
            self.table.iter(self.completions.queue).map(|(it, op)| (self.table.key(it), op));
        keyed.map(|(key, op)| (key, op.result(key)))
    }

    /// Whether it has a result for its user, or will never have one again.
    #[inline]
    pub fn is_done(&self, key: EntryId) -> bool {
        self.table.find(key).is_none_or(|op| !matches!(op.outcome, Outcome::Open | Outcome::Held))
    }

    #[inline]
    pub fn is_taken(&self, key: EntryId) -> bool {
        self.table.find(key).is_none_or(|op| op.outcome == Outcome::Taken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::testing::{Host, envelope};

    fn add(ops: &mut Ops<u8, Host>, role: Role) -> EntryId {
        ops.add(role, Spans::default(), Subject::Message(envelope(0, None, 0))).unwrap()
    }

    #[test]
    fn an_entry_is_free_once_both_the_user_and_the_link_are_done() {
        let mut ops = Ops::new(Slab::growing(1));
        for user_first in [true, false] {
            let key = add(&mut ops, Role::Send(Options::empty()));
            assert_eq!(ops.take(key), Ok(None));
            ops.complete(key.index(), Err(Error::TimedOut));
            if !user_first {
                ops.finish(key.index(), Ok(()));
            }
            assert!(!ops.table.has_room());
            assert_eq!(ops.take(key).unwrap().unwrap().result, Err(Error::TimedOut));
            assert_eq!(
                (ops.take(key), ops.table.has_room()),
                (Err(Error::UnknownOperation), !user_first)
            );
            ops.finish(key.index(), Ok(()));
        }
    }

    #[test]
    fn a_buffer_for_many_completes_after_its_parts() {
        let mut ops = Ops::new(Slab::growing(2));
        ops.allow_parts();
        let parent = add(&mut ops, Role::Multi { parts: List::EMPTY, min_free: 0, offset: 8 });
        let part = ops.add_part(parent, 0, Spans::default(), &envelope(0, None, 0)).unwrap();
        ops.finish(parent.index(), Ok(()));
        assert_eq!(ops.oldest(), None);
        ops.finish(part, Ok(()));
        let order = [(); 2].map(|()| ops.take(ops.oldest().unwrap()).unwrap().unwrap());
        assert_eq!(
            order.map(|it| (it.op.0, it.offset, it.more)),
            [(parent, 0, true), (parent, 8, false)]
        );
    }

    #[test]
    #[allow(unsafe_code)]
    fn an_error_stays_with_its_operation_and_leaves_it_no_buffer() {
        let (mut ops, mut buffer) = (Ops::<u8, Host>::new(Slab::growing(1)), [0; 4]);
        for len in [5, 4, 5, 0] {
            // SAFETY: the operation ends in this round.
            let (room, message) =
                (unsafe { Spans::one(&raw mut buffer[..]) }, envelope(3, Some(9), len));
            let role = Role::Receive { view: false, tentative: false };
            let key = ops.add(role, room, Subject::Message(message)).unwrap();
            ops.complete(key.index(), Ok(()));
            assert_eq!(ops.table.find(key).map(|op| op.spans.parts().len()), Some(0));
            ops.finish(key.index(), Err(Error::Cancelled));
            let success = ops.take_success(key).map(|done| done.result);
            assert_eq!((success.is_some(), ops.is_done(key)), (len <= 4, true));
            assert_eq!(success.or_else(|| ops.take_result(key)), Some(message.result(4)));
        }
    }

    #[test]
    fn a_silent_send_completes_only_with_an_error() {
        let mut ops = Ops::new(Slab::growing(1));
        let sent = ops.add_sent(Options::SILENT, envelope(0, None, 0)).unwrap();
        assert!(ops.is_taken(sent));
        for outcome in [Ok(()), Err(Error::TimedOut)] {
            let key = add(&mut ops, Role::Send(Options::SILENT));
            assert!(!ops.table.find(key).unwrap().is_ordinary());
            ops.finish(key.index(), outcome);
            assert_eq!(ops.oldest(), outcome.err().and(Some(key)));
        }
    }

    #[test]
    fn a_success_is_taken_once_and_in_any_order_unless_it_is_retracted() {
        let (mut ops, sent) = (Ops::<u8, Host>::new(Slab::growing(3)), envelope(1, Some(2), 3));
        let [first, second, third] =
            [(); 3].map(|()| ops.add_sent(Options::empty(), sent).unwrap());
        ops.retract(third.index(), Error::Cancelled);
        assert_eq!(ops.take_success(second).map(|it| it.result), Some(Ok(sent.message())));
        assert_eq!([second, third].map(|key| ops.take_success(key)), [None, None]);
        assert_eq!((ops.oldest(), ops.take_result(first)), (Some(first), Some(Ok(sent.message()))));
        assert_eq!(
            (ops.oldest(), ops.take_result(third)),
            (Some(third), Some(Err(Error::Cancelled)))
        );
        assert_eq!((ops.oldest(), ops.table.values().count()), (None, 0));
    }
}
