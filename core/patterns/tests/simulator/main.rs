//! Topics and calls on a simulated machine, with kills. Each seed is one schedule, and
//! `TRANSOM_SEED` and `TRANSOM_SEEDS` choose the first and how many.

mod calls;
mod machine;
mod topics;

use std::panic::catch_unwind;

use machine::Fault;

fn seeds() -> std::ops::Range<u64> {
    let read = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let first = read("TRANSOM_SEED", 0);
    first..first + read("TRANSOM_SEEDS", 200)
}

fn run(scenario: fn(u64, Fault) -> Vec<&'static str>, wanted: &[&str]) {
    let mut seen = std::collections::BTreeSet::new();
    for seed in seeds() {
        let events = catch_unwind(|| scenario(seed, Fault::None));
        seen.extend(events.unwrap_or_else(|_| panic!("TRANSOM_SEED={seed} has failed")));
    }
    let missing: Vec<_> = wanted.iter().filter(|&event| !seen.contains(event)).collect();
    assert!(seeds().count() < 200 || missing.is_empty(), "no seed came to {missing:?}");
}

#[test]
fn topics_with_kills() {
    let kills = ["killed publisher", "killed subscriber", "killed in mid-call"];
    let rest = ["dropped", "overtaken", "stalled", "history", "rung", "missed a ring", "wrapped"];
    run(topics::simulate, &[&kills[..], &rest].concat());
}

#[test]
fn calls_with_kills() {
    run(calls::simulate, &["replied", "timed out", "late", "gone", "killed client", "reconnected"]);
}

#[test]
fn a_barrier_that_is_left_out_is_caught() {
    for fault in [Fault::NoFenceInWriter, Fault::NoFenceInReader, Fault::NoRelease] {
        let is_caught =
            (0..5000).any(|seed| catch_unwind(|| topics::simulate(seed, fault)).is_err());
        assert!(is_caught, "{fault:?}");
    }
}
