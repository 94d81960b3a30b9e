//! For monitoring: the counters as OpenMetrics text.

use std::collections::{BTreeMap, HashMap};

use transom_linux::inspect::{Peer, Status};
use transom_linux::{Counters, Protocol};

type Labels = Vec<(&'static str, String)>;

/// The samples by their family, which the format wants together. A family's key is its name, its type
/// and its help.
#[derive(Default)]
pub struct Metrics(BTreeMap<[&'static str; 3], Vec<String>>);

impl Metrics {
    pub fn counter(&mut self, name: &'static str, help: &'static str, labels: &Labels, value: u64) {
        let sample = format!("transom_{name}_total{} {value}", show(labels));
        self.0.entry([name, "counter", help]).or_default().push(sample);
    }

    pub fn gauge(&mut self, name: &'static str, help: &'static str, labels: &Labels, value: f64) {
        let sample = format!("transom_{name}{} {value}", show(labels));
        self.0.entry([name, "gauge", help]).or_default().push(sample);
    }

    pub fn endpoints<'a>(&mut self, all: impl IntoIterator<Item = &'a Status>) {
        let mut seen = HashMap::new();
        for status in all {
            // A process can have several endpoints without a name.
            let number: &mut u32 = seen.entry((status.pid, &status.name)).or_default();
            let labels = vec![
                ("endpoint", status.name.clone()),
                ("pid", status.pid.unwrap_or(0).to_string()),
                ("process", status.process.clone()),
                ("number", std::mem::replace(number, *number + 1).to_string()),
            ];
            self.gauge(
                "peers",
                "The peers whose sessions go on.",
                &labels,
                status.peers.len() as f64,
            );
            self.traffic(&labels, &status.counters);
            status.peers.iter().for_each(|peer| self.peer(&labels, peer));
        }
    }

    fn traffic(&mut self, labels: &Labels, counters: &Counters) {
        for (direction, traffic) in [("sent", &counters.sent), ("received", &counters.received)] {
            for &protocol in Protocol::ALL {
                let name = protocol.to_string().to_lowercase().replace(' ', "_");
                let labels =
                    [&labels[..], &[("direction", direction.into()), ("protocol", name)]].concat();
                let count = traffic.by(protocol);
                self.counter(
                    "messages",
                    "Messages, former peers included.",
                    &labels,
                    count.messages,
                );
                self.counter("bytes", "The bytes of those messages.", &labels, count.bytes);
            }
        }
    }

    fn peer(&mut self, labels: &Labels, peer: &Peer) {
        let own = [("peer", peer.index.to_string()), ("peer_process", peer.process.clone())];
        let labels = &[&labels[..], &own].concat();
        let (sends, age) =
            (peer.queued.saturating_add(peer.offered), peer.oldest_send.unwrap_or_default());
        self.gauge("waiting_sends", "Sends that wait for a peer.", labels, sends.into());
        self.gauge(
            "oldest_send_seconds",
            "How long the oldest has waited.",
            labels,
            age.as_secs_f64(),
        );
        self.gauge(
            "unreceived_bytes",
            "The credit that a peer's stored messages hold.",
            labels,
            peer.held.into(),
        );
        self.counter("stalls", "Times that it has waited for a second.", labels, peer.stalls);
    }

    pub fn finish(self) -> String {
        let family = |([name, kind, help], samples): ([&str; 3], Vec<String>)| {
            format!(
                "# TYPE transom_{name} {kind}\n# HELP transom_{name} {help}\n{}\n",
                samples.join("\n")
            )
        };
        self.0.into_iter().map(family).collect::<String>() + "# EOF\n"
    }
}

/// The format escapes only three characters, so the other control characters are replaced.
fn show(labels: &Labels) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | '\n' => c.escape_default().to_string(),
        _ if c.is_control() => char::REPLACEMENT_CHARACTER.into(),
        _ => c.into(),
    };
    let label = |(name, value): &(_, String)| {
        format!("{name}=\"{}\"", String::from_iter(value.chars().map(escape)))
    };
    format!("{{{}}}", labels.iter().map(label).collect::<Vec<_>>().join(","))
}
