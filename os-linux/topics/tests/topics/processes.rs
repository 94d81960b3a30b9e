//! Processes that are slow, stopped and killed.

#![allow(unsafe_code)]

use std::time::Duration;

use transom_topics::{Error, Service, Topic, inspect};

use crate::camera;
use crate::support::*;

/// Returns when the test has ended, or has been killed.
fn idle() {
    let _ = std::io::stdin().read_line(&mut String::new());
}

#[test]
#[ignore = "the other tests start it"]
fn actor() {
    let Ok(role) = std::env::var("ROLE") else { return };
    let (role, name) = role.split_once(' ').unwrap();
    std::thread::spawn(|| {
        idle();
        std::process::exit(0)
    });
    let topic = Topic::new(name).depth(2);
    match role {
        "camera" => camera::camera(name).unwrap(),
        "fast" => camera::consumer(name, Duration::ZERO).unwrap(),
        "slow" => camera::consumer(name, Duration::from_millis(100)).unwrap(),
        "newest" | "lossless" => {
            let mut subscriber = topic.lossless(role == "lossless").subscriber().unwrap();
            println!("joined");
            let first = subscriber.recv().unwrap();
            println!("holding");
            if role == "lossless" {
                return idle();
            }
            loop {
                let sample = subscriber.recv().unwrap();
                println!("got {} {} {}", number_of(&sample), sample.dropped(), number_of(&first));
            }
        }
        "publisher" => {
            let mut publisher = topic.publisher().unwrap();
            publisher.publish(&numbered(std::process::id().into(), 5000)).unwrap();
            println!("published");
            idle();
        }
        "server" | "forking-server" => {
            let mut server = Service::new(name).server().unwrap();
            println!("serving");
            let first = server.recv().unwrap();
            let bytes = first.to_vec();
            first.reply(&bytes).unwrap();
            let _held = server.recv().unwrap();
            // SAFETY: the child makes only system calls.
            unsafe {
                if role == "forking-server" && libc::fork() == 0 {
                    libc::read(0, [0u8].as_mut_ptr().cast(), 1);
                    libc::_exit(0);
                }
            }
            println!("holding");
            idle();
        }
        "starved" => crate::limits::starve(name),
        _ => panic!("{role} is no role"),
    }
}

/// The next frame's number, and how many were dropped before it.
fn frame(consumer: &mut Actor) -> (u64, u64) {
    let line = consumer.says("frame ");
    let (number, dropped) = line.split_once(" whole true dropped ").expect(&line);
    (number.parse().unwrap(), dropped.parse().unwrap())
}

/// Checks that each frame is whole or counted. Returns the last, and how many were dropped.
fn frames(consumer: &mut Actor, count: usize) -> (u64, u64) {
    (0..count).fold((frame(consumer).0, 0), |(last, all), _| {
        let (number, dropped) = frame(consumer);
        assert_eq!(number, last + 1 + dropped);
        (number, all + dropped)
    })
}

#[test]
fn the_camera_serves_a_slow_a_late_and_a_restarted_consumer() {
    let name = name();
    let [mut slow, mut doomed] = ["slow", "fast"].map(|role| Actor::start(role, &name));
    let camera = Actor::start("camera", &name);
    let (seen, _) = frames(&mut doomed, 10);
    drop(doomed);
    let [mut late, mut restarted] = [(); 2].map(|()| Actor::start("fast", &name));
    assert!(frame(&mut late).0 > seen && frame(&mut restarted).0 > seen);
    frames(&mut late, 20);
    frames(&mut restarted, 20);
    until(|| frames(&mut slow, 3).1 > 0);

    // Each of three holds one frame at most, and a few more are in the ring or being written.
    let status = inspect::topic(&name, PATIENCE).unwrap().unwrap().publishers.remove(0);
    assert_eq!((status.pid, status.stalls), (Some(camera.pid()), 0));
    assert!(status.memory < 200 << 20, "{status:?}");

    drop(camera);
    let _successor = Actor::start("camera", &name);
    // Only its first frame from the successor has all earlier ones as dropped.
    until(|| matches!(frame(&mut late), (number, dropped) if number == dropped));
    frames(&mut late, 3);
}

