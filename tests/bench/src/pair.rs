//! The two processes: pinning them, and keeping them in step through plain shared memory.

use std::cell::UnsafeCell;
use std::fs::File;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::{Context, Result, ensure};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::process::{PTracer, Pid, set_ptracer};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::contender::floor::Lane;

/// As in `peers/peer.h`.
pub const SWAP_SIZE: usize = 4096;
const LANES: usize = 4;

/// A word with a pair of cache lines to itself.
#[repr(C, align(128))]
pub struct Counter(AtomicU32);

impl Counter {
    #[inline(always)]
    pub fn get(&self) -> u32 {
        self.0.load(Acquire)
    }

    #[inline(always)]
    pub fn set(&self, value: u32) {
        self.0.store(value, Release);
    }
}

/// What one process writes.
#[repr(C)]
pub struct Half {
    /// One for each floor, and one for the probe.
    pub lanes: [Lane; LANES],
    /// How many raw datagrams it has taken.
    pub datagrams: Counter,
    meetings: Counter,
    /// What it said at the last two meetings: the other can be one behind.
    said: [UnsafeCell<[u8; SWAP_SIZE]>; 2],
}

// SAFETY: only the main thread touches it.
unsafe impl Sync for Half {}

pub struct Pair {
    /// Whether this is the process that sends first and keeps time.
    pub leads: bool,
    pub own: &'static Half,
    pub other: &'static Half,
}

static PAIR: OnceLock<Pair> = OnceLock::new();

/// The wait during set-up, when the other process may need a kernel thread to run on this core.
pub fn doze() {
    std::thread::sleep(std::time::Duration::from_micros(100));
}

impl Pair {
    /// Moves to `cpu`, and meets the other process in a file that starts empty.
    pub fn join(meeting: &Path, leads: bool, cpu: usize) -> Result<&'static Self> {
        ensure!(cpu < CpuSet::MAX_CPU, "there is no CPU {cpu}");
        let mut set = CpuSet::new();
        set.set(cpu);
        sched_setaffinity(None, &set).with_context(|| format!("cannot move to CPU {cpu}"))?;
        let file = File::options().read(true).write(true).open(meeting)?;
        let (size, access) = (size_of::<[Half; 2]>(), ProtFlags::READ | ProtFlags::WRITE);
        file.set_len(size as u64)?;
        // SAFETY: the mapping is long enough and never unmapped. Any bytes make a valid `Half`, and
        // each of its fields may change behind a shared reference.
        let halves: &[Half; 2] = unsafe {
            let start = mmap(std::ptr::null_mut(), size, access, MapFlags::SHARED, file, 0)?;
            NonNull::new_unchecked(start).cast().as_ref()
        };
        let (own, other) = (&halves[usize::from(!leads)], &halves[usize::from(leads)]);
        let pair = PAIR.get_or_init(|| Self { leads, own, other });
        // Under Yama, the other may read this one's memory only by leave. Elsewhere the call fails.
        let _ = Pid::from_raw(pair.other_pid()).map(|pid| set_ptracer(PTracer::ProcessID(pid)));
        Ok(pair)
    }

    /// For a driver's calls back.
    pub fn get() -> &'static Self {
        PAIR.get().expect("the pair has met")
    }

    /// Waits for the other process to call this too, and fills `heard` with what it said.
    pub fn swap(&self, said: &[u8], heard: &mut [u8], mut meanwhile: impl FnMut()) {
        let before = self.own.meetings.get();
        let turn = before as usize % 2;
        // SAFETY: the other process finished with this place before it came to the last meeting.
        let place = unsafe { &mut *self.own.said[turn].get() };
        place[..said.len()].copy_from_slice(said);
        self.own.meetings.set(before.wrapping_add(1));
        while self.other.meetings.get() == before {
            meanwhile();
        }
        // SAFETY: it writes there again only after the next meeting.
        let place = unsafe { &*self.other.said[turn].get() };
        heard.copy_from_slice(&place[..heard.len()]);
    }

    /// A number that both know, and that changes with each meeting.
    pub fn meetings(&self) -> u32 {
        self.own.meetings.get()
    }

    pub fn swap_number(&self, number: u32) -> u32 {
        let mut heard = [0; 4];
        self.swap(&number.to_ne_bytes(), &mut heard, doze);
        u32::from_ne_bytes(heard)
    }

    pub fn other_pid(&self) -> i32 {
        self.swap_number(std::process::id()) as i32
    }

    /// Meets, and gives both processes the leader's number.
    pub fn leaders(&self, number: u32) -> u32 {
        let other = self.swap_number(number);
        if self.leads { number } else { other }
    }

    /// Meets, and gives both processes the leader's opinion.
    pub fn agree(&self, opinion: bool, meanwhile: impl FnMut()) -> bool {
        let mut heard = [0];
        self.swap(&[opinion.into()], &mut heard, meanwhile);
        if self.leads { opinion } else { heard != [0] }
    }
}
