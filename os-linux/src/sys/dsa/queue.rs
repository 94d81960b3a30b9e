//! The work queue that this process submits to, and the completion records of what is in flight.
#![allow(unsafe_code)]

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU8, Ordering::Acquire};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mm::{Advice, madvise};
use zerocopy::{FromZeros, IntoBytes};

use super::records::*;
use super::sysfs::{self, Found};
use crate::sys::cancel::NoCancel;
use crate::sys::fd;
use crate::sys::fork::Maker;
use crate::sys::mapping::Mapping;

/// The most descriptors in flight.
const DEPTH: usize = 64;
const PORTAL: usize = 4096;

static OPEN: Mutex<Option<(Maker, Weak<Mutex<Queue>>)>> = Mutex::new(None);

/// The index of a completion record that the device may write.
pub(super) struct InFlight(usize);

/// How a descriptor has ended.
pub(super) enum Outcome {
    Done,
    /// It met a page that is not there, after this many bytes.
    Faulted(usize),
    Failed,
}

pub(super) struct Queue {
    pub found: Found,
    file: OwnedFd,
    /// Where the kernel lets this process submit without a system call.
    portal: Option<Mapping>,
    submitted: usize,
    records: Mapping,
    free: Vec<usize>,
    /// Why it takes no more.
    pub failure: Option<String>,
}

impl Queue {
    /// The queue that this process has open, or else the first that it can open.
    pub fn get() -> Result<Arc<Mutex<Self>>, String> {
        let (mut open, _no_cancel) =
            (OPEN.lock().unwrap_or_else(PoisonError::into_inner), NoCancel::enter());
        if let Some(queue) = open.iter().filter(|it| it.0.is_here()).find_map(|it| it.1.upgrade()) {
            return Ok(queue);
        }
        let mut why = "no work queue is enabled for user programs".to_owned();
        for found in sysfs::work_queues() {
            let node = found.node.clone();
            match Self::open(found).map(|queue| Arc::new(Mutex::new(queue))) {
                Ok(queue) => {
                    *open = Some((Maker::new(), Arc::downgrade(&queue)));
                    return Ok(queue);
                }
                Err(errno) => why = format!("cannot open {node:?}: {errno}"),
            }
        }
        Err(why)
    }

    fn open(found: Found) -> Result<Self, Errno> {
        let flags = OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let file = fd::raise(rustix::fs::open(&found.node, flags, Mode::empty())?)?;
        // On the first devices, mapping it takes CAP_SYS_RAWIO.
        let portal = has_portals(found.is_shared)
            .then(|| Mapping::shared(&file, 0, PORTAL, true).ok())
            .flatten();
        let records = Mapping::lazy(DEPTH * size_of::<DsaCompletionRecord>())?;
        // After a fork its page would be copied on a write, and a record that faults is lost.
        // SAFETY: this advice changes no contents.
        unsafe { madvise(records.base().as_ptr().cast(), records.len(), Advice::LinuxDontFork) }?;
        let free = (0..if found.is_shared { DEPTH } else { DEPTH.min(found.size) }).collect();
        Ok(Self { found, file, portal, submitted: 0, records, free, failure: None })
    }

    fn record(&self, index: usize) -> *mut DsaCompletionRecord {
        self.records.base().cast::<DsaCompletionRecord>().as_ptr().wrapping_add(index)
    }

