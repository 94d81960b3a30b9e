//! A link by itself, on words that the test can read and spoil.

use std::collections::BTreeSet;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use transom_core::layout::{
    BufferRef, Capabilities, Flags, Geometry, Header, KIND_DATA, MAX_SLOT_COUNT, MAX_SLOT_SIZE,
    WAKE_POLLING,
};
use transom_core::link::{
    Addresses, Config, Extent, Head, Link, LinkError, PoolEntry, Port, Sleep, Survey, Violation,
};
use transom_core::memory::{Coherent, Regions};
use transom_core::transfer::sar;
use zerocopy::IntoBytes;

const BUFFER: usize = 4096;
const BUFFERS: usize = 20;
const GEOMETRY: Geometry =
    Geometry { line: 32, slot_size: 64, slot_count: 32, buffer_size: 4096, buffer_count: 20 };
const HEAD: Head = Head::new(KIND_DATA, 0);

type Words = &'static [AtomicU32];

/// Notes what its link asks of it.
#[derive(Default)]
struct Witness {
    rings: usize,
    commits: Vec<Range<usize>>,
    has_no_memory: bool,
    narrows: bool,
}

impl Port for Witness {
    type Memory = Words;
    type Pool = [PoolEntry; BUFFERS];

    fn ring(&mut self) {
        self.rings += 1;
    }

    fn commit(&mut self, offset: usize, len: usize) -> bool {
        self.commits.push(offset..offset + len);
        !self.has_no_memory
    }

    fn narrows_pool(&mut self, _: usize, _: usize) -> bool {
        self.narrows
    }
}

fn words() -> Words {
    (0..GEOMETRY.region_size() / 4).map(|_| AtomicU32::new(0)).collect::<Vec<_>>().leak()
}

fn unopened(own: Words, peer: Words, sleep: Sleep) -> Link<Witness> {
    let config = Config { geometry: GEOMETRY, capabilities: Capabilities::empty(), sleep };
    let pool = [PoolEntry::UNUSED; BUFFERS];
    Link::new(Regions { own, peer }, Witness::default(), pool, config).unwrap()
}

fn open(own: Words, peer: Words, sleep: Sleep) -> Link<Witness> {
    let mut link = unopened(own, peer, sleep);
    link.open_fresh();
    link
}

fn pair(sleep: Sleep) -> [Link<Witness>; 2] {
    let (a, b) = (words(), words());
    let mut links = [open(a, b, sleep), open(b, a, sleep)];
    links.iter_mut().for_each(|link| link.attach().unwrap());
    links
}

#[test]
fn each_bad_field_of_a_header_is_named_with_its_value() {
    use Violation::{Offset, SlotCount, SlotSize};
    let size = GEOMETRY.region_size();
    for (field, violation, values) in [
        (offset_of!(Header, geometry.slot_size), SlotSize, &[0, 68, MAX_SLOT_SIZE + 8][..]),
        (offset_of!(Header, geometry.slot_count), SlotCount, &[0, 3, 2 * MAX_SLOT_COUNT]),
        (offset_of!(Header, report_offset), Offset, &[4, size - 8]),
        (offset_of!(Header, slots_offset), Offset, &[4, size - 64 * 32 + 8]),
        (offset_of!(Header, pool_offset), Offset, &[4, size + 8]),
    ] {
        for &value in values {
            let [liar, mut near] = pair(Sleep::Never);
            liar.regions().own[field / 4].store(value, Relaxed);
            assert_eq!(near.attach(), Err(LinkError::Protocol(violation, value)));
        }
    }
    let short = LinkError::TooSmall { needed: size_of::<Header>() as u32, available: 8 };
    assert_eq!(open(words(), &words()[..2], Sleep::Never).attach(), Err(short));
}

#[test]
fn a_segment_is_neither_empty_nor_longer_than_what_is_left() {
    let mut receiver = sar::Receiver::new(10..20);
    let mut skip = |len| receiver.skip(Extent { at: 0, len });
    assert_eq!(skip(0), Err(LinkError::Protocol(Violation::Length, 0)));
    assert_eq!(skip(4), Ok(10));
    assert_eq!(skip(7), Err(LinkError::Protocol(Violation::Length, 7)));
    assert_eq!(skip(6), Ok(14));
}

#[test]
fn the_pool_gets_its_memory_in_steps_before_it_is_used() {
    let [mut near, _] = pair(Sleep::Never);
    for _ in 0..BUFFERS {
        let at = near.take_buffer().unwrap().offset();
        assert!(near.port().commits.iter().any(|range| range.contains(&at)));
    }
    assert!(near.take_buffer().is_none());
    let at = |buffer: usize| GEOMETRY.pool_offset() as usize + BUFFER * buffer;
    assert_eq!(near.port().commits, [at(0)..at(8), at(8)..at(16), at(16)..at(20)]);
}

