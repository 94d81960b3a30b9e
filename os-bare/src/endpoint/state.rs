//! What an endpoint's lock guards.

use transom_core::endpoint::{self, Window, WindowEvent};

use super::AnyPort;
use crate::{End, Heartbeat, LinkError, PeerId, Unanswered, Wait};

/// How a link of an endpoint stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Status {
    /// It waits for the peer.
    Waiting,
    /// A session is up, with this peer.
    Up(PeerId),
    /// The peer's header could not be used. The link waits for a session that is better.
    Refused(LinkError),
    /// One side has closed the window, and this side no longer touches it.
    Closed(Result<(), Unanswered>),
}

pub struct State<'s, P: AnyPort, const LINKS: usize> {
    pub core: endpoint::Endpoint<'s, P>,
    /// Each with the reason why its last handshake failed.
    pub windows: [(Window<P>, Option<LinkError>); LINKS],
    pub ended: Option<(PeerId, End)>,
}

impl<'s, P: AnyPort, const LINKS: usize> State<'s, P, LINKS> {
    pub fn progress(&mut self) -> bool {
        self.core.progress() | self.mind_windows()
    }

    pub fn arm(&mut self) -> bool {
        // Firmware never tells a peer that it polls and then sleeps, so it needs no timer here.
        !matches!(self.core.arm(0), Wait::No) && !self.mind_windows()
    }

    /// Moves each window's session on. Returns whether there is more to do at once.
    pub fn mind_windows(&mut self) -> bool {
        let mut stale = false;
        for (window, refused) in &mut self.windows {
            match window.join(&mut self.core) {
                Some(WindowEvent::Joined(peer)) => {
                    log!(info, "joined {}", peer);
                    *refused = None;
                }
                Some(WindowEvent::Refused(error)) => {
                    log!(error, "refused the peer: {}", error);
                    *refused = Some(error);
                }
                Some(WindowEvent::Evicted(peer)) => {
                    log!(warn, "dropped the unreceived messages of {}", peer);
                    self.ended = Some((peer, End::Evicted));
                }
                None => {}
            }
            stale |= window.is_stale();
        }
        while let Some(ended) = self.core.take_ended() {
            log!(warn, "{} ended: {}", ended.peer, ended.end);
            (self.ended, stale) = (Some((ended.peer, ended.end)), true);
            let owns = |window: &Window<P>| LINKS == 1 || window.peer() == Some(ended.peer);
            let owner = self.windows.iter_mut().find(|(window, _)| owns(window));
            if let Some((window, _)) = owner {
                window.take_back(&mut self.core, ended);
            }
        }
        stale
    }

    pub fn status(&self, link: usize) -> Option<Status> {
        let (window, refused) = self.windows.get(link)?;
        let status = window.closed().map(Status::Closed).or(window.peer().map(Status::Up));
        Some(status.or(refused.map(Status::Refused)).unwrap_or(Status::Waiting))
    }

    pub fn set_heartbeat(&mut self, heartbeat: Heartbeat) {
        self.windows.iter_mut().for_each(|(window, _)| window.set_heartbeat(heartbeat));
    }

    pub fn tick(&mut self, now: u64) -> Wait {
        self.windows.iter_mut().for_each(|(window, _)| window.follow(&mut self.core));
        let mut wait = if self.mind_windows() { Wait::No } else { Wait::ForDoorbell };
        for (window, _) in &mut self.windows {
            wait = match (wait, window.tick(&mut self.core, now)) {
                (Wait::Until(one), Wait::Until(other)) => Wait::Until(one.min(other)),
                (Wait::No, _) | (_, Wait::No) => Wait::No,
                (Wait::ForDoorbell, other) | (other, Wait::ForDoorbell) => other,
            };
        }
        wait
    }

    pub fn close(&mut self, link: usize, deadline: u64) {
        if let Some((window, _)) = self.windows.get_mut(link) {
            window.close(&mut self.core, deadline);
        }
    }

    pub fn reopen(&mut self, link: usize) {
        if let Some((window, _)) = self.windows.get_mut(link) {
            window.reopen();
        }
    }
}
