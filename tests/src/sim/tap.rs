//! Stopping a side in the middle of a call, at any access to shared memory.
//!
//! The scheduler is called from inside the access. To pause the side, it runs the others before it
//! returns. To kill it, it cuts the side's [`Tap`]: the call goes on, but nothing that it writes or
//! rings gets out any more.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::rc::Rc;

use transom_core::memory::{Barrier, Coherent, Memory};

use super::Words;

/// Gets the side that is about to access shared memory, and whether it writes. Returns how many
/// accesses may pass before it is called again.
type Scheduler<'a> = &'a dyn Fn(&Tap, bool) -> u32;

/// What all the taps of a run lead to.
#[derive(Default)]
pub(super) struct Switch {
    scheduler: Cell<Option<Scheduler<'static>>>,
    fuse: Cell<u32>,
    /// Whether any side may be killed.
    pub kills: Cell<bool>,
}

impl Switch {
    /// Lets `scheduler` interrupt the sides while `run` runs.
    pub fn with<T>(&self, scheduler: Scheduler, run: impl FnOnce() -> T) -> T {
        struct Unplug<'a>(&'a Switch);
        impl Drop for Unplug<'_> {
            fn drop(&mut self) {
                self.0.scheduler.set(None);
            }
        }
        let _unplug = Unplug(self);
        // SAFETY: the reference is taken out again before its borrow ends, however `run` ends.
        let scheduler = unsafe { std::mem::transmute::<Scheduler, Scheduler<'static>>(scheduler) };
        self.scheduler.set(Some(scheduler));
        run()
    }

    /// Lets nothing interrupt `run`.
    pub fn without<T>(&self, run: impl FnOnce() -> T) -> T {
        let (scheduler, result) = (self.scheduler.take(), run());
        self.scheduler.set(scheduler);
        result
    }

    /// Lets this many accesses pass from now on.
    pub fn set_fuse(&self, accesses: u32) {
        self.fuse.set(accesses);
    }
}

/// One life of one side, as its memory and its doorbells see it.
#[derive(Clone)]
pub struct Tap {
    switch: Rc<Switch>,
    cut: Rc<Cell<bool>>,
    /// Whether slots may be reached by their address, which goes past it.
    lets_by: bool,
}

impl Tap {
    pub(super) fn new(switch: &Rc<Switch>) -> Self {
        Self { switch: switch.clone(), cut: Rc::default(), lets_by: true }
    }

    /// The tap for a side's own region, where it must be able to stop every write after a kill.
    pub(super) fn for_writes(&self) -> Self {
        Self { lets_by: !self.switch.kills.get(), ..self.clone() }
    }

    /// Kills the side.
    pub(super) fn cut(&self) {
        self.cut.set(true);
    }

    pub(super) fn is_cut(&self) -> bool {
        self.cut.get()
    }

    /// Counts an access, and returns whether it is to be interrupted.
    fn is_due(&self) -> bool {
        let fuse = &self.switch.fuse;
        fuse.replace(fuse.get().saturating_sub(1)) == 0
    }

    fn interrupt(&self, writes: bool) {
        let scheduler = self.switch.scheduler.get();
        if let Some(scheduler) = scheduler.filter(|_| !self.is_cut() && !std::thread::panicking()) {
            self.switch.fuse.set(scheduler(self, writes));
        }
    }

    /// Comes before a write or a ring. Returns whether that gets out.
    pub(super) fn lets_out(&self) -> bool {
        if self.is_due() {
            self.interrupt(true);
        }
        !self.is_cut()
    }
}

/// What a simulated link takes for memory.
#[derive(Clone)]
pub enum Tapped<M> {
    /// A region of the medium.
    Region(M, Tap),
    /// A peer's segment, and whether it counts as coherent.
    Segment(Words, bool),
}

impl<M: Memory> Memory for Tapped<M> {
    fn size(&self) -> usize {
        match self {
            Self::Region(memory, _) => memory.size(),
            Self::Segment(words, _) => words.size(),
        }
    }

    fn load(&self, at: usize) -> u32 {
        let Self::Region(memory, tap) = self else { panic!("a segment has no control words") };
        if tap.is_due() {
            tap.interrupt(false);
        }
        memory.load(at)
    }

    fn store(&self, at: usize, word: u32) {
        let Self::Region(memory, tap) = self else { panic!("a segment has no control words") };
        if tap.lets_out() {
            memory.store(at, word);
        }
    }

    fn barrier(&self, barrier: Barrier) {
        if let Self::Region(memory, _) = self {
            memory.barrier(barrier);
        }
    }

    /// An interruption tears the copy in two.
    fn read(&self, at: usize, to: &mut [u8]) {
        match self {
            Self::Region(memory, tap) if tap.is_due() => {
                let (first, rest) = to.split_at_mut(to.len() / 8 * 4);
                memory.read(at, first);
                tap.interrupt(false);
                memory.read(at + first.len(), rest);
            }
            Self::Region(memory, _) => memory.read(at, to),
            Self::Segment(words, _) => words.read(at, to),
        }
    }

    fn write(&self, at: usize, from: &[u8]) {
        let Self::Region(memory, tap) = self else { panic!("a segment was written by words") };
        let mut done = 0;
        if !tap.is_cut() && tap.is_due() {
            done = from.len() / 8 * 4;
            memory.write(at, &from[..done]);
            tap.interrupt(true);
        }
        if !tap.is_cut() {
            memory.write(at + done, &from[done..]);
        }
    }

    fn plain(&self) -> Option<Coherent<'_>> {
        let Self::Region(memory, tap) = self else { return None };
        memory.plain().filter(|_| tap.lets_by)
    }

    fn coherent(&self) -> Option<Coherent<'_>> {
        match self {
            Self::Segment(words, true) => Some(words.whole()),
            _ => None,
        }
    }
}
