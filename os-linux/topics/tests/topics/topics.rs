//! Publish and subscribe within one process.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::Duration;

use transom_topics::{Error, MAX_LEN, Publisher, Topic, Type, Waiting, inspect};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::support::*;

fn publish(publisher: &mut Publisher, numbers: std::ops::Range<u64>, len: usize) {
    numbers.for_each(|number| publisher.publish(&numbered(number, len)).unwrap());
}

fn status(name: &str) -> inspect::Publisher {
    inspect::topic(name, PATIENCE).unwrap().unwrap().publishers.remove(0)
}

#[test]
fn samples_of_any_length_reach_each_subscriber_whoever_starts_first() {
    let topic = Topic::new(&name()).header::<[u8; 3]>();
    let mut early = topic.subscriber().unwrap();
    let mut publisher = topic.publisher().unwrap();
    let mut late = topic.subscriber().unwrap();
    for len in (0..200).chain([4031, 4032, 4033, 70_000, 6 << 20]) {
        let bytes: Vec<u8> = (0..len.min(9000)).map(|at| (at + len) as u8).collect();
        let mut loan = publisher.loan(len + 5).unwrap();
        assert_eq!(*loan.header_mut(), [0; 3]);
        *loan.header_mut() = [1, 2, len as u8];
        loan[len - bytes.len()..len].copy_from_slice(&bytes);
        loan.truncate(len);
        loan.publish();
        for subscriber in [&mut early, &mut late] {
            let sample = subscriber.try_recv().unwrap();
            assert_eq!((sample.len(), sample.header()), (len, [1, 2, len as u8]));
            assert!(sample.to_vec().ends_with(&bytes) && sample.as_ptr().addr().get() % 16 == 0);
            assert!(sample.read::<u8>(len).is_none());
        }
    }
    assert!(matches!(early.recv_timeout(Duration::from_millis(1)), Err(Error::TimedOut)));
}

#[test]
fn the_newest_are_there_though_the_publisher_has_made_no_call_since() {
    for (len, count) in LENGTHS.into_iter().flat_map(|len| [(len, 4), (len, 5000)]) {
        let topic = Topic::new(&name());
        let mut publisher = topic.publisher().unwrap();
        let [mut one, mut three] = [1, 3].map(|it| topic.clone().depth(it).subscriber().unwrap());
        publish(&mut publisher, 0..count, len);
        let sample = one.try_recv().unwrap();
        assert_eq!([number_of(&sample), sample.dropped(), sample.sequence()], [count - 1; 3]);
        assert_eq!(drain(&mut three), [count - 3, count - 2, count - 1]);
        assert_eq!((three.dropped(), drain(&mut one).len()), (count - 3, 0));
    }
}

#[test]
fn no_sample_changes_while_it_is_held() {
    let topic = Topic::new(&name()).depth(1).max_held(4);
    let (mut publisher, mut subscriber) = (topic.publisher().unwrap(), topic.subscriber().unwrap());
    let mut held = Vec::new();
    for round in 0..10 {
        publish(&mut publisher, round * 100..round * 100 + 100, 5000);
        held.push(subscriber.try_recv().unwrap());
    }
    // Beyond the limit they are copies, and a release makes room again.
    assert_eq!(held.iter().filter(|sample| sample.file().is_some()).count(), 4);
    let second = held.remove(1);
    thread::spawn(|| drop(second)).join().unwrap();
    publish(&mut publisher, 1000..1100, 5000);
    held.push(subscriber.try_recv().unwrap());
    let (file, offset) = held[9].file().unwrap();
    let mut bytes = vec![0; 5000];
    File::from(file.try_clone_to_owned().unwrap()).read_exact_at(&mut bytes, offset).unwrap();
    assert_eq!(bytes, numbered(1099, 5000));

    drop(subscriber);
    assert_eq!(publisher.subscribers(), 0);
    thread::sleep(Duration::from_millis(20));
    publish(&mut publisher, 2000..3000, 5000);
    drop(publisher);
    let numbers: Vec<_> = held.iter().map(number_of).collect();
    assert_eq!(numbers, [99, 299, 399, 499, 599, 699, 799, 899, 999, 1099]);
}

