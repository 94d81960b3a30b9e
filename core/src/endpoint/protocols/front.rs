//! The frame at the front of a link, wherever it lies. Each protocol is written once against this.

use zerocopy::{FromBytes, IntoBytes};

use crate::layout::Flags;
use crate::link::{
    Extent, Faulted, Head, Incoming, Link, Port, Protocol, Slot, Violation, out_of_line,
};
use crate::memory::Memory;
use crate::transfer::Sink;
use crate::transfer::eager::Label;

pub trait Front {
    /// Whether such a frame is taken only from a peer that has no work waiting.
    const CALM: bool = false;

    /// Its kind and its flags.
    fn class(&self) -> (u8, Flags);

    /// Its label, which comes before any other record.
    fn label<P: Port>(&mut self, link: &mut Link<P>, tag: u64) -> Result<Label, Faulted>;

    /// Copies the next record out of the body, if there is one.
    fn try_record<R: FromBytes + IntoBytes, P: Port>(&mut self, link: &Link<P>) -> Option<R>;

    /// How many bytes of the body have not been read.
    fn left(&self) -> usize;

    /// The length of its buffer, or else of what follows the records that have been read.
    fn len(&self) -> usize;

    fn has_buffer(&self) -> bool;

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
    fn consume<P: Port>(&self, link: &mut Link<P>) -> Result<(), Faulted>;

    /// Whether the peer should hear of its slots, now that this frame has been consumed.
    fn is_worth_a_report<P: Port>(&self, link: &mut Link<P>) -> bool;

    /// Copies out a record that must be there.
    #[inline(always)]
    fn record<R: FromBytes + IntoBytes, P: Port>(
        &mut self,
        link: &mut Link<P>,
    ) -> Result<R, Faulted> {
        match self.try_record(link) {
            Some(record) => Ok(record),
            None => Err(link.violated(Violation::BodySize, self.left() as u32)),
        }
    }

    /// Copies a whole message to `sink`, as far as it fits, and consumes its frame.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn copy_out<P: Port, S: Sink + ?Sized>(
        &self,
        link: &mut Link<P>,
        sink: &mut S,
    ) -> Result<(), Faulted> {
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

    /// Fails the link for a frame whose kind the reader does not take now.
    #[inline(always)]
    fn unexpected<P: Port>(&self, link: &mut Link<P>) -> Faulted {
        link.violated(Violation::Kind, self.class().0.into())
    }
}

/// A frame that is reached by its offset, with its label.
pub struct Labelled {
    frame: Incoming,
    label: Label,
}

impl Labelled {
    #[inline(always)]
    pub fn new(frame: Incoming) -> Self {
        Self { frame, label: Label::NONE }
    }

    /// Reads its label.
    #[inline(always)]
    pub fn open<'a, P: Port>(
        mut self: &'a mut Self,
        link: &mut Link<P>,
    ) -> Result<&'a mut Self, Faulted> {
        let Head { flags, tag, .. } = self.frame.head;
        let data =
            if flags.contains(Flags::REMOTE_DATA) { Front::record(&mut self, link)? } else { 0 };
        self.label = Label::of_frame(flags, tag, data);
        Ok(self)
    }
}

impl Front for &mut Labelled {
    #[inline]
    fn class(&self) -> (u8, Flags) {
        (self.frame.head.kind, self.frame.head.flags)
    }

    #[inline(always)]
    fn label<P: Port>(&mut self, _: &mut Link<P>, _: u64) -> Result<Label, Faulted> {
        Ok(self.label)
    }

    #[inline(always)]
    fn try_record<R: FromBytes + IntoBytes, P: Port>(&mut self, link: &Link<P>) -> Option<R> {
        let mut record = R::new_zeroed();
        self.frame.read_record(&link.regions().peer, record.as_mut_bytes()).then_some(record)
    }

    #[inline]
    fn left(&self) -> usize {
        self.frame.left()
    }

    #[inline]
    fn len(&self) -> usize {
        self.frame.payload().len
    }

    #[inline]
    fn has_buffer(&self) -> bool {
        self.frame.head.flags.contains(Flags::BUFFER)
    }

    #[inline]
    fn extent<P: Port>(&self, _: &Link<P>) -> Extent {
        self.frame.payload()
    }

    #[inline(always)]
    fn copy_to<P: Port, S: Sink + ?Sized>(
        &self,
        link: &Link<P>,
        (sink, offset): (&mut S, usize),
        (at, len): (usize, usize),
    ) {
        link.read_next_payload();
        let from = self.frame.payload().at + at;
        link.port().drain(&link.regions().peer, |peer| sink.copy_from(offset, len, peer, from));
    }

    #[inline(always)]
    fn consume<P: Port>(&self, link: &mut Link<P>) -> Result<(), Faulted> {
        link.consume_or_fail()
    }

    /// Buffers are scarcer than slots, so one that holds no more goes back at once. So does the last
    /// one that has come, for which a flush may wait.
    #[inline(always)]
    fn is_worth_a_report<P: Port>(&self, link: &mut Link<P>) -> bool {
        let count = link.front_count().wrapping_sub(1);
        self.has_buffer() && !(link.follow(self.frame.payload(), count) && link.has_frame())
            || link.unreported() > link.peer_slots() / 4
    }
}

impl Front for Slot {
    const CALM: bool = true;

    #[inline]
    fn class(&self) -> (u8, Flags) {
        Slot::class(self)
    }

    #[inline(always)]
    fn label<P: Port>(&mut self, link: &mut Link<P>, tag: u64) -> Result<Label, Faulted> {
        let (flags, mut data) = (self.class().1, 0);
        if flags.contains(Flags::REMOTE_DATA) {
            data = self.record(link)?;
            if self.is_packed() {
                core::hint::cold_path();
                *self = link.turn_to_payload(*self).ok_or_else(|| self.unexpected(link))?;
            }
        }
        Ok(Label::of_frame(flags, tag, data))
    }

    #[inline]
    fn try_record<R: FromBytes + IntoBytes, P: Port>(&mut self, _: &Link<P>) -> Option<R> {
        self.take()
    }

    #[inline]
    fn left(&self) -> usize {
        self.body().size()
    }

    #[inline]
    fn len(&self) -> usize {
        self.left()
    }

    #[inline]
    fn has_buffer(&self) -> bool {
        self.is_packed()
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
    fn consume<P: Port>(&self, link: &mut Link<P>) -> Result<(), Faulted> {
        link.consume_slot(self);
        Ok(())
    }

    #[inline]
    fn is_worth_a_report<P: Port>(&self, link: &mut Link<P>) -> bool {
        link.is_at_quarter() || self.is_packed() && out_of_line(|| !link.has_frame())
    }
}
