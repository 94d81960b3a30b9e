//! Tables take memory when they need it, unless told otherwise, and give it back.

use transom_linux::Listener;
use transom_tests::usage::Usage;

use crate::support::{Actor, connected, eventually, name};

const MIB: u64 = 1 << 20;

fn number(actor: &mut Actor) -> u64 {
    let line = actor.line();
    line.parse().expect(&line)
}

#[test]
fn an_endpoint_locks_at_most_2_mib() {
    let resident = number(&mut Actor::spawn("locked", &name(), &[]));
    assert!((1..=2 * MIB).contains(&resident), "{resident} bytes");
}

/// The two regions take 1 MiB each, or 3 MiB on a process's first four links.
#[test]
fn a_client_stream_takes_at_most_3_mib_of_addresses() {
    let name = name();
    let listener = Listener::bind(&name).unwrap();
    let mut client = Actor::spawn("streams", &name, &["peers=12"]);
    let server = std::thread::spawn(move || [(); 12].map(|()| listener.accept().unwrap()));
    for most in [7 * MIB, 3 * MIB] {
        let each = number(&mut client);
        assert!((2 * MIB..=most).contains(&each), "{each} bytes");
    }
    server.join().unwrap();
}

#[test]
fn preallocated_tables_never_ask_for_memory() {
    let options = ["count=50000", "reserve=16000000", "preallocate"];
    let [mut growing, mut ready] = [2, 3].map(|len| Actor::spawn("bursts", "", &options[..len]));
    assert_ne!(number(&mut growing), 0);
    assert!(number(&mut growing) > 4 * MIB);
    for _ in 0..2 {
        let [requests, resident] = [(); 2].map(|()| number(&mut ready));
        // The stack, and the measuring itself, may take some pages.
        assert!(requests == 0 && resident <= MIB / 8, "{requests} requests, {resident} bytes");
    }
}

/// glibc keeps some freed blocks for the program: about 2 MiB at first, and more once it has seen
/// large ones freed.
#[test]
fn the_memory_of_a_large_store_goes_back_once_idle() {
    let name = name();
    let mut server = Actor::bound("hoard", &name, &["count=200000"]);
    let (mut client, peer) = connected(&name);
    let pid = server.child.id();
    let before = Usage::of(pid).private;
    for kept in [3 * MIB, 8 * MIB] {
        client.send(peer, &[]).unwrap();
        assert_eq!(server.line(), "stored");
        assert!(Usage::of(pid).private > before + 32 * MIB);
        client.send(peer, &[]).unwrap();
        assert_eq!(server.line(), "received");
        eventually(|| Usage::of(pid).private < before + kept);
    }
}
