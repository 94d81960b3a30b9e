//! Where completions go: queues and counters.

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use super::waiter::Waiter;
use crate::abi::*;
use crate::limits::MAX_ENTRIES;
use crate::request::Ticket;

/// Only peers can add more to a full queue than the open operations bring. Beyond this many, entries are lost.
const OVERRUN: usize = 3 * MAX_ENTRIES;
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

/// The program's arrays for one read. That for sources may be null.
#[derive(Clone, Copy)]
pub struct Room {
    pub entries: *mut c_void,
    pub sources: *mut fi_addr_t,
    pub count: usize,
}

/// During a read, an entry goes straight to the program's room, unless others wait before it.
pub struct Queue {
    waiting: VecDeque<Entry>,
    format: fi_cq_format,
    /// Its first `filled` entries have been written. It has no more outside a read, or while any wait.
    room: Room,
    filled: usize,
    skips: u32,
    /// Another provider's queue, to which all entries go. It outlasts this one.
    owner: Option<*mut fid_peer_cq>,
    pub endpoints: Vec<usize>,
    pub waiter: Arc<Waiter>,
}

impl Queue {
    /// # Safety
    /// Any `owner` outlasts it.
    pub unsafe fn new(
        format: fi_cq_format,
        waiter: Arc<Waiter>,
        owner: Option<*mut fid_peer_cq>,
    ) -> Self {
        let (waiting, endpoints) = Default::default();
        let room = Room { entries: null_mut(), sources: null_mut(), count: 0 };
        Self { waiting, format, room, filled: 0, skips: 0, owner, endpoints, waiter }
    }

    /// Gives any owner the entries, and returns whether none is left for it.
    pub fn hand_over(&mut self) -> bool {
        let Some(owner) = self.owner else { return true };
        // SAFETY: the constructor was promised this.
        while self.waiting.pop_front_if(|entry| unsafe { entry.write_to(owner) } >= 0).is_some() {}
        self.waiting.is_empty()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.waiting.len() >= MAX_ENTRIES
    }

    /// Begins a read, and returns whether that should make progress. While enough entries wait, new
    /// messages had better stay on their links for the receives that those entries will cause.
    ///
    /// # Safety
    /// The room has entries of this queue's format, and is valid until [`end_read`](Self::end_read).
    #[inline(always)]
    pub unsafe fn begin_read(&mut self, room: Room) -> bool {
        (self.room, self.filled) = (room, 0);
        self.waiting.is_empty() || self.give_waiting()
    }

    #[inline(never)]
    fn give_waiting(&mut self) -> bool {
        let count = self.room.count;
        let wants = self.waiting.len() < count || count == 0 || self.skips == MAX_SKIPS;
        while self.has_room()
            && let Some(entry) = self.waiting.pop_front_if(|entry| entry.error == 0)
        {
            self.give(entry);
        }
        if !self.waiting.is_empty() {
            self.room.count = 0;
        }
        self.skips = if wants { 0 } else { self.skips + 1 };
        wants
    }

    /// Returns how many entries the read has got.
    #[inline(always)]
    pub fn end_read(&mut self) -> usize {
        self.room.count = 0;
        self.filled
    }

    #[inline(always)]
    fn has_room(&self) -> bool {
        self.filled < self.room.count
    }

    /// Writes an entry to the room, which [has a place](Self::has_room) for it.
    #[inline(always)]
    fn give(&mut self, Entry { fields, source, .. }: Entry) {
        assert!(self.has_room());
        let fi_cq_tagged_entry { op_context, flags, len, buf, data, .. } = fields;
        let (Room { entries, sources, .. }, at) = (self.room, self.filled);
        self.filled += 1;
        // SAFETY: `begin_read` was promised so many entries of this format.
        unsafe {
            match self.format {
                FI_CQ_FORMAT_TAGGED => put(entries, at, fields),
                FI_CQ_FORMAT_DATA => {
                    put(entries, at, fi_cq_data_entry { op_context, flags, len, buf, data })
                }
                FI_CQ_FORMAT_MSG => put(entries, at, fi_cq_msg_entry { op_context, flags, len }),
                _ => put(entries, at, fi_cq_entry { op_context }),
            }
            if !sources.is_null() {
                put(sources.cast(), at, source);
            }
        }
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry) {
        if entry.error == 0 && self.has_room() {
            return self.give(entry);
        }
        self.room.count = 0;
        if self.waiting.len() < OVERRUN {
            self.waiting.push_back(entry);
        } else if self.waiting.back().is_some_and(|last| last.error != FI_EOVERRUN) {
            self.waiting.push_back(Entry { error: FI_EOVERRUN, ..Entry::new(null_mut(), 0) });
        }
    }

    /// The oldest entry, if it is an error.
    pub fn pop_error(&mut self) -> Option<Entry> {
        self.waiting.pop_front_if(|entry| entry.error != 0)
    }
}

/// # Safety
/// `array` has room for a `T` at `index`.
#[inline(always)]
unsafe fn put<T>(array: *mut c_void, index: usize, value: T) {
    // SAFETY: the caller vouches for it.
    unsafe { array.cast::<T>().add(index).write(value) }
}

pub struct Counter {
    /// Successes and errors.
    pub counts: [u64; 2],
    /// What they were at the last `fi_trywait`.
    pub seen: [u64; 2],
    /// The errors that no poll of the program's has found, and that it has not been told of.
    pub untold: u64,
    pub endpoints: Vec<usize>,
    pub waiter: Arc<Waiter>,
}

impl Counter {
    pub fn new(waiter: Arc<Waiter>) -> Self {
        Self { counts: [0; 2], seen: [0; 2], untold: 0, endpoints: Vec::new(), waiter }
    }

    #[inline]
    pub fn add(&mut self, failed: bool, amount: u64) {
        let count = &mut self.counts[usize::from(failed)];
        *count = count.wrapping_add(amount);
    }
}
