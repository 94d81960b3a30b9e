//! One peer, and the word that says whether its messages must do more than move.

use super::parts::{Parts, Shared};
use crate::endpoint::error::{End, Error};
use crate::endpoint::ids::PeerId;
use crate::endpoint::table::heap::Scaled;
use crate::layout::Capabilities;
use crate::link::{Link, Port};
use crate::trace::trace;
use crate::transfer::CopyEngine;
use crate::transfer::eager::Label;

bitflags::bitflags! {
    /// Why a message to or from a peer must do more than move. It changes with the peer's state, so
    /// that each message tests one word. Firmware keeps only `ENDED`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Attention: u32 {
        /// Something may move without a new frame.
        const WORK = 1;
        /// It is not being polled.
        const IDLE = 2;
        const ENDED = 4;
        /// It may be a plain link, which takes no label.
        const PLAIN = 8;
        /// A message to it must wait for the answer to a read.
        const READING = 16;
    }
}

/// One peer, from its arrival until nothing is left of it.
#[repr(C)] // One register then points to it and to its link.
pub struct Peer<P: Port> {
    /// Taken by the shim after the end.
    pub(in crate::endpoint) link: Option<Link<P>>,
    pub(in crate::endpoint) attention: Attention,
    pub(in crate::endpoint) id: PeerId,
    pub(in crate::endpoint) end: Option<End>,
    pub(in crate::endpoint) parts: Parts,
    /// Whether it is in the list of those that have room again.
    pub(super) has_room: bool,
    /// How many frames had come and gone at the last sweep.
    pub(super) frames: u16,
    /// Its counts of consumed slots and of credit when it last fell idle.
    pub(super) counts: Scaled<[u32; 2]>,
    /// The sum of its counts of frames, when a receive last gave up waiting for it.
    pub(in crate::endpoint) stalled_at: Option<u32>,
}

impl<P: Port + CopyEngine> Peer<P> {
    pub(super) fn new(id: PeerId, link: Link<P>, parts: Parts) -> Self {
        let (attention, link) = (Attention::PLAIN, Some(link));
        Self {
            attention,
            id,
            link,
            end: None,
            parts,
            has_room: false,
            frames: 0,
            counts: Scaled::new(|| [0; 2]),
            stalled_at: None,
        }
    }

    /// The link and the parts, while the session goes on.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub(in crate::endpoint) fn live(&mut self) -> Result<(&mut Link<P>, &mut Parts), Error> {
        if self.attention.contains(Attention::ENDED) {
            core::hint::cold_path();
            return Err(self.end.map_or(Error::UnknownPeer, |end| Error::PeerGone(self.id, end)));
        }
        // SAFETY: only a peer that has ended lacks its link.
        Ok((unsafe { self.link.as_mut().unwrap_unchecked() }, &mut self.parts))
    }

    /// As `live`, for a send with this label.
    #[cfg_attr(target_os = "none", inline(always))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(in crate::endpoint) fn sender(
        &mut self,
        label: Label,
    ) -> Result<(&mut Link<P>, &mut Parts), Error> {
        let (known, (link, parts)) = (!self.attention.contains(Attention::PLAIN), self.live()?);
        let understood = !P::PROFILE.compact && known
            || label.is_bare()
            || link.peer_has(Capabilities::MATCHING);
        if understood { Ok((link, parts)) } else { Err(Error::Unsupported) }
    }

    /// Whether anything may move without a new frame.
    #[inline]
    pub(super) fn has_work(&self) -> bool {
        if P::PROFILE.compact {
            self.parts.has_work::<P>()
        } else {
            self.attention.contains(Attention::WORK)
        }
    }

    /// Whether it has made room for the work with which it fell idle.
    #[inline]
    pub(super) fn has_made_room(&self) -> bool {
        let counts = self.counts.of::<P>().zip(self.link.as_ref());
        self.attention.contains(Attention::IDLE | Attention::WORK)
            && counts.is_some_and(|(former, link)| *former != link.peer_counts())
    }

    /// As `has_made_room`, or it has sent a frame.
    #[inline]
    pub(super) fn has_news(&self) -> bool {
        self.link.as_ref().is_some_and(Link::has_frame) || self.has_made_room()
    }

    /// Brings its attention up to date.
    #[inline]
    pub(in crate::endpoint) fn review(&mut self) {
        if P::PROFILE.compact {
            return;
        }
        self.attention.set(Attention::WORK, self.parts.has_work::<P>());
        self.attention.set(Attention::READING, self.parts.holds_back::<P>());
        if self.attention.contains(Attention::PLAIN)
            && let Some(link) = &self.link
        {
            self.attention.set(Attention::PLAIN, !link.peer_has(Capabilities::MATCHING));
        }
    }

    /// Fails every operation that needs this peer.
    pub(super) fn close(&mut self, shared: &mut Shared<P>, end: End) {
        trace!("peer {} ends: {:?}", self.id.index(), end);
        (self.end, self.attention) = (Some(end), Attention::ENDED);
        let Some(link) = &mut self.link else { return };
        // The buffers of failed sends go back to their owners, and the peer may be pulling still.
        self.parts.rendezvous.revoke(link);
        if matches!(end, End::Disconnected) && link.unreported() != 0 {
            // The peer may be waiting for this to end a flush.
            link.report();
        }
        self.parts.close(link, shared, self.id, Error::PeerGone(self.id, end));
    }
}
