//! The values that name peers, operations and messages.

use super::slab::Key;
use super::{Error, View};
use crate::transfer::eager::Label;

/// Names a peer for one session. The id of a peer that has gone never names another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct PeerId(pub(super) Key);

impl PeerId {
    /// A small number that no other present peer has, for use as an index.
    #[inline]
    pub const fn index(self) -> usize {
        self.0.index as usize
    }

    /// The address of a tagged message to this peer.
    #[inline]
    pub const fn tag(self, tag: u64) -> To {
        To::new(self).tag(tag)
    }

    /// The address of an active message for this peer's handler `id`, with a header for it.
    #[inline]
    pub const fn active(self, id: u32, header: u64) -> To {
        To { label: Label::active(id, header), ..To::new(self) }
    }
}

/// Names an operation until its completion has been taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct OpId(pub(super) Key);

impl OpId {
    /// A small number that no other present operation has, for use as an index.
    #[inline]
    pub const fn index(self) -> usize {
        self.0.index as usize
    }
}

bitflags::bitflags! {
    /// When a posted operation completes, and whether that is told.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Options: u32 {
        /// Success brings no completion. An error always does.
        const SILENT = 1;
        /// A send completes only once it has been received, however short it is.
        const DELIVERED = 2;
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Options {
    fn format(&self, f: defmt::Formatter) {
        defmt::write!(f, "Options({=u32:#x})", self.bits());
    }
}

impl Options {
    #[inline]
    pub(super) fn check(bits: u32) -> Result<Self, Error> {
        Self::from_bits(bits).ok_or(Error::BadOptions(bits & !Self::all().bits()))
    }
}

/// Where a message goes, and how. A bare [`PeerId`] converts to an untagged one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct To {
    pub(super) peer: PeerId,
    pub(super) label: Label,
    pub(super) options: u32,
}

impl To {
    /// An untagged message to `peer`.
    #[inline]
    pub const fn new(peer: PeerId) -> Self {
        Self { peer, label: Label::NONE, options: 0 }
    }

    /// Gives the message a tag. Only tagged receives take it.
    #[inline]
    pub const fn tag(mut self, tag: u64) -> Self {
        self.label = self.label.with_tag(tag);
        self
    }

    /// Adds 64 bits that arrive in [`Message::data`].
    #[inline]
    pub const fn data(mut self, data: u64) -> Self {
        self.label = self.label.with_data(Some(data));
        self
    }

    /// Sets options.
    #[inline]
    pub const fn options(mut self, options: Options) -> Self {
        self.options = options.bits();
        self
    }

    /// Whether its success brings no completion.
    #[inline]
    pub const fn is_silent(&self) -> bool {
        self.options & Options::SILENT.bits() != 0
    }

    /// The peer that it goes to.
    #[inline]
    pub const fn peer(&self) -> PeerId {
        self.peer
    }
}

impl From<PeerId> for To {
    #[inline]
    fn from(peer: PeerId) -> Self {
        Self::new(peer)
    }
}

/// The messages that a receive takes. A bare [`PeerId`] converts to that peer's untagged ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Filter {
    pub(super) peer: Option<PeerId>,
    pub(super) tag: Option<u64>,
    pub(super) ignore: u64,
    pub(super) view: bool,
    pub(super) packed: bool,
    /// The one stored message that it takes.
    pub(super) claim: Option<Key>,
}

impl Filter {
    /// Untagged messages from any peer.
    pub const UNTAGGED: Self =
        Self { peer: None, tag: None, ignore: 0, view: false, packed: false, claim: None };
    /// Tagged messages from any peer, whatever their tag.
    pub const ANY_TAG: Self = Self::tag(0).ignore(u64::MAX);

    /// Messages with this tag from any peer.
    #[inline]
    pub const fn tag(tag: u64) -> Self {
        Self { tag: Some(tag), ..Self::UNTAGGED }
    }

