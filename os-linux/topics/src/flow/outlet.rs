//! The side of a flow that writes.

use std::hash::{BuildHasher, RandomState};
use std::os::fd::AsFd;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering::Acquire, fence};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::LocalKey;

use transom_core::memory::{Coherent, Memory};
use transom_linux::{Segment, Writable};
use transom_patterns::ring::{Chunk, INLINE, Limits, REPORT_SIZE, Record, Subscription, Writer};
use zerocopy::{FromZeros, IntoBytes};

use super::pool::{Blocks, Class, Pool};
use super::recycled::{Recycle, Spares};
use super::shape::{Shape, Short, memory};
use crate::error::Result;
use crate::link::{Kind, Link, Packet};
use crate::types::Type;

/// All that an outlet passes to its readers.
pub(crate) struct Exports {
    /// With the types and the limits.
    pub offer: Packet,
    pub limits: Limits,
    ring: Segment,
    blocks: Blocks,
}

impl Exports {
    /// The bytes of the ring and the pool.
    pub fn size(&self) -> usize {
        let blocks = self.blocks.iter().map_while(|block| block.get());
        blocks.chain([&self.ring]).map(|segment| segment.as_non_null().len()).sum()
    }
}

/// A reader of an outlet.
pub(crate) struct Recipient {
    pub link: Arc<Link>,
    /// Made here, so that the writer has it before the reader can hold anything.
    report: Segment<Writable>,
    start: u64,
    lossless: bool,
    /// How many packets it has been sent: the offer, and then one for each block.
    sent: Mutex<usize>,
}

impl Recipient {
    pub fn new(link: Arc<Link>, lossless: bool) -> Result<Self> {
        let report = Segment::writable(REPORT_SIZE)?;
        Ok(Self { link, report, start: 0, lossless, sent: Mutex::new(0) })
    }

    pub fn starting_at(self, start: u64) -> Self {
        Self { start, ..self }
    }

    /// Passes it whatever it lacks. After a failure, this can be repeated.
    pub fn update(&self, exports: &Exports) -> Result<()> {
        let mut sent = self.sent.lock().unwrap_or_else(PoisonError::into_inner);
        if *sent == 0 {
            let mut offer = exports.offer;
            (offer.number, offer.lossless) = (self.start, self.lossless.into());
            offer.count = exports.blocks.iter().map_while(|block| block.get()).count() as u32;
            self.link.send(offer.as_bytes(), &[exports.ring.as_fd(), self.report.as_fd()])?;
            *sent = 1;
        }
        for block in exports.blocks[*sent - 1..].iter().map_while(|block| block.get()) {
            self.link.send(Packet::new(Kind::BLOCK).as_bytes(), &[block.as_fd()])?;
            *sent += 1;
        }
        Ok(())
    }

    pub fn subscription(&self, limits: Limits) -> Subscription<Coherent<'_>> {
        // SAFETY: the result borrows the segment.
        Subscription::new(unsafe { memory(&self.report) }, limits, self.start, self.lossless)
    }
}

/// A sample that is being written. Its chunk stays mapped for as long as its outlet lives.
pub(crate) struct Draft {
    short: Short,
    chunk: Option<(Chunk, NonNull<u8>, Class)>,
    header: usize,
    offset: usize,
    len: usize,
    /// The bytes of its chunk that were lent, which stay in use however it is cut.
    size: usize,
    pub is_lent: bool,
}

// SAFETY: the pointer is into a shared mapping, and only a `&mut Draft` writes through it.
unsafe impl Send for Draft {}
// SAFETY: as above.
unsafe impl Sync for Draft {}

impl Recycle for Draft {
    #[inline(always)]
    fn spares() -> &'static LocalKey<Spares<Self>> {
        thread_local!(static SPARES: Spares<Draft> = const { Spares::new(None) });
        &SPARES
    }

    fn new() -> Self {
        Self::new()
    }

    /// Its bytes go too, since the next one may be for another client.
    #[inline(always)]
    fn clear(&mut self) {
        *self = Self::new();
    }
}

