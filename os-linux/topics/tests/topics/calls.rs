//! Calls within one process.

use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use transom_topics::{Error, Server, Service, Waiting};

use crate::support::*;

const BRIEF: Duration = Duration::from_millis(5);

fn echo_one(server: &mut Server) {
    let request = server.recv_timeout(PATIENCE).unwrap();
    let bytes = request.to_vec();
    request.reply(&bytes).unwrap();
}

#[test]
fn many_calls_are_in_flight_and_answered_in_any_order() {
    for len in LENGTHS {
        let service = Service::new(&name());
        let (mut server, mut client) = (service.server().unwrap(), service.client().unwrap());
        let ids: Vec<_> =
            (0..256).map(|it| client.start(&numbered(it, len), PATIENCE).unwrap()).collect();
        assert!(matches!(client.start(b"", PATIENCE), Err(Error::TooManyCalls(256))));
        let requests: Vec<_> = ids.iter().map(|_| server.try_recv().unwrap()).collect();
        assert!(matches!(client.try_wait(ids[0]), Err(Error::WouldBlock)));
        for mut request in requests.into_iter().rev() {
            assert_eq!(request.credentials().pid, Some(std::process::id()));
            let reply = numbered(number_of(&request) + 1000, len);
            request.loan(len).unwrap().copy_from_slice(&reply);
            request.send().unwrap();
        }
        assert_eq!(number_of(&client.wait(ids[100]).unwrap()), 1100);
        assert!(matches!(client.wait(ids[100]), Err(Error::UnknownCall)));
        for number in (0..256).rev().filter(|&number| number != 100) {
            let (id, reply) = client.wait_any(Duration::ZERO).unwrap();
            assert_eq!((id, number_of(&reply.unwrap())), (ids[number], number as u64 + 1000));
        }
        assert!(matches!(client.wait_any(BRIEF), Err(Error::TimedOut)));
    }
}

#[test]
fn late_replies_are_dropped_and_cost_later_calls_nothing() {
    let service = Service::new(&name());
    let (mut server, mut client) = (service.server().unwrap(), service.client().unwrap());
    let start = Instant::now();
    assert!(matches!(client.call(&numbered(0, 8), BRIEF), Err(Error::TimedOut)));
    assert!(start.elapsed() >= BRIEF);
    for number in 1..3000 {
        echo_one(&mut server);
        let id = client.start(&numbered(number, 5000), Duration::ZERO).unwrap();
        match number % 2 {
            0 => assert!(matches!(client.wait(id), Err(Error::TimedOut))),
            _ => client.cancel(id),
        }
    }
    let id = client.start(&numbered(7777, 5000), PATIENCE).unwrap();
    (0..2).for_each(|_| echo_one(&mut server));
    let (ended, reply) = client.wait_any(Duration::ZERO).unwrap();
    assert_eq!((ended, number_of(&reply.unwrap())), (id, 7777));
}

#[test]
fn a_servers_end_fails_open_calls_and_the_next_call_finds_its_successor() {
    let service = Service::new(&name());
    let mut client = service.client().unwrap();
    assert!(matches!(client.call(b"", BRIEF), Err(Error::Absent(_))));
    let mut server = service.server().unwrap();
    assert!(service.server().unwrap_err().to_string().starts_with("a live server has the name"));
    let [answered, held, untaken] =
        [0, 1, 2].map(|it| client.start(&numbered(it, 5000), PATIENCE).unwrap());
    echo_one(&mut server);
    let request = server.try_recv().unwrap();
    drop(server);

    let mut successor = service.server().unwrap();
    let next = client.start(&numbered(3, 5000), PATIENCE).unwrap();
    assert_eq!(number_of(&client.try_wait(answered).unwrap()), 0);
    assert!(
        [held, untaken].iter().all(|&id| matches!(client.try_wait(id), Err(Error::ServerGone)))
    );
    echo_one(&mut successor);
    assert_eq!((number_of(&client.wait(next).unwrap()), number_of(&request)), (3, 1));
    assert!(matches!(successor.try_recv(), Err(Error::WouldBlock)), "nothing is sent again");
    request.reply(b"to nobody").unwrap();
}

#[test]
fn a_call_waits_for_a_server_that_starts_later() {
    let service = Service::new(&name());
    let mut client = service.client().unwrap();
    let caller = thread::spawn(move || client.call(&numbered(5, 8), PATIENCE));
    thread::sleep(BRIEF);
    echo_one(&mut service.server().unwrap());
    assert_eq!(number_of(&caller.join().unwrap().unwrap()), 5);
}

