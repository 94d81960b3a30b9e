//! The firmware's messages on their way to one client: gathered from packets, queued and sent.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use transom_linux::{Endpoint, OpId, PeerId, Segment};
use transom_patterns::channel::Part;

/// After a message of more than this, the next are gathered in a segment. The client then copies them
/// once with `memcpy`, whoever it runs as. It gets no view: one that it kept would hold up the next message.
const LONG: usize = 64 << 10;
/// A segment gets all its memory at once, which holds up the other conversations.
const LARGEST_SEGMENT: usize = 4 << 20;
/// One is read while the next is written.
const SPARE_SEGMENTS: usize = 2;

enum Body {
    Heap(Vec<u8>),
    /// The message is so many bytes at its start.
    Segment(Arc<Segment>, usize),
}

impl Body {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Segment(segment, len) => &segment[..*len],
        }
    }

    fn capacity(&self) -> usize {
        match self {
            Self::Heap(bytes) => bytes.capacity(),
            Self::Segment(segment, _) => segment.len(),
        }
    }

    /// Ends it with these bytes at `offset`. Fails if there is no memory.
    fn put(&mut self, offset: usize, bytes: &[u8]) -> Option<()> {
        match self {
            Self::Heap(all) => {
                all.truncate(offset);
                all.try_reserve(bytes.len()).ok()?;
                all.extend_from_slice(bytes);
            }
            Self::Segment(segment, len) if offset + bytes.len() <= segment.len() => {
                *len = offset + bytes.len();
                Arc::get_mut(segment)?[offset..*len].copy_from_slice(bytes);
            }
            Self::Segment(segment, _) => {
                let mut heap = Self::Heap(Vec::new());
                heap.put(0, &segment[..offset])?;
                *self = heap;
                return self.put(offset, bytes);
            }
        }
        Some(())
    }
}

/// The memory of messages that have gone. Fresh pages would cost more than the copy into them.
#[derive(Default)]
struct Spares {
    heap: Vec<u8>,
    segments: Vec<Arc<Segment>>,
    /// The size of the segments that suit the last long message, if any do.
    size: Option<usize>,
}

impl Spares {
    fn take(&mut self) -> Body {
        let make = |size| Segment::new(size).ok().map(Arc::new);
        match self.size.and_then(|size| self.segments.pop().or_else(|| make(size))) {
            Some(segment) => Body::Segment(segment, 0),
            None => Body::Heap(mem::take(&mut self.heap)),
        }
    }

    fn keep(&mut self, body: Body) {
        match body {
            Body::Heap(bytes) if bytes.capacity() > self.heap.capacity() => self.heap = bytes,
            Body::Segment(segment, _)
                if Some(segment.len()) == self.size && self.segments.len() < SPARE_SEGMENTS =>
            {
                self.segments.push(segment);
            }
            _ => {}
        }
    }

    /// Segments only grow, so that messages of many lengths do not each need a new one.
    fn fit(&mut self, len: usize) {
        if len > self.size.unwrap_or(LONG) {
            self.size = (len <= LARGEST_SEGMENT).then(|| len.next_power_of_two());
            self.segments.clear();
        }
    }
}

#[derive(Default)]
pub(crate) struct Outbox {
    /// The message that has begun.
    open: Option<Body>,
    queue: VecDeque<Body>,
    /// The send that the queue waits for, and the segment that it reads.
    sending: Option<(OpId, Option<Body>)>,
    spares: Spares,
}

impl Outbox {
    /// Whether whole messages wait behind the one that is being sent.
    pub fn is_backed_up(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn is_sending(&self) -> bool {
        self.sending.is_some()
    }

    /// Whether the client has been sent every whole message.
    pub fn is_done(&self) -> bool {
        !self.is_sending() && !self.is_backed_up()
    }

    /// Adds the next part of a message, which goes at once if it ends there and can. Fails if there is no
    /// memory for it.
    #[inline]
    pub fn add(&mut self, endpoint: &mut Endpoint, peer: PeerId, part: Part) -> Option<()> {
        let Part { offset, bytes, is_last, .. } = part;
        if offset != 0 || !is_last {
            self.open.get_or_insert_with(|| self.spares.take()).put(offset, bytes)?;
            self.open.take_if(|_| is_last).map_or(Some(()), |body| self.pass(endpoint, peer, body))
        } else if self.try_send(endpoint, peer, bytes) {
            Some(())
        } else {
            self.queue_copy(bytes)
        }
    }

    fn queue_copy(&mut self, message: &[u8]) -> Option<()> {
        let mut copy = Body::Heap(Vec::new());
        copy.put(0, message).map(|()| self.queue.push_back(copy))
    }

    #[inline]
    fn try_send(&self, endpoint: &mut Endpoint, peer: PeerId, message: &[u8]) -> bool {
        self.is_done() && endpoint.try_send(peer, message).is_ok()
    }

    /// Sends or queues a message that has been gathered.
    fn pass(&mut self, endpoint: &mut Endpoint, peer: PeerId, body: Body) -> Option<()> {
        let message = body.bytes();
        self.spares.fit(message.len());
        if !self.try_send(endpoint, peer, message) {
            // Many may queue for their client, so those must not tie up the memory of longer ones.
            let is_full = message.len() >= body.capacity() / 4;
            if message.len() > LONG && (is_full || !self.is_backed_up()) {
                self.queue.push_back(body);
                return Some(());
            }
            self.queue_copy(message)?;
        }
        self.spares.keep(body);
        Some(())
    }

    /// Sends the queued messages that the client has room for, and posts the next. `posted` is told of
    /// that operation. Returns whether anything went.
    pub fn send(
        &mut self,
        endpoint: &mut Endpoint,
        peer: PeerId,
        posted: impl FnOnce(OpId),
    ) -> bool {
        let had_any = self.sending.is_none() && self.is_backed_up();
        while self.sending.is_none()
            && let Some(body) = self.queue.pop_front()
        {
            if endpoint.try_send(peer, body.bytes()).is_ok() {
                self.spares.keep(body);
                continue;
            }
            self.sending = match body {
                Body::Heap(bytes) => endpoint.post_send(peer, bytes).ok().map(|op| (op, None)),
                Body::Segment(ref segment, len) => {
                    endpoint.post_segment_copy(peer, segment, ..len).ok().map(|op| (op, Some(body)))
                }
            };
        }
        self.sending.as_ref().filter(|_| had_any).map(|&(op, _)| op).map(posted);
        had_any
    }

    /// Takes the completion of its send. The buffer of any other operation is given back.
    pub fn complete(&mut self, op: OpId, buffer: Vec<u8>) -> Option<Vec<u8>> {
        let Some((_, segment)) = self.sending.take_if(|sending| sending.0 == op) else {
            return Some(buffer);
        };
        self.spares.keep(segment.unwrap_or(Body::Heap(buffer)));
        None
    }

    /// Drops all that has not been sent, since the client has gone.
    pub fn clear(&mut self) {
        *self = Self { sending: self.sending.take(), ..Self::default() };
    }
}
