//! Regions and doorbells made of loom's atomics.

use std::cell::RefCell;
use std::panic::Location;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, AcqRel, Relaxed};

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicBool, AtomicU32, fence};
use transom_core::layout::{Capabilities, Geometry, KIND_MESSAGE};
use transom_core::link::{Config, FutexBell, Head, Link, PoolEntry, Port, Sleep};
use transom_core::memory::{Barrier, Memory, Regions};

/// A line of the product's source.
#[derive(Clone, Debug)]
pub struct Site {
    pub file: String,
    pub line: u32,
}

thread_local! {
    /// The barrier to weaken, and the fence to put in its place. loom's threads all run on this one.
    pub static WEAKENED: RefCell<Option<(Site, Option<Ordering>)>> = const { RefCell::new(None) };
}

#[derive(Clone)]
pub struct Model {
    /// Bulk copies also touch the cell, so that loom reports one that races.
    words: Rc<[(AtomicU32, UnsafeCell<()>)]>,
    /// Stands for time passing: whoever changes it later sees all that was stored before.
    pub time: Rc<AtomicU32>,
}

/// The regions of side 0 and of side 1.
pub fn regions(size: u32) -> [Regions<Model>; 2] {
    let time = Rc::new(AtomicU32::new(0));
    let word = |_| (AtomicU32::new(0), UnsafeCell::new(()));
    let [a, b] =
        [(); 2].map(|()| Model { words: (0..size / 4).map(word).collect(), time: time.clone() });
    [Regions { own: a.clone(), peer: b.clone() }, Regions { own: b, peer: a }]
}

impl Memory for Model {
    fn size(&self) -> usize {
        self.words.len() * 4
    }

    fn load(&self, at: usize) -> u32 {
        self.words[at / 4].0.load(Relaxed)
    }

    fn store(&self, at: usize, word: u32) {
        self.words[at / 4].0.store(word, Relaxed);
    }

    #[track_caller]
    fn barrier(&self, barrier: Barrier) {
        let caller = Location::caller();
        let is_here =
            |site: &Site| site.line == caller.line() && caller.file().ends_with(&site.file);
        let weakened =
            WEAKENED.with_borrow(|it| it.as_ref().filter(|it| is_here(&it.0)).map(|it| it.1));
        match (weakened, barrier.ordering()) {
            (Some(None), _) => {}
            (Some(Some(ordering)), _) | (None, Some(ordering)) => fence(ordering),
            // A fence here would let broken code pass.
            (None, None) => _ = self.time.fetch_add(1, AcqRel),
        }
    }

    fn read(&self, at: usize, to: &mut [u8]) {
        for (at, bytes) in (at..).step_by(4).zip(to.chunks_mut(4)) {
            self.words[at / 4].1.with(|_| ());
            bytes.copy_from_slice(&self.load(at).to_le_bytes()[..bytes.len()]);
        }
    }

    fn write(&self, at: usize, from: &[u8]) {
        for (at, bytes) in (at..).step_by(4).zip(from.as_chunks().0) {
            self.words[at / 4].1.with_mut(|_| ());
            self.store(at, u32::from_le_bytes(*bytes));
        }
    }
}

/// Notes that it was rung, and orders nothing.
#[derive(Clone, Default)]
pub struct Bell(pub Rc<AtomicBool>);

impl Port for Bell {
    type Memory = Model;
    type Pool = [PoolEntry; 0];

    fn ring(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Two sides with one slot each, that have not touched their regions.
pub fn unopened(sleep: Sleep) -> [Link<Bell>; 2] {
    let geometry =
        Geometry { line: 8, slot_size: 64, slot_count: 1, buffer_size: 0, buffer_count: 0 };
    with(Config { geometry, capabilities: Capabilities::empty(), sleep })
}

fn with(config: Config) -> [Link<Bell>; 2] {
    let link = |regions| Link::new(regions, Bell::default(), [], config).unwrap();
    regions(config.geometry.region_size()).map(link)
}

/// As `with`, joined over fresh regions.
pub fn links(sleep: Sleep) -> [Link<Bell>; 2] {
    join(unopened(sleep))
}

/// As `links`, each with its futex.
pub fn links_with_futexes() -> [(Link<Bell>, FutexBell<Model>); 2] {
    let geometry =
        Geometry { line: 64, slot_size: 64, slot_count: 1, buffer_size: 0, buffer_count: 0 };
    let config = Config { geometry, capabilities: Capabilities::FUTEX, sleep: Sleep::UntilRung };
    join(with(config)).map(|link| {
        let bell = FutexBell::open(&link).unwrap();
        (link, bell)
    })
}

fn join(mut links: [Link<Bell>; 2]) -> [Link<Bell>; 2] {
    links.iter_mut().for_each(Link::open_fresh);
    links.iter_mut().for_each(|link| link.attach().unwrap());
    links
}

pub fn send(link: &mut Link<Bell>, tag: u64) -> bool {
    link.send_records(Head::new(KIND_MESSAGE, tag), &[])
}

/// The tag of the next frame, if one is delivered.
pub fn receive(link: &mut Link<Bell>) -> Option<u64> {
    let tag = link.peek().unwrap()?.head.tag;
    link.consume().ok()?;
    link.report();
    Some(tag)
}

/// Whether this side has rung since the last call.
pub fn rang(link: &Link<Bell>) -> bool {
    link.port().0.swap(false, Relaxed)
}
