//! Flow control: how the store is shared out.
//!
//! Each peer is sure of a small share, and borrows from a common reserve once it asks for more. There
//! is memory behind all credit, so whatever a peer may send can be stored, and a FIFO can always be
//! drained.
//!
//! Credit cannot be taken back from a peer that falls idle. So where the store can grow, the reserve
//! is overdrawn for one eager message of each peer, or else for an offer, for as long as stored
//! messages do not fill it. A peer that it has failed is served once they no longer do.

use crate::layout::{COUNT_START, MAX_CREDIT, MESSAGE_COST};
use crate::link::Port;
use crate::profile::ON_HOST;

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
    /// The least room that any peer waits for.
    awaited: [u32; ON_HOST],
}

impl Reserve {
    pub fn new(share: u32, size: u32, most: u32, overdraft: u32) -> Self {
        Self {
            share,
            size,
            most: most.min(size),
            overdraft,
            lent: 0,
            filled: 0,
            awaited: [u32::MAX; _],
        }
    }

    /// What stored messages have left of it.
    pub fn room(&self) -> usize {
        (self.size as usize).saturating_sub(self.filled)
    }

    /// Says once that a peer which it has failed can now be served.
    #[inline]
    pub fn take_relief(&mut self) -> bool {
        let is_there = self.awaited.iter().any(|&awaited| self.room() >= awaited as usize);
        if is_there {
            self.awaited.fill(u32::MAX);
        }
        is_there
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

    /// Makes its window twice what the peer can have on its way, so that it never waits for a grant.
    pub fn cover(&mut self, load: u64) {
        self.window = self.window.max((2 * load).min(AMPLE_WINDOW.into()) as u32);
    }

    /// Whether the reserve knows how much its stored messages tie up.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.held == self.settled
    }

    /// Whether it can go on for a while without a grant.
    #[inline]
    pub fn is_well_off(&self) -> bool {
        self.unspent >= self.wanted.max(self.window / 2)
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
        if overdraws {
            let (room, needs) = (room(self.filled_by_others(reserve)), self.needs(reserve));
            due = needs.filter(|&cost| cost <= room).fold(due, u32::max);
        }
        (due, others + (due + self.held).saturating_sub(share) as usize)
    }

    /// The costs for which the reserve is overdrawn. The sender of an offer does not ask.
    fn needs(&self, reserve: &Reserve) -> impl Iterator<Item = u32> + use<> {
        let overdraft = reserve.overdraft;
        [MESSAGE_COST, self.wanted].into_iter().filter(move |&cost| cost <= overdraft)
    }

    /// The least of those that it cannot pay, although its own limit would allow that.
    pub fn lack(&self, reserve: &Reserve) -> Option<u32> {
        let most = (reserve.share + reserve.most).saturating_sub(self.held);
        self.needs(reserve).filter(|&cost| self.unspent < cost && cost <= most).min()
    }

    /// Has the reserve note when it could make up for any [`lack`](Self::lack).
    pub fn await_relief(&self, reserve: &mut Reserve) {
        if let Some(cost) = self.lack(reserve) {
            let room = cost.saturating_sub(reserve.share.saturating_sub(self.held));
            reserve.awaited.iter_mut().for_each(|awaited| *awaited = room.min(*awaited));
        }
    }

    /// Raises its unspent credit to `due`, or to its window. Returns the count to tell it, if new.
    #[inline]
    pub fn top_up(&mut self, due: Option<u32>) -> Option<u32> {
        let more = due.unwrap_or(self.window).checked_sub(self.unspent).filter(|&it| it != 0)?;
        (self.unspent, self.granted) = (self.unspent + more, self.granted.wrapping_add(more));
        Some(self.granted)
    }

    /// Whether the reserve has room for it to hold `cost` more, for which it has had no credit.
    pub fn may_overdraw(&self, reserve: &Reserve, cost: u32) -> bool {
        let most =
            (reserve.share + reserve.most).min(reserve.left_by(self.filled_by_others(reserve)));
        cost <= most.saturating_sub(self.held)
    }

