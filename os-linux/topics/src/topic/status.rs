//! A publisher's figures, as they travel, and how they are asked for.

use std::time::Duration;

use transom_linux::{Config, Credentials, Waiting};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::names::{MAX_LINKS, Role};
use crate::error::Result;
use crate::link::{Heard, Kind, Link, Packet, Waiter, after, now};

/// What follows the packet.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Totals {
    pub stalls: u64,
    /// For how many nanoseconds it has been without room, or 0.
    pub stalled_for: u64,
    pub memory: u64,
}

/// What follows those, for each subscriber.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Row {
    pub dropped: u64,
    pub pid: u32,
    pub lossless: u32,
    pub depth: u32,
    pub waiting: u32,
    pub held: u32,
    pub reserved: u32,
}

/// A publisher, and its status with the bytes after it if it has answered.
pub(crate) type Answer = (Credentials, Option<(Packet, Vec<u8>)>);

/// Asks the admitted publishers of a topic, all at once.
pub(crate) fn ask(topic: &str, admission: &Config, timeout: Duration) -> Result<Vec<Answer>> {
    const MORE: usize = size_of::<Totals>() + MAX_LINKS * size_of::<Row>();
    let (deadline, mut waiter) = (after(timeout), Waiter::new(Waiting::Sleep)?);
    let mut open = Vec::new();
    for link in Link::connect(Role::Publisher.names(topic), admission)?.into_iter().flatten() {
        link.send(Packet::new(Kind::STATUS).as_bytes(), &[])?;
        waiter.add(&link)?;
        open.push(link);
    }
    let mut answers = Vec::new();
    while !open.is_empty() && now() < deadline {
        waiter.sleep(deadline);
        waiter.ready();
        open.retain(|link| match link.hear(MORE) {
            Ok(Heard::Nothing) => true,
            Ok(Heard::Packet(packet, _, rest)) if packet.kind == Kind::STATUS => {
                answers.push((link.credentials, Some((packet, rest))));
                false
            }
            _ => false,
        });
    }
    answers.extend(open.iter().map(|link| (link.credentials, None)));
    Ok(answers)
}
