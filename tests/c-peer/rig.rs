//! The C peer as a process, and a Rust endpoint on the other half of its file.
//!
//! Both sides sleep until they are rung, so a lost wake-up fails a test.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::io::Read;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::ptr::{self, NonNull};
use std::time::Duration;

use rustix::mm::{MapFlags, ProtFlags};
use rustix::net::SendFlags;
use tempfile::TempDir;
use transom_core::endpoint::{
    Config, Endpoint, Error, Filter, Message, OpId, PeerId, Storage, Wait, Window,
};
use transom_core::layout::{COUNT_START, Capabilities, Geometry, Report};
use transom_core::link::{self, Area, Half, Link, Placement, PoolEntry, Port, Sleep};
use transom_core::memory::{Coherent, Regions};
use transom_core::transfer::{CopyEngine, Spans};

/// Far longer than any wait, on any machine.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Bell(UnixStream);

impl Port for Bell {
    type Memory = Coherent<'static>;
    type Pool = Vec<PoolEntry>;

    fn ring(&mut self) {
        // A full socket has rung already.
        let _ = rustix::net::send(&self.0, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }
}

// SAFETY: it starts no copies.
unsafe impl CopyEngine for Bell {}

/// What the two sides choose.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub rust: Geometry,
    pub c: Geometry,
    /// The endpoint's credit: the peer's sure share, and the common reserve.
    pub share: u32,
    pub reserve: usize,
}

pub struct Rig {
    setup: Setup,
    folder: TempDir,
    /// Never unmapped, like the endpoint's storage and its buffers, which are never freed.
    base: NonNull<u8>,
    /// This side's end of the doorbell, and the C peer's.
    bell: (UnixStream, UnixStream),
    child: Option<Child>,
    window: Option<Window<Bell>>,
    pub endpoint: Endpoint<'static, Bell>,
}

fn compile(to: &Path) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let command = std::env::var("C_PEER_CC").unwrap_or("cc".into());
    let words: Vec<_> = command.split_whitespace().collect();
    let status = Command::new(words[0])
        .args(&words[1..])
        .args("-std=c11 -O2 -Wall -Wextra -Wconversion -Wpedantic -Werror".split(' '))
        .args(["-I../../layout/include", "peer.c", "echo.c", "-o"])
        .arg(to)
        .current_dir(root)
        .status();
    assert!(status.unwrap().success());
}

fn storage<T>(len: usize) -> &'static mut [MaybeUninit<T>] {
    Box::leak(Box::new_uninit_slice(len))
}

fn endpoint(setup: Setup) -> Endpoint<'static, Bell> {
    let config = Config::new().eager_limit(4096).share(setup.share);
    let store = storage(config.store_entries(1, setup.reserve));
    Endpoint::new(Storage { peers: storage(1), ops: storage(1024), store }, config).unwrap()
}

impl Setup {
    fn window_size(&self) -> usize {
        2 * self.rust.region_size().max(self.c.region_size()) as usize
    }
}

impl Rig {
    /// Starts both sides on a window that holds rubbish.
    pub fn new(setup: Setup) -> Self {
        let (folder, size) = (TempDir::new().unwrap(), setup.window_size());
        compile(&folder.path().join("echo"));
        let path = folder.path().join("window");
        std::fs::write(&path, super::pattern(size, 0)).unwrap();
        let file = std::fs::File::options().read(true).write(true).open(path).unwrap();
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let base =
            unsafe { rustix::mm::mmap(ptr::null_mut(), size, access, MapFlags::SHARED, file, 0) };
        let base = NonNull::new(base.unwrap().cast()).unwrap();
        let (bell, endpoint) = (UnixStream::pair().unwrap(), endpoint(setup));
        bell.0.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut rig = Self { setup, folder, base, bell, child: None, window: None, endpoint };
        rig.restart_c();
        rig.restart_rust();
        rig
    }

    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// Kills the C peer wherever it is, and starts another.
    pub fn restart_c(&mut self) {
        self.kill();
        let Geometry { line, slot_size, slot_count, buffer_size, buffer_count } = self.setup.c;
        let child = Command::new(self.folder.path().join("echo"))
            .arg(self.folder.path().join("window"))
            .args([line, slot_size, slot_count, buffer_size, buffer_count].map(|n| n.to_string()))
            .stdin(OwnedFd::from(self.bell.1.try_clone().unwrap()))
            .stdout(Stdio::piped())
            .spawn();
        self.child = Some(child.unwrap());
    }

