//! What Linux supplies for a link.

#![allow(unsafe_code)]

use transom_core::link::{self, PoolEntry};
use transom_core::memory::Coherent;
use transom_core::transfer::{CopyEngine, Copying, Job, Limits};

use crate::local::Local;

/// The most that one kernel copy moves, so that deadlines and other peers are served in between.
const PULL_LIMIT: usize = 4 << 20;

/// The `'static` is a fiction: the port owns the mappings, and the link owns the port.
pub(crate) type Memory = Coherent<'static>;
pub(crate) type Link = link::Link<Port>;

pub(crate) enum Port {
    /// To a process on this host, which may be this one.
    Local(Box<Local>),
}

impl Port {
    pub fn local(&self) -> Option<&Local> {
        let Self::Local(local) = self;
        Some(local)
    }

    pub fn local_mut(&mut self) -> Option<&mut Local> {
        let Self::Local(local) = self;
        Some(local)
    }
}

impl link::Port for Port {
    type Memory = Memory;
    type Pool = Box<[PoolEntry]>;

    fn ring(&mut self) {
        let Self::Local(local) = self;
        local.ring();
    }

    fn commit(&mut self, offset: usize, len: usize) -> bool {
        self.local().is_none_or(|local| local.commit(offset, len))
    }

    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        self.local().filter(|local| local.exposes).map(|_| bytes.expose_provenance() as u64)
    }
}

// SAFETY: each copy stays within its job, and is over when `start` returns.
unsafe impl CopyEngine for Port {
    #[inline]
    fn limits(&self, job: &Job) -> Option<Limits> {
        matches!(job, Job::Pull { .. }).then_some(Limits { align: 1, min: 1, max: PULL_LIMIT })
    }

    unsafe fn start(&mut self, job: Job, len: usize) -> Copying {
        match (self.local_mut(), job) {
            // SAFETY: the caller vouches for `to`.
            (Some(local), Job::Pull { from, to }) => unsafe { local.pull(from, to, len) },
            _ => Copying::Declined,
        }
    }
}
