//! Other users, full topics, and a lack of descriptors.

use std::fs::File;
use std::thread;

use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};
use rustix::thread::{Uid, set_thread_uid};
use transom_topics::{Error, Service, Topic};

use crate::support::*;

fn as_user<T: Send>(uid: u32, work: impl FnOnce() -> T + Send) -> T {
    let work = || {
        set_thread_uid(Uid::from_raw(uid)).unwrap();
        work()
    };
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

#[test]
fn each_side_must_admit_the_other_user() {
    if !geteuid().is_root() {
        return eprintln!("left out: only root can act as other users");
    }
    let name = name();
    let (topic, service) = (Topic::new(&name), Service::new(&name));
    let mut publisher = topic.clone().allow_user(4001).publisher().unwrap();
    let trusting = topic.clone().allow_user(0);
    let refusal = |uid, topic: &Topic| as_user(uid, || topic.subscriber().unwrap_err().to_string());
    assert_eq!(refusal(4001, &topic), "the peer runs as user 0, who is not allowed");
    assert_eq!(refusal(4002, &trusting), "the peer does not allow this user");
    let mut guest = as_user(4001, || trusting.subscriber().unwrap());
    publisher.publish(&numbered(1, 5000)).unwrap();
    assert_eq!((drain(&mut guest), publisher.subscribers()), (vec![1], 1));

    let mut server = service.server().unwrap();
    let mut client = service.allow_user(0).client().unwrap();
    let id = as_user(4002, || client.start(b"secret", PATIENCE).unwrap());
    assert!(matches!(server.try_recv(), Err(Error::WouldBlock)));
    assert_eq!(client.wait(id).unwrap_err().to_string(), "the peer does not allow this user");
}

/// Runs in a process of its own, since it uses up all descriptors.
pub fn starve(name: &str) {
    let limit = getrlimit(Resource::Nofile);
    let set_limit = |current| setrlimit(Resource::Nofile, Rlimit { current, ..limit }).unwrap();
    set_limit(limit.maximum);
    let topic = Topic::new(name);
    let crowd: Vec<_> = (0..256).map(|_| topic.subscriber().unwrap()).collect();
    let full = topic.subscriber().unwrap_err().to_string();
    assert_eq!(full, "the limit of 256 subscribers is reached");
    drop(crowd);

    let (mut publisher, mut subscriber) = (topic.publisher().unwrap(), topic.subscriber().unwrap());
    publisher.publish(&numbered(1, 5000)).unwrap();
    set_limit(Some(64));
    let hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    for error in [subscriber.recv().unwrap_err(), publisher.loan(1 << 20).unwrap_err()] {
        assert!(error.to_string().contains("Too many open files"), "{error}");
    }
    drop(hoard);
    publisher.publish(&numbered(2, 1 << 20)).unwrap();
    let samples = std::iter::repeat_with(|| subscriber.recv_timeout(PATIENCE)).take(4);
    assert!(samples.flatten().take(2).map(|it| number_of(&it)).eq([1, 2]));
    println!("survived");
}

#[test]
fn a_full_topic_and_a_lack_of_descriptors_are_named_and_lose_nothing() {
    Actor::start("starved", &name()).says("survived");
}
