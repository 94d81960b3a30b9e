//! The records of remote memory access and of atomics.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Bytes for registered memory. Body: `Access`, then the payload.
pub const KIND_WRITE: u8 = 13;
/// Asks for bytes of registered memory. Body: `Access`.
pub const KIND_READ: u8 = 14;
/// As `KIND_READ`, from an initiator that would rather pull them.
pub const KIND_PULL: u8 = 15;
/// Changes numbers in registered memory. Body: `Atomic`, then the operands and any comparands.
pub const KIND_ATOMIC: u8 = 16;
/// Answers the oldest open request. Body: `Done`, then the next bytes of any result.
pub const KIND_RESULT: u8 = 17;
/// Answers the oldest open request, a `KIND_PULL`. Body: the `Span` to pull from.
pub const KIND_GRANT: u8 = 18;

/// More `KIND_RESULT` frames follow for this request.
pub const STATUS_MORE: u32 = 4;
/// The key names no registered memory.
pub const STATUS_BAD_KEY: u32 = 5;
/// The key lacks the right.
pub const STATUS_NOT_PERMITTED: u32 = 6;
/// The bytes are not all within the registered memory.
pub const STATUS_OUT_OF_BOUNDS: u32 = 7;
/// The target does not do this operation on this type.
pub const STATUS_UNSUPPORTED: u32 = 8;

/// The most requests that may await their last answer.
pub const MAX_REQUESTS: u32 = 8;
/// The most bytes that an atomic fetches.
pub const MAX_FETCH: u32 = 512;

/// The smaller of target and operand.
pub const ATOMIC_MIN: u8 = 0;
/// The larger of target and operand.
pub const ATOMIC_MAX: u8 = 1;
/// Their sum. Integers wrap.
pub const ATOMIC_SUM: u8 = 2;
/// Their product. Integers wrap.
pub const ATOMIC_PRODUCT: u8 = 3;
/// 1 if neither is 0, else 0.
pub const ATOMIC_LOGICAL_AND: u8 = 4;
/// 1 if either is not 0, else 0.
pub const ATOMIC_LOGICAL_OR: u8 = 5;
/// 1 if just one is not 0, else 0.
pub const ATOMIC_LOGICAL_XOR: u8 = 6;
/// Their bitwise and.
pub const ATOMIC_AND: u8 = 7;
/// Their bitwise or.
pub const ATOMIC_OR: u8 = 8;
/// Their bitwise exclusive or.
pub const ATOMIC_XOR: u8 = 9;
/// The target as it is. There is no operand.
pub const ATOMIC_READ: u8 = 10;
/// The operand.
pub const ATOMIC_WRITE: u8 = 11;
/// The operand, if comparand == target.
pub const ATOMIC_SWAP_EQ: u8 = 12;
/// The operand, if comparand != target.
pub const ATOMIC_SWAP_NE: u8 = 13;
/// The operand, if comparand <= target.
pub const ATOMIC_SWAP_LE: u8 = 14;
/// The operand, if comparand < target.
pub const ATOMIC_SWAP_LT: u8 = 15;
/// The operand, if comparand >= target.
pub const ATOMIC_SWAP_GE: u8 = 16;
/// The operand, if comparand > target.
pub const ATOMIC_SWAP_GT: u8 = 17;
/// The operand's bits where the comparand has ones, and the target's elsewhere.
pub const ATOMIC_SWAP_MASKED: u8 = 18;

/// A number type is one of the four classes, plus the base-2 logarithm of its size in bytes.
pub const TYPE_UNSIGNED: u8 = 0;
/// Two's complement.
pub const TYPE_SIGNED: u8 = 16;
/// IEEE 754, of 4 or 8 bytes.
pub const TYPE_FLOAT: u8 = 32;
/// A real and then an imaginary float, of 8 or 16 bytes together.
pub const TYPE_COMPLEX: u8 = 48;

/// Which registered bytes a write or a read concerns.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Access {
    /// The target's name for the memory.
    pub key: u64,
    /// Where the whole operation starts in it.
    pub offset: u64,
    /// The length of the whole operation.
    pub length: u64,
    /// How many of its bytes come before this frame's.
    pub done: u64,
}

/// What an atomic does, and to which registered numbers.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Atomic {
    /// The target's name for the memory.
    pub key: u64,
    /// Where the first number starts in it, in bytes.
    pub offset: u64,
    /// How many numbers there are.
    pub count: u32,
    /// An `ATOMIC_` value.
    pub operation: u8,
    /// A `TYPE_` class, plus the logarithm of the size.
    pub number: u8,
    /// Not 0 if the former values are wanted.
    pub fetch: u8,
    /// Written as 0, and ignored.
    pub reserved: u8,
}
