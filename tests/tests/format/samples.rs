//! A whole region, and the packets that carry it over a bridge.

use std::sync::atomic::AtomicU32;

use transom_core::bridge::{Bridge, Config, Parsed, crc32};
use transom_core::layout::{Capabilities, Geometry};
use transom_core::link::{self, Link, Polled, PoolEntry, Sleep};
use transom_core::memory::{Coherent, Memory, Regions};
use transom_core::transfer::plain::{Plain, Step};

use crate::{bytes, digits, hex, sample};

const GEOMETRY: Geometry =
    Geometry { line: 8, slot_size: 64, slot_count: 4, buffer_size: 64, buffer_count: 2 };
const SIZE: usize = GEOMETRY.region_size() as usize;

type Words = [AtomicU32; SIZE / 4];

fn zeros() -> Words {
    [const { AtomicU32::new(0) }; _]
}

#[allow(unsafe_code)]
fn region_of(words: &Words) -> Coherent<'_> {
    // SAFETY: each test has one thread.
    unsafe { Coherent::new(words) }
}

fn regions<'a>(own: &'a Words, peer: &'a Words) -> Regions<Coherent<'a>> {
    Regions { own: region_of(own), peer: region_of(peer) }
}

fn dump(words: &Words) -> String {
    let mut bytes = [0; SIZE];
    region_of(words).read(0, &mut bytes);
    hex(&bytes)
}

fn settle<T>(mut call: impl FnMut() -> Step<T>) -> Step<T> {
    (0..100).map(|_| call()).find(|step| !matches!(step, Step::Again)).expect("it never settles")
}

#[test]
fn a_plain_link_writes_and_reads_this_region() {
    let (near, far) = (zeros(), zeros());
    let [mut sender, mut receiver] = [regions(&near, &far), regions(&far, &near)].map(|regions| {
        let capabilities = Capabilities::empty();
        let config = link::Config { geometry: GEOMETRY, capabilities, sleep: Sleep::Never };
        let port = Polled::<_, 2>::default();
        Plain::new(Link::new(regions, port, [PoolEntry::UNUSED; 2], config).unwrap())
    });
    assert!((0..10).any(|_| sender.join().unwrap() & receiver.join().unwrap()));
    let long: Vec<u8> = (0..100).collect();
    assert_eq!(sender.send(b"hello"), Step::Done(Ok(())));
    assert_eq!(settle(|| sender.send(&long)), Step::Wait);
    assert_eq!(dump(&near), digits(&sample("region.hex")));

    let mut buffer = [0; 100];
    for message in [b"hello", &long[..]] {
        assert_eq!(settle(|| receiver.recv(&mut buffer)), Step::Done(Ok(message.len())));
        assert_eq!(&buffer[..message.len()], message);
    }
}

#[test]
fn two_bridges_carry_that_region_in_these_packets() {
    let [region, mirror, empty, back] = [(); 4].map(|()| zeros());
    let frozen = bytes(&sample("region.hex"));
    region_of(&region).write(0, &frozen);
    region_of(&empty).write(0, &frozen[..GEOMETRY.slots_offset() as usize]);
    let config = Config { window: 1024, ack_delay: 1_000_000, ..Config::new(128) };
    let mut bridges = [
        Bridge::new(regions(&back, &region), config, 0xAAAA_AAAA),
        Bridge::new(regions(&mirror, &empty), Config { calls: false, ..config }, 0xBBBB_BBBB),
    ];
    let (mut packets, mut out) = (Vec::new(), [0; 128]);
    let mut pass = |packet: &[u8], to: Option<&mut Bridge<_>>, now| {
        packets.push(hex(packet));
        to.into_iter().for_each(|to| to.receive(&Parsed::new(packet, crc32).unwrap(), now));
    };

    // The first hello meets a listener's demand for a cookie.
    let len = bridges[0].transmit(&mut out, 0).unwrap();
    let hello = out[..len].to_vec();
    pass(&hello, None, 0);
    let len = Parsed::new(&hello, crc32).unwrap().ask_cookie(*b"a cookie", &mut out, crc32);
    pass(&out[..len.unwrap()], Some(&mut bridges[0]), 0);
    for (now, from) in [(0, 0), (0, 1), (0, 0), (0, 1), (config.ack_delay, 0)] {
        while let Some(len) = bridges[from].transmit(&mut out, now) {
            pass(&out[..len], Some(&mut bridges[1 - from]), now);
        }
    }
    bridges[1].abort();
    let len = bridges[1].transmit(&mut out, config.ack_delay).unwrap();
    pass(&out[..len], None, 0);

    let text = sample("packets.hex");
    assert_eq!(packets, text.split("\n\n").map(digits).collect::<Vec<_>>());
    let slots = 2 * GEOMETRY.slots_offset() as usize;
    assert_eq!(dump(&mirror)[slots..], dump(&region)[slots..]);
}
