use std::io::{BufRead, BufReader, Lines};
use std::os::fd::AsFd;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use transom_topics::{Error, Sample, Subscriber};

/// Longer than anything takes, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// One that lies in its entry, and one that lies in a chunk.
pub const LENGTHS: [usize; 2] = [8, 5000];

pub fn name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("test/{}-{}", std::process::id(), NEXT.fetch_add(1, Relaxed))
}

/// At least 8 bytes, all of which depend on the number.
pub fn numbered(number: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![number as u8; len];
    bytes[..8].copy_from_slice(&number.to_le_bytes());
    bytes
}

/// Checks every byte.
#[track_caller]
pub fn number_of(sample: &Sample) -> u64 {
    let number = sample.read(0).unwrap();
    assert!(sample.to_vec() == numbered(number, sample.len()), "sample {number} is spoiled");
    number
}

pub fn drain(subscriber: &mut Subscriber) -> Vec<u64> {
    let next = || match subscriber.try_recv() {
        Err(Error::WouldBlock) => None,
        result => Some(number_of(&result.unwrap())),
    };
    std::iter::from_fn(next).collect()
}

#[track_caller]
pub fn until(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "waited in vain");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub fn await_readable(file: &impl AsFd) {
    let ready = poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&PATIENCE.try_into().unwrap()));
    assert_eq!(ready, Ok(1));
}

/// Another process, which plays a role of `processes::actor`, and is killed when this is dropped.
pub struct Actor(Child, Lines<BufReader<ChildStdout>>);

impl Actor {
    pub fn start(role: &str, name: &str) -> Self {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["processes::actor", "--exact", "--ignored", "--nocapture", "--format=terse"])
            .env("ROLE", format!("{role} {name}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    /// The rest of its next line that starts so.
    pub fn says(&mut self, start: &str) -> String {
        self.1.find_map(|line| line.unwrap().strip_prefix(start).map(String::from)).unwrap()
    }

    pub fn stop(&self) {
        kill_process(Pid::from_child(&self.0), Signal::STOP).unwrap();
        waitpid(Some(Pid::from_child(&self.0)), WaitOptions::UNTRACED).unwrap();
    }

    pub fn resume(&self) {
        kill_process(Pid::from_child(&self.0), Signal::CONT).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// Kills it, and leaves its input open.
    pub fn kill(&mut self) {
        let input = self.0.stdin.take();
        self.0.kill().unwrap();
        self.0.wait().unwrap();
        self.0.stdin = input;
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