    /// Has the device copy up to `max_transfer` bytes, unless the queue is full or has failed.
    ///
    /// # Safety
    /// Both ranges stay valid for that until [`outcome`](Self::outcome) has given one.
    pub unsafe fn submit(&mut self, from: *const u8, to: *mut u8, len: usize) -> Option<InFlight> {
        let index = *self.free.last().filter(|_| self.failure.is_none())?;
        // SAFETY: the record is within the mapping, and the device has finished with it.
        unsafe { self.record(index).write_volatile(DsaCompletionRecord::new_zeroed()) };
        let descriptor = DsaHwDesc {
            operation: DSA_OPCODE_MEMMOVE << 24
                | IDXD_OP_FLAG_CRAV
                | IDXD_OP_FLAG_RCR
                | IDXD_OP_FLAG_CC,
            completion_addr: self.record(index).expose_provenance() as u64,
            src_addr: from.expose_provenance() as u64,
            dst_addr: to.expose_provenance() as u64,
            xfer_size: len as u32,
            ..DsaHwDesc::new_zeroed()
        };
        let is_taken = match &self.portal {
            Some(portal) => {
                // Stores to one address would wait for each other.
                let place = portal
                    .base()
                    .as_ptr()
                    .wrapping_add(self.submitted * size_of::<DsaHwDesc>() % PORTAL);
                // SAFETY: that is a portal of this kind, and the caller vouches for the descriptor.
                unsafe { store(place, &descriptor, self.found.is_shared) }
            }
            None => self.write(&descriptor),
        };
        self.submitted = self.submitted.wrapping_add(is_taken.into()) % PORTAL;
        self.free.pop_if(|_| is_taken).map(InFlight)
    }

    fn write(&mut self, descriptor: &DsaHwDesc) -> bool {
        let _no_cancel = NoCancel::enter();
        let written = rustix::io::write(&self.file, descriptor.as_bytes());
        if let Some(errno) = written.err().filter(|&it| it != Errno::AGAIN && it != Errno::INTR) {
            self.failure = Some(format!("cannot submit to {}: {errno}", self.found.name));
        }
        written.is_ok()
    }

    /// How a descriptor has ended, or else the descriptor again. An error stops all later ones.
    pub fn outcome(&mut self, InFlight(index): InFlight) -> Result<Outcome, InFlight> {
        let record = self.record(index);
        // SAFETY: the status is the first byte of a record in the mapping, and the device writes it last.
        let status = unsafe { AtomicU8::from_ptr(record.cast()) }.load(Acquire);
        let outcome = match status & DSA_COMP_STATUS_MASK {
            DSA_COMP_NONE => return Err(InFlight(index)),
            DSA_COMP_SUCCESS => Outcome::Done,
            DSA_COMP_PAGE_FAULT_NOBOF => {
                // SAFETY: as above.
                Outcome::Faulted(unsafe { record.read_volatile() }.bytes_completed as usize)
            }
            status => {
                self.failure =
                    Some(format!("{} has failed with the status {status:#x}", self.found.name));
                Outcome::Failed
            }
        };
        self.free.push(index);
        Ok(outcome)
    }
}

/// Whether the processor has ENQCMD for a shared queue, or MOVDIR64B for a dedicated one.
#[cfg(target_arch = "x86_64")]
fn has_portals(is_shared: bool) -> bool {
    std::arch::x86_64::__cpuid_count(7, 0).ecx >> if is_shared { 29 } else { 28 } & 1 != 0
}

/// Stores a descriptor in one piece, and returns whether the device has taken it.
///
/// # Safety
/// `portal` is a multiple of 64 in a mapped queue of this kind, and the descriptor is safe to run.
#[cfg(target_arch = "x86_64")]
unsafe fn store(portal: *mut u8, descriptor: &DsaHwDesc, is_shared: bool) -> bool {
    let mut is_full = 0u8;
    // SAFETY: the caller vouches for both. Neither instruction waits for earlier stores by itself.
    unsafe {
        match is_shared {
            true => {
                std::arch::asm!("sfence", "enqcmd {}, [{}]", "setz {}", in(reg) portal, in(reg) descriptor, out(reg_byte) is_full, options(nostack))
            }
            false => {
                std::arch::asm!("sfence", "movdir64b {}, [{}]", in(reg) portal, in(reg) descriptor, options(nostack))
            }
        }
    }
    is_full == 0
}

#[cfg(not(target_arch = "x86_64"))]
fn has_portals(_: bool) -> bool {
    false
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn store(_: *mut u8, _: &DsaHwDesc, _: bool) -> bool {
    false
}
