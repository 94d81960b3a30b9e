//! The C API of `include/transom.h`, as far as Linux and firmware share it.
//!
//! A library implements [`Backend`] on its endpoint, has [`export!`] define the shared functions
//! for it, and adds those that make an endpoint. The header documents every name.
//! It is also the only promise: the Rust items here may change in any release.
//!
//! | Module | Holds |
//! |---|---|
//! | [`status`] | the codes, their text, and the [`Failure`]s behind them |
//! | [`arguments`] | pointers from C, and their checks |
//! | [`records`] | the structs, and their way to and from the core's values |
//! | [`calls`] | each shared function, for any backend |
//! | [`table`] | ids for values that C cannot be trusted to use only once |

#![no_std]
#![doc(hidden)]
#![deny(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, clippy::expect_used)]
#![allow(unsafe_code)]

pub mod arguments;
mod backend;
pub mod calls;
mod export;
mod handler;
pub mod records;
pub mod status;
pub mod table;

pub use backend::Backend;
pub use records::Done;
pub use status::{Failure, Status};

/// The text of `transom.h`.
pub const HEADER: &str = include_str!("../include/transom.h");
