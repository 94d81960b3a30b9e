//! A model of one DSA work queue, after Intel's architecture specification. It takes descriptors as the
//! kernel's `write` passes them on, runs them late and in any order, and faults on a page that is absent.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::ptr::{null, with_exposed_provenance_mut};
use std::sync::atomic::{AtomicU8, Ordering::Release};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use rustix::fs::{CWD, FileType, Mode, mknodat};

const NODE: &str = "/dev/dsa/wq0.1";
const PAGE: usize = 4096;
/// What sysfs says of the queue.
const SIZE: usize = 3;
const MAX_TRANSFER: usize = 128 << 10;

type Descriptor = [u8; 64];

#[derive(Default)]
pub struct State {
    /// The descriptors that have been taken and have not ended.
    pub held: Vec<Descriptor>,
    pub most_held: usize,
    pub copied: usize,
    pub faults: usize,
    /// It takes descriptors and runs none.
    pub is_stalled: bool,
    /// The next descriptor garbles its target, and ends with this status.
    pub fails_with: Option<u8>,
    is_full: bool,
    is_fickle: bool,
}

pub struct Device {
    state: Mutex<State>,
    node: File,
}

/// Gives this process an empty `/sys/bus` and `/dev` of its own.
pub fn unplug() {
    // SAFETY: the strings are valid, and there is no other thread yet.
    let cover = |path: &CStr| unsafe {
        libc::mount(c"none".as_ptr(), path.as_ptr(), c"tmpfs".as_ptr(), 0, null())
    };
    // SAFETY: as above.
    let is_apart = unsafe {
        libc::unshare(libc::CLONE_NEWNS) == 0
            && libc::mount(null(), c"/".as_ptr(), null(), libc::MS_REC | libc::MS_PRIVATE, null())
                == 0
    };
    assert!(
        is_apart && cover(c"/sys/bus") == 0 && cover(c"/dev") == 0,
        "run it under `unshare --map-root-user`"
    );
}

/// Adds a queue of a device such as `dsa0` to sysfs.
pub fn describe(device: &str, queue: &str, [kind, state, mode]: [&str; 3]) {
    let (devices, size, most) =
        ("/sys/bus/dsa/devices", SIZE.to_string(), MAX_TRANSFER.to_string());
    [device, queue].iter().for_each(|it| fs::create_dir_all(format!("{devices}/{it}")).unwrap());
    for (name, value) in [
        ("type", kind),
        ("state", state),
        ("mode", mode),
        ("size", &size),
        ("max_transfer_size", &most),
    ] {
        fs::write(format!("{devices}/{queue}/{name}"), format!("{value}\n")).unwrap();
    }
}

fn is_present(address: usize) -> bool {
    let mut found = 0;
    // SAFETY: it writes one byte for the one page.
    let is_mapped =
        unsafe { libc::mincore(with_exposed_provenance_mut(address & !(PAGE - 1)), 1, &mut found) }
            == 0;
    assert!(is_mapped, "the device was left with the unmapped address {address:#x}");
    found & 1 != 0
}

impl Device {
    pub fn plug_in(is_shared: bool) -> &'static Self {
        unplug();
        describe(
            "dsa0",
            "wq0.1",
            ["user", "enabled", if is_shared { "shared" } else { "dedicated" }],
        );
        fs::create_dir("/dev/dsa").unwrap();
        mknodat(CWD, NODE, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0).unwrap();
        let node = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(NODE)
            .unwrap();
        let device = &*Box::leak(Box::new(Self { state: Mutex::default(), node }));
        // A broken rule must fail the test, and not only end the device's thread.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            std::process::exit(101)
        }));
        std::thread::spawn(move || {
            loop {
                if !device.step(is_shared) {
                    std::thread::sleep(Duration::from_micros(100));
                }
            }
        });
        device
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap();
        let mut descriptor = [0; 64];
        while !state.is_full && (&self.node).read_exact(&mut descriptor).is_ok() {
            state.held.extend(Some(descriptor).filter(|it| *it != [0; 64]));
            state.most_held = state.most_held.max(state.held.len());
        }
        state
    }

    /// As on a machine that swaps or migrates pages.
    pub fn fault_now_and_then(&self) {
        self.lock().is_fickle = true;
    }

    /// Other processes fill the queue with descriptors that do nothing, or cease to.
    pub fn set_full(&self, is_full: bool) {
        self.lock().is_full = is_full;
        while is_full && (&self.node).write(&[0; 64]).is_ok() {}
    }

    /// Runs a descriptor, if there is one.
    fn step(&self, is_shared: bool) -> bool {
        let mut state = self.lock();
        assert!(
            is_shared || state.held.len() <= SIZE,
            "a dedicated queue drops what is beyond its size"
        );
        if state.is_stalled || state.held.is_empty() {
            return false;
        }
        let next = fastrand::usize(..state.held.len());
        let descriptor = state.held.swap_remove(next);
        state.run(&descriptor);
        true
    }
}

impl State {
    fn run(&mut self, descriptor: &Descriptor) {
        let field = |at: usize, len: usize| {
            descriptor[at..at + len].iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte))
        };
        let (flags, opcode, record) = (field(4, 3), field(7, 1), field(8, 8));
        let (from, to, len) = (field(16, 8), field(24, 8), field(32, 4));
        // A completion record always, no blocking on a fault, and at most the hint for the cache.
        assert_eq!((opcode, flags & !0x100), (3, 0xc));
        assert!(field(0, 4) == 0 && descriptor[36..] == [0; 28], "a reserved field is set");
        assert!((1..=MAX_TRANSFER).contains(&len) && from.abs_diff(to) >= len);
        assert!(record % 32 == 0 && is_present(record), "the record would be lost");
        let [from, to, record] = [from, to, record].map(with_exposed_provenance_mut::<u8>);

        let mut done = 0;
        let mut status = self.fails_with.take();
        if status.is_some() {
            // SAFETY: the submitter has lent these bytes to the device.
            unsafe { to.write_bytes(0xEE, len) };
        }
        while status.is_none() && done < len {
            let (from, to) = (from.wrapping_add(done), to.wrapping_add(done));
            let step = (len - done).min(PAGE - from.addr() % PAGE).min(PAGE - to.addr() % PAGE);
            let is_unlucky = self.is_fickle && fastrand::u8(..) == 0;
            if !is_present(from.addr()) || !is_present(to.addr()) || is_unlucky {
                (status, self.faults) =
                    (Some(if is_present(to.addr()) { 0x03 } else { 0x83 }), self.faults + 1);
            } else {
                // SAFETY: as above.
                unsafe { transom_core::memory::copy(from, to, step) };
                (done, self.copied) = (done + step, self.copied + step);
            }
        }
        // SAFETY: the record is the device's until it writes the status.
        unsafe {
            assert_eq!(record.read_volatile(), 0, "the record is in use");
            record.add(4).cast::<u32>().write_volatile(if status.is_some() {
                done as u32
            } else {
                0
            });
            AtomicU8::from_ptr(record).store(status.unwrap_or(1), Release);
        }
    }
}
