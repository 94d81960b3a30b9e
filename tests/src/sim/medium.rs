//! What lies between two ranks: plain shared memory, or a model of something worse.

use std::rc::Rc;
use std::sync::atomic::AtomicU32;

use fastrand::Rng;
use transom_core::endpoint::Wait;
use transom_core::link::{self, Link, PoolEntry};
use transom_core::memory::{Barrier, Coherent, Memory, Regions};

use super::{Bell, Platform, Port, Profiled, Tapped};

/// One side of a link that is yet to be made.
pub struct Half {
    /// The side's choices. A medium may change them, to mask a capability for example.
    pub config: link::Config,
    /// Wakes this side.
    pub own_bell: Bell,
    /// What this side rings.
    pub peer_bell: Bell,
    /// What it runs on.
    pub platform: Platform,
    /// Decides what its copy engine does.
    pub rng: Rng,
}

impl Half {
    /// The link on these regions, not opened yet.
    pub fn link<M: Profiled + Clone>(self, regions: Regions<M>) -> Link<Port<M>> {
        let tap = &self.platform.tap;
        let [regions, copy] = [(); 2].map(|()| Regions {
            own: Tapped::Region(regions.own.clone(), tap.for_writes()),
            peer: Tapped::Region(regions.peer.clone(), tap.clone()),
        });
        let pool = vec![PoolEntry::UNUSED; self.config.geometry.buffer_count as usize];
        let port = Port::new(copy, self.peer_bell, self.platform, self.rng);
        Link::new(regions, port, pool, self.config).unwrap()
    }
}

/// Makes the links of a run, and does whatever has to happen between the ranks' steps.
pub trait Medium {
    /// What the links' regions are made of.
    type Memory: Profiled + Clone;

    /// Two links that are attached to each other.
    fn join(&mut self, halves: [Half; 2], rng: &mut Rng) -> [Link<Port<Self::Memory>>; 2];

    /// Runs before each step of a rank, and says when it next needs to.
    fn step(&mut self, now: u64, rng: &mut Rng) -> Wait {
        let _ = (now, rng);
        Wait::ForDoorbell
    }

    /// Whether all that the ranks have written has reached their peers. Only then do they learn
    /// that a rank has gone.
    fn is_settled(&self) -> bool {
        true
    }
}

/// A region on the heap, reached through the product's [`Coherent`].
#[derive(Clone)]
pub struct Words<const HOST: bool = true> {
    words: Rc<[AtomicU32]>,
    /// Whether a host reaches its slots by their address, which no tap can interrupt.
    plain: bool,
}

impl<const HOST: bool> Profiled for Words<HOST> {
    const HOST: bool = HOST;
}

impl<const HOST: bool> Words<HOST> {
    /// A region of `size` bytes of garbage.
    pub fn new(size: u32, rng: &mut Rng) -> Self {
        Self {
            words: (0..size / 4).map(|_| AtomicU32::new(rng.u32(..))).collect(),
            plain: rng.bool(),
        }
    }

    /// All of it, without the checks.
    #[allow(unsafe_code)]
    pub fn whole(&self) -> Coherent<'_> {
        // SAFETY: the simulator has one thread.
        unsafe { Coherent::new(&self.words) }
    }
}

impl<const HOST: bool> Memory for Words<HOST> {
    fn size(&self) -> usize {
        self.words.len() * 4
    }

    fn load(&self, at: usize) -> u32 {
        assert!(at.is_multiple_of(4) && at < self.size(), "a load at {at}");
        self.whole().load(at)
    }

    fn store(&self, at: usize, word: u32) {
        assert!(at.is_multiple_of(4) && at < self.size(), "a store at {at}");
        self.whole().store(at, word);
    }

    fn barrier(&self, _: Barrier) {}

    fn plain(&self) -> Option<Coherent<'_>> {
        self.plain.then(|| self.whole())
    }

    fn read(&self, at: usize, to: &mut [u8]) {
        assert!(at + to.len() <= self.size(), "a read of {} bytes at {at}", to.len());
        self.whole().read(at, to);
    }

    fn write(&self, at: usize, from: &[u8]) {
        assert!(at.is_multiple_of(4) && at + from.len() <= self.size(), "a write at {at}");
        self.whole().write(at, from);
    }
}

/// Coherent shared memory, between two hosts or two pieces of firmware.
pub struct Shared<const HOST: bool>;

impl<const HOST: bool> Shared<HOST> {
    /// Two links that are not attached yet.
    pub(super) fn open([a, b]: [Half; 2], rng: &mut Rng) -> [Link<Port<Words<HOST>>>; 2] {
        let [near, far] = [&a, &b].map(|half| Words::new(half.config.geometry.region_size(), rng));
        let a = a.link(Regions { own: near.clone(), peer: far.clone() });
        let mut links = [a, b.link(Regions { own: far, peer: near })];
        links.iter_mut().for_each(Link::open_fresh);
        links
    }
}

impl<const HOST: bool> Medium for Shared<HOST> {
    type Memory = Words<HOST>;

    fn join(&mut self, halves: [Half; 2], rng: &mut Rng) -> [Link<Port<Words<HOST>>>; 2] {
        let mut links = Self::open(halves, rng);
        links.iter_mut().for_each(|link| link.attach().unwrap());
        links
    }
}
