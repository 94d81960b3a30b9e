//! Which protocol gets a frame, which peers need attention, and whose turn it is.

pub mod all;
pub mod frames;
pub mod one;
pub mod parts;
mod poll_set;
