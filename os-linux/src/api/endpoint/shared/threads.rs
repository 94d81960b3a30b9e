//! The handle for threads.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use transom_core::link::out_of_line;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::hub::Hub;
use super::receive::{Begun, Destination};
use super::state::{Runner, State};
use super::waiting::after;
use crate::api::endpoint::values::{copying, whole};
use crate::sys::clock;
use crate::{
    Completion, Endpoint, Error, Event, Filter, Message, OpId, PeerId, SetupError, To, Viewed,
};

/// An endpoint for many threads: one may send while others sleep in receives. Clones are cheap, and
/// the endpoint closes with the last.
///
/// There is no background thread. One of the threads that wait makes progress for all.
///
/// ```
/// use transom_linux::{Endpoint, SharedEndpoint};
///
/// let endpoint = SharedEndpoint::new(Endpoint::new()?);
/// let peer = endpoint.with(Endpoint::loopback)?;
/// let receiver = endpoint.clone();
/// let waiting = std::thread::spawn(move || receiver.recv_vec(peer, 100));
/// endpoint.send(peer, b"hello")?;
/// assert_eq!(waiting.join().unwrap()?.0, b"hello");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct SharedEndpoint {
    pub(crate) hub: Arc<Hub>,
    timeout: Option<u64>,
}

impl SharedEndpoint {
    /// Takes an endpoint over, with its peers and operations.
    pub fn new(endpoint: Endpoint) -> Self {
        Self { hub: Hub::new(endpoint, Runner::Nobody).into(), timeout: None }
    }

    /// A handle whose calls each wait for this long at most. See [`Timed`](crate::Timed).
    pub fn within(&self, timeout: Duration) -> Self {
        Self { hub: self.hub.clone(), timeout: Some(clock::nanos(timeout)) }
    }

