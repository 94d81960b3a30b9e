//! A fixed window as a peer of an endpoint, session after session.
//!
//! The link lives here during the handshake, and in the endpoint while its session is up. Each
//! session is a new peer. A shim drives it in this order, whenever the doorbell rings:
//!
//! ```text
//!   window.poll(&mut endpoint)      joins, or ends the peer
//!   endpoint.take_ended()           and for this window's peer: window.take_back(..)
//!   window.tick(&mut endpoint, now) with a heartbeat or a close; says how long it may sleep
//! ```

use core::task::Poll;

use super::engine::{Endpoint, Wait};
use crate::endpoint::error::End;
use crate::endpoint::ids::PeerId;
use crate::endpoint::peer::all::Ended;
use crate::endpoint::peer::one::Peer;
use crate::link::{Farewell, Heartbeat, Link, LinkError, Port, Recheck, Session, Unanswered};
use crate::transfer::CopyEngine;

/// What [`Window::poll`] has to tell. The end of a session comes from the endpoint, as for any peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum WindowEvent {
    /// A session is up, and this is its peer.
    Joined(PeerId),
    /// The peer's header cannot be used. The window waits for the peer's next session.
    Refused(LinkError),
    /// A session needed the place of this former peer, whose unreceived messages have been dropped.
    Evicted(PeerId),
}

/// For how many polls a new session waits while none of the last one's messages is received.
const PATIENCE: u8 = u8::MAX;

/// The link and the session of one fixed window.
pub struct Window<P: Port> {
    link: Option<Link<P>>,
    /// Set for as long as the endpoint has the link.
    peer: Option<PeerId>,
    session: Session,
    /// What the peer asked for, until the link is back to do it.
    farewell: Option<Farewell>,
    heartbeat: Option<Heartbeat>,
    closing: Option<Closing>,
    /// While no session is up. A doorbell that was still being set up may have lost a ring.
    recheck: Option<Recheck>,
    /// Whether there is work for [`poll`](Self::poll) that no doorbell will announce.
    stale: bool,
    /// The last session's peer, the credit that its messages tied up, and for how many polls they have.
    former: Option<(PeerId, u32, u8)>,
}

#[derive(Clone, Copy)]
enum Closing {
    Until(u64),
    Over(Result<(), Unanswered>),
}

impl<P: Port + CopyEngine> Window<P> {
    /// A window for a link that has not been opened, and whose capabilities include `MATCHING`.
    /// It touches no shared memory before [`poll`](Self::poll).
    #[inline]
    pub fn new(link: Link<P>) -> Self {
        let (link, session) = (Some(link), Session::new());
        Self {
            link,
            peer: None,
            session,
            farewell: None,
            heartbeat: None,
            closing: None,
            recheck: None,
            stale: true,
            former: None,
        }
    }

    /// Keeps a heartbeat in [`tick`](Self::tick). A silent peer ends with [`LinkError::Silent`].
    pub fn set_heartbeat(&mut self, heartbeat: Heartbeat) {
        self.heartbeat = Some(heartbeat);
    }

    /// The peer of the present session, until its link has been taken back.
    #[inline]
    pub fn peer(&self) -> Option<PeerId> {
        self.peer
    }

    /// The link, unless the endpoint has it.
    pub fn link(&mut self) -> Option<&mut Link<P>> {
        self.link.as_mut()
    }

    /// Moves the handshake on, or ends the peer if it has been reset or has closed. A session that
    /// finds the endpoint full waits for a place, so call this before each sleep too.
    pub fn poll(&mut self, endpoint: &mut Endpoint<'_, P>) -> Option<WindowEvent> {
        let event = self.join(endpoint);
        if event.is_none() {
            self.follow(endpoint);
        }
        event
    }

    /// The part of [`poll`](Self::poll) that every side needs: the handshake, and resets.
    pub fn join(&mut self, endpoint: &mut Endpoint<'_, P>) -> Option<WindowEvent> {
        self.stale = false;
        if let Some(peer) = self.peer {
            let link = endpoint.link(peer).ok()?;
            if self.session.step(link).is_none() {
                // A step that fails has left its error.
                let end = End::Failed(link.fault()?);
                endpoint.peers.end(&mut endpoint.shared, peer.0.index(), end);
            }
            return None;
        }
        let link = self.link.as_mut().filter(|_| self.closing.is_none())?;
        match self.session.step(link) {
            Some(true) if !endpoint.is_full() => {
                self.peer = endpoint.add(self.link.take()?).ok();
                // The peer may have come and gone already.
                self.stale = true;
                self.peer.map(WindowEvent::Joined)
            }
            Some(true) => self.evict(endpoint),
            Some(false) => None,
            None => {
                self.stale = true;
                link.fault().filter(|it| !matches!(it, LinkError::Reset)).map(WindowEvent::Refused)
            }
        }
    }

    /// Frees the last session's place for the next, once its user has stopped receiving its messages.
    fn evict(&mut self, endpoint: &mut Endpoint<'_, P>) -> Option<WindowEvent> {
        let (peer, held, polls) = self.former.as_mut()?;
        let now = Some(endpoint.held(*peer)).filter(|&now| now != 0)?;
        *polls = if core::mem::replace(held, now) == now { polls.wrapping_add(1) } else { 0 };
        self.stale = true;
        (*polls == PATIENCE).then(|| {
            endpoint.discard_all(*peer);
            WindowEvent::Evicted(*peer)
        })
    }

