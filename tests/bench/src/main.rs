//! Transom beside other transports and the floor, on the harness in `transom-bench`.
//! `tests/bench/run` builds it, and puts the peers' drivers beside it.
//!
//! | Module | Job |
//! |---|---|
//! | `questions` | the tables: each row's figure, and who runs in it |
//! | `contender` | opens each transport |
//! | `launch` | starts the processes, with the peers' settings |
//! | `measure` | the turns, each between two probes of the placement |
//! | `samples`, `report` | the turns as text, and their sums; the tables and the plots |

#![allow(unsafe_code)]

mod contender;
mod launch;
mod measure;
mod questions;
mod report;
mod samples;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use transom_bench::team::Cpus;

/// Transom beside other transports. `docs/comparison.md` has the method.
#[derive(Parser)]
#[command(args_override_self = true)]
struct Args {
    #[command(flatten)]
    choice: questions::Choice,
    /// How often each row is visited
    #[arg(long, default_value = "3")]
    rounds: u32,
    /// How long each visit measures, in ms
    #[arg(long, default_value = "300")]
    time: u64,
    /// The two CPUs, and more for the question `cores` [default: one of each core]
    #[arg(long, value_name = "A,B")]
    cpus: Option<Cpus>,
    /// Let Transom wait as it does by default. Otherwise it polls, as the peers do
    #[arg(long)]
    spin: bool,
    /// The file for every turn [default: samples.tsv beside this program]
    #[arg(long)]
    samples: Option<PathBuf>,
    /// Add to the last run's samples
    #[arg(long)]
    add: bool,
    /// Only report on the last run's samples
    #[arg(long, conflicts_with = "add")]
    report: bool,
    /// Report on the placement in which the floor takes about this many ns [default: the commonest]
    #[arg(long, value_name = "NS")]
    floor: Option<f64>,
    /// Put the tables and the plots into docs/performance.md, under the current folder
    #[arg(long)]
    publish: bool,
    /// Be a process of this stage.
    #[arg(long, hide = true)]
    stage: Option<measure::Stage>,
    /// Where processes that `mpirun` has started meet.
    #[arg(long, hide = true)]
    meeting: Option<PathBuf>,
}

/// A file beside this program.
fn beside(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe().context("cannot find this program")?.with_file_name(name))
}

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
