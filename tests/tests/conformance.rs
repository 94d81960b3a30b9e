//! The conformance suite, in the simulator and between processes.

use std::panic::catch_unwind;

use transom_tests::sim::crashes::Tally;
use transom_tests::{cases, processes, sim};

#[test]
fn in_the_simulator() {
    cases::for_each(|case| {
        sim::seeds(40).for_each(|seed| match seed % 3 {
            0 => sim::run(case, seed, sim::Shared::<false>),
            _ => sim::run(case, seed, sim::Shared::<true>),
        });
    });
}

#[test]
fn with_crashes_in_the_simulator() {
    let (seeds, mut tally) = (sim::seeds(400), Tally::default());
    let run = |seed| {
        if seed % 3 == 0 {
            sim::crashes::run::<false>(seed)
        } else {
            sim::crashes::run::<true>(seed)
        }
    };
    let fails = |&seed: &u64| catch_unwind(|| run(seed)).map(|it| tally += it).is_err();
    assert_eq!(seeds.clone().filter(fails).take(5).collect::<Vec<_>>(), [], "these seeds failed");
    println!("{tally:?}");
    let least = (seeds.end - seeds.start) / 10;
    let Tally { kills, taken, viewed, requests, orphans } = tally;
    assert!([kills, taken, viewed, requests, orphans].iter().all(|&count| count >= least));
}

fn between_processes(peer_copy: bool) {
    let program = env!("CARGO_BIN_EXE_rank");
    cases::for_each(|case| {
        sim::seeds(2).for_each(|seed| processes::run(program, case, seed, peer_copy));
    });
}

#[test]
fn between_processes_with_peer_copy() {
    between_processes(true);
}

#[test]
fn between_processes_without_peer_copy() {
    between_processes(false);
}
