//! Futexes: words in shared memory on which one process sleeps and another wakes it.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustix::io::{Errno, Result};
use rustix::thread::futex::{self, ClockId, Flags, Timespec, Wait, WaitFlags, WaitvFlags};

use super::mapping::Mapping;

/// The most words in one wait, besides a private one. Each makes the wake-up slower, and from about
/// twice as many on, epoll is as fast.
pub(crate) const MOST: usize = 8;

/// A word of a mapping, which may be read-only.
#[derive(Clone)]
pub(crate) struct Word(Arc<Mapping>, usize);

impl Word {
    pub fn new(mapping: Arc<Mapping>, at: usize) -> Self {
        assert!(at.is_multiple_of(4) && at + 4 <= mapping.len());
        Self(mapping, at)
    }

    fn get(&self) -> &AtomicU32 {
        // SAFETY: `new` has checked its place, and only the kernel gets the reference, to read it.
        unsafe { self.0.base().add(self.1).cast().as_ref() }
    }

    /// Wakes the process that waits on it, and never blocks. Returns whether the kernel took the call.
    pub fn wake(&self) -> bool {
        futex::wake(self.get(), Flags::empty(), 1).is_ok()
    }
}

/// Wakes the thread that waits on a word of this process's own.
pub(crate) fn wake_private(word: &AtomicU32) {
    let _ = futex::wake(word, Flags::PRIVATE, 1);
}

/// Words to wait on, each with the value that it was seen to hold.
#[derive(Default)]
pub(crate) struct Words {
    all: [Option<(Word, u32)>; MOST],
    len: usize,
}

impl Words {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, word: Word, seen: u32) {
        self.all[self.len] = Some((word, seen));
        self.len += 1;
    }

    /// Sleeps while each word holds its value, and the `private` one 0. Returns `false` at the
    /// deadline. A signal ends the wait early. More than one word needs Linux 5.16.
    pub fn wait(&self, private: Option<&AtomicU32>, deadline: u64) -> Result<bool> {
        let deadline: Timespec = Duration::from_nanos(deadline).try_into().or(Err(Errno::INVAL))?;
        let result = match (&self.all, private) {
            ([Some((word, seen)), None, ..], None) => {
                let any = u32::MAX.try_into().expect("it is not 0");
                futex::wait_bitset(word.get(), Flags::empty(), *seen, Some(&deadline), any)
            }
            (all, _) => {
                let shared = all.iter().flatten().map(|(word, seen)| (word.get(), *seen, false));
                let words = shared.chain(private.map(|word| (word, 0, true)));
                let (mut waits, mut len) = ([Wait::new(); MOST + 1], 0);
                for ((word, seen, is_private), wait) in words.zip(&mut waits) {
                    (wait.uaddr.ptr, wait.val) = (word.as_ptr().cast(), seen.into());
                    wait.flags = WaitFlags::SIZE_U32;
                    wait.flags.set(WaitFlags::PRIVATE, is_private);
                    len += 1;
                }
                let (flags, clock) = (WaitvFlags::empty(), ClockId::Monotonic);
                futex::waitv(&waits[..len], flags, Some(&deadline), clock).map(drop)
            }
        };
        match result {
            Ok(()) | Err(Errno::AGAIN | Errno::INTR) => Ok(true),
            Err(Errno::TIMEDOUT) => Ok(false),
            Err(errno) => Err(errno),
        }
    }
}
