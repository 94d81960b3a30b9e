//! The Linux side of the firmware demos. It is an ordinary endpoint, whose peer is a window.

mod monitor;
mod talk;

use std::process::ExitCode;
use std::{env, fs};

use defmt_decoder::{DecodeError, Table};
use monitor::Monitor;
use talk::Talk;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "usage: transom-demo-host untagged|tagged|crash ADDRESS
       transom-demo-host reset|halt|silence ADDRESS QEMU-MONITOR
       transom-demo-host log FIRMWARE DEFMT-LOG";

/// Prints a defmt log. A reset may cut a frame short, so a bad one is skipped.
fn log(firmware: &str, log: &str) -> Result {
    let table = Table::parse(&fs::read(firmware)?)?.ok_or("the firmware has no defmt table")?;
    let mut decoder = table.new_stream_decoder();
    decoder.received(&fs::read(log)?);
    loop {
        match decoder.decode() {
            Ok(frame) => println!("{}", frame.display(false)),
            Err(DecodeError::Malformed) => {}
            Err(DecodeError::UnexpectedEof) => return Ok(()),
        }
    }
}

fn run(arguments: &[&str]) -> Result {
    match *arguments {
        ["untagged", address] => Talk::join(address)?.echo_all(false),
        ["tagged", address] => Talk::join(address)?.echo_all(true),
        ["crash", address] => Talk::join(address)?.crash(),
        ["reset", address, monitor] => Talk::join(address)?.reset(Monitor::connect(monitor)?),
        ["halt", address, monitor] => Talk::join(address)?.halt(Monitor::connect(monitor)?),
        ["silence", address, monitor] => Talk::join(address)?.silence(Monitor::connect(monitor)?),
        ["log", firmware, file] => log(firmware, file),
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
