//! Serial lines: two pseudo-terminals with a cable between them.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{
    Action, ControlModes, InputModes, OptionalActions, tcflow, tcgetattr, tcsetattr,
};
use transom_bare::channel::{Channel, Channels, Conversation};
use transom_bench::board::Board;
use transom_linux::{End, Endpoint, LinkError, PeerPath, SetupError};

use crate::support::*;

/// A pseudo-terminal's master, the tty itself and its address.
fn pty() -> (File, OwnedFd, String) {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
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
}

fn cable() -> ([String; 2], Background) {
    cable_that(false)
}

/// The addresses of its two ends, and the thread that damages one byte in 20,000.
fn cable_that(hears_itself: bool) -> ([String; 2], Background) {
    let ends = [(); 2].map(|()| pty());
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
            if hears_itself {
                let _ = (&ends[from].0).write(&bytes[..len]);
            }
        }
    };
    (addresses, Background::new(carry))
}

#[test]
fn a_peer_is_lost_behind_a_line_that_takes_no_more_bytes() {
    let ([near, far], _cable) = cable();
    let (_echo, mut client) = (start(&["echo", &far]), config().linger(MOMENT).open().unwrap());
    let tty = File::options().write(true).custom_flags(OFlags::NOCTTY.bits() as i32).clone();
    let tty = tty.open(&near["serial:".len()..]).unwrap();
    let peer = client.connect(&format!("{near},patience=1s")).unwrap();
    tcflow(&tty, Action::OOff).unwrap();
    client.send(peer, b"stuck").unwrap();
    assert_eq!(end_of(&mut client, peer), End::Failed(LinkError::Lost));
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
#[allow(unsafe_code)]
fn channels_are_shared_over_a_noisy_tty() {
    let (([near, far], _cable), folder) = (cable(), tempfile::tempdir().unwrap());
    let (board, path) = (Board::new(folder.path()).unwrap(), folder.path().to_str().unwrap());
    let _firmware = std::thread::spawn(move || {
        let (mut conversations, mut unread) = ([Conversation::UNUSED], [0; 4096]);
        let mut table = [Channel::new(&mut conversations, &mut unread)];
        // SAFETY: this is the board's only link.
        let channels: Channels<_> = unsafe { board.builder() }.channels(&mut table).unwrap();
        channels.offer(0, "echo").unwrap();
        let (client, mut buffer) = (channels.accept(0).unwrap(), [0; 20_000]);
        while let Ok(len) = channels.recv(client, &mut buffer) {
            channels.send(client, &buffer[..len]).unwrap();
        }
    });
    let _relay = start(&["relay", &Board::address(folder.path()), &far]);
    let _share = start(&["share", &near, path]);
    let (mut client, mut reply) = (config().open().unwrap(), [0; 20_000]);
    let peer = client.connect(&format!("{path}/echo")).unwrap();
    let messages = [0, 8, 8, 20_000, 500].map(|len| pattern(len as u64, len));
    messages.iter().for_each(|it| client.within(LONG).send(peer, it).unwrap());
    for message in messages {
        let len = client.within(LONG).recv_from(peer, &mut reply).unwrap().len;
        assert!(reply[..len] == message);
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

#[test]
fn a_tty_that_hears_itself_is_not_its_own_peer_and_reaches_a_real_one() {
    let ([near, far], _cable) = cable_that(true);
    let alone = transom(&["ping", &near, "--timeout", "0.5s"]).output().unwrap();
    assert!(String::from_utf8_lossy(&alone.stderr).contains("nothing answers"), "{alone:?}");
    let _echo = start(&["echo", &far]);
    ping(&near, "8");
    ping(&near, "5000");
}

// A pseudo-terminal keeps every setting but the parity's switch.
#[test]
fn a_line_is_8n1_without_flow_control_however_it_was_left_unless_asked() {
    use ControlModes as C;
    let (_master, tty, line) = pty();
    let (odd, software) =
        (C::CSTOPB | C::PARODD | C::CRTSCTS, InputModes::IXON | InputModes::IXOFF);
    let window = tempfile::NamedTempFile::new().unwrap();
    window.as_file().set_len(4096).unwrap();
    let bell = format!("window:{},bell={}", window.path().display(), &line["serial:".len()..]);
    for (address, modes, baud) in [
        (line.clone(), C::empty(), 9600),
        (bell, C::empty(), 9600),
        (format!("{line},baud=1M"), C::empty(), 1_000_000),
        (format!("{line},baud=500k,format=8n2"), C::CSTOPB, 500_000),
        (format!("{line},baud=115.2k,format=8-O-1,flow=rtscts"), C::PARODD | C::CRTSCTS, 115_200),
    ] {
        let mut left = tcgetattr(&tty).unwrap();
        (left.control_modes, left.input_modes) = (left.control_modes | odd, software);
        left.set_speed(9600).unwrap();
        tcsetattr(&tty, OptionalActions::Now, &left).unwrap();
        tcflow(&tty, Action::OOff).unwrap();

        let endpoint = config().linger(MOMENT).bind(&address).unwrap();
        if address.starts_with("serial:") {
            let second = Endpoint::bind(&format!("{line},format=8O2"));
            assert!(matches!(second, Err(SetupError::NameTaken(_))));
        }
        let now = tcgetattr(&tty).unwrap();
        assert_eq!((now.control_modes & odd, now.output_speed()), (modes, baud), "{address}");
        assert!(!now.input_modes.intersects(software), "{address}");
        let mut room = [PollFd::new(&tty, PollFlags::OUT)];
        assert_eq!(poll(&mut room, Some(&Default::default())), Ok(1), "{address} is suspended");
        drop(endpoint);
        let closed = tcgetattr(&tty).unwrap().control_modes;
        assert!(!closed.contains(C::CRTSCTS), "closing {address} could wait for CTS");
    }
    for (options, why) in [("format=7E1", "8N1"), ("flow=xon", "rtscts"), ("baud=0", "1 or more")] {
        let told = Endpoint::bind(&format!("{line},{options}")).unwrap_err().to_string();
        assert!(told.contains(why), "{told}");
    }
}
