//! This side's requests to one peer's registered memory, in the order issued.
//!
//! ```text
//!   queue --its frames are out--> awaiting --RESULT--> complete
//!     ^  \                           | GRANT               ^
//!     |   `-- in a segment: copied   v                     |
//!     `------- declined --------- pulling -----------------'
//! ```
//!
//! The target runs writes and atomics as they come, but a read takes a while. So only other reads
//! go out while one is open. Requests need no credit, and pass messages that wait for some.

#![allow(unsafe_code)]

use zerocopy::IntoBytes;

use super::keys::Key;
use crate::endpoint::ops::{Op, Ops, State};
use crate::endpoint::slab::List;
use crate::endpoint::{Error, PeerId};
use crate::layout::{
    self, Access, Capabilities, Done, KIND_ATOMIC, KIND_GRANT, KIND_PULL, KIND_READ, KIND_WRITE,
    MAX_FETCH, MAX_REQUESTS, STATUS_BAD_KEY, STATUS_MORE, STATUS_NOT_PERMITTED, STATUS_OK,
    STATUS_OUT_OF_BOUNDS,
};
use crate::link::{Head, Incoming, Link, LinkError, Port, Violation};
use crate::memory::{Barrier, Memory, fits};
use crate::transfer::atomic::{NumberType, Operation};
use crate::transfer::eager::Label;
use crate::transfer::pull::{Pull, Pulled, Remote, SEGMENT_BURST};
use crate::transfer::{CopyEngine, Sink, Spans};

/// The most frames that one call sends.
const BURST: usize = 16;

/// An atomic operation on an array of numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Atomic {
    /// What becomes of each number.
    pub operation: Operation,
    /// Their type.
    pub number: NumberType,
    /// Whether their former values are wanted.
    pub fetch: bool,
}

impl Atomic {
    /// The most bytes that one can fetch.
    pub const MAX_FETCH: usize = MAX_FETCH as usize;

