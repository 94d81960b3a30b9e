//! Many peers, many messages and few cores.

use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};
use transom_linux::{Config, End, Endpoint, Error, Event, SetupError};
use transom_tests::payload::SIZES;
use transom_tests::usage::Usage;

use crate::support::{
    Actor, BRIEFLY, Echo, PATIENCE, connected, echo, echo_all, event, eventually, link, name,
};

#[test]
#[ignore = "needs 6,200 descriptors; tests/run has it"]
fn one_endpoint_serves_1024_peers_at_64_kib_a_link() {
    const PEERS: u64 = 1024;
    let most = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    let (name, files) = (name(), format!("files={}", most.min(6200)));
    let server = Echo::start(&name, &[&files]);
    let before = Usage::of(server.child.id());
    let crowd = Actor::spawn("crowd", &name, &[&files, &format!("room={PEERS}")]).after("served");
    let (near, far) = (Usage::of(server.child.id()), Usage::of(crowd.child.id()));
    assert_eq!(near.descriptors, before.descriptors + 2 * PEERS as usize);
    // The crowd's private memory is mostly its endpoints', so the server's stands for both ends.
    let (regions, private) =
        ((near.shared + far.shared) / PEERS, (near.private - before.private) / PEERS);
    println!("a link takes {regions} bytes of regions, and {private} more at each end");
    assert!(regions > 0 && regions + 2 * private <= 64 << 10);

    let extra = Endpoint::new().unwrap().within(PATIENCE).connect(&name);
    assert!(matches!(extra, Err(SetupError::PeerIsFull(Some(1024)))), "{extra:?}");
    drop(crowd);
    eventually(|| Usage::of(server.child.id()).descriptors == before.descriptors);
    assert_eq!(Usage::of(server.child.id()).mappings, before.mappings);
    let (mut client, peer) = connected(&name);
    echo_all(&mut client, peer);
}

/// A crowd with the default tables would fill a 32-bit address space.
fn small() -> Endpoint {
    Config::new().max_peers(1).max_operations(64).max_keys(0).reserve(1 << 20).open().unwrap()
}

/// Idle peers are no longer polled, and must still be heard at once by a server that sleeps, that
/// polls, or that another peer keeps busy.
#[test]
fn a_peer_that_has_been_idle_in_a_crowd_is_heard() {
    for options in [&["sleep"][..], &[], &["poll"]] {
        let name = name();
        let _server = Actor::bound("watch", &name, options);
        let mut crowd = [(); 20].map(|()| {
            let mut client = small();
            let peer = client.within(PATIENCE).connect(&name).unwrap();
            (client, peer)
        });
        for (number, (client, peer)) in crowd.iter_mut().enumerate() {
            // After a run of messages the server says that it polls, and must take that back.
            (0..number * 2).for_each(|_| echo(client, *peer, 8));
        }
        let ((busy, other), idle) = crowd.split_first_mut().unwrap();
        for (number, (client, peer)) in idle.iter_mut().enumerate() {
            if number % 5 == 0 {
                std::thread::sleep(2 * BRIEFLY);
                (0..3).for_each(|_| (echo(busy, *other, 8), std::thread::sleep(BRIEFLY / 2)).0);
            }
            echo(client, *peer, SIZES[number % SIZES.len()]);
        }
    }
}

#[test]
fn idle_peers_in_a_crowd_are_listed_sent_to_and_missed() {
    let name = name();
    let mut server = Endpoint::bind(&name).unwrap();
    let mut crowd = [(); 12].map(|()| {
        let mut client = small();
        let (peer, id) = link(&mut client, &mut server, &name);
        (client, peer, id)
    });
    for (left, (client, peer, id)) in crowd.iter_mut().enumerate().rev() {
        (0..3).for_each(|_| assert!(server.within(BRIEFLY / 2).next_event().is_err()));
        assert_eq!(server.peers().count(), left + 1);
        if left % 3 == 0 {
            client.send(*peer, b"named").unwrap();
            assert_eq!(server.try_recv(*id, &mut [0; 8]).unwrap().len, 5);
        } else if left % 3 == 1 {
            let send = server.post_send(*id, vec![1; 1 << 20]).unwrap();
            client.within(PATIENCE).recv(&mut vec![0; 1 << 20]).unwrap();
            server.within(PATIENCE).wait(send).unwrap().result.unwrap();
        }
        client.close().unwrap();
        assert!(matches!(event(&mut server), Event::Left(gone, End::Closed) if gone == *id));
    }
}

/// Floods an echo, which never receives a tagged message. Returns how many it took, and its
/// private memory before and after.
fn flood(options: &[&str]) -> (u64, [u64; 2]) {
    let name = name();
    let server = Echo::start(&name, options);
    let ((mut flooder, peer), (mut quiet, spared)) = (connected(&name), connected(&name));
    let memory = || Usage::of(server.child.id()).private;
    let (before, mut sent, mut refusals) = (memory(), 0, 0);
    while refusals < 20 {
        match flooder.try_send(peer.tag(sent), &[7; 8]) {
            Ok(()) => (sent, refusals) = (sent + 1, 0),
            // Once the echo has answered, it has had its chance to grant more.
            Err(Error::WouldBlock) => (echo(&mut quiet, spared, 8), refusals += 1).1,
            Err(error) => panic!("{error}"),
        }
    }
    let full = memory();
    (0..1000).for_each(|_| _ = flooder.post_send(peer.tag(0), vec![7; 8]).unwrap());
    (0..100).for_each(|_| _ = (flooder.progress(), echo(&mut quiet, spared, 8)));
    assert!(memory() < full + (64 << 10), "it goes on growing");
    echo_all(&mut quiet, spared);
    flooder.disconnect(peer);
    (sent, [before, full])
}

#[test]
fn a_flood_levels_off_at_the_reserve_which_costs_nothing_until_then() {
    let (few, [least, small]) = flood(&["reserve=1000000"]);
    let (many, [unused, full]) = flood(&[]);
    println!("{few} and {many} messages took {} and {} bytes", small - least, full - unused);
    assert!(few > 1000 && many >= 100_000);
    assert!(unused < least + (256 << 10), "{unused} bytes, and {least} with a small reserve");
    assert!(small - least < 1_500_000 && full - unused < (64 << 20) * 3 / 2);
}

/// Counts the threads' own time, which other load on the machine does not add to. A peer that
/// spun until the scheduler took it away would use a millisecond or more for each hop.
#[test]
fn five_peers_on_one_core_keep_a_useful_pace() {
    const LAPS: u32 = 1000;
    let (names, mut core) = ([(); 5].map(|()| name()), CpuSet::new());
    core.set(sched_getcpu());
    let run = |index: usize| {
        sched_setaffinity(None, &core).unwrap();
        let mut endpoint = Endpoint::bind(&names[index]).unwrap();
        let next = endpoint.within(PATIENCE).connect(&names[(index + 1) % names.len()]).unwrap();
        for lap in 0..=LAPS {
            if index != 0 || lap != 0 {
                endpoint.within(PATIENCE).recv(&mut [0; 8]).unwrap();
            }
            endpoint.send(next, b"token").unwrap();
        }
        if index == 0 {
            endpoint.within(PATIENCE).recv(&mut [0; 8]).unwrap();
        }
        Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap()
    };
    let used: Duration = std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3, 4].map(|index| scope.spawn(move || run(index)));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    let hop = used / (5 * LAPS);
    println!("{hop:?} a hop");
    assert!(hop < Duration::from_micros(300));
}
