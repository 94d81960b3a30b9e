//! An endpoint's events in the header's order, without the completions that a call waits for.

use core::cell::Cell;
use core::ptr::NonNull;

use transom_bare::windows::Notice;
use transom_bare::{End, Error, LinkError, Message, OpId};
use transom_c_core::records::Event;
use transom_c_core::{Done, status};
use transom_core::endpoint::Completion;
use transom_core::endpoint::WindowEvent::{Evicted, Joined, Refused};

use crate::port::Core;

/// A call that waits for one operation. It lies on that call's stack.
pub struct Waiter {
    op: OpId,
    next: Cell<Option<NonNull<Waiter>>>,
}

impl Waiter {
    #[inline(always)]
    pub const fn new(op: OpId) -> Self {
        Self { op, next: Cell::new(None) }
    }
}

/// How many notices are kept.
const NOTICES: usize = 4;

#[derive(Default)]
pub struct Events {
    /// A ring of the latest, and how many have been kept and been taken or missed.
    notices: [Option<Notice>; NOTICES],
    kept: usize,
    taken: usize,
    waiters: Cell<Option<NonNull<Waiter>>>,
}

pub fn done(Completion { op, result, offset, more, .. }: Completion) -> Done {
    Done { op, result, offset, more }
}

impl Events {
    /// The latest notices say how the links stand, so the oldest makes way.
    pub fn keep(&mut self, notice: Notice) {
        if let Some(place) = self.notices.get_mut(self.kept % NOTICES) {
            *place = Some(notice);
        }
        self.kept = self.kept.wrapping_add(1);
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

    /// Whether the user has yet to hear that the peer of this result has joined.
    fn is_early(&self, result: &Result<Message, Error>) -> bool {
        let (Ok(Message { peer, .. })
        | Err(Error::Truncated { peer, .. } | Error::PeerGone(peer, _) | Error::Aborted(peer))) =
            result
        else {
            return false;
        };
        self.notices
            .iter()
            .any(|it| matches!(it, Some(Notice::Window(Joined(it), _)) if it == peer))
    }

    fn work(&self, core: &mut Core) -> Option<Event> {
        let oldest = core.results().find(|(op, _)| self.waiters().all(|waiter| waiter.op != *op));
        if let Some((op, result)) = oldest {
            (!self.is_early(&result)).then_some(())?;
            return Some(Event::completed(done(core.take_completion(op).ok()??)));
        }
        (core.take_written().map(Event::written))
            .or_else(|| core.take_unknown_id().map(Event::unknown_id))
            .or_else(|| core.take_room().map(Event::room))
    }

    pub fn next(&mut self, core: &mut Core) -> Option<Event> {
        let missed = self.kept.wrapping_sub(self.taken).saturating_sub(NOTICES);
        if missed != 0 {
            self.taken = self.taken.wrapping_add(missed);
            return Some(Event::missed(missed));
        }
        let oldest = self.taken % NOTICES;
        if matches!(
            self.notices.get(oldest)?,
            None | Some(Notice::Left(..) | Notice::Window(Evicted(_), _))
        ) && let Some(event) = self.work(core)
        {
            return Some(event);
        }
        let notice = self.notices.get_mut(oldest)?.take()?;
        self.taken = self.taken.wrapping_add(1);
        Some(match notice {
            Notice::Window(Joined(peer), _) => Event::joined(peer),
            Notice::Window(Evicted(peer), _) => Event::left(peer, End::Evicted),
            Notice::Left(peer, end) => Event::left(peer, end),
            Notice::Window(Refused(error), _) => {
                let id = if let LinkError::Version(version) = error { version.into() } else { 0 };
                Event { id, ..Event::rejected(status::LINK_ERROR) }
            }
        })
    }
}
