//! Raw posted sends and receives, as middleware uses them.

#![allow(unsafe_code)]

use anyhow::{Result, ensure};
use transom_linux::{Endpoint, Filter, PeerId, Spans};

use super::tagged::TAG;
use super::traffic::Pipe;

pub struct Posted<'a> {
    pub endpoint: &'a mut Endpoint,
    pub peer: PeerId,
}

impl Pipe for Posted<'_> {
    #[inline(always)]
    fn send(&mut self, message: &[u8]) -> Result<()> {
        // SAFETY: `wait` returns only with the completion.
        let op = self.endpoint.post_send_raw(self.peer.tag(TAG), unsafe { Spans::one(message) })?;
        self.endpoint.wait(op)?.result?;
        Ok(())
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        // SAFETY: as above.
        let room = unsafe { Spans::one(&raw mut *buffer) };
        let op = self.endpoint.post_recv_raw(Filter::tag(TAG).peer(self.peer), room)?;
        let len = self.endpoint.wait(op)?.result?.len;
        ensure!(len == buffer.len(), "a message has {len} bytes instead of {}", buffer.len());
        Ok(())
    }
}
