//! Memory that peers can map, and how a buffer is found to lie in some.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use rustix::fs::SealFlags;
use rustix::io::Errno;
use transom_core::memory::{Coherent, Memory as _};

use crate::error::Doing;
use crate::sys::dma_buf::Access;
use crate::sys::fork::Maker;
use crate::sys::mapping::Mapping;
use crate::sys::{fd, memfd};
use crate::{SetupError, Spans};

/// This process's segments. A change copies the list if an endpoint still has it.
static SEGMENTS: LazyLock<Mutex<Snapshot>> = LazyLock::new(Mutex::default);
/// The version of that list, for a look without the lock, or 0 while it is empty. Whoever has a new
/// segment's address has synchronised with its maker, and so sees this change too.
static VERSION: AtomicUsize = AtomicUsize::new(0);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A large buffer that peers can map. A send from it costs one `memcpy`, or none if the receiver
/// takes a view, and needs no right to trace the sender.
///
/// Any send whose one buffer lies in a segment goes that way, and completes only once it has been
/// received. A blocking or try send of up to the [eager limit](crate::Config::eager_limit) is copied
/// instead. The segment is a grant: the peer can read all of it from then on. An honest peer unmaps
/// it when the segment is dropped. A forked child shares its bytes, and may only drop it.
///
/// ```
/// use transom_linux::{Endpoint, Filter, Segment};
///
/// let mut endpoint = Endpoint::new()?;
/// let me = endpoint.loopback()?;
/// let mut frame = Segment::new(1 << 20)?;
/// frame.fill(7);
///
/// let receive = endpoint.post_recv(Filter::UNTAGGED, vec![0; 1 << 20])?;
/// endpoint.send(me, &frame)?;
/// assert_eq!(endpoint.wait(receive)?.buffer, *frame);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias("memfd", "dma-buf", "shm"))]
pub struct Segment<A = ReadOnly> {
    pub(crate) backing: Arc<Backing>,
    access: PhantomData<fn() -> A>,
}

/// Marks a [`Segment`] that only its owner writes, and that is therefore a slice of bytes.
#[derive(Debug)]
pub enum ReadOnly {}

/// Marks a [`Segment`] that others may write at any time, so that its owner copies in and out.
#[derive(Debug)]
pub enum Writable {}

/// Marks a [`Segment`] that only its exporter writes, at any time. Its owner here copies out.
#[derive(Debug)]
pub enum Imported {}

pub(crate) struct Backing {
    pub file: OwnedFd,
    pub mapping: Mapping,
    /// Whether peers may write it, and whether this process may.
    pub writable: bool,
    pub mapped_writable: bool,
    is_dma_buf: bool,
    maker: Maker,
    /// The peers that have it, and are told when it is freed.
    holders: Mutex<Vec<Box<dyn Holder>>>,
}

/// A segment that a peer has been given. It keeps its place while an operation holds a copy.
pub(crate) struct Passed {
    pub name: u64,
    pub segment: Weak<Backing>,
    /// Where that lies. It is not given out again while the weak reference lives.
    address: usize,
    _access: Option<Access<Arc<Backing>>>,
}

impl Passed {
    #[inline]
    pub fn is_of(&self, segment: &Arc<Backing>) -> bool {
        self.address == Arc::as_ptr(segment).addr()
    }

    pub fn new(name: u64, segment: &Arc<Backing>) -> Self {
        let address = Arc::as_ptr(segment).addr();
        Self { name, segment: Arc::downgrade(segment), address, _access: None }
    }

    /// What a send holds in its place if the peer is not given a dma-buf, so that this side reads it.
    pub fn instead(segment: &Arc<Backing>) -> Option<Arc<Self>> {
        let access = segment.is_dma_buf.then(|| Access::begin(segment.clone(), false))?;
        Some(Arc::new(Self { _access: Some(access), ..Self::new(0, segment) }))
    }
}

/// A peer that has been given a segment, as the segment knows it.
pub(crate) trait Holder: Send {
    fn has_it(&self) -> bool;
    fn tell_freed(&self);
}

impl<A> Segment<A> {
    fn wrap(file: OwnedFd, mapping: Mapping, writable: bool, mapped_writable: bool) -> Self {
        let is_dma_buf = memfd::is_dma_buf(&file);
        let (maker, holders) = (Maker::new(), Mutex::default());
        let backing = Arc::new(Backing {
            file,
            mapping,
            writable,
            mapped_writable,
            is_dma_buf,
            maker,
            holders,
        });
        let (start, len) = (backing.start(), backing.mapping.len());
        let place = Place { start, len, backing: Arc::downgrade(&backing) };
        Snapshot::change(|all| all.insert(all.partition_point(|it| it.start < start), place));
        Self { backing, access: PhantomData }
    }

