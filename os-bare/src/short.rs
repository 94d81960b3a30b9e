//! Blocking calls on a short link.

#![allow(unsafe_code)]

use transom_core::layout::Capabilities;

use crate::memory::{Device, Kind};
use crate::{Builder, Doorbell, PlainError, Polling, Port, SetupError, ShortSteps, Step};

type Core<const BUFFERS: usize, K, D> = ShortSteps<Port<BUFFERS, K, D>>;

/// Untagged messages of one slot or buffer, to and from one peer, in the least code and memory.
///
/// It is a [`Plain`](crate::Plain) link that refuses longer messages, either way, with
/// [`PlainError::TooLong`]. With large slots and no buffers, it is smaller still.
pub struct Short<const BUFFERS: usize, K: Kind = Device, D: Doorbell = Polling> {
    core: Core<BUFFERS, K, D>,
}

impl<const BUFFERS: usize, K: Kind, D: Doorbell> Builder<BUFFERS, K, D> {
    /// Makes a short link. It touches the window only once it is used.
    #[inline(always)]
    pub fn short(self) -> Result<Short<BUFFERS, K, D>, SetupError> {
        self.check()?;
        // SAFETY: it has been checked.
        Ok(Short { core: ShortSteps::new(unsafe { self.link(Capabilities::empty()) }?) })
    }
}

impl<const BUFFERS: usize, K: Kind, D: Doorbell> Short<BUFFERS, K, D> {
    /// Sends a message, once there is room for it.
    #[inline]
    pub fn send(&mut self, message: &[u8]) -> Result<(), PlainError> {
        self.send_until(message, |_| false)
    }

    /// Receives the next message, and returns its length.
    #[inline]
    pub fn recv(&mut self, buffer: &mut [u8]) -> Result<usize, PlainError> {
        self.recv_until(buffer, |_| false)
    }

    /// [`send`](Self::send), which gives up once `expired` says so, with nothing sent. That is asked
    /// before each step and after each interrupt.
    #[inline]
    pub fn send_until(
        &mut self,
        message: &[u8],
        expired: impl FnMut(&mut ShortSteps<Port<BUFFERS, K, D>>) -> bool,
    ) -> Result<(), PlainError> {
        self.block(|core| core.send(message), expired)
    }

    /// [`recv`](Self::recv), which gives up as [`send_until`](Self::send_until) does.
    #[inline]
    pub fn recv_until(
        &mut self,
        buffer: &mut [u8],
        expired: impl FnMut(&mut ShortSteps<Port<BUFFERS, K, D>>) -> bool,
    ) -> Result<usize, PlainError> {
        self.block(|core| core.recv(buffer), expired)
    }

    /// The calls that never wait: single steps, the heartbeat and closing.
    #[inline]
    pub fn steps(&mut self) -> &mut ShortSteps<Port<BUFFERS, K, D>> {
        &mut self.core
    }

    #[inline(always)]
    fn block<T>(
        &mut self,
        mut step: impl FnMut(&mut Core<BUFFERS, K, D>) -> Step<T>,
        mut expired: impl FnMut(&mut Core<BUFFERS, K, D>) -> bool,
    ) -> Result<T, PlainError> {
        loop {
            let last = expired(&mut self.core);
            match step(&mut self.core) {
                Step::Done(result) => return result,
                _ if last => return Err(PlainError::TimedOut),
                Step::Again => {}
                Step::Wait => self.core.port_mut().doorbell.wait(),
            }
        }
    }
}
