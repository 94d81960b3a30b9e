//! The Linux side of the firmware demos. It is an ordinary endpoint, whose peer is a window.

mod monitor;
mod sensor;
mod services;
mod talk;

use std::env;
use std::process::ExitCode;

use monitor::Monitor;
use talk::Talk;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "usage: transom-demo-host untagged|tagged|crash|services|sensor ADDRESS
       transom-demo-host reset|halt|silence ADDRESS QEMU-MONITOR";

fn run(arguments: &[&str]) -> Result {
    match *arguments {
        ["untagged", address] => Talk::join(address)?.echo_all(false),
        ["tagged", address] => Talk::join(address)?.echo_all(true),
        ["services", address] => Talk::join(address)?.services(),
        ["sensor", address] => sensor::record(address),
        ["crash", address] => Talk::join(address)?.crash(),
        ["reset", address, monitor] => Talk::join(address)?.reset(Monitor::connect(monitor)?),
        ["halt", address, monitor] => Talk::join(address)?.halt(Monitor::connect(monitor)?),
        ["silence", address, monitor] => Talk::join(address)?.silence(Monitor::connect(monitor)?),
        _ => Err(USAGE.into()),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("host: {error}");
            ExitCode::FAILURE
        }
    }
}
