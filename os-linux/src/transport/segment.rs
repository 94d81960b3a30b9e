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
use transom_core::memory::{Coherent, Memory as _};

use crate::SetupError;
use crate::error::Doing;
use crate::sys::fork::Maker;
use crate::sys::mapping::Mapping;
use crate::sys::memfd;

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

pub(crate) struct Backing {
    pub file: OwnedFd,
    pub mapping: Mapping,
    pub writable: bool,
    maker: Maker,
    /// The peers that have it, and are told when it is freed.
    holders: Mutex<Vec<Box<dyn Holder>>>,
}

/// A segment that a peer has been given. It keeps its place while an operation holds a copy.
pub(crate) struct Passed {
    pub name: u64,
    pub segment: Weak<Backing>,
}

/// A peer that has been given a segment, as the segment knows it.
pub(crate) trait Holder: Send {
    fn has_it(&self) -> bool;
    fn tell_freed(&self);
}

impl<A> Segment<A> {
    fn wrap(file: OwnedFd, mapping: Mapping, writable: bool) -> Self {
        let (maker, holders) = (Maker::new(), Mutex::default());
        let backing = Arc::new(Backing { file, mapping, writable, maker, holders });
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
        Ok(Self::wrap(file, mapping, writable))
    }

    /// Where its bytes lie, for the raw calls.
    pub fn as_non_null(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.backing.mapping.base(), self.backing.mapping.len())
    }
}

impl Segment {
    /// `len` zero bytes, which peers can only read. All its memory is taken now.
    pub fn new(len: usize) -> Result<Self, SetupError> {
        Self::allocate(len, false)
    }
}

impl Segment<Writable> {
    /// `len` zero bytes, which a peer that gets the segment can also write.
    pub fn writable(len: usize) -> Result<Self, SetupError> {
        Self::allocate(len, true)
    }

    /// All of a dma-buf, or of a memfd that is sealed against shrinking. Where a dma-buf needs
    /// `DMA_BUF_IOCTL_SYNC` around the CPU's accesses, that is left to its users.
    pub fn from_fd(file: OwnedFd) -> Result<Self, SetupError> {
        let len = memfd::fixed_size(&file).ok_or(SetupError::NotShareable)?;
        let mapping = Mapping::shared(&file, 0, len, true).doing("map a segment")?;
        Ok(Self::wrap(file, mapping, true))
    }

    fn memory(&self, offset: usize, len: usize) -> Coherent<'_> {
        let mapping = &self.backing.mapping;
        let within = offset.checked_add(len).is_some_and(|end| end <= mapping.len());
        assert!(within, "{len} bytes at {offset} are not within {}", mapping.len());
        // SAFETY: the mapping lives as long as `self`, and no reference to it is handed out.
        unsafe { Coherent::from_raw(mapping.base(), mapping.len()) }
    }

    /// Fills `to` from `offset` on. Panics if the segment is too short.
    pub fn read(&self, offset: usize, to: &mut [u8]) {
        self.memory(offset, to.len()).read(offset, to);
    }

    /// Copies `from` to `offset` and on. Panics if the segment is too short.
    pub fn write(&self, offset: usize, from: &[u8]) {
        self.memory(offset, from.len()).write(offset, from);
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
