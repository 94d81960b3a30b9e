//! An endpoint's events in the header's order, without the completions that a call waits for.

use core::cell::Cell;
use core::ptr::NonNull;

use transom_bare::{End, Error, LinkError, OpId, PeerId, Status};
use transom_c_core::records::Event;
use transom_c_core::{Done, status};
use transom_core::endpoint::Completion;

use crate::call::{Call, Core, Endpoint};

#[derive(Clone, Copy)]
enum Notice {
    Joined(PeerId),
    Left(PeerId, End),
    Rejected(LinkError),
}

/// A call that waits for one operation. It lies on that call's stack.
struct Waiter {
    op: OpId,
    /// The completion, if a call for events has come upon it.
    done: Cell<Option<Done>>,
    next: Cell<Option<NonNull<Waiter>>>,
}

#[derive(Default)]
pub struct Events {
    notices: heapless::Deque<Notice, 4>,
    missed: usize,
    /// How the link stood when it was last looked at.
    seen: Option<Status>,
    /// A completion that must follow its peer's arrival.
    held: Option<Done>,
    waiters: Cell<Option<NonNull<Waiter>>>,
}

fn done(Completion { op, result, offset, more, .. }: Completion) -> Done {
    Done { op, result, offset, more }
}

impl Events {
    /// Keeps what has become of the link. Call it after each step that may have changed that.
    pub fn note(&mut self, endpoint: &Endpoint) {
        if let Some((peer, end)) = endpoint.take_ended() {
            self.keep(Notice::Left(peer, end));
        }
        let status = endpoint.status(0);
        match status.filter(|_| core::mem::replace(&mut self.seen, status) != status) {
            Some(Status::Up(peer)) => self.keep(Notice::Joined(peer)),
            Some(Status::Refused(error)) => self.keep(Notice::Rejected(error)),
            _ => {}
        }
    }

    /// The latest notices say how the link stands, so the oldest makes way.
    fn keep(&mut self, notice: Notice) {
        if self.notices.is_full() {
            self.notices.pop_front();
            self.missed = self.missed.saturating_add(1);
        }
        let _ = self.notices.push_back(notice);
    }

    pub fn holds(&self, op: OpId) -> bool {
        self.held.is_some_and(|held| held.op == op)
    }

    fn waiters(&self) -> impl Iterator<Item = &Waiter> {
        // SAFETY: a waiter leaves the list before its call returns, and takes the lock for that.
        let follow = |link: &Cell<Option<NonNull<Waiter>>>| Some(unsafe { link.get()?.as_ref() });
        core::iter::successors(follow(&self.waiters), move |waiter| follow(&waiter.next))
    }

    fn completion(&mut self, core: &mut Core) -> Option<Done> {
        while self.held.is_none() {
            let next = done(core.next_completion()?);
            match self.waiters().find(|waiter| waiter.op == next.op && !next.more) {
                Some(waiter) => waiter.done.set(Some(next)),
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
            if self.notices.iter().any(|it| matches!(*it, Notice::Joined(it) if Some(it) == peer)) {
                self.held = Some(next);
                return None;
            }
            return Some(Event::completed(next));
        }
        (core.take_written().map(Event::written))
            .or_else(|| core.take_unknown_id().map(Event::unknown_id))
            .or_else(|| core.take_room().map(Event::room))
    }

    fn next(&mut self, core: &mut Core) -> Option<Event> {
        if self.missed != 0 {
            return Some(Event::missed(core::mem::take(&mut self.missed)));
        }
        if matches!(self.notices.front(), None | Some(Notice::Left(..)))
            && let Some(event) = self.work(core)
        {
            return Some(event);
        }
        Some(match self.notices.pop_front()? {
            Notice::Joined(peer) => Event::joined(peer),
            Notice::Left(peer, end) => Event::left(peer, end),
            Notice::Rejected(error) => {
                let id = if let LinkError::Version(version) = error { version.into() } else { 0 };
                Event { id, ..Event::rejected(status::LINK_ERROR) }
            }
        })
    }
}

impl Call {
    pub fn take_event(&mut self) -> Option<Event> {
        let events = &raw mut self.tables().events;
        // SAFETY: the core's endpoint is apart from the tables, and no hook or handler can enter.
        self.core(|core| Ok(unsafe { &mut *events }.next(core))).ok()?
    }

    /// Waits for an operation's last completion.
    pub fn await_op(&mut self, op: OpId, timeout: u64) -> Result<Done, Error> {
        let events = &mut self.tables().events;
        if let Some(done) = events.held.take_if(|held| held.op == op && !held.more) {
            return Ok(done);
        }
        let waiter = Waiter { op, done: Cell::new(None), next: Cell::new(events.waiters.get()) };
        let listed = Some(NonNull::from_ref(&waiter));
        events.waiters.set(listed);
        let found = self.block(timeout, |call| match waiter.done.take() {
            Some(done) => Some(Ok(done)),
            None => call.core(|core| core.take_completion(op)).transpose().map(|it| it.map(done)),
        });
        let events = &self.tables().events;
        let before = events.waiters().map(|it| &it.next).find(|next| next.get() == listed);
        before.unwrap_or(&events.waiters).set(waiter.next.get());
        found.unwrap_or(Err(Error::TimedOut))
    }
}
