//! Where completions go: queues and counters.

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use super::waiter::Waiter;
use crate::abi::*;
use crate::limits::MAX_OPERATIONS;
use crate::request::Ticket;

/// A queue grows as it must. With this many entries, it refuses new operations.
const FULL: usize = MAX_OPERATIONS;
/// Only peers can then add more than the open operations bring. Beyond this many, entries are lost.
const OVERRUN: usize = 3 * FULL;
/// The most reads in a row that the waiting entries serve without any progress.
const MAX_SKIPS: u32 = 64;

#[derive(Clone, Copy)]
pub struct Entry {
    /// Each of the other formats is a prefix of this one.
    pub fields: fi_cq_tagged_entry,
    pub source: fi_addr_t,
    /// 0 for a success.
    pub error: c_int,
    /// How many bytes did not fit.
    pub overflow: usize,
}

impl Entry {
    #[inline(always)]
    pub fn new(op_context: *mut c_void, flags: u64) -> Self {
        let fields =
            fi_cq_tagged_entry { op_context, flags, len: 0, buf: null_mut(), data: 0, tag: 0 };
        Self { fields, source: FI_ADDR_NOTAVAIL, error: 0, overflow: 0 }
    }

    #[inline(always)]
    pub fn of(ticket: &Ticket, data: Option<u64>) -> Self {
        let flags = ticket.kind | if data.is_some() { FI_REMOTE_CQ_DATA } else { 0 };
        let mut entry = Self::new(ticket.context, flags);
        (entry.fields.buf, entry.fields.data) = (ticket.start, data.unwrap_or(0));
        entry
    }

    /// # Safety
    /// `owner` is open.
    unsafe fn write_to(&self, owner: *mut fid_peer_cq) -> isize {
        let fi_cq_tagged_entry { op_context, flags, len, buf, data, tag } = self.fields;
        let (olen, err) = (self.overflow, self.error);
        let entry = fi_cq_err_entry {
            op_context,
            flags,
            len,
            buf,
            data,
            tag,
            olen,
            err,
            prov_errno: err,
            err_data: null_mut(),
            err_data_size: 0,
        };
        // SAFETY: the caller vouches for the queue.
        unsafe {
            let ops = &*(*owner).owner_ops;
            match err {
                0 => (ops.write)(owner, op_context, flags, len, buf, data, tag, self.source),
                _ => (ops.writeerr)(owner, &fi_cq_err_entry_2 { entry, src_addr: self.source }),
            }
        }
    }
}

pub struct Queue {
    entries: VecDeque<Entry>,
    skips: u32,
    /// Another provider's queue, to which all entries go. It outlasts this one.
    owner: Option<*mut fid_peer_cq>,
    pub endpoints: Vec<usize>,
    pub waiter: Arc<Waiter>,
}

impl Queue {
    /// # Safety
    /// Any `owner` outlasts it.
    pub unsafe fn new(waiter: Arc<Waiter>, owner: Option<*mut fid_peer_cq>) -> Self {
        Self { entries: VecDeque::new(), skips: 0, owner, endpoints: Vec::new(), waiter }
    }

    /// Gives any owner the entries, and returns whether none is left for it.
    pub fn hand_over(&mut self) -> bool {
        let Some(owner) = self.owner else { return true };
        // SAFETY: the constructor was promised this.
        while self.entries.pop_front_if(|entry| unsafe { entry.write_to(owner) } >= 0).is_some() {}
        self.entries.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.entries.len() >= FULL
    }

    /// Whether a read of `count` entries should make progress first. While there are enough, new
    /// messages had better wait on their links for the receives that those entries will cause.
    #[inline(always)]
    pub fn wants_progress(&mut self, count: usize) -> bool {
        let wants = self.entries.len() < count || count == 0 || self.skips == MAX_SKIPS;
        self.skips = if wants { 0 } else { self.skips + 1 };
        wants
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry) {
        if self.entries.len() < OVERRUN {
            self.entries.push_back(entry);
        } else if self.entries.back().is_some_and(|last| last.error != FI_EOVERRUN) {
            self.entries.push_back(Entry { error: FI_EOVERRUN, ..Entry::new(null_mut(), 0) });
        }
    }

    /// The oldest entry, if it is a success.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<Entry> {
        self.entries.pop_front_if(|entry| entry.error == 0)
    }

    /// The oldest entry, if it is an error.
    pub fn pop_error(&mut self) -> Option<Entry> {
        self.entries.pop_front_if(|entry| entry.error != 0)
    }
}

pub struct Counter {
    /// Successes and errors.
    pub counts: [u64; 2],
    /// What they were at the last `fi_trywait`.
    pub seen: [u64; 2],
    pub endpoints: Vec<usize>,
    pub waiter: Arc<Waiter>,
}

impl Counter {
    pub fn new(waiter: Arc<Waiter>) -> Self {
        Self { counts: [0; 2], seen: [0; 2], endpoints: Vec::new(), waiter }
    }

    #[inline]
    pub fn add(&mut self, failed: bool, amount: u64) {
        let count = &mut self.counts[usize::from(failed)];
        *count = count.wrapping_add(amount);
    }
}
