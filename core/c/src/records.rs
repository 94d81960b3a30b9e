//! The header's structs and constants, and their way to and from the core's values.

#![allow(missing_docs, reason = "the header documents each name")]

use core::ffi::c_void;

use transom_core::endpoint::{self, End, Error, Options, UnknownId, Written};

pub use crate::arguments::Buffer;
use crate::arguments::In;
use crate::{Failure, Status, status};

/// Only a backend knows what a pointer to it means.
#[repr(C)]
pub struct Endpoint([u8; 0]);

// An id is the core's bits plus one, so that none is 0. Its low half is an index, never all ones.
pub type PeerId = u64;
pub type OpId = u64;
pub type Loan = u64;

pub const FOREVER: u64 = u64::MAX;

pub const SILENT: u32 = 0x1;
pub const DELIVERED: u32 = 0x2;
pub const TAGGED: u32 = 0x100;
pub const DATA: u32 = 0x200;
pub const ACTIVE: u32 = 0x400;
pub const VIEW: u32 = 0x800;
pub const MORE: u32 = 0x1000;

pub const EVENT_COMPLETED: u32 = 1;
pub const EVENT_JOINED: u32 = 2;
pub const EVENT_LEFT: u32 = 3;
pub const EVENT_ROOM: u32 = 4;
pub const EVENT_WRITTEN: u32 = 5;
pub const EVENT_UNKNOWN_ID: u32 = 6;
pub const EVENT_REJECTED: u32 = 7;
pub const EVENT_MISSED: u32 = 8;

pub const END_CLOSED: u32 = 1;
pub const END_DIED: u32 = 2;
pub const END_REFUSED: u32 = 3;
pub const END_DISCONNECTED: u32 = 4;
pub const END_FAILED: u32 = 5;
pub const END_EVICTED: u32 = 6;

const _: () = assert!(SILENT == Options::SILENT.bits() && DELIVERED == Options::DELIVERED.bits());

