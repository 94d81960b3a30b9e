//! Real endpoints on tiny regions, in one thread, under a seeded scheduler.
//!
//! The seed chooses each rank's geometry, limits and copy engine, and who runs next. A rank that has
//! armed runs again only when its doorbell rings, so a lost wake-up shows as a deadlock. A failure
//! prints its seed: `TRANSOM_SEED=n` runs that one alone, and `TRANSOM_SEEDS=n` the first `n`.

mod bridged;
mod carrier;
mod medium;
mod port;
mod rank;

use std::cell::RefCell;
use std::rc::Rc;
use std::task::{Context, Waker};

pub use bridged::Bridged;
pub use carrier::{Carrier, Faults};
use fastrand::Rng;
pub use medium::{Half, Medium, Shared, Words};
pub use port::{Bell, Port};
use transom_core::endpoint::Wait;

use crate::cases::Case;
use crate::node::Node;
use rank::{Board, Rank, Setup};

/// A run that takes more steps than this is going round in circles.
const MAX_STEPS: u64 = 20_000_000;
/// The virtual time that a step takes, in nanoseconds.
const STEP: u64 = 1000;

/// The seeds to run: the first `count`, unless the environment says otherwise.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    match number("TRANSOM_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..number("TRANSOM_SEEDS").unwrap_or(count),
    }
}

struct Blame<'a>(&'a Case, u64);

impl Drop for Blame<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{} failed with TRANSOM_SEED={}", self.0.name, self.1);
        }
    }
}

/// Runs one case with one seed, and panics if it fails.
pub fn run<M: Medium>(case: &Case, seed: u64, mut medium: M) {
    let (_blame, mut rng) = (Blame(case, seed), Rng::with_seed(seed));
    let setups: Vec<_> = (0..case.ranks).map(|_| Setup::new(case, &mut rng)).collect();
    let board = Rc::new(Board::new(case.ranks));
    let new_rank = |rank| Rank::new(rank, &setups[rank], &board, rng.fork());
    let mut ranks: Vec<Rank<M::Memory>> = (0..case.ranks).map(new_rank).collect();
    for (a, b) in (0..case.ranks).flat_map(|b| (0..b).map(move |a| (a, b))) {
        let halves =
            [(a, b), (b, a)].map(|(own, peer)| setups[own].half(&board, own, peer, rng.fork()));
        let [near, far] = medium.join(halves, &mut rng);
        ranks[a].add(b, near);
        ranks[b].add(a, far);
    }
    let limits: Vec<_> = setups.iter().map(Setup::limits).collect();
    let ranks: Vec<_> = ranks.into_iter().map(|rank| Rc::new(RefCell::new(rank))).collect();
    let node = |rank: &Rc<RefCell<Rank<_>>>| {
        Node::new(Box::new(rank.clone()), rank.borrow().peers.clone(), limits.clone(), seed)
    };
    let mut nodes: Vec<_> = ranks.iter().map(node).collect();
    let mut running: Vec<_> =
        nodes.iter_mut().map(|node| (node.rank, Box::pin(case.run(node)))).collect();

    for _ in 0..MAX_STEPS {
        let now = board.now.get() + STEP;
        board.now.set(now);
        let wait = medium.step(now, &mut rng);
        if wait == Wait::ForDoorbell || medium.is_settled() {
            board.announce_ends();
        }
        let awake: Vec<_> =
            (0..running.len()).filter(|&at| board.bells[running[at].0].is_rung()).collect();
        let Some(&at) = rng.choice(&awake) else {
            match wait {
                _ if running.is_empty() => {
                    return ranks.iter().for_each(|rank| rank.borrow_mut().check_nothing_is_left());
                }
                Wait::No => {}
                Wait::Until(time) => board.now.set(time.max(now)),
                Wait::ForDoorbell => panic!("deadlock: {} ranks sleep for ever", running.len()),
            }
            continue;
        };
        // Mostly single steps, and now and then a long run, so that queues both fill and drain.
        for _ in 0..if rng.u8(..8) == 0 { rng.u8(1..40) } else { 1 } {
            if running[at].1.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
                drop(running.swap_remove(at));
                break;
            } else if !board.bells[running[at].0].is_rung() {
                break;
            }
        }
    }
    panic!("livelock: no end after {MAX_STEPS} steps");
}
