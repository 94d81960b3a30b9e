//! Unexpected messages: those that came before a receive for them.
//!
//! Each takes one cell for its envelope, and a chain of cells for the payload or the offer that came
//! with it. Cells are all of one size, so the store never fragments, and a message's cost in credit
//! bounds how many it takes. With a heap, [pages](super::pages) hold the front of a long one.
//! A message waits in every queue in which a [search](super::search) could look for it.

use super::pages::{PAGE, Pages};
use crate::endpoint::ids::{EntryId, PeerId};
use crate::endpoint::message::{Envelope, Filter};
use crate::endpoint::table::bits::Bits;
use crate::endpoint::table::heap::Scaled;
use crate::endpoint::table::index::{Index, Name, Node, Nodes};
use crate::endpoint::table::slab::{List, Slab};
use crate::link::Port;
use crate::profile::ON_HOST;
use crate::transfer::Spans;
use crate::transfer::pull::Remote;

/// The bytes of payload in a cell, and so the credit that a cell stands for.
pub const CELL: usize = 128;

/// So many waiting messages get an index. One call therefore enters no more in it.
const UNINDEXED: u32 = 256;

/// One piece of the store.
pub struct Cell(Content);

impl Cell {
    #[inline]
    pub(super) fn message(&self) -> Option<&Stored> {
        if let Content::Message(stored) = &self.0 { Some(stored) } else { None }
    }
}

#[repr(u32)] // Whole words make the shortest code.
enum Content {
    Message(Stored),
    Bytes([u8; CELL]),
    Offer { message: u32, node: Option<Node>, offer: Offered },
}

/// A message whose bytes are with the sender.
#[derive(Clone, Debug)]
pub struct Offered {
    /// The sender's name for it.
    pub send: u64,
    pub remote: Remote,
}

pub struct Stored {
    pub envelope: Envelope,
    /// The credit that it ties up.
    pub held: u32,
    /// Whether only the receive for its claim can get it.
    pub claimed: bool,
    /// Whether it is in the queues. If not, it is in a list of whoever set it aside.
    pub waiting: bool,
    offered: bool,
    /// How many of its bytes are here. Any others are on their way, or are offered.
    len: usize,
    pages: [List; ON_HOST],
    cells: List,
    /// Its place in the order of arrival, if the endpoint has a heap.
    pub serial: u64,
    /// By its tag, and by its tag and peer.
    nodes: [Option<Node>; 2 * ON_HOST],
}

impl Stored {
    pub fn is_whole(&self) -> bool {
        !self.offered && self.len as u64 == self.envelope.len
    }

    pub fn is_offered(&self) -> bool {
        self.offered
    }
}

/// A node's id is twice its cell's index, or one more.
impl<P: Port> Nodes for Slab<'_, Cell, P> {
    #[inline]
    fn node(&self, id: u32) -> Option<&Node> {
        match &self.get(id / 2)?.0 {
            Content::Message(stored) => stored.nodes.get(id as usize % 2)?.as_ref(),
            Content::Offer { node, .. } => node.as_ref(),
            Content::Bytes(_) => None,
        }
    }

    #[inline]
    fn place(&mut self, id: u32) -> Option<&mut Option<Node>> {
        match &mut self.get_mut(id / 2)?.0 {
            Content::Message(stored) => stored.nodes.get_mut(id as usize % 2),
            Content::Offer { node, .. } => Some(node),
            Content::Bytes(_) => None,
        }
    }
}

/// A queue of untagged messages, and one of tagged ones.
#[derive(Debug)]
pub(super) struct Queues<const LANE: usize>([List<LANE>; 2]);

impl<const LANE: usize> Queues<LANE> {
    #[inline]
    fn of(&mut self, tagged: bool) -> &mut List<LANE> {
        let [untagged, others] = &mut self.0;
        if tagged { others } else { untagged }
    }

    #[inline]
    pub fn get(&self, tagged: bool) -> List<LANE> {
        if tagged { self.0[1] } else { self.0[0] }
    }
}

/// One peer's messages.
#[derive(Debug)]
pub struct Backlog(Scaled<Lists>);

#[derive(Debug)]
struct Lists {
    queues: Queues<0>,
    /// The cells of its offers.
    offers: List<1>,
}

impl Backlog {
    #[inline]
    pub fn new() -> Self {
        Self(Scaled::new(|| Lists { queues: Queues([List::EMPTY; 2]), offers: List::EMPTY }))
    }

    #[inline]
    pub(super) fn queue<P: Port>(&self, tagged: bool) -> Option<List> {
        Some(self.0.of::<P>()?.queues.get(tagged))
    }
}

