//! Tables and lists, and the record of each operation. Nothing here knows a protocol.

pub mod bits;
mod entries;
pub mod heap;
pub mod index;
mod multi;
pub mod op;
pub mod ops;
mod results;
pub mod slab;
