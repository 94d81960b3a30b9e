//! Peers that come, go or are turned away, as records for `log`. Messages are never logged.

use crate::transport::port::Link;
use crate::{Credentials, End, Event, PeerId};

const TARGET: &str = "transom";

pub(crate) fn joined(peer: PeerId, link: &Link) {
    let (index, port) = (peer.index(), link.port());
    let (path, peer_copy) = (port.path(), port.peer_copy());
    let who = || match port.local().and_then(|local| local.credentials()) {
        Some(Credentials { pid: Some(pid), uid, .. }) => format!(" (process {pid}, user {uid})"),
        Some(Credentials { uid, .. }) => format!(" (user {uid})"),
        None => String::new(),
    };
    log::debug!(target: TARGET, "peer {index}{} joined over {path}; peer copy is {peer_copy}", who());
}

pub(crate) fn notice(event: &Event) {
    match event {
        Event::Left(peer, end) => {
            let orderly = matches!(end, End::Closed | End::Disconnected);
            let level = if orderly { log::Level::Debug } else { log::Level::Warn };
            log::log!(target: TARGET, level, "peer {} left: {end}", peer.index());
        }
        Event::Rejected(why) => log::warn!(target: TARGET, "a client was turned away: {why}"),
        _ => {}
    }
}
