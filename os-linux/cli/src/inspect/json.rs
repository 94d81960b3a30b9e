//! For programs: one object a line, all in printable ASCII.

use serde_json::{Value, json};
use transom_linux::inspect::{Peer, Region, Regions, Status};
use transom_linux::{Geometry, PeerCopy, Protocol, Traffic};

use super::{text, waits};

/// JSON lets some control characters stand in a string, and a terminal would obey them.
pub fn line(value: &Value) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    value.to_string().encode_utf16().map(escape).collect::<String>() + "\n"
}

fn traffic(traffic: &Traffic) -> Value {
    let member = |&protocol: &Protocol| {
        let (name, count) = (protocol.to_string().to_lowercase(), traffic.by(protocol));
        (name.replace(' ', "_"), json!({ "messages": count.messages, "bytes": count.bytes }))
    };
    Protocol::ALL.iter().map(member).collect()
}

pub fn endpoint(status: &Status) -> String {
    line(&json!({
        "kind": "endpoint",
        "name": status.name,
        "label": status.label,
        "pid": status.pid,
        "process": status.process,
        "stopped": status.stopped,
        "asked": status.asked,
        "age_ms": status.age.as_millis() as u64,
        "receives": status.receives,
        "sent": traffic(&status.counters.sent),
        "received": traffic(&status.counters.received),
        "waiting": waits::of_endpoint(status),
        "peers": status.peers.iter().map(peer).collect::<Value>(),
    }))
}

fn peer(peer: &Peer) -> Value {
    let copies = peer.peer_copy == PeerCopy::On;
    json!({
        "index": peer.index,
        "name": peer.name,
        "pid": peer.credentials.and_then(|who| who.pid),
        "uid": peer.credentials.map(|who| who.uid),
        "gid": peer.credentials.map(|who| who.gid),
        "process": peer.process,
        "path": peer.path.to_string(),
        "peer_copy": copies,
        "peer_copy_reason": (!copies).then(|| peer.peer_copy.to_string()),
        "gpu_handles": (peer.gpu != transom_linux::GpuIpc::Off).then(|| peer.gpu.to_string()),
        "dsa": peer.dsa,
        "xpmem": peer.xpmem,
        "credit": peer.credit,
        "granted": peer.granted,
        "held": peer.held,
        "receives": peer.receives,
        "queued": peer.queued,
        "offered": peer.offered,
        "moving": peer.moving,
        "oldest_send_ms": peer.oldest_send.map(|age| age.as_millis() as u64),
        "stalls": peer.stalls,
        "sent": traffic(&peer.counters.sent),
        "received": traffic(&peer.counters.received),
        "outgoing": peer.outgoing.as_ref().map(region),
        "incoming": peer.incoming.as_ref().map(region),
        "waiting": waits::of_peer(peer),
    })
}

fn region(region: &Region) -> Value {
    let Geometry { line, slot_size, slot_count, buffer_size, buffer_count } = region.geometry;
    json!({
        "session": region.session,
        "echo": region.echo,
        "state": text::state(region),
        "doorbell": text::wake(region),
        "capabilities": text::capabilities(region),
        "line": line,
        "slot_size": slot_size,
        "slot_count": slot_count,
        "buffer_size": buffer_size,
        "buffer_count": buffer_count,
        "slots_used": region.usage.map(|usage| usage.slots),
        "buffers_used": region.usage.map(|usage| usage.buffers),
        "credit_wanted": region.usage.map(|usage| usage.credit_wanted),
        "credit_granted": region.credit_granted,
        "credit_limit": region.credit_limit,
        "frames_read": region.frames_read,
        "heartbeat": region.heartbeat,
    })
}

pub fn link(regions: &Regions) -> String {
    let placed = regions.iter().map(|(offset, found)| {
        let unreadable = |error: &_| json!({ "error": format!("{error}") });
        let mut object = found.as_ref().map_or_else(unreadable, region);
        object["offset"] = (*offset).into();
        object
    });
    line(&json!({ "kind": "link", "regions": placed.collect::<Value>() }))
}
