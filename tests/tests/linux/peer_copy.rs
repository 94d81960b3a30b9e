//! Large messages, with the kernel's copy and without.

#![allow(unsafe_code)]

use std::ptr::{null_mut, slice_from_raw_parts};
use std::time::Duration;

use transom_linux::{Config, Endpoint, Error, Event, Geometry, OpId, PeerCopy, Spans};
use transom_tests::payload::{assert_same, pattern};
use transom_tests::seccomp;

use crate::support::{Echo, PATIENCE, connected, echo, link, name};

#[test]
fn where_the_kernel_denies_it_in_one_direction_the_data_comes_by_sar() {
    let name = name();
    let _server = Echo::start(&name, &[]);
    let client = move || {
        let (mut before, mut after) = (Endpoint::new().unwrap(), Endpoint::new().unwrap());
        let peer = before.connect(&name).unwrap();
        echo(&mut before, peer, 1 << 20);
        assert_eq!(before.peer_info(peer).unwrap().peer_copy, PeerCopy::On);
        seccomp::deny(libc::SYS_process_vm_readv, libc::EPERM);
        echo(&mut before, peer, 1 << 20);
        assert_eq!(before.peer_info(peer).unwrap().peer_copy, PeerCopy::Denied(libc::EPERM));
        let peer = after.connect(&name).unwrap();
        assert_eq!(after.peer_info(peer).unwrap().peer_copy, PeerCopy::Denied(libc::EPERM));
        echo(&mut after, peer, 1 << 20);
    };
    std::thread::spawn(client).join().unwrap();
}

#[test]
fn a_message_whose_pull_is_denied_half_way_arrives_whole() {
    let (name, message) = (name(), pattern(1, 32 << 20));
    let (mut server, mut client) = (Endpoint::bind(&name).unwrap(), Endpoint::new().unwrap());
    let (peer, sender) = link(&mut client, &mut server, &name);
    let mut buffer = vec![0; message.len()];
    let start = &raw const buffer[..8];
    // SAFETY: the buffer is kept until the receive has completed.
    let op = server.post_recv_raw(sender, unsafe { Spans::one(&raw mut *buffer) }).unwrap();
    client.post_send(peer, message.clone()).unwrap();
    // SAFETY: the endpoint writes the buffer only during its calls.
    while unsafe { start.cast::<[u8; 8]>().read_volatile() } == [0; 8] {
        server.progress();
    }
    let finish = || {
        seccomp::deny(libc::SYS_process_vm_readv, libc::EPERM);
        while let Err(Error::TimedOut) = server.within(Duration::ZERO).wait(op) {
            client.progress();
        }
    };
    std::thread::scope(|scope| scope.spawn(finish).join().unwrap());
    assert_eq!(server.peer_info(sender).unwrap().peer_copy, PeerCopy::Denied(libc::EPERM));
    assert_same(&buffer, &message);
}

#[test]
fn an_unmapped_source_is_an_error_on_both_sides() {
    const LEN: usize = 1 << 20;
    let (name, mut client) = (name(), Endpoint::new().unwrap());
    let mut server = Endpoint::bind(&name).unwrap();
    let (peer, sender) = link(&mut client, &mut server, &name);
    // SAFETY: the mapping is new and is never unmapped. Only the kernel reads from it.
    let spans = unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let base = libc::mmap(null_mut(), LEN, libc::PROT_NONE, flags, -1, 0);
        assert_eq!(libc::mprotect(base, LEN / 2, libc::PROT_READ), 0);
        Spans::one(slice_from_raw_parts(base.cast(), LEN))
    };
    let op = client.post_send_raw(peer, spans).unwrap();
    assert_eq!(server.within(PATIENCE).recv(&mut vec![0; LEN]), Err(Error::BadAddress(sender)));
    assert_eq!(client.wait(op).unwrap().result, Err(Error::BadAddress(peer)));
}

