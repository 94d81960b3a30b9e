//! Blocking calls on a plain or a short link, and async ones on a plain link.

#![allow(unsafe_code)]

use core::future::poll_fn;
use core::task::Poll;

use transom_core::layout::Capabilities;

use crate::memory::{Device, Kind};
use crate::{Builder, Doorbell, PlainError, Polling, Port, SetupError, ShortSteps, Step, Steps};

type Core<const BUFFERS: usize, K, D> = Steps<Port<BUFFERS, K, D>>;

/// Defines a link with blocking calls over these steps, and the builder's method that makes it.
/// `aborts` give up a send and a receive that have begun.
macro_rules! blocking_link {
    ($(#[$doc:meta])* $name:ident($steps:ident), $make:ident, aborts: $send:expr, $recv:expr) => {
        $(#[$doc])*
        pub struct $name<const BUFFERS: usize, K: Kind = Device, D: Doorbell = Polling> {
            core: $steps<Port<BUFFERS, K, D>>,
        }

        impl<const BUFFERS: usize, K: Kind, D: Doorbell> Builder<BUFFERS, K, D> {
            #[doc = concat!("Makes a ", stringify!($make), " link. It touches the window only once it is used.")]
            #[inline(always)]
            pub fn $make(self) -> Result<$name<BUFFERS, K, D>, SetupError> {
                self.check()?;
                // SAFETY: it has been checked.
                Ok($name { core: $steps::new(unsafe { self.link(Capabilities::empty()) }?) })
            }
        }

        impl<const BUFFERS: usize, K: Kind, D: Doorbell> $name<BUFFERS, K, D> {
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

            /// [`send`](Self::send), which gives up once `expired` says so. That is asked before each
            /// step and after each interrupt, so it is also the place to keep a heartbeat or follow a close.
            #[inline]
            pub fn send_until(
                &mut self,
                message: &[u8],
                expired: impl FnMut(&mut $steps<Port<BUFFERS, K, D>>) -> bool,
            ) -> Result<(), PlainError> {
                self.block(|core| core.send(message), expired, $send)
            }

            /// [`recv`](Self::recv), which gives up as [`send_until`](Self::send_until) does.
            #[inline]
            pub fn recv_until(
                &mut self,
                buffer: &mut [u8],
                expired: impl FnMut(&mut $steps<Port<BUFFERS, K, D>>) -> bool,
            ) -> Result<usize, PlainError> {
                self.block(|core| core.recv(buffer), expired, $recv)
            }

            /// The calls that never wait: single steps, the heartbeat and closing.
            #[inline]
            pub fn steps(&mut self) -> &mut $steps<Port<BUFFERS, K, D>> {
                &mut self.core
            }

            #[inline(always)]
            fn block<T>(
                &mut self,
                mut step: impl FnMut(&mut $steps<Port<BUFFERS, K, D>>) -> Step<T>,
                mut expired: impl FnMut(&mut $steps<Port<BUFFERS, K, D>>) -> bool,
                abort: impl FnOnce(&mut $steps<Port<BUFFERS, K, D>>),
            ) -> Result<T, PlainError> {
                loop {
                    let last = expired(&mut self.core);
                    match step(&mut self.core) {
                        Step::Done(result) => {
                            return result.inspect_err(|e| log!(warn, "failed: {}", e));
                        }
                        _ if last => break,
                        Step::Again => {}
                        Step::Wait => self.core.port_mut().doorbell.wait(),
                    }
                }
                abort(&mut self.core);
                Err(PlainError::TimedOut)
            }
        }
    };
}

blocking_link! {
    /// Untagged messages of any length, to and from one peer, in the least code and memory.
    ///
    /// Bytes move only inside a call, so the async calls borrow their buffers too. A call waits for the
    /// peer to join, and a message of more than a frame is sent once the peer has taken it. When a
    /// session ends, one call fails with [`PlainError::Link`], and the next joins the new session.
    Plain(Steps), plain, aborts: Steps::abort_send, Steps::abort_recv
}

blocking_link! {
    /// Untagged messages of one slot or buffer, to and from one peer, in less code and memory still.
    ///
    /// It is a [`Plain`] link that refuses longer messages, either way, with [`PlainError::TooLong`].
    /// So a call that gives up has moved nothing. With large slots and no buffers, it is smallest.
    Short(ShortSteps), short, aborts: |_| (), |_| ()
}

impl<const BUFFERS: usize, K: Kind, D: Doorbell> Plain<BUFFERS, K, D> {
    /// [`send`](Self::send) for a task. Dropping the future gives the message up.
    pub fn send_async(&mut self, message: &[u8]) -> impl Future<Output = Result<(), PlainError>> {
        self.drive(move |core| core.send(message), Core::abort_send)
    }

    /// [`recv`](Self::recv) for a task. Dropping the future gives up a message that has begun.
    pub fn recv_async(
        &mut self,
        buffer: &mut [u8],
    ) -> impl Future<Output = Result<usize, PlainError>> {
        self.drive(move |core| core.recv(buffer), Core::abort_recv)
    }

    fn drive<T>(
        &mut self,
        mut step: impl FnMut(&mut Core<BUFFERS, K, D>) -> Step<T>,
        abort: fn(&mut Core<BUFFERS, K, D>),
    ) -> impl Future<Output = Result<T, PlainError>> {
        /// Aborting does nothing once the operation is over.
        struct Guard<'a, C>(&'a mut C, fn(&mut C));

        impl<C> Drop for Guard<'_, C> {
            fn drop(&mut self) {
                self.1(self.0);
            }
        }

        let mut guard = Guard(&mut self.core, abort);
        poll_fn(move |context| {
            // Naming the whole guard moves all of it into the future.
            let guard = &mut guard;
            let core = &mut *guard.0;
            core.port_mut().doorbell.listen(context.waker());
            match step(core) {
                Step::Done(result) => return Poll::Ready(result),
                Step::Again => context.waker().wake_by_ref(),
                Step::Wait => {}
            }
            Poll::Pending
        })
    }
}
