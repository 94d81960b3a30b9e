//! The format as data, for tools that print it or hold a C header against it.
//!
//! Every number here comes from the compiler. The lists at the end also pin them, so a build for a
//! target that lays a record out otherwise fails.

mod items;
#[doc(hidden)]
pub mod macros;

pub use items::{Constant, Field, Record};

/// Pins each record's size, alignment and offsets at compile time, and lists it in `RECORDS`.
macro_rules! records {
    ($($name:ident: $size:literal, $align:literal { $($field:ident: $offset:literal),* })*) => {
        $(
            static_assertions::const_assert_eq!(size_of::<crate::$name>(), $size);
            static_assertions::const_assert_eq!(align_of::<crate::$name>(), $align);
            $(static_assertions::const_assert_eq!(
                core::mem::offset_of!(crate::$name, $field), $offset
            );)*
        )*

        /// Every record of the format.
        pub const RECORDS: &[Record] = &[$(crate::record!(crate::$name { $($field),* })),*];
    };
}

macro_rules! constants {
    ($($name:ident)*) => {
        /// Every constant of the format.
        pub const CONSTANTS: &[Constant] = &[$(crate::constant!(crate::$name)),*];
    };
}

records! {
    Packet: 32, 4 {
        checksum: 0, kind: 4, flags: 5, detail: 6, from: 8, to: 12, number: 16, echo: 20,
        sequence: 24, ack: 28
    }
    Terms: 32, 4 { magic: 0, version: 4, mtu: 8, window: 12, room: 16, ack_delay: 20, cookie: 24 }
    Geometry: 20, 4 { line: 0, slot_size: 4, slot_count: 8, buffer_size: 12, buffer_count: 16 }
    Header: 64, 4 {
        hello: 0, magic: 4, version: 8, capabilities: 12, geometry: 16, report_offset: 36,
        slots_offset: 40, pool_offset: 44, size: 48, closed: 52, wake: 56, room: 60
    }
    Report: 32, 4 {
        consumed: 0, credit: 4, credit_share: 8, credit_max: 12, refused: 16, revoked: 20,
        heartbeat: 24, active_max: 28
    }
    Futex: 8, 4 { rings: 0, on_futex: 4 }
    Frame: 16, 8 { stamp: 0, kind: 4, flags: 5, size: 6, tag: 8 }
    Slot: 64, 8 { frame: 0, body: 16 }
    BufferRef: 8, 4 { offset: 0, size: 4 }
    Start: 8, 8 { length: 0 }
    Offer: 16, 8 { length: 0, send: 8 }
    Span: 16, 8 { address: 0, length: 8 }
    Accept: 24, 8 { receive: 0, offset: 8, end: 16 }
    Done: 8, 4 { status: 0, reserved: 4 }
    SegmentRef: 16, 8 { segment: 0, offset: 8 }
    Access: 32, 8 { key: 0, offset: 8, length: 16, done: 24 }
    Atomic: 24, 8 {
        key: 0, offset: 8, count: 16, operation: 20, number: 21, fetch: 22, reserved: 23
    }
}

constants! {
    MAGIC VERSION
    PACKET_HELLO PACKET_COOKIE PACKET_DATA PACKET_RESET
    PACKET_REPORT PACKET_NAK PACKET_URGENT PACKET_CLOSED PACKET_ANSWER
    RESET_UNKNOWN RESET_FULL RESET_REFUSED SEQUENCE_START MIN_MTU
    HELLO_ID_MASK HELLO_ECHO_SHIFT HELLO_READY
    CLOSED_SESSION CLOSED_WINDOW CLOSED_RESET
    CAP_MATCHING CAP_PEER_COPY CAP_ACTIVE CAP_RMA CAP_ATOMICS CAP_FLOAT_ATOMICS CAP_LOANS
    CAP_SEGMENTS CAP_FUTEX CAP_AHEAD CAP_DESCRIPTORS CAP_GPU CAP_XPMEM CAP_LOW_WATER ADDRESS_GPU
    COUNT_START STAMP_BIT WAKE_ALWAYS WAKE_POLLING
    MESSAGE_COST FIRST_CREDIT MAX_CREDIT
    MIN_SLOT_SIZE MAX_SLOT_SIZE MAX_SLOT_COUNT MAX_LINE PAGE_SIZE MAX_REGION_SIZE MAX_SPANS
    KIND_MESSAGE KIND_START KIND_MORE KIND_STOP KIND_WANT
    KIND_OFFER KIND_ACCEPT KIND_DATA KIND_DONE KIND_WITHDRAW KIND_REVOKE KIND_REPLY
    KIND_AHEAD KIND_RESUME
    FLAG_BUFFER FLAG_TAGGED FLAG_REMOTE_DATA FLAG_CONFIRM FLAG_ACTIVE FLAG_SEGMENT FLAG_VIEWABLE
    FLAG_TO_GPU
    STATUS_OK STATUS_WITHDRAWN STATUS_ABORTED STATUS_BAD_ADDRESS
    KIND_WRITE KIND_READ KIND_PULL KIND_ATOMIC KIND_RESULT KIND_GRANT STATUS_MORE STATUS_BAD_KEY
    STATUS_NOT_PERMITTED STATUS_OUT_OF_BOUNDS STATUS_UNSUPPORTED MAX_REQUESTS MAX_FETCH
    ATOMIC_MIN ATOMIC_MAX ATOMIC_SUM ATOMIC_PRODUCT ATOMIC_LOGICAL_AND ATOMIC_LOGICAL_OR
    ATOMIC_LOGICAL_XOR ATOMIC_AND ATOMIC_OR ATOMIC_XOR ATOMIC_READ ATOMIC_WRITE ATOMIC_SWAP_EQ
    ATOMIC_SWAP_NE ATOMIC_SWAP_LE ATOMIC_SWAP_LT ATOMIC_SWAP_GE ATOMIC_SWAP_GT
    ATOMIC_SWAP_MASKED TYPE_UNSIGNED TYPE_SIGNED TYPE_FLOAT TYPE_COMPLEX
}
