//! How the store is shared out.
//!
//! Each peer is sure of a small share, and borrows from a common reserve once it asks for more. Its
//! unspent credit and its stored messages together never exceed what it has, so whatever it may
//! send can be stored, and a FIFO can always be drained.

use crate::layout::{COUNT_START, MAX_CREDIT};
use crate::link::{Link, LinkError, Port, Violation};

/// A peer's window stops doubling here: enough to keep a pipeline of eager messages full.
const AMPLE_WINDOW: u32 = 1 << 20;

pub(super) struct Reserve {
    share: u32,
    size: u32,
    free: u32,
    /// The most that one peer may borrow.
    most: u32,
}

impl Reserve {
    pub fn new(share: u32, size: u32) -> Self {
        Self { share, size, free: size, most: size }
    }

    pub fn limit(&mut self, most: u32) {
        self.most = most.min(self.size);
    }

    pub fn is_untouched(&self) -> bool {
        self.free == self.size
    }
}

/// One peer's part of the store.
#[derive(Debug)]
pub(super) struct Account {
    /// The counts of credit that the peer has spent, and up to which it may.
    spent: u32,
    granted: u32,
    /// The credit that its stored messages tie up.
    held: u32,
    borrowed: u32,
    /// How much unspent credit it should have.
    window: u32,
    /// The largest cost that it has asked to be able to pay.
    wanted: u32,
}

impl Account {
    pub fn new<P: Port>(link: &mut Link<P>, reserve: &Reserve) -> Self {
        link.set_credit_range(reserve.share, reserve.share + reserve.most);
        let (spent, granted) = (COUNT_START, COUNT_START);
        Self { spent, granted, held: 0, borrowed: 0, window: reserve.share, wanted: 0 }
    }

    #[inline(always)]
    pub fn unspent(&self) -> u32 {
        self.granted.wrapping_sub(self.spent)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn charge(&mut self, cost: u64) -> Result<u32, LinkError> {
        if cost > self.unspent().into() {
            return Err(LinkError::Protocol(Violation::Credit, cost.min(u32::MAX.into()) as u32));
        }
        self.spent = self.spent.wrapping_add(cost as u32);
        Ok(cost as u32)
    }

    /// Keeps credit that was just charged from being granted again.
    pub fn hold(&mut self, cost: u32) {
        self.held += cost;
    }

    pub fn release(&mut self, cost: u32) {
        self.held -= cost;
    }

    pub fn held(&self) -> u32 {
        self.held
    }

    pub fn holds_nothing(&self) -> bool {
        self.held == 0
    }

    /// The peer could not pay `cost`.
    pub fn widen(&mut self, cost: u64) {
        self.wanted = self.wanted.max(cost.min(u64::from(MAX_CREDIT / 2)) as u32);
        self.window = (self.window * 2).min(AMPLE_WINDOW).max(self.window).max(self.wanted * 2);
    }

    #[inline(always)]
    pub fn is_short(&self) -> bool {
        self.unspent() < self.window
    }

    /// Grants what the window and the reserve allow. Returns whether that was anything.
    #[inline]
    pub fn top_up<P: Port>(&mut self, link: &mut Link<P>, reserve: &mut Reserve) -> bool {
        let possible = reserve.share + self.borrowed + reserve.free - self.held;
        // Credit cannot be taken back from a peer that falls idle, so each gets only a fraction of
        // what is left, unless one message needs more.
        let fair = (possible / 8).max(reserve.share).max(self.wanted);
        let allowed = possible.min((reserve.share + reserve.most).saturating_sub(self.held));
        let (before, after) = (self.unspent(), self.window.min(fair).min(allowed));
        if after > before {
            self.granted = self.spent.wrapping_add(after);
            link.grant(self.granted);
        }
        self.settle(reserve);
        after > before
    }

    /// Takes the unspent credit from a peer that has gone.
    pub fn close(&mut self) {
        self.granted = self.spent;
    }

    /// Borrows just what is needed, and returns the rest to the reserve.
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn settle(&mut self, reserve: &mut Reserve) {
        let needed = (self.unspent() + self.held).saturating_sub(reserve.share);
        reserve.free = reserve.free + self.borrowed - needed;
        self.borrowed = needed;
    }
}
