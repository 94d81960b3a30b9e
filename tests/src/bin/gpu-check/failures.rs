//! A driver that fails. Each operation then delivers the right bytes or says that it has not.

use std::ffi::CStr;

use transom_linux::{Atomic, Error, Filter, GpuIpc, Key, NumberType, Operation, Rights, Spans};
use transom_tests::gpu::{Buffer, StandIn};
use transom_tests::payload::{assert_same, pattern};

use crate::team::{LARGE, Rank, Scenario, Seat, scenario, zeros};

pub const SCENARIOS: &[Scenario] = &[
    scenario!(every_call_can_fail, needs_stand_in: true),
    scenario!(a_driver_that_does_not_start_leaves_host_memory_working, needs_stand_in: true),
    scenario!(a_handle_that_is_refused_is_staged_and_tried_again_later, needs_stand_in: true),
    scenario!(a_peer_that_overstates_its_allocation_gets_no_stray_copy, needs_stand_in: true),
];

/// The code of a failure that was asked for.
const UNKNOWN: i32 = 999;

/// Those that are called only once come first.
const FUNCTIONS: [&CStr; 12] = [
    c"cuDeviceGet",
    c"cuDevicePrimaryCtxRetain",
    c"cuStreamCreate",
    c"cuCtxPushCurrent_v2",
    c"cuCtxPopCurrent_v2",
    c"cuPointerGetAttributes",
    c"cuIpcGetMemHandle",
    c"cuIpcOpenMemHandle_v2",
    c"cuIpcCloseMemHandle",
    c"cuMemcpyAsync",
    c"cuStreamQuery",
    c"cuStreamSynchronize",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// To a receive that is posted before it, or after it has been stored.
    Expected,
    Unexpected,
    Write,
    Read,
    Atomic,
}

/// Inline, injected, streamed and by handle.
const LENGTHS: [usize; 4] = [8, 6000, 50_000, 140_000];

fn every_call_can_fail(seat: Seat) {
    let config = transom_linux::Config::new().gpu(true).gpu_cache(0);
    let (mut rank, stand_in) = (seat.join_with(config, 1 - seat.rank), StandIn::get().unwrap());
    let kinds = [Kind::Expected, Kind::Unexpected, Kind::Write, Kind::Read, Kind::Atomic];
    let all = kinds.into_iter().flat_map(|kind| LENGTHS.map(|len| (kind, len)));
    let all: Vec<_> = all.filter(|&(kind, len)| kind != Kind::Atomic || len < 16_000).collect();
    let (mut round, mut errors) = (0, 0);
    for (index, function) in FUNCTIONS.into_iter().enumerate() {
        let mut hits = 0;
        // Such a call is made again only as long as it fails.
        let plans: &[_] = if index < 3 { &[(true, 0)] } else { &PLANS };
        for &(sender_fails, skip) in plans {
            for &(kind, len) in &all[..if index < 3 { 1 } else { all.len() }] {
                round += 1;
                let fails = rank.sends == sender_fails;
                let (from, to) = (pattern(round, len), vec![0; len]);
                let buffer =
                    Buffer::new(if rank.sends != (kind == Kind::Read) { &from } else { &to });
                stand_in.fail(fails.then_some(function), skip);
                let result = match kind {
                    Kind::Expected | Kind::Unexpected => message(&mut rank, &buffer, kind, round),
                    _ => request(&mut rank, &buffer, kind),
                };
                let was_hit = stand_in.fail(None, 0);
                rank.say(&[was_hit.into()]);
                let any_hit = was_hit | (rank.hear() == [1]);
                match result {
                    Ok(()) => assert_same(&buffer.read(), &from),
                    Err(Error::Gpu(UNKNOWN)) if was_hit => errors += 1,
                    Err(Error::Aborted(_) | Error::Cancelled) if any_hit => errors += 1,
                    Err(error) => panic!("{kind:?} of {len} bytes, {function:?}: {error}"),
                }
                assert_eq!(stand_in.counts().in_flight, 0);
                hits += u32::from(any_hit);
            }
        }
        assert_ne!(hits, 0, "{function:?} never failed");
    }
    assert_ne!(errors, 0);
    rank.transfer(&zeros(LARGE), 0);
    rank.meet();
}

/// Whether the sender's call fails or the receiver's, and how many work before it.
const PLANS: [(bool, u32); 6] =
    [(true, 0), (false, 0), (true, 1), (false, 1), (true, 2), (false, 2)];

