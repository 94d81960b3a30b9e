//! The side of a flow that reads.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use transom_core::memory::{Coherent, Memory};
use transom_linux::{Segment, SetupError};
use transom_patterns::ring::{Chunk, Reader};
use zerocopy::{FromZeros, IntoBytes};

use super::imports::Holder;
use super::sample::{Body, Raw, Received};
use super::shape::{MAX_BLOCKS, Shape, Short, memory};
use crate::error::{Error, Result};
use crate::link::{Heard, Kind, Link, Packet, Waiter};
use crate::types::ALIGN;

/// The most address space that a writer's blocks take. A file without pages costs a liar nothing.
const MAX_MAPPED: u64 = if usize::BITS == 64 { 64 << 30 } else { 1 << 30 };

pub(crate) struct Inlet {
    /// `imports` keeps its memory.
    pub reader: Reader<Coherent<'static>>,
    imports: Holder,
    blocks: Vec<Coherent<'static>>,
    /// How many the writer had when it made its offer.
    first_blocks: usize,
    pub writer: u64,
    shape: Shape,
    /// Where the payload starts in a chunk, and in an entry.
    offsets: [usize; 2],
    /// The last of the report's places, which is kept for a sample that is copied.
    spare: u32,
    /// Whether the next sample lies in a block that has not come.
    lacks_block: bool,
}

impl Inlet {
    pub fn new(
        link: &Arc<Link>,
        (offer, files): (&Packet, Vec<OwnedFd>),
        shape: Shape,
        depth: u32,
    ) -> Result<Self> {
        let malformed = || SetupError::Handshake("its offer is malformed");
        let [ring, report] = files.try_into().map_err(|_| malformed())?;
        let (ring, report) = (Segment::from_fd_read_only(ring)?, Segment::from_fd(report)?);
        let imports = Holder::new(ring, report, link.clone());
        // SAFETY: `imports` keeps both, and a reader writes only its report.
        let memories = unsafe { [memory(&imports.ring), memory(&imports.report)] };
        let reader =
            Reader::new(memories, offer.limits(), offer.number, offer.lossless != 0, depth);
        let fits = memories.iter().map(|it| it.size() as u64).sum::<u64>() <= 32 << 20;
        Ok(Self {
            reader: reader.filter(|_| fits).ok_or_else(malformed)?,
            imports,
            blocks: Vec::new(),
            first_blocks: offer.count as usize,
            writer: offer.writer,
            shape,
            offsets: [false, true].map(|is_inline| shape.offset(is_inline)),
            spare: offer.limits().held - 1,
            lacks_block: false,
        })
    }

    fn add_block(&mut self, files: Vec<OwnedFd>) -> Result<()> {
        let malformed = || SetupError::Handshake("its pool is malformed, or too large to map");
        let [file] = files.try_into().map_err(|_| malformed())?;
        let block = Segment::from_fd_read_only(file)?;
        // SAFETY: `imports` keeps it from here on, and it is only read.
        let mapped = unsafe { memory(&block) };
        let total: u64 = self.blocks.iter().chain([&mapped]).map(|it| it.size() as u64).sum();
        if total > MAX_MAPPED || self.blocks.len() == MAX_BLOCKS {
            return Err(malformed().into());
        }
        let _ = self.imports.blocks[self.blocks.len()].set(block);
        self.blocks.push(mapped);
        self.lacks_block = false;
        Ok(())
    }

    #[inline(always)]
    fn has_news(&self) -> bool {
        if let Some((block, offset)) = self.reader.forecast()
            && let Some(block) = self.blocks.get(block as usize)
        {
            self.prefetch(block, offset as usize);
        }
        self.reader.has_news()
    }

    /// Fetches the start of a chunk's header, and that of its payload.
    #[inline(always)]
    fn prefetch(&self, block: &Coherent, offset: usize) {
        block.prefetch(offset, false);
        block.prefetch(offset.wrapping_add(self.offsets[0]), false);
    }

    /// Takes the next sample. A malformed one counts as dropped, and so does one whose block has
    /// not come from a writer that `has_ended`.
    #[inline(never)]
    fn take(&mut self, has_ended: bool) -> Option<Raw> {
        let entry = self.reader.peek()?;
        let mut raw = Raw::new();
        (raw.header, raw.sequence, raw.label) = (self.shape.header, entry.sequence, entry.label);
        match entry.chunk {
            Some(chunk) => {
                (raw.offset, raw.len) = self.split(entry.len, false)?;
                self.hold(entry.len, chunk, has_ended, &mut raw)?;
            }
            None => {
                (raw.offset, raw.len) = self.split(entry.len, true)?;
                self.reader.copy(&mut raw.short.0[..entry.len]).then_some(())?;
            }
        }
        raw.dropped = self.reader.advance();
        self.ring();
        Some(raw)
    }

    /// Where the payload starts in a sample of this length, and how long it is.
    #[inline(always)]
    fn split(&mut self, len: usize, is_inline: bool) -> Option<(usize, usize)> {
        let offset = self.offsets[usize::from(is_inline)];
        match len.checked_sub(offset) {
            Some(len) if self.shape.takes(len) => Some((offset, len)),
            _ => self.skip(),
        }
    }

