//! The segments of one link: those that this side has passed, and those that it has attached.
//!
//! A name is a place in a table of [`PLACES`], and a count that tells the place's tenants apart. The
//! owner picks the place, so the two tables agree without an answer, and both are bounded.

#![allow(unsafe_code)]

use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Weak};

use super::greeting::{self, Notice};
use crate::sys::dma_buf::DmaBuf;
use crate::sys::mapping::Mapping;
use crate::sys::memory::Memory;
use crate::sys::{fd, memfd};
use crate::transport::segment::{Backing, Holder, Passed};

/// How many of a peer's segments stay attached.
const PLACES: u64 = 64;
/// The most address space that they take. A file without pages would cost a liar nothing.
const MAX_ATTACHED: u64 = if usize::BITS == 64 { 64 << 30 } else { 512 << 20 };

fn place(name: u64) -> usize {
    (name % PLACES) as usize
}

/// A peer that has a segment, as the segment knows it.
struct Recipient {
    socket: Weak<OwnedFd>,
    passed: Weak<Passed>,
}

impl Holder for Recipient {
    fn has_it(&self) -> bool {
        self.passed.strong_count() != 0
    }

    /// If the socket is full, the peer keeps the segment until the next one takes its place.
    fn tell_freed(&self) {
        if let (Some(socket), Some(passed)) = (self.socket.upgrade(), self.passed.upgrade()) {
            let _ = greeting::notify(&socket, Notice::FREED, passed.name, None);
        }
    }
}

struct Attachment {
    name: u64,
    memory: Memory,
    writable: bool,
    mapping: Arc<Mapping>,
    dma_buf: Option<Arc<DmaBuf>>,
    file: Option<Arc<OwnedFd>>,
}

#[derive(Default)]
pub(super) struct Segments {
    /// The one used last comes first.
    passed: Vec<Arc<Passed>>,
    count: u64,
    attached: Vec<Attachment>,
    /// The name for which the socket was last read in vain.
    pub missing: u64,
    /// Whether the user wants the peer's descriptors.
    pub keeps_files: bool,
}

impl Segments {
    pub fn new(keeps_files: bool) -> Self {
        Self { keeps_files, ..Self::default() }
    }

    /// The descriptor of the segment that is attached at this address, and the address's offset in it.
    pub fn file_at(&self, address: usize) -> Option<(Arc<OwnedFd>, u64)> {
        self.attached.iter().find_map(|Attachment { mapping, file, .. }| {
            let offset = address.wrapping_sub(mapping.base().addr().get());
            Some((file.clone().filter(|_| offset < mapping.len())?, offset as u64))
        })
    }

