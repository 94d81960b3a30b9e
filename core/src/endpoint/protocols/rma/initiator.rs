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

use super::request::{Kind, Request};
use crate::endpoint::error::Error;
use crate::endpoint::ids::PeerId;
use crate::endpoint::protocols::front::Front;
use crate::endpoint::protocols::state::{Op, Ops, Phase, State, set_phase};
use crate::endpoint::table::op::Subject;
use crate::endpoint::table::slab::{List, Occupied};
use crate::layout::{
    self, Done, KIND_GRANT, MAX_REQUESTS, STATUS_BAD_KEY, STATUS_MORE, STATUS_NOT_PERMITTED,
    STATUS_OK, STATUS_OUT_OF_BOUNDS,
};
use crate::link::{Faulted, Link, Port, Violation};
use crate::memory::Memory;
use crate::served::Served;
use crate::transfer::CopyEngine;
use crate::transfer::eager::Label;
use crate::transfer::pull::{Pull, Pulled, Remote};

/// The most frames that one call sends.
const BURST: usize = 16;

#[derive(Debug)]
pub struct Initiator {
    pub queue: List,
    /// Reads whose pull was declined. They go before the queue.
    pub again: List,
    awaiting: List,
    pulling: List,
    /// The copy for the first of those, once it has begun.
    pull: Option<Served<Pull>>,
    /// How many requests are in `awaiting`, and how many of those are reads.
    open: u32,
    reads: u32,
    fetching: bool,
}

impl Initiator {
    pub const fn new() -> Self {
        let [queue, again, awaiting, pulling] = [List::EMPTY; 4];
        Self { queue, again, awaiting, pulling, pull: None, open: 0, reads: 0, fetching: false }
    }

    pub fn lists(&self) -> [List; 4] {
        [self.queue, self.again, self.awaiting, self.pulling]
    }

    /// Whether it has nothing to do, and holds back no message.
    #[inline]
    pub fn is_idle(&self) -> bool {
        !self.has_work() && self.reads == 0
    }

