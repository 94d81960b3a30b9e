//! Checks and times Transom on GPU memory. It needs nothing but NVIDIA's driver, or the stand-in.

#![allow(unsafe_code)]

mod bench;
mod failures;
mod handles;
mod staging;
mod team;

use std::cell::RefCell;
use std::process::ExitCode;

use transom_tests::cases::Case;
use transom_tests::gpu::{self, PLACEMENTS, StandIn};
use transom_tests::{cases, processes, sim};

use crate::team::Scenario;

const USAGE: &str = "usage: gpu-check [scenarios | suite | sample | bench]...
  Without a word, it runs all but `sample`, which is the suite with one placement for each case.";

fn scenarios() -> impl Iterator<Item = &'static Scenario> {
    handles::SCENARIOS.iter().chain(staging::SCENARIOS).chain(failures::SCENARIOS)
}

/// Runs a conformance case with the placement of buffers that the seed says.
fn run_case(case: &Case, seed: u64, handles: bool) {
    processes::run(std::env::current_exe().unwrap().to_str().unwrap(), case, seed, handles);
}

/// Every case with each placement, and once more with everything staged.
fn suite() {
    let runs = sim::seeds(PLACEMENTS.len() as u64).map(|seed| (seed, true)).chain([(0, false)]);
    for (seed, handles) in runs {
        cases::for_each(|case| run_case(case, seed, handles));
        let placement = PLACEMENTS[seed as usize % PLACEMENTS.len()];
        println!("ok: the suite, buffers {placement}{}", if handles { "" } else { ", staged" });
    }
}

/// Every case once. All its ranks have buffers on a GPU: only those, or beside others on the host.
fn sample() {
    let seeds = RefCell::new([0, 3, 4, 7].into_iter().cycle());
    cases::for_each(|case| run_case(case, seeds.borrow_mut().next().unwrap(), true));
    println!("ok: the suite, once");
}

fn run_scenarios() {
    let wanted = std::env::var("TRANSOM_CASE").unwrap_or_default();
    for scenario in scenarios().filter(|it| it.name.contains(&wanted)) {
        if scenario.needs_stand_in && StandIn::get().is_none() {
            println!("left out, since it needs the stand-in: {}", scenario.name);
        } else {
            scenario.run();
            println!("ok: {}", scenario.name);
        }
    }
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let words: Vec<_> = arguments.iter().map(String::as_str).collect();
    match words[..] {
        [folder, name, rank] if folder.starts_with('/') => {
            let scenario = scenarios().chain([&bench::BENCH]).find(|it| it.name == name);
            scenario.unwrap().run_rank(folder.as_ref(), rank.parse().unwrap());
        }
        [folder, _, rank, seed, _] if folder.starts_with('/') => {
            gpu::place_buffers(rank.parse().unwrap(), seed.parse().unwrap());
            processes::rank_main();
        }
        _ => {
            let words = if words.is_empty() { vec!["scenarios", "suite", "bench"] } else { words };
            let parts: [(_, fn()); 4] = [
                ("scenarios", run_scenarios),
                ("suite", suite),
                ("sample", sample),
                ("bench", || bench::BENCH.run()),
            ];
            if !words.iter().all(|word| parts.iter().any(|(name, _)| name == word)) {
                eprintln!("{USAGE}");
                return ExitCode::from(2);
            }
            println!(
                "driver: {}",
                if StandIn::get().is_some() { "the stand-in" } else { "NVIDIA's" }
            );
            let wanted = parts.iter().filter(|(name, _)| words.contains(name));
            wanted.for_each(|(_, run)| run());
        }
    }
    ExitCode::SUCCESS
}