    /// The peer's name for a segment, which is passed now if need be. Without a socket, the peer is
    /// this side. Fails if every place is in use, or the socket takes nothing.
    #[inline]
    pub fn pass<'a>(
        &mut self,
        segment: &Arc<Backing>,
        socket: impl FnOnce() -> Option<&'a Arc<OwnedFd>>,
    ) -> Option<Arc<Passed>> {
        if !self.passed.first().is_some_and(|passed| passed.is_of(segment)) {
            self.bring_forward(segment, socket())?;
        }
        self.passed.first().cloned()
    }

    #[inline(never)]
    fn bring_forward(
        &mut self,
        segment: &Arc<Backing>,
        socket: Option<&Arc<OwnedFd>>,
    ) -> Option<()> {
        let index = self.passed.iter().position(|passed| passed.is_of(segment));
        let index = index.or_else(|| self.introduce(segment, socket))?;
        self.passed[..=index].rotate_right(1);
        Some(())
    }

    fn introduce(
        &mut self,
        segment: &Arc<Backing>,
        socket: Option<&Arc<OwnedFd>>,
    ) -> Option<usize> {
        let idle = |passed: &Arc<Passed>| Arc::strong_count(passed) == 1;
        let freed = self.passed.iter().position(|it| idle(it) && it.segment.strong_count() == 0);
        let unused = (self.passed.len() < PLACES as usize).then_some(self.passed.len());
        let index = freed.or(unused).or_else(|| self.passed.iter().rposition(idle))?;
        self.count += 1;
        let place = self.passed.get(index).map_or(index, |former| place(former.name));
        let name = self.count * PLACES + place as u64;
        let passed = Arc::new(Passed::new(name, segment));
        if let Some(socket) = socket {
            let kind = if segment.writable { Notice::WRITABLE } else { Notice::READ_ONLY };
            greeting::notify(socket, kind, name, Some(segment.file.as_fd())).ok()?;
            let (socket, passed) = (Arc::downgrade(socket), Arc::downgrade(&passed));
            segment.add_holder(Box::new(Recipient { socket, passed }));
        } else {
            // At an address of its own: a key or a view can outlast the borrow of the owner's slice.
            self.forget(name);
            self.attach(name, &segment.file, segment.writable);
        }
        match self.passed.get_mut(index) {
            Some(former) => *former = passed,
            None => self.passed.push(passed),
        }
        Some(index)
    }

    /// Unmaps the freed segments of a link to this side itself, which has no socket to tell of them.
    pub fn sweep(&mut self) {
        let lives =
            |name| self.passed.iter().any(|it| it.name == name && it.segment.strong_count() != 0);
        self.attached.retain(|it| lives(it.name));
    }

    pub fn on_notice(&mut self, notice: Notice, file: Option<OwnedFd>) {
        if notice.kind == Notice::FREED {
            // Another thread says so, and may come after the place's next tenant.
            return self.attached.retain(|it| it.name != notice.name);
        }
        self.forget(notice.name);
        if let (Some(file), Notice::READ_ONLY | Notice::WRITABLE) = (file, notice.kind) {
            self.attach(notice.name, &file, notice.kind == Notice::WRITABLE);
        }
    }

    fn forget(&mut self, name: u64) {
        self.attached.retain(|it| place(it.name) != place(name));
    }

    /// A segment that cannot be attached is no fault: its bytes then come by SAR.
    fn attach(&mut self, name: u64, file: &OwnedFd, writable: bool) {
        let used: u64 = self.attached.iter().map(|it| it.mapping.len() as u64).sum();
        if let Some(len) = memfd::fixed_size(file)
            && used + len as u64 <= MAX_ATTACHED
            && let Ok(mapping) = Mapping::shared(file, 0, len, writable)
        {
            // SAFETY: the memory is lent out only by `open`, beside its mapping, and for writing
            // only if that is writable.
            let (mut memory, mapping) = (unsafe { Memory::of(&mapping) }, Arc::new(mapping));
            let mut dma_buf = None;
            if memfd::is_dma_buf(file) {
                let Ok(file) = fd::duplicate(file) else { return };
                (memory, dma_buf) = (memory.in_dma_buf(), Some(DmaBuf::new(file, mapping.clone())));
            }
            let file = self.keeps_files.then(|| fd::duplicate(file).ok().map(Arc::new)).flatten();
            self.attached.push(Attachment { name, memory, writable, mapping, dma_buf, file });
        }
    }

    /// Where an attached segment is, until the next notice.
    #[inline]
    pub fn position(&self, name: u64) -> Option<usize> {
        self.attached.iter().position(|it| it.name == name)
    }

    /// If it is for writing, a full barrier must follow the writes.
    #[inline]
    pub fn open(&self, index: usize, write: bool) -> Option<&Memory> {
        let found = self.attached.get(index)?;
        if write {
            found.writable.then_some(())?;
            found.dma_buf.iter().for_each(|buffer| buffer.begin_writing());
        }
        Some(&found.memory)
    }

    /// An attached segment's mapping, unless that is a dma-buf's, which only the CPU may read.
    #[cfg(feature = "dsa")]
    pub fn plain_mapping(&self, name: u64) -> Option<Arc<Mapping>> {
        let found = &self.attached[self.position(name)?];
        found.dma_buf.is_none().then(|| found.mapping.clone())
    }

    pub fn mappings(&self) -> impl Iterator<Item = &Arc<Mapping>> {
        self.attached.iter().map(|it| &it.mapping)
    }
}

#[cfg(test)]
mod tests {
    use rustix::fs::SealFlags;
    use zerocopy::FromZeros;

    use super::*;

    #[test]
    fn the_late_news_that_a_segment_is_freed_spares_the_next_in_its_place() {
        let mut segments = Segments::default();
        let mut hear = |kind, name| {
            let (mut notice, seals) = (Notice::new_zeroed(), SealFlags::SHRINK | SealFlags::GROW);
            (notice.kind, notice.name) = (kind, name);
            segments.on_notice(notice, Some(memfd::create("test", 4096, seals).unwrap().0));
            segments.attached.iter().map(|it| it.name).collect::<Vec<_>>()
        };
        let [former, next] = [PLACES, 2 * PLACES];
        assert_eq!([former, next].map(|name| hear(Notice::READ_ONLY, name)), [[former], [next]]);
        assert_eq!([former, next].map(|name| hear(Notice::FREED, name)), [vec![next], vec![]]);
    }
}
