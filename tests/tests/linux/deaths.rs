//! Peers that are killed, restart, or exit at first contact.

use std::collections::BTreeSet;

use transom_linux::{Config, End, Endpoint, Error, Event, Filter, Waiting};
use transom_tests::payload::{SIZES, assert_same, pattern};

use crate::support::{Actor, BRIEFLY, Echo, PATIENCE, connected, echo_all, event, name};

/// The old process has sent part of what it posted, and has taken nothing.
#[test]
fn after_a_restart_what_was_in_flight_fails_once_and_the_new_session_is_clean() {
    for (len, peer_copy) in SIZES.into_iter().flat_map(|len| [(len, true), (len, false)]) {
        let (name, mut client) = (name(), Config::new().peer_copy(peer_copy).open().unwrap());
        let old = Actor::bound("offer", &name, &[&format!("room={len}")]);
        let peer = client.within(PATIENCE).connect(&name).unwrap();
        assert!(matches!(event(&mut client), Event::Joined(_)));
        client.send(peer.tag(0), &[]).unwrap();
        let old = old.after("posted");
        let mut open = BTreeSet::new();
        for _ in 0..(2 << 20) / (len + 256) + 1 {
            open.insert(client.post_send(peer, vec![1; len]).unwrap());
        }
        drop(old);
        let _new = Echo::start(&name, &[]);
        let receives =
            (1..=200).flat_map(|tag| client.post_recv(Filter::tag(tag).peer(peer), vec![0; len]));
        let receives: BTreeSet<_> = receives.collect();
        open.extend(&receives);

        let again = client.within(PATIENCE).connect(&name).unwrap();
        assert_ne!(again, peer);
        echo_all(&mut client, again);
        let mut failed = 0;
        loop {
            match event(&mut client) {
                Event::Completed(done) => {
                    assert!(open.remove(&done.op), "it completed twice");
                    match done.result {
                        Ok(message) if receives.contains(&done.op) => {
                            assert_same(&done.buffer, &pattern(message.tag, len));
                        }
                        Ok(_) => assert!(len <= 64 << 10, "nobody received it"),
                        Err(error) => {
                            assert_eq!(error, Error::PeerGone(peer, End::Died));
                            failed += 1;
                        }
                    }
                }
                Event::Left(left, end) => break assert_eq!((left, end), (peer, End::Died)),
                _ => {}
            }
        }
        assert!(open.is_empty() && failed > 0);
        assert_eq!(client.send(peer, b"late"), Err(Error::PeerGone(peer, End::Died)));
        // The echo would return anything of the old session that had reached it.
        assert_eq!(client.within(BRIEFLY).recv_from(again, &mut []), Err(Error::TimedOut));
    }
}

/// The greeters call each other and this process, which calls them too.
#[test]
fn at_first_contact_senders_that_exit_at_once_lose_nothing() {
    for round in 0..10 {
        let (own, names) = (name(), [(); 8].map(|()| name()));
        let mut endpoint = Endpoint::bind(&own).unwrap();
        let mut greeters = names.each_ref().map(|name| {
            let mut all: Vec<_> = names.iter().filter(|&other| other != name).cloned().collect();
            all.insert(round % names.len(), own.clone());
            Actor::bound("greet", &format!("{name},{}", all.join(",")), &[])
        });
        greeters.iter_mut().for_each(Actor::release);
        names.iter().for_each(|name| _ = endpoint.start_connect(name));
        if round % 2 == 0 {
            greeters.iter_mut().for_each(|it| assert!(it.child.wait().unwrap().success()));
        }
        let heard = names.each_ref().map(|_| {
            let mut text = [0; 64];
            let len = endpoint.within(PATIENCE).recv(&mut text).unwrap().len;
            String::from_utf8(text[..len].into()).unwrap()
        });
        assert_eq!(BTreeSet::from(heard), BTreeSet::from(names));
        crate::support::eventually(|| (endpoint.progress(), endpoint.peers().count()).1 == 0);
    }
}

/// Calls that come fast share a look at the clock, and so must not leave slow ones blind.
#[test]
fn a_program_that_seldom_polls_hears_of_a_death_at_its_next_poll() {
    for extra in 0..8 {
        let name = name();
        let server = Echo::start(&name, &[]);
        let (mut client, peer) = connected(&name);
        (0..1000 + 9 * extra).for_each(|_| _ = client.try_event());
        drop(server);
        std::thread::sleep(BRIEFLY);
        assert!(matches!(client.try_event(), Some(Event::Left(left, End::Died)) if left == peer));
    }
}

/// The actor has SIGPIPE's default action, and its peer sleeps, so that each send rings.
#[test]
fn ringing_a_peer_that_has_died_raises_no_signal() {
    for prefix in ["", "unix:"] {
        let name = name();
        let server = Echo::start(&name, &[]);
        for _ in 0..5 {
            let mut client = Config::new().waiting(Waiting::Sleep).linger(BRIEFLY).open().unwrap();
            let peer = client.within(PATIENCE).connect(&format!("{prefix}{name}")).unwrap();
            server.stop();
            client.send(peer, b"answer this").unwrap();
            assert_eq!(client.within(BRIEFLY).recv(&mut []), Err(Error::TimedOut));
            drop(client);
            server.resume();
        }
        let (mut client, peer) = connected(&name);
        echo_all(&mut client, peer);
    }
}

#[test]
fn signals_interrupt_no_call_and_none_gets_a_handler() {
    let name = name();
    let _server = Actor::bound("watch", &name, &["sleep"]);
    for address in [name.clone(), format!("unix:{name}")] {
        Actor::spawn("signals", &address, &["sleep"]).after("undisturbed");
    }
}

/// Each is killed while it sends and receives by every protocol, and does RMA and atomics.
#[test]
#[ignore = "takes ten seconds; tests/run has it"]
fn a_thousand_peers_that_are_killed_under_load_cost_only_their_own_links() {
    let name = name();
    let _healthy = Actor::bound("watch", &name, &["room=400000"]);
    Actor::spawn("survivor", &name, &["room=1000"]).after("survived");
}