#[test]
fn a_survey_counts_buffers_and_not_the_frames_that_name_them() {
    let (pool, size) = (GEOMETRY.pool_offset(), GEOMETRY.buffer_size);
    let packed =
        [(pool + 256, 100), (pool + 384, 100), (pool + size, 100), (pool + size + 128, 100)];
    let downwards = [(pool + 2560, 1500), (pool + 1024, 1500), (pool + size + 1024, 3000)];
    let around_a_loan = [(pool, 100), (pool + 128, 100), (pool + size, 100), (pool + 256, 100)];
    for (payloads, buffers) in [
        (&packed[..], 2),
        (&downwards, 2),
        (&around_a_loan, 2),
        (&[(pool, 2 * size), (pool + 2 * size, size + 1)], 4),
    ] {
        let [mut near, _] = pair(Sleep::Never);
        for &(offset, size) in payloads {
            let head = Head { flags: Flags::BUFFER, ..HEAD };
            assert!(near.send_records(head, BufferRef { offset, size }.as_bytes()));
        }
        let Regions { own, peer } = near.regions();
        let mut survey = Survey::of(own).unwrap();
        survey.count_frames(own, &Survey::of(peer).unwrap());
        assert_eq!((survey.slots as usize, survey.buffers), (payloads.len(), buffers));
    }
}

/// Sends a payload that `far` takes at once. Returns where it lay.
fn pass<P: Port>(near: &mut Link<P>, far: &mut Link<P>, payload: &[u8]) -> usize {
    assert!(near.send(HEAD, &[], payload, 0, payload.len()));
    let at = far.peek().unwrap().unwrap().payload().at;
    far.consume().unwrap();
    far.report();
    at
}

#[test]
fn buffers_take_turns_and_only_a_busy_link_with_long_payloads_uses_all() {
    let [mut near, mut far] = pair(Sleep::Never);
    for (len, frames, used) in [(BUFFER, 250, 8), (1023, 2000, 8), (1024, 100, BUFFERS)] {
        let places: Vec<_> =
            (0..frames).map(|_| pass(&mut near, &mut far, &[7; BUFFER][..len])).collect();
        let (before, last) = places[frames - 2 * used..].split_at(used);
        assert_eq!(before, last);
        assert_eq!(BTreeSet::from_iter(last).len(), used);
    }
}

#[test]
fn a_link_that_stays_busy_goes_round_all_its_banks_if_they_get_memory() {
    let (pool, size) = (GEOMETRY.pool_offset() as usize, BUFFERS * BUFFER);
    for has_memory in [true, false] {
        let wide: Words = Vec::from_iter((0..(pool + 3 * size) / 4).map(|_| 0.into())).leak();
        let other = words();
        let (mut near, mut far) =
            (unopened(wide, other, Sleep::Never), open(other, wide, Sleep::Never));
        assert_eq!([4, 3].map(|count| near.set_banks(count)), [None, Some(())]);
        near.open_fresh();
        near.attach().and(far.attach()).unwrap();
        let mut places = |near: &mut Link<Witness>, frames| {
            BTreeSet::from_iter((0..frames).map(|_| pass(near, &mut far, &[7; BUFFER]))).len()
        };
        assert_eq!(places(&mut near, 350), BUFFERS);
        (near.port_mut().has_no_memory, near.port_mut().commits) = (!has_memory, Vec::new());
        assert_eq!(places(&mut near, 2000), if has_memory { 3 * BUFFERS } else { BUFFERS });
        assert_eq!(near.port().commits, std::slice::from_ref(&(pool + size..pool + 3 * size)));
        assert_eq!(std::iter::from_fn(|| near.take_buffer()).count(), BUFFERS);
    }
}

/// Reaches its slots by their addresses, and so packs payloads. Those of two `BUFFER`s go downwards.
struct Packing(Addresses);

impl Port for Packing {
    type Memory = Coherent<'static>;
    type Pool = [PoolEntry; BUFFERS];

    fn ring(&mut self) {}

    fn fills_downwards(&self, len: usize) -> bool {
        len == 2 * BUFFER
    }

    fn addresses(&self) -> Option<&Addresses> {
        Some(&self.0)
    }

    fn addresses_mut(&mut self) -> Option<&mut Addresses> {
        Some(&mut self.0)
    }
}

