//! Processes that can be preempted or killed at any access to shared memory.
//!
//! To preempt one, its access runs steps of those that are not in the middle of one. Stores wait in
//! a buffer for each process, and leave it in any order that the barriers allow. Loads keep their order.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use transom_core::memory::{Barrier, Memory};

/// A mistake that the machine makes on purpose, to show that the checks would find it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    None,
    NoFenceInWriter,
    NoFenceInReader,
    NoRelease,
}

type Step = Rc<RefCell<dyn FnMut()>>;

#[derive(Default)]
struct Machine {
    processes: Vec<(Rc<Process>, Step)>,
    random: Option<fastrand::Rng>,
    /// One access in so many is preempted, or none.
    preempts: u32,
    events: Vec<&'static str>,
}

thread_local! {
    static MACHINE: RefCell<Machine> = RefCell::default();
}

pub fn start(seed: u64) {
    MACHINE.set(Machine { random: Some(fastrand::Rng::with_seed(seed)), ..Machine::default() });
    let preempts = [4, 12, 60][below(3) as usize];
    MACHINE.with_borrow_mut(|machine| machine.preempts = preempts);
}

/// Ends the preemptions, and makes all stores visible.
pub fn calm_down() {
    MACHINE.with_borrow_mut(|machine| machine.preempts = 0);
    processes().iter().for_each(|(process, _)| process.drain());
}

/// What has been noted.
pub fn finish() -> Vec<&'static str> {
    MACHINE.take().events
}

pub fn note(event: &'static str) {
    MACHINE
        .with_borrow_mut(|it| it.events.extend(Some(event).filter(|new| !it.events.contains(new))));
}

pub fn below(bound: u32) -> u32 {
    MACHINE.with_borrow_mut(|machine| machine.random.as_mut().unwrap().u32(..bound))
}

pub fn one_in(count: u32) -> bool {
    below(count) == 0
}

fn processes() -> Vec<(Rc<Process>, Step)> {
    MACHINE.with_borrow(|machine| machine.processes.clone())
}

/// Lets one process commit some stores, and take a few steps unless it is within one.
pub fn run_any() {
    let index = below(MACHINE.with_borrow(|machine| machine.processes.len() as u32));
    let (process, step) = MACHINE.with_borrow(|machine| machine.processes[index as usize].clone());
    (0..below(12)).for_each(|_| process.commit_one());
    if let Ok(mut step) = step.try_borrow_mut() {
        (0..=below(3)).take_while(|_| process.is_alive()).for_each(|_| step());
    }
}

/// Lets each process take a step that the others then see.
pub fn run_all() {
    for (process, step) in processes().iter().filter(|(process, _)| process.is_alive()) {
        step.borrow_mut()();
        process.drain();
    }
}

pub type Words = Rc<[Cell<u32>]>;

pub fn words(size: usize) -> Words {
    vec![Cell::new(0); size / 4].into()
}

struct Store {
    words: Words,
    index: usize,
    value: u32,
    /// How many release barriers came before it.
    epoch: u32,
}

#[derive(Default)]
pub struct Process {
    stores: RefCell<Vec<Store>>,
    epoch: Cell<u32>,
    is_dead: Cell<bool>,
    is_preempted: Cell<bool>,
    pub skips: Cell<Option<Barrier>>,
}

impl Process {
    pub fn run(self: &Rc<Self>, step: impl FnMut() + 'static) {
        let step: Step = Rc::new(RefCell::new(step));
        MACHINE.with_borrow_mut(|machine| machine.processes.push((self.clone(), step)));
    }

    pub fn map(self: &Rc<Self>, words: &Words) -> Mapping {
        Mapping(self.clone(), words.clone())
    }

    pub fn is_alive(&self) -> bool {
        !self.is_dead.get()
    }

    /// What it has stored arrives. If it is within a step, the rest of that has no effect.
    pub fn kill(&self) {
        if self.is_preempted.get() {
            note("killed in mid-call");
        }
        self.drain();
        self.is_dead.set(true);
    }

    /// Whether it is neither within a step, nor has stores that are yet to be seen.
    pub fn is_settled(&self) -> bool {
        !self.is_preempted.get() && self.stores.borrow().is_empty()
    }

    pub fn drain(&self) {
        self.stores.take().iter().for_each(|store| store.words[store.index].set(store.value));
    }

    fn commit_one(&self) {
        let mut stores = self.stores.borrow_mut();
        let Some(first) = stores.first() else { return };
        let chosen =
            &stores[below(stores.partition_point(|it| it.epoch == first.epoch) as u32) as usize];
        let is_same_word =
            |it: &Store| it.index == chosen.index && Rc::ptr_eq(&it.words, &chosen.words);
        let oldest = stores.iter().position(is_same_word).unwrap();
        let store = stores.remove(oldest);
        store.words[store.index].set(store.value);
    }

    pub fn may_be_preempted(&self) {
        let preempts = MACHINE.with_borrow(|machine| machine.preempts);
        if preempts != 0 && one_in(preempts) {
            self.is_preempted.set(true);
            run_any();
            self.is_preempted.set(false);
        }
    }
}

/// Shared memory, as one process sees it. No side reads what it writes, so loads ignore its buffer.
#[derive(Clone)]
pub struct Mapping(Rc<Process>, Words);

impl Memory for Mapping {
    fn size(&self) -> usize {
        self.1.len() * 4
    }

    fn load(&self, at: usize) -> u32 {
        self.0.may_be_preempted();
        self.1[at / 4].get()
    }

    fn store(&self, at: usize, value: u32) {
        self.0.may_be_preempted();
        if self.0.is_alive() {
            let store =
                Store { words: self.1.clone(), index: at / 4, value, epoch: self.0.epoch.get() };
            self.0.stores.borrow_mut().push(store);
        }
    }

    fn barrier(&self, barrier: Barrier) {
        match barrier {
            _ if self.0.skips.get() == Some(barrier) => {}
            Barrier::Full => self.0.drain(),
            Barrier::Release => self.0.epoch.set(self.0.epoch.get() + 1),
            _ => {}
        }
    }
}
