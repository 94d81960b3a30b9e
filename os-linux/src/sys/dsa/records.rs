//! A descriptor and a completion record, as far as a copy uses them. A test holds them against the
//! kernel's `linux/idxd.h`.
#![allow(missing_docs, reason = "the names are those of that header")]

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const DSA_OPCODE_MEMMOVE: u32 = 3;
/// There is a completion record, and it is wanted after success too.
pub const IDXD_OP_FLAG_CRAV: u32 = 0x4;
pub const IDXD_OP_FLAG_RCR: u32 = 0x8;
/// The bytes go to the cache, since a CPU is about to read them.
pub const IDXD_OP_FLAG_CC: u32 = 0x100;

pub const DSA_COMP_NONE: u8 = 0;
pub const DSA_COMP_SUCCESS: u8 = 1;
pub const DSA_COMP_PAGE_FAULT_NOBOF: u8 = 3;
/// The remaining bit says whether a fault was at a write.
pub const DSA_COMP_STATUS_MASK: u8 = 0x7f;

#[repr(C, packed)]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct DsaHwDesc {
    /// The processor or the kernel fills it in.
    pub owner: u32,
    /// The flags, and in the top byte the opcode.
    pub operation: u32,
    pub completion_addr: u64,
    pub src_addr: u64,
    pub dst_addr: u64,
    pub xfer_size: u32,
    pub int_handle: u16,
    pub rsvd1: u16,
    pub op_specific: [u8; 24],
}

#[repr(C, packed)]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct DsaCompletionRecord {
    /// Written last.
    pub status: u8,
    pub result: u8,
    pub rsvd: u16,
    pub bytes_completed: u32,
    pub fault_addr: u64,
    pub op_specific: [u8; 16],
}