#[test]
fn a_stopped_subscriber_delays_nobody_and_goes_on_with_the_newest() {
    let name = name();
    let topic = Topic::new(&name);
    let mut publisher = topic.publisher().unwrap();
    let mut stopped = Actor::start("newest", &name);
    stopped.says("joined");
    publisher.publish(&numbered(0, 5000)).unwrap();
    stopped.says("holding");
    stopped.stop();
    let mut healthy = topic.depth(1).subscriber().unwrap();
    for number in 1..=5000 {
        publisher.ready(Duration::ZERO).unwrap();
        publisher.publish(&numbered(number, 5000 + number as usize * 10)).unwrap();
        assert_eq!(drain(&mut healthy), [number]);
    }
    let status = inspect::topic(&name, PATIENCE).unwrap().unwrap().publishers.remove(0);
    let row = status.subscribers.iter().find(|it| it.pid == Some(stopped.pid())).unwrap();
    assert_eq!((row.held, row.waiting, row.dropped), (1, 2, 4998));
    stopped.resume();
    assert_eq!([stopped.says("got "), stopped.says("got ")], ["4999 4998 0", "5000 0 0"]);
}

#[test]
fn a_killed_lossless_subscriber_frees_its_publisher() {
    let name = name();
    let mut subscriber = Actor::start("lossless", &name);
    subscriber.says("joined");
    let mut publisher = Topic::new(&name).publisher().unwrap();
    publisher.publish(&numbered(0, 5000)).unwrap();
    subscriber.says("holding");
    while publisher.ready(Duration::ZERO).is_ok() {
        publisher.publish(&numbered(1, 5000)).unwrap();
    }
    subscriber.kill();
    publisher.ready(PATIENCE).unwrap();
    assert_eq!(publisher.subscribers(), 0);
}

#[test]
fn what_a_killed_publisher_has_left_arrives_and_a_stopped_one_is_joined_later() {
    let name = name();
    let topic = Topic::new(&name);
    let mut subscriber = topic.subscriber().unwrap();
    let mut pids = Vec::new();
    for _ in 0..3 {
        let mut publisher = Actor::start("publisher", &name);
        publisher.says("published");
        pids.push(u64::from(publisher.pid()));
    }
    assert_eq!((drain(&mut subscriber), subscriber.publishers()), (pids, 0));

    let mut stopped = Actor::start("publisher", &name);
    stopped.says("published");
    stopped.stop();
    let status = inspect::topic(&name, Duration::from_millis(10)).unwrap().unwrap();
    assert_eq!((status.silent, status.subscriber_count), (vec![Some(stopped.pid())], 1));
    let mut late = topic.subscriber().unwrap();
    assert_eq!(late.publishers(), 0);
    stopped.resume();
    until(|| late.publishers() == 1);
    drop((stopped, late, subscriber));
    until(|| inspect::topic(&name, PATIENCE).unwrap().is_none());
}

#[test]
fn a_servers_death_fails_open_calls_and_the_next_call_reconnects() {
    let name = name();
    let mut client = Service::new(&name).client().unwrap();
    // The last one's child keeps its sockets open.
    for role in ["server", "server", "forking-server"] {
        let mut server = Actor::start(role, &name);
        assert_eq!(number_of(&client.call(&numbered(1, 5000), PATIENCE).unwrap()), 1);
        let ids = [(); 2].map(|()| client.start(b"in vain", Duration::MAX).unwrap());
        server.says("holding");
        server.kill();
        assert!(ids.iter().all(|&id| matches!(client.wait(id), Err(Error::ServerGone))));
        assert!(matches!(client.call(b"", Duration::from_millis(30)), Err(Error::Absent(_))));
    }
}
