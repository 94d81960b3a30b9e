//! What a match costs among many exact tags. One process sends to itself.

use std::time::Instant;

use anyhow::{Result, ensure};
use transom_bench::measure::{Samples, Subject};
use transom_linux::{Endpoint, Filter, OpId, PeerId};

const BATCH: usize = 1000;
/// A prime, so that the tags come in an order that no cache foresees.
const STRIDE: usize = 7919;

/// Keeps a receive posted for each of its tags, or else a message stored.
pub struct Matching {
    endpoint: Endpoint,
    me: PeerId,
    /// In the order of their turns, as are the buffers, so that only the endpoint misses the cache.
    tags: Vec<(u64, Option<OpId>)>,
    turn: usize,
}

impl Matching {
    pub fn new(count: usize, posts: bool) -> Result<Self> {
        let mut endpoint = Endpoint::new()?;
        let me = endpoint.loopback()?;
        let mut tags: Vec<_> =
            (0..count).map(|turn| ((turn * STRIDE % count) as u64, None)).collect();
        let mut by_tag: Vec<_> = tags.iter_mut().map(|entry| (entry, vec![0; 8])).collect();
        by_tag.sort_by_key(|((tag, _), _)| *tag);
        for (&mut (tag, ref mut op), buffer) in by_tag {
            if posts {
                *op = Some(endpoint.post_recv(Filter::tag(tag), buffer)?);
            } else {
                endpoint.send(me.tag(tag), &tag.to_le_bytes())?;
            }
        }
        Ok(Self { endpoint, me, tags, turn: 0 })
    }
}

impl Subject for Matching {
    fn batch(&mut self, samples: &mut Samples) -> Result<()> {
        let start = Instant::now();
        for _ in 0..BATCH {
            self.turn = (self.turn + 1) % self.tags.len();
            let (&mut (tag, ref mut posted), mut bytes) = (&mut self.tags[self.turn], [0; 8]);
            self.endpoint.send(self.me.tag(tag), &tag.to_le_bytes())?;
            if let Some(op) = posted {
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
}
