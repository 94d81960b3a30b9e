//! The other process in the Linux tests: `actor ROLE NAME [OPTION...]`.
//!
//! It prints a line at each stage that a test waits for, and `error: ` and the cause if it fails.

#![allow(unsafe_code)]

mod heap;
mod kills;
mod limits;
mod load;
mod roles;
mod segments;
mod signals;
mod tables;

use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, Uid, setrlimit};
use transom_linux::{Config, Waiting};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What every role is given.
struct Stage {
    name: String,
    config: Config,
    /// The longest message that it takes.
    room: usize,
    /// How many peers it stands for, and how many messages each sends.
    peers: usize,
    count: usize,
    /// Whether shared memory runs out once its link is up.
    no_pool: bool,
    /// Whether it keeps its views.
    holds: bool,
}

impl Stage {
    fn apply(mut self, option: &str) -> Result<Self> {
        let limit = |resource, value: &str| -> Result {
            let current = Some(value.parse()?);
            Ok(setrlimit(resource, Rlimit { current, maximum: current })?)
        };
        match option.split_once('=').unwrap_or((option, "")) {
            ("room", bytes) => self.room = bytes.parse()?,
            ("peers", count) => self.peers = count.parse()?,
            ("count", count) => self.count = count.parse()?,
            ("preallocate", _) => self.config = self.config.preallocate(true),
            ("allow", uid) => self.config = self.config.allow_user(uid.parse()?),
            ("reserve", bytes) => self.config = self.config.reserve(bytes.parse()?),
            ("few-descriptors", _) => self.config = self.config.few_descriptors(true),
            ("no-peer-copy", _) => self.config = self.config.peer_copy(false),
            ("sleep", _) => self.config = self.config.waiting(Waiting::Sleep),
            ("poll", _) => self.config = self.config.waiting(Waiting::BusyPoll),
            ("user", uid) => rustix::thread::set_thread_uid(Uid::from_raw(uid.parse()?))?,
            ("files", count) => limit(Resource::Nofile, count)?,
            ("memory", bytes) => limit(Resource::As, bytes)?,
            ("no-pool", _) => (self.config, self.no_pool) = (self.config.peer_copy(false), true),
            ("hold", _) => self.holds = true,
            ("no-tracing", _) => {
                transom_tests::seccomp::deny(libc::SYS_process_vm_readv, libc::EPERM)
            }
            ("no-waitv", _) => transom_tests::seccomp::deny(libc::SYS_futex_waitv, libc::ENOSYS),
            ("gated", _) => {
                println!("ready");
                std::io::stdin().read_line(&mut String::new())?;
            }
            _ => return Err(format!("unknown option {option}").into()),
        }
        Ok(self)
    }
}

fn run() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [role, name, options @ ..] = &arguments[..] else { return Err("no role or name".into()) };
    let config = Config::new().connect_timeout(roles::PATIENCE);
    let (name, room) = (name.clone(), 4 << 20);
    let stage = Stage { name, config, room, peers: 1, count: 1, no_pool: false, holds: false };
    let stage = options.iter().try_fold(stage, |stage, option| stage.apply(option))?;
    match role.as_str() {
        "echo" => roles::echo(stage),
        "shared-echo" => roles::shared_echo(stage),
        "late-echo" => roles::echo_in_a_new_time_namespace(stage),
        "watch" => roles::watch(stage),
        "call" => roles::call(stage),
        "greet" => roles::greet(stage),
        "offer" => roles::offer(stage),
        "crowd" => roles::crowd(stage),
        "senders" => roles::senders(stage),
        "fork" => roles::fork(stage),
        "all" => limits::all(stage),
        "clog" => limits::clog(),
        "mute" => limits::mute(stage),
        "victim" => kills::victim(stage),
        "host" => kills::host(stage),
        "survivor" => kills::survivor(stage),
        "viewer" => segments::viewer(stage),
        "shower" => segments::shower(stage),
        "board" => segments::board(stage),
        "signals" => signals::run(stage),
        "locked" => tables::locked(stage),
        "streams" => tables::streams(stage),
        "bursts" => tables::bursts(stage),
        "hoard" => tables::hoard(stage),
        _ => Err(format!("unknown role {role}").into()),
    }
}

fn main() -> ExitCode {
    // Rust ignores SIGPIPE, and a C program would not.
    // SAFETY: the default action runs no code.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    run()
        .inspect_err(|why| println!("error: {why}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
