//! One rank of a case. It keeps the buffers, and checks that each operation completes exactly once.

#![allow(unsafe_code)]

mod active;
mod remote;

use std::collections::{HashMap, HashSet};
use std::task::Poll;

pub use active::{Handled, Log};
use fastrand::Rng;
use transom_core::endpoint::{
    End, Error, Filter, Key, Message, OpId, PeerId, To, UnknownId, Written,
};

use crate::payload::{Pieces, assert_same};
use crate::side::{Call, Limits, News, Patience, Side};

/// The stage of a rank that takes no further part.
pub const GONE: u32 = u32::MAX;

/// A completed operation.
#[derive(Debug)]
pub struct Done {
    /// Its result.
    pub result: Result<Message, Error>,
    /// All of its buffer.
    pub bytes: Vec<u8>,
    /// Where its message starts in a buffer for many.
    pub offset: usize,
    /// The earlier completions of such a buffer, each with the bytes as they were then.
    pub parts: Vec<Done>,
}

impl Done {
    /// Asserts that this is what was received.
    #[track_caller]
    pub fn expect(&self, bytes: &[u8]) -> Message {
        let message = self.result.unwrap();
        assert_same(&self.bytes[self.offset..][..message.len], bytes);
        message
    }
}

/// One rank of a case.
pub struct Node {
    /// Its endpoint. Dropped before the buffers.
    pub side: Box<dyn Side>,
    /// Its number, from 0.
    pub rank: usize,
    /// The other ranks' ids here. Its own place is `None`.
    pub peers: Vec<Option<PeerId>>,
    /// Each rank's limits.
    pub limits: Vec<Limits>,
    /// All ranks have one seed.
    pub seed: u64,
    /// This rank's own.
    pub rng: Rng,
    /// The peers that have gone.
    pub left: HashMap<PeerId, End>,
    /// The peers that have announced room.
    pub room: Vec<PeerId>,
    /// The events of the peers' writes.
    pub written: Vec<Written>,
    /// The latest report of active messages without a handler.
    pub unknown: Option<UnknownId>,
    open: HashMap<OpId, (Pieces, Vec<Done>)>,
    silent: HashSet<OpId>,
    registered: HashMap<Key, Pieces>,
    done: HashMap<OpId, Done>,
    /// Kept after their completion, to see that nothing writes to them late.
    returned: Vec<Pieces>,
    stage: u32,
}

/// Lets the simulator run another rank.
pub async fn pause() {
    let mut paused = false;
    let pause = |_: &mut std::task::Context| {
        if std::mem::replace(&mut paused, true) { Poll::Ready(()) } else { Poll::Pending }
    };
    std::future::poll_fn(pause).await;
}

impl Node {
    /// A rank whose links to all the others are up.
    pub fn new(
        side: Box<dyn Side>,
        peers: Vec<Option<PeerId>>,
        limits: Vec<Limits>,
        seed: u64,
    ) -> Self {
        let rank = peers.iter().position(Option::is_none).expect("a rank is not its own peer");
        let rng = Rng::with_seed(seed ^ (rank as u64 + 1) << 32);
        let (left, room, written, unknown) = Default::default();
        let (open, silent, registered, done, returned, stage) = Default::default();
        Self {
            side,
            rank,
            peers,
            limits,
            seed,
            rng,
            left,
            room,
            written,
            unknown,
            open,
            silent,
            registered,
            done,
            returned,
            stage,
        }
    }

    /// Another rank's id here.
    pub fn peer(&self, rank: usize) -> PeerId {
        self.peers[rank].expect("a rank is not its own peer")
    }

    /// The other one of two ranks.
    pub fn other(&self) -> PeerId {
        self.peer(1 - self.rank)
    }

    /// Each length at which rank 0's messages change protocol, and its neighbours.
    pub fn boundaries(&self) -> Vec<usize> {
        let Limits { inline, inject, eager, large, .. } = self.limits[0];
        let edges = [1, inline - 8, inline, inject, 2 * inject, eager, large];
        edges.into_iter().flat_map(|edge| [edge.saturating_sub(1), edge, edge + 1]).collect()
    }

    /// Posts an operation on these buffers.
    pub fn post(&mut self, call: Call, mut pieces: Pieces) -> Result<OpId, Error> {
        // SAFETY: `open` keeps the pieces until the completion.
        let op = self.side.post(call, unsafe { pieces.spans() })?;
        if call.is_silent() {
            self.silent.insert(op);
        }
        Ok(self.track(op, pieces))
    }

    /// Expects one completion for an operation that was posted on the side itself.
    pub fn track(&mut self, op: OpId, pieces: Pieces) -> OpId {
        assert!(self.open.insert(op, (pieces, Vec::new())).is_none(), "an id was given out twice");
        op
    }

    /// Posts an operation on a list of buffers with these bytes.
    pub fn post_bytes(&mut self, call: Call, bytes: &[u8]) -> Result<OpId, Error> {
        let pieces = Pieces::new(bytes, &mut self.rng);
        self.post(call, pieces)
    }

    /// Posts an operation on a list of buffers with room for `len` bytes.
    pub fn post_room(&mut self, call: Call, len: usize) -> Result<OpId, Error> {
        let pieces = Pieces::room(len, &mut self.rng);
        self.post(call, pieces)
    }

    /// Posts a send, which may be refused.
    pub fn offer(&mut self, to: impl Into<To>, message: &[u8]) -> Result<OpId, Error> {
        self.post_bytes(Call::Send(to.into()), message)
    }

