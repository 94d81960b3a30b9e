//! Joining, resets, heartbeats and closing.

use std::time::Duration;

use transom_linux::{Config, End, Endpoint, Error, Event, LinkError, WindowError};

use crate::support::*;

const RESET: End = End::Failed(LinkError::Reset);

#[test]
fn messages_of_any_size_cross_one_window_or_two() {
    let folder = Folder::new();
    let (file, other) = (folder.file("a", 1 << 16), folder.file("b", 1 << 14));
    for (first, second) in [
        (file.clone(), format!("{file},half=second")),
        (
            format!("{file},offset=0x440,size=1K,memory=device"),
            format!("{file},offset=0x440,size=1K,half=second,line=32"),
        ),
        (
            format!("{file},size=4K,peer-offset=8K"),
            format!("{file},offset=8K,size=4K,peer-offset=0"),
        ),
        (format!("{file},peer={other}"), format!("{other},peer={file}")),
    ] {
        let server = bind(&format!("window:{second}"));
        exchange(Endpoint::new().unwrap(), &format!("window:{first}"), server);
    }
}

#[test]
fn windows_and_processes_are_peers_of_one_endpoint() {
    let folder = Folder::new();
    let windows = ["a", "b"].map(|name| format!("window:{}", folder.file(name, 4096)));
    let mut server = bind(&folder.path("socket"));
    windows.iter().for_each(|address| server.attach(&**address).unwrap());
    let server = echo(server);
    let mut client = Config::new().linger(Duration::ZERO).open().unwrap();
    let names = windows.map(|address| format!("{address},half=second"));
    let names = [&names[0], &folder.path("socket"), &names[1]];
    let peers = names.map(|name| client.within(PATIENCE).connect(name).unwrap());
    for (peer, name) in peers.into_iter().zip(names) {
        round_trip(&mut client, peer, 3000);
        assert_eq!(client.window_of(peer), name.starts_with("window:").then_some(&**name));
    }
    assert_eq!(client.start_connect(names[2]).unwrap(), peers[2]);
    client.send(peers[0], &[255]).unwrap();
    assert_eq!(server.join().unwrap().peers().count(), 3);
}

#[test]
fn a_reset_fails_what_was_in_flight_once_and_the_next_session_is_clean() {
    let folder = Folder::new();
    let file = folder.file("a", 4096);
    let (mut a, mut b) = pair(&format!("window:{file}"));
    let (old, _) = join(&mut a, &mut b);
    let op = a.post_send(old, pattern(1 << 20, 1)).unwrap();
    poke(&file, 2048, &[0; 2048]);
    let mut results = Vec::new();
    let end = event(&mut a, &mut b, |event| match event {
        Event::Completed(done) => {
            results.push((done.op, done.result));
            None
        }
        event => left(event),
    });
    assert_eq!((end, results), ((old, RESET), vec![(op, Err(Error::PeerGone(old, RESET)))]));

    assert_eq!(event(&mut b, &mut a, left).1, RESET);
    let server = echo(b);
    let new = a.within(PATIENCE).connect(&format!("window:{file}")).unwrap();
    assert_ne!(new, old);
    round_trip(&mut a, new, 5000);
    a.send(new, &[255]).unwrap();
    server.join().unwrap();
}

#[test]
fn a_session_waits_for_a_place_in_a_full_endpoint() {
    let folder = Folder::new();
    let address = format!("window:{}", folder.file("a", 1024));
    let mut a = Config::new().max_peers(1).linger(Duration::ZERO).bind(&address).unwrap();
    let own = a.loopback().unwrap();
    let mut b = bind(&format!("{address},half=second"));
    event(&mut b, &mut a, joined);
    assert!(a.start_connect(&address).is_err());
    a.disconnect(own);
    assert_ne!(a.within(PATIENCE).connect(&address).unwrap(), own);
}

