//! A write-back cache on each side, which nothing keeps coherent, under the product's `Cached`.
//!
//! Before any access, a cache may evict a line or fetch one that nobody asked for. A dirty line is
//! written back whole, stale words and all.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;
use transom_core::link::Link;
use transom_core::memory::{Cache, Cached, Regions};

use super::{Bus, Ram, Span, View, place, shake_hands};
use crate::sim::{Half, Medium, Port};

/// One of the two things that `Cached` asks of a platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// Writing lines back.
    Clean,
    /// Dropping lines.
    Invalidate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Line {
    Absent,
    Clean,
    Dirty,
}

struct Lines {
    ram: Ram,
    /// The words in a line.
    width: usize,
    states: Vec<Line>,
    words: Vec<u32>,
    rng: Rng,
}

impl Lines {
    fn words_of(&self, line: usize) -> Range<usize> {
        line * self.width..(line + 1) * self.width
    }

    fn fetch(&mut self, line: usize) {
        if self.states[line] == Line::Absent {
            self.words_of(line).for_each(|index| self.words[index] = self.ram.get(index));
            self.states[line] = Line::Clean;
        }
    }

    fn write_back(&mut self, line: usize) {
        if self.states[line] == Line::Dirty {
            self.words_of(line).for_each(|index| self.ram.set(index, self.words[index]));
            self.states[line] = Line::Clean;
        }
    }

    /// Brings in the line of a word, after whatever the cache does by itself.
    fn touch(&mut self, index: usize) -> usize {
        // Half the time it picks on this very line, where the harm would be.
        let line = index / self.width;
        let victim = if self.rng.bool() { line } else { self.rng.usize(..self.states.len()) };
        match self.rng.u8(..32) {
            0 => {
                self.write_back(victim);
                self.states[victim] = Line::Absent;
            }
            1..4 => self.fetch(victim),
            _ => {}
        }
        self.fetch(line);
        line
    }
}

/// One side's cache.
#[derive(Clone)]
pub struct Side(Rc<RefCell<Lines>>);

impl Side {
    /// It starts full of lines that have nothing to do with the memory.
    fn new(ram: &Ram, size: usize, line: usize, mut rng: Rng) -> Self {
        let words = (0..size / 4).map(|_| rng.u32(..)).collect();
        let states = vec![Line::Clean; size / line];
        Self(Rc::new(RefCell::new(Lines { ram: ram.clone(), width: line / 4, states, words, rng })))
    }
}

impl Bus for Side {
    fn get(&self, index: usize) -> u32 {
        let lines = &mut *self.0.borrow_mut();
        lines.touch(index);
        lines.words[index]
    }

    fn set(&self, index: usize, word: u32) {
        let lines = &mut *self.0.borrow_mut();
        let line = lines.touch(index);
        (lines.words[index], lines.states[line]) = (word, Line::Dirty);
    }
}

/// The hooks for one region.
#[derive(Clone)]
pub struct Hooks {
    side: Side,
    start: usize,
    missing: Rc<Cell<Option<Hook>>>,
}

impl Hooks {
    fn each(&self, hook: Hook, at: usize, len: usize, act: impl Fn(&mut Lines, usize)) {
        let lines = &mut *self.side.0.borrow_mut();
        let (start, size) = (self.start + at, lines.width * 4);
        if self.missing.get() != Some(hook) {
            (start / size..(start + len).div_ceil(size)).for_each(|line| act(lines, line));
        }
    }
}

impl Cache for Hooks {
    fn clean(&self, at: usize, len: usize) {
        self.each(Hook::Clean, at, len, Lines::write_back);
    }

    fn invalidate(&self, at: usize, len: usize) {
        self.each(Hook::Invalidate, at, len, |lines, line| lines.states[line] = Line::Absent);
    }
}

/// Windows behind such caches.
#[derive(Clone, Copy, Debug)]
pub struct WriteBack {
    /// Each side's line size in bytes.
    pub lines: [usize; 2],
    /// A hook that does nothing once the link is up, so that it is the traffic which must notice.
    pub without: Option<Hook>,
}

impl WriteBack {
    /// Unequal lines, of which the larger is that of the simulator's geometries.
    pub const SOUND: Self = Self { lines: [32, 16], without: None };
}

impl crate::sim::Profiled for Cached<View<Side>, Hooks> {
    const HOST: bool = false;
}

impl Medium for WriteBack {
    type Memory = Cached<View<Side>, Hooks>;

    fn join(&mut self, halves: [Half; 2], rng: &mut Rng) -> [Link<Port<Self::Memory>>; 2] {
        let (size, [near, far]) = place(&halves);
        let size = size.next_multiple_of(self.lines[0].max(self.lines[1]));
        let (ram, missing) = (Ram::new(size, rng), Rc::new(Cell::new(None)));
        let mut side = |spans: Regions<Span>, line| {
            let side = Side::new(&ram, size, line, rng.fork());
            let [own, peer] = [spans.own.start, spans.peer.start].map(|start| Hooks {
                side: side.clone(),
                start,
                missing: missing.clone(),
            });
            let views = View::pair(&side, spans);
            Regions { own: Cached::new(views.own, own), peer: Cached::new(views.peer, peer) }
        };
        let sides = [side(near, self.lines[0]), side(far, self.lines[1])];
        let links = shake_hands(halves, sides, rng);
        missing.set(self.without);
        links
    }
}
