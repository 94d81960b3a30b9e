//! Two pinned processes run the same schedule, in which the contenders take turns. The leader times it.

mod iceoryx;
mod transom;

use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::Command;
use std::time::Instant;

const SIZES: [usize; 6] = [8, 64, 256, 4096, 256 << 10, 6_000_000];
const ROUNDS: usize = 21;
/// The messages of a turn.
const COUNT: usize = 1024;
const FOLLOWER: &str = "TRANSOM_COMPARE_FOLLOWER";

/// One row of the table, as one of the processes sees it.
pub struct Row {
    name: String,
    is_leader: bool,
    /// The subscribers of each side, or the leader's clients.
    members: usize,
    len: usize,
    /// The messages that are under way in the test of the rate.
    window: usize,
}

/// A contender's part in one process. Each message is written and read in place, and starts with
/// its number.
trait Side {
    /// Sends `count` messages, and waits until all have been answered or acknowledged.
    fn lead(&mut self, first: u64, count: usize);
    fn follow(&mut self, first: u64, count: usize);
}

fn pin(index: usize) {
    // SAFETY: zeros are a set, and each call touches only that.
    unsafe {
        let mut set = std::mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        let mut allowed = (0..libc::CPU_SETSIZE as usize).filter(|&it| libc::CPU_ISSET(it, &set));
        let cpu = allowed.nth(index).expect("two processors");
        libc::CPU_ZERO(&mut set);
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

fn run(row: &Row, pattern: &str, other: &mut UnixStream) {
    let open = || match pattern {
        "topic" => [transom::topic(row), iceoryx::topic(row)],
        _ => [transom::service(row), iceoryx::service(row)],
    };
    // One after the other, so that neither meets a service that is half made.
    let mut sides = (!row.is_leader).then(open);
    meet(other);
    let sides = sides.get_or_insert_with(open);
    meet(other);
    let mut number = 0;
    let [ours, theirs, latency] = time(row, sides, 1, &mut number);
    let [our_gap, their_gap, gap] = time(row, sides, row.window, &mut number);
    meet(other);
    if row.is_leader {
        let Row { members, len, .. } = row;
        print!(
            "| {pattern} | {members} | {len} B | {:.0} ns | {:.0} ns ",
            ours / 2.0,
            theirs / 2.0
        );
        print!("| {latency:.2} | {:.1} M/s | {:.2} M/s ", 1e3 / our_gap, 1e3 / their_gap);
        println!("| {:.1} |", 1.0 / gap);
    }
}

fn main() -> std::io::Result<()> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let is_leader = std::env::var_os(FOLLOWER).is_none();
    let (mut other, follower) = if is_leader {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(&words).env(FOLLOWER, "").stdin(OwnedFd::from(theirs));
        // SAFETY: it makes one system call. Without it, a leader's failure leaves the other spinning.
        unsafe { command.pre_exec(|| Ok(_ = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))) };
        println!(
            "| Pattern | Members | Size | Latency | iceoryx2 | Ratio | Rate | iceoryx2 | Ratio |"
        );
        println!("|---|---|---|---|---|---|---|---|---|");
        (ours, Some(command.spawn()?))
    } else {
        (std::io::stdin().as_fd().try_clone_to_owned()?.into(), None)
    };
    let watcher = follower.map(|mut follower| {
        std::thread::spawn(move || assert!(follower.wait().is_ok_and(|status| status.success())))
    });
    pin(usize::from(!is_leader));
    let leader = if is_leader { std::process::id() } else { parent_id() };
    for (pattern, members) in [("topic", 1), ("topic", 8), ("call", 1), ("call", 8)] {
        for len in SIZES {
            let keys = [pattern.into(), format!("{members}x"), len.to_string()];
            if words.iter().all(|word| keys.contains(word)) {
                let name = format!("compare/{leader}/{}", keys.join("-"));
                let window = if len <= 256 << 10 { 64 } else { 16 };
                run(&Row { name, is_leader, members, len, window }, pattern, &mut other);
            }
        }
    }
    let _ = watcher.map(|watcher| watcher.join());
    Ok(())
}
