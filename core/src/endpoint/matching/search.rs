//! Finding the oldest stored message for a filter, without passing over a backlog that is not for it.
//!
//! | The filter's tag is | From one peer | From any |
//! |---|---|---|
//! | exact | the index | the index |
//! | exact but for a few bits | the index, for each tag that it takes | the same |
//! | masked further | the peer's queue of tagged ones | the store's, from where the last search has stopped |
//! | absent | the peer's queue of untagged ones | the store's |
//!
//! The index is made when a search cannot take the front of its queue, or when many messages wait.
//! Without a heap, all messages share one queue.

use super::store::{Backlog, Cell, Cursor, Store};
use crate::endpoint::message::Filter;
use crate::endpoint::table::heap::Scaled;
use crate::endpoint::table::index::Name;
use crate::endpoint::table::slab::List;
use crate::link::{Port, out_of_line};

/// The most ignored bits for which each tag is looked up. MPI libraries ignore a few in every receive.
const FEW_BITS: u32 = 4;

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

    /// As `find`, and it remembers what it has passed over. A call's first search is this.
    #[inline]
    pub fn look(&mut self, backlog: Option<&Backlog>, filter: &Filter) -> Option<u32> {
        let name = filter.exact_tag().flatten().map(|tag| Name::tag(filter.source(), Some(tag)));
        if name.is_some() && self.absent.of::<P>() == Some(&name) {
            return None;
        }
        let filter = *filter;
        out_of_line(move || self.seek(backlog, &filter))
    }

    #[inline]
    fn seek(&mut self, backlog: Option<&Backlog>, filter: &Filter) -> Option<u32> {
        if !Self::SCALES || !filter.is_tagged() {
            return self.find(backlog, filter);
        } else if !self.has_index() {
            let queue = backlog.and_then(|it| it.queue::<P>(true));
            let first = queue.map_or(self.queues.get(true).first(), |it| it.first())?;
            if self.get(first).is_some_and(|it| filter.accepts(&it.envelope) && !it.claimed) {
                return Some(first);
            }
            self.index_all();
        }
        if let Some(tag) = filter.exact_tag() {
            let name = Name::tag(filter.source(), tag);
            if self.named(name).is_none() {
                self.absent = Scaled::new(|| Some(name));
                return None;
            }
        } else if filter.source().is_none() && filter.ignored_bits() > FEW_BITS {
            self.pass_refused(filter);
        }
        self.find(backlog, filter)
    }

    #[inline]
    pub(super) fn named(&self, name: Name) -> Option<u32> {
        self.names.of::<P>()?.first(&self.cells, name)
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
            (Some(tag), _) if tagged && self.has_index() => {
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
        let is_refused = self.has_index()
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
    fn pass_refused(&mut self, filter: &Filter) -> Option<()> {
        let (queue, cursor) = (self.queues.get(true), self.cursor.of::<P>()?);
        let mut next = if cursor.filter == *filter { cursor.next } else { queue.first() };
        while let Some(index) = next.filter(|&index| self.refuses(filter, index)) {
            next = self.cells.next(&queue, index);
        }
        self.cursor = Scaled::holding(Cursor { filter: *filter, next });
        Some(())
    }
}
