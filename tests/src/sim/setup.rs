//! A simulated side's choices, and the core's endpoint on storage of its own.

#![allow(unsafe_code)]

use std::any::Any;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use fastrand::Rng;
use transom_core::endpoint::{
    self, Endpoint, Error, Filter, Key, Message, OpId, PeerId, Rights, Storage, Wait,
};
use transom_core::layout::{Capabilities, Frame, Geometry, SegmentRef};
use transom_core::link::{self, Sleep};
use transom_core::transfer::Spans;

use super::port::Shelf;
use super::{Bell, Half, Platform, Port, Profiled, Tap};
use crate::cases::Store;
use crate::side::{Call, Handler, Limits, Reach};

const LARGE: usize = 7001;
const HANDLERS: usize = 16;
const KEYS: usize = 16;

/// A side's choices.
#[derive(Clone)]
pub(super) struct Setup {
    pub link: link::Config,
    pub endpoint: endpoint::Config,
    pub reserve: usize,
    pub reach: Reach,
    pub commits: u32,
    /// How many long active messages firmware fetches at a time.
    pub fetches: usize,
    pub ops: usize,
    pub active_limit: usize,
}

pub(super) fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Setup {
    pub fn new(store: Store, rng: &mut Rng) -> Self {
        let geometry = Geometry {
            line: 32,
            slot_size: one_of(rng, &[64, 96, 128]),
            slot_count: one_of(rng, &[1, 2, 4, 16]),
            buffer_size: one_of(rng, &[32, 128, 256]),
            buffer_count: one_of(rng, &[0, 1, 2, 12]),
        };
        let mut capabilities = Capabilities::all();
        let bits = rng.u64(..);
        capabilities.set(Capabilities::PEER_COPY, bits & 1 == 0);
        capabilities.set(Capabilities::AHEAD, bits & 14 != 0);
        let sleep = one_of(rng, &[Sleep::UntilRung, Sleep::WithTimer, Sleep::WithTimer]);
        let (share, reserve) = match store {
            Store::Ample => (one_of(rng, &[256, 1024]), 1 << 17),
            Store::Small => (1024, 4096),
            Store::Any => (one_of(rng, &[256, 300, 2048]), one_of(rng, &[0, 500, 1 << 16])),
        };
        Self {
            link: link::Config { geometry, capabilities, sleep },
            endpoint: endpoint::Config::new()
                .eager_limit(one_of(rng, &[256, 700, 3000]))
                .share(share),
            reserve,
            reach: one_of(rng, &[Reach::None, Reach::Read, Reach::Write, Reach::Write]),
            commits: u32::MAX,
            fetches: one_of(rng, &[1, 1, 4]),
            ops: 256,
            active_limit: LARGE + 9,
        }
    }

    pub fn half(&self, [own, peer]: [&Bell; 2], tap: &Tap, shelf: &Shelf, rng: Rng) -> Half {
        let Self { reach, commits, .. } = *self;
        let platform = Platform { tap: tap.clone(), shelf: shelf.clone(), reach, commits };
        Half { config: self.link, own_bell: own.clone(), peer_bell: peer.clone(), platform, rng }
    }

    pub fn limits(&self) -> Limits {
        let Geometry { slot_size, slot_count, buffer_size, buffer_count, .. } = self.link.geometry;
        let inline = slot_size as usize - size_of::<Frame>();
        let buffer = (buffer_size * buffer_count.min(1)) as usize;
        Limits {
            inline,
            inject: inline.max(buffer),
            eager: self.endpoint.eager_limit,
            large: LARGE,
            many: slot_count.max(buffer_count) as usize + 2,
            share: self.endpoint.share as usize,
            // The store is rounded up to whole cells.
            reserve: self.reserve + 127,
            buffer,
            loans: buffer_count as usize / 2,
            active: self.active_limit,
            reach: self.reach,
        }
    }
}

/// The core's endpoint, and what a shim would add for handlers and segments.
pub(super) struct Engine<M: Profiled> {
    // Dropped before its storage.
    endpoint: ManuallyDrop<Endpoint<'static, Port<M>>>,
    keep: Vec<Box<dyn Any>>,
    pub shelf: Shelf,
    pub setup: Setup,
}

/// # Safety
/// The slice is not used once `keep` has been dropped.
unsafe fn lend<T: 'static>(keep: &mut Vec<Box<dyn Any>>, table: Box<[T]>) -> &'static mut [T] {
    let mut table = table.into_vec();
    let slice = std::ptr::slice_from_raw_parts_mut(table.as_mut_ptr(), table.len());
    keep.push(Box::new(table));
    // SAFETY: a vector's items do not move with it.
    unsafe { &mut *slice }
}