    fn allocate(len: usize, writable: bool) -> Result<Self, SetupError> {
        if len == 0 {
            let range = 1..=isize::MAX as usize;
            return Err(SetupError::Setting { name: "a segment's length", value: len, range });
        }
        let seals = if writable { memfd::FIXED } else { memfd::FIXED | SealFlags::FUTURE_WRITE };
        let (file, mapping) =
            memfd::create("transom-segment", len, seals).doing("create a segment")?;
        memfd::commit(&file, 0, len as u64).doing("get memory for a segment")?;
        Ok(Self::wrap(file, mapping, writable, true))
    }

    fn import(file: OwnedFd, writable: bool) -> Result<Self, SetupError> {
        let file = fd::raise(file).doing("move a descriptor")?;
        let len = memfd::fixed_size(&file).ok_or(SetupError::NotShareable)?;
        let mapping = match Mapping::shared(&file, 0, len, writable) {
            result @ Err(Errno::ACCESS | Errno::PERM) if writable => {
                result.doing("map a segment for writing, which a read-only import does not need")
            }
            result => result.doing("map a segment"),
        }?;
        Ok(Self::wrap(file, mapping, writable, writable))
    }

    /// Runs a copy of `len` bytes at `offset`.
    fn copy(&self, offset: usize, len: usize, writes: bool, copy: impl FnOnce(Coherent)) {
        let Backing { file, mapping, is_dma_buf, .. } = &*self.backing;
        let within = offset.checked_add(len).is_some_and(|end| end <= mapping.len());
        assert!(within, "{len} bytes at {offset} are not within {}", mapping.len());
        let _access = is_dma_buf.then(|| Access::begin(file, writes));
        // SAFETY: the mapping lives as long as `self`, and only shared references to it can exist.
        copy(unsafe { Coherent::from_raw(mapping.base(), mapping.len()) });
    }

    /// Where its bytes lie, for the raw calls.
    pub fn as_non_null(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.backing.mapping.base(), self.backing.mapping.len())
    }
}

impl Segment {
    /// `len` zero bytes, which peers can only read. All its memory is taken now: at a cgroup's
    /// memory limit that calls the OOM killer, as touching any other memory would.
    pub fn new(len: usize) -> Result<Self, SetupError> {
        Self::allocate(len, false)
    }
}

impl Segment<Writable> {
    /// `len` zero bytes, which a peer that gets the segment can also write.
    pub fn writable(len: usize) -> Result<Self, SetupError> {
        Self::allocate(len, true)
    }

    /// All of a dma-buf, or of a memfd that is sealed against shrinking. Peers that get it can write
    /// it. If they should not, or the file allows no writing, use [`Segment::from_fd_read_only`].
    ///
    /// For a dma-buf, `DMA_BUF_IOCTL_SYNC` brackets [`read`](Self::read), [`write`](Self::write),
    /// [`post_segment`](crate::Endpoint::post_segment), and a peer's copies, views and direct reads
    /// and writes. Your own accesses by address are yours to bracket, and so is a time in which this
    /// endpoint receives into it or serves requests on it.
    pub fn from_fd(file: OwnedFd) -> Result<Self, SetupError> {
        Self::import(file, true)
    }

    /// Fills `to` from `offset` on. Panics if the segment is too short.
    pub fn read(&self, offset: usize, to: &mut [u8]) {
        self.copy(offset, to.len(), false, |memory| memory.read(offset, to));
    }

    /// Copies `from` to `offset` and on. Panics if the segment is too short.
    pub fn write(&self, offset: usize, from: &[u8]) {
        self.copy(offset, from.len(), true, |memory| memory.write(offset, from));
    }
}

impl Segment<Imported> {
    /// [`Segment::from_fd`], for reading only, here and at peers. The descriptor may be read-only,
    /// and the memfd sealed against writing.
    ///
    /// A peer gets the descriptor as it is. So only a seal, or a dma-buf's mode, stops one that
    /// breaks the protocol from writing.
    pub fn from_fd_read_only(file: OwnedFd) -> Result<Self, SetupError> {
        Self::import(file, false)
    }

    /// Fills `to` from `offset` on. Panics if the segment is too short.
    pub fn read(&self, offset: usize, to: &mut [u8]) {
        self.copy(offset, to.len(), false, |memory| memory.read(offset, to));
    }
}

