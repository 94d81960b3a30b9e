//! Two carried links on the two ends of an RPMsg channel, in one thread.

use std::cell::RefCell;
use std::collections::VecDeque;

use fastrand::Rng;
use transom_bare::lock::Cores;
use transom_bare::memory::Coherent;
use transom_bare::rpmsg::{Channel, Role, Space, Stack};
use transom_bare::{Filter, Geometry, Polling, Step};
use transom_core::bridge::rpmsg::STANDING_BY;

use crate::support::*;

const BUFFERS: usize = 4;

type Ring = RefCell<VecDeque<Vec<u8>>>;

/// What a frame's last packet has no room for must not wait for a wake-up that may never come.
#[test]
fn a_channel_that_may_sleep_has_nothing_left_to_send() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let rings: &[Ring; 2] = leak(Default::default());
        let channels = rings.each_ref().map(|ring| {
            Channel::new(move |_, message: &[u8]| {
                let has_room = ring.borrow().len() < BUFFERS;
                ring.borrow_mut().extend(has_room.then(|| message.to_vec()));
                has_room
            })
        });
        let geometry = Geometry { buffer_size: 64 * (8 + seed as u32), ..LARGE };
        let mut links = [0, 1].map(|side| {
            let (space, role) = (leak(Space::<16384>::UNUSED), [Role::Alone, Role::Fallback][side]);
            let link = channels[side].carry::<4, _, _, _>(space, geometry, Coherent, Polling, role);
            link.plain().unwrap()
        });
        // No clock repeats the hello, so the side that answers must be ready for the first.
        for _ in 0..4 {
            assert!(done(links[1].steps().recv(&mut [])).is_none());
            channels[1].poll();
        }
        channels[0].receive(1, &STANDING_BY);
        let mut buffers = [[0; 12_000]; 2];
        for _ in 0..100 {
            let messages = [0, 1].map(|_| pattern(rng.u64(..), rng.usize(..12_000)));
            let (mut sent, mut received) = ([None; 2], [None; 2]);
            until(|| {
                let side = rng.usize(..2);
                let (link, channel) = (&mut links[side], &channels[side]);
                match rng.u8(..4) {
                    0 if sent[side].is_none() => {
                        sent[side] = done(link.steps().send(&messages[side]));
                    }
                    1 if received[side].is_none() => {
                        received[side] = done(link.steps().recv(&mut buffers[side]));
                    }
                    2 => rings[1 - side].take().iter().for_each(|it| channel.receive(1, it)),
                    _ if channel.poll() => {
                        let before = rings[side].borrow().len();
                        channel.poll();
                        assert_eq!(rings[side].borrow().len(), before, "seed {seed}");
                    }
                    _ => {}
                }
                (!sent.contains(&None) && !received.contains(&None)).then_some(())
            });
            for (side, message) in messages.iter().enumerate() {
                assert_eq!(sent[side], Some(Ok(())));
                assert_eq!(received[1 - side], Some(Ok(message.len())));
                assert!(buffers[1 - side].starts_with(message));
            }
        }
    }
}

/// Passes its packets on only with an interrupt, and notes how many each brings.
struct Lazy {
    queued: Vec<Vec<u8>>,
    ring: &'static Ring,
    bursts: &'static RefCell<Vec<usize>>,
}

impl Stack for Lazy {
    fn send(&mut self, _: u32, _: &[u8]) -> bool {
        unreachable!("only rings are sent alone")
    }

    fn queue(&mut self, _: u32, message: &[u8]) -> bool {
        self.queued.push(message.to_vec());
        true
    }

    fn flush(&mut self) {
        self.bursts.borrow_mut().extend(Some(self.queued.len()).filter(|&count| count != 0));
        self.ring.borrow_mut().extend(self.queued.drain(..));
    }
}

#[test]
fn the_frames_of_a_long_message_share_interrupts_and_its_last_packet_has_one_at_once() {
    let rings: &[Ring; 2] = leak(Default::default());
    let bursts: &[RefCell<Vec<usize>>; 2] = leak(Default::default());
    let channels = [0, 1]
        .map(|it| Channel::new(Lazy { queued: vec![], ring: &rings[it], bursts: &bursts[it] }));
    let geometry =
        Geometry { line: 8, slot_size: 64, slot_count: 4, buffer_size: 1024, buffer_count: 2 };
    let mut links = [0, 1].map(|side| {
        let (space, role) = (leak(Space::<131_072>::UNUSED), [Role::Alone, Role::Fallback][side]);
        channels[side]
            .carry::<2, _, _, _>(space, geometry, Coherent, Polling, role)
            .plain()
            .unwrap()
    });
    let deliver =
        |to: usize| rings[1 - to].take().iter().for_each(|it| channels[to].receive(1, it));
    for round in 0..20 {
        (round == 4).then(|| channels[0].receive(1, &STANDING_BY));
        for side in 0..2 {
            deliver(side);
            links[side].steps().join().unwrap();
            channels[side].poll();
        }
    }
    bursts[0].take();
    let (message, mut buffer) = (pattern(1, 40_000), vec![0; 40_000]);
    assert!(done(links[0].steps().send(&message)).is_none());
    until(|| (links[0].steps().send(&message) == Step::Wait).then_some(()));
    let bursts = bursts[0].take();
    assert!(bursts.len() == 3 && bursts[..2].iter().all(|it| (32..35).contains(it)), "{bursts:?}");
    deliver(1);
    assert_eq!(until(|| done(links[1].steps().recv(&mut buffer))), Ok(message.len()));
    assert!(buffer == message);
}

/// A stack that only moves when it is polled.
struct Polled {
    out: &'static Ring,
    incoming: &'static Ring,
}

impl Stack for Polled {
    fn send(&mut self, _: u32, message: &[u8]) -> bool {
        self.out.borrow_mut().push_back(message.to_vec());
        true
    }

    fn receive(&mut self, deliver: &mut dyn FnMut(u32, &[u8])) -> bool {
        self.incoming.borrow_mut().pop_front().map(|it| deliver(1, &it)).is_some()
    }
}

#[test]
fn a_call_that_never_sleeps_drives_the_channel_too() {
    let rings: &[Ring; 2] = leak(Default::default());
    let channels: &[_; 2] =
        leak([0, 1].map(|it| Channel::new(Polled { out: &rings[it], incoming: &rings[1 - it] })));
    let [near, far] = [0, 1].map(|side| {
        let (space, role) = (leak(Space::<16384>::UNUSED), [Role::Alone, Role::Fallback][side]);
        channels[side].carry::<4, _, _, _>(space, LARGE, Coherent, Polling, role)
    });
    let (near, mut far) = (endpoint::<_, _, _, Cores>(near), far.plain().unwrap());
    for _ in 0..4 {
        far.steps().join().unwrap();
        channels[1].poll();
    }
    rings[1].borrow_mut().push_back(STANDING_BY.into());
    let (mut turns, mut sent) = (0, None);
    let far_side = || {
        sent = sent.or_else(|| done(far.steps().send(b"hello")));
        channels[1].poll();
        turns += 1;
        turns > 1000
    };
    assert_eq!(near.recv_until(Filter::UNTAGGED, &mut [0; 8], far_side).map(|it| it.len), Ok(5));
}