#[test]
fn a_link_ends_with_the_later_of_a_subscriber_and_its_last_sample() {
    let name = name();
    let topic = Topic::new(&name);
    let mut publisher = topic.publisher().unwrap();
    for _ in 0..50 {
        let mut subscriber = topic.subscriber().unwrap();
        publish(&mut publisher, 0..3, 5000);
        let [first, second, third] = [(); 3].map(|()| subscriber.try_recv().unwrap());
        drop(first);
        let racer = thread::spawn(|| drop(second));
        drop(subscriber);
        racer.join().unwrap();
        assert_eq!(status(&name).subscribers.iter().map(|it| it.held).collect::<Vec<_>>(), [1]);
        drop(third);
        until(|| status(&name).subscribers.is_empty());
    }
}

#[test]
fn a_publisher_waits_for_a_lossless_subscriber_until_that_takes_or_leaves() {
    for len in LENGTHS {
        let name = name();
        let topic = Topic::new(&name).depth(3).lossless(true);
        let (mut publisher, mut subscriber) =
            (topic.publisher().unwrap(), topic.subscriber().unwrap());
        publish(&mut publisher, 0..3, len);
        assert!(matches!(publisher.ready(Duration::ZERO), Err(Error::WouldBlock)));
        assert!(matches!(publisher.ready(Duration::from_millis(2)), Err(Error::TimedOut)));
        let status = status(&name);
        assert_eq!((status.stalls, status.subscribers[0].waiting), (1, 3));
        assert!(status.stalled_for.unwrap() >= Duration::from_millis(2));

        assert!(publisher.arm());
        let first = subscriber.try_recv().unwrap();
        await_readable(&publisher);
        publisher.ready(Duration::ZERO).unwrap();
        publish(&mut publisher, 3..4, len);
        drop(subscriber);
        publish(&mut publisher, 4..5000, len);
        assert_eq!(number_of(&first), 0);
    }
}

#[test]
fn a_publisher_that_never_waits_drops_for_the_lossless_too() {
    let topic = Topic::new(&name()).depth(2).lossless(true).never_wait(true);
    let (mut subscriber, mut publisher) = (topic.subscriber().unwrap(), topic.publisher().unwrap());
    publish(&mut publisher, 0..3000, 8);
    assert_eq!(drain(&mut subscriber), [2998, 2999]);
}

#[test]
fn threads_that_race_lose_only_what_they_are_told_of() {
    const COUNT: u64 = 10_000;
    for waiting in [Waiting::Sleep, Waiting::SpinThenSleep(Duration::from_micros(20))] {
        let topic = Topic::new(&name()).waiting(waiting).max_depth(32);
        let readers = [(1, false), (5, false), (32, true)].map(|(depth, lossless)| {
            let mut subscriber =
                topic.clone().depth(depth).lossless(lossless).subscriber().unwrap();
            thread::spawn(move || {
                let (mut next, mut held) = (0, None);
                while next < COUNT {
                    let sample = subscriber.recv_timeout(PATIENCE).unwrap();
                    assert_eq!(number_of(&sample), next + sample.dropped());
                    assert!(!lossless || sample.dropped() == 0);
                    next = sample.sequence() + 1;
                    if let Some(old) = held.replace(sample) {
                        assert_eq!(number_of(&old), old.sequence());
                    }
                }
            })
        });
        let (mut publisher, mut random) = (topic.publisher().unwrap(), fastrand::Rng::with_seed(1));
        for number in 0..COUNT {
            publisher.publish(&numbered(number, random.usize(8..300))).unwrap();
        }
        readers.into_iter().for_each(|reader| reader.join().unwrap());
    }
}

#[test]
fn a_late_joiner_gets_the_last_few_from_a_publisher_that_makes_no_call() {
    for len in LENGTHS {
        let topic = Topic::new(&name());
        let mut publisher = topic.clone().history(3).publisher().unwrap();
        publish(&mut publisher, 0..5000, len);
        let join = |history| topic.clone().depth(1).history(history).subscriber().unwrap();
        assert_eq!(drain(&mut join(0)), []);
        assert_eq!(drain(&mut join(2)), [4998, 4999]);
        assert_eq!(drain(&mut join(9)), [4997, 4998, 4999]);
    }
}

