//! A child that has a copy of its parent's endpoint.

use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::time::Duration;

use rustix::process::{Pid, WaitOptions, waitpid};
use transom_linux::{End, Endpoint, Error, Listener, Relay, SetupError, Stream, WindowError};

use crate::support::{Actor, PATIENCE, connected, echo_all, link, name};

/// Has the owner of `name` fork, checks that it works as before, and kills it. The child lives on.
fn orphan(name: &str, what: &str) -> Actor {
    let server = Actor::bound("fork", name, &[]);
    let (mut client, peer) = connected(name);
    client.send(peer, what.as_bytes()).unwrap();
    client.within(PATIENCE).recv(&mut [0; 4]).unwrap();
    let mut server = server.after("forked");
    echo_all(&mut client, peer);
    let (mut later, peer_of_later) = connected(name);
    echo_all(&mut later, peer_of_later);

    // This one is left in the backlog of a socket that the child may keep open.
    server.stop();
    let mut waiting = Endpoint::new().unwrap();
    let unanswered = waiting.start_connect(name).unwrap();
    server.kill();
    let end = |client: &mut Endpoint, peer| client.within(PATIENCE).recv_from(peer, &mut []);
    assert_eq!(end(&mut client, peer), Err(Error::PeerGone(peer, End::Died)));
    assert_eq!(end(&mut waiting, unanswered), Err(Error::PeerGone(unanswered, End::Refused)));
    assert!(matches!(client.start_connect(name), Err(SetupError::Absent(_))));
    server
}

fn bind_again(name: &str) {
    link(&mut Endpoint::new().unwrap(), &mut Endpoint::bind(name).unwrap(), name);
}

#[test]
fn a_child_that_drops_its_copy_harms_no_link_and_holds_no_name() {
    let folder = tempfile::tempdir().unwrap();
    for name in [name(), format!("{}/name", folder.path().display())] {
        let _child = orphan(&name, "drop");
        bind_again(&name);
    }
}

#[test]
fn a_child_that_keeps_its_copy_hides_no_death() {
    let folder = tempfile::tempdir().unwrap();
    let (plain, path) = (name(), format!("{}/name", folder.path().display()));
    let _children = [orphan(&plain, "keep"), orphan(&path, "keep")];
    bind_again(&path);
    // The kernel frees an abstract name only with the last descriptor.
    assert!(matches!(Endpoint::bind(&plain), Err(SetupError::NameTaken(_))));
}

/// Has a child drop its copy of `value`, and waits until that has ended.
#[allow(unsafe_code)]
fn dropped_by_a_child<T>(value: T) -> T {
    // SAFETY: beside system calls, the child only frees memory, which the C library allows it.
    let child = unsafe { libc::fork() };
    if child == 0 {
        drop(value);
        // SAFETY: it has no conditions.
        unsafe { libc::_exit(0) }
    }
    let (_, status) = waitpid(Pid::from_raw(child), WaitOptions::empty()).unwrap().unwrap();
    assert_eq!(status.exit_status(), Some(0));
    value
}

#[test]
fn a_child_that_drops_a_listener_and_its_streams_ends_neither() {
    let folder = tempfile::tempdir().unwrap();
    let path = format!("{}/name", folder.path().display());
    let connect = |listener: &Listener| {
        std::thread::scope(|scope| {
            let client = scope.spawn(|| Stream::connect(&path).unwrap());
            (listener.accept().unwrap().0, client.join().unwrap())
        })
    };
    let listener = Listener::bind(&path).unwrap();
    let ((mut near, mut far), listener) = dropped_by_a_child((connect(&listener), listener));
    far.write_all(b"still").unwrap();
    assert_eq!(near.read(&mut [0; 8]).unwrap(), 5);
    assert!(std::fs::exists(&path).unwrap());
    connect(&listener);
}

#[test]
fn a_child_that_drops_a_relay_leaves_it_its_window_and_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let [window, line] = ["window", "line"].map(|name| folder.path().join(name));
    std::fs::write(&window, [0; 8192]).unwrap();
    let (window, _far) =
        (format!("window:{}", window.display()), UnixListener::bind(&line).unwrap());
    let relay = Relay::new(&window, &format!("serial:{}", line.display())).unwrap();
    let mut relay = dropped_by_a_child(relay);
    assert_eq!(relay.run(Duration::ZERO), None);
    assert!(matches!(Endpoint::bind(&window), Err(SetupError::Window(WindowError::Taken(..)))));
}