impl Deref for Segment {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the seals let nobody write but through this mapping, which takes `&mut self`.
        unsafe { self.as_non_null().as_ref() }
    }
}

impl DerefMut for Segment {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above. An endpoint that reads it holds a borrow, or the `Arc` around it.
        unsafe { self.as_non_null().as_mut() }
    }
}

impl AsRef<[u8]> for Segment {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for Segment {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

/// Its seals let nobody write through the descriptor.
impl AsFd for Segment {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.backing.as_fd()
    }
}

impl AsFd for Segment<Writable> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.backing.file.as_fd()
    }
}

impl AsFd for Segment<Imported> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.backing.as_fd()
    }
}

impl AsFd for Backing {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl<A> std::fmt::Debug for Segment<A> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Backing { mapping, writable, .. } = &*self.backing;
        f.debug_struct("Segment").field("len", &mapping.len()).field("writable", writable).finish()
    }
}

impl Backing {
    pub fn start(&self) -> usize {
        self.mapping.base().addr().get()
    }

    pub fn add_holder(&self, holder: Box<dyn Holder>) {
        let mut holders = lock(&self.holders);
        holders.retain(|holder| holder.has_it());
        holders.push(holder);
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        if self.maker.is_here() {
            lock(&self.holders).iter().for_each(|holder| holder.tell_freed());
        }
        Snapshot::change(|all| all.retain(|it| it.start != self.start()));
    }
}

#[derive(Clone)]
struct Place {
    start: usize,
    len: usize,
    backing: Weak<Backing>,
}

/// This process's segments at some time, by their address. An endpoint has its own, so that its
/// calls take no lock until a segment is made or dropped.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    version: usize,
    places: Arc<Vec<Place>>,
}

impl Snapshot {
    fn change(change: impl FnOnce(&mut Vec<Place>)) {
        let Self { version, places } = &mut *lock(&SEGMENTS);
        change(Arc::make_mut(places));
        *version = version.wrapping_add(1).max(1);
        VERSION.store(if places.is_empty() { 0 } else { *version }, Relaxed);
    }

    #[cold]
    fn refresh(&mut self) {
        *self = lock(&SEGMENTS).clone();
    }

    #[inline(always)]
    fn find(&mut self, spans: &Spans) -> Option<&Place> {
        let version = Some(VERSION.load(Relaxed)).filter(|&it| it != 0)?;
        let [bytes] = *spans.parts() else { return None };
        if version != self.version {
            self.refresh();
        }
        let after = self.places.partition_point(|it| it.start <= bytes.addr());
        let place = self.places.get(after.wrapping_sub(1))?;
        let offset = bytes.addr() - place.start;
        (offset < place.len && bytes.len() <= place.len - offset).then_some(place)
    }

    /// Whether [`around`](Self::around) would find a segment.
    #[inline(always)]
    pub fn holds(&mut self, spans: &Spans) -> bool {
        self.find(spans).is_some()
    }

    /// The segment in which all of the one buffer of `spans` lies.
    #[inline]
    pub fn around(&mut self, spans: &Spans) -> Option<Arc<Backing>> {
        self.find(spans)?.backing.upgrade()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start_of(snapshot: &mut Snapshot, start: usize, len: usize) -> Option<usize> {
        let bytes = std::ptr::slice_from_raw_parts(std::ptr::without_provenance(start), len);
        // SAFETY: nothing reads or writes through them.
        snapshot.around(&unsafe { Spans::one(bytes) }).map(|it| it.start())
    }

    #[test]
    fn a_snapshot_follows_the_segments_and_knows_their_edges() {
        let (mut snapshot, mut all) = (Snapshot::default(), Vec::new());
        for round in 0..20 {
            all.push(Segment::new(1000).unwrap());
            if round % 3 == 2 {
                all.swap_remove(0);
            }
            for start in all.iter().map(|it| it.backing.start()) {
                let cases = [(0, 1000), (999, 1), (0, 0), (0, 1001), (999, 2), (1000, 0)];
                let found = cases.map(|(at, len)| start_of(&mut snapshot, start + at, len));
                assert_eq!(found, [Some(start), Some(start), Some(start), None, None, None]);
            }
        }
    }

    /// It would deadlock. Other tests may change the segments, but not while the lock is held.
    #[test]
    fn a_current_snapshot_takes_no_lock() {
        let segment = Segment::new(1000).unwrap();
        let (start, all) = (segment.backing.start(), lock(&SEGMENTS));
        assert_eq!(start_of(&mut all.clone(), start, 8), Some(start));
    }
}
