//! SAR for a message that could be pulled, where SAR has proved faster.
//!
//! A pull takes one copy by the kernel and nothing from the sender. SAR takes two plain copies at
//! once, but stops whenever the sender does. So while no frame comes, the receiver pulls
//! from the end of the message, and is done when the two meet.
//!
//! ```text
//!   | by SAR -->       to come       <-- pulled |
//! ```

#![allow(unsafe_code)]

use super::pull::{Pull, Pulled};
use super::{Choice, CopyEngine, Spans, sar};
use crate::link::{Extent, Link, LinkError, Port};

/// Shorter messages are always pulled.
const SHORTEST: usize = 16 << 10;
/// Each power of two from there to 16 MiB has a choice of its own.
const CLASSES: usize = 11;
/// How many nanoseconds the sender may be silent before the receiver starts to pull.
const PATIENCE: u64 = 10_000;
/// The most that is pulled before another look for the frames of a sender that has only paused.
const PIECE: usize = 64 << 10;

/// What one link has measured of pulls against SAR.
#[derive(Debug)]
pub struct Routes {
    clock: fn() -> u64,
    choices: [Choice; CLASSES],
    /// When the transfer at the front got there.
    started: u64,
    /// The count of the peer's frames, and since when it has stood still.
    silent: (u32, Option<u64>),
}

impl Routes {
    /// Routes that are timed by `clock`, in nanoseconds from any fixed point.
    pub const fn new(clock: fn() -> u64) -> Self {
        // A pull leaves the sender free, so it wins a tie.
        Self { clock, choices: [Choice::new(1, [8, 1024]); CLASSES], started: 0, silent: (0, None) }
    }

    fn choice(&mut self, len: usize) -> Option<&mut Choice> {
        let class = (len / SHORTEST).checked_ilog2()? as usize;
        self.choices.get_mut(class.min(CLASSES - 1))
    }

    /// Whether a message that is `first` in line, or else behind others, should come by SAR.
    pub(crate) fn pick(&mut self, len: usize, first: bool) -> bool {
        if first {
            (self.started, self.silent.1) = ((self.clock)(), None);
        }
        self.choice(len).is_some_and(Choice::pick)
    }

    pub(crate) fn arrived(&mut self, len: usize, by_sar: bool) {
        let now = (self.clock)();
        let took = now.saturating_sub(core::mem::replace(&mut self.started, now));
        if let Some(choice) = self.choice(len) {
            choice.note(by_sar, took, len);
        }
    }

    fn is_stalled(&mut self, frames: u32) -> bool {
        if self.silent.0 != frames {
            self.silent = (frames, None);
            return false;
        }
        let now = (self.clock)();
        now.saturating_sub(*self.silent.1.get_or_insert(now)) >= PATIENCE
    }
}

/// A receive by SAR that can also pull.
#[derive(Debug)]
pub struct Fallback {
    pub sar: sar::Receiver,
    pull: Pull,
    /// Everything from here on has been pulled.
    end: usize,
}

impl Fallback {
    pub fn new(pull: Pull, len: usize) -> Self {
        Self { sar: sar::Receiver::new(0..len as u64), pull, end: len }
    }

    fn front(&self) -> usize {
        self.sar.left().start as usize
    }

    /// Whether the message is whole with this fragment.
    pub fn ends_with(&self, fragment: Extent) -> bool {
        fragment.len >= self.end - self.front()
    }

    /// Copies a fragment. Returns whether the message is whole.
    pub fn take<P: Port>(
        &mut self,
        link: &Link<P>,
        fragment: Extent,
        to: &mut Spans,
    ) -> Result<bool, LinkError> {
        link.read_next();
        self.sar.take(&link.regions().peer, fragment, to)?;
        Ok(self.front() >= self.end)
    }

    /// Pulls a piece if the sender is silent. After `Declined`, all the rest comes by SAR.
    ///
    /// # Safety
    /// As for [`Pull::step`].
    pub unsafe fn step<P: Port + CopyEngine>(
        &mut self,
        link: &mut Link<P>,
        to: &mut Spans,
        revocations: u32,
    ) -> Pulled {
        let frames = link.front_count();
        if link.has_frame() || !link.port_mut().routes().is_some_and(|it| it.is_stalled(frames)) {
            return Pulled::Busy;
        }
        let start = self.end.saturating_sub(PIECE).max(self.front());
        self.pull.aim(start..self.end);
        loop {
            // SAFETY: the caller vouches for `to`.
            match unsafe { self.pull.step(link, to, revocations) } {
                // The piece spans several buffers of a list.
                Pulled::Busy if !self.pull.is_running() => {}
                Pulled::Busy => {
                    self.pull.stop(link.port_mut());
                    return Pulled::Declined(start..self.end);
                }
                Pulled::Done if start > self.front() => {
                    self.end = start;
                    return Pulled::Busy;
                }
                ended => return ended,
            }
        }
    }
}
