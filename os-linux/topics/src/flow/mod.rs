//! Samples in one direction: from an [`Outlet`] to the [`Inlet`] of each reader.

#![allow(unsafe_code)]

mod imports;
mod inlet;
mod outlet;
mod pool;
mod recycled;
mod sample;
mod shape;

pub(crate) use inlet::{Incoming, Inlet};
pub(crate) use outlet::{Draft, Exports, Outlet, Recipient};
pub(crate) use recycled::Recycled;
pub(crate) use sample::Raw;
pub use sample::Sample;
pub(crate) use shape::Shape;