#[test]
fn a_wait_whose_deadline_has_passed_does_not_go_on_with_a_long_pull() {
    const LEN: usize = 400 << 20;
    let (name, mut client) = (name(), Config::new().linger(Duration::ZERO).open().unwrap());
    let mut server = Endpoint::bind(&name).unwrap();
    let ((peer, sender), mut room) = (link(&mut client, &mut server, &name), vec![0u8; LEN]);
    // SAFETY: the room outlasts the receive, and is read only once that has been aborted.
    let op = server.post_recv_raw(sender, unsafe { Spans::one(&raw mut room[..]) }).unwrap();
    client.post_send(peer, vec![1; LEN]).unwrap();
    assert_eq!(server.within(Duration::from_millis(1)).wait(op).unwrap_err(), Error::TimedOut);
    server.abort(op);
    // No processor fills so many new pages between two ticks of the clock.
    let pages = room.iter().step_by(4096).filter(|&&byte| byte != 0).count();
    assert!((1..(200 << 20) / 4096).contains(&pages), "{pages} pages");
}

/// Messages that are offered, and are too short for a trial of SAR, with a receive posted for each.
fn short_offers(sources: &[*const [u8]]) -> ((Endpoint, Vec<OpId>), (Endpoint, Vec<OpId>)) {
    let (name, mut client) = (name(), Config::new().eager_limit(1024).open().unwrap());
    let mut server = Endpoint::bind(&name).unwrap();
    let (peer, sender) = link(&mut client, &mut server, &name);
    let receive = |source: &*const [u8]| server.post_recv(sender, vec![0; source.len()]).unwrap();
    let receives = sources.iter().map(receive).collect();
    // SAFETY: each source is kept for as long as the endpoint, and only the kernel reads it.
    let send = |&source| client.post_send_raw(peer, unsafe { Spans::one(source) }).unwrap();
    let sends = sources.iter().map(send).collect();
    ((client, sends), (server, receives))
}

#[test]
fn eight_short_offers_that_have_come_are_pulled_together() {
    let messages: Vec<_> = (0..9).map(|number| pattern(number, 2000 + number as usize)).collect();
    let sources: Vec<_> = messages.iter().map(|it| &raw const it[..]).collect();
    for waits in [false, true] {
        let (_client, (mut server, receives)) = short_offers(&sources);
        let first = match waits {
            true => server.wait(receives[0]).unwrap(),
            false => (server.poll(0), server.queued_success().unwrap()).1,
        };
        let done = [first].into_iter().chain(std::iter::from_fn(|| server.queued_success()));
        assert_eq!(done.map(|it| it.buffer).collect::<Vec<_>>(), messages[..8]);
    }
}

#[test]
fn an_offer_that_is_unmapped_or_aborted_fails_no_other_of_its_batch() {
    let message = pattern(1, 2000);
    let (good, unmapped) = (&raw const message[..], slice_from_raw_parts(8 as *const u8, 2000));
    for aborts in [false, true] {
        let ((mut client, sends), (mut server, receives)) =
            short_offers(&[good, good, if aborts { good } else { unmapped }, good]);
        aborts.then(|| client.abort(sends[2]));
        for (index, &op) in receives.iter().enumerate() {
            let done = (0..10_000).find_map(|_| {
                client.progress();
                server.within(Duration::ZERO).wait(op).ok()
            });
            match (index, done.unwrap()) {
                (2, done) if aborts => assert!(matches!(done.result, Err(Error::Aborted(_)))),
                (2, done) => assert!(matches!(done.result, Err(Error::BadAddress(_)))),
                (_, done) => assert!(done.result.is_ok() && done.buffer == message),
            }
        }
    }
}

