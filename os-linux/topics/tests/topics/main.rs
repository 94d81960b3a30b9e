//! Topics and calls, between threads and between processes.

mod calls;
#[allow(dead_code)]
#[path = "../../examples/camera.rs"]
mod camera;
mod liars;
mod limits;
mod processes;
mod support;
mod tasks;
mod topics;
