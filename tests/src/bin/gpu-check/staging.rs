//! What goes through the link's buffers. Each copy is a call of the driver, so they must be few.

use transom_linux::{Config, Geometry, GpuIpc, Key, Rights};
use transom_tests::gpu::{Buffer, Kind, StandIn};
use transom_tests::payload::{assert_same, pattern};

use crate::team::{Rank, Scenario, Seat, scenario};

pub const SCENARIOS: &[Scenario] = &[
    scenario!(memory_without_a_handle_is_staged_in_long_frames),
    scenario!(long_frames_fit_any_pool),
    scenario!(a_region_is_pinned_while_its_link_lasts),
    scenario!(a_process_pins_no_more_than_its_limit, needs_stand_in: true),
    scenario!(a_region_that_stays_pinned_stays_mapped, needs_stand_in: true),
    scenario!(a_region_that_cannot_be_pinned_still_serves, needs_stand_in: true),
    scenario!(a_stored_message_is_gathered),
    scenario!(writes_and_reads_are_staged_in_long_frames),
];

/// It fills 16 of the longest frames, but for a few bytes.
const LONG: usize = (4 << 20) - 5;

/// Does `work`, which may have the stand-in make at most so many copies. A real driver has no counts.
#[track_caller]
fn in_copies(most: u32, work: impl FnOnce()) {
    let copies = || StandIn::get().map_or(0, |it| it.counts().copies);
    let before = copies();
    work();
    assert!(copies() - before <= most, "it took {} copies", copies() - before);
}

/// This rank's end of a transfer: the bytes, or zeros. The source's kind comes first.
fn end(is_source: bool, [from, to]: [Kind; 2], bytes: &[u8]) -> Buffer {
    if is_source { Buffer::of(from, bytes) } else { Buffer::of(to, &vec![0; bytes.len()]) }
}

/// Sends a few messages back to back, so that the pool stays full while their ends cut it up.
fn stream(rank: &mut Rank, ends: [Kind; 2], len: usize, most: u32) {
    let messages = [0, 1, 2, 3].map(|seed| pattern(seed, len - len / 9 * seed as usize));
    let buffers = messages.each_ref().map(|bytes| end(rank.sends, ends, bytes));
    in_copies(most, || {
        let ops = buffers.each_ref().map(|buffer| rank.post(buffer, 0).unwrap());
        ops.into_iter().for_each(|op| _ = rank.wait(op).unwrap());
    });
    buffers.iter().zip(&messages).for_each(|(buffer, bytes)| assert_same(&buffer.read(), bytes));
}

fn memory_without_a_handle_is_staged_in_long_frames(seat: Seat) {
    let mut rank = seat.join();
    for ends in [[Kind::Host, Kind::Gpu], [Kind::Pool, Kind::Gpu], [Kind::Pool, Kind::Host]] {
        stream(&mut rank, ends, LONG, 80);
    }
    assert_eq!(rank.by_handle(), 0);
    let expected = if rank.sends { GpuIpc::Declined(1) } else { GpuIpc::On };
    assert_eq!(rank.endpoint.peer_info(rank.peer).unwrap().gpu, expected);
    rank.meet();
}

fn long_frames_fit_any_pool(seat: Seat) {
    for (slot_count, buffer_count) in [(4, 64), (64, 1), (64, 7), (64, 9), (64, 200)] {
        let seat = seat.beside(&format!("{slot_count}-{buffer_count}"));
        let geometry = Geometry { slot_count, buffer_count, buffer_size: 1024, ..Config::GEOMETRY };
        let mut rank = seat.join_with(Config::new().gpu(true).geometry(geometry), 1 - seat.rank);
        stream(&mut rank, [Kind::Pool, Kind::Gpu], 300_001, 1000);
        rank.meet();
    }
}

#[track_caller]
fn expect_pinned(count: u32) {
    StandIn::get().inspect(|it| assert_eq!(it.counts().pinned, count));
}

