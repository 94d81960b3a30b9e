//! The processes: starting and pinning them, and keeping them in step through plain shared memory.
//!
//! The floor's waits look at nothing but one word, so no process would notice another's death. The
//! kernel kills the followers with the leader, and a thread ends the leader with any follower.

#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::fs::{self, File};
use std::io::{self, Write};
use std::marker::PhantomData;
use std::os::fd::AsFd;
use std::process::{self, Child, Command, Stdio};
use std::str::FromStr;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{self as os, PTracer, Pid, Resource, Rlimit, Signal};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::memory::{Counter, Mapping};

pub const MAX_RANKS: usize = 64;
/// The most bytes that a process can say at a meeting.
pub const SPEECH: usize = 4096;
/// A multiple of any page size.
const PAGE: usize = 64 << 10;
/// Tells a follower its rank, the size of its team and the leader's process id.
const PLACE: &str = "TRANSOM_BENCH_PLACE";

/// The CPU of each rank. A pair takes the first two.
#[derive(Clone)]
pub struct Cpus(pub Vec<usize>);

impl FromStr for Cpus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split(',').map(str::parse).collect::<Result<Vec<_>, _>>() {
            Ok(cpus) if cpus.len() > MAX_RANKS => Err("give at most 64 CPUs"),
            Ok(cpus) if cpus.len() > 1 && cpus[0] != cpus[1] => Ok(Self(cpus)),
            _ => Err("start with two different CPU numbers, such as 0,1"),
        }
    }
}

impl Cpus {
    /// Checks the user's choice, or else takes one allowed CPU of each core, but at least two.
    pub fn choose(wanted: Option<Self>) -> Result<Self> {
        let set = sched_getaffinity(None).context("cannot list this process's CPUs")?;
        let allowed: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect();
        ensure!(
            allowed.len() > 1,
            "the benchmark needs two CPUs, but this process may use only one"
        );
        if let Some(cpu) = wanted.iter().flat_map(|it| &it.0).find(|cpu| !allowed.contains(cpu)) {
            bail!("CPU {cpu} is not one that this process may use");
        }
        let mut seen = std::collections::HashSet::new();
        let is_new_core = |cpu: &usize| {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            fs::read(path).ok().is_none_or(|siblings| seen.insert(siblings))
        };
        let cores: Vec<_> = allowed.iter().copied().filter(is_new_core).take(MAX_RANKS).collect();
        Ok(wanted.unwrap_or(Self(if cores.len() > 1 { cores } else { allowed[..2].into() })))
    }
}

pub fn pin(cpu: usize) -> Result<()> {
    let mut set = CpuSet::new();
    set.set(cpu);
    sched_setaffinity(None, &set).with_context(|| format!("cannot move to CPU {cpu}"))
}

/// The wait during set-up, when another process may need a kernel thread to run on this core.
pub fn doze() {
    thread::sleep(Duration::from_micros(100));
}

/// Memory for each rank, which all see: a `T`, and some pages after it.
pub struct Shared<T> {
    parts: Vec<Mapping>,
    rank: usize,
    head: PhantomData<T>,
}

impl<T> Shared<T> {
    #[inline]
    pub fn of(&self, rank: usize) -> &T {
        // SAFETY: the promise of `Team::share`'s caller.
        unsafe { &*self.parts[rank].start.cast() }
    }

    pub fn pages(&self, rank: usize) -> *mut u8 {
        self.parts[rank].start.wrapping_add(size_of::<T>().next_multiple_of(PAGE))
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        self.parts[self.rank].discard();
    }
}

/// Where one process speaks. The others can be one meeting behind, so two places take turns.
#[repr(C)]
struct Seat {
    meetings: Counter,
    said: [UnsafeCell<(usize, [u8; SPEECH])>; 2],
}

pub struct Team {
    pub rank: usize,
    pub cpus: Vec<usize>,
    file: File,
    /// How much of the file has been handed out.
    used: Cell<u64>,
    seats: Mapping,
}

impl Team {
    /// Moves to this rank's CPU, and meets the others in a file that starts empty.
    pub fn join(file: File, rank: usize, cpus: &[usize]) -> Result<Self> {
        pin(cpus[rank])?;
        // Many ports take many descriptors.
        let most = os::getrlimit(Resource::Nofile).maximum;
        os::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
        let len = (cpus.len() * size_of::<Seat>()).next_multiple_of(PAGE);
        file.set_len(len as u64).context("cannot size the team's memory")?;
        let (seats, used) = (Mapping::shared(&file, 0, len)?, Cell::new(len as u64));
        let team = Self { rank, cpus: cpus.into(), file, used, seats };
        // Under Yama, the other may read this one's memory only by leave. Elsewhere this fails.
        let other = Pid::from_raw(team.swap(process::id().into()) as _);
        let _ = os::set_ptracer(other.map_or(PTracer::None, PTracer::ProcessID));
        team.meet(doze);
        Ok(team)
    }

