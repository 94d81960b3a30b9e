//! Calls that cannot be done. Each says why at once, and leaves all else as it was.

use transom_core::endpoint::{
    Config, End, Endpoint, Error, Filter, Key, Options, Rights, Storage, StoreTooSmall, To,
};
use transom_core::layout::Capabilities;

use super::stage::{Bytes, EAGER, LARGE, SHARE, Side, pair, play, room, star, with_peer_copy};
use crate::payload::pattern;
use crate::sim::{Port, Words};

#[test]
fn storage_that_cannot_serve_is_refused() {
    fn table<T>(len: usize) -> &'static mut [std::mem::MaybeUninit<T>] {
        Box::leak(Box::new_uninit_slice(len))
    }
    let config = Config::new().share(1024);
    let new = |cells| {
        let storage = Storage { peers: table(2), ops: table(1), store: table(cells) };
        Endpoint::<Port<Words<false>>>::new(storage, config)
    };
    let enough = config.store_entries(2, 0);
    assert!(matches!(new(enough - 1), Err(StoreTooSmall { needed: 1024, available: 960, .. })));
    let mut endpoint = new(enough).unwrap();
    assert_eq!(endpoint.serve_memory(table(1), table(1)), Err(Error::BadArgument));
    assert_eq!(endpoint.serve_active(&mut [], vec![0; 127].leak(), 64), Err(Error::BadArgument));
    assert_eq!(endpoint.serve_active(&mut [], vec![0; 128].leak(), 64), Ok(()));

    let (mut server, _client) = pair::<false>(0, |_| {});
    assert_eq!(server.serve_memory(table(1), table(1)), Err(Error::BadArgument));
    assert_eq!(server.serve_active(&mut [], vec![0; 128].leak(), 64), Err(Error::BadArgument));
}

fn a_peer_gets_no_request_that_it_cannot_serve<const HOST: bool>(seed: u64) {
    let (mut server, mut client) =
        pair::<HOST>(seed, |it| it.link.capabilities = Capabilities::empty());
    let (peer, sent) = (client.id, server.link(client.id).unwrap().next_count());
    let posts = [
        server.post_send(peer.tag(1), room(1)),
        server.post_send(peer.active(1, 0), room(1)),
        server.post_send(To::new(peer).options(Options::DELIVERED), room(1)),
        server.post_write(peer.at(Key::from_alias(1), 0), room(1)),
    ];
    assert_eq!(posts, [Err(Error::Unsupported); 4]);
    assert_eq!(server.try_send(peer.tag(1), &[0][..]), Err(Error::Unsupported));
    assert_eq!(server.lend(peer, 1).err(), Some(Error::Unsupported));
    assert!(client.link().front_count() == sent && !client.link().has_frame());
}

fn a_try_send_keeps_to_the_limits_of_both_sides<const HOST: bool>(seed: u64) {
    let (mut server, client) = pair::<HOST>(seed, |setup| {
        (setup.endpoint, setup.active_limit) = (setup.endpoint.eager_limit(90), 64);
    });
    let (message, active) = ([0; 91], client.id.active(1, 0));
    // The first makes the peer's limit known, and the second could take the shortest way.
    for _ in 0..2 {
        assert_eq!(server.try_send(active, &message[..64]), Ok(()));
        let over = Error::OverLimit { len: 65, limit: 64 };
        assert_eq!(server.try_send(active, &message[..65]), Err(over));
        assert_eq!(server.try_send(client.id.into(), &message[..90]), Ok(()));
        assert_eq!(
            server.try_send(client.id.into(), &message[..]),
            Err(Error::TooLarge { len: 91 })
        );
    }
}

fn a_send_that_finds_the_table_full_has_not_gone<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |setup| setup.ops = 1);
    server.post_recv(Filter::UNTAGGED, room(1)).unwrap();
    for len in [1, EAGER, LARGE] {
        assert_eq!(server.post_send(client.id.into(), room(len)), Err(Error::TooManyOperations(1)));
    }
    assert!(!client.link().has_frame());
}

fn a_buffer_for_many_takes_no_view_no_claim_and_no_dead_source<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |_| {});
    (0..2).for_each(|_| client.send(&mut server, None, Options::SILENT));
    let claim = server.claim(Filter::UNTAGGED).unwrap();
    for filter in [Filter::UNTAGGED.view(), claim.into()] {
        assert_eq!(server.post_multi_recv(filter, room(64), 8), Err(Error::BadArgument));
    }
    server.hang_up(client.id, End::Died);
    let gone = Error::PeerGone(client.id, End::Died);
    let op = server.post_multi_recv(client.id.into(), room(64), 8).unwrap();
    let ends =
        [(); 2].map(|()| server.next_completion().map(|it| (it.op, it.result.err(), it.more)));
    assert_eq!(ends, [Some((op, None, true)), Some((op, Some(gone), false))]);
    assert_eq!(server.post_multi_recv(client.id.into(), room(64), 8), Err(gone));
}

