//! The calls of a shared endpoint other than receives, as futures.

#![allow(unsafe_code)]

use transom_core::link::out_of_line;

use super::hub::Hub;
use super::state::{Attempt, State, Want};
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::transport::port::Port;
use crate::{Completion, Endpoint, Error, Event, OpId, PeerId, SetupError, Spans, To, WindowError};

/// How often a call looks for what no notice tells of.
const RETRY: u64 = 10 * MILLISECOND;

impl State {
    /// Posts an operation whose completion a call will take.
    pub(super) fn post<E>(
        &mut self,
        post: impl FnOnce(&mut Endpoint) -> Result<OpId, E>,
    ) -> Result<OpId, E> {
        self.lend(post).inspect(|&op| _ = self.awaited.insert(op, None))
    }

    /// Fails with [`Error::UnknownOperation`] if the operation has succeeded silently.
    pub(super) fn take_completion(&mut self, op: OpId) -> Attempt<Result<Completion, Error>> {
        self.collect();
        if !self.driver().engine.is_over(op) {
            return Err(Want::Completion(op));
        }
        Ok(self.awaited.remove(&op).flatten().ok_or(Error::UnknownOperation))
    }

    /// Cancels an operation if it can, and drops its completion either way.
    pub(super) fn abandon(&mut self, op: OpId) {
        match self.awaited.remove(&op) {
            Some(Some(done)) => self.discard(done),
            _ => {
                self.abandoned.insert(op);
                self.endpoint.cancel(op);
            }
        }
        self.note_change();
    }

    #[inline(always)]
    pub(super) fn send_at_once(&mut self, to: To, message: &[u8]) -> bool {
        self.keep_house();
        let sent = match self.has_waiters() {
            true => out_of_line(|| {
                self.corked(to.peer(), |it| it.driver().engine.send_at_once(to, message))
            }),
            false => self.driver().engine.send_at_once(to, message),
        };
        self.endpoint.prefetch_slots(to.peer());
        // No doorbell leads from an endpoint to itself.
        if self.driver().local.is_loopback(to.peer()) {
            self.note_change();
        }
        sent
    }

    /// Rings a peer at most once for all that `send` publishes, and only once the lock is free. The
    /// peer may take this CPU at once, and every other call would then wait for the lock.
    #[inline]
    pub fn corked<T>(&mut self, peer: PeerId, send: impl FnOnce(&mut Self) -> T) -> T {
        let corks = self.driver().engine.cork(peer, Port::may_cork);
        let sent = send(self);
        if corks && let Some(port) = self.endpoint.driver.engine.uncork(peer) {
            self.woken.extend(port.medium.ring_later());
        }
        sent
    }

    /// See [`Endpoint::try_send`]. After a refusal, [`Want::Room`] says when to try again.
    #[inline]
    pub fn try_send(&mut self, peer: PeerId, message: &[u8]) -> Result<(), Error> {
        if self.driver().engine.send_at_once(peer.into(), message) {
            self.endpoint.prefetch_slots(peer);
            return Ok(());
        }
        self.driver().engine.try_send(peer.into(), message).inspect_err(|_| self.note_change())
    }

    /// Queues an empty message, and drops its completion.
    pub fn send_empty(&mut self, to: impl Into<To>) -> Result<OpId, Error> {
        let op = self.lend(|endpoint| endpoint.post_send(to, Vec::new()))?;
        self.abandoned.insert(op);
        Ok(op)
    }

    /// Ends once such a message has left, or never will.
    pub fn await_sent(&mut self, op: OpId) -> Attempt<()> {
        self.collect();
        self.driver().engine.is_over(op).then_some(()).ok_or(Want::Completion(op))
    }

    /// The next `Joined`, `Rejected` or `Missed`. All departures are dropped.
    pub fn arrival(&mut self) -> Attempt<Event> {
        let notices = &mut self.driver().notices;
        while notices.departure().is_some() {}
        notices.arrival().ok_or(Want::Notice(notices.count(), NEVER))
    }

    /// The peers that have a session, or may have left messages.
    pub fn known_peers(&mut self) -> Vec<PeerId> {
        self.driver().registry.peers().collect()
    }

    /// Why a peer will send no more, once all its untagged messages have been received.
    pub fn ending(&mut self, peer: PeerId) -> Option<Error> {
        self.driver().engine.stored(&peer.into()).err()
    }

    /// In nanoseconds.
    pub fn linger(&mut self) -> u64 {
        clock::nanos(self.driver().config.linger)
    }

    pub fn unbind(&mut self) {
        self.driver().unbind();
        self.note_change();
    }

    fn soon(&mut self, deadline: u64) -> Want {
        Want::Notice(self.driver().notices.count(), deadline.min(clock::now() + RETRY))
    }
}

/// Ends an operation whose call is dropped.
struct Finishing<'a> {
    hub: &'a Hub,
    op: Option<OpId>,
    borrows: bool,
}

impl Drop for Finishing<'_> {
    fn drop(&mut self) {
        if let Some(op) = self.op.filter(|_| self.hub.maker.is_here()) {
            let mut state = self.hub.lock();
            if self.borrows {
                state.endpoint.abort(op);
            }
            state.abandon(op);
        }
    }
}

