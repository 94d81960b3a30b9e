//! One write, read or atomic, and the frames or copies that it takes.

#![allow(unsafe_code)]

use zerocopy::IntoBytes;

use super::keys::Key;
use crate::endpoint::error::Error;
use crate::layout::{
    self, Access, Capabilities, KIND_ATOMIC, KIND_PULL, KIND_READ, KIND_WRITE, MAX_FETCH,
};
use crate::link::{Head, Link, Port};
use crate::memory::{Barrier, Memory, fits};
use crate::transfer::atomic::{NumberType, Operation};
use crate::transfer::eager::Label;
use crate::transfer::pull::SEGMENT_BURST;
use crate::transfer::{Sink, Spans};

/// A longer read is pulled where it can be, and so is one of more than an eighth of the peer's pool.
const PULLED: usize = 128 << 10;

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
    pub(in crate::endpoint) fn limit<P: Port>(&self, link: &Link<P>) -> usize {
        let Self { operation, number, fetch } = *self;
        let supported = link.peer_has(number.capability())
            && operation.is_defined_for(number)
            && (fetch || operation.inputs() != 0);
        let sent = link.frame_limit(size_of::<layout::Atomic>()).checked_div(operation.inputs());
        let bytes =
            sent.unwrap_or(usize::MAX).min(if fetch { MAX_FETCH as usize } else { usize::MAX });
        if supported { bytes / number.size() } else { 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Write,
    Read { may_pull: bool },
    Atomic(Atomic),
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub kind: Kind,
    pub key: Key,
    pub offset: u64,
    /// How many of the target's bytes it concerns, and how many of those have moved.
    pub len: usize,
    pub done: usize,
}

impl Request {
    #[inline]
    pub fn has_begun(&self) -> bool {
        self.done != 0
    }

    #[inline]
    pub fn is_read(&self) -> bool {
        matches!(self.kind, Kind::Read { .. })
    }

    #[inline]
    pub fn is_fetch(&self) -> bool {
        matches!(self.kind, Kind::Atomic(Atomic { fetch: true, .. }))
    }

    /// Where its result starts in its buffer, and how long that is.
    #[inline]
    pub fn result(&self) -> (usize, usize) {
        match self.kind {
            Kind::Read { .. } => (0, self.len),
            Kind::Atomic(atomic) if atomic.fetch => {
                (self.len * atomic.operation.inputs(), self.len)
            }
            _ => (0, self.done),
        }
    }

    /// Whether the peer does such a thing.
    #[inline]
    pub fn check<P: Port>(&self, link: &Link<P>) -> Result<(), Error> {
        match self.kind {
            Kind::Atomic(atomic) => match atomic.limit(link) * atomic.number.size() {
                0 => Err(Error::Unsupported),
                limit if self.len > limit => Err(Error::OverLimit { len: self.len, limit }),
                _ => Ok(()),
            },
            _ if link.peer_has(Capabilities::RMA) => Ok(()),
            _ => Err(Error::Unsupported),
        }
    }

    /// Sends its next frame if there is room, and returns whether that was its last.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn send<P: Port>(
        &mut self,
        link: &mut Link<P>,
        label: Label,
        spans: &Spans,
    ) -> Option<bool> {
        let (key, offset, length, done) =
            (self.key.id, self.offset, self.len as u64, self.done as u64);
        match self.kind {
            Kind::Read { may_pull } => {
                let pulls = link.capabilities().contains(Capabilities::PEER_COPY);
                let kind = if may_pull && pulls && self.len > (link.peer_pool() / 8).min(PULLED) {
                    KIND_PULL
                } else {
                    KIND_READ
                };
                link.send_after(
                    Head::new(kind, 0),
                    &[],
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
                let [_, access @ ..] = &words;
                let records =
                    if label.data().is_some() { words.as_bytes() } else { access.as_bytes() };
                let left = self.len - self.done;
                #[cfg(feature = "gpu")]
                if let Some(run) = link.take_remote_run((records.len(), spans), left, self.len) {
                    let frame = (label.head(KIND_WRITE), records);
                    self.done += link.send_run(run, frame, spans, self.done)?;
                    return Some(self.done == self.len);
                }
                let len = left.min(link.frame_limit(records.len()));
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
    pub fn copy(&mut self, segment: &impl Memory, spans: &mut Spans) -> Result<bool, Error> {
        let offset =
            usize::try_from(self.offset).ok().filter(|&at| fits(at, self.len, segment.size()));
        let (at, len) = (
            offset.ok_or(Error::OutOfBounds)? + self.done,
            SEGMENT_BURST.min(self.len - self.done),
        );
        match segment.coherent().filter(|_| self.kind == Kind::Write) {
            #[cfg(feature = "gpu")]
            Some(memory) if spans.is_on_gpu() => spans.stage_out(self.done, len, &memory, at),
            Some(memory) => {
                // SAFETY: the operation was promised its buffers.
                spans.each(self.done, len, |done, piece| unsafe {
                    memory.write_raw(at + done, piece)
                })
            }
            None => spans.copy_from(self.done, len, segment, at),
        }
        segment.barrier(Barrier::Full);
        self.done += len;
        Ok(self.done == self.len)
    }
}

#[cfg(test)]
mod tests {
    use core::sync::atomic::AtomicU32;

    use super::*;

    fn request(kind: Kind, offset: u64, len: usize) -> Request {
        Request { kind, key: Key::from_alias(0), offset, len, done: 0 }
    }

    #[test]
    fn a_copy_through_a_segment_stays_within_it() {
        let (segment, mut bytes) = ([const { AtomicU32::new(0x0403_0201) }; 2], [0; 4]);
        // SAFETY: they outlive the list.
        let mut spans = unsafe { Spans::one(&raw mut bytes[..]) };
        let mut read =
            |at| request(Kind::Read { may_pull: false }, at, 4).copy(&&segment[..], &mut spans);
        assert_eq!([5, u64::MAX, 1 << 32].map(&mut read), [Err(Error::OutOfBounds); 3]);
        assert_eq!(read(3), Ok(true));
        assert_eq!(bytes, [4, 1, 2, 3]);
    }

    #[test]
    fn fetched_numbers_follow_the_operands() {
        let result = |operation| {
            let atomic = Atomic { operation, number: NumberType::U32, fetch: true };
            request(Kind::Atomic(atomic), 0, 12).result()
        };
        let operations = [Operation::Read, Operation::Sum, Operation::SwapEq];
        assert_eq!(operations.map(result), [(0, 12), (12, 12), (24, 12)]);
    }
}
