//! Turns the peers that join an endpoint into streams.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::duplex::Duplex;
use crate::api::endpoint::shared::{Attempt, Hub, State};
use crate::{End, Error, Event, PeerId};
#[cfg(feature = "tokio")]
use {
    crate::api::endpoint::shared::Ticket,
    std::task::{Context, Poll},
};

pub(super) struct Acceptor {
    pub hub: Arc<Hub>,
    /// Taken only under the hub's lock.
    backlog: Mutex<Backlog>,
}

#[derive(Default)]
struct Backlog {
    waiting: VecDeque<PeerId>,
    /// The last peer that was accepted with each index.
    accepted: Vec<Option<PeerId>>,
}

impl Backlog {
    fn is_new(&self, peer: PeerId) -> bool {
        self.accepted.get(peer.index()) != Some(&Some(peer))
    }

    fn next(&mut self, state: &mut State) -> Attempt<PeerId> {
        loop {
            let Some(peer) = self.waiting.pop_front() else {
                match state.arrival()? {
                    Event::Joined(peer) => self.waiting.push_back(peer),
                    Event::Missed(_) => self.waiting.extend(state.known_peers()),
                    _ => {}
                }
                continue;
            };
            let void = matches!(
                state.ending(peer),
                Some(Error::UnknownPeer | Error::PeerGone(_, End::Refused))
            );
            if !void && self.is_new(peer) {
                self.accepted.resize(self.accepted.len().max(peer.index() + 1), None);
                return Ok(*self.accepted[peer.index()].insert(peer));
            }
        }
    }
}

impl Acceptor {
    pub fn new(hub: Arc<Hub>) -> Self {
        Self { hub, backlog: Mutex::default() }
    }

    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One attempt, after which the task is woken when the next is worthwhile.
    #[cfg(feature = "tokio")]
    pub fn poll_accept(&self, ticket: &mut Ticket, cx: &Context) -> Poll<io::Result<Duplex>> {
        let next = |state: &mut State| self.backlog().next(state).map(Ok::<_, io::Error>);
        self.hub.poll(ticket, cx, next).map_ok(|peer| Duplex::new(self.hub.clone(), peer))
    }

    pub async fn accept(&self) -> io::Result<Duplex> {
        let next = |state: &mut State| self.backlog().next(state).map(Ok::<_, Error>);
        Ok(Duplex::new(self.hub.clone(), self.hub.until(next).await?))
    }
}

/// Frees the name, and ends the links that were never accepted. The streams go on.
impl Drop for Acceptor {
    fn drop(&mut self) {
        if !self.hub.maker.is_here() {
            return;
        }
        let mut state = self.hub.lock();
        state.unbind();
        for peer in state.known_peers() {
            if self.backlog().is_new(peer) {
                state.forget(peer);
            }
        }
    }
}
