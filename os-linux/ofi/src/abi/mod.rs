//! libfabric's records and constants.

#[allow(dead_code, non_camel_case_types, clippy::all, clippy::undocumented_unsafe_blocks)]
#[allow(unsafe_op_in_unsafe_fn)]
mod generated {
    use libc::{c_char, c_int, c_uint, c_ushort, c_void, iovec};

    include!("generated.rs");
}

mod peer;

pub use generated::*;
pub use peer::*;

// bindgen cannot evaluate these. `tests/provider/info.c` holds them to the headers.
pub const FI_ADDR_UNSPEC: fi_addr_t = u64::MAX;
pub const FI_ADDR_NOTAVAIL: fi_addr_t = u64::MAX;

pub const fn version(major: u16, minor: u16) -> u32 {
    (major as u32) << 16 | minor as u32
}
