//! Carrying on over the socket when the regions cannot be shared.
//!
//! A side that cannot create a region says so in its greeting. One that cannot map the peer's may
//! find out only after both have greeted, and says so with the first packet of its bridge. Either
//! way each side keeps its own region, with whatever it has sent, and reads a mirror of the other's.

#![allow(unsafe_code)]

use rustix::net::{Shutdown, shutdown};
use transom_core::layout::Report;
use transom_core::memory::Memory as _;

use super::{Context, Local, PeerCopy, Switchboard};
use crate::transport::carrier::{Bridged, Carriers};
use crate::transport::port::{Link, Memory};
use crate::{PeerId, SetupError};

/// Whether what has been sent on this link would be lost with this process.
pub(crate) fn is_unsent(link: &Link) -> bool {
    let is_private = |local: &Local| local.own.file().is_none() && local.line.is_some();
    link.port().local().is_some_and(|local| is_private(local) && local.bridged.is_none())
}

/// If a peer whose process has ended is bridged, lets its bridge read the socket to the end first.
pub(super) fn end_with_socket(cx: &mut Context, peer: PeerId) -> bool {
    let (poller, bridged) =
        (cx.poller, cx.core.link(peer).is_ok_and(|link| link.port().bridged().is_some()));
    if let Some(line) = cx.line(peer).filter(|_| bridged) {
        line.process.pidfd.iter().for_each(|pidfd| poller.remove(pidfd));
        let _ = shutdown(&line.socket, Shutdown::Read);
    }
    bridged
}

impl Switchboard {
    pub(super) fn give_up_sharing(&mut self, cx: &mut Context, peer: PeerId) {
        let Ok(link) = cx.core.link(peer) else { return };
        let local = Local::of(link);
        (local.exposes, local.peer_copy) = (false, PeerCopy::Off);
        if !std::mem::replace(&mut local.falls_back, true) {
            self.falling.push(peer);
        }
    }

    /// Gives a bridge to each link that needs one, once it is known which socket stays.
    pub fn fall_back(&mut self, cx: &mut Context, carriers: &mut Carriers) {
        for peer in std::mem::take(&mut self.falling) {
            match cx.line(peer).map(|line| line.heard) {
                Some(true) => {
                    _ = bridge(cx, carriers, peer).map_err(|why| self.fail(cx, peer, why))
                }
                Some(false) => self.falling.push(peer),
                None => {}
            }
        }
    }
}

fn bridge(cx: &mut Context, carriers: &mut Carriers, peer: PeerId) -> Result<(), SetupError> {
    let link = cx.core.link(peer).expect("it has a line");
    let (shared, report) = (link.regions().peer, link.peer_report_offset());
    let attached = link.is_attached();
    let local = Local::of(link);
    let socket = local.line.as_ref().expect("it has a line").socket.clone();
    let region = local.own.mapping.clone();
    cx.poller.remove(&socket);
    // SAFETY: the port outlives the call, and then goes to the link that gets its mirror.
    let mirror = |port: &Bridged| unsafe { port.mirror() };
    let port = carriers.adopt(cx, (peer, region, socket), |port| {
        if attached {
            prime(&mirror(port), &shared, report);
        }
    })?;
    let link = cx.core.link(peer).expect("it has a line");
    if attached {
        link.move_to_mirror(mirror(&port));
    }
    let local = Local::of(link);
    (local.theirs, local.bridged) = (None, Some(port));
    Ok(())
}

/// Gives a mirror what a link that is attached already may read before the first packet comes.
fn prime(mirror: &Memory, shared: &Memory, report: usize) {
    let mut bytes = [0; size_of::<Report>()];
    shared.read(report, &mut bytes);
    mirror.write(report, &bytes);
}
