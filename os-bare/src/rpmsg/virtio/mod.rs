//! An RPMsg stack with one channel, for firmware that has no other: the [`ResourceTable`], the
//! device's side of the two vrings, and the channel's announcement.
//!
//! Nothing that Linux writes is trusted. A ring must lie within [`Settings::rings`] and a buffer
//! within [`Settings::buffers`], and no other memory is touched. Both take only aligned words, and
//! must not be cached.

mod queue;
#[doc(hidden)]
pub mod records;
mod table;

use core::mem::offset_of;
use core::ptr::{NonNull, with_exposed_provenance_mut};

pub use queue::Fault;
use queue::Queue;
use records::{FwRscVdev, FwRscVdevVring, RPMSG_NAME_SIZE, RpmsgHdr, RpmsgNsMsg};
pub use table::ResourceTable;
use table::Table;
use transom_core::bridge::rpmsg::MTU;
use transom_core::memory::{self, Barrier, Memory};

use super::channel::Stack;
use crate::Area;

const HEADER: usize = size_of::<RpmsgHdr>();
const _: () = assert!(HEADER + MTU == records::MAX_RPMSG_BUF_SIZE);

/// The channel's address: the first that RPMsg does not reserve.
const ADDRESS: u32 = 1024;

/// The two rings, in the table's order.
const TO_HOST: bool = false;
const FROM_HOST: bool = true;

/// Where a [`Device`] may read and write, and what it announces.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The channel's name, of which 31 bytes count.
    pub name: &'static [u8],
    /// The table as Linux has left it: your own, or on i.MX the copy in the tree's `rsc-table`.
    pub table: *const ResourceTable,
    /// The memory that holds both rings, as this core sees it.
    pub rings: Area,
    /// The memory that holds the buffers, which the device tree calls `vdev0buffer`.
    pub buffers: Area,
    /// Linux's address for the start of `buffers`.
    pub buffers_at: u64,
}

impl Settings {
    /// Takes the fields in their order.
    pub const fn new(
        name: &'static [u8],
        table: *const ResourceTable,
        rings: Area,
        buffers: Area,
        buffers_at: u64,
    ) -> Self {
        Self { name, table, rings, buffers, buffers_at }
    }
}

/// The device. `K` interrupts Linux about the ring with the given number, 0 or 1. It must not block,
/// nor lose the number of one ring for the other's.
pub struct Device<K = fn(u32)> {
    settings: Settings,
    kick: K,
    /// `None` until Linux's driver is ready.
    queues: Option<[Queue; 2]>,
    announced: bool,
    fault: Option<Fault>,
}

// SAFETY: the table is shared by design, and no access depends on the thread that makes it.
unsafe impl<K: Send> Send for Device<K> {}

/// A buffer that has been checked.
struct Buffer {
    index: u32,
    memory: memory::Device,
}

impl<K: FnMut(u32)> Device<K> {
    /// A device that touches nothing until it is polled.
    ///
    /// # Safety
    /// The table and both areas are aligned to 4 and stay mapped, none starts at 0, and nothing else
    /// in this image uses the areas.
    pub const unsafe fn new(settings: Settings, kick: K) -> Self {
        Self { settings, kick, queues: None, announced: false, fault: None }
    }

    /// The last fault that was found. With the feature `defmt`, each new one is logged.
    pub fn fault(&self) -> Option<Fault> {
        self.fault
    }

    fn fail<T>(&mut self, fault: Fault) -> Option<T> {
        if self.fault.replace(fault) != Some(fault) {
            log!(warn, "RPMsg: {}", fault);
        }
        None
    }

    fn table(&self, at: usize) -> u32 {
        // SAFETY: each caller names a word of the table, for which `new` was given a promise.
        unsafe { self.settings.table.cast::<u32>().byte_add(at).read_volatile() }
    }

    /// # Safety
    /// The bytes lie in one of the two areas, from a multiple of 4.
    unsafe fn memory(start: usize, size: usize) -> memory::Device {
        // SAFETY: that, and what `new` was promised.
        unsafe {
            memory::Device::from_raw(
                NonNull::new_unchecked(with_exposed_provenance_mut(start)),
                size,
            )
        }
    }

    fn rings(&self) -> memory::Device {
        let Area { start, size } = self.settings.rings;
        // SAFETY: it is one of the areas.
        unsafe { Self::memory(start as usize, size as usize) }
    }

    fn ring_field(&self, ring: bool, field: usize) -> u32 {
        self.table(
            offset_of!(Table, vrings) + usize::from(ring) * size_of::<FwRscVdevVring>() + field,
        )
    }

    #[inline(never)]
    fn open_queue(&mut self, ring: bool) -> Option<Queue> {
        let field = |at| self.ring_field(ring, at) as usize;
        let (at, Area { start, size }) =
            (field(offset_of!(FwRscVdevVring, da)), self.settings.rings);
        let count = field(offset_of!(FwRscVdevVring, num));
        let align = field(offset_of!(FwRscVdevVring, align));
        Queue::new(at, count, align, (start as u32 as usize, size as usize))
            .map(|queue| queue.resumed(&self.rings()))
            .or_else(|| self.fail(Fault::Ring(at as u32)))
    }