fn message(rank: &mut Rank, buffer: &Buffer, kind: Kind, tag: u64) -> Result<(), Error> {
    let is_first = rank.sends == (kind == Kind::Unexpected);
    let early = is_first.then(|| rank.post(buffer, tag));
    rank.meet();
    let op = early.unwrap_or_else(|| rank.post(buffer, tag));
    if rank.sends {
        let result = op.and_then(|op| rank.wait(op)).map(drop);
        rank.say(&[result.is_ok().into()]);
        return result;
    }
    // A message whose receive was refused is not lost.
    let spare = |_| rank.endpoint.post_recv(Filter::tag(tag), vec![0; buffer.as_ptr().len()]);
    let posted = op.or_else(spare).unwrap();
    let was_sent = rank.hear() == [1];
    if !was_sent {
        rank.endpoint.cancel(posted);
    }
    let result = rank.wait(posted);
    assert!(was_sent || result.is_err(), "a send that failed was received");
    assert!(op.is_ok() || result.is_ok());
    op.and(result).map(drop)
}

/// The sender is the initiator. The target's result is the initiator's.
fn request(rank: &mut Rank, buffer: &Buffer, kind: Kind) -> Result<(), Error> {
    // SAFETY: the operation has completed, or the key has been withdrawn, when this returns.
    let spans = || unsafe { buffer.spans() };
    if !rank.sends {
        let mut register = || rank.endpoint.register_raw(spans(), Rights::all(), None);
        let key = register().or_else(|_| register()).unwrap();
        rank.say(&key.to_bytes());
        let has_worked = rank.hear() == [1];
        rank.endpoint.withdraw(key).unwrap();
        return if has_worked { Ok(()) } else { Err(Error::Cancelled) };
    }
    let at = rank.peer.at(Key::from_bytes(rank.hear().try_into().unwrap()), 0);
    let sum = Atomic { operation: Operation::Sum, number: NumberType::U64, fetch: false };
    let op = match kind {
        Kind::Write => rank.endpoint.post_write_raw(at, spans()),
        Kind::Read => rank.endpoint.post_read_raw(at, spans()),
        _ => rank.endpoint.post_atomic_raw(at, sum, spans()),
    };
    let result = op.and_then(|op| rank.wait(op)).map(drop);
    rank.say(&[result.is_ok().into()]);
    result
}

fn a_driver_that_does_not_start_leaves_host_memory_working(seat: Seat) {
    StandIn::get().unwrap().fail(Some(c"cuInit"), 0);
    let (mut rank, mut bytes) = (seat.join(), pattern(seat.rank as u64, LARGE));
    assert_eq!(rank.endpoint.peer_info(rank.peer).unwrap().gpu, GpuIpc::DriverFailed(UNKNOWN));
    // SAFETY: the bytes are not used until the operation has completed.
    let spans = unsafe { Spans::one(&raw mut bytes[..]) };
    let op = match rank.sends {
        true => rank.endpoint.post_send_raw(rank.peer, spans),
        false => rank.endpoint.post_recv_raw(rank.peer, spans),
    };
    rank.wait(op.unwrap()).unwrap();
    assert_same(&bytes, &pattern(0, LARGE));
    rank.meet();
}

fn a_handle_that_is_refused_is_staged_and_tried_again_later(seat: Seat) {
    let (mut rank, buffer) = (seat.join(), zeros(70_000));
    StandIn::get().unwrap().fail(Some(c"cuIpcOpenMemHandle_v2"), 0);
    (0..65).for_each(|seed| rank.transfer(&buffer, seed));
    assert_eq!(rank.by_handle(), 0);
    let expected = if rank.sends { GpuIpc::On } else { GpuIpc::Declined(UNKNOWN) };
    assert_eq!(rank.endpoint.peer_info(rank.peer).unwrap().gpu, expected);
    rank.transfer(&buffer, 65);
    assert_eq!(rank.by_handle(), 1);
    rank.meet();
}

/// The stand-in would abort a receiver whose copy left the allocation.
fn a_peer_that_overstates_its_allocation_gets_no_stray_copy(seat: Seat) {
    let mut rank = seat.join();
    if rank.sends {
        StandIn::get().unwrap().overstate(LARGE);
        let buffer = zeros(LARGE);
        let twice = std::ptr::slice_from_raw_parts(buffer.as_ptr().cast(), 2 * LARGE);
        // SAFETY: only the driver gets the address, and it checks the length.
        let op = rank.endpoint.post_send_raw(rank.peer.tag(0), unsafe { Spans::one(twice) });
        assert_eq!(rank.wait(op.unwrap()), Err(Error::Gpu(1)));
    } else {
        let buffer = zeros(2 * LARGE);
        let op = rank.post(&buffer, 0).unwrap();
        assert_eq!(rank.wait(op), Err(Error::Aborted(rank.peer)));
        assert_eq!(StandIn::get().unwrap().counts().opened, 1);
    }
    rank.meet();
}
