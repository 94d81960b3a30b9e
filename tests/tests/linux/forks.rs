//! A child that has a copy of its parent's endpoint.

use transom_linux::{End, Endpoint, Error, SetupError};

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
