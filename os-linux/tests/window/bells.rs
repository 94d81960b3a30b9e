//! Doorbells through descriptors. The mailboxes are in the `bus` tests of `transom-tests`.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use rustix::fs::{CWD, FileType, Mode, mknodat};
use transom_linux::{Config, Endpoint, Error, Waiting};

use crate::support::*;

/// An endpoint that nothing but its doorbell wakes, while that is sound.
fn sleeper(address: &str) -> Endpoint {
    Config::new().waiting(Waiting::Sleep).linger(Duration::ZERO).bind(address).unwrap()
}

/// Passes each side's rings to the other, until they have gone.
fn relay(a: OwnedFd, b: OwnedFd) {
    for (from, to) in [(a.try_clone().unwrap(), b.try_clone().unwrap()), (b, a)] {
        let (mut from, mut to, mut rings) = (File::from(from), File::from(to), [0; 64]);
        std::thread::spawn(move || {
            while let Ok(len @ 1..) = from.read(&mut rings) {
                let _ = to.write(&rings[..len]);
            }
        });
    }
}

/// Runs traffic between sleepers with these options. `attached` makes the connection between them.
fn wake_each_other(folder: &Folder, first: &str, second: &str, attached: impl FnOnce()) {
    let base = format!("window:{},poll=1000s", folder.file("window", 2048));
    let address = format!("{base},{first}");
    let (client, server) = (sleeper(&address), sleeper(&format!("{base},half=second,{second}")));
    attached();
    let start = Instant::now();
    exchange(client, &address, server);
    assert!(start.elapsed() < PATIENCE, "only a deadline woke a side");
}

fn accept(listener: &UnixListener) -> OwnedFd {
    listener.accept().unwrap().0.into()
}

#[test]
fn sockets_carry_the_rings() {
    let folder = Folder::new();
    let listener = UnixListener::bind(folder.path("bell")).unwrap();
    for options in ["", ",rings=always"] {
        let bell = format!("bell={}{options}", folder.path("bell"));
        wake_each_other(&folder, &bell, &bell, || relay(accept(&listener), accept(&listener)));
    }
}

#[test]
fn fifos_carry_the_rings() {
    let folder = Folder::new();
    let [up, down] = ["up", "down"].map(|name| folder.path(name));
    for path in [&up, &down] {
        mknodat(CWD, path, FileType::Fifo, Mode::RWXU, 0).unwrap();
    }
    let (first, second) = (format!("wait={up},ring={down}"), format!("wait={down},ring={up}"));
    wake_each_other(&folder, &first, &second, || {});
    let told = refusal(&format!("window:{},bell={up}", folder.path("window")));
    assert!(told.contains("is a FIFO, which goes one way"), "{told}");
}

/// A new pseudo-terminal's far end, and the option for its near end, which starts out cooked.
fn terminal() -> (OwnedFd, String) {
    let mut name = [0; 64];
    // SAFETY: the descriptor is new, and the name ends within its buffer.
    unsafe {
        let far = libc::posix_openpt(libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC);
        assert!(far >= 0 && libc::unlockpt(far) == 0);
        let far = OwnedFd::from_raw_fd(far);
        assert_eq!(libc::ptsname_r(far.as_raw_fd(), name.as_mut_ptr(), name.len()), 0);
        (far, format!("bell={}", std::ffi::CStr::from_ptr(name.as_ptr()).to_str().unwrap()))
    }
}

#[test]
fn ttys_carry_the_rings() {
    let ((a, first), (b, second)) = (terminal(), terminal());
    wake_each_other(&Folder::new(), &first, &second, || relay(a, b));
}

#[test]
fn a_socket_that_comes_late_or_hangs_up_is_connected_and_rung() {
    let folder = Folder::new();
    let (file, bell) = (folder.file("window", 1024), folder.path("bell"));
    let address = format!("window:{file},bell={bell}");
    let mut a = sleeper(&address);
    let emulator = std::thread::spawn(move || {
        let listener = UnixListener::bind(bell).unwrap();
        for _ in 0..2 {
            listener.accept().unwrap().0.read_exact(&mut [0]).unwrap();
        }
    });
    let deadline = Instant::now() + PATIENCE;
    while !emulator.is_finished() {
        let _ = a.within(Duration::from_millis(10)).next_event();
        assert!(Instant::now() < deadline);
    }
    emulator.join().unwrap();
    // With the socket gone for good, the window is polled.
    exchange(a, &address, bind(&format!("window:{file},half=second")));
}

#[test]
fn a_halted_peer_with_a_full_doorbell_holds_up_no_send_and_can_resume() {
    let folder = Folder::new();
    let listener = UnixListener::bind(folder.path("bell")).unwrap();
    let (file, bell) = (folder.file("window", 4096), folder.path("bell"));
    let address = format!("window:{file},bell={bell},rings=always");
    let mut a = sleeper(&address);
    let mut b = sleeper(&format!("{address},half=second,poll=1000s"));
    let (near, far) = (accept(&listener), accept(&listener));
    let (to_b, _) = join(&mut a, &mut b);

    // The peer runs on a little and then halts. Nobody reads the rings, far more than a socket holds.
    let mut sent = 0;
    for _ in 0..3000 {
        a.within(PATIENCE).send(to_b, b"").unwrap();
        b.within(PATIENCE).recv(&mut []).unwrap();
    }
    while a.within(Duration::from_millis(20)).send(to_b, b"").is_ok() {
        sent += 1;
    }
    assert_eq!(a.within(Duration::from_millis(20)).send(to_b, b""), Err(Error::TimedOut));
    assert!(rustix::io::ioctl_fionread(&near).unwrap() < 3000, "the socket was never full");

    relay(near, far);
    (0..sent).for_each(|_| _ = b.within(PATIENCE).recv(&mut []).unwrap());
    exchange(a, &address, b);
}