/// A secret memfd stands in for a device's memory, such as a camera's frames.
#[test]
fn a_source_that_the_kernel_cannot_pin_comes_by_sar() {
    const LEN: usize = 256 << 10;
    const SYS_MEMFD_SECRET: libc::c_long = 447;
    // SAFETY: the descriptor and the mapping are new, and the mapping is never unmapped.
    let secret = unsafe {
        let file = libc::syscall(SYS_MEMFD_SECRET, libc::O_CLOEXEC) as libc::c_int;
        libc::ftruncate(file, LEN as _);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let base = libc::mmap(null_mut(), LEN, access, libc::MAP_SHARED, file, 0);
        libc::close(file);
        if base == libc::MAP_FAILED {
            return eprintln!("skipped: this system gives no secret memory");
        }
        std::slice::from_raw_parts_mut(base.cast::<u8>(), LEN)
    };
    secret.copy_from_slice(&pattern(1, LEN));
    let (name, mut reply) = (name(), vec![0; LEN]);
    let (_server, (mut client, peer)) = (Echo::start(&name, &[]), connected(&name));
    client.within(PATIENCE).send(peer, secret).unwrap();
    client.within(PATIENCE).recv(&mut reply).unwrap();
    assert_same(&reply, secret);
}

#[test]
#[ignore = "needs 9 GiB of memory; tests/run has it"]
#[cfg(target_pointer_width = "64")]
fn one_message_beyond_4_gib_arrives_whole() {
    const LEN: usize = (4 << 30) + 4097;
    // Each mebibyte differs, so a copy that restarts or wraps shows.
    let (name, block) = (name(), pattern(0, 1 << 20));
    let _server = Echo::start(&name, &[&format!("room={LEN}")]);
    let mut buffer = vec![0; LEN];
    for (peer_copy, first) in [(true, 1u64), (false, 2)] {
        let mut client = transom_linux::Config::new().peer_copy(peer_copy).open().unwrap();
        let peer = client.connect(&name).unwrap();
        for (number, part) in (first..).zip(buffer.chunks_mut(block.len())) {
            part.copy_from_slice(&block[..part.len()]);
            part[..8].copy_from_slice(&number.to_le_bytes());
        }
        client.send(peer, &buffer).unwrap();
        buffer.fill(0);
        assert_eq!(client.recv(&mut buffer).unwrap().len, LEN);
        for (number, part) in (first..).zip(buffer.chunks(block.len())) {
            assert_eq!(part[..8], number.to_le_bytes());
            assert_same(&part[8..], &block[8..part.len()]);
        }
    }
}

#[test]
fn by_sar_equal_messages_go_one_after_the_other_and_a_shorter_one_passes() {
    let (name, config) = (name(), Config::new().peer_copy(false));
    let (mut server, mut client) = (config.clone().bind(&name).unwrap(), config.open().unwrap());
    let (peer, sender) = link(&mut client, &mut server, &name);
    let lens = [16 << 20, 16 << 20, 128 << 10];
    let receives = lens.map(|len| server.post_recv(sender, vec![0; len]).unwrap());
    lens.iter().for_each(|&len| _ = client.post_send(peer, vec![7; len]).unwrap());
    let (mut ends, mut round) = ([None; 3], 0);
    while ends.contains(&None) {
        round += 1;
        client.progress();
        server.progress();
        while let Some(event) = server.queued_event() {
            let Event::Completed(done) = event else { panic!("{event:?}") };
            assert!(done.result.is_ok() && done.buffer.iter().all(|&byte| byte == 7));
            ends[receives.iter().position(|&op| op == done.op).unwrap()] = Some(round);
        }
    }
    let [first, second, short] = ends.map(Option::unwrap);
    assert!(short * 8 < first && first * 3 < second * 2, "they ended in the rounds {ends:?}");
}

