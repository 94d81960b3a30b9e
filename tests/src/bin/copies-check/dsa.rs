//! What the conformance suite cannot make a DSA do.

use std::time::Duration;

use transom_check::{Check, constant, record};
use transom_linux::dsa_records::*;
use transom_linux::{Config, Error, Filter, OpId, Segment};
use transom_tests::payload::{assert_same, pattern};

use crate::device::{self, Device};
use crate::pair::{LONG, Pair, completion, scenarios};

scenarios! {
    the_records_are_the_kernels
    without_a_queue_the_cpu_copies_and_inspect_says_why
    it_is_off_by_default
    both_copies_of_sar_go_to_the_device
    a_segment_has_several_descriptors_in_flight_while_messages_pass
    a_dedicated_queue_is_never_overrun
    a_page_fault_is_finished_from_where_it_stopped
    a_full_queue_leaves_the_copy_to_the_cpu
    an_error_turns_the_queue_off
    no_buffer_comes_back_while_the_device_has_it
}

fn pair() -> Pair {
    let config = || Config::new().dsa(true).peer_copy(false);
    Pair::new(config(), config())
}

/// Offers a segment that holds `pattern(1, LONG)`.
fn offer(pair: &mut Pair) -> OpId {
    let mut segment = Segment::new(LONG).unwrap();
    segment.copy_from_slice(&pattern(1, LONG));
    pair.sender.post_segment(pair.to, &segment.into(), ..).unwrap()
}

fn assert_arrives(pair: &mut Pair, send: OpId, recv: OpId) {
    let received = pair.finish(send, recv).1;
    assert_eq!(received.result.unwrap().len, LONG);
    assert_same(&received.buffer, &pattern(1, LONG));
}

fn the_records_are_the_kernels() {
    let records = [
        record!(DsaHwDesc {
            owner { pasid: 0..20 }, operation { flags: 0..24, opcode: 24..32 },
            completion_addr, src_addr, dst_addr, xfer_size, int_handle, rsvd1, op_specific
        }),
        record!(DsaCompletionRecord {
            status,
            result,
            rsvd,
            bytes_completed,
            fault_addr,
            op_specific
        }),
    ];
    let constants = [
        constant!(DSA_OPCODE_MEMMOVE),
        constant!(IDXD_OP_FLAG_CRAV),
        constant!(IDXD_OP_FLAG_RCR),
        constant!(IDXD_OP_FLAG_CC),
        constant!(DSA_COMP_NONE),
        constant!(DSA_COMP_SUCCESS),
        constant!(DSA_COMP_PAGE_FAULT_NOBOF),
        constant!(DSA_COMP_STATUS_MASK),
    ];
    Check::new("/usr/include/linux/idxd.h")
        .against(&records, &constants)
        .run()
        .unwrap()
        .assert_equal();
}

fn without_a_queue_the_cpu_copies_and_inspect_says_why() {
    let falls_back = |words| {
        let mut pair = pair();
        pair.transfer(LONG);
        pair.expect("receiver", |it| it.dsa, words);
    };
    device::unplug();
    falls_back("off: no work queue");
    device::describe("dsa0", "wq0.0", ["kernel", "enabled", "shared"]);
    device::describe("dsa0", "wq0.1", ["user", "disabled", "shared"]);
    device::describe("iax1", "wq1.0", ["user", "enabled", "shared"]);
    falls_back("off: no work queue");
    device::describe("dsa2", "wq2.0", ["user", "enabled", "shared"]);
    falls_back("off: cannot open \"/dev/dsa/wq2.0\": No such file");
}

fn it_is_off_by_default() {
    let (device, config) = (Device::plug_in(true), || Config::new().peer_copy(false));
    Pair::new(config(), config()).transfer(LONG);
    assert_eq!(device.lock().most_held, 0);
}

fn both_copies_of_sar_go_to_the_device() {
    let (device, mut pair) = (Device::plug_in(true), pair());
    (0..8).for_each(|_| pair.transfer(LONG));
    // The first use of a buffer faults.
    assert!(device.lock().copied > 12 * LONG, "{}", device.lock().copied);
    ["sender", "receiver"].iter().for_each(|side| pair.expect(side, |it| it.dsa, "on: wq0.1"));
}