/// How many pages to have at hand beside this many cells. A burst that takes more gets them as it goes.
fn pages_for(cells: usize) -> usize {
    (cells / (PAGE / CELL)).min(2048)
}

/// How far the last filter with a wide mask and no peer has got in the queue of tagged messages.
pub(super) struct Cursor {
    pub filter: Filter,
    /// The first that it is not known to refuse.
    pub next: Option<u32>,
}

enum Wanted {
    Waiting,
    Offered,
    /// The offer with this name.
    Offer(u64),
}

#[cfg_attr(target_os = "none", repr(C))] // The most used field first, where it needs no offset.
pub struct Store<'s, P: Port> {
    pub cells: Slab<'s, Cell, P>,
    pub pages: Scaled<Pages<P>>,
    pub(super) queues: Queues<1>,
    /// With a heap, how many messages are in them, and how many have ever been.
    waiting: u32,
    pub arrivals: u64,
    /// The indices of the peers that have any.
    pub senders: Bits<P>,
    pub names: Scaled<Index<P>>,
    /// Whether the tagged messages are in that index. Those that are taken in order need none.
    pub(super) is_indexed: Scaled<bool>,
    /// The name that was last looked for in vain, if no message has come since.
    pub(super) absent: Scaled<Option<Name>>,
    pub(super) cursor: Scaled<Cursor>,
}

impl<'s, P: Port> Store<'s, P> {
    pub(super) const SCALES: bool = P::PROFILE.scales();

    #[inline]
    pub fn new(cells: Slab<'s, Cell, P>) -> Self {
        Self {
            cells,
            pages: Scaled::new(|| Pages::new(usize::MAX)),
            names: Scaled::new(Index::new),
            queues: Queues([List::EMPTY, List::EMPTY]),
            waiting: 0,
            arrivals: 0,
            senders: Bits::new(),
            absent: Scaled::new(|| None),
            is_indexed: Scaled::new(|| false),
            // No search asks for it, since its filter has no mask.
            cursor: Scaled::new(|| Cursor { filter: Filter::UNTAGGED, next: None }),
        }
    }

    /// Whether [`trim`](Self::trim) would give memory back.
    pub fn is_slack(&self) -> bool {
        self.cells.is_slack() || self.pages.of::<P>().is_some_and(|it| it.0.is_slack())
    }

    /// Takes a step towards that, and keeps room for `promised` cells.
    pub fn trim(&mut self, promised: usize) {
        if self.is_slack()
            && let Some(Pages(pages)) = self.pages.of_mut::<P>()
        {
            self.cells.trim(promised);
            pages.trim(pages_for(promised));
            // They were reserved for the burst, even if that went to pages.
            self.cells.shrink(promised);
        }
    }

    /// Gets memory for this many cells, and if it can for some pages to stand in for them.
    pub fn reserve(&mut self, cells: usize) -> Option<()> {
        self.cells.reserve(cells)?;
        self.pages.of_mut::<P>().and_then(|it| it.0.reserve(pages_for(cells)));
        Some(())
    }

    /// Gets and touches the memory for this many cells, and from then on takes no page.
    pub fn prepare(&mut self, cells: usize) -> Option<()> {
        *self.pages.of_mut::<P>()? = Pages::new(0);
        self.cells.prepare(cells)?;
        self.names.of_mut::<P>()?.prepare(cells)
    }

    /// Adds a message without any bytes. It waits for a receive, or else goes to the list `aside`.
    pub fn add(
        &mut self,
        backlog: &mut Backlog,
        envelope: &Envelope,
        held: u32,
        aside: Option<&mut List>,
    ) -> Option<u32> {
        let (waiting, serial, cells) =
            (aside.is_none(), if Self::SCALES { self.arrivals } else { 0 }, List::EMPTY);
        let stored = || Stored {
            envelope: *envelope,
            held,
            claimed: false,
            waiting,
            offered: false,
            len: 0,
            pages: [cells; _],
            cells,
            serial,
            nodes: [None; _],
        };
        let index = self.cells.insert(|_| Cell(Content::Message(stored())))?.index();
        if let Some(list) = aside {
            self.cells.push(list, index);
            return Some(index);
        }
        let tag = envelope.label.tag().filter(|_| Self::SCALES);
        self.cells.push(self.queues.of(tag.is_some()), index);
        if let Some(backlog) = backlog.0.of_mut::<P>() {
            (self.waiting, self.arrivals) = (self.waiting + 1, serial + 1);
            self.cells.push(backlog.queues.of(tag.is_some()), index);
            self.senders.set(envelope.peer.0.index(), true);
        }
        if let Some(cursor) = self.cursor.of_mut::<P>().filter(|_| tag.is_some()) {
            cursor.next.get_or_insert(index);
            self.absent = Scaled::new(|| None);
            if self.has_index() {
                self.index_one(index);
            } else if self.waiting >= UNINDEXED {
                self.index_all();
            }
        }
        Some(index)
    }

