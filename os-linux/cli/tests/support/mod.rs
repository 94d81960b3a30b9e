//! Runs the real binary.

// Each test file uses a part.
#![allow(dead_code)]

use std::io::Read;
use std::process::{self, Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use transom_linux::{Endpoint, PeerId};

/// Longer than anything takes, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A name that no other test has.
pub fn name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("transom-cli-test-{}-{}", process::id(), NEXT.fetch_add(1, Relaxed))
}

/// Bytes in which no stretch repeats.
pub fn noise(len: usize) -> Vec<u8> {
    (0..len as u64).map(|i| (i.pow(2).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8).collect()
}

pub fn connect(name: &str) -> (Endpoint, PeerId) {
    let mut endpoint = Endpoint::new().unwrap();
    let peer = endpoint.within(PATIENCE).connect(name).unwrap();
    (endpoint, peer)
}

pub fn until<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// The command, with a pipe on each of its three streams.
pub fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_transom"));
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn start(args: &[&str]) -> Running {
    Running::new(&mut command(args))
}

/// A process that does not outlive its test.
pub struct Running(pub Child);

impl Running {
    pub fn new(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Waits for the next `len` bytes of its output.
    pub fn read(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.0.stdout.as_mut().unwrap().read_exact(&mut bytes).unwrap();
        bytes
    }

    /// Waits for its exit, with its input left as it is. Returns the code, output and errors.
    fn finish(mut self) -> (Option<i32>, Vec<u8>, String) {
        let stdout = self.0.stdout.take();
        let reader = thread::spawn(move || {
            let mut bytes = Vec::new();
            stdout.map(|mut stdout| stdout.read_to_end(&mut bytes).unwrap());
            bytes
        });
        let status = until("an exit", || self.0.try_wait().unwrap());
        let errors = self.0.stderr.take().map(|errors| std::io::read_to_string(errors).unwrap());
        (status.code(), reader.join().unwrap(), errors.unwrap_or_default())
    }

    #[track_caller]
    pub fn succeeds(self) -> Vec<u8> {
        let (code, output, errors) = self.finish();
        assert_eq!(code, Some(0), "{errors}");
        output
    }

    #[track_caller]
    pub fn succeeds_quietly(self) -> Vec<u8> {
        let (code, output, errors) = self.finish();
        assert_eq!((code, errors.as_str()), (Some(0), ""));
        output
    }

    /// Checks that it fails, in plain text that names `cause`. Returns its output.
    #[track_caller]
    pub fn fails(self, cause: &str) -> Vec<u8> {
        let (code, output, errors) = self.finish();
        assert!(matches!(code, Some(1 | 2)), "{code:?}: {errors}");
        assert!(errors.contains(cause), "{cause:?} is not in {errors:?}");
        assert!(!errors.contains(|c: char| c.is_control() && c != '\n'), "{errors:?}");
        output
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Sends a packet of the channels' protocol as firmware does.
pub fn send_packet(firmware: &mut Endpoint, host: PeerId, packet: &[u8]) {
    let (header, payload) = packet.split_first_chunk().unwrap();
    firmware.send(host.tag(u32::from_le_bytes(*header).into()), payload).unwrap();
}
