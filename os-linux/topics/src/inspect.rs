//! Looking at topics and services from outside, to find the slow party.
//!
//! ```
//! use std::time::Duration;
//! use transom_topics::{Topic, inspect};
//!
//! let topic = Topic::new("inspected-in-the-docs").depth(2);
//! let (mut publisher, _idle) = (topic.publisher()?, topic.subscriber()?);
//! for _ in 0..5 {
//!     publisher.publish(b"tick")?;
//! }
//! let status = inspect::topic("inspected-in-the-docs", Duration::from_secs(60))?.unwrap();
//! assert_eq!(status.publishers[0].subscribers[0].dropped, 3);
//! # Ok::<(), transom_topics::Error>(())
//! ```

use std::collections::BTreeMap;
use std::time::Duration;

use transom_linux::Config;
use zerocopy::FromBytes;

use crate::error::Result;
use crate::link::{self, Packet};
use crate::service;
use crate::topic::Role;
use crate::topic::status::{self, Row, Totals};
use crate::types::Type;

/// A topic that has any member.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Topic {
    /// Its name.
    pub name: String,
    /// How many publishers it has, of all users.
    pub publisher_count: usize,
    /// How many subscribers.
    pub subscriber_count: usize,
    /// This user's publishers.
    pub publishers: Vec<Publisher>,
    /// The processes of those that did not answer in time, as a stopped one cannot.
    pub silent: Vec<Option<u32>>,
}

/// A publisher's figures.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Publisher {
    /// Its process, unless that is in a PID namespace that this one cannot see.
    pub pid: Option<u32>,
    /// The type of its payloads.
    pub payload: Type,
    /// The type of its headers.
    pub header: Type,
    /// How many samples it has published.
    pub published: u64,
    /// How many of them found no room at first.
    pub stalls: u64,
    /// How long ago its next sample first found no room, if it has none.
    pub stalled_for: Option<Duration>,
    /// The bytes of its ring and its pool.
    pub memory: u64,
    /// Its subscribers.
    pub subscribers: Vec<Subscriber>,
}

/// A subscriber's figures for one publisher. They are what the subscriber says.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Subscriber {
    /// Its process, as the publisher sees it.
    pub pid: Option<u32>,
    /// Whether the publisher waits for it.
    pub lossless: bool,
    /// Its depth.
    pub depth: u32,
    /// The samples that wait for it.
    pub waiting: u32,
    /// The samples that it holds in place.
    pub held: u32,
    /// The samples that it has missed.
    pub dropped: u64,
}

/// A service that has a server, of any user.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Service {
    /// Its name.
    pub name: String,
    /// How many clients are connected. One that has gone counts until the server's next call.
    pub client_count: usize,
}

/// The services of this network namespace, by name. The kernel tells, so no server has to answer.
pub fn services() -> Result<Vec<Service>> {
    let service = |(name, client_count): (String, usize)| {
        let name = name.strip_prefix(service::PREFIX).filter(|it| it.len() <= crate::MAX_NAME)?;
        Some(Service { name: name.into(), client_count })
    };
    Ok(link::names()?.into_iter().filter_map(service).collect())
}

/// The topics of this network namespace, by name. The publishers of each have `timeout` to answer.
pub fn topics(timeout: Duration) -> Result<Vec<Topic>> {
    find(|_| true, timeout)
}

/// One of them.
pub fn topic(name: &str, timeout: Duration) -> Result<Option<Topic>> {
    Ok(find(|it| it == name, timeout)?.pop())
}

fn find(is_wanted: impl Fn(&str) -> bool, timeout: Duration) -> Result<Vec<Topic>> {
    let (names, mut topics) = (link::names()?, BTreeMap::<_, Topic>::new());
    for (role, name) in names.keys().filter_map(|name| Role::parse(name)) {
        if name.len() <= crate::MAX_NAME && is_wanted(name) {
            let topic = topics.entry(name).or_default();
            match role {
                Role::Publisher => topic.publisher_count += 1,
                _ => topic.subscriber_count += 1,
            }
        }
    }
    for (&name, topic) in &mut topics {
        topic.name = name.into();
        for (credentials, answer) in status::ask(name, &Config::new(), timeout)? {
            match answer {
                Some((packet, rest)) => {
                    topic.publishers.push(read(credentials.pid, &packet, &rest))
                }
                None => topic.silent.push(credentials.pid),
            }
        }
        topic.publishers.sort_by_key(|publisher| publisher.pid);
    }
    Ok(topics.into_values().collect())
}

fn read(pid: Option<u32>, packet: &Packet, rest: &[u8]) -> Publisher {
    let (totals, rows) = Totals::read_from_prefix(rest).unwrap_or_default();
    let rows = rows.chunks(size_of::<Row>()).flat_map(Row::read_from_bytes);
    let subscriber = |Row { pid, lossless, depth, waiting, held, dropped, .. }| Subscriber {
        pid: (pid != 0).then_some(pid),
        lossless: lossless != 0,
        depth,
        waiting,
        held,
        dropped,
    };
    let [payload, header] = packet.types();
    Publisher {
        pid,
        payload,
        header,
        published: packet.number,
        stalls: totals.stalls,
        stalled_for: (totals.stalled_for != 0).then(|| Duration::from_nanos(totals.stalled_for)),
        memory: totals.memory,
        subscribers: rows.map(subscriber).collect(),
    }
}
