//! What an endpoint keeps alive for its operations, keys and views.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use transom_core::link::out_of_line;

use crate::transport::segment::Passed;
use crate::{OpId, PeerId, View};

/// How many silent operations one sweep may find still open.
const MOST_OPEN: usize = 256;

pub(crate) type Shared = Arc<dyn Send + Sync>;

/// What one operation or key needs.
#[derive(Default)]
pub(crate) struct Hold {
    pub buffer: Vec<u8>,
    /// Its user's segment.
    pub segment: Option<Shared>,
    /// The peer's name for that.
    pub passed: Option<Arc<Passed>>,
}

/// What is held for the operation with one index.
struct Place {
    /// Any id, while it holds nothing.
    op: OpId,
    hold: Hold,
    /// Whether it is in the queue of silent ones.
    queued: bool,
}

impl Place {
    fn vacant() -> Self {
        Self { op: OpId::from_bits(u64::MAX), hold: Hold::default(), queued: false }
    }
}

/// Something whose address has been given out, so that its memory must stay mapped.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Pinned {
    View(View),
    Loan((PeerId, usize)),
}

#[derive(Default)]
pub(crate) struct Held {
    /// By their index.
    ops: Vec<Place>,
    /// The indices of those that may end without a completion.
    silent: VecDeque<u32>,
    /// By their index.
    pub keys: Vec<Hold>,
    pub pins: FxHashMap<Pinned, Shared>,
}

impl Held {
    /// Gets and touches the memory for so many operations and keys.
    pub fn preallocate(&mut self, ops: usize, keys: usize) -> Option<()> {
        self.ops.try_reserve_exact(ops).and(self.keys.try_reserve_exact(keys)).ok()?;
        self.silent.try_reserve_exact(ops).ok()?;
        self.ops.resize_with(ops, Place::vacant);
        self.silent.resize(ops, 0);
        self.silent.clear();
        self.keys.resize_with(keys, Hold::default);
        Some(())
    }

    /// The place for what an operation needs, which holds nothing.
    #[inline(always)]
    pub fn keep(&mut self, op: OpId, silent: bool) -> &mut Hold {
        if self.ops.len() <= op.index() {
            out_of_line(|| self.ops.resize_with(op.index() + 1, Place::vacant));
        }
        let place = &mut self.ops[op.index()];
        if place.queued {
            place.hold = Hold::default();
        } else if silent {
            place.queued = true;
            self.silent.push_back(op.index() as u32);
        }
        place.op = op;
        &mut place.hold
    }

    #[inline]
    pub fn unpin(&mut self, pinned: impl FnOnce() -> Pinned) {
        if !self.pins.is_empty() {
            self.pins.remove(&pinned());
        }
    }

    pub fn buffer(&self, op: OpId) -> Option<&[u8]> {
        let Place { hold, .. } = self.ops.get(op.index()).filter(|it| it.op == op)?;
        // The id stays when the buffer is taken.
        (!hold.buffer.is_empty()).then_some(&hold.buffer)
    }

    /// Lets go of what a completed operation held, and returns its buffer.
    #[inline(always)]
    pub fn take(&mut self, op: OpId) -> Vec<u8> {
        match self.ops.get_mut(op.index()) {
            Some(Place { op: id, hold, .. }) if *id == op => {
                (hold.segment, hold.passed) = (None, None);
                std::mem::take(&mut hold.buffer)
            }
            _ => Vec::new(),
        }
    }

    /// Lets go of what the operations held that have succeeded silently. It takes them in turn, so
    /// that a stopped peer's cost each call only so much.
    pub fn sweep(&mut self, is_over: impl Fn(OpId) -> bool) {
        let mut open = 0;
        for _ in 0..self.silent.len() {
            let Some(index) = self.silent.pop_front_if(|_| open < MOST_OPEN) else { return };
            let place = &mut self.ops[index as usize];
            if is_over(place.op) {
                *place = Place::vacant();
            } else {
                self.silent.push_back(index);
                open += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_sweep_looks_at_few_open_operations_and_comes_round_to_each() {
        let (mut held, count) = (Held::default(), 10 * MOST_OPEN as u64);
        for op in (0..2 * count).map(OpId::from_bits) {
            held.keep(op, op.to_bits() < count).buffer = vec![1];
        }
        let (last, looks) = (OpId::from_bits(count - 1), Cell::new(0));
        for _ in 0..10 {
            assert!(held.buffer(last).is_some());
            held.sweep(|op| {
                looks.set(looks.get() + 1);
                op == last
            });
            assert!(looks.take() <= MOST_OPEN + 1);
        }
        assert_eq!(held.buffer(last), None);
        held.sweep(|_| true);
        let kept = (0..2 * count).filter(|&op| held.buffer(OpId::from_bits(op)).is_some());
        assert!(kept.eq(count..2 * count));
    }

    #[test]
    fn a_place_that_is_reused_before_a_sweep_drops_what_it_held_and_is_queued_once() {
        let (mut held, segment) = (Held::default(), Arc::new(()));
        held.keep(OpId::from_bits(0), true).segment = Some(segment.clone());
        held.keep(OpId::from_bits(1 << 32), true);
        assert_eq!((Arc::strong_count(&segment), held.silent.len()), (1, 1));
    }
}
