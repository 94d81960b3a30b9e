//! Who waits for whom, in words.

use transom_linux::PeerPath;
use transom_linux::inspect::{Peer, Region, Status};

/// A number with its noun.
pub fn some(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn waiting(count: u32, noun: &str, what: &str) -> Option<String> {
    (count != 0).then(|| format!("{} for {what}", some(count, noun)))
}

fn is_full(region: &Region) -> Option<&'static str> {
    let (usage, geometry) = (region.usage?, region.geometry);
    if usage.slots == geometry.slot_count {
        Some("slots")
    } else {
        (usage.buffers != 0 && usage.buffers >= geometry.buffer_count).then_some("buffers")
    }
}

pub fn of_endpoint(status: &Status) -> Vec<String> {
    waiting(status.receives, "receive", "a message from any peer").into_iter().collect()
}

/// What a region shows of `writer` waiting for `reader`.
pub fn of_region(region: &Region, writer: &str, reader: &str) -> Vec<String> {
    let Some(usage) = region.usage.filter(|usage| usage.slots != 0) else { return Vec::new() };
    let unread = format!("{} for {reader} to read", some(usage.slots, "frame"));
    let room = is_full(region).map(|what| format!("{writer} for {what}: all are in use"));
    let credit = (usage.credit_wanted != 0)
        .then(|| format!("{writer} for {} bytes of credit", usage.credit_wanted));
    [Some(unread), room, credit].into_iter().flatten().collect()
}

pub fn of_peer(peer: &Peer) -> Vec<String> {
    let lack = peer.outgoing.as_ref().map_or("room", |region| is_full(region).unwrap_or("credit"));
    let unanswered = peer.incoming.is_none() && peer.path != PeerPath::Window;
    let mut waits: Vec<_> = [
        unanswered.then(|| "the endpoint for the peer to answer".into()),
        waiting(peer.receives, "receive", "a message from the peer"),
        waiting(peer.queued, "send", &format!("{lack} from the peer")),
        waiting(peer.offered, "send", "the peer to match or answer"),
        waiting(peer.moving, "transfer", "the remaining bytes to move"),
        (peer.held != 0).then(|| "messages from the peer for a receive".into()),
    ]
    .into_iter()
    .flatten()
    .collect();
    waits.extend(peer.outgoing.iter().flat_map(|it| of_region(it, "the endpoint", "the peer")));
    waits.extend(peer.incoming.iter().flat_map(|it| of_region(it, "the peer", "the endpoint")));
    waits
}