    /// How many numbers one such operation may have on this link, or 0 if the peer does none.
    pub(super) fn limit<P: Port>(&self, link: &Link<P>) -> usize {
        let Self { operation, number, fetch } = *self;
        let supported = link.peer_capabilities().contains(number.capability())
            && operation.is_defined_for(number)
            && (fetch || operation.inputs() != 0);
        let sent = link.frame_limit(size_of::<layout::Atomic>()).checked_div(operation.inputs());
        let bytes =
            sent.unwrap_or(usize::MAX).min(if fetch { MAX_FETCH as usize } else { usize::MAX });
        if supported { bytes / number.size() } else { 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Write,
    Read { may_pull: bool },
    Atomic(Atomic),
}

#[derive(Clone, Copy, Debug)]
pub(in crate::endpoint) struct Request {
    pub(super) kind: Kind,
    pub(super) key: Key,
    pub(super) offset: u64,
    /// How many of the target's bytes it concerns, and how many of those have moved.
    pub(super) len: usize,
    pub(super) done: usize,
}

impl Request {
    pub fn has_begun(&self) -> bool {
        self.done != 0
    }

    fn is_read(&self) -> bool {
        matches!(self.kind, Kind::Read { .. })
    }

    fn is_fetch(&self) -> bool {
        matches!(self.kind, Kind::Atomic(Atomic { fetch: true, .. }))
    }

    /// Where its result starts in its buffer, and how long that is.
    fn result(&self) -> (usize, usize) {
        match self.kind {
            Kind::Read { .. } => (0, self.len),
            Kind::Atomic(atomic) if atomic.fetch => {
                (self.len * atomic.operation.inputs(), self.len)
            }
            _ => (0, self.done),
        }
    }

    /// Whether the peer does such a thing.
    pub(super) fn check<P: Port>(&self, link: &Link<P>) -> Result<(), Error> {
        match self.kind {
            Kind::Atomic(atomic) => match atomic.limit(link) * atomic.number.size() {
                0 => Err(Error::Unsupported),
                limit if self.len > limit => Err(Error::OverLimit { len: self.len, limit }),
                _ => Ok(()),
            },
            _ if link.peer_capabilities().contains(Capabilities::RMA) => Ok(()),
            _ => Err(Error::Unsupported),
        }
    }

    /// Sends its next frame if there is room, and returns whether that was its last.
    fn send<P: Port>(&mut self, link: &mut Link<P>, label: Label, spans: &Spans) -> Option<bool> {
        let (key, offset, length, done) =
            (self.key.id, self.offset, self.len as u64, self.done as u64);
        match self.kind {
            Kind::Read { may_pull } => {
                let pulls = link.capabilities().contains(Capabilities::PEER_COPY);
                let kind = if may_pull && pulls && self.len > link.peer_pool() / 8 {
                    KIND_PULL
                } else {
                    KIND_READ
                };
                link.send_records(
                    Head::new(kind, 0),
                    Access { key, offset, length, done }.as_bytes(),
                )
                .then_some(true)
            }
            Kind::Atomic(Atomic { operation, number, fetch }) => {
                let (count, inputs) =
                    ((self.len / number.size()) as u32, self.len * operation.inputs());
                let (operation, number, fetch) = (operation as u8, number as u8, fetch.into());
                let record =
                    layout::Atomic { key, offset, count, operation, number, fetch, reserved: 0 };
                link.send(Head::new(KIND_ATOMIC, 0), record.as_bytes(), spans, 0, inputs)
                    .then_some(true)
            }
            Kind::Write => {
                let words = [label.data().unwrap_or(0), key, offset, length, done];
                let records = words.get(usize::from(label.data().is_none())..)?.as_bytes();
                let len = (self.len - self.done).min(link.frame_limit(records.len()));
                if link.send(label.head(KIND_WRITE), records, spans, self.done, len) {
                    self.done += len;
                    return Some(self.done == self.len);
                }
                // The pool may just have turned out to have no memory.
                (len > link.frame_limit(records.len())).then_some(false)
            }
        }
    }

    /// Copies the next bytes to or from an attached segment, and returns whether they were the last.
    fn copy(&mut self, segment: &impl Memory, spans: &mut Spans) -> Result<bool, Error> {
        let offset =
            usize::try_from(self.offset).ok().filter(|&at| fits(at, self.len, segment.size()));
        let (at, len) = (
            offset.ok_or(Error::OutOfBounds)? + self.done,
            SEGMENT_BURST.min(self.len - self.done),
        );
        match segment.coherent().filter(|_| self.kind == Kind::Write) {
            Some(memory) => {
                spans.read(self.done, len, |done, piece| memory.write(at + done, piece))
            }
            None => spans.copy_from(self.done, len, segment, at),
        }
        segment.barrier(Barrier::Full);
        self.done += len;
        Ok(self.done == self.len)
    }
}

#[derive(Debug)]
pub(in crate::endpoint) struct Initiator {
    queue: List,
    awaiting: List,
    pulling: List,
    /// How many requests are in `awaiting`, and how many of those are reads.
    open: u32,
    reads: u32,
    fetching: bool,
}

impl Initiator {
    pub const fn new() -> Self {
        let (queue, awaiting, pulling) = (List::EMPTY, List::EMPTY, List::EMPTY);
        Self { queue, awaiting, pulling, open: 0, reads: 0, fetching: false }
    }

    /// Whether it has nothing to do, and holds back no message.
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.pulling.is_empty() && self.reads == 0
    }

    /// The serial number above which messages must wait.
    pub fn barrier(&self, ops: &Ops) -> u64 {
        // Reads that were declined come round again, and are then out of order in two lists.
        let is_again = |op: &Op| {
            matches!(
                op.state,
                State::Requesting(Request { kind: Kind::Read { may_pull: false }, .. })
            )
        };
        let again = ops.table.iter(self.queue).take_while(|(_, op)| is_again(op)).count();
        let reading = if self.reads != 0 { self.awaiting } else { List::EMPTY };
        let oldest = ops.table.iter(self.queue).take(again + 1).chain(ops.table.iter(reading));
        let oldest = oldest.chain(ops.table.iter(self.pulling).take(1));
        oldest.map(|(_, op)| op.serial).min().unwrap_or(u64::MAX)
    }

    pub(super) fn push(&mut self, ops: &mut Ops, index: u32, request: Request) {
        ops.set_state(index, State::Requesting(request));
        ops.table.push(&mut self.queue, index);
    }

    /// Moves the oldest pull and the queue on. Returns whether there was work that sent no frame.
    pub fn pump<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops) -> bool {
        let mut busy = self.pull(link, ops).is_some();
        for _ in 0..BURST {
            let Some(copied) = self.step(link, ops) else { break };
            busy |= copied;
        }
        busy
    }

    /// Sends one frame, or copies once and says so.
    fn step<P: Port>(&mut self, link: &mut Link<P>, ops: &mut Ops) -> Option<bool> {
        let index = self.queue.first().filter(|_| link.is_attached())?;
        let Op { state: State::Requesting(request), spans, envelope: Some(envelope), .. } =
            ops.table.get_mut(index)?
        else {
            return None;
        };
        let (label, writes) = (envelope.label, request.kind == Kind::Write);
        let direct =
            request.key.segment != 0 && (request.is_read() || writes && label.data().is_none());
        let segment =
            direct.then(|| link.port_mut().segment(request.key.segment, writes)).flatten();
        let outcome = if let Some(segment) = segment.filter(|it| !writes || it.coherent().is_some())
        {
            (self.open == 0 && self.pulling.is_empty()).then_some(())?;
            match request.copy(segment, spans) {
                Ok(false) => return Some(true),
                last => last.map(drop),
            }
        } else if let Err(error) = request.check(link) {
            Err(error)
        } else {
            let reading = self.reads != 0 || !self.pulling.is_empty();
            let held = (reading && !request.is_read()) || (self.fetching && request.is_fetch());
            (!held && self.open < MAX_REQUESTS).then_some(())?;
            let Some(last) = request.send(link, label, spans) else {
                return request.check(link).is_err().then_some(false);
            };
            if last {
                let request = *request;
                (self.open, self.reads) =
                    (self.open + 1, self.reads + u32::from(request.is_read()));
                self.fetching |= request.is_fetch();
                ops.table.unlink(&mut self.queue, index);
                ops.table.push(&mut self.awaiting, index);
                ops.set_state(index, State::Awaiting(request));
            }
            return Some(false);
        };
        ops.table.unlink(&mut self.queue, index);
        ops.finish(index, outcome);
        Some(true)
    }

