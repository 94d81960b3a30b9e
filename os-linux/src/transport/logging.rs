//! Peers that come, go or are turned away, as records for `log`. Messages are never logged.

use super::port::Port;
use crate::{Credentials, End, Event, PeerId};

const TARGET: &str = "transom";

pub(crate) fn joined(peer: PeerId, port: &Port, credentials: Option<Credentials>) {
    let (index, path, peer_copy) = (peer.index(), port.path, port.medium.peer_copy());
    let who = || match credentials {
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
