//! Brings messages and receives together, and keeps the accounts of the store.

use super::credit::{Account, Reserve};
use super::posted::{Named, Posted, Receives};
use super::store::{Backlog, CELL, Offered, Store};
use crate::endpoint::ids::PeerId;
use crate::endpoint::message::{Envelope, Filter};
use crate::endpoint::table::op::{Role, Subject};
use crate::endpoint::table::ops::Ops;
use crate::endpoint::table::slab::List;
use crate::link::{Port, out_of_line};
use crate::transfer::Sink;

/// Each message in a buffer for many starts at a multiple of this.
const ALIGN: usize = 8;

/// What the matcher keeps for one sender.
#[derive(Debug)]
pub struct PeerQueues {
    pub account: Account,
    pub receives: Named,
    pub backlog: Backlog,
}

/// Makes the receive for one message in a buffer for many, unless that is its last.
type Carve<S, P> = fn(&mut Ops<S, P>, u32, &Envelope) -> Option<u32>;

#[cfg_attr(target_os = "none", repr(C))] // The most used field first, where it needs no offset.
pub struct Matcher<'s, S, P: Port> {
    pub store: Store<'s, P>,
    pub posted: Posted,
    pub reserve: Reserve,
    /// The most sources that there have been at a time.
    sources: usize,
    /// A pointer, so that firmware without buffers for many messages does not have the code.
    carve: Carve<S, P>,
}

impl<'s, S: Default, P: Port> Matcher<'s, S, P> {
    #[inline]
    pub fn new(store: Store<'s, P>, reserve: Reserve) -> Self {
        Self { posted: Posted::new(), store, reserve, sources: 0, carve: |_, _, _| None }
    }

    /// How many cells the shares need, and this much credit beyond them.
    pub fn cells_for(&self, sources: usize, lent: usize) -> usize {
        let shares = self.sources.max(sources).saturating_mul(self.reserve.share as usize);
        shares.saturating_add(lent).div_ceil(CELL)
    }

    /// The state for a new sender, of which there are then at most `sources`, if its share can be had.
    pub fn open(&mut self, sources: usize) -> Option<PeerQueues> {
        if P::PROFILE.scales() {
            self.store.reserve(self.cells_for(sources, self.reserve.lent))?;
            self.store.senders.reserve(sources)?;
            self.sources = self.sources.max(sources);
        }
        Some(PeerQueues {
            account: Account::new(&self.reserve),
            receives: Named::new(Receives::new),
            backlog: Backlog::new(),
        })
    }

    /// Grants a sender what its window and the reserve allow. Returns the count to tell it, if new.
    #[inline]
    pub fn grant(&mut self, account: &mut Account) -> Option<u32> {
        match !P::PROFILE.compact && account.is_covered(&self.reserve) {
            true => account.top_up(None),
            false => self.lend(account),
        }
    }

    #[inline(never)]
    fn lend(&mut self, account: &mut Account) -> Option<u32> {
        let (mut due, lent) = account.due(&self.reserve, P::PROFILE.scales());
        if P::PROFILE.scales() && self.store.reserve(self.cells_for(0, lent)).is_none() {
            due = self.reserve.share.saturating_sub(account.held());
        }
        let granted = account.top_up(Some(due));
        account.settle::<P>(&mut self.reserve);
        if P::PROFILE.scales() {
            account.await_relief(&mut self.reserve);
        }
        granted
    }

    /// Has a sender hold `cost` for which it has had no credit, if the store has room for that.
    pub fn overdraw(&mut self, account: &mut Account, cost: u32) -> Option<()> {
        (P::PROFILE.scales() && account.may_overdraw(&self.reserve, cost)).then_some(())?;
        self.store.reserve(self.cells_for(0, self.reserve.lent + cost as usize))?;
        account.hold(cost);
        account.settle::<P>(&mut self.reserve);
        Some(())
    }

    /// The oldest stored message that `filter` takes. `source` is the peer that it names, if any.
    #[cfg_attr(target_os = "none", inline(always))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn stored(&self, source: Option<&PeerQueues>, filter: &Filter) -> Option<u32> {
        if let Some(source) = source {
            (source.account.held() != 0).then(core::hint::cold_path)?;
        }
        self.store.find(source.map(|it| &it.backlog), filter)
    }

    /// As `stored`, in the fewest instructions if there is none.
    #[inline]
    pub fn look(&mut self, source: Option<&PeerQueues>, filter: &Filter) -> Option<u32> {
        let (filter, none_stored) =
            (*filter, source.map_or(self.store.is_empty(), |it| it.account.held() == 0));
        (!none_stored).then_some(())?;
        out_of_line(move || self.store.look(source.map(|it| &it.backlog), &filter))
    }

    /// Stores a message whose cost `held` has been charged. Its bytes are offered, or about to come.
    /// It waits for a receive, or else goes to the list `aside`.
    pub fn keep(
        &mut self,
        source: &mut PeerQueues,
        (envelope, held): (&Envelope, u32),
        offer: Option<Offered>,
        aside: Option<&mut List>,
    ) -> Option<u32> {
        let index = self.store.add(&mut source.backlog, envelope, held, aside)?;
        source.account.hold(held);
        offer.map_or(Some(()), |it| self.store.add_offer(&mut source.backlog, index, it))?;
        Some(index)
    }

    /// Drops a stored message that no list of the caller's holds.
    pub fn discard(&mut self, source: &mut PeerQueues, index: u32) {
        source.account.release(self.store.remove(&mut source.backlog, index));
    }

    /// Drops all the waiting messages of this peer.
    pub fn discard_all(&mut self, source: &mut PeerQueues, peer: PeerId) {
        while let Some(index) = self.store.one_from(&source.backlog, peer) {
            self.discard(source, index);
        }
    }

    /// Lets buffers for many messages be posted from now on.
    pub fn allow_multi(&mut self, ops: &mut Ops<S, P>) {
        ops.allow_parts();
        self.carve = Self::carve;
    }

    /// Binds a receive to the message that it has matched. Returns the one that gets the bytes.
    pub fn pair(
        &mut self,
        ops: &mut Ops<S, P>,
        source: &mut PeerQueues,
        receive: u32,
        envelope: &Envelope,
    ) -> u32 {
        let receive = (self.carve)(ops, receive, envelope).unwrap_or(receive);
        ops.hide(receive);
        if let Some(mut op) = ops.table.entry(receive) {
            self.posted.remove(&mut op, Some(&mut source.receives));
            op.subject = Subject::Message(*envelope);
        }
        receive
    }

    /// Each message gets a receive of its own on the next part of the buffer. The posted operation
    /// takes the last one itself, and completes after all the others.
    fn carve(ops: &mut Ops<S, P>, index: u32, envelope: &Envelope) -> Option<u32> {
        let multi = matches!(ops.table.get(index)?.role, Role::Multi { .. });
        let parent = (multi && ops.table.has_room()).then(|| ops.table.key(index))?;
        let op = ops.table.get_mut(index)?;
        let (Role::Multi { parts, min_free, offset }, Subject::Wanted(filter, _)) =
            (op.role, op.subject)
        else {
            return None;
        };
        let align = if filter.is_packed() { 1 } else { ALIGN };
        let len = envelope.fitting(op.spans.capacity()).checked_next_multiple_of(align)?;
        (op.spans.capacity().checked_sub(len)? >= min_free.max(1)).then_some(())?;
        op.role = Role::Multi { parts, min_free, offset: offset + len };
        let part = op.spans.split_off_front(len);
        ops.add_part(parent, offset, part, envelope)
    }
}
