//! The firmware's side of RPMsg on this host, with no kernel.
#![allow(unsafe_code)]

mod rings;
mod socket;
