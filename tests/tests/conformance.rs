//! The conformance suite, in the simulator and between processes.

use transom_tests::cases::CASES;
use transom_tests::{processes, sim};

#[test]
fn in_the_simulator() {
    for seed in sim::seeds(100) {
        CASES.iter().for_each(|case| sim::run(case, seed, sim::Shared));
    }
}

fn between_processes(peer_copy: bool) {
    for seed in sim::seeds(2) {
        CASES
            .iter()
            .for_each(|case| processes::run(env!("CARGO_BIN_EXE_rank"), case, seed, peer_copy));
    }
}

#[test]
fn between_processes_with_peer_copy() {
    between_processes(true);
}

#[test]
fn between_processes_without_peer_copy() {
    between_processes(false);
}
