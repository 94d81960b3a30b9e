//! The bridge on a virtual clock: the conformance suite, and the protocol's own promises.

mod pair;
mod protocol;
mod serial;

use transom_tests::cases::CASES;
use transom_tests::sim;

fn conforms(loss: u8) {
    for seed in sim::seeds(10) {
        CASES.iter().for_each(|case| sim::run(case, seed, sim::Bridged::new(loss)));
    }
}

#[test]
fn conforms_without_loss() {
    conforms(0);
}

#[test]
fn conforms_at_1_percent_loss() {
    conforms(1);
}

#[test]
fn conforms_at_10_percent_loss() {
    conforms(10);
}

#[test]
fn conforms_at_30_percent_loss() {
    conforms(30);
}
