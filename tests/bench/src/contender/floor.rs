//! The floors: what the hardware takes for the copies, with no matching, credit, checks or wake-up.
//!
//! Nothing here checks for a free slot. The traffic never has more than a window unanswered.

// A pause in a wait would add to the floor.
#![allow(clippy::missing_spin_loop)]

use std::cell::UnsafeCell;
use std::ptr::{NonNull, copy_nonoverlapping};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Channel;
use crate::pair::{Counter, Pair};
use crate::payload::{Arena, WINDOW};
use crate::targets::Who;

const SLOTS: usize = 256;
const INLINE: usize = 120;
/// The pipeline's buffers. A message that fits one has one to itself.
const PIECE: usize = 16 << 10;
const PIECES: u32 = 16;
/// It also holds the two 1 MiB messages of a segment's stream.
const POOL: usize = 2 << 20;
const _: () = assert!(WINDOW <= SLOTS && WINDOW * PIECE <= POOL);

#[repr(C, align(128))]
struct Slot {
    stamp: AtomicU64,
    payload: UnsafeCell<[u8; INLINE]>,
}

/// What one process writes for one floor.
#[repr(C, align(4096))]
pub struct Lane {
    pool: UnsafeCell<[u8; POOL]>,
    slots: [Slot; SLOTS],
    /// Pieces that it has put in its pool, and taken from the other's.
    filled: Counter,
    drained: Counter,
}

impl Lane {
    #[inline(always)]
    fn in_pool(&self, offset: usize) -> *mut u8 {
        self.pool.get().cast::<u8>().wrapping_add(offset)
    }

    fn piece(&self, count: u32) -> *mut u8 {
        self.in_pool((count % PIECES) as usize * PIECE)
    }

    /// Where the message with this count lies, if a slot's stamp publishes it.
    #[inline(always)]
    fn place(&self, count: u64, len: usize) -> *mut u8 {
        match len {
            ..=INLINE => self.slots[count as usize % SLOTS].payload.get().cast(),
            _ => self.in_pool(count as usize % WINDOW * len),
        }
    }
}

/// How a message moves that is too long for a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    /// Into the pool and out again. Of a long one, one piece is filled while another is drained.
    TwoCopies,
    /// By one `process_vm_readv` from this process.
    Kernel(i32),
    /// It starts the sender's pool, and the receiver copies it from there.
    Segment,
}

pub struct Floor {
    own: &'static Lane,
    other: &'static Lane,
    method: Method,
    /// The longest message that a slot's stamp publishes.
    short: usize,
    sent: u64,
    received: u64,
    filled: u32,
    drained: u32,
}

impl Floor {
    /// One of the three floors, or else the probe.
    pub fn new(pair: &Pair, who: Option<Who>) -> Self {
        let (lane, method, short) = match who {
            None => (0, Method::TwoCopies, PIECE),
            Some(Who::KernelFloor) => (1, Method::Kernel(pair.other_pid()), INLINE),
            Some(Who::SegmentFloor) => (2, Method::Segment, INLINE),
            Some(_) => (3, Method::TwoCopies, PIECE),
        };
        let (own, other) = (&pair.own.lanes[lane], &pair.other.lanes[lane]);
        Self { own, other, method, short, sent: 0, received: 0, filled: 0, drained: 0 }
    }

    #[inline(never)]
    fn send_long(&mut self, message: &[u8]) {
        if self.method != Method::TwoCopies {
            self.send(&message.as_ptr().expose_provenance().to_ne_bytes());
            return self.recv(&mut []);
        }
        for piece in message.chunks(PIECE) {
            while self.filled.wrapping_sub(self.other.drained.get()) >= PIECES {}
            // SAFETY: the buffer holds a piece, and the other process has drained it.
            unsafe { copy(piece.as_ptr(), self.own.piece(self.filled), piece.len()) };
            self.filled = self.filled.wrapping_add(1);
            self.own.filled.set(self.filled);
        }
    }

    #[inline(never)]
    fn recv_long(&mut self, buffer: &mut [u8]) {
        if self.method != Method::TwoCopies {
            let mut address = [0; size_of::<usize>()];
            self.recv(&mut address);
            match self.method {
                Method::Kernel(process) => pull(process, usize::from_ne_bytes(address), buffer),
                // SAFETY: the message lies there, and is left alone until the answer below.
                _ => unsafe { copy(self.other.in_pool(0), buffer.as_mut_ptr(), buffer.len()) },
            }
            return self.send(&[]);
        }
        for piece in buffer.chunks_mut(PIECE) {
            while self.other.filled.get() == self.drained {}
            // SAFETY: the buffer holds a piece, and is left alone until it counts as drained.
            unsafe { copy(self.other.piece(self.drained), piece.as_mut_ptr(), piece.len()) };
            self.drained = self.drained.wrapping_add(1);
            self.own.drained.set(self.drained);
        }
    }
}

impl Channel for Floor {
    #[inline(always)]
    fn send(&mut self, message: &[u8]) {
        if message.len() > self.short {
            return self.send_long(message);
        }
        let (own, count) = (self.own, self.sent);
        // SAFETY: the place is long enough, and its last message has been answered.
        unsafe { copy(message.as_ptr(), own.place(count, message.len()), message.len()) };
        own.slots[count as usize % SLOTS].stamp.store(count + 1, Release);
        self.sent = count + 1;
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) {
        if buffer.len() > self.short {
            return self.recv_long(buffer);
        }
        let (other, count) = (self.other, self.received);
        while other.slots[count as usize % SLOTS].stamp.load(Acquire) != count + 1 {}
        // SAFETY: the place is long enough, and is left alone until this message is answered.
        unsafe { copy(other.place(count, buffer.len()), buffer.as_mut_ptr(), buffer.len()) };
        self.received = count + 1;
    }

    fn prepare(&mut self, figure: crate::targets::Figure) {
        assert!(self.method != Method::Segment || figure.depth() * figure.size <= POOL);
    }

    fn source(&self) -> Option<Arena> {
        NonNull::new(self.own.in_pool(0)).filter(|_| self.method == Method::Segment).map(Arena)
    }
}

/// # Safety
/// As for [`copy_nonoverlapping`].
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise. With a constant length, the copy is one move and not a call.
    unsafe {
        if len == 8 {
            to.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned());
        } else {
            copy_nonoverlapping(from, to, len);
        }
    }
}

fn pull(process: i32, from: usize, to: &mut [u8]) {
    let local = libc::iovec { iov_base: to.as_mut_ptr().cast(), iov_len: to.len() };
    let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(from), ..local };
    // SAFETY: the kernel writes only to `to`.
    let copied = unsafe { libc::process_vm_readv(process, &local, 1, &remote, 1, 0) };
    assert!(copied as usize == to.len(), "process_vm_readv: {}", std::io::Error::last_os_error());
}
