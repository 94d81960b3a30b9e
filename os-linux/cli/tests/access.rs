//! Who may connect, and sockets from systemd. Threads play the other users, which takes root.

mod support;

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::process::{Command, Stdio};
use std::thread::{self, JoinHandle};

use rustix::thread::{Gid, Uid, set_thread_gid, set_thread_groups, set_thread_uid};
use support::*;
use tempfile::TempDir;
use transom_linux::{Config, Endpoint, SetupError};
use transom_topics::Topic;

/// A user, its group and its supplementary groups.
type Who = (u32, u32, &'static [u32]);

fn act_as<T: Send + 'static>(
    (uid, gid, groups): Who,
    work: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    thread::spawn(move || {
        set_thread_groups(&Vec::from_iter(groups.iter().copied().map(Gid::from_raw))).unwrap();
        set_thread_gid(Gid::from_raw(gid)).and(set_thread_uid(Uid::from_raw(uid))).unwrap();
        work()
    })
}

/// What a caller with the default settings is told.
fn call(who: Who, address: &str) -> JoinHandle<Result<(), SetupError>> {
    let address = address.to_owned();
    act_as(who, move || Endpoint::new()?.within(PATIENCE).connect(&address).map(drop))
}

/// A folder of root's in this one that all may enter, unless the test is not run by root.
fn folder(parent: &str) -> Option<TempDir> {
    if !rustix::process::geteuid().is_root() {
        eprintln!("left out: only root can act as other users");
        return None;
    }
    tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir_in(parent).ok()
}

#[test]
fn a_command_admits_the_users_and_groups_that_it_is_told_to() {
    let Some(folder) = folder("/tmp") else { return };
    let path = format!("{}/echo", folder.path().display());
    let _echo = start(&[&["echo", &path], &ALLOW[..]].concat());
    check_access(&folder, &path);
}

#[test]
fn so_does_each_channel_of_a_share() {
    let Some(folder) = folder("/tmp") else { return };
    let (address, sockets) = (name(), folder.path().to_str().unwrap());
    let mut firmware = Endpoint::bind(&address).unwrap();
    let _share = start(&[&["share", &address, sockets], &ALLOW[..]].concat());
    let host = firmware.within(PATIENCE).recv(&mut [0; 4]).unwrap().peer;
    // A `WELCOME`, and an `OFFER` for nine clients.
    [&b"\x02ch\x01"[..], b"\x03\0\0\x09log"]
        .iter()
        .for_each(|it| send_packet(&mut firmware, host, it));
    check_access(&folder, &format!("{sockets}/log"));
}

const ALLOW: [&str; 3] = ["--allow-user", "daemon, 4001", "--allow-group=4002"];

/// Calls a socket that was bound with [`ALLOW`] as several users, and then bars its folder.
fn check_access(folder: &TempDir, path: &str) {
    drop(connect(path));
    let allowed: [Who; 4] = [(1, 9, &[]), (4001, 9, &[]), (4003, 4002, &[]), (4003, 9, &[8, 4002])];
    allowed.into_iter().for_each(|who| call(who, path).join().unwrap().unwrap());
    let stranger = call((4002, 4001, &[8]), path).join().unwrap();
    assert!(matches!(stranger, Err(SetupError::NotAllowedByPeer)), "{stranger:?}");

    fs::set_permissions(folder, Permissions::from_mode(0o700)).unwrap();
    let barred = call(allowed[0], path).join().unwrap().unwrap_err();
    assert!(barred.to_string().contains("Permission denied"), "{barred}");
}

#[test]
fn each_command_that_has_peers_takes_users_and_groups() {
    for command in ["send", "recv", "echo", "ping", "relay", "share", "pub", "sub", "gateway"] {
        let help = String::from_utf8(start(&[command, "--help"]).succeeds_quietly()).unwrap();
        assert!(help.contains("--allow-user") && help.contains("--allow-group"), "{help}");
    }
}

