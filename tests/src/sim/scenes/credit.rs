//! Asking for credit, and what a sender does with the answer.

use transom_core::endpoint::{Error, Filter};
use transom_core::layout::{Capabilities, KIND_WANT, MESSAGE_COST};
use transom_core::transfer::eager::{self, Label};

use super::stage::{EAGER, GEOMETRY, SHARE, pair, play, room, unanswered};

const BUFFER: usize = GEOMETRY.buffer_size as usize;

fn a_sender_asks_once_and_waits_for_what_it_is_sure_to_get<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |setup| setup.reserve = 0);
    let sends = [(); 2].map(|()| client.post(1, EAGER));
    client.settle(&mut server);
    let sent = client.link().next_count();
    (0..10).for_each(|_| client.settle(&mut server));
    assert_eq!(client.link().next_count(), sent);
    assert_eq!(server.stages(client.id, 10), [0; 4]);
    assert_eq!(client.engine.stages(client.server, 10), [0, 1, 0, 0], "it is queued, not offered");
    server.try_recv(Filter::tag(1), &mut [0; EAGER]).unwrap();
    client.settle(&mut server);
    assert_eq!(sends.map(|op| client.engine.length(op)), [Some(Ok(EAGER)); 2]);

    // The same cost is asked for anew, now that the last request has been met.
    client.post(1, EAGER);
    assert_eq!(server.link(client.id).unwrap().peek().unwrap().unwrap().head.kind, KIND_WANT);
}

fn credit_that_never_comes_is_not_waited_for<const HOST: bool>(seed: u64) {
    let small = |reserve| {
        pair::<HOST>(seed, |setup| {
            (setup.endpoint, setup.reserve) = (setup.endpoint.share(2 * MESSAGE_COST), reserve);
        })
    };
    let (message, too_large) = ([0; BUFFER], Err(Error::TooLarge { len: BUFFER as u64 }));
    let (mut server, mut client) = small(0);
    assert_eq!(client.engine.try_send(client.server.into(), &message[..]), too_large);
    client.post(1, BUFFER);
    assert_eq!(client.engine.stages(client.server, 10), [0, 0, 1, 0], "it is offered at once");
    assert_eq!(server.peek(Filter::tag(1)).map(|it| it.len), Some(BUFFER));

    // The reserve could pay, until the first message fills it.
    let (mut server, mut client) = small(BUFFER + BUFFER / 4);
    for outcome in [Ok(()), too_large] {
        assert_eq!(
            client.engine.try_send(client.server.into(), &message[..]),
            Err(Error::WouldBlock)
        );
        client.settle(&mut server);
        assert_eq!(client.engine.take_room(), Some(client.server));
        assert_eq!(client.engine.try_send(client.server.into(), &message[..]), outcome);
    }
    // A denial holds for one try only.
    server.try_recv(Filter::UNTAGGED, &mut [0; BUFFER]).unwrap();
    assert_ne!(client.engine.try_send(client.server.into(), &message[..]), too_large);
}

fn room_is_told_only_once_the_call_would_be_taken<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |setup| {
        setup.link.geometry.buffer_count = 2;
        setup.endpoint = setup.endpoint.share(4 * SHARE as u32);
    });
    let (message, to) = ([0; BUFFER], client.server);
    let sent =
        (0..).take_while(|_| client.engine.try_send(to.into(), &message[..]).is_ok()).count();
    assert_eq!((sent, client.engine.lend(to, 1).err()), (2, Some(Error::WouldBlock)));
    // A loan leaves a buffer for all else.
    for room in [None, Some(to)] {
        client.engine.run();
        assert_eq!(client.engine.take_room(), None);
        server.try_recv(Filter::UNTAGGED, &mut [0; BUFFER]).unwrap();
        client.engine.run();
        assert_eq!(client.engine.take_room(), room);
    }
    (0..2).for_each(|_| client.engine.try_send(to.into(), &message[..]).unwrap());
    assert_eq!(client.engine.try_send(to.into(), &message[..]), Err(Error::WouldBlock));
    assert_eq!(
        client.engine.try_send_with(to.into(), BUFFER, |_| panic!()),
        Err(Error::WouldBlock)
    );
    client.engine.run();
    assert_eq!(client.engine.take_room(), None);
    client.settle(&mut server);
    client.engine.fill_fifo(to);
    assert_eq!(client.engine.try_send_with(to.into(), 1, |_| panic!()), Err(Error::WouldBlock));
    assert!(client.engine.post_send(to.into(), room(0)).is_ok());
}

/// It cannot ask, and would otherwise cut each message that its share does not cover.
#[test]
fn a_plain_link_has_the_credit_to_fill_its_region() {
    play(|seed| {
        let (mut server, mut client) = unanswered::<true>(seed, Capabilities::empty());
        server.link(client.id).unwrap().attach().unwrap();
        let mut send = || eager::send_whole(client.link(), Label::NONE, &[0; BUFFER][..]);
        for count in [1, GEOMETRY.buffer_count, GEOMETRY.buffer_count] {
            assert!((0..count).all(|_| send()));
            (0..count)
                .for_each(|_| _ = server.try_recv(Filter::UNTAGGED, &mut [0; BUFFER]).unwrap());
            server.run();
        }
    });
}

in_both_profiles! {
    a_sender_asks_once_and_waits_for_what_it_is_sure_to_get,
    credit_that_never_comes_is_not_waited_for,
    room_is_told_only_once_the_call_would_be_taken,
}
