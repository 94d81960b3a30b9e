//! Messages that are written in a segment and read there.

#![allow(unsafe_code)]

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use transom_linux::{Endpoint, Filter, OpId, PeerId, Segment};

use super::payload;
use super::tagged::TAG;
use super::traffic::{Channel, Part};

pub struct Views<'a> {
    endpoint: &'a mut Endpoint,
    peer: PeerId,
    part: Part,
    /// Two take turns, so that one is written while the other's release is on its way.
    sources: [(Arc<Segment>, Option<OpId>); 2],
    sent: u64,
    received: u64,
}

impl<'a> Views<'a> {
    pub fn new(endpoint: &'a mut Endpoint, peer: PeerId, part: Part) -> Result<Self> {
        let source = || Segment::new(part.sends.max(1)).map(|segment| (segment.into(), None));
        Ok(Self { endpoint, peer, part, sources: [source()?, source()?], sent: 0, received: 0 })
    }
}

impl Channel for Views<'_> {
    fn send(&mut self, count: usize) -> Result<()> {
        let Part { sends, fresh, .. } = self.part;
        for _ in 0..count {
            self.sent += 1;
            let (segment, send) = &mut self.sources[self.sent as usize % 2];
            if let Some(op) = send.take() {
                self.endpoint.wait(op)?.result?;
            }
            let bytes = Arc::get_mut(segment).context("a completed send kept its segment")?;
            payload::write(&mut bytes[..sends], self.sent, fresh);
            *send = Some(self.endpoint.post_segment(self.peer.tag(TAG), segment, ..sends)?);
        }
        Ok(())
    }

    fn recv(&mut self, count: usize) -> Result<()> {
        let filter = Filter::tag(TAG).peer(self.peer).view();
        for _ in 0..count {
            self.received += 1;
            let view = self.endpoint.recv_from(filter, &mut [])?.view.context("it is no view")?;
            let bytes = self.endpoint.view(view)?.as_ptr().context("it has no address")?;
            ensure!(bytes.len() == self.part.receives, "a view has {} bytes", bytes.len());
            // SAFETY: the peer is this program, which leaves a message alone until its release.
            payload::check(unsafe { bytes.as_ref() }, self.received, self.part.fresh)?;
            self.endpoint.release(view)?;
        }
        Ok(())
    }

    fn audit(&mut self) -> Result<()> {
        for op in self.sources.iter_mut().filter_map(|(_, send)| send.take()) {
            self.endpoint.wait(op)?.result?;
        }
        Ok(())
    }
}
