//! Which bytes of a packet are next in the stream, and when to say so.

use super::packet::reached;
use crate::layout::{
    COUNT_START, PACKET_ANSWER, PACKET_NAK, PACKET_REPORT, PACKET_URGENT, Packet, SEQUENCE_START,
};

/// A packet that this many later ones have overtaken is dropped, long before its position could
/// come round again.
const MAX_AGE: u32 = 4096;
/// How many packets behind one gap each bring a NAK at once. The second makes up for a lost first.
const PROMPT_NAKS: u8 = 2;

pub(super) struct Receiver {
    position: u32,
    newest: u32,
    /// How many packets have come from beyond `position`, if the newest did.
    beyond: u8,
    /// Whether the newest packet wants an answer, and has had none.
    unanswered: bool,
    /// When an acknowledgement must go, if nothing carries it before.
    pub due: u64,
}

impl Receiver {
    pub const fn new() -> Self {
        let (position, newest) = (SEQUENCE_START, COUNT_START - 1);
        Self { position, newest, beyond: 0, unanswered: false, due: u64::MAX }
    }

    pub fn is_stale(&self, head: &Packet) -> bool {
        !head.sequence.is_multiple_of(4) || !reached(head.number, self.newest.wrapping_sub(MAX_AGE))
    }

    pub fn is_newest(&self, head: &Packet) -> bool {
        !reached(self.newest, head.number)
    }

    pub fn is_next(&self, head: &Packet) -> bool {
        head.sequence == self.position
    }

    /// Returns the part of `stream` that is next. An answer is due at the time `later`, or at once.
    pub fn take<'a>(&mut self, head: &Packet, stream: &'a [u8], later: u64) -> &'a [u8] {
        let (fresh, gap) = self.advance(head.sequence, stream);
        let wants_answer = !stream.is_empty() || head.flags & (PACKET_REPORT | PACKET_URGENT) != 0;
        if self.is_newest(head) {
            (self.newest, self.unanswered) = (head.number, wants_answer);
            self.beyond = if gap { self.beyond.saturating_add(1) } else { 0 };
        }
        if head.flags & PACKET_URGENT != 0 {
            self.due = 0;
        } else if wants_answer {
            self.answer_by(later, gap);
        }
        fresh
    }

    /// As `take` for a continuation, which nothing can have overtaken.
    pub fn take_continuation<'a>(&mut self, at: u32, stream: &'a [u8], later: u64) -> &'a [u8] {
        let (fresh, gap) = self.advance(at, stream);
        self.beyond = if gap { self.beyond.saturating_add(1) } else { 0 };
        self.answer_by(later, gap);
        fresh
    }

    /// Moves past the part of `stream` that is next. Returns that, and whether a gap lay before it.
    fn advance<'a>(&mut self, at: u32, stream: &'a [u8]) -> (&'a [u8], bool) {
        let gap = !reached(self.position, at);
        let known = self.position.wrapping_sub(at) as usize;
        let fresh = stream.get(known..).filter(|_| !gap).unwrap_or_default();
        self.position = self.position.wrapping_add(fresh.len() as u32);
        (fresh, gap)
    }

    fn answer_by(&mut self, later: u64, gap: bool) {
        self.due = if gap && self.beyond <= PROMPT_NAKS { 0 } else { self.due.min(later) };
    }

    /// Puts the acknowledgement into a packet that is about to go.
    pub fn acknowledge(&mut self, head: &mut Packet) {
        (head.ack, head.echo, self.due) = (self.position, self.newest, u64::MAX);
        if self.beyond != 0 {
            head.flags |= PACKET_NAK;
        }
        if core::mem::take(&mut self.unanswered) {
            head.flags |= PACKET_ANSWER;
        }
    }
}
