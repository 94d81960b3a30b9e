//! Writes, reads and atomics on the other process's registered memory.

#![allow(unsafe_code)]

use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};
use transom_bench::measure::{Samples, Subject};
use transom_bench::payload::{self, Payload};
use transom_bench::traffic::{Channel, Part};
use transom_bench::transom::Link;
use transom_linux::{
    At, Atomic, Endpoint, Event, Key, NumberType, Operation, Options, PeerId, Rights, Spans,
};

/// This side's registered memory, and the other's.
struct Ends {
    endpoint: Endpoint,
    peer: PeerId,
    own: Key,
    theirs: At,
}

impl Ends {
    fn new(Link { mut endpoint, peers, .. }: Link, len: usize) -> Result<Self> {
        let peer = peers[0];
        let own = endpoint.register(crate::buffer::zeroed(len)?, Rights::all(), Some(peer))?;
        let mut theirs = [0; 16];
        endpoint.send(peer, &own.to_bytes())?;
        endpoint.recv_from(peer, &mut theirs)?;
        let theirs = peer.at(Key::from_bytes(theirs), 0);
        Ok(Self { endpoint, peer, own, theirs })
    }

    /// Has both sides take every answer that they are owed, before they stop making progress.
    fn settle(&mut self) -> Result<()> {
        self.endpoint.flush(self.peer)?;
        self.endpoint.send(self.peer, &[])?;
        self.endpoint.recv_from(self.peer, &mut [])?;
        Ok(())
    }
}

/// The writes of one window have the same bytes, and the last raises an event at the target.
pub struct Writes {
    ends: Ends,
    outbox: Payload,
    windows: u64,
    fresh: bool,
}

impl Writes {
    pub fn new(link: Link, part: &Part) -> Result<Self> {
        let (ends, fresh) = (Ends::new(link, part.receives)?, part.figure.fresh);
        Ok(Self { ends, outbox: part.outbox.clone(), windows: 0, fresh })
    }
}

impl Channel for Writes {
    fn send(&mut self, count: usize) -> Result<()> {
        let Ends { endpoint, theirs, .. } = &mut self.ends;
        let (bytes, at) = (self.outbox.write(0), theirs.options(Options::SILENT));
        for left in (0..count).rev() {
            // SAFETY: the outbox changes only after the other side has answered the last write,
            // and is dropped only after `settle`, or after the endpoint.
            let bytes = unsafe { Spans::one(bytes) };
            endpoint.post_write_raw(if left == 0 { at.data(0) } else { at }, bytes)?;
        }
        Ok(())
    }

    fn recv(&mut self, _: usize) -> Result<()> {
        let Ends { endpoint, own, .. } = &mut self.ends;
        loop {
            match endpoint.next_event() {
                Event::Written(_) => break,
                Event::Joined(_) => {}
                other => bail!("a write was due, but there came {other:?}"),
            }
        }
        self.windows += 1;
        payload::check(endpoint.registered(*own)?, self.windows, self.fresh)
    }

    fn settle(&mut self) -> Result<()> {
        self.ends.settle()
    }

    fn audit(&mut self) -> Result<()> {
        let written = self.ends.endpoint.registered(self.ends.own)?;
        payload::audit(written, self.fresh)
    }
}

/// Each atomic adds 1 to every number of an array.
pub struct Sums {
    ends: Ends,
    ones: Vec<u8>,
    awaited: u64,
}

impl Sums {
    const SUM: Atomic = Atomic { operation: Operation::Sum, number: NumberType::U64, fetch: false };

    pub fn new(mut link: Link, part: &Part) -> Result<Self> {
        let (size, limit) =
            (part.figure.size, 8 * link.endpoint.atomic_limit(link.peers[0], Self::SUM)?);
        let fits = size.is_multiple_of(8) && (8..=limit).contains(&size);
        ensure!(fits, "an atomic's size is a multiple of 8, from 8 to {limit}");
        let ones = 1u64.to_le_bytes().repeat(part.sends / 8);
        Ok(Self { ends: Ends::new(link, part.receives)?, ones, awaited: 0 })
    }
}

impl Channel for Sums {
    fn send(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            // SAFETY: the operands never change, and are dropped only after `settle`, or with the
            // process.
            let ones = unsafe { Spans::one(self.ones.as_slice()) };
            self.ends.endpoint.post_atomic_raw(
                self.ends.theirs.options(Options::SILENT),
                Self::SUM,
                ones,
            )?;
        }
        Ok(())
    }

    fn recv(&mut self, count: usize) -> Result<()> {
        let Ends { endpoint, own, .. } = &mut self.ends;
        self.awaited += count as u64;
        while endpoint.registered(*own)?[..8] != self.awaited.to_le_bytes() {
            if let Some(event @ (Event::Completed(_) | Event::Left(..))) = endpoint.try_event() {
                bail!("an atomic was due, but there came {event:?}");
            }
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        self.ends.settle()
    }

    fn audit(&mut self) -> Result<()> {
        payload::check(self.ends.endpoint.registered(self.ends.own)?, self.awaited, true)
            .map_err(|_| anyhow!("the sums differ from the number of atomics"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Write,
    Read,
    Fetch,
}

/// The leader's blocking calls on 8 bytes, while the follower waits for the end of the batch.
pub struct Trips {
    ends: Ends,
    access: Access,
    leads: bool,
    /// What the follower's memory holds.
    number: u64,
}

impl Trips {
    const COUNT: usize = 32;

    pub fn new(link: Link, access: Access, leads: bool) -> Result<Self> {
        Ok(Self { ends: Ends::new(link, 8)?, access, leads, number: 0 })
    }

    #[inline(always)]
    fn trip(&mut self) -> Result<()> {
        let (Ends { endpoint, theirs, .. }, mut seen) = (&mut self.ends, [!self.number]);
        match self.access {
            Access::Write => {
                self.number += 1;
                return Ok(endpoint.write(*theirs, &self.number.to_ne_bytes())?);
            }
            Access::Read => {
                let mut bytes = seen[0].to_ne_bytes();
                endpoint.read(*theirs, &mut bytes)?;
                seen[0] = u64::from_ne_bytes(bytes);
            }
            Access::Fetch => endpoint.atomic(*theirs, Operation::Sum, &[1], &mut seen)?,
        }
        ensure!(seen == [self.number], "{} came back instead of {}", seen[0], self.number);
        self.number += u64::from(self.access == Access::Fetch);
        Ok(())
    }
}

impl Subject for Trips {
    fn batch(&mut self, samples: &mut Samples) -> Result<()> {
        if !self.leads {
            let (Ends { endpoint, peer, own, .. }, mut due) = (&mut self.ends, [0; 8]);
            endpoint.recv_from(*peer, &mut due)?;
            ensure!(*endpoint.registered(*own)? == due, "the memory lacks the last change");
            return Ok(());
        }
        for _ in 0..4 {
            let start = Instant::now();
            (0..Self::COUNT).try_for_each(|_| self.trip())?;
            samples.add(start.elapsed(), 2 * Self::COUNT);
        }
        Ok(self.ends.endpoint.send(self.ends.peer, &self.number.to_ne_bytes())?)
    }
}
