//! A link's doorbell, kind of memory and engine, as the core asks for them.

#![allow(unsafe_code)]

use core::ptr::{NonNull, with_exposed_provenance_mut};

use transom_core::layout::{Capabilities, SegmentRef};
use transom_core::link::{self, PoolEntry, Profile};

use crate::copy::{CopyEngine, Copying, Engine, Job, Limits, NoEngine, Ticket};
use crate::memory::{Device, Kind};
use crate::{Doorbell, Polling, services};

/// What firmware supplies for a link. It is made by a [`Builder`](crate::Builder) with the same parameters.
pub struct Port<const BUFFERS: usize, K: Kind = Device, D = Polling, E = NoEngine, const S: u32 = 0>
{
    pub(crate) doorbell: D,
    pub(crate) engine: E,
    pub(crate) kind: K,
    /// The segment that was last asked for.
    pub(crate) segment: Option<K::Memory>,
}

#[doc(hidden)]
impl<const BUFFERS: usize, K: Kind, D: Doorbell, E: Engine, const S: u32> link::Port
    for Port<BUFFERS, K, D, E, S>
{
    type Memory = K::Memory;
    type Pool = [PoolEntry; BUFFERS];
    const PROFILE: Profile = Profile {
        services: Capabilities::from_bits_retain(S & !services::ROOM),
        copies: E::COPIES,
        tells_room: S & services::ROOM != 0,
        sleep: Some(D::SLEEP),
        ..Profile::FIRMWARE
    };

    #[inline]
    fn ring(&mut self) {
        self.doorbell.ring();
    }

    #[inline]
    fn expose(&self, bytes: *const [u8]) -> Option<u64> {
        self.engine.expose(bytes)
    }

    fn segment(&mut self, name: u64, write: bool) -> Option<&K::Memory> {
        let found = self.engine.segment(name, write).filter(|_| S & services::SEGMENTS != 0)?;
        let start = NonNull::new(with_exposed_provenance_mut(found.local))?;
        let whole = (found.local | found.size).is_multiple_of(K::LINE.max(4));
        // SAFETY: it is made of whole lines, and the engine vouches for the rest.
        whole.then(|| &*self.segment.insert(unsafe { self.kind.region(start, found.size) }))
    }
}

#[doc(hidden)]
// SAFETY: the engine keeps the same promise.
unsafe impl<const BUFFERS: usize, K: Kind, D, E: Engine, const S: u32> CopyEngine
    for Port<BUFFERS, K, D, E, S>
{
    #[inline]
    fn limits(&self, job: &Job) -> Option<Limits> {
        self.engine.limits(job)
    }

    #[inline]
    unsafe fn start(&mut self, job: Job, len: usize) -> Copying {
        // SAFETY: the caller makes the same promise.
        unsafe { self.engine.start(job, len) }
    }

    #[inline]
    fn poll(&mut self, ticket: Ticket) -> Copying {
        self.engine.poll(ticket)
    }

    #[inline]
    fn finish(&mut self, ticket: Ticket) {
        self.engine.finish(ticket);
    }
}

/// A [`Port`], whatever its parameters.
pub trait AnyPort: link::Port + CopyEngine {
    type Doorbell: Doorbell;

    fn locate(&self, bytes: *const [u8]) -> Option<SegmentRef>;
}

impl<const BUFFERS: usize, K: Kind, D: Doorbell, E: Engine, const S: u32> AnyPort
    for Port<BUFFERS, K, D, E, S>
{
    type Doorbell = D;

    fn locate(&self, bytes: *const [u8]) -> Option<SegmentRef> {
        self.engine.locate(bytes)
    }
}
