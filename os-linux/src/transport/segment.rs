//! Memory that peers can map, and how a buffer is found to lie in some.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use rustix::fs::SealFlags;
use rustix::io::Errno;
use transom_core::memory::{Coherent, Memory as _};

use crate::SetupError;
use crate::error::Doing;
use crate::sys::dma_buf::Access;
use crate::sys::fork::Maker;
use crate::sys::mapping::Mapping;
use crate::sys::{fd, memfd};

/// This process's segments, by their address.
static SEGMENTS: Mutex<BTreeMap<usize, Weak<Backing>>> = Mutex::new(BTreeMap::new());
/// Whether there are any, for a look without the lock.
static ANY: AtomicBool = AtomicBool::new(false);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A large buffer that peers can map. A send from it costs one `memcpy`, or none if the receiver
/// takes a view, and needs no right to trace the sender.
///
/// Any send whose one buffer lies in a segment goes that way, but for a blocking or try send that
/// fits a frame. It is a grant: the peer can read all of the segment from then on. An honest peer
/// unmaps it when the segment is dropped. A forked child shares its bytes, and may only drop it.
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
    _access: Option<Access<Arc<Backing>>>,
}

impl Passed {
    pub fn new(name: u64, segment: &Arc<Backing>) -> Self {
        Self { name, segment: Arc::downgrade(segment), _access: None }
    }

    /// What a send holds in its place if the peer cannot be given a dma-buf, so that this side reads it.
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
        let mut all = lock(&SEGMENTS);
        all.insert(backing.start(), Arc::downgrade(&backing));
        ANY.store(true, Relaxed);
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

    /// Fills `to` from `offset` on. Panics if the segment is too short.
    pub fn read(&self, offset: usize, to: &mut [u8]) {
        self.copy(offset, to.len(), false, |memory| memory.read(offset, to));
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
    /// Whether this process has any segment.
    #[inline(always)]
    pub fn any() -> bool {
        ANY.load(Relaxed)
    }

    /// The segment that holds all of `bytes`.
    pub fn around(bytes: *const [u8]) -> Option<Arc<Self>> {
        // The lock must be free again before the result can be dropped.
        let found = lock(&SEGMENTS).range(..=bytes.addr()).next_back()?.1.upgrade()?;
        let room = found.mapping.len().checked_sub(bytes.addr() - found.start())?;
        (room != 0 && bytes.len() <= room).then_some(found)
    }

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
        let mut all = lock(&SEGMENTS);
        all.remove(&self.start());
        ANY.store(!all.is_empty(), Relaxed);
    }
}
