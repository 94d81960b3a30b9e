//! A client's state: its calls, and the link to its present server.

use std::time::Duration;

use transom_linux::{Credentials, SetupError};
use transom_patterns::call::{CallId, Calls, Slot};

use super::terms::{self, MAX_CALLS, MAX_CLIENTS, UNANSWERED};
use crate::error::{Error, Result};
use crate::flow::{Draft, Incoming, Inlet, Outlet, Raw, Shape};
use crate::link::{Kind, Link, Maker, Party, Settings, Waiter, after, block, now};

type Outcome = Result<Raw>;

/// The two flows to one server. The outlet is never used for another, since a server that has
/// gone may still hold requests.
struct Connection {
    outlet: Outlet,
    replies: Incoming,
    /// Why calls fail, once the link has ended and its last reply has been taken.
    end: Option<Error>,
    refusal: Option<Error>,
    /// Whether the last link to the same process broke off. The sockets of a dying process close one
    /// by one, so this one may lead to a listener that is about to go.
    is_doubted: bool,
}

impl Connection {
    /// Who its server was, if that has gone without a word.
    fn broke_off(&self) -> Option<Credentials> {
        let has_died = self.replies.inlet.as_ref().is_some_and(|inlet| !inlet.reader.is_closed());
        has_died.then_some(self.replies.link.credentials)
    }

    /// A server that is doubted gets no request before its offer has shown that it lives.
    fn has_server(&self) -> bool {
        !self.is_doubted || self.replies.inlet.is_some()
    }

    fn find_room(&mut self) -> bool {
        self.has_server() && self.outlet.find_room(|_| {})
    }
}

/// Replies that are still held must not keep the link open.
impl Drop for Connection {
    fn drop(&mut self) {
        self.replies.link.hang_up();
    }
}

pub(super) struct Caller {
    connection: Option<Connection>,
    pub calls: Calls<Outcome, Box<[Slot<Outcome>]>>,
    pub draft: Draft,
    /// What is left of the timeout of the draft's call.
    timeout: Duration,
    /// Whether a request has found no room, or no server.
    wants_room: bool,
    pub waiter: Waiter,
    pub settings: Settings,
    maker: Maker,
}

impl Drop for Caller {
    /// A forked child must not release the replies that wait for its parent.
    fn drop(&mut self) {
        if !self.maker.is_here() {
            std::mem::forget(std::mem::replace(&mut self.calls, Calls::new(Box::default())));
        }
    }
}

impl Caller {
    pub fn new(settings: Settings) -> Result<Self> {
        Ok(Self {
            connection: None,
            calls: Calls::new((0..MAX_CALLS).map(|_| Slot::default()).collect()),
            draft: Draft::new(),
            timeout: Duration::ZERO,
            wants_room: false,
            waiter: Waiter::new(settings.waiting)?,
            settings,
            maker: Maker::new(),
        })
    }

    pub fn shape(&self) -> Shape {
        Shape::without_header(self.settings.types[0].size())
    }

    #[cold]
    fn connect(&mut self) -> Result<()> {
        self.draft = Draft::new();
        let dying = self.connection.take().and_then(|former| former.broke_off());
        let Self { settings, .. } = &*self;
        let link = Link::connect(terms::address(settings), &settings.admission)?.pop();
        let link = link.transpose()?.filter(|link| !link.is_orphaned()).ok_or(Error::WouldBlock)?;
        let is_doubted = dying == Some(link.credentials);
        let replies = Incoming::new(link, &mut self.waiter)?;
        let (types, limits) = (&self.settings.types, terms::limits(&self.settings));
        let outlet = Outlet::for_link(&replies.link, types, self.shape(), limits)?;
        self.connection =
            Some(Connection { outlet, replies, end: None, refusal: None, is_doubted });
        Ok(())
    }

    #[inline(never)]
    fn serve(&mut self) {
        let Self { connection, waiter, settings, .. } = self;
        let ready = waiter.ready();
        let Some(Connection { replies, refusal, .. }) = connection else { return };
        if !ready.has_link(&replies.link, replies.token) {
            return;
        }
        let result = replies.serve(waiter, |link, (packet, files)| match packet.kind {
            Kind::OFFER if packet.lossless != 0 => {
                settings.matches(packet.types())?;
                // It takes any length, since a reply that says "unanswered" has none.
                Inlet::new(link, (packet, files), Shape::without_header(0), MAX_CALLS as u32)
            }
            Kind::REFUSAL if packet.is_for_types() => {
                settings.matches(packet.types()).and(Err(SetupError::Refused.into()))
            }
            Kind::REFUSAL => Err(packet.refused("clients", MAX_CLIENTS)),
            _ => Err(SetupError::Handshake("it made no offer").into()),
        });
        if replies.has_ended && refusal.is_none() {
            *refusal = result.err();
        }
    }

    /// Takes the next reply, and ends its call if that is still open.
    #[inline(always)]
    fn take_reply(&mut self) -> bool {
        let Some(reply) = self.connection.as_mut().and_then(|it| it.replies.take()) else {
            return false;
        };
        let (id, size) =
            (CallId::from_bits(reply.label & !UNANSWERED), self.settings.types[1].size());
        let outcome = match reply.len {
            _ if reply.label & UNANSWERED != 0 => Err(Error::Unanswered),
            len if size != 0 && len != size => Err(Error::WrongLength { len, size }),
            _ => Ok(reply),
        };
        self.calls.answer(id, outcome);
        true
    }

