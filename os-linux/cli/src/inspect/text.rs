//! For people. Names are printed with `{:?}`, which escapes all that is not plain text.

use transom_linux::inspect::{Peer, Region, Regions, Status, Wake};
use transom_linux::{Counters, Protocol, Traffic};

use super::waits::{self, some};
use crate::stream::plain;
use crate::units::Size;

/// A heading, and labelled lines below it.
struct Block {
    text: String,
    indent: usize,
}

impl Block {
    fn new(indent: usize, heading: String) -> Self {
        Self { text: format!("{:indent$}{heading}\n", ""), indent: indent + 2 }
    }

    /// Only the first of the lines has the label.
    fn add(&mut self, mut label: &str, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            self.text += &format!("{:1$}{label:<10} {line}\n", "", self.indent);
            label = "";
        }
    }

    fn add_counters(&mut self, counters: &Counters) {
        self.add("sent", traffic(&counters.sent));
        self.add("received", traffic(&counters.received));
    }
}

fn traffic(traffic: &Traffic) -> Vec<String> {
    let all = Protocol::ALL.iter().map(|&protocol| (protocol, traffic.by(protocol)));
    let lines: Vec<_> = (all.filter(|(_, count)| count.messages != 0))
        .map(|(by, it)| {
            format!("{by}: {}, {}", some(it.messages, "message"), some(it.bytes, "byte"))
        })
        .collect();
    if lines.is_empty() { vec!["nothing".into()] } else { lines }
}

fn quoted(name: &str) -> String {
    if name.is_empty() { "(no name)".into() } else { format!("{name:?}") }
}

fn process(pid: u32, name: &str) -> String {
    if name.is_empty() { pid.to_string() } else { format!("{pid} {name:?}") }
}

fn label(status: &Status) -> String {
    if status.label.is_empty() { String::new() } else { format!(" ({})", plain(&status.label)) }
}

pub fn table(all: &[Status]) -> String {
    let row = |[pid, peers, sent, received, name]: [&str; 5]| {
        format!("{pid:>8} {peers:>6} {sent:>12} {received:>12}  {name}\n")
    };
    let rows = all.iter().map(|status| {
        let Counters { sent, received, .. } = status.counters;
        let (pid, peers) = (status.pid.unwrap_or(0).into(), status.peers.len() as u64);
        let [pid, peers, sent, received] =
            [pid, peers, sent.total().messages, received.total().messages].map(|it| it.to_string());
        let name =
            quoted(&status.name) + &label(status) + if status.stopped { ", stopped" } else { "" };
        row([&pid, &peers, &sent, &received, &name])
    });
    [row(["pid", "peers", "sent", "received", "name"])].into_iter().chain(rows).collect()
}

pub fn endpoint(status: &Status) -> String {
    let pid =
        status.pid.map_or("in another PID namespace".into(), |pid| process(pid, &status.process));
    let stopped = if status.stopped { ", stopped" } else { "" };
    let mut block = Block::new(
        0,
        format!("endpoint {}{}, process {pid}{stopped}", quoted(&status.name), label(status)),
    );
    let age = format!("{:.1} s ago, for credit and operations", status.age.as_secs_f64());
    block.add("as of", [if status.asked { "now: the owner has answered".into() } else { age }]);
    block.add("peers", [status.peers.len().to_string()]);
    block.add_counters(&status.counters);
    block.add("waiting", waits::of_endpoint(status));
    [block.text].into_iter().chain(status.peers.iter().map(peer)).collect()
}

