//! One link's copies. What the device has no room for, or leaves undone, the CPU does.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use transom_core::memory::copy;
use transom_core::transfer::{Copying, Job, Ticket};

use super::queue::{InFlight, Outcome, Queue};
use crate::sys::mapping::Mapping;

/// The CPU has made a shorter copy before the device could have answered.
pub(crate) const SHORTEST: usize = 8 << 10;
/// A longer copy is cut into several descriptors, which the device's engines run side by side.
const PIECE: usize = 256 << 10;
/// Tells these tickets from those of a port's other engines.
const MARK: u32 = 1 << 31;

struct Piece {
    ticket: Ticket,
    in_flight: InFlight,
    from: *const u8,
    to: *mut u8,
    len: usize,
    /// The end that is in shared memory.
    mapping: Arc<Mapping>,
}

// SAFETY: the bytes belong to an operation, which moves with the endpoint.
unsafe impl Send for Piece {}

pub(crate) struct Copier {
    queue: Arc<Mutex<Queue>>,
    pieces: Vec<Piece>,
    last_ticket: u32,
    /// The descriptors that were submitted, those that met a page fault, and the times that there was no room.
    submitted: u64,
    faults: u64,
    refusals: u64,
}

fn lock(queue: &Mutex<Queue>) -> MutexGuard<'_, Queue> {
    queue.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A job's source and target, unless it reaches beyond the mapping.
fn ends(job: Job, len: usize, mapping: &Mapping) -> Option<(*const u8, *mut u8)> {
    let at = |offset: usize| {
        (offset.checked_add(len)? <= mapping.len())
            .then(|| mapping.base().as_ptr().wrapping_add(offset))
    };
    match job {
        Job::Write { from, to } => Some((from, at(to)?)),
        Job::Read { from, to } => Some((at(from)?, to)),
        Job::Shared { from, to, .. } => Some((at(from.try_into().ok()?)?, to)),
        _ => None,
    }
}

impl Copier {
    /// Fails with the reason why there is no work queue.
    pub fn new() -> Result<Self, String> {
        let queue = Queue::get()?;
        Ok(Self { queue, pieces: Vec::new(), last_ticket: 0, submitted: 0, faults: 0, refusals: 0 })
    }

    pub fn owns(Ticket(number): Ticket) -> bool {
        number & MARK != 0
    }

    /// Begins a job whose offset is one in `mapping`.
    ///
    /// # Safety
    /// Its buffer has `len` bytes, and is this copy's alone until that has ended. A job that writes to the
    /// mapping may do so.
    pub unsafe fn start(&mut self, job: Job, len: usize, mapping: &Arc<Mapping>) -> Copying {
        let Some((from, to)) = ends(job, len, mapping) else { return Copying::Declined };
        self.last_ticket = self.last_ticket.wrapping_add(1);
        let (ticket, mut queue, mut done) = (Ticket(MARK | self.last_ticket), lock(&self.queue), 0);
        while done < len {
            let (from, to) = (from.wrapping_add(done), to.wrapping_add(done));
            let piece = (len - done).min(PIECE).min(queue.found.max_transfer);
            // SAFETY: the caller vouches for the bytes, and `poll` sees each descriptor's outcome.
            let Some(in_flight) = (unsafe { queue.submit(from, to, piece) }) else {
                self.refusals += 1;
                drop(queue);
                if done == 0 {
                    return Copying::Declined;
                }
                // SAFETY: the caller vouches for the bytes, and no descriptor has these.
                unsafe { copy(from, to, len - done) };
                break;
            };
            self.pieces.push(Piece {
                ticket,
                in_flight,
                from,
                to,
                len: piece,
                mapping: mapping.clone(),
            });
            (done, self.submitted) = (done + piece, self.submitted + 1);
        }
        Copying::Running(ticket)
    }

    /// A copy is done only once each of its descriptors has ended.
    pub fn poll(&mut self, ticket: Ticket) -> Copying {
        let (mut index, mut state) = (0, Copying::Done);
        while let Some(ahead) = self.pieces[index..].iter().position(|piece| piece.ticket == ticket)
        {
            index += ahead;
            let Piece { in_flight, from, to, len, mapping, .. } = self.pieces.remove(index);
            let outcome = lock(&self.queue).outcome(in_flight);
            let done = match outcome {
                Err(in_flight) => {
                    self.pieces.insert(index, Piece { ticket, in_flight, from, to, len, mapping });
                    (index, state) = (index + 1, Copying::Running(ticket));
                    continue;
                }
                Ok(Outcome::Done) => continue,
                Ok(Outcome::Faulted(done)) => {
                    self.faults += 1;
                    done.min(len)
                }
                Ok(Outcome::Failed) => 0,
            };
            // SAFETY: the copy has not ended, and the device has let go of these bytes.
            unsafe { copy(from.add(done), to.add(done), len - done) };
        }
        state
    }

    /// Waits for a copy. A user program cannot stop a descriptor, and the device must not write to a
    /// buffer that has gone back to its owner.
    pub fn finish(&mut self, ticket: Ticket) {
        while self.poll(ticket) != Copying::Done {
            std::thread::yield_now();
        }
    }
}

impl Drop for Copier {
    fn drop(&mut self) {
        while let Some(piece) = self.pieces.first() {
            self.finish(piece.ticket);
        }
    }
}

impl fmt::Display for Copier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (queue, Self { submitted, faults, refusals, .. }) = (lock(&self.queue), self);
        match &queue.failure {
            Some(why) => write!(f, "off: {why}"),
            None => {
                let name = &queue.found.name;
                write!(
                    f,
                    "on: {name}, {submitted} descriptors, {faults} page faults, {refusals} times full"
                )
            }
        }
    }
}