    #[inline]
    pub(super) fn has_index(&self) -> bool {
        self.is_indexed.of::<P>() == Some(&true)
    }

    /// Enters the tagged messages in the index, and each later one until none is left.
    #[cold]
    pub(super) fn index_all(&mut self) {
        let (queue, mut next) = (self.queues.get(true), self.queues.get(true).first());
        while let Some(index) = next {
            self.index_one(index);
            next = self.cells.next(&queue, index);
        }
        self.is_indexed = Scaled::new(|| !queue.is_empty());
    }

    fn index_one(&mut self, index: u32) -> Option<()> {
        let Envelope { peer, label, .. } = self.get(index)?.envelope;
        let names = self.names.of_mut::<P>()?;
        names.insert(&mut self.cells, index * 2, Name::tag(None, label.tag()));
        names.insert(&mut self.cells, index * 2 + 1, Name::tag(Some(peer), label.tag()))
    }

    #[inline]
    pub fn get(&self, index: u32) -> Option<&Stored> {
        self.cells.get(index)?.message()
    }

    #[inline]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut Stored> {
        if let Cell(Content::Message(stored)) = self.cells.get_mut(index)? {
            Some(stored)
        } else {
            None
        }
    }

    /// The index of the message that has this key, if it is still there.
    pub fn locate(&self, key: EntryId) -> Option<u32> {
        matches!(self.cells.find(key)?, Cell(Content::Message(_))).then_some(key.index())
    }

    /// Whether no message waits, if the endpoint has a heap.
    #[inline]
    pub fn is_empty(&self) -> bool {
        Self::SCALES && self.waiting == 0
    }

    /// Adds `count` bytes to a message. `fill` gets each piece, and how far in it starts.
    pub fn append(
        &mut self,
        index: u32,
        count: usize,
        mut fill: impl FnMut(usize, &mut [u8]),
    ) -> Option<()> {
        let &Stored { mut pages, mut cells, len, envelope: Envelope { len: total, .. }, .. } =
            self.get(index)?;
        let mut done = 0;
        if let (Some(all), Some(own)) = (self.pages.of_mut::<P>(), pages.first_mut())
            && cells.is_empty()
            && total >= PAGE as u64
        {
            done = all.append(own, (len, total), count, &mut fill);
        }
        while done < count {
            let used = (len + done) % CELL;
            let cell = match used {
                0 => self.cells.insert(|_| Cell(Content::Bytes([0; CELL]))),
                _ => cells.last().and_then(|last| self.cells.entry(last)),
            };
            let Some(mut cell) = cell else { break };
            if used == 0 {
                cell.push(&mut cells);
            }
            let Cell(Content::Bytes(bytes)) = &mut *cell else { break };
            let Some(piece) = bytes.get_mut(used..CELL.min(used + count - done)) else { break };
            fill(done, piece);
            done += piece.len();
        }
        let stored = self.get_mut(index)?;
        (stored.pages, stored.cells, stored.len) = (pages, cells, len + done);
        (done == count).then_some(())
    }

    /// Calls `each` with the pieces of a message's payload, and how far in each starts.
    pub fn read(&self, index: u32, mut each: impl FnMut(usize, &[u8])) {
        let Some(&Stored { pages, cells, len, .. }) = self.get(index) else { return };
        let paged = self.pages.of::<P>().zip(pages.first());
        let mut at = paged.map_or(0, |(all, &own)| all.read(own, len, &mut each));
        let mut next = cells.first();
        while let Some(cell) = next
            && let Some(Cell(Content::Bytes(bytes))) = self.cells.get(cell)
        {
            each(at, bytes.get(..len - at).unwrap_or(bytes));
            (at, next) = (at + CELL, self.cells.next(&cells, cell));
        }
    }

    /// Copies as much of a message's payload as is here, and fits.
    #[inline]
    pub fn copy_to(&self, index: u32, to: &mut Spans) {
        #[cfg(feature = "gpu")]
        if to.is_on_gpu() {
            return to.stage_pieces(|each| self.read(index, each));
        }
        self.read(index, |offset, bytes| to.write(offset, bytes));
    }

    /// Says that the bytes of a message which has none are with its sender.
    pub fn add_offer(&mut self, backlog: &mut Backlog, message: u32, offer: Offered) -> Option<()> {
        let (send, mut cells) = (offer.send, List::EMPTY);
        let index =
            self.cells.insert(|_| Cell(Content::Offer { message, node: None, offer }))?.index();
        self.cells.push(&mut cells, index);
        if let Some((backlog, names)) = backlog.0.of_mut::<P>().zip(self.names.of_mut::<P>()) {
            self.cells.push(&mut backlog.offers, index);
            let Cell(Content::Message(stored)) = self.cells.get(message)? else { return None };
            let name = Name::offer(stored.envelope.peer, send);
            names.insert(&mut self.cells, index * 2, name);
        }
        let stored = self.get_mut(message)?;
        (stored.cells, stored.offered) = (cells, true);
        Some(())
    }

    fn offer_in(&self, cell: u32) -> Option<(u32, &Offered)> {
        let Cell(Content::Offer { message, offer, .. }) = self.cells.get(cell)? else {
            return None;
        };
        Some((*message, offer))
    }

    pub fn offer(&self, message: u32) -> Option<&Offered> {
        Some(self.offer_in(self.get(message)?.cells.first()?)?.1)
    }

    /// The message that this peer has offered under the name `send`.
    pub fn find_offer(&self, peer: PeerId, send: u64) -> Option<u32> {
        if Self::SCALES {
            return Some(self.offer_in(self.named(Name::offer(peer, send))? / 2)?.0);
        }
        self.scan(peer, &Wanted::Offer(send))
    }

    /// One of the offered messages of this peer, whose backlog this is.
    pub fn one_offer(&self, backlog: &Backlog, peer: PeerId) -> Option<u32> {
        if let Some(backlog) = backlog.0.of::<P>() {
            Some(self.offer_in(backlog.offers.first()?)?.0)
        } else {
            self.scan(peer, &Wanted::Offered)
        }
    }

    /// Without a heap, the first message of this peer that is as `wanted`.
    #[inline(never)]
    fn scan(&self, peer: PeerId, wanted: &Wanted) -> Option<u32> {
        self.cells.indices().find(|&index| {
            self.get(index).is_some_and(|it| {
                it.envelope.peer == peer
                    && match *wanted {
                        Wanted::Waiting => it.waiting,
                        Wanted::Offered => it.offered,
                        Wanted::Offer(send) => self.offer(index).is_some_and(|it| it.send == send),
                    }
            })
        })
    }

    /// One of the waiting messages of this peer, whose backlog this is.
    pub fn one_from(&self, backlog: &Backlog, peer: PeerId) -> Option<u32> {
        if let Some(backlog) = backlog.0.of::<P>() {
            return backlog.queues.0.iter().find_map(List::first);
        }
        self.scan(peer, &Wanted::Waiting)
    }

    /// Takes a message out of the queues, if it is in them.
    pub fn hide(&mut self, backlog: &mut Backlog, index: u32) {
        let Some(stored) = self.get_mut(index).filter(|it| it.waiting) else { return };
        let tagged = Self::SCALES && stored.envelope.label.tag().is_some();
        let sender = stored.envelope.peer.0.index();
        stored.waiting = false;
        if let Some(cursor) = self.cursor.of_mut::<P>().filter(|it| it.next == Some(index)) {
            cursor.next = self.cells.next(self.queues.of(tagged), index);
        }
        self.cells.unlink(self.queues.of(tagged), index);
        if let Some(backlog) = backlog.0.of_mut::<P>() {
            self.waiting -= 1;
            self.cells.unlink(backlog.queues.of(tagged), index);
            self.senders.set(sender, !backlog.queues.0.iter().all(List::is_empty));
        }
        if tagged
            && self.has_index()
            && let Some(names) = self.names.of_mut::<P>()
        {
            names.remove(&mut self.cells, index * 2);
            names.remove(&mut self.cells, index * 2 + 1);
            self.is_indexed = Scaled::new(|| !self.queues.get(true).is_empty());
        }
    }

    /// Removes a message that no list of the caller's holds. Returns the credit that it tied up.
    pub fn remove(&mut self, backlog: &mut Backlog, index: u32) -> u32 {
        self.hide(backlog, index);
        let Some(&Stored { pages, cells, offered, held, .. }) = self.get(index) else { return 0 };
        self.pages.of_mut::<P>().into_iter().zip(pages).for_each(|(all, own)| all.free(own));
        let mut next = cells.first();
        while let Some(cell) = next {
            next = self.cells.next(&cells, cell);
            if offered
                && let Some((backlog, names)) =
                    backlog.0.of_mut::<P>().zip(self.names.of_mut::<P>())
            {
                self.cells.unlink(&mut backlog.offers, cell);
                names.remove(&mut self.cells, cell * 2);
            }
            self.cells.remove(cell);
        }
        self.cells.remove(index);
        held
    }
}
