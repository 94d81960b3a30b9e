use std::os::unix::process::ExitStatusExt;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use transom_linux::{
    Config, End, Endpoint, Error, Filter, Geometry, PeerId, SharedEndpoint, To, Waiting,
};

use crate::support::{PATIENCE, SIZES, Twin, configs, noise, pair};

fn shared_pair(config: &Config) -> [(SharedEndpoint, PeerId); 2] {
    pair(config).map(|(endpoint, peer)| (SharedEndpoint::new(endpoint).within(PATIENCE), peer))
}

#[test]
fn one_thread_sends_while_another_sleeps_in_a_receive() {
    for config in configs() {
        let [(near, far_id), (far, near_id)] = shared_pair(&config);
        thread::scope(|scope| {
            let sleeper = scope.spawn(|| near.recv_value::<u64>(far_id).unwrap().0);
            scope.spawn(|| {
                for len in SIZES {
                    thread::sleep(Duration::from_millis(5));
                    near.send(far_id, &noise(len, len)).unwrap();
                }
            });
            for len in SIZES {
                assert!(far.recv_vec(near_id, len).unwrap().0 == noise(len, len));
            }
            far.send_value(near_id, &7u64).unwrap();
            assert_eq!(sleeper.join().unwrap(), 7);
        });
    }
}

#[test]
fn each_of_many_threads_gets_its_own_replies() {
    for config in configs() {
        let [(near, far_id), (far, near_id)] = shared_pair(&config);
        let lens = || SIZES.into_iter().chain([8; 300]).enumerate();
        thread::scope(|scope| {
            for (tag, near, far) in (0..6).map(|tag| (tag, &near, &far)) {
                scope.spawn(move || {
                    let mut buffer = vec![0; 2 << 20];
                    for _ in lens() {
                        let len = far.recv_from(Filter::tag(tag), &mut buffer).unwrap().len;
                        far.send(To::new(near_id).tag(tag), &buffer[..len]).unwrap();
                    }
                });
                scope.spawn(move || {
                    for (round, len) in lens() {
                        let (sent, mut reply) =
                            (noise(round * 6 + tag as usize, len), vec![0; len]);
                        near.send(To::new(far_id).tag(tag), &sent).unwrap();
                        near.recv_from(Filter::tag(tag).peer(far_id), &mut reply).unwrap();
                        assert!(reply == sent);
                    }
                });
            }
        });
    }
}

#[test]
fn a_message_whose_receive_timed_out_half_way_is_still_the_next() {
    let [(near, far_id), (mut far, near_id)] = pair(&Config::new().peer_copy(false));
    let (near, large) = (SharedEndpoint::new(near), noise(1, 3 << 20));
    far.post_send(near_id, large.clone()).unwrap();
    far.post_send(near_id, b"small".to_vec()).unwrap();
    // The sender makes no progress, so the large one matches and does not move.
    let hasty = near.within(Duration::from_millis(20));
    assert_eq!(hasty.recv_vec(far_id, usize::MAX), Err(Error::TimedOut));
    assert_eq!(hasty.recv_from(far_id, &mut [0; 8]), Err(Error::TimedOut));
    thread::scope(|scope| {
        scope.spawn(|| far.within(PATIENCE).recv(&mut []).unwrap());
        let mut buffer = vec![0; large.len()];
        near.within(PATIENCE).recv_from(far_id, &mut buffer).unwrap();
        assert!(buffer == large);
        assert_eq!(near.recv_vec(far_id, 8).unwrap().0, b"small");
        near.send(far_id, &[]).unwrap();
    });
}

#[test]
fn a_peers_end_and_closing_each_wake_all_who_wait() {
    let [(near, far_id), (far, _)] = shared_pair(&Config::new());
    thread::scope(|scope| {
        let from_far = [(); 3].map(|()| scope.spawn(|| near.recv_from(far_id, &mut [])));
        let from_any = [(); 3].map(|()| scope.spawn(|| near.recv(&mut [])));
        thread::sleep(Duration::from_millis(20));
        drop(far);
        let gone = Err(Error::PeerGone(far_id, End::Closed));
        assert_eq!(from_far.map(|thread| thread.join().unwrap()), [gone; 3]);
        near.close().unwrap();
        assert_eq!(from_any.map(|thread| thread.join().unwrap()), [Err(Error::Cancelled); 3]);
    });
}

#[test]
fn a_panic_under_the_lock_leaves_the_endpoint_usable() {
    let [(near, far_id), (far, _)] = shared_pair(&Config::new());
    thread::scope(|scope| scope.spawn(|| near.with(|_| panic!("on purpose"))).join().unwrap_err());
    near.send(far_id, b"still").unwrap();
    assert_eq!(far.recv_vec(Filter::UNTAGGED, 8).unwrap().0, b"still");
}