#[test]
fn pub_and_sub_admit_another_user_if_they_are_told_to() {
    let Some(_folder) = folder("/tmp") else { return };
    let (there, back) = (name(), name());
    let mut publisher = start(&["pub", &there, "--subscribers", "1", "--allow-user", "4001"]);
    publisher.0.stdin.take().unwrap().write_all(b"hello\n").unwrap();
    let subscriber = start(&["sub", &back, "--count", "1", "--allow-group", "4002"]);
    let other = act_as((4001, 4002, &[]), move || {
        let [there, back] = [there, back].map(|name| Topic::new(&name).allow_user(0));
        let (mut from, mut to) = (there.subscriber().unwrap(), back.publisher().unwrap());
        until("the subscriber", || (to.subscribers() == 1).then_some(()));
        to.publish(&from.recv_timeout(PATIENCE).unwrap().to_vec()).unwrap();
    });
    other.join().unwrap();
    assert_eq!(subscriber.succeeds_quietly(), b"hello\n");
}

#[test]
fn a_program_admits_by_its_own_test_and_outlives_its_panic() {
    let Some(folder) = folder("/tmp") else { return };
    let path = format!("{}/server", folder.path().display());
    let config = Config::new().allow_if(|who| [true, false][who.uid as usize - 4000]);
    let mut server = config.bind(&path).unwrap();
    for (uid, is_allowed) in [(4001, false), (4002, false), (4000, true)] {
        let caller = call((uid, 9, &[]), &path);
        until("an answer", || (server.progress(), caller.is_finished()).1.then_some(()));
        assert_eq!(caller.join().unwrap().is_ok(), is_allowed);
    }
}

#[test]
fn a_caller_trusts_another_user_only_in_a_folder_that_root_has_given_it() {
    for (parent, mode, is_trusted) in
        [("/run", 0o755, true), ("/run", 0o775, false), ("/tmp", 0o755, false)]
    {
        let Some(folder) = folder(parent) else { return };
        chown(&folder, Some(4000), None).unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(mode)).unwrap();
        let path = format!("{}/server", folder.path().display());
        let bound = path.clone();
        let server = act_as((4000, 9, &[]), move || Config::new().allow_user(4001).bind(&bound));
        let (mut server, caller) = (server.join().unwrap().unwrap(), call((4001, 9, &[]), &path));
        until("an answer", || (server.progress(), caller.is_finished()).1.then_some(()));
        match caller.join().unwrap() {
            Ok(()) => assert!(is_trusted),
            Err(why) => assert!(!is_trusted && matches!(why, SetupError::UserNotAllowed(4000))),
        }
    }
}

/// Starts an echo as systemd does: with the socket as descriptor 3, and its name in the environment.
fn activate(socket: impl Into<OwnedFd>, address: &str) -> Running {
    let script = r#"LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES=api exec "$0" echo "$1" 3<&0"#;
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_transom"), address]);
    Running::new(command.stdin(socket.into()).stderr(Stdio::piped()))
}

#[test]
fn a_socket_from_systemd_keeps_its_clients_while_the_service_is_down() {
    let folder = tempfile::tempdir().unwrap();
    let path = format!("{}/socket", folder.path().display());
    let socket = UnixListener::bind(&path).unwrap();
    for address in ["systemd:", "systemd:api"] {
        let mut client = Endpoint::new().unwrap();
        let peer = client.start_connect(&path).unwrap();
        client.send(peer, b"early").unwrap();
        let _echo = activate(socket.try_clone().unwrap(), address);
        assert_eq!(client.within(PATIENCE).recv(&mut [0; 8]).unwrap().len, 5);
        start(&["ping", &path, "--size", "1M", "--count", "2"]).succeeds();
    }
    activate(socket, "systemd:other").fails("exactly one of [\"api\"]");
    activate(UnixDatagram::unbound().unwrap(), "systemd:").fails("ListenStream=");
    start(&["echo", "systemd:"]).fails("none was passed");
    start(&["ping", "systemd:"]).fails("only a listener");
}
