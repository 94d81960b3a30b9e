//! Handlers, packers and doorbells that panic.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use transom_linux::{
    Attachment, Config, Doorbell, End, Endpoint, Error, Filter, Geometry, OpId, PeerId,
};
use transom_tests::payload::{assert_same, pattern};

use crate::support::{PATIENCE, eventually, link, name};

const LEN: usize = 1 << 20;

#[track_caller]
fn panics<T>(call: impl FnOnce() -> T) {
    let payload = catch_unwind(AssertUnwindSafe(call)).err().expect("it did not panic");
    assert_eq!(payload.downcast_ref(), Some(&"on purpose"));
}

/// A server whose handler 1 panics, and a client, each with its id of the other.
fn pair() -> [(Endpoint, PeerId); 2] {
    let (name, mut client) = (name(), Endpoint::new().unwrap());
    // So few slots that they run out before the credit does.
    let geometry = Geometry { slot_count: 4, buffer_count: 4, ..Config::GEOMETRY };
    let mut server = Config::new().geometry(geometry).linger(PATIENCE).bind(&name).unwrap();
    server.set_handler(1, |_| panic!("on purpose")).unwrap();
    let (at_client, at_server) = link(&mut client, &mut server, &name);
    [(server, at_server), (client, at_client)]
}

fn arrives(sender: &mut Endpoint, send: OpId, receiver: &mut Endpoint, from: PeerId) {
    let receive = receiver.post_recv(from, vec![0; LEN]).unwrap();
    let received = loop {
        sender.progress();
        if let Ok(done) = receiver.within(Duration::ZERO).wait(receive) {
            break done;
        }
    };
    assert_same(&received.buffer, &pattern(1, LEN));
    assert_same(&sender.within(PATIENCE).wait(send).unwrap().buffer, &pattern(1, LEN));
}

#[test]
fn a_handler_that_panics_inside_a_post_frees_no_buffer_in_use() {
    let [(mut server, client_id), (mut client, server_id)] = pair();
    // The handler has to wait while there is no slot for a reply. The client's housekeeping may
    // free them during its send, and then this takes another go.
    eventually(|| {
        while server.try_send(client_id.tag(0), &[]).is_ok() {}
        client.send(server_id.active(1, 0), &[]).unwrap();
        catch_unwind(AssertUnwindSafe(|| server.progress())).is_ok()
    });
    while client.try_recv(Filter::tag(0), &mut []).is_ok() {}

    let send = server.post_send(client_id, pattern(1, LEN)).unwrap();
    server.clear_handler(1).unwrap();
    panics(|| server.progress());
    arrives(&mut server, send, &mut client, server_id);
}

#[test]
fn a_doorbell_that_panics_inside_a_post_frees_no_buffer_in_use() {
    struct Broken(Arc<AtomicBool>);

    impl Doorbell for Broken {
        fn ring(&mut self) {
            assert!(!self.0.swap(false, Relaxed), "on purpose");
        }
    }

    let (file, breaks) =
        (tempfile::NamedTempFile::new().unwrap(), Arc::new(AtomicBool::new(false)));
    file.as_file().set_len(1 << 20).unwrap();
    let address = format!("window:{},rings=always", file.path().display());
    let config = Config::new().linger(Duration::ZERO);
    let mut far = config.clone().bind(&format!("{address},half=second")).unwrap();
    let mut near = config.open().unwrap();
    near.attach(Attachment::new(&address).doorbell(Broken(breaks.clone()))).unwrap();
    eventually(|| {
        let _ = (near.progress(), far.progress());
        near.peers().chain(far.peers()).count() == 2
    });
    let [far_id, near_id] = [&near, &far].map(|it| it.peers().next().unwrap());
    // Each side reads the other's first credit.
    let _ = (near.progress(), far.progress());

    breaks.store(true, Relaxed);
    let send = near.post_send(far_id, pattern(1, LEN)).unwrap();
    assert!(!breaks.load(Relaxed));
    panics(|| near.progress());
    arrives(&mut near, send, &mut far, near_id);
}

#[test]
fn a_handlers_panic_ends_a_wait_once_and_the_endpoint_goes_on() {
    let [(mut server, _), (mut client, server_id)] = pair();
    // In a slot, and fetched: more of those than there are buffers for them.
    for len in [0, 100_000].repeat(10) {
        let send = client.post_send(server_id.active(1, 0), vec![0; len]).unwrap();
        panics(|| server.within(PATIENCE).run_until(|| (client.progress(), None::<()>).1));
        while let Err(Error::TimedOut) = client.within(Duration::ZERO).wait(send) {
            server.progress();
        }
    }
    client.send(server_id, b"on").unwrap();
    assert_eq!(server.within(PATIENCE).recv(&mut [0; 2]).unwrap().len, 2);
}

#[test]
fn a_handlers_panic_comes_out_of_a_try_for_a_view() {
    let [(mut server, from), (mut client, server_id)] = pair();
    client.send(server_id.active(1, 0), &[]).unwrap();
    panics(|| (0..100).for_each(|_| _ = server.try_recv_view(from, 0)));
}

#[test]
fn a_handler_that_panics_in_the_drop_lets_the_endpoint_close() {
    let [(mut server, client_id), (mut client, server_id)] = pair();
    let name = client.peer_name(server_id).unwrap().to_owned();
    // The close waits for this one, and so runs the handler.
    server.post_send(client_id, vec![0; LEN]).unwrap();
    client.send(server_id.active(1, 0), &[]).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| panics(|| drop(server)));
        assert_eq!(client.within(PATIENCE).recv(&mut vec![0; LEN]).unwrap().len, LEN);
    });
    let end = client.within(PATIENCE).recv_from(server_id, &mut []);
    assert_eq!(end, Err(Error::PeerGone(server_id, End::Closed)));
    eventually(|| Endpoint::bind(&name).is_ok());
}

#[test]
fn a_packer_that_panics_loses_no_buffer() {
    let [(mut server, client_id), (mut client, _)] = pair();
    for _ in 0..5 {
        panics(|| server.try_send_with(client_id, 1000, |_| panic!("on purpose")));
    }
    let (message, mut buffer) = (pattern(1, 1000), [0; 1000]);
    server.try_send_with(client_id, 1000, |packer| _ = packer.push(&message)).unwrap();
    client.within(PATIENCE).recv(&mut buffer).unwrap();
    assert_same(&buffer, &message);
}
