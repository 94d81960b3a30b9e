//! The bridge on a virtual clock: the conformance suite, and the protocol's own promises.

mod pair;
mod protocol;
mod reliable;
mod serial;
mod spool;

use transom_tests::{cases, sim};

fn conforms(loss: u8) {
    cases::for_each(|case| {
        sim::seeds(3).for_each(|seed| sim::run(case, seed, sim::Bridged::new(loss)));
    });
}

#[test]
fn conforms_on_a_reliable_carrier() {
    cases::for_each(|case| {
        sim::seeds(3).for_each(|seed| sim::run(case, seed, sim::Bridged::reliable()));
    });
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