    /// Posts a receive, which may be refused.
    pub fn ask(&mut self, filter: impl Into<Filter>, len: usize) -> Result<OpId, Error> {
        self.post_room(Call::Recv(filter.into()), len)
    }

    /// Posts a flush.
    pub fn post_flush(&mut self, peer: PeerId) -> OpId {
        self.post(Call::Flush(peer), Pieces::default()).unwrap()
    }

    /// Repeats a try call, each time after the event that says that there is room.
    pub async fn insist<T>(
        &mut self,
        mut call: impl FnMut(&mut dyn Side) -> Result<T, Error>,
    ) -> Result<T, Error> {
        loop {
            match call(&mut *self.side) {
                Err(Error::WouldBlock) => _ = self.until(|node| node.room.pop()).await,
                result => return result,
            }
        }
    }

    /// Posts a send.
    pub fn post_send(&mut self, to: impl Into<To>, message: &[u8]) -> OpId {
        self.offer(to, message).unwrap()
    }

    /// Posts a receive.
    pub fn post_recv(&mut self, filter: impl Into<Filter>, len: usize) -> OpId {
        self.ask(filter, len).unwrap()
    }

    /// Sends, and asserts success.
    pub async fn send(&mut self, to: impl Into<To>, message: &[u8]) {
        let op = self.post_send(to, message);
        assert_eq!(self.wait(op).await.result.unwrap().len, message.len());
    }

    /// Receives into `len` bytes.
    pub async fn recv(&mut self, filter: impl Into<Filter>, len: usize) -> Done {
        let op = self.post_recv(filter, len);
        self.wait(op).await
    }

    /// Whether an operation has completed, and has not been waited for.
    pub fn is_done(&mut self, op: OpId) -> bool {
        self.collect();
        self.done.contains_key(&op)
    }

    /// Waits for a completion.
    pub async fn wait(&mut self, op: OpId) -> Done {
        self.until(|node| node.done.remove(&op)).await
    }

    /// Waits for these operations, and asserts that they succeed.
    pub async fn finish(&mut self, ops: impl IntoIterator<Item = OpId>) {
        for op in ops {
            self.wait(op).await.result.unwrap();
        }
    }

    /// Makes progress, and sleeps when there is none, until `look` finds something in the news.
    pub async fn until<T>(&mut self, look: impl FnMut(&mut Self) -> Option<T>) -> T {
        self.watch(Patience::UntilNews, look).await
    }

    /// Makes progress until `look` finds something.
    pub async fn watch<T>(
        &mut self,
        patience: Patience,
        mut look: impl FnMut(&mut Self) -> Option<T>,
    ) -> T {
        loop {
            self.collect();
            if let Some(found) = look(self) {
                return found;
            }
            self.side.step(patience);
            pause().await;
        }
    }

    /// Makes up to this many rounds of progress, without sleeping.
    pub async fn dawdle(&mut self, most: usize) {
        for _ in 0..self.rng.usize(0..=most) {
            self.side.step(Patience::None);
            pause().await;
        }
    }

    /// Waits for every rank to get here, and makes progress meanwhile.
    pub async fn meet(&mut self) {
        self.stage += 1;
        self.side.signal(self.stage);
        self.watch(Patience::UntilSignal, |node| (node.side.slowest() >= node.stage).then_some(()))
            .await;
    }

    /// Waits for every rank to get here, like a process that is stopped.
    pub async fn meet_stopped(&mut self) {
        self.stage += 1;
        self.side.signal(self.stage);
        while self.side.slowest() < self.stage {
            self.side.doze();
            pause().await;
        }
    }

    /// Makes no progress from one meeting of the other ranks to their next.
    pub async fn stand_still(&mut self) {
        self.meet_stopped().await;
        self.meet_stopped().await;
    }

    /// Closes the endpoint. The case then returns.
    pub fn close(&mut self) {
        self.side.close();
        self.stage = GONE;
    }

    /// Dies. The case then returns.
    pub fn die(&mut self) {
        self.side.die();
        self.stage = GONE;
    }

    /// Ends a case: nothing may be left open, and nothing may have been written late.
    pub async fn leave(&mut self) {
        if self.stage != GONE {
            self.meet().await;
            assert!(
                self.open.keys().all(|op| self.silent.contains(op)) && self.done.is_empty(),
                "the case left operations behind"
            );
            assert!(self.written.is_empty(), "an event came that the case did not expect");
            self.side.leave();
        }
        self.registered.values_mut().for_each(|memory| _ = memory.take());
        assert!(self.returned.iter().all(Pieces::is_untouched), "a returned buffer was written");
        self.side.signal(GONE);
    }

    fn collect(&mut self) {
        while let Some(news) = self.side.news() {
            match news {
                News::Completed { op, result, offset, more: true } => {
                    let (pieces, parts) = self.open.get_mut(&op).expect("a part came too late");
                    parts.push(Done { result, bytes: pieces.bytes(), offset, parts: Vec::new() });
                }
                News::Completed { op, result, offset, more: false } => {
                    let (mut pieces, parts) =
                        self.open.remove(&op).expect("an operation completed twice");
                    assert!(result.is_err() || !self.silent.contains(&op), "it was to be silent");
                    self.done.insert(op, Done { result, bytes: pieces.take(), offset, parts });
                    self.returned.push(pieces);
                }
                News::Written(written) => self.written.push(written),
                News::UnknownId(unknown) => self.unknown = Some(unknown),
                News::Left(peer, end) => assert_eq!(self.left.insert(peer, end), None),
                News::Room(peer) => self.room.push(peer),
            }
        }
    }
}
