//! The frame at the front of a link, wherever it lies. Each protocol is written once against this.

use zerocopy::{FromBytes, IntoBytes};

use crate::layout::Flags;
use crate::link::{Extent, Incoming, Link, LinkError, Port, Protocol, Slot, Violation};
use crate::memory::Memory;
use crate::transfer::Sink;
use crate::transfer::eager::Label;

pub trait Front: Copy {
    /// Its kind and its flags.
    fn class(&self) -> (u8, Flags);

    /// Copies the next record out of the body.
    fn record<R: FromBytes + IntoBytes, P: Port>(&mut self, link: &Link<P>)
    -> Result<R, LinkError>;

    /// The length of its buffer, or else of what follows the records that have been read.
    fn len(&self) -> usize;

    /// Where that payload lies in the peer's region.
    fn extent<P: Port>(&self, link: &Link<P>) -> Extent;

    /// Copies `len` bytes of the payload, from `at` on, to `offset` in `sink`.
    fn copy_to<P: Port, S: Sink + ?Sized>(
        &self,
        link: &Link<P>,
        to: (&mut S, usize),
        range: (usize, usize),
    );

    /// See [`Link::consume`].
    fn consume<P: Port>(&self, link: &mut Link<P>) -> Result<(), LinkError>;

    /// The record of a message's data.
    #[inline]
    fn data<P: Port>(&mut self, link: &Link<P>) -> Result<u64, LinkError> {
        self.record(link)
    }

    /// Reads the label of a frame that begins a message.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn label<P: Port>(&mut self, link: &Link<P>, tag: u64) -> Result<Label, LinkError> {
        let flags = self.class().1;
        let data = if flags.contains(Flags::REMOTE_DATA) { self.data(link)? } else { 0 };
        Ok(Label::of_frame(flags, tag, data))
    }

    /// Copies a whole message to `sink`, as far as it fits, and consumes its frame.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn copy_out<P: Port, S: Sink + ?Sized>(
        &self,
        link: &mut Link<P>,
        sink: &mut S,
    ) -> Result<(), LinkError> {
        let (len, capacity) = (self.len(), sink.capacity());
        self.count(link);
        if !P::PROFILE.compact && len <= capacity {
            self.copy_to(link, (sink, 0), (0, len));
        } else {
            core::hint::cold_path();
            self.copy_to(link, (sink, 0), (0, len.min(capacity)));
        }
        self.consume(link)
    }

    /// Counts a whole message.
    #[inline]
    fn count<P: Port>(&self, link: &mut Link<P>) {
        let protocol = if self.has_buffer() { Protocol::Inject } else { Protocol::Inline };
        link.count_received(protocol, self.len() as u64);
    }

    #[inline]
    fn has_buffer(&self) -> bool {
        self.class().1.contains(Flags::BUFFER)
    }

    /// Whether the peer should hear of its slots, now that this frame has been consumed.
    fn is_worth_a_report<P: Port>(&self, link: &mut Link<P>) -> bool;

    /// The error for a frame whose kind the reader does not take now.
    #[inline]
    fn unexpected(&self) -> LinkError {
        LinkError::Protocol(Violation::Kind, self.class().0.into())
    }
}

impl Front for Incoming {
    #[inline]
    fn class(&self) -> (u8, Flags) {
        (self.head.kind, self.head.flags)
    }

    #[inline]
    fn record<R: FromBytes + IntoBytes, P: Port>(
        &mut self,
        link: &Link<P>,
    ) -> Result<R, LinkError> {
        Incoming::record(self, &link.regions().peer)
    }

    #[inline]
    fn len(&self) -> usize {
        self.payload().len
    }

    #[inline]
    fn extent<P: Port>(&self, _: &Link<P>) -> Extent {
        self.payload()
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn copy_to<P: Port, S: Sink + ?Sized>(
        &self,
        link: &Link<P>,
        (sink, offset): (&mut S, usize),
        (at, len): (usize, usize),
    ) {
        sink.copy_from(offset, len, &link.regions().peer, self.payload().at + at);
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn consume<P: Port>(&self, link: &mut Link<P>) -> Result<(), LinkError> {
        link.consume()
    }

    /// Buffers are scarcer than slots, so one that holds no more goes back at once.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn is_worth_a_report<P: Port>(&self, link: &mut Link<P>) -> bool {
        self.has_buffer() && !link.follow(self.payload(), link.front_count().wrapping_sub(1))
            || link.unreported() > link.peer_slots() / 4
    }
}

impl Front for Slot {
    #[inline]
    fn class(&self) -> (u8, Flags) {
        Slot::class(self)
    }

    #[inline]
    fn record<R: FromBytes + IntoBytes, P: Port>(&mut self, _: &Link<P>) -> Result<R, LinkError> {
        self.take().ok_or(LinkError::Protocol(Violation::BodySize, self.len() as u32))
    }

    #[inline(always)]
    fn data<P: Port>(&mut self, link: &Link<P>) -> Result<u64, LinkError> {
        let data = self.record(link)?;
        if self.is_packed() {
            core::hint::cold_path();
            *self = link.turn_to_payload(*self).ok_or(self.unexpected())?;
        }
        Ok(data)
    }

    #[inline]
    fn has_buffer(&self) -> bool {
        self.is_packed()
    }

    #[inline]
    fn len(&self) -> usize {
        self.body().size()
    }

    #[inline]
    fn extent<P: Port>(&self, link: &Link<P>) -> Extent {
        Extent { at: link.offset_of(self), len: self.len() }
    }

    #[inline(always)]
    fn copy_to<P: Port, S: Sink + ?Sized>(
        &self,
        _: &Link<P>,
        (sink, offset): (&mut S, usize),
        (at, len): (usize, usize),
    ) {
        sink.copy_from(offset, len, &self.body(), at);
    }

    #[inline]
    fn consume<P: Port>(&self, link: &mut Link<P>) -> Result<(), LinkError> {
        link.consume_slot(self);
        Ok(())
    }

    #[inline]
    fn is_worth_a_report<P: Port>(&self, link: &mut Link<P>) -> bool {
        link.is_at_quarter()
    }
}
