//! Active messages, whose handler copies each payload to the receiver's own buffer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use transom_linux::{Endpoint, PeerId};

use super::payload::{Inbox, Outbox};
use super::traffic::{Channel, Part};

const ID: u32 = 0;

/// What the handler and the loop around it tell each other. They run on one thread.
#[derive(Default)]
struct Tally {
    handled: AtomicUsize,
    damaged: AtomicBool,
    /// Asks for an audit of the next message, which is never a timed one.
    audit: AtomicBool,
}

pub struct Active<'a> {
    endpoint: &'a mut Endpoint,
    peer: PeerId,
    outbox: Outbox,
    tally: Arc<Tally>,
    awaited: usize,
}

impl<'a> Active<'a> {
    pub fn new(endpoint: &'a mut Endpoint, peer: PeerId, part: Part) -> Result<Self> {
        let (mut inbox, tally) = (Inbox::new(part.receives, part.fresh)?, Arc::<Tally>::default());
        let told = tally.clone();
        endpoint.set_handler(ID, move |message| {
            let mut result = inbox.recv(1, |buffer| {
                ensure!(buffer.len() == message.payload.len());
                match (buffer.first_chunk_mut::<8>(), message.payload.first_chunk()) {
                    (Some(to), Some(from)) if message.payload.len() == 8 => *to = *from,
                    _ => buffer.copy_from_slice(message.payload),
                }
                Ok(())
            });
            if told.audit.load(Relaxed) {
                told.audit.store(false, Relaxed);
                result = result.and(inbox.audit());
            }
            if result.is_err() {
                told.damaged.store(true, Relaxed);
            }
            told.handled.store(told.handled.load(Relaxed).wrapping_add(1), Relaxed);
        })?;
        Ok(Self { endpoint, peer, outbox: Outbox::new(part.sends, part.fresh)?, tally, awaited: 0 })
    }
}

impl Channel for Active<'_> {
    #[inline(always)]
    fn send(&mut self, count: usize) -> Result<()> {
        self.outbox.send(
            count,
            #[inline(always)]
            |message| Ok(self.endpoint.send(self.peer.active(ID, 0), message)?),
        )
    }

    #[inline(always)]
    fn recv(&mut self, count: usize) -> Result<()> {
        self.awaited = self.awaited.wrapping_add(count);
        let (tally, awaited) = (&*self.tally, self.awaited);
        let ahead = || tally.handled.load(Relaxed).wrapping_sub(awaited).cast_signed();
        self.endpoint.run_until(|| (ahead() >= 0).then_some(()));
        Ok(())
    }

    fn audit(&mut self) -> Result<()> {
        self.tally.audit.store(true, Relaxed);
        ensure!(!self.tally.damaged.load(Relaxed), "a message arrived damaged or out of order");
        Ok(())
    }
}