#[test]
fn publishers_take_turns_and_those_that_have_gone_come_first() {
    let topic = Topic::new(&name()).lossless(true);
    let mut subscriber = topic.subscriber().unwrap();
    publish(&mut topic.publisher().unwrap(), 0..3, 5000);
    publish(&mut topic.publisher().unwrap(), 3..5, 8);
    let [mut left, mut right] = [(); 2].map(|()| topic.publisher().unwrap());
    publish(&mut left, 10..12, 8);
    publish(&mut right, 20..22, 8);
    let all = drain(&mut subscriber);
    assert_eq!(all[..5], [0, 1, 2, 3, 4]);
    assert!(matches!(all[5..], [10, 20, 11, 21] | [20, 10, 21, 11]), "{all:?}");
    assert_eq!(subscriber.publishers(), 2);
}

#[test]
fn a_subscriber_that_always_finds_a_sample_still_notices_a_further_publisher() {
    for waits in [false, true] {
        let topic = Topic::new(&name());
        let (mut busy, mut subscriber) = (topic.publisher().unwrap(), topic.subscriber().unwrap());
        let mut next = || {
            busy.publish(&numbered(0, 8)).unwrap();
            number_of(&if waits { subscriber.recv() } else { subscriber.try_recv() }.unwrap())
        };
        (0..50_000).for_each(|_| assert_eq!(next(), 0));
        let mut further = topic.publisher().unwrap();
        further.publish(&numbered(1, 8)).unwrap();
        std::thread::sleep(Duration::from_millis(30));
        // The turn may be the busy one's first.
        assert!((0..33).any(|_| next() == 1));
    }
}

#[test]
fn sides_that_join_at_once_are_linked_once() {
    for _ in 0..30 {
        let topic = Topic::new(&name());
        let (mut publisher, mut subscriber) = thread::scope(|scope| {
            let publisher = scope.spawn(|| topic.publisher().unwrap());
            let subscriber = topic.subscriber().unwrap();
            (publisher.join().unwrap(), subscriber)
        });
        publish(&mut publisher, 0..2, 8);
        drop(publisher);
        assert_eq!(drain(&mut subscriber), [0, 1]);
    }
}

#[derive(Debug, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Pose([f64; 20]);

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Twist([f64; 20]);

#[test]
fn another_type_is_refused_with_both_names() {
    let bytes = Topic::new(&name());
    let (poses, twists) = (bytes.clone().payload::<Pose>(), bytes.clone().payload::<Twist>());
    let mut wrong = twists.subscriber().unwrap();
    let mut publisher = poses.publisher().unwrap();
    let text =
        r#"the type of the payload is "Twist" (160 B) here, but "Pose" (160 B) on the other side"#;
    assert_eq!(wrong.try_recv().unwrap_err().to_string(), text);
    assert!(matches!(wrong.try_recv(), Err(Error::WouldBlock)));
    assert_eq!(twists.subscriber().unwrap_err().to_string(), text);
    assert_eq!(twists.publisher().unwrap_err().to_string(), text);
    assert!(matches!(bytes.subscriber(), Err(Error::Mismatch { part: "payload", .. })));
    let error = poses.clone().header::<u32>().subscriber().unwrap_err();
    assert!(matches!(error, Error::Mismatch { part: "header", .. }));

    let mut renamed = twists.payload_type(Type::new("Pose", 160)).subscriber().unwrap();
    let (mut typed, mut any) =
        (poses.subscriber().unwrap(), bytes.any_type().subscriber().unwrap());
    let mut loan = publisher.loan().unwrap();
    *loan = Pose([1.5; 20]);
    loan.publish();
    assert_eq!(typed.try_recv().unwrap().get(), Pose([1.5; 20]));
    assert_eq!(renamed.try_recv().unwrap().get().0, [1.5; 20]);
    assert_eq!(any.try_recv().unwrap().to_vec(), [1.5f64; 20].as_bytes());
}