/// Stops collecting the reason for a link's failure.
struct Calling<'a>(&'a Hub, Option<PeerId>);

impl Drop for Calling<'_> {
    fn drop(&mut self) {
        self.1.inspect(|peer| _ = self.0.lock().driver().local.awaited.remove(peer));
    }
}

fn sent(done: Result<Completion, Error>) -> Result<(), Error> {
    match done {
        Err(Error::UnknownOperation) => Ok(()),
        done => done?.result.map(drop),
    }
}

impl Hub {
    /// Waits for an operation from [`State::post`]. If it `borrows` its buffers, dropping the future
    /// frees them at once.
    pub(super) fn finish(
        &self,
        op: OpId,
        borrows: bool,
    ) -> impl Future<Output = Result<Completion, Error>> {
        let mut finishing = Finishing { hub: self, op: Some(op), borrows };
        self.until(move |state| {
            let finishing = &mut finishing;
            state.take_completion(op).inspect(|_| finishing.op = None)
        })
    }

    pub async fn submit<E: Into<Error>>(
        &self,
        post: impl FnOnce(&mut Endpoint) -> Result<OpId, E>,
    ) -> Result<Completion, Error> {
        let op = self.lock().post(post).map_err(E::into)?;
        self.finish(op, false).await
    }

    /// Sends a copy of `message` if it cannot go at once.
    #[cfg(feature = "tokio")]
    #[inline]
    pub async fn send(&self, to: To, message: &[u8]) -> Result<(), Error> {
        if self.lock().send_at_once(to, message) {
            return Ok(());
        }
        let copy = message.to_vec();
        sent(self.submit(|endpoint| endpoint.post_send(to, copy)).await)
    }

    /// Sends a message that could not go at once.
    pub(super) fn send_in_place(&self, to: To, message: &[u8], deadline: u64) -> Result<(), Error> {
        let mut passed = None;
        let op = self.lock().post(|endpoint| {
            // SAFETY: `finish_by` ends the send, also in a panic.
            let posted = endpoint.driver.post_send(to, unsafe { Spans::one(message) }, false);
            posted.map(|(op, segment)| (passed = segment, op).1)
        })?;
        sent(self.finish_by(op, deadline))
    }

    pub async fn flush(&self, peer: PeerId) -> Result<(), Error> {
        sent(self.submit(|endpoint| endpoint.post_flush(peer)).await)
    }

    pub async fn next_event(&self) -> Result<Event, Error> {
        self.until(|state| state.take_event().map(Ok).ok_or(Want::Event)).await
    }

    /// `timeout` takes the place of the configured one.
    pub async fn connect(&self, name: &str, timeout: Option<u64>) -> Result<PeerId, SetupError> {
        let usual = clock::nanos(self.lock().driver().config.connect_timeout);
        let deadline = clock::now().saturating_add(timeout.unwrap_or(usual));
        let mut calling = Calling(self, None);
        let mut attempt = |state: &mut State| {
            let late = clock::now() >= deadline;
            let peer = match calling.1.map_or_else(|| state.dial(name), Ok) {
                Err(SetupError::Absent(name)) if state.driver().gives_up_on(&name) => {
                    return Ok(Err(SetupError::Absent(name)));
                }
                Err(
                    SetupError::Absent(_)
                    | SetupError::Busy(_)
                    | SetupError::Window(WindowError::NoAnswer(_)),
                ) if !late => return Err(state.soon(deadline)),
                Err(error) => return Ok(Err(error)),
                Ok(peer) => *calling.1.insert(peer),
            };
            match state.driver().answer(peer) {
                Some(answer) => Ok(answer),
                None if !late => {
                    // Another call for the same link may have given up, and taken this away.
                    state.driver().local.awaited.entry(peer).or_default();
                    Err(state.soon(deadline))
                }
                None => {
                    state.driver().give_up(peer);
                    state.note_change();
                    Ok(Err(SetupError::Busy(name.into())))
                }
            }
        };
        self.until(|state| attempt(state).map(Ok::<_, Error>))
            .await
            .unwrap_or_else(|error| Err(SetupError::Os { doing: "connect", error: error.into() }))
    }

    /// The part of closing that may take long. Returns the deadline for the rest.
    pub(super) async fn linger(&self) -> u64 {
        let deadline = {
            let mut state = self.lock();
            state.unbind();
            state.driver().release_dropped();
            clock::after(state.driver().config.linger)
        };
        let flushed = |state: &mut State| match state.driver().is_flushed() {
            false if clock::now() < deadline => Err(state.soon(deadline)),
            _ => Ok(Ok::<_, Error>(())),
        };
        let _ = self.until(flushed).await;
        deadline
    }
}

impl State {
    fn dial(&mut self, name: &str) -> Result<PeerId, SetupError> {
        let begun = self.endpoint.start_connect(name);
        self.note_change();
        begun.inspect(|&peer| _ = self.driver().local.awaited.entry(peer).or_default())
    }
}