#[test]
#[allow(unsafe_code)]
fn a_stream_goes_upwards_unless_its_port_objects_and_no_answer_follows_the_last() {
    let geometry = Geometry { buffer_size: 4 * BUFFER as u32, ..GEOMETRY };
    let config = Config { geometry, capabilities: Capabilities::empty(), sleep: Sleep::Never };
    let [a, b] = [(); 2].map(|()| {
        let words = (0..3 * geometry.region_size() / 4).map(|_| AtomicU32::new(0));
        // SAFETY: only this thread uses the words.
        unsafe { Coherent::new(Vec::from_iter(words).leak()) }
    });
    let [mut near, mut far] = [(a, b), (b, a)].map(|(own, peer)| {
        // SAFETY: the port gives them to its one link, whose memory is never freed.
        let (port, pool) = (Packing(unsafe { Addresses::none() }), [PoolEntry::UNUSED; _]);
        let mut link = Link::new(Regions { own, peer }, port, pool, config).unwrap();
        link.set_banks(3).unwrap();
        link.open_fresh();
        link
    });
    near.attach().and(far.attach()).unwrap();
    let mut places = |len: usize, answers: bool| {
        let place = |_| {
            answers.then(|| pass(&mut far, &mut near, &[]));
            pass(&mut near, &mut far, &[7; 4 * BUFFER][..len])
        };
        Vec::from_iter((0..2000).map(place)).split_off(1000)
    };
    for len in [BUFFER, 2 * BUFFER, 4 * BUFFER, 1024] {
        for answers in [false, true] {
            let all = if answers && len < BUFFER { 1 } else { 3 } * BUFFERS * 4 * BUFFER / len;
            let places = places(len, answers);
            let following = places.windows(2).filter(|it| it[0] + len == it[1]).count();
            // A pool that has grown in steps has a few breaks in its order.
            let is_apart = answers || len == 2 * BUFFER;
            assert!(
                if is_apart { following < 60 } else { following > 750 },
                "{following} of {len}"
            );
            assert_eq!(BTreeSet::from_iter(&places).len(), all, "{len}, {answers}");
        }
    }
}

#[test]
fn a_link_whose_peer_sleeps_between_messages_keeps_to_its_first_buffers() {
    let [mut near, mut far] = pair(Sleep::AlwaysRing);
    let places = (0..2000).map(|_| pass(&mut near, &mut far, &[7; BUFFER]));
    assert_eq!(BTreeSet::from_iter(places).len(), 8);
}

#[test]
fn a_message_keeps_to_a_quarter_of_the_pool_if_its_port_says_so_unless_that_is_on_loan() {
    const QUARTER: usize = BUFFERS / 4;
    let message = [7; 2 * BUFFERS * BUFFER];
    for (narrows, lent, buffers) in [(false, 0, BUFFERS), (true, 0, QUARTER), (true, QUARTER, 1)] {
        let [mut near, mut far] = pair(Sleep::Never);
        near.port_mut().narrows = narrows;
        let _loans: Vec<_> = (0..lent).map(|_| near.take_buffer().unwrap()).collect();
        let mut sender = sar::Sender::new(HEAD, 0..message.len());
        (0..BUFFERS).for_each(|_| _ = sender.pump(&mut near, &message[..]));
        let frames = std::iter::from_fn(|| far.peek().unwrap().inspect(|_| far.consume().unwrap()));
        assert_eq!(frames.map(|it| it.payload().len).sum::<usize>(), buffers * BUFFER);
    }
}

#[test]
fn sar_goes_on_in_slots_when_the_pool_gets_no_memory() {
    let [mut near, far] = pair(Sleep::Never);
    near.port_mut().has_no_memory = true;
    assert!(sar::Sender::new(HEAD, 0..100).pump(&mut near, &[7; 100][..]));
    assert_eq!(far.peek().unwrap().unwrap().payload().len, near.inline_limit());
}

#[test]
fn a_busy_side_says_that_it_polls_and_must_look_again_when_it_sleeps() {
    for (sleep, polls) in [(Sleep::WithTimer, true), (Sleep::UntilRung, false)] {
        let [mut near, mut far] = pair(sleep);
        let wake = &far.regions().own[offset_of!(Header, wake) / 4];
        for frame in 1..=16 {
            assert!(near.send_records(HEAD, &[]));
            far.consume().unwrap();
            far.report();
            assert_eq!(wake.load(Relaxed) == WAKE_POLLING, polls && frame == 16);
        }
        assert_eq!(near.port().rings, 1);
        assert_eq!([far.arm(false), far.arm(false)], [polls, false]);
        assert!(near.send_records(HEAD, &[]));
        assert_eq!(near.port().rings, 2);
    }
}

#[test]
fn a_fresh_region_says_that_its_one_session_is_ready() {
    let [near, _] = pair(Sleep::Never);
    assert_eq!(near.regions().own[offset_of!(Header, hello) / 4].load(Relaxed), 0x8001_0001);
}

#[test]
fn staggered_slots_take_every_line_before_the_pool_and_none_of_it() {
    let offsets = (0..100).map(|lines| {
        let own = words();
        let mut link = unopened(own, own, Sleep::Never);
        link.stagger(lines);
        link.open_fresh();
        link.attach().unwrap();
        assert!(link.send_records(HEAD, &[]) && link.has_frame());
        own[offset_of!(Header, slots_offset) / 4].load(Relaxed)
    });
    let last = GEOMETRY.pool_offset() - GEOMETRY.slot_size * GEOMETRY.slot_count;
    let lines = (GEOMETRY.slots_offset()..=last).step_by(GEOMETRY.line as usize);
    assert_eq!(offsets.collect::<BTreeSet<_>>(), lines.collect());
}
