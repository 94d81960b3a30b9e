//! `transom relay`, with an endpoint on the window in the place of firmware.

use std::fs::File;
use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tempfile::TempDir;
use transom_linux::{End, LinkError, SetupError};

use crate::support::*;

/// The addresses of the two halves of a window that is far smaller than a default region.
fn window() -> (TempDir, [String; 2]) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("window");
    File::create(&path).unwrap().set_len(1 << 17).unwrap();
    (folder, ["first", "second"].map(|half| format!("window:{},half={half}", path.display())))
}

#[test]
fn a_window_echoes_to_one_udp_client_after_another() {
    let ((_folder, [host, board]), udp) = (window(), format!("udp://{}", free_port()));
    let (firmware, _relay) = (start(&["echo", &board]), start(&["relay", &host, &udp]));
    ping(&udp, "8");
    ping(&udp, "100000");
    let mut client = config().open().unwrap();
    let peer = client.connect(&udp).unwrap();
    assert!(matches!(config().open().unwrap().connect(&udp), Err(SetupError::PeerIsFull(None))));
    check_echo(&mut client, peer);

    drop(firmware);
    let _firmware = start(&["echo", &board]);
    assert_eq!(end_of(&mut client, peer), End::Failed(LinkError::Reset));
    let peer = client.connect(&udp).unwrap();
    check_echo(&mut client, peer);
}

#[test]
fn a_window_reaches_a_udp_server_and_hears_of_its_death() {
    let ((_folder, [host, board]), udp) = (window(), format!("udp://{}", free_port()));
    let (server, _relay) = (start(&["echo", &udp]), start(&["relay", &udp, &host]));
    let mut firmware = config().open().unwrap();
    let peer = firmware.connect(&board).unwrap();
    check_echo(&mut firmware, peer);
    drop(server);
    assert_eq!(end_of(&mut firmware, peer), End::Failed(LinkError::Reset));
    let _ = firmware.within(MOMENT).close();
}

#[test]
fn floods_in_both_directions_both_get_through() {
    let ((_folder, [host, board]), udp) = (window(), format!("udp://{}", free_port()));
    let _relay = start(&["relay", &host, &udp]);
    let done = std::sync::atomic::AtomicUsize::new(0);
    let side = |address: &str| {
        let (mut endpoint, mut received) = (config().open().unwrap(), 0);
        let peer = endpoint.connect(address).unwrap();
        // Neither stops sending before both have received their share.
        while done.load(Relaxed) < 2 {
            while endpoint.try_send(peer, &[7; 1000]).is_ok() {}
            if endpoint.within(MOMENT).recv(&mut [0; 1000]).is_ok() {
                received += 1;
                done.fetch_add(usize::from(received == 1000), Relaxed);
            }
        }
    };
    std::thread::scope(|scope| [&udp, &board].map(|address| _ = scope.spawn(|| side(address))));
}

#[test]
fn any_other_two_addresses_are_joined_message_by_message() {
    let (folder, udp) = (tempfile::tempdir().unwrap(), format!("udp://{}", free_port()));
    let name = folder.path().join("echo").to_str().unwrap().to_owned();
    let (server, _relay) = (start(&["echo", &name]), start(&["relay", &name, &udp]));
    ping(&udp, "100000");
    let mut client = config().open().unwrap();
    let peer = client.connect(&udp).unwrap();
    check_echo(&mut client, peer);
    drop(server);
    assert_eq!(end_of(&mut client, peer), End::Failed(LinkError::Reset), "a death is no close");
}

#[test]
fn a_window_echoes_to_one_local_client_after_another() {
    let (folder, [host, board]) = window();
    let local = format!("{}/relay", folder.path().display());
    let (_firmware, _relay) = (start(&["echo", &board]), start(&["relay", &host, &local]));
    for _ in 0..3 {
        ping(&local, "8");
        // Meanwhile the window joins its next session.
        std::thread::sleep(Duration::from_millis(300));
    }
}

#[test]
fn what_a_session_leaves_unreceived_holds_up_no_later_one() {
    let folder = tempfile::tempdir().unwrap();
    let [name, local] = ["server", "relay"].map(|it| format!("{}/{it}", folder.path().display()));
    let (mut server, _relay) = (config().bind(&name).unwrap(), start(&["relay", &name, &local]));
    let mut visit = |len| {
        let mut client = config().open().unwrap();
        let peer = client.within(LONG).connect(&local).unwrap();
        let relay = joined(&mut server);
        client.within(LONG).send(peer.tag(1), &pattern(1, len)).unwrap();
        relay
    };
    // The long message waits at the relay, for a receive that never comes.
    let [stuck, next] = [1 << 20, 8].map(&mut visit);
    assert_eq!(end_of(&mut server, stuck), End::Failed(LinkError::Reset));
    assert_eq!(end_of(&mut server, next), End::Closed);
}

#[test]
fn the_last_messages_of_a_client_that_fails_outlast_an_outage_of_the_network() {
    let (folder, address) = (tempfile::tempdir().unwrap(), free_port());
    let local = format!("{}/relay", folder.path().display());
    let (mut server, proxy) =
        (config().bind(&format!("udp://{address}")).unwrap(), Proxy::new(address, 0));
    let (_relay, mut client) =
        (start(&["relay", &proxy.address, &local]), config().open().unwrap());
    let peer = client.within(LONG).connect(&local).unwrap();
    client.send(peer, b"").unwrap();
    let relay = server.within(LONG).recv(&mut []).unwrap().peer;
    proxy.loss.store(100, Relaxed);
    send_numbers(&mut client, peer);
    client.reset(peer);
    std::thread::sleep(Duration::from_millis(300));
    proxy.loss.store(0, Relaxed);
    expect_numbers(&mut server);
    assert_eq!(end_of(&mut server, relay), End::Failed(LinkError::Reset));
}

#[test]
fn more_sessions_than_an_endpoint_has_places_may_leave_messages_behind() {
    let folder = tempfile::tempdir().unwrap();
    let [name, local] = ["echo", "relay"].map(|it| format!("{}/{it}", folder.path().display()));
    let relay = transom(&["relay", &name, &local, "--max-size", "8"]).stderr(Stdio::null()).spawn();
    let (_server, _relay) = (start(&["echo", &name]), Running(relay.unwrap()));
    let mut client = config().open().unwrap();
    for _ in 0..1100 {
        let peer = client.within(LONG).connect(&local).unwrap();
        // The relay sees them together, and the first ends the session.
        client.cork(peer);
        (0..3).for_each(|_| _ = client.send(peer.tag(0), b"too long!"));
        client.uncork(peer);
        assert_eq!(end_of(&mut client, peer), End::Failed(LinkError::Reset));
    }
}

#[test]
fn a_second_client_is_told_that_the_relay_is_full() {
    let folder = tempfile::tempdir().unwrap();
    let [echo, local] = ["echo", "relay"].map(|it| format!("{}/{it}", folder.path().display()));
    let _server = start(&["echo", &echo]);
    for address in [local, format!("udp://{}", free_port())] {
        let (_relay, mut first) = (start(&["relay", &echo, &address]), config().open().unwrap());
        let peer = first.connect(&address).unwrap();
        let second = config().open().unwrap().connect(&address);
        assert!(matches!(second, Err(SetupError::PeerIsFull(None | Some(1)))), "{second:?}");
        check_echo(&mut first, peer);
        drop(first);
        (0..3).for_each(|_| ping(&address, "8"));
    }
}
