//! Registered memory, segments, and operations on a peer's.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;

use transom_core::endpoint::{At, Error, Filter, Key, OpId, PeerId, Rights, To};

use super::Node;
use crate::payload::{Area, Pieces};
use crate::side::Call;

/// The tag of a message that passes a key.
const KEY: u64 = u64::from_le_bytes(*b"some key");

impl Node {
    /// Registers a copy of `bytes`, between guards.
    pub fn register(&mut self, bytes: &[u8], rights: Rights, peer: Option<PeerId>) -> (Key, Area) {
        let mut pieces = Pieces::of(&[bytes]);
        // SAFETY: the node keeps the pieces for as long as it lives.
        let (area, spans) = unsafe {
            let spans = pieces.spans();
            (Area::new(NonNull::new(spans.parts()[0]).unwrap()), spans)
        };
        let key = self.side.register(spans, rights, peer).unwrap();
        assert!(self.registered.insert(key, pieces).is_none(), "a key was given out twice");
        (key, area)
    }

    /// Withdraws a key, and overwrites its memory. Returns what that held.
    pub fn withdraw(&mut self, key: Key) -> Vec<u8> {
        self.side.withdraw(key).unwrap();
        let mut pieces = self.registered.remove(&key).unwrap();
        let bytes = pieces.take();
        self.returned.push(pieces);
        bytes
    }

    /// A segment that starts with `bytes`, and is that long if that is a multiple of 4.
    pub fn segment(&mut self, bytes: &[u8], writable: bool) -> Area {
        let memory = self.side.segment(bytes.len().next_multiple_of(4), writable);
        // SAFETY: the side keeps the segment.
        let area = unsafe { Area::new(memory) };
        area.write(0, bytes);
        area
    }

    /// Posts a send from a segment.
    pub fn post_segment(&mut self, to: impl Into<To>, from: Area, range: Range<usize>) -> OpId {
        let op = self.side.post(Call::Send(to.into()), from.spans(range)).unwrap();
        self.track(op, Pieces::default())
    }

    /// Passes a key to another rank.
    pub async fn send_key(&mut self, rank: usize, key: Key) {
        self.send(self.peer(rank).tag(KEY), &key.to_bytes()).await;
    }

    /// Takes a key from another rank.
    pub async fn recv_key(&mut self, rank: usize) -> Key {
        let done = self.recv(Filter::tag(KEY).peer(self.peer(rank)), 16).await;
        Key::from_bytes(done.bytes.try_into().unwrap())
    }

    /// Posts a write.
    pub fn post_write(&mut self, at: At, bytes: &[u8]) -> OpId {
        self.post_bytes(Call::Write(at), bytes).unwrap()
    }

    /// Posts a read.
    pub fn post_read(&mut self, at: At, len: usize) -> OpId {
        self.post_room(Call::Read(at), len).unwrap()
    }

    /// Waits for a completion, and returns its buffer or its error.
    pub async fn outcome(&mut self, op: OpId) -> Result<Vec<u8>, Error> {
        let done = self.wait(op).await;
        done.result.map(|_| done.bytes)
    }
}
