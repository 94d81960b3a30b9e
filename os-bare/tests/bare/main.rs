//! The firmware shim on a host, with two sides on one window. `os-bare/boards` runs it in QEMU.

#![allow(unsafe_code)]

mod channels;
mod closing;
mod copies;
mod plain;
mod resets;
mod rpmsg;
mod serial;
mod services;
mod setup;
mod sharing;
mod short;
mod support;
