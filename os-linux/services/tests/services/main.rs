//! Threads, tasks and streams, on real endpoints.

mod descriptors;
mod imports;
mod logs;
mod stalls;
mod streams;
mod support;
mod tasks;
mod threads;
mod values;
mod views;
