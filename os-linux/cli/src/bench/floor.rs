//! The floor: what the hardware takes for the same copies with no matching, credit or wake-up.
//!
//! Nothing here checks for room. The traffic never has more than a window of messages unanswered.

#![allow(unsafe_code)]
// A pause in a wait would add to the floor.
#![allow(clippy::missing_spin_loop)]

use std::io;
use std::ptr::copy_nonoverlapping;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::{Context, Result};

use super::shared::{Half, INLINE, POOL, SLOTS, Shared};
use super::traffic::{Channel, Pipe, Piped, WINDOW};

/// The pipeline's buffers.
const PIECE: usize = 16 << 10;
const PIECES: u32 = 16;
const _: () = assert!(WINDOW <= SLOTS && WINDOW * PIECE <= POOL);

/// The state that lasts from one figure to the next.
pub struct Wire {
    shared: Shared,
    other: libc::pid_t,
    sent: u64,
    received: u64,
    filled: u32,
    drained: u32,
}

impl Wire {
    pub fn new(shared: Shared, other: libc::pid_t) -> Self {
        Self { shared, other, sent: 0, received: 0, filled: 0, drained: 0 }
    }
}

/// How a message moves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    /// In the slot, beside its stamp.
    Slot,
    /// In one of `mask + 1` buffers, which a slot's stamp publishes.
    Buffer { stride: usize, mask: usize },
    /// In pieces: the receiver drains one while the sender fills the next.
    Pipelined,
    /// By one `process_vm_readv`.
    Pulled,
}

pub struct Floor<'a> {
    wire: &'a mut Wire,
    /// For messages that do not fit a slot.
    method: Method,
}

impl<'a> Floor<'a> {
    /// A channel for messages of `size` bytes, and for short answers.
    pub fn new(wire: &'a mut Wire, size: usize, pulls: bool) -> Self {
        let method = match size.next_power_of_two() {
            _ if size <= INLINE => Method::Slot,
            stride @ ..=PIECE => Method::Buffer { stride, mask: (POOL / stride).min(128) - 1 },
            _ if pulls => Method::Pulled,
            _ => Method::Pipelined,
        };
        Self { wire, method }
    }

    pub fn method(&self) -> &'static str {
        match self.method {
            Method::Slot => "slot",
            Method::Buffer { .. } => "buffer",
            Method::Pipelined => "pipelined",
            Method::Pulled => "receiver-copies",
        }
    }

    /// Where the message with this count lies, if it is one for a slot or a single buffer.
    #[inline(always)]
    fn place(&self, half: &Half, count: u64, len: usize) -> Option<*mut u8> {
        match self.method {
            _ if len <= INLINE => Some(half.slots[count as usize % SLOTS].payload.get().cast()),
            Method::Buffer { stride, mask } if len <= stride => {
                Some(in_pool(half, (count as usize & mask) * stride))
            }
            _ => None,
        }
    }

    #[inline(never)]
    fn send_large(&mut self, message: &[u8]) -> Result<()> {
        if self.method == Method::Pulled {
            self.send(&message.as_ptr().expose_provenance().to_ne_bytes())?;
            return self.recv(&mut []);
        }
        let Wire { shared: Shared { own, other }, filled, .. } = self.wire;
        for piece in message.chunks(PIECE) {
            while filled.wrapping_sub(other.drained.get()) >= PIECES {}
            // SAFETY: the buffer holds a piece, and the other process has drained it.
            unsafe { copy(piece.as_ptr(), pipeline(own, *filled), piece.len()) };
            *filled = filled.wrapping_add(1);
            own.filled.set(*filled);
        }
        Ok(())
    }

    #[inline(never)]
    fn recv_large(&mut self, buffer: &mut [u8]) -> Result<()> {
        if self.method == Method::Pulled {
            let mut address = [0; size_of::<usize>()];
            self.recv(&mut address)?;
            pull(self.wire.other, usize::from_ne_bytes(address), buffer)
                .context("cannot read the other process's memory")?;
            return self.send(&[]);
        }
        let Wire { shared: Shared { own, other }, drained, .. } = self.wire;
        for piece in buffer.chunks_mut(PIECE) {
            while other.filled.get() == *drained {}
            // SAFETY: the buffer holds a piece, and is left alone until it counts as drained.
            unsafe { copy(pipeline(other, *drained), piece.as_mut_ptr(), piece.len()) };
            *drained = drained.wrapping_add(1);
            own.drained.set(*drained);
        }
        Ok(())
    }
}

impl Pipe for Floor<'_> {
    #[inline(always)]
    fn send(&mut self, message: &[u8]) -> Result<()> {
        let (own, count) = (self.wire.shared.own, self.wire.sent);
        let Some(to) = self.place(own, count, message.len()) else {
            return self.send_large(message);
        };
        // SAFETY: the place is long enough, and its last message has been answered.
        unsafe { copy(message.as_ptr(), to, message.len()) };
        own.slots[count as usize % SLOTS].stamp.store(count + 1, Release);
        self.wire.sent = count + 1;
        Ok(())
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        let (other, count) = (self.wire.shared.other, self.wire.received);
        let Some(from) = self.place(other, count, buffer.len()) else {
            return self.recv_large(buffer);
        };
        while other.slots[count as usize % SLOTS].stamp.load(Acquire) != count + 1 {}
        // SAFETY: the place is long enough, and is left alone until this message is answered.
        unsafe { copy(from, buffer.as_mut_ptr(), buffer.len()) };
        self.wire.received = count + 1;
        Ok(())
    }
}

/// The floor for a segment: a slot says when, and the receiver copies from memory of its own.
pub struct LocalCopy<'a>(pub Piped<Floor<'a>>);

impl Channel for LocalCopy<'_> {
    fn send(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.0.pipe.send(&[]))
    }

    fn recv(&mut self, count: usize) -> Result<()> {
        let Piped { pipe, outbox, inbox } = &mut self.0;
        inbox.recv(count, |buffer| {
            pipe.recv(&mut [])?;
            outbox.send(1, |message| {
                buffer.copy_from_slice(message);
                Ok(())
            })
        })
    }

    fn audit(&mut self) -> Result<()> {
        self.0.inbox.audit()
    }
}

#[inline(always)]
fn in_pool(half: &Half, offset: usize) -> *mut u8 {
    half.pool.get().cast::<u8>().wrapping_add(offset)
}

fn pipeline(half: &Half, count: u32) -> *mut u8 {
    in_pool(half, (count % PIECES) as usize * PIECE)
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

fn pull(process: libc::pid_t, from: usize, to: &mut [u8]) -> io::Result<()> {
    let local = libc::iovec { iov_base: to.as_mut_ptr().cast(), iov_len: to.len() };
    let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(from), ..local };
    // SAFETY: the kernel writes only to `to`.
    match unsafe { libc::process_vm_readv(process, &local, 1, &remote, 1, 0) } {
        ..0 => Err(io::Error::last_os_error()),
        copied if copied as usize == to.len() => Ok(()),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
