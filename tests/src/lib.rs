//! What spans crates: one conformance suite, and the places where it runs.
//!
//! A [case](cases) is an `async fn` that every rank runs on its own [`Node`](node::Node). The
//! [simulator](sim) interleaves the ranks in one thread by a seed, and [`processes`] gives each a
//! process of its own.

pub mod cases;
#[cfg(feature = "gpu")]
pub mod gpu;
pub mod memory;
pub mod model;
pub mod node;
pub mod payload;
pub mod processes;
pub mod seccomp;
pub mod side;
pub mod sim;
pub mod usage;

/// A command for one of the tests' own programs. Under `tests/machines` it may need an emulator.
pub fn command(program: &str) -> std::process::Command {
    let emulator = std::env::var("TRANSOM_EMULATOR").ok().filter(|name| !name.is_empty());
    let mut command = std::process::Command::new(emulator.as_deref().unwrap_or(program));
    command.args(emulator.map(|_| program));
    command
}
