//! A leader and its followers run the same schedule, in which the contenders take turns. Each process
//! has a core of its own, and the leader times it.

mod iceoryx;
mod transom;

use std::collections::HashSet;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::Command;
use std::thread::JoinHandle;
use std::time::Instant;

const SIZES: [usize; 6] = [8, 64, 256, 4096, 256 << 10, 6_000_000];
const ROUNDS: usize = 21;
/// The messages of a turn.
const COUNT: usize = 1024;
/// Each pattern, with its members in each process and its followers.
const SETUPS: [(&str, usize, usize); 5] = [
    ("topic", 1, 1),
    ("topic", 8, 1),
    ("topic", 1, MOST_FOLLOWERS),
    ("call", 1, 1),
    ("call", 8, 1),
];
const MOST_FOLLOWERS: usize = 8;
/// Holds a follower's number, from 1 on.
const FOLLOWER: &str = "TRANSOM_COMPARE_FOLLOWER";

/// One row of the table, as one of the processes sees it.
pub struct Row {
    name: String,
    is_leader: bool,
    /// The subscribers of each process, or the leader's clients.
    members: usize,
    followers: usize,
    len: usize,
    /// The messages that are under way in the test of the rate.
    window: usize,
}

impl Row {
    /// How many processes publish to this one.
    fn sources(&self) -> usize {
        if self.is_leader { self.followers } else { 1 }
    }
}

/// A contender's part in one process. Each message is written and read in place, and starts with
/// its number.
trait Side {
    /// Sends `count` messages, and waits until all have been answered or acknowledged.
    fn lead(&mut self, first: u64, count: usize);
    fn follow(&mut self, first: u64, count: usize);
}

/// One allowed processor of each core.
fn cores() -> Vec<usize> {
    // SAFETY: zeros are a set, and each call touches only that.
    let mut allowed: Vec<_> = unsafe {
        let mut set = std::mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        (0..libc::CPU_SETSIZE as usize).filter(|&it| libc::CPU_ISSET(it, &set)).collect()
    };
    let mut seen = HashSet::new();
    allowed.retain(|cpu| {
        let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        std::fs::read(path).ok().is_none_or(|siblings| seen.insert(siblings))
    });
    allowed
}

fn pin(cpu: usize) {
    // SAFETY: as in `cores`.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}

fn meet(other: &mut UnixStream) {
    other.write_all(&[0]).and_then(|()| other.read_exact(&mut [0])).expect("the other process");
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The nanoseconds for each message of both contenders, and the median of each round's ratio.
fn time(row: &Row, sides: &mut [Box<dyn Side>; 2], window: usize, number: &mut u64) -> [f64; 3] {
    let mut turn = |side: &mut Box<dyn Side>, count: usize| {
        let start = Instant::now();
        for _ in 0..count / window {
            if row.is_leader {
                side.lead(*number, window)
            } else {
                side.follow(*number, window)
            }
            *number += window as u64;
        }
        start.elapsed().as_nanos() as f64 / count as f64
    };
    let round = |_| {
        sides.each_mut().map(|side| {
            turn(side, COUNT / 4);
            turn(side, COUNT)
        })
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let of = |pick: fn(&[f64; 2]) -> f64| median(rounds.iter().map(pick).collect());
    [of(|it| it[0]), of(|it| it[1]), of(|it| it[0] / it[1])]
}

fn run(row: &Row, pattern: &str, others: &mut [UnixStream]) {
    let open = || match pattern {
        "topic" => [transom::topic(row), iceoryx::topic(row)],
        _ => [transom::service(row), iceoryx::service(row)],
    };
    // One after the other and the leader last, so that none meets a service that is half made.
    let mut sides = None;
    for other in &mut *others {
        meet(other);
        sides = (!row.is_leader).then(open);
        meet(other);
    }
    let sides = sides.get_or_insert_with(open);
    others.iter_mut().for_each(meet);
    let mut number = 0;
    let [ours, theirs, latency] = time(row, sides, 1, &mut number);
    let [our_gap, their_gap, gap] = time(row, sides, row.window, &mut number);
    others.iter_mut().for_each(meet);
    if row.is_leader {
        let Row { members, followers, len, .. } = row;
        print!("| {pattern} | {} | {} | {len} B ", members * followers, followers + 1);
        print!("| {:.0} ns | {:.0} ns | {latency:.2} ", ours / 2.0, theirs / 2.0);
        println!("| {:.1} M/s | {:.2} M/s | {:.1} |", 1e3 / our_gap, 1e3 / their_gap, 1.0 / gap);
    }
}

/// Starts a follower. Returns the socket to it, and a thread that ends this process if it fails.
fn start(number: usize, words: &[String]) -> std::io::Result<(UnixStream, JoinHandle<()>)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(words).env(FOLLOWER, number.to_string()).stdin(OwnedFd::from(theirs));
    // SAFETY: it makes one system call. Without it, a leader's failure leaves the others spinning.
    unsafe { command.pre_exec(|| Ok(_ = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))) };
    let mut follower = command.spawn()?;
    Ok((ours, std::thread::spawn(move || assert!(follower.wait().is_ok_and(|it| it.success())))))
}

fn main() -> std::io::Result<()> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let number = std::env::var(FOLLOWER).map_or(0, |it| it.parse().expect("a number"));
    let (is_leader, cores) = (number == 0, cores());
    assert!(cores.len() >= 2, "it needs two cores");
    let most = if cores.len() > MOST_FOLLOWERS { MOST_FOLLOWERS } else { 1 };
    let (mut others, watchers): (Vec<_>, Vec<_>) = if is_leader {
        if most != MOST_FOLLOWERS {
            eprintln!(
                "left out: the rows with {} processes, for lack of cores",
                MOST_FOLLOWERS + 1
            );
        }
        print!("| Pattern | Members | Processes | Size ");
        println!(
            "| Latency | iceoryx2 | Ratio | Rate | iceoryx2 | Ratio |\n|{}",
            "---|".repeat(10)
        );
        (1..=most).map(|number| start(number, &words)).collect::<Result<_, _>>()?
    } else {
        (vec![std::io::stdin().as_fd().try_clone_to_owned()?.into()], Vec::new())
    };
    pin(cores[number]);
    let leader = if is_leader { std::process::id() } else { parent_id() };
    for (pattern, members, followers) in SETUPS {
        for len in SIZES.into_iter().filter(|_| (number..=most).contains(&followers)) {
            let (all, processes) = (members * followers, followers + 1);
            let keys =
                [pattern.into(), format!("{all}x"), format!("{processes}p"), len.to_string()];
            if words.iter().all(|word| keys.contains(word)) {
                let name = format!("compare/{leader}/{}", keys.join("-"));
                let window = if len <= 256 << 10 { 64 } else { 16 };
                let row = Row { name, is_leader, members, followers, len, window };
                run(&row, pattern, &mut others[..row.sources()]);
            }
        }
    }
    watchers.into_iter().for_each(|watcher| _ = watcher.join());
    Ok(())
}
