//! Regions that change under their reader, and that let no access go astray.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::AtomicU32;

use transom_core::layout::Geometry;
use transom_core::memory::{Barrier, Coherent, Memory};

use crate::script::{Change, Script};

/// A word that is rewritten just before it is read.
struct Lie {
    /// How many reads pass first.
    after: u8,
    /// Which word of that read.
    word: usize,
    change: Change,
    /// If not, the truth is back for the next read.
    lasts: bool,
}

#[derive(Clone)]
pub struct Region {
    words: Rc<[AtomicU32]>,
    lies: Rc<RefCell<VecDeque<Lie>>>,
    /// Whether slots are read by their address, and so get no lies but those that have lasted.
    pub is_plain: bool,
}

/// A geometry so small that a short script fills it.
pub fn geometry(script: &mut Script) -> Geometry {
    Geometry {
        line: 32,
        slot_size: script.pick(&[64, 128]),
        slot_count: script.pick(&[4, 1, 2, 16]),
        buffer_size: script.pick(&[256, 32]),
        buffer_count: script.pick(&[4, 0, 1, 2]),
    }
}

impl Region {
    pub fn new(size: u32) -> Self {
        Self {
            words: (0..size / 4).map(|_| AtomicU32::new(0)).collect(),
            lies: Rc::default(),
            is_plain: false,
        }
    }

    pub fn plan_lie(&self, script: &mut Script) {
        let (after, word) = (script.below(32) as u8, script.below(16));
        let lie = Lie { after, word, change: script.change(), lasts: script.flag() };
        self.lies.borrow_mut().push_back(lie);
    }

    pub fn stop_lying(&self) {
        self.lies.borrow_mut().clear();
    }

    #[allow(unsafe_code)]
    fn checked(&self, at: usize, len: usize) -> Coherent<'_> {
        assert!(at + len <= self.size(), "{len} bytes at {at} are outside the region");
        // SAFETY: one thread runs both sides.
        unsafe { Coherent::new(&self.words) }
    }
}

impl Memory for Region {
    fn size(&self) -> usize {
        self.words.len() * 4
    }

    fn load(&self, at: usize) -> u32 {
        assert!(at.is_multiple_of(4), "a load at {at}");
        let mut word = [0; 4];
        self.read(at, &mut word);
        u32::from_le_bytes(word)
    }

    fn store(&self, at: usize, word: u32) {
        assert!(at.is_multiple_of(4), "a store at {at}");
        self.checked(at, 4).store(at, word);
    }

    fn barrier(&self, _: Barrier) {}

    fn read(&self, at: usize, to: &mut [u8]) {
        let (memory, mut lies) = (self.checked(at, to.len()), self.lies.borrow_mut());
        let Some(lie) = lies.pop_front_if(|lie| lie.after == 0 && !to.is_empty()) else {
            lies.iter_mut().take(1).for_each(|lie| lie.after = lie.after.saturating_sub(1));
            return memory.read(at, to);
        };
        let place = (at + 4 * lie.word % to.len()) & !3;
        let truth = memory.load(place);
        memory.store(place, lie.change.of(truth));
        memory.read(at, to);
        if !lie.lasts {
            memory.store(place, truth);
        }
    }

    fn write(&self, at: usize, from: &[u8]) {
        assert!(at.is_multiple_of(4), "a write at {at}");
        self.checked(at, from.len()).write(at, from);
    }

    fn plain(&self) -> Option<Coherent<'_>> {
        self.coherent().filter(|_| self.is_plain)
    }

    fn coherent(&self) -> Option<Coherent<'_>> {
        Some(self.checked(0, 0))
    }
}