#[repr(C)]
#[derive(Clone, Copy)]
pub struct To {
    pub peer: PeerId,
    pub flags: u32,
    pub id: u32,
    pub header: u64,
    pub tag: u64,
    pub data: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Filter {
    pub peer: PeerId,
    pub flags: u32,
    pub tag: u64,
    pub ignore: u64,
    pub claim: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct View {
    pub peer: PeerId,
    pub id: u64,
}

#[repr(C)]
#[derive(Default)]
pub struct Message {
    pub peer: PeerId,
    pub len: usize,
    pub offset: usize,
    pub tag: u64,
    pub data: u64,
    pub view: View,
    pub flags: u32,
    pub reserved: [u32; 5],
}

#[repr(C)]
pub struct Active {
    pub peer: PeerId,
    pub header: u64,
    pub payload: *const c_void,
    pub len: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Key {
    pub bytes: [u8; 16],
}

#[repr(C)]
pub struct At {
    pub peer: PeerId,
    pub key: Key,
    pub offset: u64,
    pub flags: u32,
    pub data: u64,
}

#[repr(C)]
#[derive(Default)]
pub struct Event {
    pub kind: u32,
    pub status: Status,
    pub op: OpId,
    pub peer: PeerId,
    pub message: Message,
    pub key: Key,
    pub id: u64,
    pub count: u64,
    pub end: u32,
    pub reserved: [u32; 5],
}

#[inline(always)]
pub fn from_peer(peer: endpoint::PeerId) -> PeerId {
    peer.to_bits().wrapping_add(1)
}

#[inline(always)]
pub fn to_peer(peer: PeerId) -> endpoint::PeerId {
    endpoint::PeerId::from_bits(peer.wrapping_sub(1))
}

#[inline(always)]
pub fn from_op(op: endpoint::OpId) -> OpId {
    op.to_bits().wrapping_add(1)
}

#[inline(always)]
pub fn to_op(op: OpId) -> endpoint::OpId {
    endpoint::OpId::from_bits(op.wrapping_sub(1))
}

#[inline(always)]
fn allow(flags: u32, allowed: u32) -> Result<(), Failure> {
    match flags & !allowed {
        0 => Ok(()),
        others => Err(Error::BadOptions(others).into()),
    }
}

/// Whether a flag is set. If not, its fields must be 0: a forgotten flag would pass unnoticed.
#[inline(always)]
fn has(flags: u32, flag: u32, fields: u64) -> Result<bool, Failure> {
    if flags & flag == 0 && fields != 0 {
        return Err(Failure::argument("a field is set, but its flag is not"));
    }
    Ok(flags & flag != 0)
}

/// A record from C that stands for one of the core's values.
pub trait Record: Copy + 'static {
    type Value;

    /// The record that a null pointer stands for.
    const NULL: Result<&Self, Failure>;

    fn parse(self) -> Result<Self::Value, Failure>;

    /// The same record, if it has these flags, and no field set but its peer and its tag. The
    /// compiler then knows so.
    fn plain(&self, flags: u32) -> Option<Self>;

    /// As `plain`, for an active message.
    #[inline(always)]
    fn active(&self) -> Option<Self> {
        None
    }

    /// As `plain`, for a receive that takes views, tagged or not.
    #[inline(always)]
    fn viewing(&self) -> Option<Self> {
        None
    }

    #[inline]
    fn names_peer(&self) -> bool {
        true
    }
}

impl<R: Record> In<R> {
    #[inline(always)]
    pub fn parse(&self) -> Result<R::Value, Failure> {
        self.get().map_or(R::NULL, Ok)?.parse()
    }
}

impl Record for To {
    type Value = endpoint::To;

    const NULL: Result<&Self, Failure> = Err(Failure::argument("`to` is null"));

    #[inline(always)]
    fn plain(&self, flags: u32) -> Option<Self> {
        let flags_and_id = u64::from(self.flags) | u64::from(self.id) << 32;
        let is_so = flags_and_id ^ u64::from(flags) | self.header | self.data == 0;
        is_so.then_some(Self { flags, id: 0, header: 0, data: 0, ..*self })
    }

    #[inline(always)]
    fn active(&self) -> Option<Self> {
        let is_so = self.flags == ACTIVE && self.tag | self.data == 0;
        is_so.then_some(Self { flags: ACTIVE, tag: 0, data: 0, ..*self })
    }

    #[inline(always)]
    fn parse(self) -> Result<endpoint::To, Failure> {
        let Self { peer, flags, id, header, tag, data } = self;
        let mut to = endpoint::To::new(to_peer(peer));
        if has(flags, ACTIVE, u64::from(id) | header)? {
            allow(flags, SILENT | DELIVERED | ACTIVE)?;
            to = to_peer(peer).active(id, header);
        } else {
            allow(flags, SILENT | DELIVERED | TAGGED | DATA)?;
        }
        if has(flags, TAGGED, tag)? {
            to = to.tag(tag);
        }
        if has(flags, DATA, data)? {
            to = to.data(data);
        }
        Ok(to.options(Options::from_bits_truncate(flags)))
    }
}

impl Record for Filter {
    type Value = endpoint::Filter;

    const NULL: Result<&Self, Failure> =
        Ok(&Self { peer: 0, flags: 0, tag: 0, ignore: 0, claim: 0 });

    #[inline(always)]
    fn plain(&self, flags: u32) -> Option<Self> {
        let is_so = u64::from(self.flags ^ flags) | self.ignore | self.claim == 0;
        is_so.then_some(Self { flags, ignore: 0, claim: 0, ..*self })
    }

    #[inline(always)]
    fn viewing(&self) -> Option<Self> {
        self.plain(self.flags & TAGGED | VIEW)
    }

    #[inline]
    fn names_peer(&self) -> bool {
        self.peer != 0
    }

    #[inline(always)]
    fn parse(self) -> Result<endpoint::Filter, Failure> {
        let Self { peer, flags, tag, ignore, claim } = self;
        let mut filter = endpoint::Filter::UNTAGGED;
        allow(flags, TAGGED | VIEW)?;
        if has(flags, TAGGED, tag | ignore)? {
            filter = endpoint::Filter::tag(tag).ignore(ignore);
        }
        if claim != 0 {
            filter = endpoint::Filter::from_claim_bits(to_peer(peer), claim - 1);
        } else if peer != 0 {
            filter = filter.peer(to_peer(peer));
        }
        Ok(if flags & VIEW != 0 { filter.view() } else { filter })
    }
}

impl In<At> {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline)]
    pub fn parse(&self) -> Result<endpoint::At, Failure> {
        let &At { peer, key, offset, flags, data } =
            self.get().ok_or(Failure::argument("`at` is null"))?;
        allow(flags, SILENT | DATA)?;
        let at = to_peer(peer).at(key.into(), offset).options(Options::from_bits_truncate(flags));
        Ok(if has(flags, DATA, data)? { at.data(data) } else { at })
    }

    /// For a read or an atomic.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    #[cfg_attr(target_os = "none", inline)]
    pub fn parse_without_data(&self) -> Result<endpoint::At, Failure> {
        match self.get().is_some_and(|at| at.flags & DATA != 0) {
            true => Err(Failure::argument(endpoint::Error::ONLY_WRITES_CARRY_DATA)),
            false => self.parse(),
        }
    }
}

impl From<endpoint::Claim> for Filter {
    fn from(claim: endpoint::Claim) -> Self {
        let peer = from_peer(claim.message.peer);
        Self { peer, claim: claim.to_bits().wrapping_add(1), ..Self::default() }
    }
}

