//! The bytes of Transom's format, and no behaviour.
//!
//! A link is two regions. Each has one writer and holds, in this order:
//!
//! ```text
//! Header | Report | slots, each a Frame and its body | pool buffers
//! ```
//!
//! [`Geometry`] says where the parts lie. All integers are little-endian, and every record has the
//! same size, alignment and offsets on every target. `include/transom_layout.h` is generated from
//! this crate. The manual's page on the format adds the order in which the records are used.

#![no_std]

#[cfg(target_endian = "big")]
compile_error!("Transom's records are little-endian, and big-endian targets are not supported");

pub mod describe;
mod frame;
mod geometry;
mod packet;
mod region;
mod remote;

pub use frame::*;
pub use geometry::*;
pub use packet::*;
pub use region::*;
pub use remote::*;
