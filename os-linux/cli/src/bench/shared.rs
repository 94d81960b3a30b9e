//! Memory that both processes write, outside Transom: for the floor, and for keeping in step.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, fstat, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap};

pub const SLOTS: usize = 256;
pub const INLINE: usize = 120;
pub const POOL: usize = 1 << 20;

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

#[repr(C, align(128))]
pub struct Slot {
    pub stamp: AtomicU64,
    pub payload: UnsafeCell<[u8; INLINE]>,
}

/// What one process writes.
#[repr(C, align(4096))]
pub struct Half {
    pub pool: UnsafeCell<[u8; POOL]>,
    pub slots: [Slot; SLOTS],
    /// Pieces that it has put in its pool, and taken from the other's.
    pub filled: Counter,
    pub drained: Counter,
    /// How often it has come to the gate, and what it said the last two times.
    pub meetings: Counter,
    pub said: [AtomicU64; 2],
}

/// The two halves, as one process sees them.
#[derive(Clone, Copy)]
pub struct Shared {
    pub own: &'static Half,
    pub other: &'static Half,
}

const SIZE: usize = size_of::<[Half; 2]>();

pub fn create() -> Result<File> {
    let file = File::from(memfd_create("transom-bench", MemfdFlags::CLOEXEC)?);
    file.set_len(SIZE as u64).context("cannot size the floor's memory")?;
    Ok(file)
}

/// Maps what [`create`] made, for the rest of the process's life.
pub fn map(file: impl AsFd, leads: bool) -> Result<Shared> {
    ensure!(fstat(&file)?.st_size as u64 == SIZE as u64, "that is not the floor's memory");
    let (access, flags) =
        (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::POPULATE);
    // SAFETY: the mapping is new, long enough, aligned to a page and never unmapped. Any bytes make
    // a valid `Half`, and each of its fields may change behind a shared reference.
    let halves: &[Half; 2] = unsafe {
        let start = mmap(std::ptr::null_mut(), SIZE, access, flags, file, 0);
        &*start.context("cannot map the floor's memory")?.cast()
    };
    Ok(Shared { own: &halves[usize::from(!leads)], other: &halves[usize::from(leads)] })
}
