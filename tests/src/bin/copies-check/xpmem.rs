//! What the conformance suite cannot see of XPMEM.

use transom_linux::{Config, Filter, Protocol};
use transom_tests::payload::{assert_same, pattern};

use crate::arena::StandIn;
use crate::pair::{PATIENCE, Pair, scenarios};

scenarios! {
    an_attachment_is_kept_and_shows_later_contents
    attachments_are_bounded_and_all_given_back
    both_sides_must_ask_for_it
    each_call_may_fail
}

/// So long that it is always pulled, and one pull.
const LONG: usize = 4 << 20;

fn on() -> Config {
    Config::new().xpmem(true)
}

fn pair() -> Pair {
    let mut pair = Pair::new(on(), on());
    pair.expect("receiver", |it| it.xpmem, "on: 0 pulls");
    pair
}

/// Sends from this buffer until the receiver has pulled from it, and returns it.
fn pull_from(pair: &mut Pair, mut buffer: Vec<u8>, seed: u64) -> Vec<u8> {
    let pulled = |pair: &mut Pair| {
        pair.sender.peer_info(pair.to).unwrap().counters.sent.by(Protocol::PeerCopy).messages
    };
    let (before, bytes) = (pulled(pair), pattern(seed, buffer.len()));
    buffer.copy_from_slice(&bytes);
    // A link that prefers SAR tries a pull within so many messages.
    for _ in 0..=1024 {
        let recv = pair.receiver.post_recv(Filter::UNTAGGED, vec![0; bytes.len()]).unwrap();
        let send = pair.sender.post_send(pair.to, buffer).unwrap();
        let (sent, received) = pair.finish(send, recv);
        assert_same(&received.buffer, &bytes);
        buffer = sent.buffer;
        if pulled(pair) != before {
            return buffer;
        }
    }
    panic!("nothing was pulled");
}

fn an_attachment_is_kept_and_shows_later_contents() {
    StandIn::load();
    let mut pair = pair();
    (0..3).fold(vec![0; LONG], |buffer, seed| pull_from(&mut pair, buffer, seed));
    pair.expect("receiver", |it| it.xpmem, "pulls, 1 attachments");
}

fn attachments_are_bounded_and_all_given_back() {
    let (stand_in, mut pair) = (StandIn::load(), pair());
    // Each is mostly untouched, and far from the others.
    let buffers = (0..70).map(|seed| {
        let mut buffer = Vec::with_capacity(LONG);
        buffer.resize(LONG / 4, 0);
        buffer.copy_from_slice(&pattern(seed, LONG / 4));
        // Whichever way the link prefers by now, a receiver pulls what a silent sender has not sent ahead.
        let (send, recv) =
            (pair.sender.post_send(pair.to, buffer).unwrap(), pair.post_recv(LONG / 4, false));
        let received = pair.receiver.within(PATIENCE).wait(recv).unwrap();
        assert_same(&received.buffer, &pattern(seed, LONG / 4));
        pair.sender.within(PATIENCE).wait(send).unwrap().buffer
    });
    let buffers: Vec<_> = buffers.collect();
    pair.expect("receiver", |it| it.xpmem, "on: ");
    // Beside them, each side has a permit.
    stand_in.inspect(|it| assert_eq!(it.open(), 64 + 2));
    drop((pair, buffers));
    stand_in.inspect(|it| assert_eq!(it.open(), 0));
}

fn both_sides_must_ask_for_it() {
    StandIn::load();
    for (sender, receiver, words) in [
        (Config::new(), on(), "off: the peer has not turned it on"),
        (on(), on().peer_copy(false), "off: it needs peer copy"),
    ] {
        let mut pair = Pair::new(sender, receiver);
        pair.transfer(LONG);
        pair.expect("receiver", |it| it.xpmem, words);
    }
}

fn each_call_may_fail() {
    let Some(stand_in) = StandIn::load() else {
        return println!("left out: it needs the stand-in");
    };
    for (call, words) in [
        (c"make", "off: xpmem_make failed"),
        (c"get", "off: xpmem_get failed"),
        (c"attach", "once xpmem_attach failed"),
    ] {
        stand_in.fail(call);
        let mut pair = Pair::new(on(), on());
        pair.expect("receiver", |it| it.xpmem, if call == c"attach" { "on" } else { words });
        // The kernel's copy takes over.
        pull_from(&mut pair, vec![0; LONG], 1);
        pair.expect("receiver", |it| it.xpmem, words);
    }
}
