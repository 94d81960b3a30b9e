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

use super::engine::CopyEngine;
use super::pull::{Pull, Pulled};
use super::sar;
use super::spans::Spans;
use crate::link::{Extent, Link, LinkError, Port};

/// The most that is pulled before another look for the frames of a sender that has only paused.
const PIECE: usize = 64 << 10;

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
        link: &mut Link<P>,
        fragment: Extent,
        to: &mut Spans,
    ) -> Result<bool, LinkError> {
        link.read_next();
        self.sar.take_from(link, fragment, to)?;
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
        let (frames, len) = (link.front_count(), self.sar.left().end as usize);
        if link.has_frame()
            || !link.port_mut().routes().is_some_and(|it| it.is_stalled(frames, len))
        {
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
