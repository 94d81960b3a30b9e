//! One peer's requests to this side's registered memory.
//!
//! Writes and atomics take effect as their frames are read, so the FIFO always drains. The answers
//! queue here, and the format bounds how many. A key is looked up again for every frame, in or out,
//! so withdrawing it is safe at any moment.

use core::ops::Range;

use heapless::Deque;
use zerocopy::{IntoBytes, TryFromBytes};

use super::keys::{Key, Keys, Rights};
use crate::endpoint::ids::PeerId;
use crate::endpoint::message::Envelope;
use crate::endpoint::protocols::front::Front;
use crate::endpoint::protocols::state::Ops;
use crate::layout::{
    Access, Atomic, Capabilities, Done, KIND_ATOMIC, KIND_GRANT, KIND_PULL, KIND_RESULT,
    KIND_REVOKE, KIND_WRITE, MAX_FETCH, MAX_REQUESTS, Offer, STATUS_MORE, STATUS_OK,
    STATUS_UNSUPPORTED, Span,
};
use crate::link::{Faulted, Head, Link, Port, Protocol, Source, Violation};
use crate::transfer::atomic::{self, NumberType, Operation};
use crate::transfer::eager::Label;

/// The most frames that one call sends.
const BURST: usize = 16;
/// The most events of one peer that wait for the user. Further writes then wait for their answer.
const MAX_EVENTS: u32 = 64;

/// A peer has written to registered memory, and has asked for this event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Written {
    /// The writer.
    pub peer: PeerId,
    /// The memory.
    pub key: Key,
    /// Where the bytes start in it.
    pub offset: usize,
    /// How many they are.
    pub len: usize,
    /// What the writer gave to [`At::data`](crate::endpoint::At::data).
    pub data: u64,
}

enum Answer {
    Status(u32),
    Event {
        access: Access,
        data: u64,
    },
    Read {
        access: Access,
        pull: bool,
    },
    /// These bytes of `fetched` are left to send.
    Fetched(Range<usize>),
}

/// What this side owes one initiator.
pub struct Target {
    answers: Deque<Answer, { MAX_REQUESTS as usize }>,
    pub(in crate::endpoint) state: Ledger,
    /// How many REVOKE frames it is owed.
    pub(in crate::endpoint) revocations: u32,
}

/// What the answers to one initiator share.
pub(in crate::endpoint) struct Ledger {
    /// The former values from the one fetching atomic that may be open.
    fetched: [u8; MAX_FETCH as usize],
    /// How many of its events the user has not taken.
    pub events: u32,
    /// Why the last frame of a write has failed. An alias may be good again for its next.
    failure: Option<u32>,
    /// Whether it has ever been told an address.
    pub granted: bool,
}

/// Sends a result frame with as much of `range` as fits, which is what is left of so many bytes in all.
/// Returns how much, if there was room.
fn result<P: Port, S: Source + ?Sized>(
    link: &mut Link<P>,
    source: &S,
    range: Range<usize>,
    #[cfg_attr(not(feature = "gpu"), expect(unused_variables))] whole: usize,
) -> Option<usize> {
    let head = Head::new(KIND_RESULT, 0);
    let done =
        |len| Done { status: if len < range.len() { STATUS_MORE } else { STATUS_OK }, reserved: 0 };
    #[cfg(feature = "gpu")]
    if let Some(run) = link.take_remote_run((size_of::<Done>(), source), range.len(), whole) {
        let done = done(run.len);
        return link.send_run(run, (head, done.as_bytes()), source, range.start);
    }
    // The limit shrinks if the pool turns out to have no memory.
    (0..2).find_map(|_| {
        let len = range.len().min(link.frame_limit(size_of::<Done>()));
        link.send(head, done(len).as_bytes(), source, range.start, len).then_some(len)
    })
}

#[inline(never)]
fn status<P: Port>(link: &mut Link<P>, status: u32) -> Option<bool> {
    link.send_after(Head::new(KIND_RESULT, 0), &[], Done { status, reserved: 0 }.as_bytes())
        .then_some(true)
}

impl Target {
    pub(in crate::endpoint) fn new() -> Self {
        let state = Ledger { fetched: [0; _], events: 0, failure: None, granted: false };
        Self { answers: Deque::new(), state, revocations: 0 }
    }

