//! Flow control: how the store is shared out.
//!
//! Each peer is sure of a small share, and borrows from a common reserve once it asks for more. There
//! is memory behind all credit, so whatever a peer may send can be stored, and a FIFO can always be
//! drained.
//!
//! Credit cannot be taken back from a peer that falls idle. So where the store can grow, the reserve
//! is overdrawn for one eager message of each peer, for as long as stored messages do not fill it.

use crate::layout::{COUNT_START, MAX_CREDIT};
use crate::link::Port;

/// A peer's window stops doubling here: enough to keep a pipeline of eager messages full.
const AMPLE_WINDOW: u32 = 1 << 20;

pub struct Reserve {
    pub share: u32,
    size: u32,
    /// The most that one peer may borrow.
    pub most: u32,
    /// The largest cost for which it is overdrawn.
    overdraft: u32,
    /// What the peers have borrowed, and how much of that their stored messages take.
    pub lent: usize,
    filled: usize,
}

impl Reserve {
    pub fn new(share: u32, size: u32, most: u32, overdraft: u32) -> Self {
        Self { share, size, most: most.min(size), overdraft, lent: 0, filled: 0 }
    }

    /// What stored messages have left of it.
    pub fn room(&self) -> usize {
        (self.size as usize).saturating_sub(self.filled)
    }

    /// What one peer may have in all, if the others have taken so much of the reserve.
    fn left_by(&self, others: usize) -> u32 {
        self.share + (self.size as usize).saturating_sub(others) as u32
    }
}

/// One peer's part of the store.
#[derive(Debug)]
pub struct Account {
    unspent: u32,
    /// The count of credit up to which the peer may spend.
    granted: u32,
    /// The credit that its stored messages tie up: now, and when the reserve last heard of it.
    held: u32,
    settled: u32,
    borrowed: u32,
    /// How much unspent credit it should have.
    window: u32,
    /// The cost that it has last asked to be able to pay.
    wanted: u32,
}

impl Account {
    pub fn new(reserve: &Reserve) -> Self {
        let (granted, window) = (COUNT_START, reserve.share);
        Self { unspent: 0, granted, held: 0, settled: 0, borrowed: 0, window, wanted: 0 }
    }

    pub fn unspent(&self) -> u32 {
        self.unspent
    }

    #[inline]
    pub fn held(&self) -> u32 {
        self.held
    }

    #[inline]
    pub fn charge(&mut self, cost: u64) -> Option<u32> {
        self.unspent = u64::from(self.unspent).checked_sub(cost)? as u32;
        Some(cost as u32)
    }

    /// Keeps credit that was just charged from being granted again.
    pub fn hold(&mut self, cost: u32) {
        self.held += cost;
    }

    pub fn release(&mut self, cost: u32) {
        self.held -= cost;
    }

    /// The peer could not pay `cost`.
    pub fn widen(&mut self, cost: u64) {
        self.wanted = cost.min(u64::from(MAX_CREDIT / 2)) as u32;
        self.window = (self.window * 2).min(AMPLE_WINDOW).max(self.window).max(self.wanted * 2);
    }

    /// Whether the reserve knows how much its stored messages tie up.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.held == self.settled
    }

    /// Whether it has borrowed for a whole window already, and can be topped up without the reserve.
    #[inline]
    pub fn is_covered(&self, reserve: &Reserve) -> bool {
        self.is_settled() && self.window + self.held <= reserve.share + self.borrowed
    }

    /// How much unspent credit it is due, and what the reserve would have lent in all then.
    pub fn due(&self, reserve: &Reserve, overdraws: bool) -> (u32, usize) {
        let (share, others) = (reserve.share, reserve.lent - self.borrowed as usize);
        let room =
            |taken| reserve.left_by(taken).min(share + reserve.most).saturating_sub(self.held);
        // Each gets only a fraction of what is left, unless one message needs more.
        let fair =
            (reserve.left_by(others).saturating_sub(self.held) / 8).max(share).max(self.wanted);
        let mut due = self.window.min(fair).min(room(others));
        if overdraws
            && self.wanted <= reserve.overdraft
            && self.wanted <= room(reserve.filled - self.settled.saturating_sub(share) as usize)
        {
            due = due.max(self.wanted);
        }
        (due, others + (due + self.held).saturating_sub(share) as usize)
    }

    /// Raises its unspent credit to `due`, or to its window. Returns the count to tell it, if new.
    #[inline]
    pub fn top_up(&mut self, due: Option<u32>) -> Option<u32> {
        let more = due.unwrap_or(self.window).checked_sub(self.unspent).filter(|&it| it != 0)?;
        (self.unspent, self.granted) = (self.unspent + more, self.granted.wrapping_add(more));
        Some(self.granted)
    }

    /// Takes the unspent credit from a peer that has gone.
    pub fn close(&mut self) {
        self.unspent = 0;
    }

    /// Borrows just what is needed, and returns the rest to the reserve.
    pub fn settle<P: Port>(&mut self, reserve: &mut Reserve) {
        let beyond_share = |credit: u32| credit.saturating_sub(reserve.share) as usize;
        let needed = beyond_share(self.unspent + self.held);
        if !P::PROFILE.compact {
            reserve.filled = reserve.filled + beyond_share(self.held) - beyond_share(self.settled);
            self.settled = self.held;
        }
        reserve.lent = reserve.lent + needed - self.borrowed as usize;
        self.borrowed = needed as u32;
    }
}
