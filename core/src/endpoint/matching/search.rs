//! Finding the oldest stored message for a filter, without passing over a backlog that is not for it.
//!
//! | The filter's tag is | From one peer | From any |
//! |---|---|---|
//! | exact | the index | the index |
//! | exact but for a few bits | the index, for each tag that it takes | the same |
//! | masked further | the peer's queue of tagged ones | the store's, from where the last search has stopped |
//! | absent | the peer's queue of untagged ones | the store's |
//!
//! Without a heap, all messages share one queue.

use super::store::{Backlog, Cell, Store};
use crate::endpoint::message::Filter;
use crate::endpoint::table::heap::Scaled;
use crate::endpoint::table::index::Name;
use crate::endpoint::table::slab::List;
use crate::link::{Port, out_of_line};

/// The most ignored bits for which each tag is looked up. MPI libraries ignore a few in every receive.
const FEW_BITS: u32 = 4;

/// How far the last filter with a wide mask and no peer has got in the queue of tagged messages.
pub(super) struct Cursor {
    filter: Filter,
    /// The first that it is not known to refuse.
    pub next: Option<u32>,
}

impl Cursor {
    /// No search asks for it, since its filter has no mask.
    pub const UNUSED: Self = Self { filter: Filter::UNTAGGED, next: None };
}

impl<P: Port> Store<'_, P> {
    /// The oldest message that `filter` takes. `backlog` is that of the peer which it names, if any.
    #[inline]
    pub fn find(&self, backlog: Option<&Backlog>, filter: &Filter) -> Option<u32> {
        if P::PROFILE.compact {
            return self.search(backlog, filter, |_| true);
        }
        let filter = *filter;
        (!self.is_empty()).then_some(())?;
        out_of_line(move || self.search(backlog, &filter, |_| true))
    }

    /// As `find`. Most receives find none, and this tells them soonest.
    #[inline]
    pub fn look(&mut self, backlog: Option<&Backlog>, filter: &Filter) -> Option<u32> {
        let name = filter.exact_tag().flatten().map(|tag| Name::tag(filter.source(), Some(tag)));
        (!Self::SCALES || name.is_none_or(|name| self.holds(name))).then_some(())?;
        self.pass_refused(filter);
        self.find(backlog, filter)
    }

    #[inline]
    pub(super) fn named(&self, name: Name) -> Option<u32> {
        self.names.of::<P>()?.first(&self.cells, name)
    }

    #[inline]
    fn holds(&mut self, name: Name) -> bool {
        if self.absent.of::<P>() == Some(&Some(name)) {
            return false;
        }
        let holds = self.named(name).is_some();
        if !holds {
            self.absent = Scaled::new(|| Some(name));
        }
        holds
    }

    /// [`find`](Self::find), among the messages that are `wanted`. It asks in the order of arrival.
    #[inline]
    pub fn search(
        &self,
        backlog: Option<&Backlog>,
        filter: &Filter,
        mut wanted: impl FnMut(u32) -> bool,
    ) -> Option<u32> {
        let mut takes = |(index, cell): (u32, &Cell)| {
            let it = cell.message()?;
            (filter.accepts(&it.envelope) && !it.claimed && wanted(index)).then_some(index)
        };
        if let Some(key) = filter.claim() {
            let stored = self.get(self.locate(key)?)?;
            return (stored.claimed && Some(stored.envelope.peer) == filter.source())
                .then_some(key.index());
        }
        let tagged = Self::SCALES && filter.is_tagged();
        match (filter.exact_tag(), backlog.and_then(|it| it.queue::<P>(tagged))) {
            (Some(tag), _) if tagged => {
                let mut id = self.named(Name::tag(filter.source(), tag))?;
                while takes((id / 2, self.cells.get(id / 2)?)).is_none() {
                    id = self.names.of::<P>()?.next(&self.cells, id)?;
                }
                Some(id / 2)
            }
            (_, Some(queue)) => self.candidates(queue, filter).find_map(takes),
            _ => self.candidates(self.queues.get(tagged), filter).find_map(takes),
        }
    }

    /// The messages of a queue, but for some at its front that `filter` refuses.
    #[inline]
    fn candidates<const LANE: usize>(
        &self,
        queue: List<LANE>,
        filter: &Filter,
    ) -> impl Iterator<Item = (u32, &Cell)> {
        let first = queue.first();
        let is_refused = Self::SCALES
            && filter.is_tagged()
            && first.is_some_and(|first| self.refuses(filter, first));
        let start = match self.cursor.of::<P>().filter(|_| is_refused) {
            Some(_) if filter.ignored_bits() <= FEW_BITS => self.oldest_named(filter),
            Some(cursor) if cursor.filter == *filter => cursor.next,
            _ => first,
        };
        self.cells.iter(queue.starting_at(start))
    }

    fn refuses(&self, filter: &Filter, index: u32) -> bool {
        self.get(index).is_some_and(|it| !filter.accepts(&it.envelope))
    }

    #[inline(never)]
    fn oldest_named(&self, filter: &Filter) -> Option<u32> {
        let firsts =
            filter.tags().filter_map(|tag| self.named(Name::tag(filter.source(), Some(tag))));
        firsts.map(|id| id / 2).min_by_key(|&index| self.get(index).map(|it| it.serial))
    }

    /// Spares later searches with this filter the messages that it refuses, where no index can.
    #[inline]
    pub fn pass_refused(&mut self, filter: &Filter) {
        if Self::SCALES
            && !self.is_empty()
            && filter.source().is_none()
            && filter.ignored_bits() > FEW_BITS
        {
            out_of_line(|| {
                let (queue, cursor) = (self.queues.get(true), self.cursor.of::<P>()?);
                let mut next = if cursor.filter == *filter { cursor.next } else { queue.first() };
                while let Some(index) = next.filter(|&index| self.refuses(filter, index)) {
                    next = self.cells.next(&queue, index);
                }
                self.cursor = Scaled::holding(Cursor { filter: *filter, next });
                Some(())
            });
        }
    }
}
