//! Tables and lists, and the record of each operation. Nothing here knows a protocol.

pub mod bits;
mod entries;
pub mod heap;
pub mod index;
pub mod ops;
pub mod slab;