    /// Runs `work` in this process, and in a copy of it for each further CPU. A copy has the same
    /// arguments, and so comes here too. It passes over the teams of other sizes.
    pub fn run(cpus: &[usize], work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let serve = |file, rank| {
            let team = Self::join(file, rank, cpus).unwrap_or_else(|error| fail(&error));
            work(&team).unwrap_or_else(|error| fail(&error));
            team.meet(doze);
        };
        if let Ok(place) = env::var(PLACE) {
            let place: Vec<usize> = place.split(',').flat_map(str::parse).collect();
            let [rank, size, leader] = place[..] else { bail!("{PLACE} is not for users to set") };
            if size == cpus.len() {
                os::set_parent_process_death_signal(Some(Signal::KILL))?;
                ensure!(Pid::as_raw(os::getppid()) as usize == leader, "the leader has gone");
                serve(io::stdin().as_fd().try_clone_to_owned()?.into(), rank);
                process::exit(0);
            }
            return Ok(());
        }
        let file = File::from(memfd_create("transom-bench", MemfdFlags::CLOEXEC)?);
        let (allowed, mut watchers) = (sched_getaffinity(None)?, Vec::new());
        for rank in 1..cpus.len() {
            let follower = Command::new(env::current_exe().context("cannot find this program")?)
                .args(env::args_os().skip(1))
                .env(PLACE, format!("{rank},{},{}", cpus.len(), process::id()))
                .stdin(file.try_clone()?)
                .stdout(Stdio::null())
                .spawn()
                .context("cannot start another process")?;
            let watcher = thread::Builder::new().spawn(|| watch(follower));
            watchers.push(watcher.context("cannot start a thread")?);
        }
        serve(file, 0);
        ensure!(watchers.into_iter().all(|it| it.join().is_ok()), "lost sight of a process");
        Ok(sched_setaffinity(None, &allowed)?)
    }

    /// Whether this is the process that keeps time.
    pub fn leads(&self) -> bool {
        self.rank == 0
    }

    /// Waits for all others to call this too, and returns what each has said.
    pub fn gather(&self, said: &[u8], mut meanwhile: impl FnMut()) -> Vec<Vec<u8>> {
        // SAFETY: there is a seat for each rank. Any bytes make one, and all its fields may change.
        let seats: &[Seat] =
            unsafe { std::slice::from_raw_parts(self.seats.start.cast(), self.cpus.len()) };
        let own = &seats[self.rank];
        let before = own.meetings.get();
        let turn = before as usize % 2;
        // SAFETY: the others finished with this place before they came to the last meeting.
        let (len, bytes) = unsafe { &mut *own.said[turn].get() };
        bytes[..said.len()].copy_from_slice(said);
        *len = said.len();
        own.meetings.set(before.wrapping_add(1));
        let hear = |seat: &Seat| {
            while seat.meetings.get() == before {
                meanwhile();
            }
            // SAFETY: its owner writes there again only after the next meeting.
            let (len, bytes) = unsafe { &*seat.said[turn].get() };
            bytes[..*len].to_vec()
        };
        seats.iter().map(hear).collect()
    }

    pub fn meet(&self, meanwhile: impl FnMut()) {
        self.gather(&[], meanwhile);
    }

    /// Meets, and gives all the number of the process with this rank.
    pub fn hear(&self, rank: usize, number: u64, meanwhile: impl FnMut()) -> u64 {
        let said = self.gather(&number.to_ne_bytes(), meanwhile).swap_remove(rank);
        u64::from_ne_bytes(said.try_into().expect("the processes are in step"))
    }

    /// Meets, and gives the leader the first follower's number, and the followers the leader's.
    pub fn swap(&self, number: u64) -> u64 {
        [0, 1].map(|rank| self.hear(rank, number, doze))[usize::from(self.leads())]
    }

    /// Meets, and gives all the leader's opinion.
    pub fn agree(&self, opinion: bool, meanwhile: impl FnMut()) -> bool {
        self.hear(0, opinion.into(), meanwhile) != 0
    }

    /// Gives each rank a zeroed `T`, and `more` bytes. All must have met again before one drops it.
    ///
    /// # Safety
    /// Zeros make a valid `T`, and each of its fields may change behind a shared reference.
    pub unsafe fn share<T>(&self, more: usize) -> Result<Shared<T>> {
        let len = size_of::<T>().next_multiple_of(PAGE) + more.next_multiple_of(PAGE);
        let map =
            |_| Mapping::shared(&self.file, self.used.replace(self.used.get() + len as u64), len);
        let parts = self.cpus.iter().map(map).collect::<Result<_>>()?;
        if self.leads() {
            self.file.set_len(self.used.get()).context("cannot size the team's memory")?;
        }
        self.meet(doze);
        Ok(Shared { parts, rank: self.rank, head: PhantomData })
    }
}

/// A name that no other endpoint or socket has. A process id may repeat in another namespace.
pub fn new_name() -> String {
    let number = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
    format!("transom-bench-{number:x}")
}

fn watch(mut follower: Child) {
    // With SIGCHLD ignored, the status is lost.
    if let Some(status) = follower.wait().ok().filter(|status| !status.success()) {
        fail(&format_args!("another process of the benchmark ended early ({status})"));
    }
}

/// Exits at once: the others would wait for this process for ever.
fn fail(why: &dyn std::fmt::Display) -> ! {
    let _ = io::stderr().write_all(format!("transom: {why:#}\n").as_bytes());
    process::exit(1)
}
