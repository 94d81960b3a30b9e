//! Who runs next, and for how long.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};

use fastrand::Rng;
use transom_core::endpoint::Wait;

use super::rank::Board;
use super::tap::Switch;
use super::{Bell, Medium};

/// A run that takes more steps than this is going round in circles.
const MAX_STEPS: u64 = 2_000_000;
/// The virtual time that a step takes, in nanoseconds.
const STEP: u64 = 1000;

/// What a rank does, until that has ended. It is borrowed while the rank runs or is paused.
pub(super) type Task<'a> = RefCell<Option<Pin<Box<dyn Future<Output = ()> + 'a>>>>;

pub(super) struct Scheduler<'a, M> {
    board: Rc<Board>,
    medium: RefCell<M>,
    tasks: Vec<Task<'a>>,
    rng: RefCell<Rng>,
}

impl<'a, M: Medium> Scheduler<'a, M> {
    pub fn new(board: Rc<Board>, medium: M, tasks: Vec<Task<'a>>, rng: Rng) -> Self {
        Self { board, medium: medium.into(), tasks, rng: rng.into() }
    }

    /// Gives a turn to a rank that can run. If there is none, it says when the medium next can.
    fn turn(&self) -> Result<(), Wait> {
        let (board, mut rng) = (&self.board, self.rng.borrow_mut().fork());
        let now = board.now.get() + STEP;
        board.now.set(now);
        let wait = self.medium.borrow_mut().step(now, &mut rng);
        if wait == Wait::ForDoorbell || self.medium.borrow().is_settled() {
            board.announce_ends();
        }
        let can_run = |&(task, bell): &(&Task, &Bell)| {
            bell.is_rung() && task.try_borrow().is_ok_and(|task| task.is_some())
        };
        let mut awake = self.tasks.iter().zip(&board.bells).filter(can_run);
        let chosen = rng.usize(..awake.clone().count().max(1));
        let (task, bell) = awake.nth(chosen).ok_or(wait)?;
        let (task, context) = (&mut *task.borrow_mut(), &mut Context::from_waker(Waker::noop()));
        // Mostly single steps, and now and then a long run, so that queues both fill and drain.
        for _ in 0..if rng.u8(..8) == 0 { rng.u8(1..40) } else { 1 } {
            task.take_if(|task| task.as_mut().poll(context).is_ready());
            if task.is_none() || !bell.is_rung() {
                break;
            }
        }
        Ok(())
    }

    /// Runs the others while a rank is stopped at an access. Returns how many accesses, fewer than
    /// `gap`, may pass before the next such stop.
    pub fn pause(&self, switch: &Switch, gap: u32) -> u32 {
        let mut rng = self.rng.borrow_mut().fork();
        switch.set_fuse(rng.u32(..gap));
        let turns = if rng.u8(..32) == 0 { rng.u8(8..) } else { rng.u8(1..8) };
        (0..turns).all(|_| self.turn().is_ok());
        rng.u32(..gap)
    }

    /// Runs until nothing more can happen. Returns how many ranks then sleep, and have not ended.
    pub fn run(&self) -> usize {
        for _ in 0..MAX_STEPS {
            match self.turn() {
                Ok(()) | Err(Wait::No) => {}
                Err(Wait::Until(time)) => self.board.now.set(time.max(self.board.now.get())),
                Err(Wait::ForDoorbell) => {
                    return self.tasks.iter().filter(|task| task.borrow().is_some()).count();
                }
            }
        }
        panic!("livelock: no end after {MAX_STEPS} steps");
    }

    /// Runs the medium and `progress` in turns, until neither moves anything.
    pub fn settle(&self, mut progress: impl FnMut() -> bool) {
        let rests = |_: &u64| {
            self.run();
            !progress() && self.medium.borrow().is_settled()
        };
        // The last report of one rank may let another do something.
        let rested = (0..MAX_STEPS).filter(rests).nth(1);
        assert!(rested.is_some(), "livelock: the links never come to rest");
    }
}
