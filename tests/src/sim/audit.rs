//! Nothing has leaked: no slot, buffer, loan or credit while a link is up, and no entry after it.

use std::iter::from_fn;

use transom_core::endpoint::{Credit, End, PeerId};

use super::Profiled;
use super::setup::Engine;

impl<M: Profiled> Engine<M> {
    /// Checks both sides of a link at rest, whose messages have all been received. `peers` is this
    /// side's id for the other, and the reverse.
    pub fn audit(&mut self, other: &mut Self, peers: [PeerId; 2]) {
        let (near, far) = (self.audit_own(peers[0]), other.audit_own(peers[1]));
        assert_eq!([near.own, far.own], [far.granted, near.granted].map(Some), "credit has leaked");
    }

    fn audit_own(&mut self, peer: PeerId) -> Credit {
        let commits = if M::HOST { self.setup.commits } else { u32::MAX };
        let pool = self.setup.link.geometry.buffer_count.min(commits) as usize;
        let link = self.link(peer).expect("a link has ended");
        assert!(!link.has_frame(), "a frame was never read");
        assert!(link.is_consumed(link.next_count().wrapping_sub(1)), "a slot has leaked");
        let buffers: Vec<_> = from_fn(|| link.take_buffer()).take(pool + 1).collect();
        assert_eq!(buffers.len(), pool, "a buffer has leaked, or was freed twice");
        buffers.into_iter().for_each(|buffer| link.give_back(buffer));

        let loans: Vec<_> = from_fn(|| self.lend(peer, 0).ok()).take(pool / 2).collect();
        assert_eq!(loans.len(), pool / 2, "a loan has leaked");
        loans.into_iter().for_each(|loan| self.give_back(loan));

        let (_, credit) = self.status(peer).unwrap();
        assert_eq!(credit.held, 0, "credit is tied up");
        assert!(credit.granted >= self.setup.endpoint.share, "a peer lacks its share");
        assert!(self.is_flushed(), "a send never ended");
        credit
    }

    /// Ends every link, and checks that no operation, message, cell or credit outlasts that.
    pub fn check_nothing_is_left(&mut self) {
        let peers: Vec<_> = self.links().map(|(peer, _)| peer).collect();
        peers.into_iter().for_each(|peer| self.end(peer, End::Disconnected));
        while self.take_ended().is_some() || self.next_completion().is_some() {}
        assert!(self.is_empty(), "an endpoint holds something still");
    }
}