    #[inline]
    pub(in crate::endpoint) fn is_idle(&self) -> bool {
        self.answers.is_empty() && self.revocations == 0
    }

    #[inline]
    pub(in crate::endpoint) fn on_request<P: Port>(
        &mut self,
        link: &mut Link<P>,
        (keys, ops): (&mut Keys<P>, &mut Ops<P>),
        frame: &mut impl Front,
        (peer, label): (PeerId, Label),
    ) -> Result<(), Faulted> {
        let (answer, len) = match frame.class().0 {
            KIND_ATOMIC => {
                let request: Atomic = frame.record(link)?;
                let size =
                    NumberType::try_read_from_bytes(&[request.number]).map_or(0, |n| n.size());
                let answer = self.atomic(link, keys, (peer, request), frame);
                (
                    Some(answer.ok_or_else(|| frame.unexpected(link))?),
                    u64::from(request.count) * size as u64,
                )
            }
            KIND_WRITE => {
                let (access, payload) = (frame.record::<Access, P>(link)?, frame.len());
                let left = access.length.checked_sub(access.done.saturating_add(payload as u64));
                let left = left.ok_or_else(|| link.violated(Violation::Length, payload as u32))?;
                let checked = match self.state.failure {
                    Some(status) if access.done != 0 => Err(status),
                    _ => keys.check(
                        (peer, access.key),
                        (access.offset, access.length),
                        Rights::WRITE,
                    ),
                };
                let written = checked.map(|(found, range)| {
                    let at = range.start + access.done as usize;
                    frame.copy_to(link, (&mut found.memory, at), (0, payload));
                });
                #[cfg(feature = "gpu")]
                let written = written.and_then(|()| {
                    keys.check((peer, access.key), (access.offset, 0), Rights::WRITE).map(drop)
                });
                if left == 0 && written.is_ok() {
                    keys.count(access.key, false);
                }
                self.state.failure = written.err();
                let answer = (left == 0).then_some(match (written, label.data()) {
                    (Ok(()), Some(data)) => Answer::Event { access, data },
                    (written, _) => Answer::Status(written.err().unwrap_or(STATUS_OK)),
                });
                (answer, access.length)
            }
            kind => {
                let access: Access = frame.record(link)?;
                // The initiator does not know of a bridge on the way, which masks its capability.
                let pull = kind == KIND_PULL && link.peer_has(Capabilities::PEER_COPY);
                (Some(Answer::Read { access, pull }), access.length)
            }
        };
        frame.consume(link)?;
        let Some(mut answer) = answer else { return Ok(()) };
        link.count_received(Protocol::Rma, len);
        let first = !P::PROFILE.compact && self.is_idle();
        if first && self.state.answer(link, (keys, ops), peer, &mut answer) == Some(true) {
            return Ok(());
        }
        self.answers.push_back(answer).map_err(|_| frame.unexpected(link))
    }

    /// `None` if the request breaks the format.
    fn atomic<P: Port>(
        &mut self,
        link: &Link<P>,
        keys: &mut Keys<P>,
        (peer, request): (PeerId, Atomic),
        frame: &mut impl Front,
    ) -> Option<Answer> {
        let operation = Operation::try_read_from_bytes(&[request.operation]).ok();
        let pair = operation.zip(NumberType::try_read_from_bytes(&[request.number]).ok());
        let Some((operation, number)) = pair.filter(|&(operation, number)| {
            operation.is_defined_for(number) && P::PROFILE.has(number.capability())
        }) else {
            return Some(Answer::Status(STATUS_UNSUPPORTED));
        };
        let (size, fetch) = (number.size(), request.fetch != 0);
        let len = (request.count as usize).checked_mul(size)?;
        let busy = self.answers.iter().any(|answer| matches!(answer, Answer::Fetched(_)));
        let bounded =
            if fetch { !busy && len <= MAX_FETCH as usize } else { operation.inputs() != 0 };
        (bounded && len.checked_mul(operation.inputs())? == frame.len()).then_some(())?;
        let mut needed = if fetch { Rights::READ } else { Rights::empty() };
        needed.set(Rights::WRITE, operation != Operation::Read);
        let (found, range) =
            match keys.check((peer, request.key), (request.offset, len as u64), needed) {
                Ok(found) => found,
                Err(status) => return Some(Answer::Status(status)),
            };
        let floats = P::PROFILE.has(Capabilities::FLOAT_ATOMICS)
            && number.capability() == Capabilities::FLOAT_ATOMICS;
        let memory = &mut found.memory;
        #[cfg(feature = "gpu")]
        let memory = &mut crate::transfer::staging::Numbers::new(memory, range.clone());
        for at in (0..len).step_by(size) {
            let mut inputs = [[0; 16]; 3];
            let [target, rest @ ..] = &mut inputs;
            memory.read(range.start + at, target.get_mut(..size)?);
            for (input, which) in rest.iter_mut().zip(0..operation.inputs()) {
                frame.copy_to(link, (input.as_mut_slice(), 0), (which * len + at, size));
            }
            if fetch {
                target.get(..size)?.write_to(self.state.fetched.get_mut(at..at + size)?).ok()?;
            }
            let apply = if floats { atomic::float } else { atomic::integer };
            if operation != Operation::Read {
                memory.write(range.start + at, apply(operation, number, inputs).get(..size)?);
            }
        }
        #[cfg(feature = "gpu")]
        if !memory.finish() {
            return Some(Answer::Status(crate::layout::STATUS_ABORTED));
        }
        keys.count(request.key, fetch);
        Some(if fetch { Answer::Fetched(0..len) } else { Answer::Status(STATUS_OK) })
    }

