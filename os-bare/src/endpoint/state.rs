//! What an endpoint's lock guards.

use transom_core::endpoint::{self, WindowEvent};

use super::windows::{self, Notice, Slot, Status};
use crate::port::AnyPort;
use crate::{End, Heartbeat, PeerId, Wait};

pub struct State<'s, P: AnyPort, const LINKS: usize> {
    pub core: endpoint::Endpoint<'s, P>,
    pub windows: [Slot<P>; LINKS],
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
        windows::mind(&mut self.core, &mut self.windows, |notice| match notice {
            Notice::Left(peer, end) => self.ended = Some((peer, end)),
            Notice::Window(WindowEvent::Evicted(peer), _) => {
                self.ended = Some((peer, End::Evicted))
            }
            Notice::Window(..) => {}
        })
    }

    pub fn status(&self, link: usize) -> Option<Status> {
        self.windows.get(link).map(windows::status)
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
