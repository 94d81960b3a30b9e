//! The conformance suite on models of a window's memory, and proof that the models can fail.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use transom_core::memory::{Memory, Regions};
use transom_tests::cases::{self, CASES};
use transom_tests::memory::{Hook, Ram, Strict, View, WriteBack};
use transom_tests::sim;

/// The message with which `run` panics, if it does.
fn failure(run: impl FnOnce()) -> Option<String> {
    let panic = catch_unwind(AssertUnwindSafe(run)).err()?;
    Some(panic.downcast_ref::<String>().cloned().unwrap_or_default())
}

#[test]
fn every_case_passes_on_device_memory() {
    cases::for_each(|case| sim::seeds(5).for_each(|seed| sim::run(case, seed, Strict)));
}

#[test]
fn every_case_passes_behind_write_back_caches() {
    cases::for_each(|case| sim::seeds(5).for_each(|seed| sim::run(case, seed, WriteBack::SOUND)));
}

#[test]
fn every_case_fails_without_either_cache_hook() {
    for hook in [Hook::Clean, Hook::Invalidate] {
        let medium = WriteBack { without: Some(hook), ..WriteBack::SOUND };
        for case in CASES {
            let fails = (0..20).any(|seed| failure(|| sim::run(case, seed, medium)).is_some());
            assert!(fails, "{} passes without {hook:?}", case.name);
        }
    }
}

/// This is why a window is refused unless its regions are whole lines.
#[test]
fn a_line_with_two_writers_is_written_back_over_the_peers_words() {
    let medium = WriteBack { lines: [256, 256], without: None };
    assert!((0..50).any(|seed| failure(|| sim::run(&CASES[0], seed, medium)).is_some()));
}

#[test]
fn device_memory_names_each_forbidden_access() {
    let ram = Ram::new(128, &mut Rng::with_seed(1));
    let Regions { own, peer } = View::pair(&ram, Regions { own: 0..64, peer: 64..128 });
    let forbidden: [(&dyn Fn(), &str); 6] = [
        (&|| own.write(2, &[0; 4]), "unaligned"),
        (&|| _ = peer.load(1), "unaligned"),
        (&|| own.write(60, &[0; 5]), "beyond the region"),
        (&|| peer.write(0, &[0]), "write to the peer's region"),
        (&|| _ = own.load(0), "read of one's own"),
        (&|| own.read(0, &mut [0]), "read of one's own"),
    ];
    for (access, wanted) in forbidden {
        assert!(failure(access).is_some_and(|message| message.contains(wanted)), "{wanted}");
    }
}
