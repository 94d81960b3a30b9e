//! Topics, in each of the three forms.

use serde_json::{Value, json};
use transom_topics::Type;
use transom_topics::inspect::{Publisher, Subscriber, Topic};

use super::metrics::Metrics;
use super::waits::some;

/// A process chooses its name, which need not be text.
fn process_name(pid: Option<u32>) -> String {
    let name =
        pid.and_then(|pid| std::fs::read(format!("/proc/{pid}/comm")).ok()).unwrap_or_default();
    String::from_utf8_lossy(name.strip_suffix(b"\n").unwrap_or(&name)).into()
}

fn process(pid: Option<u32>) -> String {
    pid.map_or("in another PID namespace".into(), |id| format!("{id} {:?}", process_name(pid)))
}

/// Empty without any topic.
pub fn table(all: &[Topic]) -> String {
    let row = |[publishers, subscribers, published, dropped, name]: [&str; 5]| {
        format!("{publishers:>10} {subscribers:>11} {published:>12} {dropped:>12}  {name}\n")
    };
    let rows = all.iter().map(|topic| {
        let publishers = || topic.publishers.iter();
        let published = publishers().map(|it| it.published).fold(0, u64::saturating_add);
        let dropped = publishers().flat_map(|it| &it.subscribers).map(|it| it.dropped);
        let (dropped, mut name) =
            (dropped.fold(0, u64::saturating_add), format!("{:?}", topic.name));
        if publishers().any(|it| it.stalled_for.is_some()) {
            name += ", stalled";
        }
        let counts =
            [topic.publisher_count as u64, topic.subscriber_count as u64, published, dropped];
        let [a, b, c, d] = counts.map(|count| count.to_string());
        row([&a, &b, &c, &d, &name])
    });
    let heading =
        format!("\n{}", row(["publishers", "subscribers", "published", "dropped", "topic"]));
    all.first().map(|_| heading).into_iter().chain(rows).collect()
}

pub fn text(topic: &Topic) -> String {
    let Topic { name, publisher_count, subscriber_count, .. } = topic;
    let counts = [(publisher_count, "publisher"), (subscriber_count, "subscriber")];
    let [publishers, subscribers] = counts.map(|(&count, noun)| some(count as u64, noun));
    let mut text = format!("topic {name:?}, {publishers}, {subscribers}\n");
    for &pid in &topic.silent {
        text += &format!("  publisher, process {}: it does not answer\n", process(pid));
    }
    for it in &topic.publishers {
        text += &format!("  publisher, process {}\n", process(it.pid));
        text += &format!("    types      payload {}, header {}\n", it.payload, it.header);
        text += &format!(
            "    published  {}, {}\n",
            some(it.published, "sample"),
            some(it.stalls, "stall")
        );
        text += &format!("    memory     {}\n", some(it.memory, "byte"));
        for row @ Subscriber { depth, waiting, held, dropped, .. } in &it.subscribers {
            let kind = if row.lossless { "lossless" } else { "newest" };
            text += &format!("    subscriber, process {}: {kind}, ", process(row.pid));
            text += &format!("{waiting} of {depth} waiting, {held} held, {dropped} dropped");
            if let Some(time) = it.stalled_for.filter(|_| is_slowest(it, row)) {
                text += &format!(", has stalled the publisher for {time:.1?}");
            }
            text += "\n";
        }
    }
    text
}

/// A lossless subscriber stalls its publisher when its depth is used up, or else by its backlog.
fn is_slowest(publisher: &Publisher, row: &Subscriber) -> bool {
    let is_full = |it: &Subscriber| it.waiting >= it.depth;
    let mut others = publisher.subscribers.iter().filter(|it| it.lossless);
    row.lossless && (is_full(row) || others.all(|it| !is_full(it) && it.waiting <= row.waiting))
}

pub fn json(topic: &Topic) -> String {
    let of_type = |it: &Type| json!({ "name": it.name(), "size": it.size() });
    let subscriber = |it: &Subscriber| {
        json!({
            "pid": it.pid, "process": process_name(it.pid), "lossless": it.lossless, "depth": it.depth,
            "waiting": it.waiting, "held": it.held, "dropped": it.dropped,
        })
    };
    let publisher = |it: &Publisher| {
        json!({
            "pid": it.pid, "process": process_name(it.pid),
            "payload": of_type(&it.payload), "header": of_type(&it.header),
            "published": it.published, "stalls": it.stalls, "memory": it.memory,
            "stalled_seconds": it.stalled_for.map(|time| time.as_secs_f64()),
            "subscribers": Value::from_iter(it.subscribers.iter().map(subscriber)),
        })
    };
    let object = json!({
        "kind": "topic", "name": topic.name, "silent": topic.silent,
        "publisher_count": topic.publisher_count, "subscriber_count": topic.subscriber_count,
        "publishers": Value::from_iter(topic.publishers.iter().map(publisher)),
    });
    super::json::line(&object)
}

pub fn metrics(metrics: &mut Metrics, topic: &Topic) {
    // A process can have several members of one topic, so each is numbered among that process's.
    fn id(pid: Option<u32>, earlier: impl Iterator<Item = Option<u32>>) -> String {
        format!("{}.{}", pid.unwrap_or(0), earlier.filter(|&other| other == pid).count())
    }
    for (index, it) in topic.publishers.iter().enumerate() {
        let publisher = id(it.pid, topic.publishers[..index].iter().map(|it| it.pid));
        let labels = &vec![
            ("topic", topic.name.clone()),
            ("publisher", publisher),
            ("process", process_name(it.pid)),
        ];
        let stalled = it.stalled_for.unwrap_or_default().as_secs_f64();
        metrics.counter("topic_samples", "Samples published.", labels, it.published);
        metrics.counter("topic_stalls", "Samples that found no room at first.", labels, it.stalls);
        metrics.gauge("topic_stalled_seconds", "How long the next has had none.", labels, stalled);
        metrics.gauge(
            "topic_memory_bytes",
            "A publisher's ring and pool.",
            labels,
            it.memory as f64,
        );
        for (index, row) in it.subscribers.iter().enumerate() {
            let subscriber = id(row.pid, it.subscribers[..index].iter().map(|it| it.pid));
            let own = [("subscriber", subscriber), ("subscriber_process", process_name(row.pid))];
            let labels = &[&labels[..], &own].concat();
            metrics.counter(
                "topic_dropped",
                "Samples that a subscriber has missed.",
                labels,
                row.dropped,
            );
            metrics.gauge("topic_waiting", "Samples that wait for it.", labels, row.waiting.into());
            metrics.gauge("topic_held", "Samples that it holds in place.", labels, row.held.into());
        }
    }
}