    fn run<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.hub.block_on(self.timeout, call).unwrap_or(Err(Error::TimedOut))
    }

    /// Gives the endpoint to `call`, for all that does not wait: settings, handlers, keys, loans,
    /// views, facts about peers. Every other thread is held up meanwhile.
    ///
    /// Neither `call` nor a handler may use a handle of this endpoint, which would deadlock. Take
    /// events with [`next_event`](Self::next_event), never here. Putting another endpoint in its
    /// place aborts the process.
    pub fn with<T>(&self, call: impl FnOnce(&mut Endpoint) -> T) -> T {
        self.hub.with(call)
    }

    /// See [`Endpoint::connect`].
    pub fn connect(&self, name: &str) -> Result<PeerId, SetupError> {
        let answer = self.hub.block_on(None, self.hub.connect(name, self.timeout));
        answer.expect("there is no deadline")
    }

    /// See [`Endpoint::send`].
    #[inline(always)]
    pub fn send(&self, to: impl Into<To>, message: &[u8]) -> Result<(), Error> {
        let to = to.into();
        if self.hub.lock().send_at_once(to, message) {
            return Ok(());
        }
        out_of_line(move || self.hub.send_in_place(to, message, after(self.timeout)))
    }

    /// See [`Endpoint::recv`].
    #[inline]
    pub fn recv(&self, buffer: &mut [u8]) -> Result<Message, Error> {
        self.recv_from(Filter::UNTAGGED, buffer)
    }

    /// See [`Endpoint::recv_from`]. Where several threads wait for the same message, any may get it.
    /// For a view, use [`recv_view`](Self::recv_view).
    ///
    /// Unless the filter names a peer, a message above the eager limit comes by way of a vector, so
    /// that a sender who stalls holds up no other. [`recv_vec`](Self::recv_vec) spares it that copy.
    #[inline(always)]
    pub fn recv_from(
        &self,
        filter: impl Into<Filter>,
        buffer: &mut [u8],
    ) -> Result<Message, Error> {
        let (filter, mut state) = (copying(filter)?, self.hub.lock());
        state.keep_house();
        if let Some(result) = state.recv_next(filter, buffer) {
            return result;
        }
        drop(state);
        out_of_line(move || self.recv_waiting(filter, buffer).map(Message::into_parts))
            .map(Message::from_parts)
    }

    fn recv_waiting(&self, filter: Filter, buffer: &mut [u8]) -> Result<Message, Error> {
        let deadline = after(self.timeout);
        // SAFETY: `finish_by` ends the receive, also in a panic.
        let begin = |state: &mut State| unsafe { state.receive_in_place(filter, buffer) };
        match self.hub.block_until(deadline, begin).ok_or(Error::TimedOut)?? {
            Begun::Done(message) => Ok(message),
            Begun::Posted(op) => self.hub.finish_by(op, deadline)?.result,
        }
    }

    /// See [`Endpoint::recv_vec`].
    pub fn recv_vec(
        &self,
        filter: impl Into<Filter>,
        limit: usize,
    ) -> Result<(Vec<u8>, Message), Error> {
        let (filter, mut bytes) = (copying(filter)?, Vec::new());
        let receive =
            |state: &mut State| state.receive(filter, &mut Destination::Vec(&mut bytes, limit));
        let message = self.hub.block(self.timeout, receive).ok_or(Error::TimedOut)??;
        Ok((bytes, message))
    }

    /// See [`Endpoint::recv_view`].
    pub fn recv_view(&self, filter: impl Into<Filter>, limit: usize) -> Result<Viewed, Error> {
        let filter = filter.into();
        let receive = |state: &mut State| state.receive_view(filter, limit);
        self.hub.block(self.timeout, receive).ok_or(Error::TimedOut)?
    }

    /// See [`Endpoint::send_value`].
    pub fn send_value<T: IntoBytes + Immutable + ?Sized>(
        &self,
        to: impl Into<To>,
        value: &T,
    ) -> Result<(), Error> {
        self.send(to, value.as_bytes())
    }

    /// See [`Endpoint::recv_value`].
    pub fn recv_value<T: FromBytes + IntoBytes>(
        &self,
        filter: impl Into<Filter>,
    ) -> Result<(T, Message), Error> {
        let mut value = T::new_zeroed();
        let message = self.recv_from(filter, value.as_mut_bytes())?;
        whole(value, message)
    }

    /// Posts any operation, such as a write, a read, an atomic or the send of a loan or a segment,
    /// and waits for its completion. One that succeeds silently gives [`Error::UnknownOperation`].
    /// If the time runs out, the operation is cancelled or else goes on unseen.
    ///
    /// ```
    /// use transom_linux::{Endpoint, Rights, SharedEndpoint};
    ///
    /// let endpoint = SharedEndpoint::new(Endpoint::new()?);
    /// let peer = endpoint.with(Endpoint::loopback)?;
    /// let key = endpoint.with(|it| it.register(b"abcdef".to_vec(), Rights::READ, None))?;
    /// let read = endpoint.submit(|it| it.post_read(peer.at(key, 2), vec![0; 3]))?;
    /// read.result?;
    /// assert_eq!(read.buffer, b"cde");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn submit<E: Into<Error>>(
        &self,
        post: impl FnOnce(&mut Endpoint) -> Result<OpId, E>,
    ) -> Result<Completion, Error> {
        self.run(self.hub.submit(post))
    }

    /// See [`Endpoint::flush`].
    pub fn flush(&self, peer: PeerId) -> Result<(), Error> {
        self.run(self.hub.flush(peer))
    }

    /// Waits for the next event, other than a completion that a call waits for.
    pub fn next_event(&self) -> Result<Event, Error> {
        self.run(self.hub.next_event())
    }

    /// Ends a peer's session, and drops all its messages that have not been received.
    pub fn forget(&self, peer: PeerId) {
        self.hub.lock().forget(peer);
    }

    /// See [`Endpoint::close`]. From then on, every call that would wait fails with
    /// [`Error::Cancelled`], in all threads.
    pub fn close(&self) -> Result<(), Error> {
        let deadline = self.hub.block_on(None, self.hub.linger());
        self.hub.lock().close(deadline.expect("there is no deadline"))
    }
}

impl std::fmt::Debug for SharedEndpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SharedEndpoint").finish_non_exhaustive()
    }
}
