//! What a match costs among many exact tags. One process sends to itself.

use std::time::Instant;

use anyhow::{Result, ensure};
use transom_linux::{Endpoint, Filter, OpId, PeerId};

use super::measure::{Samples, Subject};

const BATCH: usize = 1000;
/// A prime, so that the tags come in an order that no cache foresees.
const STRIDE: usize = 7919;

/// Keeps a receive posted for each of its tags, or else a message stored.
pub struct Matching {
    endpoint: Endpoint,
    me: PeerId,
    tags: usize,
    posted: Vec<OpId>,
    turn: usize,
}

impl Matching {
    pub fn new(tags: usize, posts: bool) -> Result<Self> {
        let mut endpoint = Endpoint::new()?;
        let (me, mut posted) = (endpoint.loopback()?, Vec::new());
        for tag in 0..tags as u64 {
            if posts {
                posted.push(endpoint.post_recv(Filter::tag(tag), vec![0; 8])?);
            } else {
                endpoint.send(me.tag(tag), &tag.to_le_bytes())?;
            }
        }
        Ok(Self { endpoint, me, tags, posted, turn: 0 })
    }
}

impl Subject for Matching {
    fn batch(&mut self, samples: &mut Samples) -> Result<()> {
        let start = Instant::now();
        for _ in 0..BATCH {
            self.turn = (self.turn + STRIDE) % self.tags;
            let (tag, mut bytes) = (self.turn as u64, [0; 8]);
            self.endpoint.send(self.me.tag(tag), &tag.to_le_bytes())?;
            if let Some(op) = self.posted.get_mut(self.turn) {
                let buffer = self.endpoint.wait(*op)?.buffer;
                bytes.copy_from_slice(&buffer);
                *op = self.endpoint.post_recv(Filter::tag(tag), buffer)?;
            } else {
                self.endpoint.progress();
                self.endpoint.recv_from(Filter::tag(tag), &mut bytes)?;
            }
            ensure!(bytes == tag.to_le_bytes(), "tag {tag} matched another's message");
        }
        samples.add(start.elapsed(), BATCH);
        Ok(())
    }

    fn audit(&mut self) -> Result<()> {
        Ok(())
    }
}
