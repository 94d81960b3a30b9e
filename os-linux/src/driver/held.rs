//! What an endpoint keeps alive for its operations, keys and views.

use std::collections::HashMap;
use std::sync::Arc;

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

impl From<Vec<u8>> for Hold {
    #[inline]
    fn from(buffer: Vec<u8>) -> Self {
        Self { buffer, segment: None, passed: None }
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
    ops: Vec<Option<(OpId, Hold)>>,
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
        self.ops.resize_with(ops, || None);
        // `sweep` looks only at as many as have been used.
        self.ops.clear();
        self.keys.resize_with(keys, Hold::default);
        Some(())
    }

    #[inline]
    pub fn keep(&mut self, op: OpId, hold: Hold, silent: bool) {
        if self.ops.len() <= op.index() {
            self.ops.resize_with(op.index() + 1, || None);
        }
        self.ops[op.index()] = Some((op, hold));
        self.silent |= silent;
    }

    #[inline]
    pub fn unpin(&mut self, pinned: Pinned) {
        if !self.pins.is_empty() {
            self.pins.remove(&pinned);
        }
    }

    pub fn buffer(&self, op: OpId) -> Option<&[u8]> {
        let (_, hold) = self.ops.get(op.index())?.as_ref().filter(|(held, _)| *held == op)?;
        Some(&hold.buffer)
    }

    /// Lets go of what a completed operation held, and returns its buffer.
    #[inline(always)]
    pub fn take(&mut self, op: OpId) -> Vec<u8> {
        match self.ops.get_mut(op.index()).and_then(Option::take) {
            Some((held, hold)) if held == op => hold.buffer,
            _ => Vec::new(),
        }
    }

    /// Lets go of what the operations held that have succeeded silently.
    pub fn sweep(&mut self, core: &Core) {
        if self.silent {
            self.ops.iter_mut().for_each(|entry| _ = entry.take_if(|(op, _)| core.is_over(*op)));
            self.silent = self.ops.iter().any(Option::is_some);
        }
    }
}
