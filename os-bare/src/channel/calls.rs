//! The calls on channels that wait, blocking and async.

use core::future::poll_fn;
use core::task::Poll;

use transom_patterns::channel::Bookmark;

use super::budget::Call;
use super::{Channels, Client, Error};
use crate::Doorbell;
use crate::lock::Lock;
use crate::port::AnyPort;

/// Takes steps until one has the result.
#[inline(always)]
fn finish<T>(mut step: impl FnMut() -> Result<Option<T>, Error>) -> Result<T, Error> {
    loop {
        if let Some(result) = step()? {
            return Ok(result);
        }
    }
}

/// A message on its way out, piece by piece. One that is left half-way is taken back.
struct Sending<'a, 's, P: AnyPort, L: Lock> {
    channels: &'a Channels<'s, P, L>,
    client: Client,
    /// How many bytes have gone, until all have.
    done: usize,
}

impl<P: AnyPort, L: Lock> Sending<'_, '_, P, L> {
    /// Sends one frame, and says if that was the last.
    fn step(&mut self, message: &[u8]) -> Result<Option<()>, Error> {
        let rest = message.get(self.done..).unwrap_or_default();
        let len = self.channels.try_write(self.client, rest, true)?;
        self.done = if len == rest.len() { 0 } else { self.done + len };
        Ok((len == rest.len()).then_some(()))
    }
}

impl<P: AnyPort, L: Lock> Drop for Sending<'_, '_, P, L> {
    fn drop(&mut self) {
        if self.done != 0 {
            let _ = self.channels.change(|server| server.cancel(self.client));
        }
    }
}

/// A message on its way in. One that is left half-way leaves a bookmark, from which the next goes on.
struct Receiving<'a, 's, P: AnyPort, L: Lock> {
    channels: &'a Channels<'s, P, L>,
    client: Client,
    buffer: &'a mut [u8],
    start: Bookmark,
    /// How many bytes have come, until all have.
    done: usize,
}

impl<'a, 's, P: AnyPort, L: Lock> Receiving<'a, 's, P, L> {
    fn new(channels: &'a Channels<'s, P, L>, client: Client, buffer: &'a mut [u8]) -> Self {
        let start = channels.with(|state| state.server.bookmark(client).ok().copied());
        let start = start.flatten().unwrap_or(Bookmark::NONE);
        Self { channels, client, buffer, start, done: start.len }
    }

    /// Reads one piece, and gives the message's length if that was the last.
    fn step(&mut self) -> Result<Option<usize>, Error> {
        let (mut excess, room) =
            ([0; 32], self.buffer.get_mut(self.done..).filter(|it| !it.is_empty()));
        let piece = self.channels.try_read(self.client, room.unwrap_or(&mut excess))?;
        self.done = self.done.saturating_add(piece.len);
        match piece.is_last.then(|| core::mem::take(&mut self.done)) {
            Some(_) if !self.start.is_in(self.buffer) => Err(Error::BufferChanged),
            Some(len) if len > self.buffer.len() => Err(Error::Truncated { len }),
            len => Ok(len),
        }
    }
}

impl<P: AnyPort, L: Lock> Drop for Receiving<'_, '_, P, L> {
    fn drop(&mut self) {
        if self.done != 0 {
            let bookmark = self.start.moved_to(self.done, self.buffer);
            self.channels.with(|state| state.server.bookmark(self.client).map(|it| *it = bookmark));
        }
    }
}

impl<P: AnyPort, L: Lock> Channels<'_, P, L> {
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
                Err(Error::WouldBlock) => self.doorbell.spin_once(),
                result => return result,
            }
        }
    }

    /// [`wait_until`](Self::wait_until) for a task, and without a deadline.
    pub fn wait_async<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, Error>,
    ) -> impl Future<Output = Result<T, Error>> {
        self.step_async(Call::Wait, move || attempt().map(Some))
    }

    fn step_async<T>(
        &self,
        call: Call,
        mut step: impl FnMut() -> Result<Option<T>, Error>,
    ) -> impl Future<Output = Result<T, Error>> {
        poll_fn(move |context| {
            self.doorbell.listen(context.waker());
            let result = finish(|| {
                if self.with(|it| it.budget.must_yield(call)) == Some(true) {
                    context.waker().wake_by_ref();
                    return Err(Error::WouldBlock);
                }
                step().inspect(|_| _ = self.with(|it| it.budget.spend(call)))
            });
            match result {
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

    /// [`send`](Self::send), which gives up once `expired` says so. The client then gets none of the
    /// message, and the conversation goes on.
    #[inline]
    pub fn send_until(
        &self,
        client: Client,
        message: &[u8],
        expired: impl FnMut() -> bool,
    ) -> Result<(), Error> {
        let mut sending = Sending { channels: self, client, done: 0 };
        self.wait_until(|| finish(|| sending.step(message)), expired)
    }

    /// [`recv`](Self::recv), which gives up once `expired` says so, and loses nothing.
    ///
    /// `buffer` may then have the start of a message, and this client's next receive goes on behind it.
    /// So give that the same buffer, unchanged, or it fails with [`Error::BufferChanged`].
    #[inline]
    pub fn recv_until(
        &self,
        client: Client,
        buffer: &mut [u8],
        expired: impl FnMut() -> bool,
    ) -> Result<usize, Error> {
        let mut receiving = Receiving::new(self, client, buffer);
        self.wait_until(|| finish(|| receiving.step()), expired)
    }

    /// [`accept`](Self::accept) for a task.
    pub fn accept_async(&self, channel: usize) -> impl Future<Output = Result<Client, Error>> {
        self.step_async(Call::Accept, move || self.try_accept(channel).map(Some))
    }

    /// [`send`](Self::send) for a task. Dropping the future acts as [a deadline](Self::send_until) does.
    pub fn send_async(
        &self,
        client: Client,
        message: &[u8],
    ) -> impl Future<Output = Result<(), Error>> {
        let mut sending = Sending { channels: self, client, done: 0 };
        self.step_async(Call::on(client, Call::Send), move || sending.step(message))
    }

    /// [`recv`](Self::recv) for a task. Dropping the future acts as [a deadline](Self::recv_until) does.
    pub async fn recv_async(&self, client: Client, buffer: &mut [u8]) -> Result<usize, Error> {
        let mut receiving = Receiving::new(self, client, buffer);
        self.step_async(Call::on(client, Call::Receive), || receiving.step()).await
    }
}
