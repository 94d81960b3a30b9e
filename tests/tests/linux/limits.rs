//! Shortages of descriptors, and other things that root and most programs never meet.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
use transom_linux::{Config, Endpoint, PeerCopy, PeerPath};
use transom_tests::payload::pattern;
use transom_tests::seccomp;
use transom_tests::usage::Usage;

use crate::support::{Actor, BRIEFLY, Echo, PATIENCE, connected, echo, echo_all, eventually, name};

/// Descriptors in flight count against a user, so each test that fills that count has its own.
#[test]
#[ignore = "needs root; tests/run has it"]
fn a_users_128_processes_with_1024_descriptors_all_send_to_all_and_lose_nothing() {
    let runs = std::env::var("TRANSOM_RUNS").map_or(2, |runs| runs.parse().unwrap());
    for way in ["start_connect", "connect"].into_iter().cycle().take(runs) {
        let (prefix, options) = (name(), ["room=128", "files=1024", "user=4301"]);
        let spawn = |rank| Actor::bound("all", &format!("{prefix},{rank},{way}"), &options);
        let mut ranks: Vec<_> = (0..128).map(spawn).collect();
        ranks.iter_mut().for_each(Actor::release);
        ranks.iter_mut().for_each(|rank| assert_eq!(rank.line(), "127 peers", "with {way}"));
    }
}

#[test]
#[ignore = "needs root; tests/run has it"]
fn a_region_that_cannot_be_passed_goes_later_or_the_link_falls_back() {
    let (name, user) = (name(), ["files=64", "user=4302", "allow=0"]);
    let _server = Actor::bound("watch", &name, &user);
    for lasts in [false, true] {
        let clog = Actor::spawn("clog", "", &user).after("clogged");
        let mut client = Config::new().allow_user(4302).open().unwrap();
        let peer = client.start_connect(&name).unwrap();
        client.send(peer, b"early").unwrap();
        assert!(client.within(BRIEFLY).next_event().is_err());
        let _clog = lasts.then_some(clog);
        assert_eq!(client.within(PATIENCE).recv(&mut [0; 8]).unwrap().len, 5);
        echo_all(&mut client, peer);
        if lasts {
            assert_eq!(client.peer_info(peer).unwrap().path, PeerPath::Socket);
            assert_eq!(Actor::spawn("call", &name, &user).line(), "Socket Off");
        }
    }
}

#[test]
fn a_server_that_has_no_descriptor_for_a_region_takes_it_later() {
    let name = name();
    let mut server = Actor::bound("viewer", &name, &[]);
    let (pid, usual) = (server.pid(), getrlimit(Resource::Nofile));
    let is_free = |fd: &u64| std::fs::read_link(format!("/proc/{pid}/fd/{fd}")).is_err();
    // Enough for the client's socket and process.
    let most = (0..).filter(is_free).nth(2).unwrap();
    prlimit(Some(pid), Resource::Nofile, Rlimit { current: Some(most), ..usual }).unwrap();
    server.stop();
    let mut client = Endpoint::new().unwrap();
    let peer = client.start_connect(&name).unwrap();
    client.send(peer.tag(1), &pattern(1, 100)).unwrap();
    drop(client);
    server.resume();
    eventually(|| !(0..most).any(|fd| is_free(&fd)));
    std::thread::sleep(BRIEFLY);
    prlimit(Some(pid), Resource::Nofile, usual).unwrap();
    assert_eq!(server.line(), "copied");
}

#[test]
fn a_link_takes_two_descriptors() {
    let name = name();
    let server = Echo::start(&name, &[]);
    let descriptors = || Usage::of(server.child.id()).descriptors;
    // The first bridge brings the endpoint's carrier thread, which has one of its own.
    let _first = connected(&format!("unix:{name}"));
    let mut clients = Vec::new();
    for address in [name.clone(), format!("unix:{name}")] {
        let before = descriptors();
        let (mut client, peer) = connected(&address);
        echo_all(&mut client, peer);
        assert!(descriptors() <= before + 2, "{before} became {}", descriptors());
        clients.push(client);
    }
}

#[test]
fn no_descriptor_takes_the_place_of_a_standard_one() {
    let name = name();
    let _server = Actor::bound("watch", &name, &[]);
    assert_eq!(Actor::spawn("mute", &name, &[]).line(), "[]");
}

#[test]
#[ignore = "needs root; tests/run has it"]
fn another_users_stale_socket_is_replaced_or_named_as_the_cause() {
    let cases = [
        (0o777, 0o777, "bound"),
        (0o1777, 0o777, "error: cannot remove another user's stale socket: "),
        (0o1777, 0o755, "error: cannot replace another user's socket, which may be in use: "),
    ];
    for (folder_mode, socket_mode, start) in cases {
        let folder = tempfile::tempdir().unwrap();
        let path = format!("{}/name", folder.path().display());
        drop(Echo::start(&path, &[]));
        assert!(UnixListener::bind(&path).is_err(), "it has left no socket");
        set_permissions(&folder, Permissions::from_mode(folder_mode)).unwrap();
        set_permissions(&path, Permissions::from_mode(socket_mode)).unwrap();
        let line = Actor::spawn("echo", &path, &["user=1234"]).line();
        assert!(line.starts_with(start), "{line}");
    }
}

/// The second link is made in a thread whose probe would succeed.
#[test]
fn a_probe_that_a_filter_denies_is_not_repeated() {
    let (names, mut client) = ([name(), name()], Endpoint::new().unwrap());
    let _servers = names.each_ref().map(|name| Echo::start(name, &[]));
    let mut link = |name| {
        let peer = client.within(PATIENCE).connect(name).unwrap();
        echo(&mut client, peer, 1 << 20);
        client.peer_info(peer).unwrap().peer_copy
    };
    let first = || {
        seccomp::deny(libc::SYS_process_vm_readv, libc::EPERM);
        link(&names[0])
    };
    let first = std::thread::scope(|scope| scope.spawn(first).join().unwrap());
    assert_eq!([first, link(&names[1])], [PeerCopy::Denied(libc::EPERM); 2]);
    assert!(first.to_string().contains("Yama"), "{first}");
}

/// Before Linux 5.14, that advice is unknown.
#[test]
fn a_pool_grows_on_a_kernel_that_cannot_populate_a_mapping() {
    let name = name();
    let _server = Echo::start(&name, &[]);
    let client = move || {
        seccomp::deny(libc::SYS_madvise, libc::EINVAL);
        let (mut client, peer) = connected(&name);
        echo(&mut client, peer, 10_000);
        client.peer_info(peer).unwrap().counters.sent.by(transom_linux::Protocol::Inject).messages
    };
    assert_eq!(std::thread::spawn(client).join().unwrap(), 1);
}
