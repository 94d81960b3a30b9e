//! The GPU allocations that this side has passed to a peer.
//!
//! Each gets a range of addresses on the link that no other ever has. Every send asks the driver
//! which allocation its bytes are in now, so no offer names one that has been freed, even if a new
//! one has its place.

use std::collections::VecDeque;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use transom_core::layout::ADDRESS_GPU;

use super::record::{MAX_KNOWN, Record};
use crate::sys::cancel::NoCancel;
use crate::sys::clock::{self, MILLISECOND};
use crate::sys::gpu::{Allocation, Gpus, Result};
use crate::transport::local::greeting::{self, Notice};

/// The first address of GPU memory on a link. An empty buffer has it, and no allocation.
const FIRST: u64 = (ADDRESS_GPU as u64) << 32;

/// How often the process looks for allocations that have been freed, and at how many.
const SWEEP_PERIOD: u64 = 10 * MILLISECOND;
const SWEEP_COUNT: usize = 16;

struct Export {
    allocation: Allocation,
    address: u64,
    socket: Weak<OwnedFd>,
    /// Whether the peer has been told to forget it.
    ended: AtomicBool,
}

impl Export {
    /// Tells the peer to forget it, and returns whether that has been done.
    fn end(&self) -> bool {
        let tell = |socket| greeting::notify(socket, Notice::GPU_ENDED, self.address, None).is_ok();
        let ended = self.ended.load(Relaxed) || self.socket.upgrade().as_deref().is_none_or(tell);
        self.ended.fetch_or(ended, Relaxed);
        ended
    }
}

/// The exports of all links, in the order in which they are looked at.
struct Sweep {
    queue: VecDeque<Weak<Export>>,
    due: u64,
}

fn sweeper() -> MutexGuard<'static, Sweep> {
    static SWEEP: Mutex<Sweep> = Mutex::new(Sweep { queue: VecDeque::new(), due: 0 });
    SWEEP.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tells peers of allocations that have been freed, whose memory their open handles would tie up.
pub(crate) fn sweep(gpus: &Gpus) {
    let (mut sweep, now) = (sweeper(), clock::coarse());
    if now < sweep.due {
        return;
    }
    sweep.due = now + SWEEP_PERIOD;
    for _ in 0..sweep.queue.len().min(SWEEP_COUNT) {
        let Some(export) = sweep.queue.pop_front().and_then(|it| it.upgrade()) else { continue };
        let found = gpus.driver.find(export.allocation.range.start);
        if !(found.is_ok_and(|it| it.as_ref() != Some(&export.allocation)) && export.end()) {
            sweep.queue.push_back(Arc::downgrade(&export));
        }
    }
}

pub(super) struct Exports {
    /// The one used last comes first.
    known: Vec<Arc<Export>>,
    next: u64,
}

impl Exports {
    pub fn new() -> Self {
        Self { known: Vec::new(), next: FIRST + 1 }
    }

    /// The address of these bytes on the link. There is none if they are not all in one allocation,
    /// or the socket takes no notice.
    pub fn expose(
        &mut self,
        gpus: &Gpus,
        socket: &Arc<OwnedFd>,
        bytes: *const [u8],
    ) -> Result<Option<u64>> {
        if bytes.is_empty() {
            return Ok(Some(FIRST));
        }
        let (start, end) = (bytes.addr(), bytes.addr().saturating_add(bytes.len()));
        let holds = |it: &Allocation| it.range.start <= start && end <= it.range.end;
        let Some(allocation) = gpus.driver.find(start)?.filter(holds) else { return Ok(None) };
        let offset = (start - allocation.range.start) as u64;
        if let Some(index) = self.known.iter().position(|it| it.allocation == allocation) {
            self.known[..=index].rotate_right(1);
            return Ok(Some(self.known[0].address + offset));
        }
        let (len, vendor) = (allocation.range.len() as u64, gpus.driver.vendor());
        let record = Record { len, vendor, reserved: 0, handle: gpus.driver.export(&allocation)? };
        Ok(self.introduce(socket, allocation, &record).map(|address| address + offset))
    }

    fn introduce(
        &mut self,
        socket: &Arc<OwnedFd>,
        allocation: Allocation,
        record: &Record,
    ) -> Option<u64> {
        let _no_cancel = NoCancel::enter();
        // The peer must close what lay at this place before it opens what lies there now.
        let new = &allocation.range;
        let overlaps = |it: &Export| {
            it.allocation.range.start < new.end && new.start < it.allocation.range.end
        };
        self.known.iter().filter(|it| overlaps(it)).all(|it| it.end()).then_some(())?;
        self.known.retain(|it| !it.ended.load(Relaxed));
        if self.known.len() == MAX_KNOWN {
            self.known.pop_if(|it| it.end())?;
        }
        let (address, next) = (self.next, self.next.checked_add(record.len)?);
        greeting::notify(socket, Notice::GPU, address, Some(record.to_file()?.as_fd())).ok()?;
        let (socket, ended) = (Arc::downgrade(socket), AtomicBool::new(false));
        let export = Arc::new(Export { allocation, address, socket, ended });
        let mut sweep = sweeper();
        // A program may export faster than the sweep finds the dead entries.
        if sweep.queue.len() == sweep.queue.capacity() {
            sweep.queue.retain(|it| it.strong_count() != 0);
        }
        sweep.queue.push_back(Arc::downgrade(&export));
        self.known.insert(0, export);
        self.next = next;
        Some(address)
    }
}