#[test]
fn memory_is_reused_and_a_backlog_is_bounded() {
    let name = name();
    let topic = Topic::new(&name).max_backlog(4 << 20);
    let mut publisher = topic.publisher().unwrap();
    let mut idle = topic.clone().depth(1000).subscriber().unwrap();
    publish(&mut publisher, 0..100, 1 << 20);
    assert!(status(&name).memory < 10 << 20);
    assert!(matches!(drain(&mut idle)[..], [.., 96, 97, 98, 99]) && idle.dropped() > 90);

    let _lossless = topic.depth(1000).lossless(true).subscriber().unwrap();
    publish(&mut publisher, 0..4, 1 << 20);
    assert!(matches!(publisher.ready(Duration::ZERO), Err(Error::WouldBlock)));
}

#[test]
fn a_loan_that_is_cut_counts_in_the_backlog_for_all_that_it_keeps() {
    let name = name();
    let topic = Topic::new(&name).max_backlog(4 << 20);
    let (mut publisher, _idle) =
        (topic.publisher().unwrap(), topic.depth(1000).subscriber().unwrap());
    for _ in 0..100 {
        let mut loan = publisher.loan(1 << 20).unwrap();
        loan.truncate(8);
        loan.publish();
    }
    assert!(status(&name).memory < 10 << 20);
}

#[test]
fn a_loan_that_is_not_published_is_never_seen_and_not_lost() {
    let name = name();
    let topic = Topic::new(&name);
    let (mut publisher, mut subscriber) = (topic.publisher().unwrap(), topic.subscriber().unwrap());
    for number in 0..100 {
        publisher.loan(1 << 20).unwrap()[..8].copy_from_slice(&numbered(number, 8));
    }
    assert!(drain(&mut subscriber).is_empty() && status(&name).memory < 3 << 20);
    let mut loan = publisher.pending().unwrap();
    loan.truncate(8);
    loan.publish();
    assert_eq!(drain(&mut subscriber), [99]);
    assert!(publisher.pending().is_none());
}

#[test]
fn the_descriptor_tells_of_a_publisher_and_of_a_sample() {
    let topic = Topic::new(&name());
    let mut subscriber = topic.subscriber().unwrap();
    assert!(subscriber.arm());
    let mut publisher = topic.publisher().unwrap();
    await_readable(&subscriber);
    for number in 0..200 {
        assert!(subscriber.arm());
        publish(&mut publisher, number..number + 1, 8 + number as usize * 500);
        await_readable(&subscriber);
        assert!(!subscriber.arm());
        assert_eq!(drain(&mut subscriber), [number]);
    }
}

#[test]
fn each_limit_is_refused_with_its_cause() {
    let topic = Topic::new(&name());
    let refusal = |topic: Topic| topic.publisher().and(topic.subscriber()).unwrap_err().to_string();
    assert_eq!(refusal(Topic::new("")), "the name is empty");
    assert!(refusal(Topic::new(&"x".repeat(65))).contains("the limit is 64"));
    assert!(refusal(Topic::new("a\nb")).contains(r"cannot contain '\n'"));
    assert_eq!(refusal(topic.clone().depth(0)), "depth is 0, but must be from 1 to 65536");
    assert_eq!(refusal(topic.clone().history(1025)), "history is 1025, but must be from 0 to 1024");
    assert_eq!(refusal(topic.clone().max_held(64)), "max_held is 64, but must be from 1 to 63");
    let resized = topic.clone().payload::<u32>().payload_type(Type::new("u32", 8));
    assert!(resized.publisher().unwrap_err().to_string().contains("size is 8"));

    for len in [MAX_LEN + 1, usize::MAX] {
        assert!(matches!(topic.publisher().unwrap().loan(len), Err(Error::TooLong(_))));
    }
    let mut fixed = topic.payload_type(Type::new("pair", 2)).publisher().unwrap();
    assert!(matches!(fixed.publish(b"odd"), Err(Error::WrongLength { len: 3, size: 2 })));
}