impl From<Key> for endpoint::Key {
    #[inline]
    fn from(key: Key) -> Self {
        Self::from_bytes(key.bytes)
    }
}

impl From<endpoint::Key> for Key {
    #[inline]
    fn from(key: endpoint::Key) -> Self {
        Self { bytes: key.to_bytes() }
    }
}

impl From<View> for endpoint::View {
    #[inline]
    fn from(view: View) -> Self {
        Self::from_bits(to_peer(view.peer), view.id)
    }
}

impl Message {
    /// Fills in a blank one with a message, or with what an error says of it.
    #[inline(always)]
    pub fn describe(&mut self, result: &Result<endpoint::Message, Error>) {
        let peer = match *result {
            Ok(endpoint::Message { peer, len, tag, data, view, .. }) => {
                (self.len, self.tag) = (len, tag);
                if let Some(data) = data {
                    (self.data, self.flags) = (data, DATA);
                }
                if let Some(view) = view {
                    self.view = View { peer: from_peer(peer), id: view.to_bits() };
                    self.flags |= VIEW;
                }
                peer
            }
            Err(Error::Truncated { peer, tag, len }) => {
                (self.len, self.tag) = (len.try_into().unwrap_or(usize::MAX), tag);
                peer
            }
            Err(Error::Aborted(peer) | Error::BadAddress(peer) | Error::PeerGone(peer, _)) => peer,
            Err(Error::TooLarge { len }) => return self.len = len.try_into().unwrap_or(usize::MAX),
            Err(_) => return,
        };
        self.peer = from_peer(peer);
    }

    /// Adds the remote data of a truncated message, which its completion has and its error lacks.
    #[inline(always)]
    pub fn add_data(&mut self, result: &Result<endpoint::Message, Error>, data: Option<u64>) {
        if let (Err(Error::Truncated { .. }), Some(data)) = (result, data) {
            (self.data, self.flags) = (data, self.flags | DATA);
        }
    }

    #[inline(always)]
    pub fn of(result: &Result<endpoint::Message, Error>) -> Self {
        let mut message = Self::default();
        message.describe(result);
        message
    }
}

/// A completion.
#[derive(Clone, Copy, Debug)]
pub struct Done {
    /// The operation.
    pub op: endpoint::OpId,
    /// The message that it moved, or why it failed.
    pub result: Result<endpoint::Message, Error>,
    /// Where that starts in a buffer for many.
    pub offset: usize,
    /// Whether the operation goes on.
    pub more: bool,
}

impl From<Done> for Message {
    #[inline(always)]
    fn from(Done { result, offset, more, .. }: Done) -> Self {
        let message = Self::of(&result);
        Self { offset, flags: message.flags | if more { MORE } else { 0 }, ..message }
    }
}

impl Event {
    #[inline]
    fn about(kind: u32, peer: endpoint::PeerId) -> Self {
        Self { kind, peer: from_peer(peer), ..Self::default() }
    }

    #[inline]
    pub fn completed(done: Done) -> Self {
        let (op, status) = (from_op(done.op), done.result.map_or_else(status::of, |_| status::OK));
        let message = Message::from(done);
        Self { kind: EVENT_COMPLETED, status, op, peer: message.peer, message, ..Self::default() }
    }

    pub fn joined(peer: endpoint::PeerId) -> Self {
        Self::about(EVENT_JOINED, peer)
    }

    pub fn left(peer: endpoint::PeerId, end: End) -> Self {
        let end = match end {
            End::Closed => END_CLOSED,
            End::Died => END_DIED,
            End::Refused => END_REFUSED,
            End::Disconnected => END_DISCONNECTED,
            End::Evicted => END_EVICTED,
            _ => END_FAILED,
        };
        Self { end, ..Self::about(EVENT_LEFT, peer) }
    }

    pub fn room(peer: endpoint::PeerId) -> Self {
        Self::about(EVENT_ROOM, peer)
    }

    pub fn written(Written { peer, key, offset, len, data, .. }: Written) -> Self {
        let event = Self::about(EVENT_WRITTEN, peer);
        let message = Message { peer: event.peer, len, offset, data, flags: DATA, ..event.message };
        Self { message, key: key.into(), ..event }
    }

    pub fn unknown_id(UnknownId { peer, id, total, .. }: UnknownId) -> Self {
        Self { id, count: total, ..Self::about(EVENT_UNKNOWN_ID, peer) }
    }

    pub fn rejected(status: Status) -> Self {
        Self { kind: EVENT_REJECTED, status, ..Self::default() }
    }

    pub fn missed(count: usize) -> Self {
        Self { kind: EVENT_MISSED, count: count as u64, ..Self::default() }
    }
}