fn peer(peer: &Peer) -> String {
    let who = peer.credentials.map_or(String::new(), |who| {
        let pid = who
            .pid
            .map(|pid| format!(", process {}", process(pid, &peer.process)))
            .unwrap_or_default();
        format!("{pid}, user {}, group {}", who.uid, who.gid)
    });
    let Peer { index, path, granted, held, .. } = peer;
    let mut block = Block::new(2, format!("peer {index} {}{who}, over {path}", quoted(&peer.name)));
    block.add("peer copy", [peer.peer_copy.to_string()]);
    if peer.gpu != transom_linux::GpuIpc::Off {
        block.add("GPU handles", [peer.gpu.to_string()]);
    }
    for (name, words) in [("DSA", &peer.dsa), ("XPMEM", &peer.xpmem)] {
        words.iter().for_each(|words| block.add(name, [words.escape_debug().to_string()]));
    }
    let own = peer.credit.map_or("no need of any".into(), |credit| format!("{credit} bytes"));
    block.add(
        "credit",
        [format!("the endpoint has {own}; the peer has {granted}, and {held} held")],
    );
    block.add_counters(&peer.counters);
    block.add("outgoing", peer.outgoing.iter().flat_map(region));
    block.add("incoming", peer.incoming.iter().flat_map(region));
    block.add("waiting", waits::of_peer(peer));
    let oldest =
        |age: std::time::Duration| format!("the oldest send has waited {:.1} s", age.as_secs_f64());
    let stalls =
        (peer.stalls != 0).then(|| format!("{} of a second or more", some(peer.stalls, "stall")));
    block.add("delay", peer.oldest_send.map(oldest).into_iter().chain(stalls));
    block.text
}

pub fn state(region: &Region) -> &'static str {
    match region {
        Region { session: 0, .. } => "released",
        Region { ready: false, .. } => "joining",
        Region { closed: true, .. } => "closed",
        Region { usage: None, .. } => "unpaired",
        _ => "up",
    }
}

pub fn wake(region: &Region) -> &'static str {
    match region.wake {
        Wake::Polling => "polling",
        Wake::Always => "always",
        _ => "armed",
    }
}

pub fn capabilities(region: &Region) -> Vec<String> {
    region.capabilities.iter_names().map(|(name, _)| name.to_ascii_lowercase()).collect()
}

fn region(region: &Region) -> [String; 2] {
    let Region { session, echo, geometry, usage, .. } = region;
    let part = |used: Option<u32>, count, noun, size| {
        let used = used.map(|used| format!("{used} in use of ")).unwrap_or_default();
        format!("{used}{} of {}", some(count, noun), Size(size as usize))
    };
    let slots = part(usage.map(|it| it.slots), geometry.slot_count, "slot", geometry.slot_size);
    let buffers =
        part(usage.map(|it| it.buffers), geometry.buffer_count, "buffer", geometry.buffer_size);
    [
        format!("session {session} with {echo}: {}; doorbell: {}", state(region), wake(region)),
        format!("{slots}; {buffers}; lines of {} B", geometry.line),
    ]
}

pub fn link(regions: &Regions) -> String {
    let block = |(offset, found): &(u64, Result<Region, _>)| {
        let mut block = Block::new(0, format!("region at {offset:#x}"));
        match found {
            Err(error) => block.add("unreadable", [format!("{error}")]),
            Ok(found @ Region { credit_granted: granted, credit_limit: limit, .. }) => {
                block.add("state", region(found));
                let can = capabilities(found).join(", ");
                block.add("offers", [if can.is_empty() { "a plain link".into() } else { can }]);
                block.add("has read", [some(found.frames_read, "frame")]);
                block.add("credit", [format!("{granted} bytes granted, at most {limit} unspent")]);
                block.add("heartbeat", (found.heartbeat != 0).then(|| found.heartbeat.to_string()));
                block.add("waiting", waits::of_region(found, "its writer", "the other side"));
            }
        }
        block.text
    };
    regions.iter().map(block).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_label_stays_apart_from_its_value() {
        let mut block = Block::new(0, "peer".into());
        ["DSA", "GPU handles"].into_iter().for_each(|label| block.add(label, ["on".into()]));
        assert_eq!(block.text, "peer\n  DSA        on\n  GPU handles on\n");
    }
}
