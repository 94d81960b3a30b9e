//! Device memory, with each region's one writer enforced.
//!
//! A [`View`] has only `load` and `store`, like the product's `Device`, so every copy goes through
//! the product's own code for words. [`trap`](super::trap) checks what the compiler makes of that.

use std::cell::Cell;
use std::rc::Rc;

use fastrand::Rng;
use transom_core::link::Link;
use transom_core::memory::{Barrier, Memory, Regions};

use super::{Span, place, shake_hands};
use crate::sim::{Half, Medium, Port};

/// One side's way to a window's words, by their index.
pub trait Bus: Clone {
    /// Reads a word.
    fn get(&self, index: usize) -> u32;
    /// Writes a word.
    fn set(&self, index: usize, word: u32);
}

/// A window's memory itself.
#[derive(Clone)]
pub struct Ram(Rc<[Cell<u32>]>);

impl Ram {
    /// `size` bytes of garbage.
    pub fn new(size: usize, rng: &mut Rng) -> Self {
        Self((0..size / 4).map(|_| Cell::new(rng.u32(..))).collect())
    }
}

impl Bus for Ram {
    fn get(&self, index: usize) -> u32 {
        self.0[index].get()
    }

    fn set(&self, index: usize, word: u32) {
        self.0[index].set(word);
    }
}

/// A region that panics at any access which the format forbids. It allows no read of one's own
/// region at all, and so no read-modify-write either.
#[derive(Clone)]
pub struct View<B> {
    bus: B,
    span: Span,
    is_own: bool,
}

impl<B: Bus> View<B> {
    /// One side's two regions.
    pub fn pair(bus: &B, Regions { own, peer }: Regions<Span>) -> Regions<Self> {
        let view = |span, is_own| Self { bus: bus.clone(), span, is_own };
        Regions { own: view(own, true), peer: view(peer, false) }
    }

    fn index(&self, at: usize) -> usize {
        assert!(at.is_multiple_of(4), "bus error: an unaligned access at {at}");
        assert!(at < self.size(), "bus error: an access at {at}, beyond the region");
        (self.span.start + at) / 4
    }
}

impl<B: Bus> Memory for View<B> {
    fn size(&self) -> usize {
        self.span.len()
    }

    fn load(&self, at: usize) -> u32 {
        assert!(!self.is_own, "a read of one's own region at {at}");
        self.bus.get(self.index(at))
    }

    fn store(&self, at: usize, word: u32) {
        assert!(self.is_own, "a write to the peer's region at {at}");
        self.bus.set(self.index(at), word);
    }

    fn barrier(&self, _: Barrier) {}
}

/// Windows of Device memory.
pub struct Strict;

/// As Linux on a window in Device memory.
impl crate::sim::Profiled for View<Ram> {
    const HOST: bool = true;
}

impl Medium for Strict {
    type Memory = View<Ram>;

    fn join(&mut self, halves: [Half; 2], rng: &mut Rng) -> [Link<Port<View<Ram>>>; 2] {
        let (size, sides) = place(&halves);
        let ram = Ram::new(size, rng);
        shake_hands(halves, sides.map(|spans| View::pair(&ram, spans)), rng)
    }
}
