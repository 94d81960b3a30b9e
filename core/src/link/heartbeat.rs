//! Telling a halted peer from a quiet one.

use core::mem::offset_of;

use super::error::LinkError;
use super::port::Port;
use super::session::Session;
use super::state::Link;
use crate::layout::Report;

const HEARTBEAT: usize = offset_of!(Report, heartbeat);

/// Shows the peer that this side is alive, and watches it in turn. Times are nanoseconds.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Heartbeat {
    period: u64,
    patience: Option<u64>,
    /// This side's id in the session that the other fields describe.
    session: u16,
    beats: u32,
    due: u64,
    /// The peer's word, and when it last changed.
    seen: u32,
    seen_at: u64,
}

impl Heartbeat {
    /// A heartbeat that beats once in each `period`, and does not watch the peer.
    pub const fn every(period: u64) -> Self {
        Self { period, patience: None, session: 0, beats: 0, due: 0, seen: 0, seen_at: 0 }
    }

    /// Also fails the link with [`LinkError::Silent`] when the peer has not beaten for this long.
    /// The peer must then keep a heartbeat, with a period well below it.
    pub const fn patience(mut self, patience: u64) -> Self {
        self.patience = Some(patience);
        self
    }

    /// Beats and looks at the peer, if the link is up. Returns when to call again at the latest.
    #[doc(hidden)]
    pub fn poll<P: Port>(
        &mut self,
        session: &Session,
        link: &mut Link<P>,
        now: u64,
    ) -> Option<u64> {
        if !session.is_up() {
            self.session = 0;
            return None;
        }
        let peer = link.peer_report(HEARTBEAT);
        if core::mem::replace(&mut self.session, session.id) != session.id {
            (self.due, self.seen_at) = (now, now);
        }
        if core::mem::replace(&mut self.seen, peer) != peer {
            self.seen_at = now;
        }
        if now >= self.due {
            self.beats = self.beats.wrapping_add(1).max(1);
            link.set_report(HEARTBEAT, self.beats);
            self.due = now.saturating_add(self.period);
        }
        let limit = self.patience.map_or(u64::MAX, |time| self.seen_at.saturating_add(time));
        if now >= limit {
            link.fail(LinkError::Silent);
        }
        Some(self.due.min(limit))
    }
}