    /// The rest of [`poll`](Self::poll). Without it, a peer that leaves stays until the next one
    /// comes, and a peer that closes meets its deadline.
    pub fn follow(&mut self, endpoint: &mut Endpoint<'_, P>) {
        let Some(peer) = self.peer else { return };
        let Ok(link) = endpoint.link(peer) else { return };
        self.farewell = self.session.farewell(link);
        if self.farewell.is_some() {
            // Its last report may confirm a send.
            endpoint.progress();
            endpoint.peers.hang_up(&mut endpoint.shared, peer.0.index(), End::Closed);
        }
    }

    /// Takes back the link of [`peer`](Self::peer) once it has ended, for the next session.
    ///
    /// After a close, the messages that came whole can still be received, and keep the peer's place
    /// in the endpoint until they have been or a new session needs it. After a reset or a fault they are dropped.
    pub fn take_back(&mut self, endpoint: &mut Endpoint<'_, P>, ended: Ended<P>) {
        let link = self.link.insert(ended.link);
        (self.peer, self.stale, self.former) = (None, true, Some((ended.peer, 0, 0)));
        if let End::Failed(_) = ended.end {
            endpoint.discard_all(ended.peer);
        }
        match self.farewell.take() {
            // A close of this side's own goes on in the same session.
            _ if self.closing.is_some() || self.session.is_closed() => {}
            farewell => self.session.follow(link, farewell.unwrap_or(Farewell::Session)),
        }
    }

    /// Keeps the heartbeat, moves a close on, and says when the window next needs to run. Times are
    /// nanoseconds from any fixed point.
    pub fn tick(&mut self, endpoint: &mut Endpoint<'_, P>, now: u64) -> Wait {
        let mut due = None;
        if let (Some(Closing::Until(deadline)), Some(link)) = (self.closing, &mut self.link) {
            match self.session.close(link, now, deadline) {
                Poll::Ready(result) => self.closing = Some(Closing::Over(result)),
                Poll::Pending => due = Some(deadline),
            }
        }
        due = self.keep_time(endpoint, now).or(due);
        let ended = self.peer.is_some_and(|peer| endpoint.link(peer).is_err());
        if self.stale || ended || due.is_some_and(|due| due <= now) {
            return Wait::No;
        }
        due.map_or(Wait::ForDoorbell, Wait::Until)
    }

    /// The part of [`tick`](Self::tick) that is not for a close. Returns when to call it again.
    #[doc(hidden)]
    pub fn keep_time(&mut self, endpoint: &mut Endpoint<'_, P>, now: u64) -> Option<u64> {
        let mut due = None;
        if let (Some(heartbeat), Some(peer)) = (&mut self.heartbeat, self.peer)
            && let Ok(link) = endpoint.link(peer)
        {
            due = heartbeat.poll(&self.session, link, now);
        }
        if self.peer.is_some()
            || self.session.is_up()
            || self.closing.is_some()
            || self.session.is_closed()
        {
            self.recheck = None;
        } else {
            let recheck = self.recheck.get_or_insert_with(|| {
                let mut recheck = Recheck::default();
                recheck.start(now);
                recheck
            });
            due = recheck.next(now);
        }
        due
    }

    /// Whether [`poll`](Self::poll) has work that no doorbell will announce. It is all that a side
    /// without a heartbeat or a close needs of [`tick`](Self::tick).
    #[inline]
    pub fn is_stale(&self) -> bool {
        self.stale
    }

    /// Leaves without waiting, as a program does that ends. The peer waits for the next session.
    pub fn leave(&mut self, endpoint: &mut Endpoint<'_, P>) {
        if let Some(link) = &mut self.link {
            self.session.leave(link);
        } else if let Some(peer) = self.peer {
            endpoint.end(peer, End::Disconnected);
            if let Ok(Peer { link: Some(link), .. }) = endpoint.peers.get(peer) {
                self.session.leave(link);
            }
        }
    }

    /// Ends the session, and begins the handshake after which the memory may be reused.
    /// [`tick`](Self::tick) drives it, until [`closed`](Self::closed) has the result.
    pub fn close(&mut self, endpoint: &mut Endpoint<'_, P>, deadline: u64) {
        self.closing.get_or_insert(Closing::Until(deadline));
        if let Some(peer) = self.peer {
            endpoint.hang_up(peer, End::Disconnected);
        }
    }

    /// `Some` once this side no longer touches the window, whichever side closed it.
    pub fn closed(&self) -> Option<Result<(), Unanswered>> {
        match self.closing {
            Some(Closing::Over(result)) => Some(result),
            _ => self.session.is_closed().then_some(Ok(())),
        }
    }

    /// Opens a closed window again, for a new session.
    pub fn reopen(&mut self) {
        if self.session.is_closed() {
            self.session.restart();
            (self.closing, self.stale) = (None, true);
        }
    }
}
