//! The floor: what the hardware takes for the same copies with no matching, credit or wake-up.
//!
//! Nothing here checks for a free slot. The traffic never has more than a ring's worth under way.

#![allow(unsafe_code)]
// The floor is the plainest loop, with none of what a link does while it waits.
#![allow(clippy::missing_spin_loop)]

use std::cell::UnsafeCell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::{Context, Result};

use crate::figure::WINDOW;
use crate::memory::Counter;
use crate::pipe::Pipe;
use crate::team::{MAX_RANKS, Shared};
use crate::traffic::{Boxed, Part};

const SLOTS: usize = 256;
const INLINE: usize = 120;
/// The pipeline's buffers. A message that fits one has one to itself.
const PIECE: usize = 16 << 10;
const PIECES: u32 = 16;

/// How a message moves that is too long for a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// Into the pool and out again. Of a long one, one piece is filled while another is drained.
    TwoCopies,
    /// By one `process_vm_readv`.
    Kernel,
    /// It lies in the sender's pool already, and the receiver copies it from there.
    Segment,
}

impl Method {
    pub fn name(self, size: usize) -> &'static str {
        match (self, size) {
            (Self::Segment, _) => "memcpy",
            (_, ..=INLINE) => "slot",
            (Self::Kernel, _) => "receiver-copies",
            (_, ..=PIECE) => "buffer",
            _ => "pipelined",
        }
    }

    /// In any situation, the floor has one link between two processes and nothing else to do.
    pub fn open<'a>(self, part: &Part<'a>) -> Result<Boxed<'a>> {
        if part.figure.is_collective() {
            return Ok(part.through(Rings::new(part)?));
        }
        let (team, mut part) = (part.team, part.clone());
        let (own, other) = (team.rank, 1 - team.rank);
        let pool = (WINDOW * PIECE).max(2 * part.figure.size * usize::from(self == Self::Segment));
        // SAFETY: a lane is atomics and cells of bytes.
        let memory = unsafe { team.share::<Lane>(pool) }?;
        let pools = [own, other].map(|rank| memory.pages(rank));
        if self == Self::Segment {
            assert!(part.outbox.span() <= pool);
            // SAFETY: the subject has the memory, which this method uses for nothing else.
            part.outbox = unsafe { part.outbox.moved(pools[0], Arc::new(())) };
        }
        // SAFETY: the floor keeps the memory for as long as the references.
        let [own, other] =
            [own, other].map(|rank| unsafe { &*std::ptr::from_ref(memory.of(rank)) });
        Ok(part.through(Floor {
            own,
            other,
            pools,
            _memory: memory,
            method: self,
            process: team.swap(std::process::id().into()) as _,
            short: if self == Self::TwoCopies { PIECE } else { INLINE },
            sent: 0,
            received: 0,
            filled: 0,
            drained: 0,
        }))
    }
}

#[repr(C, align(128))]
struct Slot {
    stamp: AtomicU64,
    payload: UnsafeCell<[u8; INLINE]>,
}

/// What one process writes, beside its pool.
#[repr(C)]
struct Lane {
    slots: [Slot; SLOTS],
    /// Pieces that it has put in its pool, and taken from the other's.
    filled: Counter,
    drained: Counter,
}

struct Floor {
    own: &'static Lane,
    other: &'static Lane,
    pools: [*mut u8; 2],
    _memory: Shared<Lane>,
    method: Method,
    process: libc::pid_t,
    /// The longest message that a slot's stamp publishes.
    short: usize,
    sent: u64,
    received: u64,
    filled: u32,
    drained: u32,
}

/// Where the message with this count lies, if a slot's stamp publishes it.
#[inline(always)]
fn place(slot: &Slot, pool: *mut u8, count: u64, len: usize) -> *mut u8 {
    match len {
        ..=INLINE => slot.payload.get().cast(),
        _ => pool.wrapping_add(count as usize % WINDOW * len.next_multiple_of(128)),
    }
}

fn piece(pool: *mut u8, count: u32) -> *mut u8 {
    pool.wrapping_add((count % PIECES) as usize * PIECE)
}

impl Floor {
    #[inline(never)]
    fn send_long(&mut self, message: &[u8]) -> Result<()> {
        if self.method != Method::TwoCopies {
            self.send(0, &message.as_ptr().expose_provenance().to_ne_bytes())?;
            return self.recv(&mut []);
        }
        for bytes in message.chunks(PIECE) {
            while self.filled.wrapping_sub(self.other.drained.get()) >= PIECES {}
            // SAFETY: the buffer holds a piece, and the other process has drained it.
            unsafe { copy(bytes.as_ptr(), piece(self.pools[0], self.filled), bytes.len()) };
            self.filled = self.filled.wrapping_add(1);
            self.own.filled.set(self.filled);
        }
        Ok(())
    }

