//! What an endpoint keeps alive for its operations, keys and views.

use std::collections::HashMap;
use std::sync::Arc;

use transom_core::link::out_of_line;

use crate::transport::port::Core;
use crate::transport::segment::Passed;
use crate::{OpId, PeerId, View};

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

impl Hold {
    fn is_empty(&self) -> bool {
        self.buffer.capacity() == 0 && self.segment.is_none() && self.passed.is_none()
    }
}

fn vacant() -> (OpId, Hold) {
    (OpId::from_bits(u64::MAX), Hold::default())
}

/// Something whose address has been given out, so that its memory must stay mapped.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Pinned {
    View(View),
    Loan((PeerId, usize)),
}

#[derive(Default)]
pub(crate) struct Held {
    /// By their index. A place that holds nothing may have any id.
    ops: Vec<(OpId, Hold)>,
    /// Whether any of those may end without a completion.
    silent: bool,
    /// By their index.
    pub keys: Vec<Hold>,
    pub pins: HashMap<Pinned, Shared>,
}

impl Held {
    /// Gets and touches the memory for so many operations and keys.
    pub fn preallocate(&mut self, ops: usize, keys: usize) -> Option<()> {
        self.ops.try_reserve_exact(ops).and(self.keys.try_reserve_exact(keys)).ok()?;
        self.ops.resize_with(ops, vacant);
        // `sweep` looks only at as many as have been used.
        self.ops.clear();
        self.keys.resize_with(keys, Hold::default);
        Some(())
    }

    /// The place for what an operation needs, which holds nothing.
    #[inline(always)]
    pub fn keep(&mut self, op: OpId, silent: bool) -> &mut Hold {
        if self.ops.len() <= op.index() {
            out_of_line(|| self.ops.resize_with(op.index() + 1, vacant));
        }
        let (id, held) = &mut self.ops[op.index()];
        if self.silent {
            *held = Hold::default();
        }
        (*id, self.silent) = (op, self.silent | silent);
        held
    }

    #[inline]
    pub fn unpin(&mut self, pinned: impl FnOnce() -> Pinned) {
        if !self.pins.is_empty() {
            self.pins.remove(&pinned());
        }
    }

    pub fn buffer(&self, op: OpId) -> Option<&[u8]> {
        let (_, hold) = self.ops.get(op.index()).filter(|(held, _)| *held == op)?;
        // The id stays when the buffer is taken.
        (!hold.buffer.is_empty()).then_some(&hold.buffer)
    }

    /// Lets go of what a completed operation held, and returns its buffer.
    #[inline(always)]
    pub fn take(&mut self, op: OpId) -> Vec<u8> {
        match self.ops.get_mut(op.index()) {
            Some((id, held)) if *id == op => {
                (held.segment, held.passed) = (None, None);
                std::mem::take(&mut held.buffer)
            }
            _ => Vec::new(),
        }
    }

    /// Lets go of what the operations held that have succeeded silently.
    pub fn sweep(&mut self, core: &Core) {
        if self.silent {
            self.silent = false;
            for (op, held) in self.ops.iter_mut().filter(|(_, held)| !held.is_empty()) {
                match core.is_over(*op) {
                    true => *held = Hold::default(),
                    false => self.silent = true,
                }
            }
        }
    }
}
