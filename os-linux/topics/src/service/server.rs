//! The side that answers.

use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use transom_linux::SetupError;
use zerocopy::IntoBytes;

use super::request::{Replies, Request};
use super::terms::{self, MAX_CALLS, MAX_CLIENTS};
use crate::error::{Error, Result};
use crate::flow::{Incoming, Inlet, Outlet, Shape};
use crate::link::{Kind, LISTENER, Listener, Packet, Party, Refusal, Settings, Waiter, block};
use crate::types::Payload;

/// Takes the requests of all clients of a [`Service`](crate::Service), in turn.
///
/// Dropping it fails their open calls. A request that it has not taken when its client goes is dropped.
pub struct Server<Q: ?Sized = [u8], R: ?Sized = [u8]> {
    inner: Inner,
    types: PhantomData<fn(&Q, &R)>,
}

struct Caller {
    requests: Incoming,
    /// `None` until its offer has come.
    replies: Option<Arc<Replies>>,
}

struct Inner {
    /// Dropped first, or a client that has heard of the end could connect to this server again.
    listener: Listener,
    callers: Vec<Caller>,
    turn: usize,
    waiter: Waiter,
    settings: Settings,
}

impl Caller {
    /// Whatever goes wrong is the client's to report.
    fn serve(&mut self, waiter: &mut Waiter, settings: &Settings) {
        let _ = self.requests.serve(waiter, |link, (offer, files)| {
            let refuse =
                |why: Packet| _ = link.send(why.with_types(&settings.types).as_bytes(), &[]);
            if offer.kind != Kind::OFFER || offer.lossless == 0 {
                return Err(SetupError::Handshake("it made no offer").into());
            }
            settings
                .matches(offer.types())
                .inspect_err(|_| refuse(Packet::refusal(Refusal::Types)))?;
            let [request, reply] =
                settings.types.each_ref().map(|it| Shape::without_header(it.size()));
            let open = || {
                let inlet = Inlet::new(link, (offer, files), request, MAX_CALLS as u32)?;
                Ok((
                    inlet,
                    Outlet::for_link(link, &settings.types, reply, terms::limits(settings))?,
                ))
            };
            let (inlet, outlet) =
                open().inspect_err(|_: &Error| refuse(Packet::new(Kind::REFUSAL)))?;
            self.replies = Some(Replies::new(outlet, link.credentials).into());
            Ok(inlet)
        });
    }
}

/// Requests that are still held must not keep the link open.
impl Drop for Caller {
    fn drop(&mut self) {
        if let Some(replies) = self.replies.as_ref().filter(|_| self.requests.link.maker.is_here())
        {
            replies.close();
        }
        self.requests.link.hang_up();
    }
}

impl Inner {
    /// Returns whether all callers have been taken.
    fn accept(&mut self) -> Result<bool> {
        for _ in 0..MAX_CLIENTS {
            match self.listener.accept(&self.settings.admission)? {
                None => return Ok(true),
                Some(None) => {}
                Some(Some(link)) if self.callers.len() >= MAX_CLIENTS => {
                    let _ = link.send(Packet::refusal(Refusal::Full).as_bytes(), &[]);
                }
                Some(Some(link)) => {
                    let requests = Incoming::new(link, &mut self.waiter)?;
                    let mut caller = Caller { requests, replies: None };
                    caller.serve(&mut self.waiter, &self.settings);
                    self.callers.extend(Some(caller).filter(|it| !it.requests.has_ended));
                }
            }
        }
        Ok(false)
    }

    #[inline(never)]
    fn serve(&mut self) {
        let ready = self.waiter.ready();
        self.callers.retain_mut(|caller| {
            if ready.has_link(&caller.requests.link, caller.requests.token) {
                caller.serve(&mut self.waiter, &self.settings);
            }
            !caller.requests.has_ended
        });
        // Clients lose nothing in the backlog while descriptors are lacking.
        if ready.has(LISTENER) && !matches!(self.accept(), Ok(true)) {
            self.waiter.retry();
        }
    }

    #[inline(always)]
    fn take<Q: Payload + ?Sized, R: Payload + ?Sized>(&mut self) -> Result<Request<Q, R>> {
        if self.waiter.is_due() || self.callers.iter().all(|it| it.replies.is_none()) {
            self.serve();
        }
        for _ in 0..self.callers.len() {
            let index = if self.turn < self.callers.len() { self.turn } else { 0 };
            self.turn = index + 1;
            let caller = &mut self.callers[index];
            if !caller.requests.has_news()
                || !caller.replies.as_ref().is_some_and(|it| it.has_room())
            {
                continue;
            }
            let request = caller.requests.take().or_else(|| {
                std::hint::cold_path();
                caller.serve(&mut self.waiter, &self.settings);
                caller.requests.take()
            });
            if let (Some(request), Some(replies)) = (request, &caller.replies) {
                return Ok(Request::new(request, replies.clone()));
            }
        }
        Err(Error::WouldBlock)
    }
}

impl Party for Inner {
    fn waiter(&mut self) -> &mut Waiter {
        &mut self.waiter
    }

    #[inline(always)]
    fn has_news(&self) -> bool {
        self.callers.len() > 8 || self.callers.iter().any(|caller| caller.requests.has_news())
    }

    fn prepare_to_sleep(&mut self) -> bool {
        self.serve();
        let (mut is_idle, mut was_polling) = (true, false);
        for Caller { requests, replies } in &mut self.callers {
            let has_request = !requests.prepare_to_sleep(&mut was_polling);
            if let Some(replies) = replies.as_ref().filter(|_| has_request) {
                if !replies.has_room() {
                    was_polling |= replies.outlet().writer.prepare_to_sleep();
                }
                is_idle &= !replies.has_room();
            }
        }
        self.waiter.arm(was_polling);
        is_idle
    }
}

impl<Q: Payload + ?Sized, R: Payload + ?Sized> Server<Q, R> {
    pub(super) fn new(settings: Settings) -> Result<Self> {
        let listener = Listener::bind(terms::address(&settings))?;
        let listener = listener.ok_or_else(|| SetupError::NameTaken(settings.name.clone()))?;
        let waiter = Waiter::new(settings.waiting)?;
        waiter.add_listener(&listener)?;
        let inner = Inner { callers: Vec::new(), turn: 0, waiter, listener, settings };
        Ok(Self { inner, types: PhantomData })
    }

    /// Waits for a request. Nothing that a client does makes it fail.
    #[inline]
    pub fn recv(&mut self) -> Result<Request<Q, R>> {
        self.recv_timeout(Duration::MAX)
    }

    /// As `recv`, or [`Error::WouldBlock`].
    #[inline]
    pub fn try_recv(&mut self) -> Result<Request<Q, R>> {
        self.inner.take()
    }

    /// As `recv`, or [`Error::TimedOut`]. With a timeout of zero, it is [`try_recv`](Self::try_recv).
    #[inline]
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Request<Q, R>> {
        block(&mut self.inner, timeout, Inner::take)
    }

    /// As [`Subscriber::arm`](crate::Subscriber::arm).
    #[must_use = "after `false`, the descriptor may never become readable"]
    pub fn arm(&mut self) -> bool {
        self.inner.arm()
    }
}

/// The descriptor to wait on after [`Server::arm`]. Never read it.
impl<Q: ?Sized, R: ?Sized> AsFd for Server<Q, R> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.waiter.as_fd()
    }
}

impl<Q: ?Sized, R: ?Sized> std::fmt::Debug for Server<Q, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").field("service", &self.inner.settings.name).finish_non_exhaustive()
    }
}