#[test]
fn the_last_message_of_a_session_survives_the_next() {
    let folder = Folder::new();
    let address = format!("window:{}", folder.file("a", 4096));
    let mut a = Config::new().linger(PATIENCE).bind(&address).unwrap();
    let mut b = bind(&format!("{address},half=second"));
    let (to_b, to_a) = join(&mut a, &mut b);
    a.try_send(to_b, b"last").unwrap();
    a.disconnect(to_b);
    // However long the peer takes to look, it must not find a reset.
    let _ = a.within(Duration::from_millis(50)).connect(&address);
    assert_eq!(event(&mut b, &mut a, left), (to_a, End::Closed));
    assert_ne!(event(&mut b, &mut a, joined), to_a);
    assert_eq!(b.try_recv(to_a, &mut [0; 4]).unwrap().len, 4);
    drop(b);
}

#[test]
fn a_silent_peer_is_reported_and_joins_again_when_it_resumes() {
    let folder = Folder::new();
    let address = format!("window:{}", folder.file("a", 1024));
    let mut a = bind(&format!("{address},patience=1s"));
    let mut b = bind(&format!("{address},half=second,heartbeat=10ms"));
    let (old, _) = join(&mut a, &mut b);
    // The peer runs just before each look, so no stall of this thread can seem to be the peer's.
    for _ in 0..30 {
        assert!(b.within(Duration::from_millis(40)).next_event().is_err());
        assert!(a.within(Duration::from_millis(5)).next_event().is_err());
    }
    let silent = End::Failed(LinkError::Silent);
    assert_eq!(a.within(PATIENCE).recv_from(old, &mut []), Err(Error::PeerGone(old, silent)));
    assert_eq!(event(&mut a, &mut b, left), (old, silent));
    assert_ne!(event(&mut a, &mut b, joined), old);
}

#[test]
fn after_a_close_neither_side_touches_the_memory() {
    let folder = Folder::new();
    let file = folder.file("a", 4096);
    let address = format!("window:{file}");
    let (mut a, mut b) = pair(&address);
    let (to_b, to_a) = join(&mut a, &mut b);
    a.try_send(to_b, b"last").unwrap();
    let peer = std::thread::spawn(move || {
        assert_eq!(b.within(PATIENCE).next_event().map(left), Ok(Some((to_a, End::Closed))));
        assert_eq!(b.try_recv(to_a, &mut [0; 4]).unwrap().len, 4);
        let _ = b.within(Duration::from_millis(100)).next_event();
        b
    });
    a.within(PATIENCE).close_window(&address).unwrap();
    poke(&file, 0, &pattern(4096, 3));
    let mut b = peer.join().unwrap();
    let _ = a.within(Duration::from_millis(30)).recv(&mut []);
    assert!(std::fs::read(&file).unwrap() == pattern(4096, 3));
    assert!(matches!(a.close_window(&address), Err(WindowError::NotAttached(_))));

    b.attach(&*format!("{address},half=second")).unwrap();
    exchange(a, &address, b);
}

#[test]
fn both_sides_can_close_at_once() {
    let folder = Folder::new();
    let address = format!("window:{}", folder.file("a", 1024));
    for _ in 0..5 {
        let (mut a, mut b) = pair(&address);
        join(&mut a, &mut b);
        let second = format!("{address},half=second");
        let other = std::thread::spawn(move || b.within(PATIENCE).close_window(&second));
        a.within(PATIENCE).close_window(&address).unwrap();
        other.join().unwrap().unwrap();
    }
}

#[test]
fn a_close_gives_up_on_a_halted_peer() {
    let folder = Folder::new();
    let address = format!("window:{}", folder.file("a", 1024));
    let (mut a, mut b) = pair(&address);
    join(&mut a, &mut b);
    let closed = a.within(Duration::from_millis(20)).close_window(&address);
    assert!(matches!(closed, Err(WindowError::CloseUnanswered)));
    bind(&address);
}
