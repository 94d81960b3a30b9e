//! Two carried links on the two ends of an RPMsg channel, in one thread.

use std::cell::RefCell;
use std::collections::VecDeque;

use fastrand::Rng;
use transom_bare::memory::Coherent;
use transom_bare::rpmsg::{Channel, Role, Space};
use transom_bare::{Geometry, Polling};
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
