//! Checks the copies by DSA against a model of the device, and those by XPMEM against whichever
//! `libxpmem.so.0` it finds.

#![allow(unsafe_code)]

mod arena;
mod device;
mod dsa;
mod pair;
mod xpmem;

use std::process::{Command, ExitCode};

use transom_tests::{cases, processes, sim};

const USAGE: &str = "usage: copies-check dsa | xpmem";
/// Tells the ranks of the conformance suite which of the two it is about.
const PATH: &str = "TRANSOM_COPIES";

/// Runs each scenario in a process of its own, and then the conformance suite.
fn check(path: &str, scenarios: &[(&str, fn())]) {
    let program = std::env::current_exe().unwrap();
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var(PATH, path) };
    for (name, _) in scenarios {
        let end = Command::new(&program).args([path, name]).status().unwrap();
        assert!(end.success(), "{path}: {name} ended with {end}");
        println!("ok: {path}: {name}");
    }
    for seed in sim::seeds(1) {
        // Without peer copy, all that is long goes by SAR, and so through the device.
        cases::for_each(|case| {
            processes::run(program.to_str().unwrap(), case, seed, path == "xpmem")
        });
    }
    println!("ok: {path}: the conformance suite");
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let words: Vec<_> = arguments.iter().map(String::as_str).collect();
    let scenarios = |path| if path == "dsa" { dsa::SCENARIOS } else { xpmem::SCENARIOS };
    match words[..] {
        [path @ ("dsa" | "xpmem")] => check(path, scenarios(path)),
        [path, name] => scenarios(path).iter().find(|it| it.0 == name).expect(USAGE).1(),
        [_, _, _, seed, _] if std::env::var(PATH).is_ok_and(|it| it == "dsa") => {
            let device = device::Device::plug_in(seed.parse::<u64>().unwrap() % 2 == 0);
            device.fault_now_and_then();
            processes::rank_main_with(|config| config.dsa(true));
            assert_eq!(device.lock().held.len(), 0, "the endpoint has gone before its copies");
        }
        [_, _, _, _, _] => {
            arena::StandIn::load();
            processes::rank_main_with(|config| config.xpmem(true));
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