impl<M: Profiled> Engine<M> {
    pub fn new(setup: &Setup, peers: usize, shelf: &Shelf, rng: &mut Rng) -> Self {
        let (mut keep, config, reserve) = (Vec::new(), setup.endpoint, setup.reserve as u32);
        // SAFETY: only the endpoint gets the slices, and it is dropped first.
        let endpoint = unsafe {
            let mut endpoint = if M::HOST {
                let limits = endpoint::Limits {
                    peers,
                    ops: setup.ops,
                    keys: KEYS,
                    reserve,
                    reserve_per_peer: reserve,
                };
                Endpoint::on_heap(limits, config, rng.u64(..)).unwrap()
            } else {
                let storage = Storage {
                    peers: lend(&mut keep, Box::new_uninit_slice(peers)),
                    ops: lend(&mut keep, Box::new_uninit_slice(setup.ops)),
                    store: lend(
                        &mut keep,
                        Box::new_uninit_slice(config.store_entries(peers, setup.reserve)),
                    ),
                };
                let mut endpoint = Endpoint::new(storage, config).unwrap();
                let keys = lend(&mut keep, Box::new_uninit_slice(KEYS));
                endpoint.serve_memory(keys, lend(&mut keep, Box::new_uninit_slice(peers))).unwrap();
                endpoint
            };
            let handlers = lend(&mut keep, (0..HANDLERS).map(|_| None).collect());
            let buffers = lend(&mut keep, vec![0; (1 + setup.fetches) * setup.active_limit].into());
            endpoint.serve_active(handlers, buffers, setup.active_limit).unwrap();
            endpoint
        };
        Self {
            endpoint: ManuallyDrop::new(endpoint),
            keep,
            shelf: shelf.clone(),
            setup: setup.clone(),
        }
    }

    pub fn replace_handler(&mut self, id: u32, handler: Option<Handler>) {
        // SAFETY: as in `new`.
        let handler = handler.map(|it| unsafe { &mut *lend(&mut self.keep, [it].into())[0] });
        self.endpoint.set_handler(id, handler.map(|it| it as _)).unwrap();
    }

    /// Where a buffer lies if `peer` can be told of its segment, and whether it is all of that.
    fn place(&mut self, peer: PeerId, buffers: &Spans) -> Option<(SegmentRef, bool)> {
        let attaches = self.link(peer).ok()?.peer_capabilities().contains(Capabilities::SEGMENTS);
        match *buffers.parts() {
            [bytes] if attaches => self.shelf.find(bytes),
            _ => None,
        }
    }

    pub fn post(&mut self, call: Call, buffers: Spans) -> Result<OpId, Error> {
        match call {
            Call::Send(to) => match self.place(to.peer(), &buffers) {
                Some((place, _)) => self.post_from_segment(to, buffers, |_| Some(place), true),
                None => self.post_send(to, buffers),
            },
            Call::Recv(filter) => self.post_recv(filter, buffers),
            Call::MultiRecv { filter, min_free } => self.post_multi_recv(filter, buffers, min_free),
            Call::Write(at) => self.post_write(at, buffers),
            Call::Read(at) => self.post_read(at, buffers),
            Call::Atomic(at, atomic) => self.post_atomic(at, atomic, buffers),
            Call::Flush(peer) => self.post_flush(peer),
        }
    }

    /// Mostly it first tries the next frame alone, in one of the ways of a blocking receive.
    pub fn try_recv_somehow(
        &mut self,
        filter: Filter,
        buffer: &mut [u8],
        rng: &mut Rng,
    ) -> Result<Message, Error> {
        let next = match rng.u8(..5) {
            0 => self.recv_usual(filter.copying(), buffer).ok(),
            1 => self.recv_next(filter.copying(), buffer),
            2 => self.recv_front(filter.copying(), buffer),
            _ => None,
        };
        next.unwrap_or_else(|| self.try_recv(filter, buffer))
    }

    /// Makes progress in full, or by one frame, or not at all, and now and then lets peers idle.
    pub fn progress_somehow(&mut self, rng: &mut Rng) -> bool {
        match rng.u8(..9) {
            0 => false,
            1 => self.sweep(0, |_| true),
            2 if rng.bool() => self.step_on(),
            2 => self.step(),
            3 => self.await_frame(rng.u32(..3)) && self.step(),
            4 if M::HOST => self.tend(),
            5 if M::HOST => self.progress_to_result(),
            _ => self.progress(),
        }
    }

    /// Prepares for a sleep. All peers ring one bell, so it must look at the idle ones too.
    pub fn doze(&mut self, now: u64) -> Wait {
        if self.sweep(0, |_| true) { Wait::No } else { self.arm(now) }
    }

    pub fn grant(
        &mut self,
        memory: Spans,
        rights: Rights,
        peer: Option<PeerId>,
    ) -> Result<Key, Error> {
        let whole = peer.and_then(|peer| self.place(peer, &memory)).filter(|&(_, whole)| whole);
        let name = whole.map_or(0, |(place, _)| place.segment);
        Ok(self.register(memory, rights, peer)?.with_segment(name))
    }
}

impl<M: Profiled> Deref for Engine<M> {
    type Target = Endpoint<'static, Port<M>>;

    fn deref(&self) -> &Self::Target {
        &self.endpoint
    }
}

impl<M: Profiled> DerefMut for Engine<M> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.endpoint
    }
}

impl<M: Profiled> Drop for Engine<M> {
    fn drop(&mut self) {
        // One rank's panic unwinds through those that are paused in the middle of a call.
        if !std::thread::panicking() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.endpoint) }
        }
    }
}
