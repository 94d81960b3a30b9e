//! The calls on channels that wait, blocking and async.

use core::future::poll_fn;
use core::task::Poll;

use super::{Channels, Client, Error};
use crate::Doorbell;
use crate::lock::Lock;
use crate::port::AnyPort;

/// A message on its way, piece by piece. One that is left half-way gives its conversation up, since
/// the next message would be taken for its rest.
struct Transfer<'a, 's, P: AnyPort, L: Lock> {
    channels: &'a Channels<'s, P, L>,
    client: Client,
    /// How many bytes have moved, if it has begun and has not ended.
    done: Option<usize>,
}

impl<P: AnyPort, L: Lock> Transfer<'_, '_, P, L> {
    fn send(&mut self, message: &[u8]) -> Result<(), Error> {
        loop {
            let done = self.done.unwrap_or(0);
            let rest = message.get(done..).unwrap_or_default();
            let len =
                self.channels.try_write(self.client, rest, true).map_err(|it| self.stop(it))?;
            self.done = (len != rest.len()).then_some(done + len);
            if self.done.is_none() {
                return Ok(());
            }
        }
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Result<usize, Error> {
        let mut excess = [0; 32];
        loop {
            let done = self.done.unwrap_or(0);
            let room = buffer.get_mut(done..).filter(|it| !it.is_empty()).unwrap_or(&mut excess);
            let piece = self.channels.try_read(self.client, room).map_err(|it| self.stop(it))?;
            let len = done.saturating_add(piece.len);
            self.done = (!piece.is_last).then_some(len);
            if piece.is_last {
                return if len <= buffer.len() { Ok(len) } else { Err(Error::Truncated { len }) };
            }
        }
    }

    /// A conversation that has ended keeps its reason.
    fn stop(&mut self, error: Error) -> Error {
        self.done = self.done.filter(|_| matches!(error, Error::WouldBlock));
        error
    }
}

impl<P: AnyPort, L: Lock> Drop for Transfer<'_, '_, P, L> {
    fn drop(&mut self) {
        if self.done.is_some() {
            let _ = self.channels.abort(self.client);
        }
    }
}

impl<'s, P: AnyPort, L: Lock> Channels<'s, P, L> {
    fn transfer(&self, client: Client) -> Transfer<'_, 's, P, L> {
        Transfer { channels: self, client, done: None }
    }

    /// Repeats `attempt` while it fails with [`Error::WouldBlock`], and sleeps in between. It gives up
    /// once `expired` says so, which is asked before each attempt.
    ///
    /// `attempt` makes any number of try calls, so one context can wait for many clients.
    #[inline(always)]
    pub fn wait_until<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, Error>,
        mut expired: impl FnMut() -> bool,
    ) -> Result<T, Error> {
        loop {
            let is_last = expired();
            match attempt() {
                Err(Error::WouldBlock) if is_last => return Err(Error::TimedOut),
                Err(Error::WouldBlock) if L::SLEEPS => self.doorbell.wait(),
                Err(Error::WouldBlock) => core::hint::spin_loop(),
                result => return result,
            }
        }
    }

    /// [`wait_until`](Self::wait_until) for a task, and without a deadline.
    pub fn wait_async<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, Error>,
    ) -> impl Future<Output = Result<T, Error>> {
        poll_fn(move |context| {
            self.doorbell.listen(context.waker());
            match attempt() {
                Err(Error::WouldBlock) => Poll::Pending,
                result => Poll::Ready(result),
            }
        })
    }

    /// Waits for the next new client of a channel.
    pub fn accept(&self, channel: usize) -> Result<Client, Error> {
        self.wait_until(|| self.try_accept(channel), || false)
    }

    /// Sends a message of any length. It waits while its client is more than 256 KiB behind.
    pub fn send(&self, client: Client, message: &[u8]) -> Result<(), Error> {
        self.send_until(client, message, || false)
    }

    /// Waits for a client's next message, and returns its length.
    pub fn recv(&self, client: Client, buffer: &mut [u8]) -> Result<usize, Error> {
        self.recv_until(client, buffer, || false)
    }

    /// [`send`](Self::send), which gives up once `expired` says so. In the middle of the message, that
    /// [aborts](Self::abort) the conversation.
    #[inline]
    pub fn send_until(
        &self,
        client: Client,
        message: &[u8],
        expired: impl FnMut() -> bool,
    ) -> Result<(), Error> {
        let mut transfer = self.transfer(client);
        self.wait_until(|| transfer.send(message), expired)
    }

    /// [`recv`](Self::recv), which gives up as [`send_until`](Self::send_until) does.
    #[inline]
    pub fn recv_until(
        &self,
        client: Client,
        buffer: &mut [u8],
        expired: impl FnMut() -> bool,
    ) -> Result<usize, Error> {
        let mut transfer = self.transfer(client);
        self.wait_until(|| transfer.recv(buffer), expired)
    }

    /// [`accept`](Self::accept) for a task.
    pub fn accept_async(&self, channel: usize) -> impl Future<Output = Result<Client, Error>> {
        self.wait_async(move || self.try_accept(channel))
    }

    /// [`send`](Self::send) for a task. Dropping the future in the middle of the message
    /// [aborts](Self::abort) the conversation.
    pub fn send_async(
        &self,
        client: Client,
        message: &[u8],
    ) -> impl Future<Output = Result<(), Error>> {
        let mut transfer = self.transfer(client);
        self.wait_async(move || transfer.send(message))
    }

    /// [`recv`](Self::recv) for a task. Dropping the future acts as for [`send_async`](Self::send_async).
    pub fn recv_async(
        &self,
        client: Client,
        buffer: &mut [u8],
    ) -> impl Future<Output = Result<usize, Error>> {
        let mut transfer = self.transfer(client);
        self.wait_async(move || transfer.recv(buffer))
    }
}