    /// Takes replies until `is_done`. If they run out first, it ends the calls that get none.
    #[inline(always)]
    pub fn progress(&mut self, is_done: impl Fn(&mut Self) -> bool) {
        if self.waiter.is_due() {
            self.serve();
        }
        // The ring holds no more, unless the server makes them up.
        for _ in 0..=2 * MAX_CALLS {
            if is_done(self) {
                return;
            } else if !self.take_reply() && !self.needs_another_look() {
                break;
            }
        }
        if self.waiter.is_near(self.calls.deadline()) {
            self.calls.expire(now(), || Err(Error::TimedOut));
        }
    }

    /// After a look that has found no reply.
    #[inline(always)]
    fn needs_another_look(&mut self) -> bool {
        let is_well = |it: &Connection| {
            let is_open = it.replies.inlet.as_ref().is_some_and(|inlet| !inlet.reader.is_closed());
            it.end.is_some() || is_open && !it.replies.has_ended && !it.replies.awaits_socket()
        };
        !self.connection.as_ref().is_none_or(is_well) && self.look_after_link()
    }

    #[cold]
    fn look_after_link(&mut self) -> bool {
        self.serve();
        let Some(connection) = &mut self.connection else { return false };
        if connection.replies.is_over() {
            let end = connection.end.insert(connection.refusal.take().unwrap_or(Error::ServerGone));
            self.calls.fail_all(|| Err(end.clone()));
            connection.replies.link.hang_up();
        }
        connection.replies.has_news() && !connection.replies.awaits_socket()
    }

    /// Whether a request can leave now, to a server that is not known to have gone.
    #[inline(always)]
    fn has_room(&self) -> bool {
        self.connection.as_ref().is_some_and(|Connection { outlet, replies, .. }| {
            let is_open = replies.inlet.as_ref().is_some_and(|inlet| !inlet.reader.is_closed());
            is_open && !replies.has_ended && outlet.writer.has_room()
        })
    }

    #[inline(never)]
    fn find_room(&mut self) -> Result<()> {
        // A server takes no request while too many of its replies wait.
        self.progress(|_| false);
        self.wants_room = true;
        if self.connection.as_ref().is_none_or(|it| it.end.is_some()) {
            self.connect()?;
        }
        self.wants_room = !self.connection.as_mut().is_some_and(Connection::find_room);
        if self.wants_room { Err(Error::WouldBlock) } else { Ok(()) }
    }

    /// Waits for a server and for room, and returns what is left of the timeout.
    #[inline(always)]
    pub fn ready(&mut self, timeout: Duration) -> Result<Duration> {
        if self.calls.next_id().is_none() {
            return Err(Error::TooManyCalls(MAX_CALLS));
        } else if self.waiter.is_due() {
            self.serve();
        }
        if self.has_room() { Ok(timeout) } else { self.wait_for_room(timeout) }
    }

    #[inline(never)]
    fn wait_for_room(&mut self, timeout: Duration) -> Result<Duration> {
        let start = now();
        let result = block(self, timeout, Self::find_room);
        // Only a caller that has not waited here goes on to sleep for it.
        self.wants_room &= timeout.is_zero();
        match result {
            Ok(()) => Ok(timeout.saturating_sub(Duration::from_nanos(now() - start))),
            Err(Error::WouldBlock | Error::TimedOut)
                if !self.connection.as_ref().is_some_and(Connection::has_server) =>
            {
                Err(Error::Absent(self.settings.name.as_str().into()))
            }
            Err(error) => Err(error),
        }
    }

    /// Lends the draft, just after [`ready`](Self::ready).
    #[inline(always)]
    pub fn lend(&mut self, len: usize, timeout: Duration) -> Result<()> {
        let outlet = &mut self.connection.as_mut().ok_or(Error::ServerGone)?.outlet;
        outlet.lend_to_link(&mut self.draft, len)?;
        self.timeout = timeout;
        Ok(())
    }

    /// Sends the draft, which is lent.
    #[inline(always)]
    pub fn send(&mut self) -> CallId {
        let (id, connection) = (self.calls.next_id().zip(self.connection.as_mut()))
            .expect("a loan has a free call and a connection");
        connection.outlet.publish(&mut self.draft, id.to_bits(), |_| {});
        self.calls.begin(after(self.timeout));
        if let Some(end) = &connection.end {
            self.calls.answer(id, Err(end.clone()));
        }
        id
    }
}

impl Party for Caller {
    fn waiter(&mut self) -> &mut Waiter {
        &mut self.waiter
    }

    #[inline(always)]
    fn has_news(&self) -> bool {
        self.wants_room || self.connection.as_ref().is_some_and(|it| it.replies.has_news())
    }

    fn prepare_to_sleep(&mut self) -> bool {
        self.serve();
        let (mut is_idle, mut was_polling) = (true, false);
        match self.connection.as_mut().filter(|it| it.end.is_none()) {
            Some(it) => {
                is_idle = it.replies.prepare_to_sleep(&mut was_polling) && !it.replies.has_ended;
                if self.wants_room {
                    was_polling |= it.outlet.writer.prepare_to_sleep();
                    self.wants_room = !it.find_room();
                    is_idle &= self.wants_room;
                }
            }
            None if std::mem::take(&mut self.wants_room) => self.waiter.retry(),
            None => {}
        }
        self.waiter.wake_by(self.calls.deadline());
        self.waiter.arm(was_polling);
        is_idle
    }
}
