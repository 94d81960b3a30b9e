//! `transom bench`, on the harness in `transom-bench`.
//!
//! | Module | Job |
//! |---|---|
//! | `plan` | the options, and the cases that they ask for |
//! | `rows` | what takes turns with which floor, for each test |
//! | `echo`, `matching`, `remote`, `scale`, `share` | the subjects that only this command has |
//! | `report` | the table, and JSON |

mod echo;
mod listener;
mod matching;
mod plan;
mod remote;
mod report;
mod rows;
mod scale;
mod server;
mod share;

use anyhow::{Context, Result};
pub use plan::Args;
use transom_bench::figure::name;
use transom_bench::team::{Cpus, Team};

use crate::units::Size;

pub fn run(args: Args) -> Result<()> {
    let (cases, Cpus(cpus)) = (args.cases()?, Cpus::choose(args.cpus.clone())?);
    let ranks = |case: &plan::Case| if case.figure.is_collective() { cpus.len() } else { 2 };
    let mut sizes = vec![2, cpus.len()];
    sizes.dedup();
    for size in sizes.into_iter().filter(|&size| cases.iter().any(|case| ranks(case) == size)) {
        Team::run(&cpus[..size], |team| {
            if !args.json {
                report::heading(&team.cpus)?;
            }
            for case in cases.iter().filter(|case| ranks(case) == size) {
                let failed = || format!("{} at {}", name(case.test), Size(case.figure.size));
                let rows = rows::measure(team, cpus.get(size).copied(), &args, case);
                let rows = rows.with_context(failed)?;
                rows.iter().try_for_each(|row| report::row(case, row, args.json))?;
            }
            Ok(())
        })?;
    }
    Ok(())
}
