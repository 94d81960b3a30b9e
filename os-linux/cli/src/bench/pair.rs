//! The two processes: starting, pinning and joining them.
//!
//! The floor's waits look at nothing but one word, so neither process would notice the other's
//! death. The kernel kills the follower with the leader, and a thread ends the leader with the
//! follower.

use std::process::{self, Child, Command, Stdio};
use std::str::FromStr;
use std::time::{Duration, SystemTime};
use std::{env, fs, io, thread};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{
    PTracer, Pid, Signal, getppid, set_parent_process_death_signal, set_ptracer,
};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use transom_linux::{Config, Endpoint, Event, PeerId};

use super::floor::Wire;
use super::gate::Gate;
use super::shared;
use crate::warn;

/// How long the two have to find each other.
pub const START: Duration = Duration::from_secs(10);

/// The leader's CPU, and the follower's.
#[derive(Clone, Copy)]
pub struct Cpus(pub [usize; 2]);

impl FromStr for Cpus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(',').map(|(a, b)| (a.parse(), b.parse())) {
            Some((Ok(a), Ok(b))) if a != b => Ok(Self([a, b])),
            _ => Err("give two different CPU numbers, such as 0,1"),
        }
    }
}

impl Cpus {
    /// Checks the user's choice, or else takes two allowed CPUs, on different cores if possible.
    pub fn choose(wanted: Option<Self>) -> Result<Self> {
        let set = sched_getaffinity(None).context("cannot list this process's CPUs")?;
        let allowed: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect();
        let [first, second, ..] = allowed[..] else {
            bail!("the benchmark needs two CPUs, but this process may use only one");
        };
        if let Some(cpu) = wanted.iter().flat_map(|cpus| cpus.0).find(|cpu| !allowed.contains(cpu))
        {
            bail!("CPU {cpu} is not one that this process may use");
        }
        let core = |cpu: usize| {
            fs::read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")).ok()
        };
        let apart = allowed.into_iter().find(|&cpu| core(cpu) != core(first));
        Ok(wanted.unwrap_or(Self([first, apart.unwrap_or(second)])))
    }
}

pub fn pin(cpu: usize) -> Result<()> {
    let mut set = CpuSet::new();
    set.set(cpu);
    sched_setaffinity(None, &set).with_context(|| format!("cannot move to CPU {cpu}"))
}

/// One process's ways to the other.
pub struct Pair {
    pub endpoint: Endpoint,
    pub peer: PeerId,
    pub gate: Gate,
    pub wire: Wire,
    pub cpus: Cpus,
}

/// Starts the follower, and runs `work` beside it.
pub fn lead(config: Config, cpus: Cpus, work: impl FnOnce(&mut Pair) -> Result<()>) -> Result<()> {
    // Processes in different PID namespaces can share both their names and their pid.
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
    let name = format!("transom-bench-{}-{time}", process::id());
    let (mut endpoint, memory) = (config.bind(&name)?, shared::create()?);
    let shared = shared::map(&memory, true)?;
    let follower = Command::new(env::current_exe().context("cannot find this program")?)
        .args(env::args_os().skip(1).filter(|argument| argument != "--"))
        .args(["--follow", &name])
        .stdin(memory)
        .stdout(Stdio::null())
        .spawn()
        .context("cannot start the second process")?;
    let pid = Pid::from_child(&follower);
    // Under Yama, a child may read its parent's memory only by leave. Elsewhere this call fails.
    let _ = set_ptracer(PTracer::ProcessID(pid));
    let watcher =
        thread::Builder::new().spawn(|| watch(follower)).context("cannot start a thread")?;
    pin(cpus.0[0])?;

    let peer = match endpoint.within(START).next_event() {
        Ok(Event::Joined(peer)) => peer,
        other => bail!("the second process did not connect: {other:?}"),
    };
    let (gate, wire) = (Gate::new(shared, true), Wire::new(shared, pid.as_raw_pid()));
    let mut pair = Pair { endpoint, peer, gate, wire, cpus };
    if let Err(error) = work(&mut pair) {
        fail(&error);
    }
    pair.gate.exchange(0);
    ensure!(watcher.join().is_ok(), "lost sight of the second process");
    Ok(())
}

fn watch(mut follower: Child) {
    match follower.wait() {
        Ok(status) if status.success() => {}
        Ok(status) => fail(&format_args!("the second process ended early ({status})")),
        // With SIGCHLD ignored, the status is lost. The link still reports a death.
        Err(_) => {}
    }
}

/// Runs `work` as the process that [`lead`] started. Its standard input is the shared memory.
pub fn follow(
    leader: &str,
    config: Config,
    cpus: Cpus,
    work: impl FnOnce(&mut Pair) -> Result<()>,
) -> Result<()> {
    // A leader that died before this line cannot accept the link below.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    pin(cpus.0[1])?;
    let (shared, mut endpoint) = (shared::map(io::stdin(), false)?, config.open()?);
    let peer = endpoint.within(START).connect(leader)?;
    let (gate, wire) = (Gate::new(shared, false), Wire::new(shared, Pid::as_raw(getppid())));
    let mut pair = Pair { endpoint, peer, gate, wire, cpus };
    if let Err(error) = work(&mut pair) {
        fail(&error);
    }
    pair.gate.exchange(0);
    Ok(())
}

/// Exits with the link still up. If it closed first, the other process's complaint about that
/// could end this one before it had given the cause.
fn fail(why: &dyn std::fmt::Display) -> ! {
    warn(format_args!("{why:#}"));
    process::exit(1)
}
