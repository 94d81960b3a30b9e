//! Copies that the platform makes: by the kernel, by DMA, or through an address map.

#![allow(unsafe_code)]

use super::routes::Routes;
use crate::link::Polled;

/// The two ends of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Job {
    /// From the peer's private memory.
    Pull {
        /// An address that the peer gave. It may be a lie.
        from: u64,
        /// This side's buffer.
        to: *mut u8,
    },
    /// From the peer's GPU memory.
    #[cfg(feature = "gpu")]
    #[doc(hidden)]
    PullGpu {
        /// An address that the peer gave. It may be a lie.
        from: u64,
        /// This side's buffer.
        to: *mut u8,
        /// The GPU that has that, if any.
        gpu: Option<u32>,
    },
    /// From a segment of the peer's, or else from a loan in its region.
    #[cfg(feature = "offload")]
    #[doc(hidden)]
    Shared {
        segment: Option<u64>,
        /// An offset that the peer gave. It may be a lie.
        from: u64,
        to: *mut u8,
    },
    /// From the peer's region.
    Read {
        /// An offset in that region.
        from: usize,
        /// This side's buffer.
        to: *mut u8,
    },
    /// To this side's region.
    Write {
        /// This side's buffer.
        from: *const u8,
        /// An offset in that region.
        to: usize,
    },
}

/// The most pieces that are pulled together.
#[doc(hidden)]
pub const BATCH: usize = 8;

/// The two ends of a [`Job::Pull`], with its length.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Piece {
    pub from: u64,
    pub to: *mut [u8],
}

/// The copies that an engine takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Limits {
    /// Both ends and the length are multiples of this power of two.
    pub align: usize,
    /// The shortest copy.
    pub min: usize,
    /// The longest copy.
    pub max: usize,
}

impl Limits {
    /// How much of `len` bytes the engine takes in one copy, if any.
    pub fn admit(&self, job: &Job, len: usize) -> Option<usize> {
        let ends = match *job {
            Job::Pull { from, to } => from as usize | to.addr(),
            #[cfg(feature = "gpu")]
            Job::PullGpu { from, to, .. } => from as usize | to.addr(),
            #[cfg(feature = "offload")]
            Job::Shared { from, to, .. } => from as usize | to.addr(),
            Job::Read { from, to } => from | to.addr(),
            Job::Write { from, to } => from.addr() | to,
        };
        let mask = self.align.wrapping_sub(1);
        let len = len.min(self.max) & !mask;
        (ends & mask == 0 && len >= self.min.max(1)).then_some(len)
    }
}

/// An engine's name for a copy in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Ticket(pub u32);

/// How a copy stands. Anything but `Running` ends it and its ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Copying {
    /// It is in flight.
    Running(Ticket),
    /// Every byte is in place, and visible to this core and to the peer.
    Done,
    /// The engine would not or could not make it, and may have made a part. The bytes go another way.
    Declined,
    /// The peer's address is not mapped there either, so no other way would work.
    BadAddress,
}

/// Copies for one link. By default it declines them all, and everything goes by CPU and SAR.
///
/// # Safety
/// An engine touches only the bytes of the jobs that it is given, and none of a job's bytes once it
/// has said that the copy has ended or [`finish`](Self::finish) has returned.
pub unsafe trait CopyEngine {
    /// Where to keep the times by which a link chooses between a pull and SAR, for an engine whose
    /// pulls are over when `start` returns. Without any, what can be pulled is pulled.
    #[doc(hidden)]
    fn routes(&mut self) -> Option<&mut Routes> {
        None
    }

    /// The limits for this kind of job, or `None` if the engine takes none.
    fn limits(&self, job: &Job) -> Option<Limits> {
        let _ = job;
        None
    }

    /// Begins to copy `len` bytes, which are within the limits.
    ///
    /// # Safety
    /// This side's buffer stays valid, and unused by anything else, until the copy has ended. The
    /// bytes at an offset lie within their region.
    unsafe fn start(&mut self, job: Job, len: usize) -> Copying {
        let _ = (job, len);
        Copying::Declined
    }

    /// Pulls up to [`BATCH`] pieces, if it has [`routes`](Self::routes). Returns whether all have come.
    ///
    /// # Safety
    /// As for [`start`](Self::start), for each.
    #[doc(hidden)]
    unsafe fn pull_all(&mut self, pieces: &[Piece]) -> bool {
        let _ = pieces;
        false
    }

    /// Looks at a copy in flight.
    fn poll(&mut self, ticket: Ticket) -> Copying {
        let _ = ticket;
        Copying::Declined
    }

    /// Ends a copy in flight whose result is no longer wanted, by stopping it or waiting for it.
    fn finish(&mut self, ticket: Ticket) {
        let _ = ticket;
    }
}

// SAFETY: it starts no copy.
unsafe impl<M, const BUFFERS: usize> CopyEngine for Polled<M, BUFFERS> {}
