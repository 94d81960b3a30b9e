//! Holds a C header against Rust's layouts, with the compiler that builds the firmware.
//!
//! The check only compiles. It has the compiler put each size, offset and value into an object file
//! and reads them from there, so it works for any target. By default it checks Transom's format:
//!
//! ```
//! let report = transom_check::Check::new("../../layout/include/transom_layout.h").run()?;
//! report.assert_equal();
//! # Ok::<(), transom_check::Error>(())
//! ```
//!
//! It takes your own payloads too, in a `build.rs` or a test:
//!
//! ```no_run
//! use transom_check::{Check, constant, record};
//!
//! const CHANNELS: usize = 4;
//!
//! #[repr(C)]
//! struct Sample {
//!     time: u64,
//!     levels: [i16; CHANNELS],
//! }
//!
//! Check::new("firmware/sample.h")
//!     .cc("arm-none-eabi-gcc -mcpu=cortex-m4")
//!     .against(&[record!(Sample { time, levels })], &[constant!(CHANNELS)])
//!     .run()?
//!     .assert_equal();
//! # Ok::<(), transom_check::Error>(())
//! ```
//!
//! [`print`](mod@print) writes the format and a window's memory map for people and for other tools.

mod check;
mod compare;
mod compiler;
mod error;
mod measure;
mod names;
pub mod print;
mod report;

pub use check::Check;
pub use error::Error;
pub use names::Names;
pub use report::{Difference, Problem, Report};
pub use transom_layout::describe::{Constant, Field, Record};
pub use transom_layout::{constant, record};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/layout.md")]
mod guide {}