/// Makes a link after the last, whose regions get its addresses, and stages much through it.
fn busy_link(seat: &Seat, name: &str, config: Config) -> Rank {
    let mut rank = seat.beside(name).join_with(config.gpu(true), 1 - seat.rank);
    stream(&mut rank, [Kind::Pool, Kind::Gpu], LONG, 80);
    rank.meet();
    rank
}

fn a_region_is_pinned_while_its_link_lasts(seat: Seat) {
    let mut quiet = seat.join();
    stream(&mut quiet, [Kind::Pool, Kind::Gpu], LONG / 16, 80);
    for name in ["first", "second"] {
        expect_pinned(0);
        let mut busy = busy_link(&seat, name, Config::new());
        expect_pinned(1);
        // The other rank would else end the link, perhaps before this one has looked.
        busy.meet();
    }
    let _without_handles = busy_link(&seat, "third", Config::new().peer_copy(false));
    let huge = Geometry { buffer_count: 260, ..Config::GEOMETRY };
    let _too_large = busy_link(&seat, "fourth", Config::new().geometry(huge));
    expect_pinned(0);
}

/// 16 of these regions take all but a MiB of it.
fn a_process_pins_no_more_than_its_limit(seat: Seat) {
    let config = Config::new().geometry(Geometry { buffer_count: 250, ..Config::GEOMETRY });
    let link = |index: usize| busy_link(&seat, &index.to_string(), config.clone());
    let mut links: Vec<_> = (0..17).map(link).collect();
    expect_pinned(16);
    links.remove(0);
    stream(&mut links[15], [Kind::Pool, Kind::Gpu], LONG, 80);
    expect_pinned(16);
    links[15].meet();
}

fn a_region_that_stays_pinned_stays_mapped(seat: Seat) {
    StandIn::get().unwrap().fail(Some(c"cuMemHostUnregister"), 0);
    for name in ["first", "second"] {
        busy_link(&seat, name, Config::new());
        expect_pinned(1);
    }
}

fn a_region_that_cannot_be_pinned_still_serves(seat: Seat) {
    let stand_in = StandIn::get().unwrap();
    stand_in.fail(Some(c"cuMemHostRegister_v2"), 0);
    let _busy = busy_link(&seat, "first", Config::new());
    assert!(stand_in.fail(None, 0));
    expect_pinned(0);
}

fn a_stored_message_is_gathered(seat: Seat) {
    let mut rank = seat.join();
    for (len, most) in [(1000, 1), (32 << 10, 2), (60_001, 2)] {
        let bytes = pattern(len as u64, len);
        let buffer = end(rank.sends, [Kind::Gpu; 2], &bytes);
        in_copies(most, || {
            let send = rank.sends.then(|| rank.post(&buffer, 0).unwrap());
            rank.meet();
            let op = send.unwrap_or_else(|| rank.post(&buffer, 0).unwrap());
            rank.wait(op).unwrap();
        });
        assert_same(&buffer.read(), &bytes);
        rank.meet();
    }
}

/// The sender is the initiator.
fn writes_and_reads_are_staged_in_long_frames(seat: Seat) {
    let (mut rank, bytes) = (seat.join(), pattern(0, LONG));
    let ends = [[Kind::Host, Kind::Gpu], [Kind::Pool, Kind::Gpu], [Kind::Pool, Kind::Host]];
    for (ends, writes) in ends.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let buffer = end(rank.sends == writes, ends, &bytes);
        // SAFETY: the request has completed, and the key has been withdrawn, before the buffer is used.
        let spans = unsafe { buffer.spans() };
        in_copies(24, || {
            if rank.sends {
                let at = rank.peer.at(Key::from_bytes(rank.hear().try_into().unwrap()), 0);
                let op = match writes {
                    true => rank.endpoint.post_write_raw(at, spans),
                    false => rank.endpoint.post_read_raw(at, spans),
                };
                rank.wait(op.unwrap()).unwrap();
                rank.meet();
            } else {
                let key = rank.endpoint.register_raw(spans, Rights::all(), None).unwrap();
                rank.say(&key.to_bytes());
                rank.meet();
                rank.endpoint.withdraw(key).unwrap();
            }
        });
        assert_same(&buffer.read(), &bytes);
    }
}
