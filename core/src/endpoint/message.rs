//! Where a message goes, which ones a receive takes, and what becomes of both.

use super::error::Error;
use super::ids::{EntryId, OpId, PeerId, View};
use crate::layout::{FLAG_ACTIVE, FLAG_TAGGED};
use crate::transfer::eager::Label;

impl PeerId {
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

    /// Whether it has remote data, as an active message does too.
    #[doc(hidden)]
    pub const fn has_data(&self) -> bool {
        self.label.data().is_some()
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
#[doc(alias("tag matching"))]
pub struct Filter {
    /// Each is 0 unless a flag says otherwise.
    peer: PeerId,
    tag: u64,
    ignore: u64,
    flags: u32,
}

const TAGGED: u32 = FLAG_TAGGED as u32;
const ACTIVE: u32 = FLAG_ACTIVE as u32;
const FROM_PEER: u32 = 1 << 8;
const VIEW: u32 = 1 << 9;
const PACKED: u32 = 1 << 10;
/// It takes one stored message, whose key is in `tag`.
const CLAIM: u32 = 1 << 11;

impl Filter {
    /// Untagged messages from any peer.
    pub const UNTAGGED: Self =
        Self { peer: PeerId(EntryId::from_bits(0)), tag: 0, ignore: 0, flags: 0 };
    /// Tagged messages from any peer, whatever their tag.
    pub const ANY_TAG: Self = Self::tag(0).ignore(u64::MAX);

    /// Messages with this tag from any peer.
    #[inline]
    pub const fn tag(tag: u64) -> Self {
        Self { tag, flags: TAGGED, ..Self::UNTAGGED }
    }

    /// Leaves these bits of the tag out of the comparison.
    #[inline]
    pub const fn ignore(self, bits: u64) -> Self {
        Self { ignore: bits, ..self }
    }

    /// Takes only this peer's messages.
    #[inline]
    pub const fn peer(self, peer: PeerId) -> Self {
        Self { peer, flags: self.flags | FROM_PEER, ..self }
    }

    /// Has a blocking or posted receive take a loan, or a message in a segment, as a
    /// [`Message::view`] without copying it. Any other message goes to its buffer as usual.
    #[inline]
    pub const fn view(self) -> Self {
        Self { flags: self.flags | VIEW, ..self }
    }

    /// Has a buffer for many messages place them without gaps, and not at multiples of 8.
    #[inline]
    pub const fn packed(self) -> Self {
        Self { flags: self.flags | PACKED, ..self }
    }

    /// The filter for the [`Claim`] that gave this peer and number.
    #[inline]
    #[doc(hidden)]
    pub fn from_claim_bits(peer: PeerId, bits: u64) -> Self {
        Self { tag: bits, flags: CLAIM, ..Self::UNTAGGED }.peer(peer)
    }

    /// Firmware has it once for both of its searches.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(super) fn accepts(&self, envelope: &Envelope) -> bool {
        self.matches(envelope.peer, envelope.label)
    }

    #[cfg_attr(target_os = "none", inline(always))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(super) fn matches(&self, peer: PeerId, label: Label) -> bool {
        self.takes_label(label) && self.source().is_none_or(|wanted| wanted == peer)
    }

    #[cfg_attr(target_os = "none", inline(always))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(super) fn takes_label(&self, label: Label) -> bool {
        label.flags() & (TAGGED | ACTIVE) == self.flags & (TAGGED | CLAIM)
            && (self.tag ^ label.tag_or_zero()) & !self.ignore == 0
    }

    /// Whether it asks for a [`view`](Self::view).
    #[inline]
    #[doc(hidden)]
    pub const fn takes_views(&self) -> bool {
        self.flags & VIEW != 0
    }

    /// This filter, for a receive that gives no view.
    #[inline]
    #[doc(hidden)]
    pub const fn copying(self) -> Self {
        Self { flags: self.flags & !VIEW, ..self }
    }

    /// The one peer whose messages it takes, if it names one.
    #[inline]
    pub const fn source(&self) -> Option<PeerId> {
        if self.flags & FROM_PEER != 0 { Some(self.peer) } else { None }
    }

    /// Whether it takes a message that the filter `taker` has taken.
    #[doc(hidden)]
    pub fn takes(&self, message: &Message, taker: &Self) -> bool {
        let label = if taker.is_tagged() { Label::NONE.with_tag(message.tag) } else { Label::NONE };
        self == taker || taker.claim().is_none() && self.matches(message.peer, label)
    }

    #[inline]
    pub(super) fn is_tagged(&self) -> bool {
        self.flags & TAGGED != 0
    }

    pub(super) fn is_packed(&self) -> bool {
        self.flags & PACKED != 0
    }

    #[inline]
    pub(super) fn claim(&self) -> Option<EntryId> {
        (self.flags & CLAIM != 0).then_some(EntryId::from_bits(self.tag))
    }

    /// The one tag that it takes, or the lack of one, unless it takes several.
    #[inline]
    pub(super) fn exact_tag(&self) -> Option<Option<u64>> {
        if self.is_tagged() { (self.ignore == 0).then_some(Some(self.tag)) } else { Some(None) }
    }

    /// How many bits of a tag it ignores.
    #[inline]
    pub(super) fn ignored_bits(&self) -> u32 {
        if self.is_tagged() { self.ignore.count_ones() } else { 0 }
    }

    /// Each tag that it takes, if it is for tagged messages.
    pub(super) fn tags(self) -> impl Iterator<Item = u64> {
        let subsets = core::iter::successors(Some(self.ignore), move |bits| {
            Some(bits.checked_sub(1)? & self.ignore)
        });
        subsets.map(move |bits| self.tag & !self.ignore | bits)
    }
}

/// A message that only a receive with this as its filter can get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Claim {
    /// What it is.
    pub message: Message,
    pub(super) key: EntryId,
}

impl Claim {
    /// What names the claim beside its message's peer.
    #[inline]
    #[doc(hidden)]
    pub fn to_bits(self) -> u64 {
        self.key.to_bits()
    }
}

impl From<Claim> for Filter {
    fn from(claim: Claim) -> Self {
        Self::from_claim_bits(claim.message.peer, claim.to_bits())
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

impl Message {
    /// Its fields. A call that returns them so lets its inlined caller keep other messages in registers.
    #[inline]
    #[doc(hidden)]
    pub fn into_parts(self) -> (PeerId, usize, u64, Option<u64>, Option<View>) {
        (self.peer, self.len, self.tag, self.data, self.view)
    }

    /// The message with these fields.
    #[inline]
    #[doc(hidden)]
    pub fn from_parts(
        (peer, len, tag, data, view): (PeerId, usize, u64, Option<u64>, Option<View>),
    ) -> Self {
        Self { peer, len, tag, data, view }
    }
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
pub struct Envelope {
    pub peer: PeerId,
    pub label: Label,
    pub len: u64,
}

impl Envelope {
    /// The result of moving this message through a buffer of `capacity` bytes.
    #[inline]
    pub fn result(&self, capacity: usize) -> Result<Message, Error> {
        if self.len > capacity as u64 { Err(self.truncated()) } else { Ok(self.message()) }
    }

    #[inline]
    pub fn truncated(&self) -> Error {
        Error::Truncated { peer: self.peer, tag: self.label.tag_or_zero(), len: self.len }
    }

    #[inline]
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
    #[inline]
    pub fn fitting(&self, capacity: usize) -> usize {
        self.len.min(capacity as u64) as usize
    }
}
