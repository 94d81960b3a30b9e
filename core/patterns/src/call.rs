//! A client's open calls. Each ends exactly once: by its reply, its deadline or its server's end.
//!
//! ```text
//! free --begin--> open --answer, expire, fail_all--> ended --take--> free
//!                  `---------------cancel--------------'
//! ```
//!
//! An id is never given out twice, so a reply that comes late finds no call and takes no room.

/// Names a call. It travels with the request, and comes back with the reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CallId(u64);

/// An id is a serial number above the index of a slot, and leaves its top bit to the transport.
const INDEX_BITS: u32 = 10;

impl CallId {
    /// The number that travels. It is not 0, and its top bit is clear.
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The id with this number. Any number is safe to look up.
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    const fn index(self) -> usize {
        self.0 as usize % Calls::<(), ()>::MAX
    }
}

#[derive(Debug)]
enum State<T> {
    Free,
    Open { deadline: u64 },
    Ended(T),
}

/// The storage for one call that ends with a `T`.
#[derive(Debug)]
pub struct Slot<T> {
    id: CallId,
    state: State<T>,
    /// Its neighbours among the ended calls. For a free slot, `later` is the next free one.
    earlier: u16,
    later: u16,
}

const NONE: u16 = u16::MAX;

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self { id: CallId(0), state: State::Free, earlier: NONE, later: NONE }
    }
}

/// The id is not that of a call whose end is still to be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnknownCall;

/// The calls of one client, in storage `S`. Time is any count that never goes back.
#[derive(Debug)]
pub struct Calls<T, S> {
    slots: S,
    serial: u64,
    free: u16,
    /// The oldest and the newest of the ended calls.
    first: u16,
    last: u16,
    open: usize,
    /// No open call has an earlier deadline.
    earliest: u64,
    outcome: core::marker::PhantomData<T>,
}

impl<T, S> Calls<T, S> {
    /// The most slots that are used.
    pub const MAX: usize = 1 << INDEX_BITS;
}

impl<T, S: AsMut<[Slot<T>]>> Calls<T, S> {
    /// No calls, with room for one in each slot.
    pub fn new(mut slots: S) -> Self {
        let mut free = NONE;
        for (index, slot) in slots.as_mut().iter_mut().enumerate().take(Self::MAX).rev() {
            *slot = Slot { later: core::mem::replace(&mut free, index as u16), ..Slot::default() };
        }
        let outcome = core::marker::PhantomData;
        Self {
            slots,
            serial: 0,
            free,
            first: NONE,
            last: NONE,
            open: 0,
            earliest: u64::MAX,
            outcome,
        }
    }

    fn slot(&mut self, index: u16) -> Option<&mut Slot<T>> {
        self.slots.as_mut().get_mut(usize::from(index))
    }

    fn find(&mut self, id: CallId) -> Option<&mut Slot<T>> {
        self.slot(id.index() as u16).filter(|it| it.id == id && !matches!(it.state, State::Free))
    }

    /// The id that the next call will get, or `None` while every slot is in use. With it, the
    /// request can leave before the clock is read.
    #[inline]
    pub fn next_id(&self) -> Option<CallId> {
        (self.free != NONE).then(|| CallId((self.serial + 1) << INDEX_BITS | u64::from(self.free)))
    }

    /// Opens a call, unless every slot is in use.
    #[inline]
    pub fn begin(&mut self, deadline: u64) -> Option<CallId> {
        let id = self.next_id()?;
        let slot = self.slot(self.free)?;
        (slot.id, slot.state) = (id, State::Open { deadline });
        self.free = slot.later;
        (self.serial, self.open) = (self.serial + 1, self.open + 1);
        self.earliest = self.earliest.min(deadline);
        Some(id)
    }

    /// Whether a call has begun, and not ended.
    #[inline]
    pub fn is_open(&mut self, id: CallId) -> bool {
        self.find(id).is_some_and(|slot| matches!(slot.state, State::Open { .. }))
    }

    /// Whether any call has ended, and not been taken.
    pub fn has_ended(&self) -> bool {
        self.first != NONE
    }

    /// Ends a call. Returns `false`, and drops the outcome, if it is not open.
    #[inline]
    pub fn answer(&mut self, id: CallId, outcome: T) -> bool {
        let (index, last) = (id.index() as u16, self.last);
        let Some(slot) = self.find(id).filter(|it| matches!(it.state, State::Open { .. })) else {
            return false;
        };
        (slot.state, slot.earlier, slot.later) = (State::Ended(outcome), last, NONE);
        match self.slot(last) {
            Some(last) => last.later = index,
            None => self.first = index,
        }
        (self.last, self.open) = (index, self.open - 1);
        true
    }

    /// When to call [`expire`](Self::expire). It may be sooner than any call's deadline.
    #[inline]
    pub fn deadline(&self) -> u64 {
        if self.open == 0 { u64::MAX } else { self.earliest }
    }

    /// Ends the calls whose deadline is `now` or earlier.
    pub fn expire(&mut self, now: u64, mut outcome: impl FnMut() -> T) {
        if now < self.deadline() {
            return;
        }
        self.earliest = u64::MAX;
        for index in 0..self.slots.as_mut().len().min(Self::MAX) as u16 {
            if let Some(&mut Slot { id, state: State::Open { deadline }, .. }) = self.slot(index) {
                if deadline <= now {
                    self.answer(id, outcome());
                } else {
                    self.earliest = self.earliest.min(deadline);
                }
            }
        }
    }

    /// Ends every open call.
    pub fn fail_all(&mut self, outcome: impl FnMut() -> T) {
        self.expire(u64::MAX, outcome);
    }

    /// A call's outcome, which frees its slot, or `None` while it is open.
    #[inline]
    pub fn take(&mut self, id: CallId) -> Result<Option<T>, UnknownCall> {
        match self.find(id).ok_or(UnknownCall)?.state {
            State::Ended(_) => Ok(self.remove(id)),
            _ => Ok(None),
        }
    }

    /// The call that has been ended for longest.
    #[inline]
    pub fn take_next(&mut self) -> Option<(CallId, T)> {
        let id = self.slot(self.first)?.id;
        Some((id, self.remove(id)?))
    }

    /// Forgets a call, whether it has ended or not.
    pub fn cancel(&mut self, id: CallId) {
        self.remove(id);
    }

    #[inline]
    fn remove(&mut self, id: CallId) -> Option<T> {
        let free = self.free;
        let slot = self.find(id)?;
        let (earlier, later) = (slot.earlier, core::mem::replace(&mut slot.later, free));
        let state = core::mem::replace(&mut slot.state, State::Free);
        self.free = id.index() as u16;
        let State::Ended(outcome) = state else {
            self.open -= 1;
            return None;
        };
        match self.slot(earlier) {
            Some(slot) => slot.later = later,
            None => self.first = later,
        }
        match self.slot(later) {
            Some(slot) => slot.earlier = earlier,
            None => self.last = earlier,
        }
        Some(outcome)
    }
}