    #[inline(always)]
    fn hold(&mut self, len: usize, chunk: Chunk, has_ended: bool, to: &mut Received) -> Option<()> {
        let (offset, Some(&block)) = (chunk.offset as usize, self.blocks.get(chunk.block as usize))
        else {
            self.lacks_block = !has_ended;
            return if has_ended { self.skip() } else { None };
        };
        self.lacks_block = false;
        let (true, Some(bytes)) = (offset.is_multiple_of(ALIGN), block.range(offset, len)) else {
            return self.skip();
        };
        self.prefetch(&block, offset);
        let Some(place) = self.imports.free_place(self.spare) else {
            return self.copy_out(len, chunk, block).map(|copy| to.body = Body::Copied(copy));
        };
        self.reader.hold(chunk, place).then(|| {
            let hold = self.imports.hold(place);
            to.body = Body::Held { hold, start: bytes.cast(), block: chunk.block };
        })
    }

    #[cold]
    fn copy_out(&mut self, len: usize, chunk: Chunk, block: Coherent) -> Option<Box<[Short]>> {
        let Ok(mut copy) = <[Short]>::new_box_zeroed_with_elems(len.div_ceil(size_of::<Short>()))
        else {
            return self.skip();
        };
        self.reader.hold(chunk, self.spare).then(|| {
            block.read(chunk.offset as usize, &mut copy.as_mut_bytes()[..len]);
            self.imports.release(self.spare);
            copy
        })
    }

    #[cold]
    fn skip<T>(&mut self) -> Option<T> {
        self.reader.skip();
        self.ring();
        None
    }

    #[inline(always)]
    fn ring(&mut self) {
        if self.reader.needs_ring() {
            self.imports.link.ring();
        }
    }
}

/// A link on which a writer offers its ring, and the inlet once it has.
pub(crate) struct Incoming {
    pub link: Arc<Link>,
    pub token: u64,
    pub inlet: Option<Inlet>,
    /// Whether nothing more will come over the link. The ring may still have samples.
    pub has_ended: bool,
}

impl Incoming {
    pub fn new(link: Link, waiter: &mut Waiter) -> Result<Self> {
        Ok(Self { token: waiter.add(&link)?, link: link.into(), inlet: None, has_ended: false })
    }

    /// Reads the socket. `open` gets the first packet, and makes the inlet if that is a good offer.
    /// Any error but a passing lack of descriptors ends the link.
    pub fn serve(
        &mut self,
        waiter: &mut Waiter,
        mut open: impl FnMut(&Arc<Link>, (&Packet, Vec<OwnedFd>)) -> Result<Inlet>,
    ) -> Result<()> {
        for _ in 0..4 * MAX_BLOCKS {
            if self.has_ended {
                return Ok(());
            }
            let result = match (self.link.hear(0).inspect_err(|_| waiter.retry())?, &mut self.inlet)
            {
                (Heard::Nothing, _) => return Ok(()),
                (Heard::Ring, _) => Ok(()),
                (Heard::End(why), _) => {
                    self.has_ended = true;
                    why.map_or(Ok(()), |why| Err(Error::from(why)))
                }
                (Heard::Packet(packet, files, _), None) => {
                    open(&self.link, (&packet, files)).map(|inlet| self.inlet = Some(inlet))
                }
                (Heard::Packet(packet, files, _), Some(inlet)) if packet.kind == Kind::BLOCK => {
                    inlet.add_block(files)
                }
                // A later version may have more to say.
                (Heard::Packet(..), Some(_)) => Ok(()),
            };
            result.inspect_err(|_| self.has_ended = true)?;
        }
        waiter.retry();
        Ok(())
    }

    #[inline(always)]
    pub fn take(&mut self) -> Option<Raw> {
        self.inlet.as_mut()?.take(self.has_ended)
    }

    /// Whether the ring has a sample, even one whose block has not come.
    #[inline(always)]
    pub fn has_news(&self) -> bool {
        self.inlet.as_ref().is_some_and(Inlet::has_news)
    }

    /// Whether the offer, or the blocks that go with it, are still to come.
    pub fn is_joining(&self) -> bool {
        !self.has_ended && self.inlet.as_ref().is_none_or(|it| it.blocks.len() < it.first_blocks)
    }

    /// Whether only the socket can bring it further.
    #[inline(always)]
    pub fn awaits_socket(&self) -> bool {
        !self.has_ended && self.inlet.as_ref().is_none_or(|inlet| inlet.lacks_block)
    }

    /// Whether nothing is left of it to take.
    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.has_ended && !self.has_news()
    }

    /// Asks the writer to ring, and sets `was_polling` if need be. Returns whether a sleep is safe.
    pub fn prepare_to_sleep(&mut self, was_polling: &mut bool) -> bool {
        *was_polling |= self.inlet.as_mut().is_some_and(|inlet| inlet.reader.prepare_to_sleep());
        !self.has_news() || self.awaits_socket()
    }

    /// Wants no more samples. Those that are held stay unchanged.
    pub fn leave(&mut self) {
        if let Some(inlet) = self.inlet.as_mut().filter(|_| self.link.maker.is_here()) {
            inlet.reader.leave();
            inlet.ring();
        }
    }
}