    /// Whether anything may move without an answer.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.has_unsent() || !self.pulling.is_empty()
    }

    /// Whether a request has frames to send or bytes to copy.
    #[inline]
    pub fn has_unsent(&self) -> bool {
        !self.queue.is_empty() || !self.again.is_empty()
    }

    /// The serial number above which messages must wait.
    pub fn barrier<P: Port>(&self, ops: &Ops<P>) -> u64 {
        // Reads that have come round again are out of order among those that await an answer.
        let reading = ops.table.iter(if self.reads != 0 { self.awaiting } else { List::EMPTY });
        let oldest = [self.queue, self.again, self.pulling].map(|list| ops.table.iter(list).next());
        oldest
            .into_iter()
            .flatten()
            .chain(reading)
            .map(|(_, op)| op.serial)
            .min()
            .unwrap_or(u64::MAX)
    }

    /// Takes a new request that has been checked, and sends it if nothing is ahead and a frame holds it.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn push<P: Port>(
        &mut self,
        link: &mut Link<P>,
        op: &mut Occupied<Op, P>,
        (mut request, label): (Served<Request>, Label),
    ) {
        let first = !P::PROFILE.compact && link.is_attached() && !self.has_unsent();
        let sends = first && request.key.segment == 0 && self.may_send(&request);
        if sends && request.send(link, label, &op.spans) == Some(true) {
            return self.await_answer(op, request);
        }
        op.state.phase = Phase::Requesting(request);
        op.push(&mut self.queue);
    }

    #[inline]
    fn may_send(&self, request: &Request) -> bool {
        let reading = self.reads != 0 || !self.pulling.is_empty();
        let held = (reading && !request.is_read()) || (self.fetching && request.is_fetch());
        !held && self.open < MAX_REQUESTS
    }

    #[inline]
    fn await_answer<P: Port>(&mut self, op: &mut Occupied<Op, P>, request: Served<Request>) {
        (self.open, self.reads) = (self.open + 1, self.reads + u32::from(request.is_read()));
        self.fetching |= request.is_fetch();
        op.state.phase = Phase::Awaiting(request);
        op.push(&mut self.awaiting);
    }

    /// Moves the oldest pull and the queue on. Returns whether there was work that sent no frame.
    pub fn pump<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops<P>) -> bool {
        let mut busy = self.pull(link, ops).is_some();
        for _ in 0..BURST {
            let Some(copied) = self.step(link, ops) else { break };
            busy |= copied;
        }
        busy
    }

    /// Sends one frame, or copies once and says so.
    fn step<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops<P>) -> Option<bool> {
        let index = self.again.first().or(self.queue.first()).filter(|_| link.is_attached())?;
        let Op {
            state: State { phase: Phase::Requesting(request), .. },
            spans,
            subject: Subject::Message(envelope),
            ..
        } = ops.table.get_mut(index)?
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
            self.may_send(request).then_some(())?;
            let Some(last) = request.send(link, label, spans) else {
                #[cfg(feature = "gpu")]
                if let Some(code) = spans.gpu_failure() {
                    self.abort(link.port_mut(), ops, index, Error::Gpu(code));
                    return Some(true);
                }
                return request.check(link).is_err().then_some(false);
            };
            if last {
                let (request, mut op) = (*request, ops.table.entry(index)?);
                op.unlink(self.next_list());
                self.await_answer(&mut op, request);
            }
            return Some(false);
        };
        ops.table.unlink(self.next_list(), index);
        ops.finish(index, outcome);
        Some(true)
    }

    fn next_list(&mut self) -> &mut List {
        if self.again.is_empty() { &mut self.queue } else { &mut self.again }
    }

    fn pull<P: Port + CopyEngine>(&mut self, link: &mut Link<P>, ops: &mut Ops<P>) -> Option<()> {
        let index = self.pulling.first()?;
        let Op {
            state: State { phase: Phase::Granted { request, from, revocations }, .. },
            spans,
            ..
        } = ops.table.get_mut(index)?
        else {
            return None;
        };
        let pull = match &mut self.pull {
            Some(pull) => pull,
            none => none.insert(Served::new(Pull::new(Remote::at(*from), request.len))?),
        };
        // SAFETY: the buffers stay until the read completes, and `stop_pull` comes before that.
        let left = match unsafe { pull.step(link, spans, *revocations) } {
            Pulled::Busy | Pulled::Void => return Some(()),
            Pulled::Done => None,
            Pulled::Declined(left) => Some(left.start),
            Pulled::BadAddress => Some(0),
        };
        let rest = left.and_then(|done| {
            Served::new(Request { kind: Kind::Read { may_pull: false }, done, ..**request })
        });
        self.pull = None;
        ops.table.unlink(&mut self.pulling, index);
        match rest {
            Some(rest) => {
                set_phase(ops, index, Phase::Requesting(rest));
                ops.table.push(&mut self.again, index);
            }
            None => ops.finish(index, Ok(())),
        }
        Some(())
    }

    /// Takes an answer to the oldest open request. `revocations` is how many have been read.
    #[inline]
    pub fn on_answer<P: Port>(
        &mut self,
        link: &mut Link<P>,
        ops: &mut Ops<P>,
        frame: &mut impl Front,
        (peer, revocations): (PeerId, u32),
    ) -> Result<(), Faulted> {
        let index = self.awaiting.first().ok_or_else(|| frame.unexpected(link))?;
        let mut op = ops.table.entry(index).ok_or_else(|| frame.unexpected(link))?;
        let (open, Op { state: State { phase: Phase::Awaiting(request), .. }, spans, .. }) =
            (op.is_open(), &mut *op)
        else {
            return Err(frame.unexpected(link));
        };
        let (mut granted, mut status) = (None, STATUS_OK);
        if frame.class().0 == KIND_GRANT && request.kind == (Kind::Read { may_pull: true }) {
            granted = Some(frame.record(link)?).filter(|_| open);
        } else {
            Done { status, .. } = frame.record(link)?;
            let ((start, len), payload) = (request.result(), frame.len());
            let left = len.checked_sub(request.done + payload);
            if left.is_none() || (status == STATUS_OK && left != Some(0)) {
                return Err(link.violated(Violation::Length, payload as u32));
            }
            // The buffers of a write, whose answer has no payload, may be read-only.
            if payload != 0 {
                frame.copy_to(link, (spans, start + request.done), (0, payload));
            }
            request.done += payload;
        }
        frame.consume(link)?;
        if status == STATUS_MORE {
            return Ok(());
        }
        let request = *request;
        (self.open, self.reads) = (self.open - 1, self.reads - u32::from(request.is_read()));
        self.fetching &= !request.is_fetch();
        op.unlink(&mut self.awaiting);
        if let Some(from) = granted {
            op.state.phase = Phase::Granted { request, from, revocations };
            op.push(&mut self.pulling);
            return Ok(());
        } else if !P::PROFILE.compact && status == STATUS_OK && open && op.is_ordinary() {
            op.state.phase = Phase::Idle;
            ops.completions.succeed(&mut op);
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

    /// Leaves no copy in flight.
    pub fn stop_pull(&mut self, engine: &mut impl CopyEngine) {
        self.pull.iter_mut().for_each(|pull| pull.stop(engine));
        self.pull = None;
    }

    /// Completes a request now. One that awaits its answer keeps its place, to receive that.
    pub fn abort<P: Port>(
        &mut self,
        engine: &mut impl CopyEngine,
        ops: &mut Ops<P>,
        index: u32,
        reason: Error,
    ) {
        let list = match ops.table.get_mut(index).map(|op| &mut op.state.phase) {
            // Its frames are still on their way, and a copy to a segment could pass them. So it
            // ends with a write that the target refuses, and awaits that answer.
            Some(Phase::Requesting(it)) if it.kind == Kind::Write && it.has_begun() => {
                (it.key.segment, it.offset, it.len) = (0, u64::MAX, it.done);
                return ops.complete(index, Err(reason));
            }
            Some(Phase::Requesting(it)) if it.kind == (Kind::Read { may_pull: false }) => {
                &mut self.again
            }
            Some(Phase::Requesting(_)) => &mut self.queue,
            Some(Phase::Granted { .. }) => {
                if self.pulling.first() == Some(index) {
                    self.stop_pull(engine);
                }
                &mut self.pulling
            }
            Some(Phase::Awaiting(_)) => return ops.complete(index, Err(reason)),
            _ => return,
        };
        ops.table.unlink(list, index);
        ops.finish(index, Err(reason));
    }
}
