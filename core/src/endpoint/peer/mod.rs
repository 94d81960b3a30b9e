//! Which protocol gets a frame, which peers need attention, and whose turn it is.

pub mod all;
mod classes;
pub mod frames;
mod idling;
pub mod one;
pub mod parts;
mod poll_set;
pub mod polling;