    /// Leaves these bits of the tag out of the comparison.
    #[inline]
    pub const fn ignore(mut self, bits: u64) -> Self {
        self.ignore = bits;
        self
    }

    /// Takes only this peer's messages.
    #[inline]
    pub const fn peer(mut self, peer: PeerId) -> Self {
        self.peer = Some(peer);
        self
    }

    /// Has a blocking or posted receive take a loan, or a message in a segment, as a
    /// [`Message::view`] without copying it. Any other message goes to its buffer as usual.
    #[inline]
    pub const fn view(mut self) -> Self {
        self.view = true;
        self
    }

    /// Has a buffer for many messages place them without gaps, and not at multiples of 8.
    #[inline]
    pub const fn packed(mut self) -> Self {
        self.packed = true;
        self
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn matches(&self, peer: PeerId, label: Label) -> bool {
        (!label.is_active() && self.claim.is_none())
            && self.peer.is_none_or(|wanted| wanted == peer)
            && self.tag.is_some() == label.tag().is_some()
            && self.tag.is_none_or(|wanted| (wanted ^ label.tag_or_zero()) & !self.ignore == 0)
    }

    /// Whether it asks for a [`view`](Self::view).
    #[inline]
    #[doc(hidden)]
    pub const fn takes_views(&self) -> bool {
        self.view
    }

    /// The one peer whose messages it takes, if it names one.
    #[inline]
    pub const fn source(&self) -> Option<PeerId> {
        self.peer
    }

    /// Whether it takes a message that the filter `taker` has taken.
    #[doc(hidden)]
    pub fn takes(&self, message: &Message, taker: &Self) -> bool {
        let tag = taker.tag.map(|_| message.tag);
        let label = tag.map_or(Label::NONE, |tag| Label::NONE.with_tag(tag));
        self == taker || taker.claim.is_none() && self.matches(message.peer, label)
    }

    /// Whether it takes one tag only, or none.
    #[inline]
    pub(super) fn is_exact(&self) -> bool {
        self.ignore == 0 || self.tag.is_none()
    }
}

impl From<PeerId> for Filter {
    #[inline]
    fn from(peer: PeerId) -> Self {
        Self::UNTAGGED.peer(peer)
    }
}

/// A message that has been received or sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Message {
    /// The other side.
    pub peer: PeerId,
    /// Its length in bytes.
    pub len: usize,
    /// Its tag, or 0 if it has none.
    pub tag: u64,
    /// What the sender added with [`To::data`].
    pub data: Option<u64>,
    /// Its bytes, if they are not in the receive's buffer. It must be released.
    pub view: Option<View>,
}

/// The end of a posted operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Completion {
    /// The id that posting it returned.
    pub op: OpId,
    /// The message that it moved, or why it failed.
    pub result: Result<Message, Error>,
    /// Where the message starts in a buffer for many. Else 0.
    pub offset: usize,
    /// Whether the operation goes on, and keeps that buffer.
    pub more: bool,
    /// The message's [`data`](Message::data), which [`Error::Truncated`] lacks.
    pub data: Option<u64>,
}

/// All that matching knows of a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Envelope {
    pub peer: PeerId,
    pub label: Label,
    pub len: u64,
}

impl Envelope {
    /// The result of moving this message through a buffer of `capacity` bytes.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn result(&self, capacity: usize) -> Result<Message, Error> {
        let (peer, tag) = (self.peer, self.label.tag_or_zero());
        if self.len > capacity as u64 {
            return Err(Error::Truncated { peer, tag, len: self.len });
        }
        Ok(self.message())
    }

    #[inline(always)]
    pub fn message(&self) -> Message {
        let Self { peer, label, len } = *self;
        Message {
            peer,
            len: len as usize,
            tag: label.tag_or_zero(),
            data: label.data(),
            view: None,
        }
    }

    /// How many of its bytes go in a buffer of `capacity` bytes.
    #[inline(always)]
    pub fn fitting(&self, capacity: usize) -> usize {
        self.len.min(capacity as u64) as usize
    }
}
