//! What a container takes away. Each case works, if need be more slowly, or says what is missing.

use std::thread;

use transom_linux::{Config, Endpoint, PeerCopy, SetupError, SharedEndpoint};
use transom_tests::seccomp;
use transom_tests::usage::Usage;

use crate::support::{Actor, BRIEFLY, Echo, PATIENCE, connected, echo_all, joined, name};

/// A user namespace gives an ordinary user the right to make the others.
const UNSHARE: [&str; 3] = ["unshare", "--map-root-user", "--kill-child"];

/// Runs a client and then a server in these namespaces, each against a process outside. Returns
/// what the client inside says of its link, and what the one outside knows of peer copy.
fn across(namespaces: &[&str], name: &str) -> (String, PeerCopy) {
    let command = [&UNSHARE, namespaces].concat();
    let outside = Echo::start(name, &[]);
    let inside = Actor::under(&command, "call", name, &[]).line();
    drop(outside);
    let _server = Actor::under(&command, "echo", name, &[]).after("bound");
    let (mut client, peer) = connected(name);
    echo_all(&mut client, peer);
    (inside, client.peer_info(peer).unwrap().peer_copy)
}

#[test]
#[ignore = "needs namespaces; tests/run has it"]
fn in_a_user_namespace_only_the_outer_side_may_pull() {
    assert_eq!(across(&[], &name()), ("SharedMemory Denied(1)".into(), PeerCopy::On));
}

/// Inside, the actor is process 1 and its peer has no number. Outside, 1 is another process.
#[test]
#[ignore = "needs namespaces; tests/run has it"]
fn in_a_pid_namespace_the_kernel_says_who_the_peer_is() {
    assert_eq!(across(&["--pid"], &name()), ("SharedMemory Unidentified".into(), PeerCopy::On));
}

#[test]
#[ignore = "needs namespaces; tests/run has it"]
fn in_a_network_namespace_a_path_reaches_out_and_a_plain_name_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let (plain, path) = (name(), format!("{}/name", folder.path().display()));
    assert_eq!(across(&["--net"], &path).1, PeerCopy::On);
    let _inside =
        Actor::under(&[&UNSHARE[..], &["--net"]].concat(), "echo", &plain, &[]).after("bound");
    let error = Endpoint::new().unwrap().within(BRIEFLY).connect(&plain).unwrap_err();
    assert!(matches!(error, SetupError::Absent(_)), "{error}");
}

#[test]
#[ignore = "needs namespaces; tests/run has it"]
fn neither_proc_nor_dev_nor_sys_is_needed() {
    let hide =
        r#"for it in /dev /sys /proc; do mount -t tmpfs -o ro none $it || exit; done; exec "$@""#;
    let namespaces = ["--mount", "--pid", "--ipc", "sh", "-c", hide, "sh"];
    assert_eq!(across(&namespaces, &name()), ("SharedMemory Unidentified".into(), PeerCopy::On));
}

#[test]
#[ignore = "needs namespaces; tests/run has it"]
fn a_server_that_polls_takes_new_clients_after_entering_a_time_namespace() {
    let name = name();
    let _server = Actor::under(&UNSHARE, "late-echo", &name, &["poll"]).after("bound");
    for _ in 0..3 {
        thread::sleep(BRIEFLY);
        let (mut client, peer) = connected(&name);
        echo_all(&mut client, peer);
    }
}

/// Where no user is mapped, the kernel calls every one of them 65534, this process included.
#[test]
#[ignore = "needs root; tests/run has it"]
fn a_user_that_the_namespace_cannot_name_is_not_taken_for_its_own() {
    let name = name();
    let _server = Actor::under(&["unshare", "--user"], "watch", &name, &[]).after("bound");
    let other = Actor::spawn("call", &name, &["user=1234", "allow=0"]).line();
    assert_eq!(other, "error: the peer does not allow this user");
    let (mut same, peer) = connected(&name);
    echo_all(&mut same, peer);
    // Only a pidfd tells these two apart, so even a client that keeps none must have one until then.
    let saving = Actor::under(&["unshare", "--user"], "call", &name, &["few-descriptors"]).line();
    assert!(saving.starts_with("SharedMemory"), "{saving}");
}

/// What a new client in a thread without these system calls makes of an echo.
fn client_without(calls: &[libc::c_long], errno: i32, name: &str) -> String {
    let client = || {
        calls.iter().for_each(|&call| seccomp::deny(call, errno));
        let mut client = Config::new().waiting(transom_linux::Waiting::Sleep).open()?;
        let peer = client.within(PATIENCE).connect(name)?;
        echo_all(&mut client, peer);
        let info = client.peer_info(peer).unwrap();
        Ok(format!("{:?} {:?}", info.path, info.peer_copy))
    };
    let result: Result<_, SetupError> = thread::scope(|scope| scope.spawn(client).join().unwrap());
    result
        .unwrap_or_else(|why| why.to_string().replace(": Operation not permitted (os error 1)", ""))
}

