//! Serial lines: two pseudo-terminals with a cable between them.

use std::fs::File;
use std::io::{Read, Write};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use transom_linux::{End, Endpoint, PeerPath, SetupError};

use crate::support::*;

/// The addresses of its two ends, and the thread that damages one byte in 20,000.
fn cable() -> ([String; 2], Background) {
    let ends = [(); 2].map(|()| {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        unlockpt(&master).unwrap();
        rustix::io::ioctl_fionbio(&master, true).unwrap();
        let path = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        // Held open, so that the cable outlives each user, and raw, so that it echoes nothing.
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let tty = rustix::fs::open(&path, flags, Mode::empty()).unwrap();
        let mut settings = tcgetattr(&tty).unwrap();
        settings.make_raw();
        tcsetattr(&tty, OptionalActions::Now, &settings).unwrap();
        (File::from(master), tty, format!("serial:{path}"))
    });
    let (addresses, mut rng) =
        (ends.each_ref().map(|end| end.2.clone()), fastrand::Rng::with_seed(4));
    let carry = move || {
        let mut ready = ends.each_ref().map(|end| PollFd::new(&end.0, PollFlags::IN));
        let _ = poll(&mut ready, MOMENT.try_into().ok().as_ref());
        for (from, to) in [(0, 1), (1, 0)] {
            let mut bytes = [0; 4096];
            let len = (&ends[from].0).read(&mut bytes).unwrap_or(0);
            bytes[..len].get_mut(rng.usize(..20_000)).into_iter().for_each(|byte| *byte ^= 0x55);
            let _ = (&ends[to].0).write(&bytes[..len]);
        }
    };
    (addresses, Background::new(carry))
}

#[test]
fn the_commands_meet_on_a_noisy_tty_session_after_session() {
    let ([near, far], _cable) = cable();
    let _echo = start(&["echo", &format!("{far},baud=115200")]);
    ping(&near, "8");
    ping(&near, "20000");
    let mut client = config().open().unwrap();
    for _ in 0..2 {
        let peer = client.connect(&near).unwrap();
        assert_eq!(client.peer_info(peer).unwrap().path, PeerPath::Serial);
        assert!(matches!(Endpoint::bind(&near), Err(SetupError::NameTaken(_))));
        check_echo(&mut client, peer);
        client.disconnect(peer);
    }
}

#[test]
fn a_line_that_is_unplugged_ends_its_peer() {
    let (([near, far], cable), mut client) = (cable(), config().open().unwrap());
    let _echo = echo(config().bind(&far).unwrap());
    let peer = client.connect(&near).unwrap();
    drop(cable);
    assert_eq!(end_of(&mut client, peer), End::Died);
}

#[test]
fn the_line_is_used_only_if_either_side_cannot_attach_the_window() {
    let folder = tempfile::tempdir().unwrap();
    let (good, bad) = (folder.path().join("window"), folder.path().join("missing"));
    File::create(&good).unwrap().set_len(1 << 16).unwrap();
    for (server, client, path) in [
        (&good, &good, PeerPath::Window),
        (&good, &bad, PeerPath::Serial),
        (&bad, &good, PeerPath::Serial),
        (&bad, &bad, PeerPath::Serial),
    ] {
        let ([near, far], _cable) = cable();
        let server = format!("window:{},half=second,fallback={far}", server.display());
        let (_echo, mut endpoint) =
            (echo(config().bind(&server).unwrap()), config().open().unwrap());
        let peer =
            endpoint.connect(&format!("window:{},fallback={near}", client.display())).unwrap();
        assert_eq!(endpoint.peer_info(peer).unwrap().path, path);
        endpoint.within(LONG).send(peer.tag(1), b"hello").unwrap();
        endpoint.within(LONG).recv_from(transom_linux::Filter::ANY_TAG, &mut [0; 5]).unwrap();
    }
}