#[test]
fn taking_the_endpoint_out_of_its_handle_aborts() {
    if Twin::argument().is_some() {
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
        let shared = SharedEndpoint::new(Endpoint::new().unwrap());
        return drop(shared.with(|it| std::mem::replace(it, Endpoint::new().unwrap())));
    }
    let mut twin = Twin::start("");
    assert_eq!(twin.says(), "transom: a shared endpoint was replaced");
    assert_eq!(twin.0.wait().unwrap().signal(), Some(Signal::ABORT.as_raw()));
}

#[test]
fn a_receive_that_polls_for_ever_lets_other_threads_in() {
    let [(near, far_id), (mut far, near_id)] = pair(&Config::new().waiting(Waiting::BusyPoll));
    let near = SharedEndpoint::new(near).within(PATIENCE);
    thread::scope(|scope| {
        let polling = scope.spawn(|| near.recv_value::<u64>(far_id).unwrap().0);
        thread::sleep(Duration::from_millis(20));
        near.send_value(far_id, &6u64).unwrap();
        let asked = far.within(PATIENCE).recv_value::<u64>(near_id).unwrap().0;
        far.send_value(near_id, &(asked + 1)).unwrap();
        assert_eq!(polling.join().unwrap(), 7);
    });
}

/// Such a run writes to the slots ahead of it, which must be free.
#[test]
fn a_run_of_sends_that_fills_the_link_spoils_no_message_in_it() {
    let geometry = Geometry { slot_count: 16, ..Config::GEOMETRY };
    let [(near, far_id), (far, near_id)] = shared_pair(&Config::new().geometry(geometry));
    let tags = 1..=u64::from(geometry.slot_count);
    for _ in 0..10 {
        tags.clone().for_each(|tag| near.send(far_id.tag(tag), &[]).unwrap());
        for tag in tags.clone() {
            assert_eq!(far.recv_from(Filter::ANY_TAG.peer(near_id), &mut []).unwrap().tag, tag);
        }
    }
}

/// Longer than the timers that would wake a runner anyway.
const ASLEEP: Duration = Duration::from_millis(300);

#[test]
fn a_receive_from_the_endpoint_itself_wakes_its_sender() {
    let endpoint = SharedEndpoint::new(Config::new().reserve_per_peer(4096).open().unwrap());
    let (peer, endpoint) = (endpoint.with(Endpoint::loopback).unwrap(), endpoint.within(PATIENCE));
    let start = Instant::now();
    thread::scope(|scope| {
        scope.spawn(|| (0..300u32).for_each(|number| endpoint.send_value(peer, &number).unwrap()));
        thread::sleep(ASLEEP);
        (0..300u32)
            .for_each(|number| assert_eq!(endpoint.recv_value::<u32>(peer).unwrap().0, number));
    });
    assert!(start.elapsed() < PATIENCE / 2, "only its timeout has woken the sender");
}

#[test]
fn a_burst_that_is_taken_before_its_ring_leaves_the_runner_within_reach() {
    let [(mut server, sender), (mut client, peer)] = pair(&Config::new());
    while server.try_event().is_some() {}
    let server = SharedEndpoint::new(server).within(PATIENCE);
    thread::scope(|scope| {
        let last = scope.spawn(|| server.recv_from(Filter::tag(1), &mut []).map(drop));
        thread::sleep(ASLEEP);
        client.cork(peer);
        (0..40).for_each(|_| client.send(peer, &[]).unwrap());
        (0..40).for_each(|_| _ = server.recv_from(sender, &mut []).unwrap());
        client.uncork(peer);
        client.send(peer.tag(1), &[]).unwrap();
        let start = Instant::now();
        assert!(last.join().unwrap().is_ok() && start.elapsed() < PATIENCE / 2);
    });
}

#[test]
fn a_message_that_is_being_fetched_does_not_pass_an_earlier_one() {
    let [(server, _), (mut client, peer)] = pair(&Config::new().peer_copy(false));
    let server = SharedEndpoint::new(server);
    for (tag, len) in [(1, 8), (2, 100_000), (3, 100_000)] {
        client.post_send(peer.tag(tag), noise(0, len)).unwrap();
    }
    for tag in [3, 2] {
        let early = server.within(Duration::from_millis(20)).recv_vec(Filter::tag(tag), 1 << 20);
        assert_eq!(early.unwrap_err(), Error::TimedOut);
    }
    thread::scope(|scope| {
        scope.spawn(|| client.within(PATIENCE).flush(peer).unwrap());
        let next = || server.within(PATIENCE).recv_vec(Filter::ANY_TAG, 1 << 20).unwrap().1.tag;
        assert_eq!([next(), next(), next()], [1, 2, 3]);
    });
}