    /// Sends answers, as far as there is room.
    pub(in crate::endpoint) fn pump<P: Port>(
        &mut self,
        link: &mut Link<P>,
        (keys, ops): (&mut Keys<P>, &mut Ops<P>),
        peer: PeerId,
    ) {
        for _ in 0..BURST {
            if self.revocations != 0 {
                let nothing = Offer { length: 0, send: 0 };
                self.revocations -=
                    u32::from(link.send_records(Head::new(KIND_REVOKE, 0), nothing.as_bytes()));
                continue;
            }
            let Some(answer) = self.answers.front_mut() else { return };
            match self.state.answer(link, (keys, ops), peer, answer) {
                Some(true) => drop(self.answers.pop_front()),
                Some(false) => {}
                None => return,
            }
        }
    }
}

impl Ledger {
    /// Sends one frame of the oldest answer if it can, and returns whether that was its last.
    #[inline]
    fn answer<P: Port>(
        &mut self,
        link: &mut Link<P>,
        (keys, ops): (&mut Keys<P>, &mut Ops<P>),
        peer: PeerId,
        answer: &mut Answer,
    ) -> Option<bool> {
        match answer {
            Answer::Status(code) => status(link, *code),
            &mut Answer::Event { access, data } => {
                (self.events < MAX_EVENTS && link.has_slot()).then_some(())?;
                let label = Label::NONE.with_tag(access.key).with_data(Some(data));
                ops.raise(Envelope { peer, label, len: access.length }, access.offset as usize)?;
                self.events += 1;
                status(link, STATUS_OK)
            }
            Answer::Fetched(left) => {
                left.start += result(link, self.fetched.as_slice(), left.clone(), left.end)?;
                Some(left.start == left.end)
            }
            Answer::Read { access, pull } => {
                let (whole, pull) =
                    ((access.offset, access.length), *pull && keys.accesses.is_none());
                let (found, range) = match keys.check((peer, access.key), whole, Rights::READ) {
                    Ok(found) => found,
                    Err(code) => return status(link, code),
                };
                let bytes = found.memory.piece(range.start, range.len()).filter(|_| pull);
                let expose = |bytes: *mut [u8]| {
                    #[cfg(feature = "gpu")]
                    if found.memory.is_on_gpu() {
                        return link.expose_gpu(bytes);
                    }
                    link.port().expose(bytes)
                };
                if let Some(address) = bytes.and_then(expose) {
                    found.readers.add(peer);
                    self.granted = true;
                    let span = Span { address, length: access.length };
                    return link
                        .send_records(Head::new(KIND_GRANT, 0), span.as_bytes())
                        .then_some(true);
                }
                let left = range.start + access.done.min(access.length) as usize..range.end;
                let sent = result(link, &found.memory, left, range.len());
                #[cfg(feature = "gpu")]
                if found.memory.gpu_failure().is_some() {
                    return status(link, crate::layout::STATUS_ABORTED);
                }
                access.done = access.done.saturating_add(sent? as u64);
                let last = access.done >= access.length;
                if last {
                    keys.count(access.key, true);
                }
                Some(last)
            }
        }
    }
}