fn a_segment_has_several_descriptors_in_flight_while_messages_pass() {
    let (device, mut pair) = (Device::plug_in(true), pair());
    device.lock().is_stalled = true;
    let (send, recv) = (offer(&mut pair), pair.post_recv(LONG, false));
    pair.until(|_| device.lock().held.len() == 8);
    pair.transfer(100);
    assert!(completion(&mut pair.sender, send).or(completion(&mut pair.receiver, recv)).is_none());
    device.lock().is_stalled = false;
    assert_arrives(&mut pair, send, recv);
    assert_eq!(device.lock().copied, LONG);
}

fn a_dedicated_queue_is_never_overrun() {
    let (device, mut pair) = (Device::plug_in(false), pair());
    device.lock().is_stalled = true;
    let (send, recv) = (offer(&mut pair), pair.post_recv(LONG, false));
    pair.until(|_| !device.lock().held.is_empty());
    device.lock().is_stalled = false;
    assert_arrives(&mut pair, send, recv);
    assert_eq!(device.lock().most_held, 3);
}

fn a_page_fault_is_finished_from_where_it_stopped() {
    let (device, mut pair) = (Device::plug_in(true), pair());
    device.fault_now_and_then();
    for is_fresh in [true, false].repeat(8) {
        let (send, recv) = (offer(&mut pair), pair.post_recv(LONG, is_fresh));
        assert_arrives(&mut pair, send, recv);
    }
    let faults = device.lock().faults;
    assert!(faults > 0);
    pair.expect("receiver", |it| it.dsa, &format!(" {faults} page faults"));
}

fn a_full_queue_leaves_the_copy_to_the_cpu() {
    let (device, mut pair) = (Device::plug_in(true), pair());
    device.set_full(true);
    pair.transfer(LONG);
    let (send, recv) = (offer(&mut pair), pair.post_recv(LONG, false));
    assert_arrives(&mut pair, send, recv);
    pair.expect("receiver", |it| it.dsa, " 0 descriptors");
    device.set_full(false);
    pair.transfer(LONG);
    assert!(device.lock().copied > 0);
}

fn an_error_turns_the_queue_off() {
    let (device, mut pair) = (Device::plug_in(true), pair());
    device.lock().fails_with = Some(0x20);
    let (send, recv) = (offer(&mut pair), pair.post_recv(LONG, false));
    assert_arrives(&mut pair, send, recv);
    pair.expect("receiver", |it| it.dsa, "off: wq0.1 has failed with the status 0x20");
    let before = device.lock().copied;
    pair.transfer(LONG);
    assert_eq!(device.lock().copied, before);
}

fn no_buffer_comes_back_while_the_device_has_it() {
    let device = Device::plug_in(true);
    let ends: [fn(Pair, OpId, OpId); 4] = [
        |mut pair, send, recv| {
            pair.receiver.abort(recv);
            assert_eq!(pair.finish(send, recv).1.result, Err(Error::TimedOut));
        },
        |mut pair, send, recv| {
            pair.sender.abort(send);
            pair.finish(send, recv);
        },
        |Pair { sender, mut receiver, .. }, _, recv| {
            drop(sender);
            receiver.wait(recv).unwrap();
        },
        |pair, _, _| drop(pair),
    ];
    for (end, is_segment) in ends.into_iter().flat_map(|end| [(end, true), (end, false)]) {
        let mut pair = pair();
        device.lock().is_stalled = true;
        let send = if is_segment {
            offer(&mut pair)
        } else {
            pair.sender.post_send(pair.to, pattern(1, LONG)).unwrap()
        };
        let recv = pair.receiver.post_recv(Filter::UNTAGGED, vec![1; LONG]).unwrap();
        pair.until(|_| !device.lock().held.is_empty());
        let resume = std::thread::spawn(|| {
            std::thread::sleep(Duration::from_millis(30));
            device.lock().is_stalled = false;
        });
        end(pair, send, recv);
        // The model also fails if it finds a buffer unmapped.
        let state = device.lock();
        assert!(!state.is_stalled && state.held.is_empty());
        drop(state);
        resume.join().unwrap();
    }
}
