//! The `transom` command. Each subcommand is a module with an `Args` and a `run`.

mod access;
mod address;
mod bench;
mod blocking;
mod buffer;
mod echo;
mod gateway;
mod inspect;
mod layout;
mod ping;
mod recv;
mod relay;
mod send;
mod share;
mod stream;
mod topics;
mod units;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use transom_linux::{Endpoint, Filter, PeerId};

use crate::blocking::Blocking;

/// Messages over shared memory.
#[derive(Parser)]
#[command(name = "transom", version)]
enum Command {
    /// Send a file or standard input to `transom recv`
    Send(send::Args),
    /// Write one sender's stream to standard output
    Recv(recv::Args),
    /// Return every message to its sender
    Echo(echo::Args),
    /// Time round trips to an echo, and check each reply
    Ping(ping::Args),
    /// Join two addresses, such as firmware's window and a UDP port
    Relay(relay::Args),
    /// Show each channel of a firmware as a socket, for many programs at once
    Share(share::Args),
    /// Publish each line of standard input on a topic
    Pub(topics::PubArgs),
    /// Write each sample of a topic to standard output
    Sub(topics::SubArgs),
    /// Publish, subscribe and answer calls on behalf of a firmware
    Gateway(gateway::Args),
    /// Show this user's live endpoints, and the topics and services
    List(inspect::ListArgs),
    /// Show a live endpoint, a topic, a window or a memory dump, without disturbing it
    Inspect(inspect::Args),
    /// Measure latency, rate and bandwidth between two processes, beside the machine's floor
    Bench(bench::Args),
    /// Print the shared-memory format, or check a C header against it
    Layout(layout::Args),
}

fn main() -> ExitCode {
    // Each peer takes descriptors, and the usual soft limit is only for programs that call `select`.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let result = match Command::parse() {
        Command::Send(args) => send::run(args),
        Command::Recv(args) => recv::run(args),
        Command::Echo(args) => echo::run(args),
        Command::Ping(args) => ping::run(args),
        Command::Relay(args) => relay::run(args),
        Command::Share(args) => share::run(args),
        Command::Pub(args) => topics::publish(args),
        Command::Sub(args) => topics::subscribe(args),
        Command::Gateway(args) => gateway::run(args),
        Command::List(args) => inspect::list(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Layout(args) => return layout::run(args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            warn(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Prints a line on standard error. Unlike `eprintln!`, it survives a closed one.
fn warn(text: impl Display) {
    let _ = Blocking(io::stderr()).write_all(format!("transom: {text}\n").as_bytes());
}

/// Drops the messages of a peer that has gone, which would keep its place and its part of the reserve.
fn discard_all(endpoint: &mut Endpoint, peer: PeerId) {
    for filter in [Filter::UNTAGGED, Filter::ANY_TAG] {
        while endpoint.discard(filter.peer(peer)).is_ok() {}
    }
}

/// A reader that stops early, as `head` does, changes no result.
fn write(text: &str) -> Result<()> {
    match Blocking(io::stdout()).write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}