fn a_loan_goes_only_to_its_own_link<const HOST: bool>(seed: u64) {
    let (mut server, mut clients) = star::<HOST, 2>(seed, |_| {});
    let [client, other] = &mut *clients;
    for to in [other.id.into(), client.id.active(1, 0)] {
        let loan = server.lend(client.id, 8).unwrap();
        assert_eq!(server.post_loan(to, loan), Err(Error::BadArgument));
    }
    server.audit(&mut client.engine, [client.id, client.server]);
    // Both have the same id for the server.
    let foreign = client.engine.lend(client.server, 8).unwrap();
    assert_eq!(other.engine.fill(&foreign, |_| {}), Err(Error::BadArgument));
    assert_eq!(other.engine.post_loan(other.server.into(), foreign), Err(Error::BadArgument));
}

fn a_view_ends_once<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |_| {});
    let (first, aborted) = (client.show(&mut server), Error::Aborted(client.id));
    assert_eq!([server.release(first), server.release(first)], [Ok(()), Err(aborted)]);
    let second = client.show(&mut server);
    assert_eq!((server.view(first).err(), server.release(first)), (Some(aborted), Err(aborted)));
    assert_eq!(server.release(second), Ok(()));
}

fn a_writer_waits_while_its_events_are_not_taken<const HOST: bool>(seed: u64) {
    let (mut server, mut client) = pair::<HOST>(seed, |_| {});
    let key = server.register(room(1), Rights::WRITE, None).unwrap();
    for data in 0..70 {
        client.engine.post_write(client.server.at(key, 0).data(data), room(1)).unwrap();
    }
    for expected in [0..64, 64..70] {
        client.settle(&mut server);
        assert!(std::iter::from_fn(|| server.take_written()).map(|it| it.data).eq(expected));
    }
}

#[test]
fn aliases_stand_for_keys_and_count_their_writes() {
    play(|seed| {
        let (mut server, mut client) = pair::<true>(seed, with_peer_copy);
        let memory = [Bytes::zeroed(8), Bytes::zeroed(SHARE)];
        let keys = memory.map(|it| server.register(it.spans(), Rights::all(), None).unwrap());
        assert_eq!(server.add_alias(1, Key::from_alias(99), 0), Err(Error::BadKey));
        assert_eq!(
            [(7, 0), (3, 1)].map(|(it, key)| server.add_alias(it, keys[key], 100)),
            [Ok(()); 2]
        );
        assert_eq!(server.add_alias(7, keys[1], 0), Err(Error::BadArgument));
        let before = server.accesses();
        let mut access = |server: &mut Side, key, offset, read: Option<usize>| {
            let (at, engine) = (client.server.at(key, offset), &mut client.engine);
            let op = match read {
                Some(len) => engine.post_read(at, room(len)),
                None => engine.post_write(at, Bytes::of(1, 8).spans()),
            };
            client.settle(server);
            client.engine.length(op.unwrap()).unwrap().err()
        };
        let [short, long] = [7, 3].map(Key::from_alias);
        assert_eq!(access(&mut server, short, 100, None), None);
        assert_eq!(access(&mut server, long, 100, Some(SHARE)), None);
        assert_eq!(access(&mut server, short, 99, None), Some(Error::OutOfBounds));
        assert_eq!(access(&mut server, keys[0], 0, None), Some(Error::BadKey));
        assert_eq!(memory[0].to_vec(), pattern(1, 8));
        let after = server.accesses();
        assert_eq!((after.writes - before.writes, after.reads - before.reads), (1, 1));
        assert_eq!([7, 3].map(|alias| server.writes_by(alias)), [Ok(1), Ok(0)]);

        assert_eq!(
            [3, 3].map(|alias| server.remove_alias(alias)),
            [Ok(keys[1]), Err(Error::BadKey)]
        );
        assert_eq!(access(&mut server, long, 100, None), Some(Error::BadKey));
        assert_eq!(access(&mut server, short, 100, None), None);
        let refusal =
            (10..).find_map(|alias| server.add_alias(alias, keys[0], 0).err().zip(Some(alias)));
        assert_eq!(refusal, Some((Error::TooManyKeys(16), 25)));
    });
}

#[test]
fn a_write_fails_whose_alias_comes_after_its_first_frames() {
    play(|seed| {
        let ((mut server, mut client), memory) = (pair::<true>(seed, |_| {}), Bytes::zeroed(LARGE));
        let key = server.register(memory.spans(), Rights::all(), None).unwrap();
        server.add_alias(1, key, 0).unwrap();
        for result in [Err(Error::BadKey), Ok(LARGE)] {
            let at = client.server.at(Key::from_alias(7), 0);
            let op = client.engine.post_write(at, Bytes::of(1, LARGE).spans()).unwrap();
            server.run();
            assert_eq!(server.add_alias(7, key, 0).is_ok(), result.is_err());
            client.settle(&mut server);
            assert_eq!(client.engine.length(op), Some(result));
        }
        assert_eq!(memory.to_vec(), pattern(1, LARGE));
    });
}

in_both_profiles! {
    a_peer_gets_no_request_that_it_cannot_serve,
    a_try_send_keeps_to_the_limits_of_both_sides,
    a_send_that_finds_the_table_full_has_not_gone,
    a_buffer_for_many_takes_no_view_no_claim_and_no_dead_source,
    a_loan_goes_only_to_its_own_link,
    a_view_ends_once,
    a_writer_waits_while_its_events_are_not_taken,
}
