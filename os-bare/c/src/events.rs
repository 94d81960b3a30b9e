//! An endpoint's events in the header's order, without the completions that a call waits for.

use core::cell::Cell;
use core::ptr::NonNull;

use transom_bare::windows::Notice;
use transom_bare::{Error, LinkError, Message, OpId};
use transom_c_core::records::Event;
use transom_c_core::{Done, status};
use transom_core::endpoint::Completion;

use crate::port::Core;

/// A call that waits for one operation. It lies on that call's stack.
pub struct Waiter {
    op: OpId,
    /// The completion, once this call or one for events has come upon it.
    pub done: Cell<Result<Option<Completion>, Error>>,
    next: Cell<Option<NonNull<Waiter>>>,
}

impl Waiter {
    #[inline(always)]
    pub const fn new(op: OpId) -> Self {
        Self { op, done: Cell::new(Ok(None)), next: Cell::new(None) }
    }

    /// Aborts the operation unless it has completed. Either way it then has. This and the next two
    /// are not inlined, so that their values are not on the stack during the wait.
    #[inline(never)]
    pub fn give_up(&self, core: &mut Core) {
        if !self.look(core) {
            core.abort(self.op, Error::TimedOut);
            self.look(core);
        }
    }

    /// The operation's result, which is [`Error::TimedOut`] while there is none.
    #[inline(never)]
    pub fn result(&self) -> Result<Message, Error> {
        self.done.get()?.ok_or(Error::TimedOut)?.result
    }

    /// The same for a send. One that `is_silent` is unknown once it has succeeded.
    #[inline(never)]
    pub fn sent(&self, is_silent: bool) -> Result<(), Error> {
        match self.result() {
            Err(Error::UnknownOperation) if is_silent => Ok(()),
            result => result.map(drop),
        }
    }

    /// Returns whether the operation has completed, or is unknown.
    pub fn look(&self, core: &mut Core) -> bool {
        // SAFETY: only the call that holds the lock reaches a waiter, and the core does not.
        let done = unsafe { &mut *self.done.as_ptr() };
        if matches!(done, Ok(None)) {
            *done = core.take_completion(self.op);
        }
        !matches!(done, Ok(None))
    }
}

#[derive(Default)]
pub struct Events {
    notices: heapless::Deque<Notice, 4>,
    missed: usize,
    /// A completion that must follow its peer's arrival.
    held: Option<Completion>,
    waiters: Cell<Option<NonNull<Waiter>>>,
}

pub fn done(Completion { op, result, offset, more, .. }: Completion) -> Done {
    Done { op, result, offset, more }
}

impl Events {
    /// The latest notices say how the links stand, so the oldest makes way.
    pub fn keep(&mut self, notice: Notice) {
        if self.notices.is_full() {
            self.notices.pop_front();
            self.missed = self.missed.saturating_add(1);
        }
        let _ = self.notices.push_back(notice);
    }

    pub fn holds(&self, op: OpId) -> bool {
        self.held.is_some_and(|held| held.op == op)
    }

    /// Takes the last completion of this operation, if it is the one that is held back.
    pub fn release(&mut self, op: OpId) -> Option<Completion> {
        self.held.take_if(|held| held.op == op && !held.more)
    }

    /// # Safety
    /// The waiter stays where it is until it is [removed](Self::remove).
    pub unsafe fn add(&mut self, waiter: &Waiter) {
        waiter.next.set(self.waiters.replace(Some(NonNull::from_ref(waiter))));
    }

    pub fn remove(&mut self, waiter: &Waiter) {
        let listed = Some(NonNull::from_ref(waiter));
        let before = self.waiters().map(|it| &it.next).find(|next| next.get() == listed);
        before.unwrap_or(&self.waiters).set(waiter.next.get());
    }

    fn waiters(&self) -> impl Iterator<Item = &Waiter> {
        // SAFETY: a waiter leaves the list before its call returns, and takes the lock for that.
        let follow = |link: &Cell<Option<NonNull<Waiter>>>| Some(unsafe { link.get()?.as_ref() });
        core::iter::successors(follow(&self.waiters), move |waiter| follow(&waiter.next))
    }

    fn completion(&mut self, core: &mut Core) -> Option<Completion> {
        while self.held.is_none() {
            let next = core.next_completion()?;
            match self.waiters().find(|waiter| waiter.op == next.op && !next.more) {
                Some(waiter) => waiter.done.set(Ok(Some(next))),
                None => return Some(next),
            }
        }
        self.held.take()
    }

    fn work(&mut self, core: &mut Core) -> Option<Event> {
        if let Some(next) = self.completion(core) {
            let peer = match next.result {
                Ok(message) => Some(message.peer),
                Err(Error::Truncated { peer, .. } | Error::PeerGone(peer, _)) => Some(peer),
                Err(Error::Aborted(peer)) => Some(peer),
                Err(_) => None,
            };
            if self
                .notices
                .iter()
                .any(|it| matches!(*it, Notice::Joined(it, _) if Some(it) == peer))
            {
                self.held = Some(next);
                return None;
            }
            return Some(Event::completed(done(next)));
        }
        (core.take_written().map(Event::written))
            .or_else(|| core.take_unknown_id().map(Event::unknown_id))
            .or_else(|| core.take_room().map(Event::room))
    }

    pub fn next(&mut self, core: &mut Core) -> Option<Event> {
        if self.missed != 0 {
            return Some(Event::missed(core::mem::take(&mut self.missed)));
        }
        if matches!(self.notices.front(), None | Some(Notice::Left(..)))
            && let Some(event) = self.work(core)
        {
            return Some(event);
        }
        Some(match self.notices.pop_front()? {
            Notice::Joined(peer, _) => Event::joined(peer),
            Notice::Left(peer, end) => Event::left(peer, end),
            Notice::Refused(error) => {
                let id = if let LinkError::Version(version) = error { version.into() } else { 0 };
                Event { id, ..Event::rejected(status::LINK_ERROR) }
            }
        })
    }
}
