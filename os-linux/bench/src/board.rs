//! A window in a file and a doorbell on a socket, so that firmware's own code can run on a thread.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use transom_bare::{Area, Builder, Doorbell, Geometry, Half, Placement};

use crate::memory::Mapping;

const WINDOW: usize = 64 << 10;
const BUFFERS: usize = 6;
const GEOMETRY: Geometry =
    Geometry { line: 64, slot_size: 128, slot_count: 32, buffer_size: 4096, buffer_count: 6 };
/// A coprocessor leaves WFI within a few cycles, where a thread needs 5 to 40 µs in a virtual machine. So
/// a wait watches its doorbell for this long, before it gives up the CPU.
const AWAKE: Duration = Duration::from_micros(200);

pub struct Board {
    folder: PathBuf,
    window: Area,
    listener: UnixListener,
    /// Whoever has connected to the doorbell. Only the firmware's thread uses them.
    hosts: Mutex<Vec<UnixStream>>,
    is_woken: AtomicBool,
}

impl Board {
    /// A board whose two files lie in this folder. It lasts as long as the process.
    pub fn new(folder: &Path) -> Result<&'static Self> {
        fs::create_dir_all(folder)?;
        let file =
            File::options().read(true).write(true).create_new(true).open(folder.join("ram"))?;
        file.set_len(WINDOW as u64)?;
        let start = Box::leak(Box::new(Mapping::shared(&file, 0, WINDOW)?)).start;
        let window = Area { start: start.expose_provenance() as u64, size: WINDOW as u64 };
        let (listener, folder) = (UnixListener::bind(folder.join("bell"))?, folder.into());
        listener.set_nonblocking(true)?;
        let (hosts, is_woken) = Default::default();
        Ok(Box::leak(Box::new(Self { folder, window, listener, hosts, is_woken })))
    }

    /// The address for Linux's side of the board in this folder.
    pub fn address(folder: &Path) -> String {
        format!("window:{0}/ram,bell={0}/bell", folder.display())
    }

    /// The firmware's side, which sleeps until it is rung.
    ///
    /// # Safety
    /// No link that was built on this board before is used again.
    pub unsafe fn builder(&'static self) -> Builder<BUFFERS, transom_bare::memory::Device, Bell> {
        // SAFETY: the window is never unmapped, and the caller vouches for the rest.
        unsafe { Builder::new(Placement::split(self.window, Half::Second), GEOMETRY) }
            .doorbell(Bell(self))
    }

    /// Ends the firmware's sleep from another thread, as any interrupt would.
    pub fn interrupt(&self) {
        let _ = UnixStream::connect(self.folder.join("bell"));
    }
}

#[derive(Clone, Copy)]
pub struct Bell(&'static Board);

impl Doorbell for Bell {
    fn ring(&self) {
        self.0.hosts.lock().iter().flat_map(|it| it.iter()).for_each(|mut it| _ = it.write(&[0]));
    }

    fn wait(&self) {
        let (Ok(mut hosts), false) = (self.0.hosts.lock(), self.0.is_woken.swap(false, SeqCst))
        else {
            return;
        };
        let mut fds: Vec<_> = hosts.iter().map(|host| PollFd::new(host, PollFlags::IN)).collect();
        fds.push(PollFd::new(&self.0.listener, PollFlags::IN));
        let (start, at_once) = (Instant::now(), Timespec::default());
        while poll(&mut fds, (start.elapsed() < AWAKE).then_some(&at_once)) == Ok(0) {}
        if fds.last().is_some_and(|listener| !listener.revents().is_empty())
            && let Ok((mut host, _)) = self.0.listener.accept()
        {
            // It may have missed a ring.
            let _ = (host.set_nonblocking(true), host.write(&[0]));
            hosts.push(host);
        }
        hosts.retain_mut(|host| match host.read(&mut [0; 256]) {
            Ok(len) => len != 0,
            Err(error) => error.kind() == ErrorKind::WouldBlock,
        });
    }

    fn wake(&self) {
        self.0.is_woken.store(true, SeqCst);
    }
}
