//! Real endpoints on tiny regions, in one thread, under a seeded scheduler.
//!
//! The seed chooses each rank's geometry, limits and copy engine, who runs next, and at which
//! access to shared memory it is paused while the others run. A rank that has armed runs again only
//! when its doorbell rings, so a lost wake-up shows as a deadlock. A failure prints its seed:
//! `TRANSOM_SEED=n` runs that one alone, `TRANSOM_SEEDS=n` the first `n`, and both `n` from there on.

mod audit;
mod bridged;
mod carrier;
pub mod crashes;
mod heap;
mod medium;
mod port;
mod rank;
#[cfg(test)]
mod scenes;
mod scheduler;
mod setup;
mod tap;

use std::cell::RefCell;
use std::rc::Rc;

pub use bridged::Bridged;
pub use carrier::{Carrier, Faults};
use fastrand::Rng;
pub use medium::{Half, Medium, Shared, Words};
pub use port::{Bell, Platform, Port, Profiled};
pub use tap::{Tap, Tapped};
use transom_core::layout::Capabilities;

use crate::cases::Case;
use crate::node::Node;
use crate::side::Reach;
use port::Shelf;
use rank::{Board, Rank};
use scheduler::{Scheduler, Task};
use setup::{Engine, Setup, one_of};
use tap::Switch;

/// The seeds to run: the first `count`, unless the environment says otherwise.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let first = number("TRANSOM_SEED");
    let count = number("TRANSOM_SEEDS").or(first.map(|_| 1)).unwrap_or(count);
    first.unwrap_or(0)..first.unwrap_or(0) + count
}

struct Blame<'a>(&'a str, u64);

impl Drop for Blame<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{} failed with TRANSOM_SEED={}", self.0, self.1);
        }
    }
}

/// Runs one case with one seed, and panics if it fails.
pub fn run<M: Medium>(case: &Case, seed: u64, mut medium: M) {
    let (_guards, mut rng) = ((Blame(case.name, seed), heap::NoLeak::new()), Rng::with_seed(seed));
    let setups: Vec<_> = (0..case.ranks).map(|_| Setup::new(case.store, &mut rng)).collect();
    let (board, switch) = (Rc::new(Board::new(case.ranks)), Rc::<Switch>::default());
    let (tap, shelf) = (Tap::new(&switch), Shelf::default());
    let new_rank = |(rank, setup)| {
        Rank::new(rank, Engine::new(setup, case.ranks - 1, &shelf, &mut rng), &board, rng.fork())
    };
    let mut ranks: Vec<Rank<M::Memory>> = setups.iter().enumerate().map(new_rank).collect();
    let mut limits: Vec<_> = setups.iter().map(Setup::limits).collect();
    for (a, b) in pairs(case.ranks) {
        let halves = [(a, b), (b, a)].map(|(own, peer)| {
            setups[own].half([&board.bells[own], &board.bells[peer]], &tap, &shelf, rng.fork())
        });
        let [near, far] = medium.join(halves, &mut rng);
        if !near.peer_capabilities().contains(Capabilities::SEGMENTS) {
            (limits[a].reach, limits[b].reach) = (Reach::None, Reach::None);
        }
        ranks[a].add(b, near);
        ranks[b].add(a, far);
    }
    let ranks: Vec<_> = ranks.into_iter().map(|rank| Rc::new(RefCell::new(rank))).collect();
    let node = |rank: &Rc<RefCell<Rank<_>>>| {
        Node::new(Box::new(rank.clone()), rank.borrow().peers.clone(), limits.clone(), seed)
    };
    let mut nodes: Vec<_> = ranks.iter().map(node).collect();
    let tasks = nodes.iter_mut().map(|node| Task::new(Some(Box::pin(case.run(node))))).collect();
    let gap = one_of(&mut rng, &[30, 300, u32::MAX]);
    let scheduler = Scheduler::new(board, medium, tasks, rng);
    let left = switch.with(&|_, _| scheduler.pause(&switch, gap), || scheduler.run());
    assert_eq!(left, 0, "deadlock: ranks sleep for ever");
    scheduler
        .settle(|| ranks.iter().fold(false, |moved, rank| rank.borrow_mut().progress() | moved));
    for (a, b) in pairs(case.ranks) {
        ranks[a].borrow_mut().audit(&mut ranks[b].borrow_mut());
    }
    ranks.iter().for_each(|rank| rank.borrow_mut().check_nothing_is_left());
}

/// Each two of the ranks, the lower one first.
fn pairs(ranks: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..ranks).flat_map(|b| (0..b).map(move |a| (a, b)))
}
