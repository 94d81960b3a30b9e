//! The table of accepted operations, and their completion queue.
//!
//! An operation ends twice: for its user, when it has a result and its buffers are free; and for
//! the link, when it owes the peer nothing more. Either may come first, so that a stopped peer
//! with a full FIFO holds up no completion. The entry is freed after both.

use super::heap::Scaled;
use super::index::{Index, Name, Nodes};
use super::op::{Op, Outcome, Role, Subject};
use super::slab::{List, Occupied, Slab};
use crate::endpoint::error::Error;
use crate::endpoint::ids::EntryId;
use crate::endpoint::message::{Envelope, Options};
use crate::link::Port;
use crate::trace::trace;
use crate::transfer::{Sink, Spans};

/// The operations whose results wait for the user.
pub struct Completions {
    pub(super) queue: List<1>,
    /// Counts results, so that a caller can tell whether a step has produced one.
    pub count: u32,
}

impl Completions {
    #[inline(always)]
    pub(super) fn push<S, P: Port>(&mut self, op: &mut Occupied<Op<S>, P>, outcome: Outcome) {
        op.outcome = outcome;
        op.push(&mut self.queue);
        self.count = self.count.wrapping_add(1);
    }

    /// [`Ops::finish`] with success, for an operation that [is ordinary](Op::is_ordinary), is
    /// open, has the default state, and has had room for its message.
    #[inline(always)]
    pub fn succeed<S, P: Port>(&mut self, op: &mut Occupied<Op<S>, P>) {
        trace!("operation {} succeeds", op.index());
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
    pub(super) complete_part: fn(&mut Self, EntryId, u32) -> Option<()>,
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
    pub(super) fn free(mut op: Occupied<Op<S>, P>) {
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
    pub(super) fn try_open(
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

    /// Adds a receive that has succeeded already, and so needs only a completion.
    #[inline]
    pub fn add_received(&mut self, role: Role, envelope: Envelope) -> Result<EntryId, Error> {
        let full = Error::TooManyOperations(self.table.limit());
        let mut op = Self::begin(&mut self.table, role, Subject::Message(envelope)).ok_or(full)?;
        self.completions.succeed(&mut op);
        Ok(op.key())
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
            let success = ops.take_success(Some(key)).map(|done| done.result);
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
        assert_eq!(ops.take_success(Some(second)).map(|it| it.result), Some(Ok(sent.message())));
        assert_eq!([second, third].map(|key| ops.take_success(Some(key))), [None, None]);
        assert_eq!((ops.oldest(), ops.take_result(first)), (Some(first), Some(Ok(sent.message()))));
        assert_eq!(
            (ops.oldest(), ops.take_result(third)),
            (Some(third), Some(Err(Error::Cancelled)))
        );
        assert_eq!((ops.oldest(), ops.table.values().count()), (None, 0));
    }
}
