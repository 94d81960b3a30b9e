//! The Linux side of the firmware demos. It is an ordinary endpoint, whose peer is a window.

mod clients;
mod monitor;
mod sensor;
mod services;
mod talk;
mod topics;

use std::env;
use std::process::ExitCode;

use monitor::Monitor;
use talk::Talk;

type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

const USAGE: &str = "usage: transom-demo-host short|untagged|tagged|crash|services|sensor ADDRESS
       transom-demo-host control|log|record SOCKET
       transom-demo-host topics
       transom-demo-host monitor QEMU-MONITOR COMMAND
       transom-demo-host reset|reboot|halt|silence ADDRESS QEMU-MONITOR";

fn run(arguments: &[&str]) -> Result {
    match *arguments {
        ["topics"] => topics::run(),
        ["control", socket] => clients::CONTROL.run(socket),
        ["log", socket] => clients::LOG.run(socket),
        ["record", socket] => clients::RECORD.run(socket),
        ["monitor", monitor, command] => Monitor::connect(monitor)?.run(command),
        ["short", address] => Talk::join(address)?.echo_short(),
        ["untagged", address] => Talk::join(address)?.echo_all(false),
        ["tagged", address] => Talk::join(address)?.echo_all(true),
        ["services", address] => Talk::join(address)?.services(),
        ["sensor", address] => sensor::record(address),
        ["crash", address] => Talk::join(address)?.crash(),
        ["reset", address, monitor] => Talk::join(address)?.reset(Monitor::connect(monitor)?),
        ["reboot", address, monitor] => Talk::join(address)?.reboot(Monitor::connect(monitor)?),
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
