//! Transom beside other transports and the floor. `tests/bench/run` builds and starts it.
//!
//! All contenders live in the same two pinned processes, carry the same traffic from the same
//! buffers, and take turns of a few milliseconds. So a ratio compares turns that ran moments apart.
//!
//! | Module | Job |
//! |---|---|
//! | `targets` | the figures, who runs in each, and what Transom must reach |
//! | `pair` | pins the two processes, and keeps them in step |
//! | `contender` | each transport as a `Channel` |
//! | `payload`, `traffic` | what is sent and checked, and who sends when |
//! | `measure` | the turns, each between two probes of the placement |
//! | `samples`, `report` | pairing the turns; the tables and the plot |

#![allow(unsafe_code)]

mod contender;
mod measure;
mod pair;
mod payload;
mod report;
mod samples;
mod targets;
mod traffic;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Be one of the two processes. Side 0 appends each turn to the samples
    Measure(measure::Args),
    /// Turn samples into tables and plots
    Report(report::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Measure(args) => measure::run(args),
        Command::Report(args) => report::run(args),
    }
}
