//! Transom's C library for Linux. The script `install` builds it, and installs it with its headers,
//! which are the reference, and with files for pkg-config and CMake.
//!
//! The calls that firmware has too come from `transom-c-core`, on the `backend` here.
//!
//! # Safety
//! The caller of each `extern "C"` function promises what the header asks.

#![allow(unsafe_code)]

mod backend;
mod credentials;
mod descriptors;
mod failure;
mod gpu;
mod handles;
mod peers;
mod segments;
mod settings;
mod setup;
mod streams;
mod topics;
mod wake;

transom_c_core::export!(handles::Linux);