    fn pull<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops) -> Option<()> {
        let index = self.pulling.first()?;
        let Op { state: State::Granted { request, pull, revocations }, spans, .. } =
            ops.table.get_mut(index)?
        else {
            return None;
        };
        // SAFETY: the buffers stay until the read completes, and `detach` comes before that.
        let left = match unsafe { pull.step(link, spans, *revocations) } {
            Pulled::Busy | Pulled::Void => return Some(()),
            Pulled::Done => None,
            Pulled::Declined(left) => Some(left.start),
            Pulled::BadAddress => Some(0),
        };
        let rest =
            left.map(|done| Request { kind: Kind::Read { may_pull: false }, done, ..*request });
        ops.table.unlink(&mut self.pulling, index);
        match rest {
            Some(rest) => {
                ops.set_state(index, State::Requesting(rest));
                ops.table.push_front(&mut self.queue, index);
            }
            None => ops.finish(index, Ok(())),
        }
        Some(())
    }

    /// Takes an answer to the oldest open request. `revocations` is how many have been read.
    pub fn on_answer<P: Port>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops,
        mut frame: Incoming,
        (peer, revocations): (PeerId, u32),
    ) -> Result<(), LinkError> {
        let (index, region) =
            (self.awaiting.first().ok_or(frame.unexpected())?, &link.regions().peer);
        let op = ops.table.get_mut(index).ok_or(frame.unexpected())?;
        let (open, State::Awaiting(request)) = (op.is_open(), &mut op.state) else {
            return Err(frame.unexpected());
        };
        let (mut granted, mut status) = (None, STATUS_OK);
        if frame.head.kind == KIND_GRANT && request.kind == (Kind::Read { may_pull: true }) {
            granted =
                Some(Pull::new(Remote::at(frame.record(region)?), request.len)).filter(|_| open);
        } else {
            Done { status, .. } = frame.record(region)?;
            let ((start, len), payload) = (request.result(), frame.payload());
            let left = len.checked_sub(request.done + payload.len);
            if left.is_none() || (status == STATUS_OK && left != Some(0)) {
                return Err(LinkError::Protocol(Violation::Length, payload.len as u32));
            }
            // The buffers of a write, whose answer has no payload, may be read-only.
            if payload.len != 0 {
                op.spans.copy_from(start + request.done, payload.len, region, payload.at);
            }
            request.done += payload.len;
        }
        link.consume()?;
        if status == STATUS_MORE {
            return Ok(());
        }
        let request = *request;
        (self.open, self.reads) = (self.open - 1, self.reads - u32::from(request.is_read()));
        self.fetching &= !request.is_fetch();
        ops.table.unlink(&mut self.awaiting, index);
        if let Some(pull) = granted {
            ops.set_state(index, State::Granted { request, pull, revocations });
            ops.table.push(&mut self.pulling, index);
            return Ok(());
        }
        ops.finish(
            index,
            match status {
                STATUS_OK => Ok(()),
                STATUS_BAD_KEY => Err(Error::BadKey),
                STATUS_NOT_PERMITTED => Err(Error::NotPermitted),
                STATUS_OUT_OF_BOUNDS => Err(Error::OutOfBounds),
                layout::STATUS_UNSUPPORTED => Err(Error::Unsupported),
                _ => Err(Error::Aborted(peer)),
            },
        );
        Ok(())
    }

    /// Completes a request now. One that awaits its answer keeps its place, to receive that.
    pub fn abort(
        &mut self,
        engine: &mut impl CopyEngine,
        ops: &mut Ops,
        index: u32,
        reason: Error,
    ) {
        let list = match ops.table.get_mut(index).map(|op| &mut op.state) {
            // Its frames are still on their way, and a copy to a segment could pass them. So it
            // ends with a write that the target refuses, and awaits that answer.
            Some(State::Requesting(it @ Request { kind: Kind::Write, done: 1.., .. })) => {
                (it.key.segment, it.offset, it.len) = (0, u64::MAX, it.done);
                return ops.complete(index, Err(reason));
            }
            Some(State::Requesting(_)) => &mut self.queue,
            Some(State::Granted { pull, .. }) => {
                pull.stop(engine);
                &mut self.pulling
            }
            Some(State::Awaiting(_)) => return ops.complete(index, Err(reason)),
            _ => return,
        };
        ops.table.unlink(list, index);
        ops.finish(index, Err(reason));
    }
}
