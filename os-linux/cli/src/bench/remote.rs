//! Writes and atomics. Each process changes the other's registered memory, and watches its own.

#![allow(unsafe_code)]

use anyhow::{Result, anyhow, bail, ensure};
use transom_linux::{
    At, Atomic, Endpoint, Event, Key, NumberType, Operation, Options, PeerId, Rights, Spans,
};

use super::payload::{self, Outbox};
use super::traffic::{Channel, Part};

/// This side's registered memory, and the other's.
struct Ends<'a> {
    endpoint: &'a mut Endpoint,
    peer: PeerId,
    own: Key,
    theirs: At,
}

impl<'a> Ends<'a> {
    fn new(endpoint: &'a mut Endpoint, peer: PeerId, len: usize) -> Result<Self> {
        let own = endpoint.register(crate::buffer::zeroed(len)?, Rights::all(), Some(peer))?;
        let mut theirs = [0; 16];
        endpoint.send(peer, &own.to_bytes())?;
        endpoint.recv_from(peer, &mut theirs)?;
        let theirs = peer.at(Key::from_bytes(theirs), 0).options(Options::SILENT);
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

impl Drop for Ends<'_> {
    fn drop(&mut self) {
        let _ = self.endpoint.withdraw(self.own);
    }
}

/// The writes of one window have the same bytes, and the last raises an event at the target.
pub struct Writes<'a> {
    ends: Ends<'a>,
    outbox: Outbox,
    windows: u64,
    fresh: bool,
}

impl<'a> Writes<'a> {
    pub fn new(endpoint: &'a mut Endpoint, peer: PeerId, part: Part) -> Result<Self> {
        let (ends, fresh) = (Ends::new(endpoint, peer, part.receives)?, part.fresh);
        Ok(Self { ends, outbox: Outbox::new(part.sends, fresh)?, windows: 0, fresh })
    }
}

impl Channel for Writes<'_> {
    fn send(&mut self, count: usize) -> Result<()> {
        let Ends { endpoint, theirs, .. } = &mut self.ends;
        self.outbox.send(1, |bytes| {
            for left in (0..count).rev() {
                let at = if left == 0 { theirs.data(0) } else { *theirs };
                // SAFETY: the outbox changes only after the other side has answered the last write,
                // and is dropped only after `settle`, or with the process.
                endpoint.post_write_raw(at, unsafe { Spans::one(bytes) })?;
            }
            Ok(())
        })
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
        payload::audit(written, self.windows, self.fresh)
    }
}

/// Each atomic adds 1 to every number of an array.
pub struct Sums<'a> {
    ends: Ends<'a>,
    ones: Vec<u8>,
    awaited: u64,
}

impl<'a> Sums<'a> {
    const SUM: Atomic = Atomic { operation: Operation::Sum, number: NumberType::U64, fetch: false };

    pub fn new(endpoint: &'a mut Endpoint, peer: PeerId, part: Part) -> Result<Self> {
        let (size, limit) = (part.figure.size, 8 * endpoint.atomic_limit(peer, Self::SUM)?);
        let fits = size.is_multiple_of(8) && (8..=limit).contains(&size);
        ensure!(fits, "an atomic's size is a multiple of 8, from 8 to {limit}");
        let ones = 1u64.to_le_bytes().repeat(part.sends / 8);
        Ok(Self { ends: Ends::new(endpoint, peer, part.receives)?, ones, awaited: 0 })
    }
}

impl Channel for Sums<'_> {
    fn send(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            // SAFETY: the operands never change, and are dropped only after `settle`, or with the
            // process.
            let ones = unsafe { Spans::one(self.ones.as_slice()) };
            self.ends.endpoint.post_atomic_raw(self.ends.theirs, Self::SUM, ones)?;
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
