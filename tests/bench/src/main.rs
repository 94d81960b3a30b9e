//! Transom beside other transports and the floor, on the harness in `transom-bench`.
//! `tests/bench/run` builds it, and puts the peers' drivers beside it.
//!
//! | Module | Job |
//! |---|---|
//! | `questions` | the tables: each row's figure, and who runs in it |
//! | `options` | the options, and the stages of a run |
//! | `contender` | opens each transport |
//! | `launch` | starts the processes, with the peers' settings |
//! | `measure` | the turns, each between two probes of the placement |
//! | `samples`, `report` | the turns as text, and their sums; the tables and the plots |

#![allow(unsafe_code)]

mod contender;
mod launch;
mod measure;
mod options;
mod questions;
mod report;
mod samples;

use anyhow::Result;
use clap::Parser;
use options::{Args, beside};

fn main() -> Result<()> {
    let args = Args::parse();
    let questions = args.choice.questions()?;
    let samples = args.samples.clone().map_or_else(|| beside("samples.tsv"), Ok)?;
    if let Some(stage) = args.stage {
        return launch::take_part(&args, stage, |team| {
            measure::run(team, &args, stage, &questions, &samples)
        });
    }
    if !args.report {
        launch::stages(&args, &questions, &samples)?;
    }
    report::run(&args, &questions, &samples)
}
