//! A link that could pull a message, and has asked for SAR instead.

use transom_linux::{Endpoint, Error, Filter, PeerId, Protocol};
use transom_tests::payload::{assert_same, pattern};
use transom_tests::seccomp;

use crate::support::{PATIENCE, link, name};

/// More than the pool holds, and no multiple of a buffer or of a pulled piece.
const LEN: usize = 1_900_001;

/// A sender and a receiver that has pulled two messages, and so will try SAR for the next four.
fn about_to_try_sar() -> ((Endpoint, PeerId), (Endpoint, PeerId)) {
    let (name, mut sender) = (name(), Endpoint::new().unwrap());
    let mut receiver = Endpoint::bind(&name).unwrap();
    let (to, from) = link(&mut sender, &mut receiver, &name);
    for _ in 0..2 {
        let send = sender.post_send(to, vec![1; LEN]).unwrap();
        receiver.within(PATIENCE).recv(&mut vec![0; LEN]).unwrap();
        sender.wait(send).unwrap().result.unwrap();
    }
    assert_eq!(receiver.counters().received.by(Protocol::PeerCopy).messages, 2);
    ((sender, to), (receiver, from))
}

#[test]
fn the_receiver_finishes_alone_wherever_the_sender_stops() {
    for turns in [0, 1, 5, 14] {
        let ((mut sender, to), (mut receiver, _)) = about_to_try_sar();
        let receive = receiver.post_recv(Filter::UNTAGGED, vec![0; LEN]).unwrap();
        let send = sender.post_send(to, pattern(turns, LEN)).unwrap();
        for _ in 0..turns {
            receiver.progress();
            sender.progress();
        }
        assert_same(&receiver.within(PATIENCE).wait(receive).unwrap().buffer, &pattern(turns, LEN));
        assert_eq!(receiver.counters().received.by(Protocol::Sar).messages, 1);
        sender.within(PATIENCE).wait(send).unwrap().result.unwrap();

        // Whatever the sender still had on its way belongs to no message.
        sender.send(to, b"next").unwrap();
        assert_eq!(receiver.within(PATIENCE).recv(&mut [0; 8]).unwrap().len, 4);
    }
}

#[test]
fn a_send_that_is_aborted_meanwhile_is_not_pulled() {
    let ((mut sender, to), (mut receiver, from)) = about_to_try_sar();
    let receive = receiver.post_recv(Filter::UNTAGGED, vec![0; LEN]).unwrap();
    let send = sender.post_send(to, pattern(0, LEN)).unwrap();
    receiver.progress();
    sender.abort(send);
    drop(sender.wait(send).unwrap().buffer);
    assert_eq!(receiver.within(PATIENCE).wait(receive).unwrap().result, Err(Error::Aborted(from)));
}

#[test]
fn where_the_pull_is_denied_it_waits_for_the_sender() {
    let test = || {
        let ((mut sender, to), (mut receiver, _)) = about_to_try_sar();
        seccomp::deny(libc::SYS_process_vm_readv, libc::EPERM);
        let receive = receiver.post_recv(Filter::UNTAGGED, vec![0; LEN]).unwrap();
        let send = sender.post_send(to, pattern(0, LEN)).unwrap();
        while receiver.progress() {}
        assert!(receiver.try_event().is_none());
        let sending = std::thread::spawn(move || sender.wait(send).unwrap().result);
        assert_same(&receiver.within(PATIENCE).wait(receive).unwrap().buffer, &pattern(0, LEN));
        sending.join().unwrap().unwrap();
    };
    std::thread::spawn(test).join().unwrap();
}
