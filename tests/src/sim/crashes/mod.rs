//! Random operations of every kind, between ranks that are killed at any shared write and restarted.
//!
//! The seed chooses between fixed windows, where a restarted rank finds the memory as it was left,
//! and fresh regions, where its peers are told of its death. A run has a few waves of operations
//! and kills. In each, a rank that has done its part only receives what comes, and sleeps. When all
//! sleep, every rank must have a link to every other, nothing may be open or have leaked, and the
//! ledger must balance.

mod ledger;
mod life;
mod memory;
mod traffic;
mod user;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use fastrand::Rng;

use super::port::Shelf;
use super::rank::Board;
use super::scheduler::{Scheduler, Task};
use super::setup::{Setup, one_of};
use super::tap::Switch;
use super::{Bell, Blame, Shared, Tap, pairs};
use crate::cases::Store;
use crate::node::pause;
use ledger::Ledger;
pub use ledger::Tally;
use life::{Member, Wiring};

const WAVES: usize = 2;
/// The most calls that a rank makes in a wave.
const CALLS: u32 = 80;

/// What all ranks have in common. None of it is borrowed across a call to an endpoint.
struct World<const HOST: bool> {
    board: Rc<Board>,
    switch: Rc<Switch>,
    shelf: Shelf,
    setups: Vec<Setup>,
    wiring: Wiring<HOST>,
    /// Whether users abort operations, so that transfers fail without any death.
    aborts: bool,
    ledger: RefCell<Ledger>,
}

fn setup(rng: &mut Rng) -> Setup {
    let mut setup = Setup::new(Store::Any, rng);
    setup.endpoint.eager_limit = one_of(rng, &[100, 256, 700]);
    setup.reserve = setup.reserve.min(4000);
    setup.commits = if rng.u8(..8) == 0 { 0 } else { u32::MAX };
    setup.ops = one_of(rng, &[10, 16, 64]);
    setup
}

/// Runs one seed with a host's code or firmware's, and panics if it fails. Returns what it came across.
pub fn run<const HOST: bool>(seed: u64) -> Tally {
    let (_blame, mut rng) = (Blame("a run with crashes", seed), Rng::with_seed(seed));
    let ranks = rng.usize(2..=4);
    let setups: Vec<_> = (0..ranks).map(|_| setup(&mut rng)).collect();
    let wiring = if rng.bool() { Wiring::windows(&setups, &mut rng) } else { Wiring::fresh(ranks) };
    let (board, (switch, shelf, ledger)) = (Rc::new(Board::new(ranks)), Default::default());
    let world = &World { board, switch, shelf, setups, wiring, aborts: rng.bool(), ledger };
    world.switch.kills.set(true);
    let members: Vec<_> = (0..ranks).map(|it| RefCell::new(Member::new(it, rng.fork()))).collect();

    let live = async |member: &RefCell<Member<HOST>>| loop {
        member.borrow_mut().step(world);
        pause().await;
    };
    let tasks = members.iter().map(|member| Task::new(Some(Box::pin(live(member))))).collect();
    let scheduler = Scheduler::new(world.board.clone(), Shared::<HOST>, tasks, rng.fork());
    for _ in 0..WAVES {
        members.iter().for_each(|member| member.borrow_mut().begin_wave());
        world.board.bells.iter().for_each(Bell::ring);
        let (gap, dice) = (one_of(&mut rng, &[30, 150, 700]), RefCell::new(rng.fork()));
        // The deadlier waves also kill during the handshake that follows a kill.
        let (kills, lifetime) = (Cell::new(rng.u8(..5)), one_of(&mut rng, &[60, 600, 2000]));
        let interrupt = |tap: &Tap, writes: bool| {
            if !writes || kills.get() == 0 || dice.borrow_mut().u32(..lifetime) >= gap {
                return scheduler.pause(&world.switch, gap);
            }
            kills.set(kills.get() - 1);
            tap.cut();
            world.ledger.borrow_mut().tally.kills += 1;
            world.wiring.tell_of_death(&world.board);
            dice.borrow_mut().u32(..gap)
        };
        world.switch.with(&interrupt, || scheduler.run());

        members.iter().for_each(|member| member.borrow_mut().user().check_nothing_waits());
        world.ledger.borrow().balance();
        for (a, b) in pairs(ranks) {
            members[a].borrow_mut().user().audit(world, members[b].borrow_mut().user());
        }
    }
    members.iter().for_each(|member| member.borrow_mut().check_nothing_is_left(world));
    world.ledger.borrow().tally
}