    /// Follows Linux's driver as it comes and goes, and announces the channel to each.
    fn follow(&mut self) -> Option<()> {
        let status = self.table(offset_of!(Table, vdev) + offset_of!(FwRscVdev, status));
        if status & records::VIRTIO_CONFIG_S_DRIVER_OK == 0 {
            self.queues = None;
            return None;
        }
        // A driver may have gone and come back between two looks.
        if self.queues.as_ref().is_none_or(|[to_host, _]| to_host.is_reset(&self.rings())) {
            Barrier::system();
            (self.queues, self.announced) = (None, false);
            self.queues = Some([self.open_queue(TO_HOST)?, self.open_queue(FROM_HOST)?]);
        }
        if !self.announced {
            let mut message = [0; size_of::<RpmsgNsMsg>()];
            let name = self.settings.name.iter().take(RPMSG_NAME_SIZE - 1);
            message.iter_mut().zip(name).for_each(|(to, from)| *to = *from);
            *message.get_mut(offset_of!(RpmsgNsMsg, addr)..)?.first_chunk_mut()? =
                ADDRESS.to_le_bytes();
            const _: () = assert!(records::RPMSG_NS_CREATE == 0);
            self.write(records::RPMSG_NS_ADDR, &message)?;
            self.kick(TO_HOST);
            self.announced = true;
        }
        Some(())
    }

    fn ring(&mut self, ring: bool) -> Option<&mut Queue> {
        self.queues.as_mut()?.get_mut(usize::from(ring))
    }

    /// The next buffer of a ring, which must hold `least` bytes.
    fn next(&mut self, ring: bool, least: usize) -> Option<Buffer> {
        let rings = self.rings();
        let offered = self.ring(ring)?.peek(&rings).unwrap_or_else(|fault| self.fail(fault))?;
        let Settings { buffers, buffers_at, .. } = self.settings;
        // A message that ends within a word is read with all of that word.
        let len = (offered.len as usize).min(HEADER + MTU);
        let (offset, whole) = (offered.address.wrapping_sub(buffers_at), (len + 3) & !3);
        let fits = offset <= buffers.size && whole as u64 <= buffers.size - offset;
        if !fits || !offset.is_multiple_of(4) || len < least {
            return self.fail(Fault::Buffer(offered.address as u32));
        }
        // SAFETY: it has just been checked.
        let memory = unsafe { Self::memory((buffers.start + offset) as usize, whole) };
        Some(Buffer { index: offered.index, memory })
    }

    /// Returns a buffer. The kick for it is left to [`kick`](Self::kick).
    fn put(&mut self, ring: bool, index: u32, len: usize) -> Option<()> {
        let rings = self.rings();
        self.ring(ring)?.put(&rings, index, len as u32);
        Some(())
    }

    fn kick(&mut self, ring: bool) {
        let rings = self.rings();
        if self.ring(ring).is_some_and(|queue| queue.take_kick(&rings)) {
            (self.kick)(ring.into());
        }
    }

    fn write(&mut self, to: u32, message: &[u8]) -> Option<()> {
        let Buffer { index, memory } = self.next(TO_HOST, HEADER + message.len())?;
        memory.store(offset_of!(RpmsgHdr, src), ADDRESS);
        memory.store(offset_of!(RpmsgHdr, dst), to);
        memory.store(offset_of!(RpmsgHdr, reserved), 0);
        // With no flags, in the same word.
        memory.store(offset_of!(RpmsgHdr, len), message.len() as u32);
        memory.write(HEADER, message);
        self.put(TO_HOST, index, HEADER + message.len())
    }

    fn read(&mut self, deliver: &mut dyn FnMut(u32, &[u8])) -> Option<()> {
        let Some(Buffer { index, memory }) = self.next(FROM_HOST, HEADER) else {
            // Linux learns of free buffers once it has them all back.
            self.kick(FROM_HOST);
            return None;
        };
        let len = memory.load(offset_of!(RpmsgHdr, len)) as usize & 0xFFFF;
        let is_ours = memory.load(offset_of!(RpmsgHdr, dst)) == ADDRESS;
        let mut bytes = [0; MTU];
        if let Some(message) =
            bytes.get_mut(..len).filter(|_| is_ours && HEADER + len <= memory.size())
        {
            memory.read(HEADER, message);
            deliver(memory.load(offset_of!(RpmsgHdr, src)), message);
        }
        self.put(FROM_HOST, index, 0)
    }
}

impl<K: FnMut(u32)> Stack for Device<K> {
    fn send(&mut self, to: u32, message: &[u8]) -> bool {
        let sent = self.queue(to, message);
        self.flush();
        sent
    }

    fn queue(&mut self, to: u32, message: &[u8]) -> bool {
        self.follow().and_then(|()| self.write(to, message)).is_some()
    }

    fn flush(&mut self) {
        self.kick(TO_HOST);
    }

    fn receive(&mut self, deliver: &mut dyn FnMut(u32, &[u8])) -> bool {
        self.follow().and_then(|()| self.read(deliver)).is_some()
    }

    /// Linux kicks when it returns buffers.
    fn signals_room(&self) -> bool {
        true
    }
}