#[test]
fn a_dropped_request_and_another_type_fail_their_calls() {
    let bytes = Service::new(&name());
    let service = bytes.clone().request::<u32>().reply::<[u64; 40]>();
    let (mut server, mut client) = (service.server().unwrap(), service.client().unwrap());
    let id = client.start(&1, PATIENCE).unwrap();
    server.try_recv().unwrap().loan().unwrap()[0] = 1;
    assert!(matches!(client.wait(id), Err(Error::Unanswered)));
    let id = client.start(&1, PATIENCE).unwrap();
    assert!(matches!(server.try_recv().unwrap().send(), Err(Error::WrongLength { len: 0, .. })));
    assert!(matches!(client.wait(id), Err(Error::Unanswered)));

    let mut wrong = bytes.request::<u32>().reply::<f32>().client().unwrap();
    let id = wrong.start(&2, PATIENCE).unwrap();
    assert!(server.arm(), "its request is never delivered");
    let text =
        r#"the type of the reply is "f32" (4 B) here, but "[u64; 40]" (320 B) on the other side"#;
    assert_eq!(wrong.wait(id).unwrap_err().to_string(), text);
}

#[test]
fn a_client_that_reads_no_reply_holds_up_only_itself() {
    let service = Service::new(&name()).max_backlog(1 << 20);
    let mut server = service.server().unwrap();
    let [mut deaf, mut other] = [(); 2].map(|()| service.client().unwrap());
    let ids: Vec<_> = (0..3).map(|_| deaf.start(b"much", PATIENCE).unwrap()).collect();
    server.try_recv().unwrap().reply(&numbered(0, 1 << 20)).unwrap();
    assert!(matches!(server.try_recv(), Err(Error::WouldBlock)));
    let id = other.start(&numbered(1, 8), PATIENCE).unwrap();
    echo_one(&mut server);
    assert_eq!(number_of(&other.wait(id).unwrap()), 1);

    assert!(server.arm());
    deaf.wait(ids[0]).unwrap();
    await_readable(&server);
    assert_eq!(server.try_recv().unwrap().to_vec(), b"much");
}

#[test]
fn a_server_that_sleeps_for_a_clients_room_is_rung_however_many_replies_its_workers_add() {
    let service = Service::new(&name()).max_backlog(1 << 20);
    let (mut server, mut client) = (service.server().unwrap(), service.client().unwrap());
    let ids: Vec<_> = (0..101).map(|_| client.start(b"", PATIENCE).unwrap()).collect();
    let mut requests: Vec<_> = (0..100).map(|_| server.recv_timeout(PATIENCE).unwrap()).collect();
    requests.remove(0).reply(&numbered(0, 1 << 20)).unwrap();
    // The looks that follow a time of polling are seconds apart by now.
    assert!(matches!(server.recv_timeout(Duration::from_millis(800)), Err(Error::TimedOut)));
    while !server.arm() {}
    requests.into_iter().for_each(|request| request.reply(b"").unwrap());
    ids[..100].iter().for_each(|&id| _ = client.wait(id).unwrap());
    let mut file = [PollFd::new(&server, PollFlags::IN)];
    assert_eq!(poll(&mut file, Some(&Default::default())), Ok(1));
}

#[test]
fn a_full_ring_holds_a_request_back_until_its_deadline() {
    let service = Service::new(&name());
    let (mut server, mut client) = (service.server().unwrap(), service.client().unwrap());
    for _ in 0..256 {
        let id = client.start(b"given up", PATIENCE).unwrap();
        client.cancel(id);
    }
    assert!(matches!(client.start(b"", BRIEF), Err(Error::TimedOut)));
    assert!(matches!(client.try_start(b"", PATIENCE), Err(Error::WouldBlock)));
    assert!(client.arm());
    echo_one(&mut server);
    await_readable(&client);
    client.try_start(b"", PATIENCE).unwrap();
}

#[test]
fn the_descriptor_tells_of_a_deadline() {
    let service = Service::new(&name());
    let (_server, mut client) = (service.server().unwrap(), service.client().unwrap());
    let id = client.start(b"", 6 * BRIEF).unwrap();
    while matches!(client.wait_any(Duration::ZERO), Err(Error::WouldBlock)) {
        if client.arm() {
            await_readable(&client);
        }
    }
    assert!(matches!(client.try_wait(id), Err(Error::UnknownCall)));
}

#[test]
fn clients_in_threads_each_get_their_own_replies() {
    let service = Service::new(&name()).waiting(Waiting::Sleep);
    let mut server = service.server().unwrap();
    let clients = [0, 1, 2].map(|index| {
        let mut client = service.client().unwrap();
        thread::spawn(move || {
            for number in index * 1000..index * 1000 + 300 {
                let request = numbered(number, 8 + number as usize);
                let mut loan = client.loan(request.len(), PATIENCE).unwrap();
                loan.copy_from_slice(&request);
                let id = loan.send();
                assert_eq!(client.wait(id).unwrap().to_vec(), request);
            }
        })
    });
    (0..900).for_each(|_| echo_one(&mut server));
    clients.into_iter().for_each(|client| client.join().unwrap());
}