    fn filled_by_others(&self, reserve: &Reserve) -> usize {
        reserve.filled - self.settled.saturating_sub(reserve.share) as usize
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

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::endpoint::testing::Host;

    const SHARE: u32 = 1000;

    fn grant(account: &mut Account, reserve: &mut Reserve) {
        account.top_up(Some(account.due(reserve, true).0));
        account.settle::<Host>(reserve);
    }

    #[test]
    fn credit_can_be_spent_to_the_last_byte_and_is_granted_again() {
        let mut account = Account::new(&Reserve::new(SHARE, 0, 0, 0));
        assert_eq!(account.top_up(None), Some(COUNT_START.wrapping_add(SHARE)));
        assert_eq!((account.top_up(None), account.charge(u64::from(SHARE) + 1)), (None, None));
        assert_eq!((account.charge(1 << 32), account.charge(SHARE.into())), (None, Some(SHARE)));
        assert_eq!(account.top_up(Some(7)), Some(COUNT_START.wrapping_add(SHARE + 7)));
    }

    #[test]
    fn a_window_doubles_until_it_is_ample_and_holds_two_of_what_was_wanted() {
        let mut account = Account::new(&Reserve::new(SHARE, 0, 0, 0));
        let mut after = |cost| (account.widen(cost), account.window).1;
        assert_eq!([after(1), after(5000), after(1)], [2 * SHARE, 10_000, 20_000]);
        assert_eq!((0..20).map(|_| after(1)).max(), Some(AMPLE_WINDOW));
        assert_eq!([after(u64::MAX), after(1)], [MAX_CREDIT / 2 * 2; 2]);
    }

    #[test]
    fn a_peer_gets_an_eighth_of_what_is_left_unless_one_message_needs_more() {
        let reserve = Reserve::new(SHARE, 79_000, 50_000, 0);
        for (wanted, due) in [(9000, 10_000), (30_000, 30_000), (60_000, 51_000)] {
            let mut account = Account::new(&reserve);
            account.widen(wanted);
            assert_eq!(account.due(&reserve, true), (due, (due - SHARE) as usize));
        }
    }

    #[test]
    fn the_reserve_knows_what_is_lent_and_each_peer_keeps_its_share() {
        const SIZE: u32 = 20_000;
        const MOST: u32 = 12_000;
        let (mut reserve, mut rng) = (Reserve::new(SHARE, SIZE, MOST, 0), Rng::with_seed(1));
        let mut accounts = [(); 4].map(|()| Account::new(&reserve));
        for _ in 0..5000 {
            let account = &mut accounts[rng.usize(..4)];
            let (cost, stored) = (rng.u32(1..8000), rng.u32(..=account.held));
            match account.charge(cost.into()) {
                Some(cost) if rng.u8(..4) != 0 => account.hold(cost),
                None if rng.bool() => account.widen(cost.into()),
                _ => account.release(stored),
            }
            if account.is_covered(&reserve) {
                account.top_up(None);
                assert!(account.unspent + account.held <= SHARE + account.borrowed);
            }
            grant(account, &mut reserve);
            assert!((SHARE..=SHARE + MOST).contains(&(account.unspent + account.held)));
            let beyond_shares = |credit: fn(&Account) -> u32| {
                accounts.iter().map(|it| credit(it).saturating_sub(SHARE) as usize).sum::<usize>()
            };
            assert_eq!(reserve.lent, beyond_shares(|it| it.unspent + it.held));
            assert_eq!(reserve.filled, beyond_shares(|it| it.held));
            assert!(reserve.lent <= SIZE as usize);
        }
    }

    #[test]
    fn what_is_stored_counts_against_the_window_that_has_been_borrowed_for() {
        let mut reserve = Reserve::new(SHARE, 0, 0, 0);
        let mut account = Account::new(&reserve);
        assert!(account.is_covered(&reserve));
        account.hold(1);
        grant(&mut account, &mut reserve);
        assert!(account.is_settled() && !account.is_covered(&reserve));
    }

    #[test]
    fn only_what_others_have_stored_limits_an_overdraft() {
        let mut reserve = Reserve::new(SHARE, 10_000, 8000, 0);
        let [mut own, mut other] = [(); 2].map(|()| Account::new(&reserve));
        own.hold(2000);
        own.settle::<Host>(&mut reserve);
        for (stored, room) in [(SHARE, 7000), (5000, 4000)] {
            other.hold(stored);
            other.settle::<Host>(&mut reserve);
            assert!(own.may_overdraw(&reserve, room) && !own.may_overdraw(&reserve, room + 1));
        }
    }
}
