//! Endpoints that meet in a window. Each device here is a file or a mock that the test makes.

mod addresses;
mod bells;
mod copy;
mod devices;
mod sessions;
mod support;
