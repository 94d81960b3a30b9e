//! Transom's blocking tagged calls, as any program would use them.

use anyhow::{Result, ensure};
use transom_linux::{Endpoint, Filter, PeerId};

use super::traffic::Pipe;

pub const TAG: u64 = 0x7261_6e73;

pub struct Tagged<'a> {
    pub endpoint: &'a mut Endpoint,
    pub peer: PeerId,
}

impl Pipe for Tagged<'_> {
    #[inline(always)]
    fn send(&mut self, message: &[u8]) -> Result<()> {
        Ok(self.endpoint.send(self.peer.tag(TAG), message)?)
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        let len = self.endpoint.recv_from(Filter::tag(TAG).peer(self.peer), buffer)?.len;
        ensure!(len == buffer.len(), "a message has {len} bytes instead of {}", buffer.len());
        Ok(())
    }
}
