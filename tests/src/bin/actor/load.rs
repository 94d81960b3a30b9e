//! Every kind of operation at once, both ways, with every byte checked.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use transom_linux::{
    Atomic, Completion, Endpoint, Error, Filter, Key, NumberType, OpId, Operation, PeerId, Rights,
    Segment,
};
use transom_tests::payload::{assert_same, pattern};

use crate::Result;

/// Every payload is a part of this, and so is all memory that is registered or shared.
pub static BLOCK: LazyLock<Vec<u8>> = LazyLock::new(|| pattern(0, 400_000));
const KEY_TAG: u64 = 0;
const TAG: u64 = 1;
/// How many operations are kept open each way.
const WINDOW: usize = 4;

/// The part of the block that the message with this number holds. Each protocol has its share.
pub fn part(number: u64) -> Range<usize> {
    let mut rng = Rng::with_seed(number);
    // Not as `usize`, which would give a 32-bit process other numbers.
    let (start, most) = (rng.u32(..4096), [100, 16_000, 65_000, 390_000][rng.u8(..4) as usize]);
    start as usize..(start + rng.u32(..most)) as usize
}

/// What an endpoint offers to all its peers.
pub struct Offerings {
    key: Key,
    segment: Arc<Segment>,
}

impl Offerings {
    pub fn new(endpoint: &mut Endpoint) -> Result<Self> {
        let mut segment = Segment::new(BLOCK.len())?;
        segment.copy_from_slice(&BLOCK);
        endpoint.set_handler(0, |it| assert_same(it.payload, &BLOCK[part(it.header)]))?;
        let key = endpoint.register(BLOCK.clone(), Rights::all(), None)?;
        Ok(Self { key, segment: segment.into() })
    }
}

enum Job {
    Key,
    /// With the number of the message that it should get.
    Receive(u64),
    /// With what its buffer must then hold, if it fetches anything.
    Outgoing(Option<Range<usize>>),
}

/// The traffic with one peer.
pub struct Load {
    peer: PeerId,
    key: Option<Key>,
    open: HashMap<OpId, Job>,
    sent: u64,
    received: u64,
    rng: Rng,
}

impl Load {
    pub fn start(endpoint: &mut Endpoint, own: &Offerings, peer: PeerId) -> Result<Self> {
        let (open, rng) = (HashMap::new(), Rng::new());
        let mut load = Self { peer, key: None, open, sent: 0, received: 0, rng };
        let for_key = endpoint.post_recv(Filter::tag(KEY_TAG).peer(peer), vec![0; 16])?;
        load.open.insert(for_key, Job::Key);
        endpoint.send(peer.tag(KEY_TAG), &own.key.to_bytes())?;
        load.refill(endpoint, own);
        Ok(load)
    }

    /// How many operations have not completed.
    pub fn open(&self) -> usize {
        self.open.len()
    }

    /// Checks one of its completions, and returns whether that was a success.
    pub fn complete(&mut self, endpoint: &Endpoint, done: Completion) -> bool {
        // The sends that a dead peer had not completed leave gaps among those that it had.
        let is_dead = endpoint.peers().all(|peer| peer != self.peer);
        match (self.open.remove(&done.op).expect("it has completed before"), done.result) {
            (_, Err(Error::PeerGone(..) | Error::Truncated { .. })) if is_dead => return false,
            (_, Err(error)) => panic!("{error}"),
            (Job::Key, _) => self.key = Some(Key::from_bytes(done.buffer.try_into().unwrap())),
            (Job::Receive(expected), Ok(message)) => {
                let number = message.data.unwrap();
                assert!(number == expected || is_dead && number > expected, "out of order");
                assert_same(&done.buffer[..message.len], &BLOCK[part(number)]);
            }
            (Job::Outgoing(Some(part)), _) => assert_same(&done.buffer, &BLOCK[part]),
            (Job::Outgoing(None), _) => {}
        }
        true
    }

    pub fn refill(&mut self, endpoint: &mut Endpoint, own: &Offerings) {
        let receives = self.open.values().filter(|job| matches!(job, Job::Receive(_))).count();
        let outgoing = self.open.len() - receives;
        for _ in receives..WINDOW {
            let (part, filter) = (part(self.received), Filter::tag(TAG).peer(self.peer));
            let Ok(op) = endpoint.post_recv(filter, vec![0; part.len()]) else { break };
            self.open.insert(op, Job::Receive(self.received));
            self.received += 1;
        }
        for _ in outgoing..WINDOW {
            let Some((op, fetched)) = self.post(endpoint, own) else { break };
            self.open.insert(op, Job::Outgoing(fetched));
        }
    }

    fn post(
        &mut self,
        endpoint: &mut Endpoint,
        own: &Offerings,
    ) -> Option<(OpId, Option<Range<usize>>)> {
        let (peer, number) = (self.peer, self.rng.u64(..));
        let (any, next, to) = (part(number), part(self.sent), peer.tag(TAG).data(self.sent));
        let at = self.key.map(|key| peer.at(key, any.start as u64));
        let op = match (self.rng.u8(..8), at) {
            (0, Some(at)) => return Some((endpoint.post_write(at, BLOCK[any].into()).ok()?, None)),
            (1, Some(at)) => {
                return Some((endpoint.post_read(at, vec![0; any.len()]).ok()?, Some(any)));
            }
            (2, Some(at)) => {
                let read =
                    Atomic { operation: Operation::Read, number: NumberType::U8, fetch: true };
                let op = endpoint.post_atomic(at, read, vec![0; 16]).ok()?;
                return Some((op, Some(any.start..any.start + 16)));
            }
            (3, _) => {
                let op = endpoint.post_send(peer.active(0, number), BLOCK[any].into()).ok()?;
                return Some((op, None));
            }
            (4, _) => endpoint.post_segment(to, &own.segment, next).ok()?,
            (5, _) if let Ok(loan) = endpoint.lend(peer, next.len()) => {
                assert!(endpoint.fill(&loan, |packer| packer.push(&BLOCK[next])).ok()?);
                endpoint.post_loan(to, loan).ok()?
            }
            _ => endpoint.post_send(to, BLOCK[next].into()).ok()?,
        };
        self.sent += 1;
        Some((op, None))
    }
}
