//! The limits that no setting changes.

use crate::abi::*;

/// The most that is copied before a call returns, and that fits a peer's first credit.
pub const INJECT_SIZE: usize = 8192;
/// The most copies that wait for one peer. Unlike other operations, they hold memory of ours.
pub const MAX_COPIES: usize = 1024;
pub const MAX_SIZE: usize = isize::MAX as usize;
/// The most bytes that an atomic fetches, and the most ranges that an access names.
pub const MAX_FETCH: usize = 2048;
pub const MAX_RANGES: usize = 4;
pub const MAX_PEERS: usize = 1 << 14;
pub const MAX_REGIONS: usize = 1 << 16;
/// The size of Transom's table of operations, and what that allows in each direction. The rest is
/// for receipts, the events of writes, and the messages in multi-receive buffers.
pub const MAX_OPERATIONS: usize = 1 << 22;
pub const MAX_OPEN: usize = 2_000_000;
/// A queue grows as it must. With this many entries, it refuses new operations.
pub const MAX_ENTRIES: usize = MAX_OPERATIONS;

/// How long closing, or the process's exit, goes on with what the program counts as sent.
pub const LINGER: std::time::Duration = std::time::Duration::from_secs(5);

/// The flags that can be an endpoint's default.
pub const TRANSMIT_FLAGS: u64 = (FI_COMPLETION | FI_INJECT)
    | (FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE);
pub const RECEIVE_FLAGS: u64 = FI_COMPLETION | FI_MULTI_RECV;