#[test]
fn a_huge_message_arrives_although_the_buffers_for_its_short_round_are_on_loan() {
    let (name, config) = (name(), Config::new().peer_copy(false));
    let (mut server, mut client) = (config.clone().bind(&name).unwrap(), config.open().unwrap());
    let (peer, sender) = link(&mut client, &mut server, &name);
    let message = vec![7; 32 << 20];
    let _loans: Vec<_> = (0..16).map(|_| client.lend(peer, 8).unwrap()).collect();
    let receive = server.post_recv(sender, vec![0; message.len()]).unwrap();
    client.post_send(peer, message.clone()).unwrap();
    let done = (0..10_000).find_map(|_| (client.progress(), server.try_event()).1);
    assert!(matches!(done, Some(Event::Completed(it)) if it.op == receive && it.buffer == message));
}

#[test]
fn a_huge_message_tries_the_whole_pool_and_a_quarter_of_it() {
    let (name, config) = (name(), Config::new().peer_copy(false));
    let (mut server, mut client) = (config.clone().bind(&name).unwrap(), config.open().unwrap());
    let (peer, sender) = link(&mut client, &mut server, &name);
    let mut buffer = vec![0u8; 64 << 20];
    let (bytes, mut arrived) = (&raw mut *buffer, 0);
    // SAFETY: the buffer outlives the receive, and is read only between calls of the server.
    let receive = server.post_recv_raw(sender, unsafe { Spans::one(bytes) }).unwrap();
    client.post_send(peer, vec![7; bytes.len()]).unwrap();
    while server.progress() {}
    let buffers_in_flight = |_| {
        while client.progress() {}
        while server.progress() {}
        // SAFETY: as above.
        let now = unsafe { &*bytes }.partition_point(|&byte| byte == 7);
        (now - std::mem::replace(&mut arrived, now)) / (16 << 10)
    };
    let rounds: Vec<_> = (0..48).map(buffers_in_flight).collect();
    server.abort(receive);
    assert_eq!(rounds[0], 64);
    let is_quarter = |buffers| (16..=17).contains(buffers);
    assert!(rounds.windows(8).any(|run| run.iter().all(is_quarter)), "in flight: {rounds:?}");
}

#[test]
fn a_sender_that_only_posts_serves_the_offers_that_have_been_accepted() {
    let (name, config) = (name(), Config::new().peer_copy(false));
    let (mut server, mut client) = (config.clone().bind(&name).unwrap(), config.open().unwrap());
    let (peer, sender) = link(&mut client, &mut server, &name);
    // The last is half the pool, and goes ahead in whole.
    let (lengths, mut received) = ([100 << 10, 100 << 10, 200 << 10, 512 << 10], Vec::new());
    for len in lengths {
        server.post_recv(sender, vec![0; len]).unwrap();
        client.post_send(peer, vec![7; len]).unwrap();
        while server.progress() {}
        while let Some(event) = server.try_event() {
            if let Event::Completed(done) = event {
                received.push(done.buffer);
            }
        }
    }
    assert!(received.iter().eq(&lengths.map(|len| vec![7; len])));
}

#[test]
fn only_a_lone_send_begins_with_a_short_frame() {
    let geometry = Geometry { slot_count: 4, ..Config::GEOMETRY };
    let config = Config::new().peer_copy(false).geometry(geometry);
    for (sends, buffers, name) in [(1, 7, name()), (2, 8, name())] {
        let mut server = config.clone().bind(&name).unwrap();
        let (mut client, mut buffer) = (config.clone().open().unwrap(), vec![0u8; 1 << 20]);
        let (peer, sender) = link(&mut client, &mut server, &name);
        // SAFETY: the buffer is read only after the receive has been aborted.
        let first = server.post_recv_raw(sender, unsafe { Spans::one(&raw mut *buffer) }).unwrap();
        server.post_recv(sender, vec![0; 1 << 20]).unwrap();
        (0..sends).for_each(|_| _ = client.post_send(peer, vec![7; 1 << 20]).unwrap());
        while server.progress() {}
        while client.progress() {}
        while server.progress() {}
        server.abort(first);
        assert_eq!(buffer.iter().filter(|&&byte| byte == 7).count(), buffers * (16 << 10));
        client.reset(peer);
    }
}