    /// Replaces the endpoint without a word to the C peer, as after a crash.
    pub fn restart_rust(&mut self) {
        std::mem::forget(std::mem::replace(&mut self.endpoint, endpoint(self.setup)));
        let whole = Area { start: 0, size: self.setup.window_size() as u64 };
        let Placement { own, peer } = Placement::split(whole, Half::First);
        // SAFETY: both halves are aligned, and lie in a mapping that stays.
        let [own, peer] = [own, peer].map(|Area { start, size }| unsafe {
            Coherent::from_raw(self.base.add(start as usize), size as usize)
        });
        let geometry = self.setup.rust;
        let config = link::Config {
            geometry,
            capabilities: Capabilities::MATCHING,
            sleep: Sleep::UntilRung,
        };
        let port = Bell(self.bell.0.try_clone().unwrap());
        let pool = vec![PoolEntry::UNUSED; geometry.buffer_count as usize];
        self.window =
            Some(Window::new(Link::new(Regions { own, peer }, port, pool, config).unwrap()));
    }

    /// Runs the Rust side until `done` gives a value.
    pub fn until<T>(&mut self, mut done: impl FnMut(&mut Self) -> Option<T>) -> T {
        loop {
            let (window, endpoint) = (self.window.as_mut().unwrap(), &mut self.endpoint);
            window.poll(endpoint);
            endpoint.progress();
            if let Some(ended) = endpoint.take_ended() {
                window.take_back(endpoint, ended);
            }
            let waits = [endpoint.arm(0), window.tick(endpoint, 0)];
            if let Some(value) = done(self) {
                return value;
            }
            if !waits.contains(&Wait::No) && self.bell.0.read(&mut [0; 256]).is_err() {
                panic!(
                    "no ring; the C peer's exit: {:?}",
                    self.child.as_mut().map(Child::try_wait)
                );
            }
        }
    }

    /// The peer of the present session, once there is one.
    pub fn peer(&mut self) -> PeerId {
        self.until(|rig| rig.window.as_ref()?.peer())
    }

    /// How many frames the endpoint has taken from the C peer in this session.
    pub fn frames_taken(&mut self) -> u32 {
        let peer = self.window.as_ref().and_then(Window::peer).unwrap();
        self.endpoint.link(peer).unwrap().front_count().wrapping_sub(COUNT_START)
    }

    /// The `refused` word of the endpoint's report.
    pub fn refused(&self) -> u32 {
        let window = std::fs::read(self.folder.path().join("window")).unwrap();
        let at = self.setup.rust.report_offset() as usize + std::mem::offset_of!(Report, refused);
        u32::from_le_bytes(*window[at..].first_chunk().unwrap())
    }

    pub fn post_send(&mut self, message: &[u8]) -> OpId {
        let (peer, message) = (self.peer(), message.to_vec().leak());
        // SAFETY: the copy is never freed or written.
        self.endpoint.post_send(peer.into(), unsafe { Spans::one(message) }).unwrap()
    }

    /// The buffer may be read once the receive has completed.
    pub fn post_recv(&mut self, capacity: usize) -> (OpId, *mut [u8]) {
        let buffer: *mut [u8] = vec![0; capacity].leak();
        // SAFETY: the buffer is never freed, and nothing else uses it meanwhile.
        (self.endpoint.post_recv(Filter::UNTAGGED, unsafe { Spans::one(buffer) }).unwrap(), buffer)
    }

    pub fn result(&mut self, op: OpId) -> Result<Message, Error> {
        self.until(|rig| rig.endpoint.take_result(op))
    }

    pub fn recv(&mut self, capacity: usize) -> Vec<u8> {
        let (op, buffer) = self.post_recv(capacity);
        let len = self.result(op).unwrap().len;
        // SAFETY: the receive has completed.
        unsafe { &*buffer }.get(..len).unwrap().to_vec()
    }

    /// Closes the window, which ends the C peer, and returns its counts by name.
    pub fn close(mut self) -> HashMap<String, Vec<usize>> {
        self.window.as_mut().unwrap().close(&mut self.endpoint, u64::MAX);
        self.until(|rig| rig.window.as_ref()?.closed()).unwrap();
        let output = self.child.take().unwrap().wait_with_output().unwrap();
        assert!(output.status.success());
        let line = |line: &str| {
            let (name, numbers) = line.split_once(' ').unwrap();
            (name.into(), numbers.split(' ').map(|number| number.parse().unwrap()).collect())
        };
        let counts: HashMap<String, Vec<usize>> =
            str::from_utf8(&output.stdout).unwrap().lines().map(line).collect();
        let bits = std::env::var("C_PEER_BITS").unwrap_or(usize::BITS.to_string());
        assert_eq!(counts["bits"][0].to_string(), bits);
        counts
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.kill();
    }
}
