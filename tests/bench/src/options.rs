//! The options, and the stages of a run.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use transom_bench::figure::name;
use transom_bench::team::Cpus;

use crate::questions::{Choice, Question, Row, Who};

/// Transom beside other transports. `docs/comparison.md` has the method.
#[derive(Parser)]
#[command(args_override_self = true)]
pub struct Args {
    #[command(flatten)]
    pub choice: Choice,
    /// How often each row is visited
    #[arg(long, default_value = "3")]
    pub rounds: u32,
    /// How long each visit measures, in ms
    #[arg(long, default_value = "300")]
    pub time: u64,
    /// The two CPUs, and more for the question `cores` [default: one of each core]
    #[arg(long, value_name = "A,B")]
    pub cpus: Option<Cpus>,
    /// Let Transom wait as it does by default. Otherwise it polls, as the peers do
    #[arg(long)]
    pub spin: bool,
    /// The file for every turn [default: samples.tsv beside this program]
    #[arg(long)]
    pub samples: Option<PathBuf>,
    /// Add to the last run's samples
    #[arg(long)]
    pub add: bool,
    /// Only report on the last run's samples
    #[arg(long, conflicts_with = "add")]
    pub report: bool,
    /// Seek and report on the placement in which the floor takes about this many ns [default: the commonest]
    #[arg(long, value_name = "NS")]
    pub floor: Option<f64>,
    /// Put the tables and the plots into docs/performance.md, under the current folder
    #[arg(long)]
    pub publish: bool,
    /// Be a process of this stage.
    #[arg(long, hide = true)]
    pub stage: Option<Stage>,
    /// Where processes that `mpirun` has started meet.
    #[arg(long, hide = true)]
    pub meeting: Option<PathBuf>,
}

/// A file beside this program.
pub fn beside(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe().context("cannot find this program")?.with_file_name(name))
}

/// What needs a team of processes to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Stage {
    Pair,
    /// Once more, for peers whose environment keeps them from `process_vm_readv`
    Copies,
    Cores,
}

impl Stage {
    /// The rows that it visits, each with its question's name and who runs.
    pub fn rows(self, questions: &[Question]) -> Vec<(String, &Row, Vec<Who>)> {
        let rows = questions.iter().flat_map(|it| it.rows.iter().map(|row| (name(it.topic), row)));
        let mut rows: Vec<_> = rows.map(|(name, row)| (name, row, row.field.clone())).collect();
        rows.retain_mut(|(_, Row { figure, .. }, field)| match self {
            Self::Copies => {
                field.retain(|&who| who == Who::Transom || who.has_tags());
                figure.size >= 4 << 10 && field.len() > 1
            }
            _ => figure.is_collective() == (self == Self::Cores),
        });
        rows
    }
}