    #[inline(never)]
    fn recv_long(&mut self, buffer: &mut [u8]) -> Result<()> {
        if self.method != Method::TwoCopies {
            let mut address = [0; size_of::<usize>()];
            self.recv(&mut address)?;
            if self.method == Method::Kernel {
                pull(self.process, usize::from_ne_bytes(address), buffer)
                    .context("cannot read the other process's memory")?;
            } else {
                // SAFETY: the message starts the pool, and is left alone until the answer below.
                unsafe { copy(self.pools[1], buffer.as_mut_ptr(), buffer.len()) };
            }
            return self.send(0, &[]);
        }
        for bytes in buffer.chunks_mut(PIECE) {
            while self.other.filled.get() == self.drained {}
            // SAFETY: the buffer holds a piece, and is left alone until it counts as drained.
            unsafe { copy(piece(self.pools[1], self.drained), bytes.as_mut_ptr(), bytes.len()) };
            self.drained = self.drained.wrapping_add(1);
            self.own.drained.set(self.drained);
        }
        Ok(())
    }
}

impl Pipe for Floor {
    #[inline(always)]
    fn send(&mut self, _: usize, message: &[u8]) -> Result<()> {
        let (count, len) = (self.sent, message.len());
        if len > self.short {
            return self.send_long(message);
        }
        let slot = &self.own.slots[count as usize % SLOTS];
        // SAFETY: the place is long enough, and its last message has been answered.
        unsafe { copy(message.as_ptr(), place(slot, self.pools[0], count, len), len) };
        slot.stamp.store(count + 1, Release);
        self.sent = count + 1;
        Ok(())
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        let (count, len) = (self.received, buffer.len());
        if len > self.short {
            return self.recv_long(buffer);
        }
        let slot = &self.other.slots[count as usize % SLOTS];
        while slot.stamp.load(Acquire) != count + 1 {}
        // SAFETY: the place is long enough, and is left alone until this message is answered.
        unsafe { copy(place(slot, self.pools[1], count, len), buffer.as_mut_ptr(), len) };
        self.received = count + 1;
        Ok(())
    }
}

/// The floor among many processes: a ring for each direction of each link, polled in turn.
struct Rings {
    memory: Shared<[[Slot; SLOTS]; MAX_RANKS]>,
    rank: usize,
    /// Each link's other rank, and how many messages it has been sent and has sent.
    links: Vec<(usize, u64, u64)>,
    turn: usize,
}

impl Rings {
    fn new(Part { team, figure, .. }: &Part) -> Result<Self> {
        let (rank, all) = (team.rank, figure.links(team.cpus.len()));
        let links = all.iter().filter(|ends| ends.contains(&rank));
        let links = links.map(|[a, b]| (a + b - rank, 0, 0)).collect();
        // SAFETY: slots are atomics and cells of bytes.
        Ok(Self { memory: unsafe { team.share(0) }?, rank, links, turn: 0 })
    }
}

impl Pipe for Rings {
    #[inline(always)]
    fn send(&mut self, link: usize, message: &[u8]) -> Result<()> {
        let (other, sent, _) = &mut self.links[link];
        let slot = &self.memory.of(self.rank)[*other][*sent as usize % SLOTS];
        // SAFETY: the slot's last message has been received.
        unsafe { (&mut *slot.payload.get())[..message.len()].copy_from_slice(message) };
        *sent += 1;
        slot.stamp.store(*sent, Release);
        Ok(())
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        loop {
            let (other, _, received) = &mut self.links[self.turn];
            let slot = &self.memory.of(*other)[self.rank][*received as usize % SLOTS];
            if slot.stamp.load(Acquire) == *received + 1 {
                // SAFETY: the slot is left alone until its ring has gone round.
                buffer.copy_from_slice(unsafe { &(&*slot.payload.get())[..buffer.len()] });
                *received += 1;
                return Ok(());
            }
            self.turn = if self.turn + 1 == self.links.len() { 0 } else { self.turn + 1 };
        }
    }
}

/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise. With a constant length, the copy is one move and not a call.
    unsafe {
        if len == 8 {
            to.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned());
        } else {
            from.copy_to_nonoverlapping(to, len);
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
