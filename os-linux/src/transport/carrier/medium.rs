//! The Linux half of a bridged link.

#![allow(unsafe_code)]

use std::sync::Arc;

use transom_core::bridge::Counts;
use transom_core::layout::Report;
use transom_core::memory::Memory as _;

use super::mux::SharedMux;
use super::tunnel::Store;
use crate::PeerPath;
use crate::sys::{clock, region};
use crate::transport::port::{Link, Medium};

pub(super) struct Bridged {
    pub mux: SharedMux,
    pub index: usize,
    pub store: Arc<Store>,
}

impl Bridged {
    /// Takes the place of a link's medium. The link keeps its own region, with whatever it has sent.
    pub fn take_over(self, link: &mut Link) {
        // From here on a ring is what transmits.
        link.uncork().into_iter().for_each(|port| port.medium.ring());
        if link.is_attached() {
            // SAFETY: the link gets the store too, below.
            let mirror = unsafe { self.store.regions() }.peer;
            // The link may read the report before the first packet comes.
            let (mut report, at) = ([0; size_of::<Report>()], link.peer_report_offset());
            link.regions().peer.read(at, &mut report);
            mirror.write(at, &report);
            link.move_to_mirror(mirror);
        }
        let port = link.port_mut();
        (port.medium, port.path) = (Box::new(self), PeerPath::Socket);
    }
}

impl Medium for Bridged {
    /// Sends at once what the link has just published, if the window allows.
    fn ring(&mut self) {
        self.mux.get().ring(self.index, clock::now());
    }

    fn keep(&self, _address: usize) -> Option<Arc<dyn Send + Sync>> {
        Some(self.store.clone())
    }

    /// A link that has fallen back may have its region in a memfd.
    fn commit(&mut self, offset: usize, len: usize) -> bool {
        region::commit(self.store.own(), offset, len)
    }

    fn is_delivered(&self) -> bool {
        self.mux.get().tunnels.get(self.index).is_some_and(|it| it.bridge.is_delivered())
    }

    fn counts(&self) -> Option<Counts> {
        self.mux.get().tunnels.get(self.index).map(|tunnel| tunnel.bridge.counts())
    }
}