/// Other machines have other names for some of these, or reach them through `socketcall`.
#[test]
#[cfg(target_arch = "x86_64")]
fn without_any_one_system_call_a_client_works_or_says_what_it_cannot_do() {
    use libc::*;
    let name = name();
    let _server = Actor::bound("watch", &name, &["sleep"]);
    let cases: [(&[c_long], &str); _] = [
        (&[SYS_process_vm_readv], "SharedMemory Denied(1)"),
        (&[SYS_pidfd_open], "SharedMemory On"),
        (&[SYS_shutdown], "SharedMemory On"),
        (&[SYS_poll, SYS_ppoll], "cannot poll a descriptor"),
        (&[SYS_memfd_create], "Socket Off"),
        (&[SYS_ftruncate], "Socket Off"),
        (&[SYS_fallocate], "Socket Off"),
        (&[SYS_fstatfs], "Socket Off"),
        (&[SYS_epoll_create1], "cannot create an epoll set"),
        (&[SYS_epoll_pwait, SYS_epoll_pwait2], "cannot wait on an epoll set"),
        (&[SYS_epoll_ctl], "cannot watch a timer"),
        (&[SYS_timerfd_create], "cannot create a timer"),
        (&[SYS_socket], "cannot create a socket"),
        (&[SYS_connect], "cannot connect"),
        (&[SYS_getsockopt], "cannot identify the peer"),
        (&[SYS_sendmsg], "cannot pass a region"),
        (&[SYS_recvmsg], "cannot read a greeting"),
        (&[SYS_sendto], "cannot send to a socket"),
        (&[SYS_recvfrom], "cannot receive from a socket"),
    ];
    for (calls, outcome) in cases {
        assert_eq!(client_without(calls, EPERM, &name), outcome, "without {calls:?}");
    }
}

/// A page without memory behind it could bring a SIGBUS, so none may be touched.
#[test]
fn memory_that_cannot_be_had_is_never_touched() {
    let name = name();
    let _server = Echo::start(&name, &[]);
    assert_eq!(client_without(&[libc::SYS_fallocate], libc::ENOSPC, &name), "Socket Off");

    let mut server = Endpoint::bind(&format!("{name}-late")).unwrap();
    let mut client = Actor::spawn("call", &format!("{name}-late"), &["no-pool"]);
    let (peer, mut buffer) = (joined(&mut server), vec![0; 1 << 20]);
    let before = Usage::of(client.child.id()).shared;
    for _ in transom_tests::payload::SIZES {
        let len = server.within(PATIENCE).recv(&mut buffer).unwrap().len;
        assert_eq!(Usage::of(client.child.id()).shared, before);
        server.within(PATIENCE).send(peer, &buffer[..len]).unwrap();
    }
    assert_eq!(client.line(), "SharedMemory Off");
}

#[test]
fn a_limit_on_address_space_is_an_error() {
    let (name, limit) = (name(), "memory=50000000");
    let _server = Echo::start(&name, &[]);
    let line = Actor::spawn("call", &name, &[limit, "preallocate"]).line();
    assert_eq!(
        line,
        "error: cannot get memory for the tables: Cannot allocate memory (os error 12)"
    );
    let line = Actor::spawn("call", &name, &[limit]).line();
    assert!(line.starts_with("SharedMemory"), "tables that grow fit, but: {line}");
}

#[test]
fn a_client_with_few_descriptors_works_or_says_so() {
    let name = name();
    let _server = Actor::bound("watch", &name, &[]);
    let line = |limit| Actor::spawn("call", &name, &[&format!("files={limit}")]).line();
    let lines: Vec<_> = (3..14).map(line).collect();
    for line in &lines {
        let works = line.starts_with("Socket") || line.starts_with("SharedMemory");
        assert!(works || line.contains("Too many open files"), "{lines:#?}");
    }
    assert!(lines[0].starts_with("error") && lines[10] == "SharedMemory On", "{lines:#?}");
}

#[test]
fn a_handle_for_threads_has_its_timer_before_descriptors_run_out() {
    let open = || Config::new().few_descriptors(true).open().unwrap();
    let (mut alone, shared) = (open(), SharedEndpoint::new(open()));
    let arms = move || {
        seccomp::deny(libc::SYS_timerfd_create, libc::EMFILE);
        [alone.arm(), shared.with(Endpoint::arm)]
    };
    assert_eq!(thread::spawn(arms).join().unwrap(), [false, true]);
}

#[test]
fn a_server_out_of_descriptors_says_so_keeps_its_links_and_recovers() {
    for limit in 14..17 {
        let name = name();
        let mut server = Actor::bound("watch", &name, &[&format!("files={limit}")]);
        let (mut first, peer) = connected(&name);
        let mut waiting: Vec<_> = (0..8).map(|_| Endpoint::new().unwrap()).collect();
        waiting.iter_mut().for_each(|client| _ = client.start_connect(&name).unwrap());
        let line = server.line();
        assert!(line.contains("Too many open files"), "{line}");
        echo_all(&mut first, peer);
        drop((waiting, first));
        let (mut client, peer) = connected(&name);
        echo_all(&mut client, peer);
    }
}