impl Draft {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            short: Short::new_zeroed(),
            chunk: None,
            header: 0,
            offset: 0,
            len: 0,
            size: 0,
            is_lent: false,
        }
    }

    #[inline(always)]
    fn all(&self) -> &[u8] {
        let end = self.offset + self.len;
        match self.chunk {
            // SAFETY: the chunk is this long and this draft's alone, and its seals let no other
            // process write it. Whoever has a draft keeps its outlet.
            Some((_, start, _)) => unsafe { std::slice::from_raw_parts(start.as_ptr(), end) },
            None => &self.short.0[..end],
        }
    }

    pub fn is_in_pool(&self) -> bool {
        self.chunk.is_some()
    }

    #[inline(always)]
    pub fn payload(&self) -> &[u8] {
        &self.all()[self.offset..]
    }

    /// The header and the payload.
    #[inline(always)]
    pub fn parts(&mut self) -> (&mut [u8], &mut [u8]) {
        let end = self.offset + self.len;
        let all = match self.chunk {
            // SAFETY: as in `all`.
            Some((_, start, _)) => unsafe { std::slice::from_raw_parts_mut(start.as_ptr(), end) },
            None => &mut self.short.0[..end],
        };
        let (header, payload) = all.split_at_mut(self.offset);
        (&mut header[..self.header], payload)
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

/// A ring, its pool and its readers. The memory of each `Coherent` here is kept by the field after it.
pub(crate) struct Outlet {
    pub writer: Writer<Coherent<'static>, Box<[Record]>>,
    pub exports: Arc<Exports>,
    readers: Vec<Subscription<Coherent<'static>>>,
    recipients: Vec<Arc<Recipient>>,
    pool: Pool,
    last_chunk: Option<Chunk>,
    pub shape: Shape,
    /// How many blocks the owner has been told of.
    announced: usize,
}

impl Outlet {
    /// The limits are valid.
    pub fn new(types: &[Type; 2], shape: Shape, limits: Limits) -> Result<Self> {
        let ring = Segment::new(limits.ring_size())?;
        let records = vec![Record::default(); limits.entries()].into();
        // SAFETY: `exports` keeps the segment.
        let writer = Writer::new(unsafe { memory(&ring) }, records, limits);
        let mut offer = Packet::new(Kind::OFFER).with_types(types).with_limits(limits);
        offer.writer = RandomState::new().hash_one((std::process::id(), crate::link::now()));
        let blocks = std::array::from_fn(|_| Default::default());
        Ok(Self {
            writer: writer.expect("the limits have been checked"),
            exports: Arc::new(Exports { offer, limits, ring, blocks }),
            readers: Vec::new(),
            recipients: Vec::new(),
            pool: Pool::new(),
            last_chunk: None,
            shape,
            announced: 0,
        })
    }

    /// An outlet whose one reader is lossless, and has been sent its offer.
    pub fn for_link(
        link: &Arc<Link>,
        types: &[Type; 2],
        shape: Shape,
        limits: Limits,
    ) -> Result<Self> {
        let mut outlet = Self::new(types, shape, limits)?;
        outlet.set_recipients(vec![Recipient::new(link.clone(), true)?.into()]);
        outlet.update_recipients()?;
        Ok(outlet)
    }

    pub fn set_recipients(&mut self, recipients: Vec<Arc<Recipient>>) {
        let limits = self.exports.limits;
        // SAFETY: `recipients` keeps each segment until the next call of this.
        let report = |it: &Recipient| unsafe { memory(&it.report) };
        let reader =
            |it: &Arc<Recipient>| Subscription::new(report(it), limits, it.start, it.lossless);
        self.readers = recipients.iter().map(reader).collect();
        self.recipients = recipients;
        self.ring();
        self.writer.measure(self.readers.iter());
    }

    /// Whether the pool has blocks that the readers have yet to be sent.
    #[inline(always)]
    pub fn has_grown(&self) -> bool {
        self.announced != self.pool.blocks()
    }

    /// Tries each, and returns the first failure.
    pub fn update_recipients(&mut self) -> Result<()> {
        let all = self.recipients.iter().map(|it| it.update(&self.exports));
        all.fold(Ok(()), Result::and)?;
        self.mark_announced();
        Ok(())
    }

    pub fn mark_announced(&mut self) {
        self.announced = self.pool.blocks();
    }

    pub fn subscribers(&self) -> usize {
        self.readers.iter().filter(|reader| !reader.has_left()).count()
    }

    /// Reads the reports for room. `before` can change the readers, if anything is to be retired.
    #[inline(never)]
    pub fn find_room(&mut self, before: impl FnOnce(&mut Self)) -> bool {
        if self.writer.is_full() {
            before(self);
            self.reclaim();
        }
        self.writer.measure(self.readers.iter());
        self.writer.has_room()
    }

    fn reclaim(&mut self) {
        self.writer.retire(self.readers.iter(), |id| self.pool.retired.push(id));
        if !self.pool.retired.is_empty() {
            self.pool.sweep(self.readers.iter().flat_map(Subscription::held));
            fence(Acquire);
        }
    }

    #[inline(never)]
    fn replenish(
        &mut self,
        class: Class,
        at_least: usize,
        before: impl FnOnce(&mut Self),
    ) -> Result<()> {
        before(self);
        self.reclaim();
        self.writer.measure(self.readers.iter());
        let count = self.pool.spares(class).max(at_least);
        self.pool.fill(class, count, &self.exports.blocks)
    }

    /// Makes `draft` a sample of `len` bytes, which the shape takes, with a header of zeros.
    #[inline(always)]
    pub fn lend(
        &mut self,
        draft: &mut Draft,
        len: usize,
        before: impl FnOnce(&mut Self),
    ) -> Result<()> {
        self.give_back(draft);
        let mut offset = self.shape.offset(true);
        if offset + len > INLINE {
            offset = self.shape.offset(false);
            let class = Class::of(offset + len);
            if self.pool.next(class).is_none() {
                self.replenish(class, 1, before)?;
            }
            draft.chunk = self.pool.take(class).map(|(chunk, start)| (chunk, start, class));
        }
        (draft.header, draft.offset, draft.len) = (self.shape.header, offset, len);
        (draft.size, draft.is_lent) = (offset + len, true);
        if offset != 0 {
            draft.parts().0.fill(0);
        }
        Ok(())
    }

    /// As `lend` for an outlet of one link, in a block that has been passed to its reader.
    #[inline(always)]
    pub fn lend_to_link(&mut self, draft: &mut Draft, len: usize) -> Result<()> {
        self.shape.check(len)?;
        self.lend(draft, len, |_| {})?;
        if self.has_grown() {
            self.update_recipients().inspect_err(|_| self.give_back(draft))?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn give_back(&mut self, draft: &mut Draft) {
        (draft.is_lent, draft.offset, draft.len) = (false, 0, 0);
        if let Some((chunk, ..)) = draft.chunk.take() {
            self.pool.give_back(chunk.id);
        }
    }

    /// Publishes a draft of this outlet's. The ring is not full.
    #[inline(always)]
    pub fn publish(&mut self, draft: &mut Draft, label: u64, before: impl FnOnce(&mut Self)) {
        let end = std::mem::take(&mut draft.offset) + std::mem::take(&mut draft.len);
        draft.is_lent = false;
        let Some((chunk, _, class)) = draft.chunk.take() else {
            self.writer.publish_inline(&draft.short.0[..end], label);
            return self.ring();
        };
        // A pool that is refilled hands out first what was retired last.
        let former = self.last_chunk.replace(chunk);
        let forecast = self.pool.next(class).map(|(next, _)| next).or(former);
        self.writer.publish(chunk, [end, draft.size], label, forecast);
        self.ring();
        // The next loan is made ready while this sample travels. If that fails, it will tell.
        if self.pool.next(class).is_none() {
            let _ = self.replenish(class, 0, before);
        }
        if let Some((_, start)) = self.pool.next(class) {
            // SAFETY: a chunk is aligned and at least this long, and a prefetch touches nothing.
            unsafe { Coherent::from_raw(start, 64) }.prefetch(0, true);
        }
    }

    #[inline(always)]
    fn ring(&mut self) {
        for (reader, recipient) in self.readers.iter_mut().zip(&self.recipients) {
            if reader.needs_ring() {
                recipient.link.ring();
            }
        }
    }
}
