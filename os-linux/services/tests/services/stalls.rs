//! On every handle, senders that stop half-way hold up no other peer.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use transom_linux::{
    AsyncEndpoint, AsyncListener, Config, Endpoint, Filter, Geometry, Listener, PeerId,
    SharedEndpoint, Stream,
};

use crate::support::{PATIENCE, configs, in_time, join, name, noise};

/// More than are fetched at a time.
const STALLED: usize = 12;
/// An eager message and a large one. Neither fits [`narrow`] at once.
const LENGTHS: [usize; 2] = [10_000, 70_000];

fn narrow() -> Config {
    let geometry = Geometry { buffer_size: 1024, buffer_count: 4, ..Config::GEOMETRY };
    Config::new().peer_copy(false).geometry(geometry).linger(Duration::ZERO)
}

/// A server that has seen the start of a message from each of many senders, which then do nothing.
struct Scene {
    stalled: Vec<(Endpoint, PeerId)>,
    len: usize,
    /// A peer that runs, its id of the server, and the server's of it.
    brisk: (Endpoint, PeerId, PeerId),
}

fn scenes() -> impl Iterator<Item = (Endpoint, Scene)> {
    configs().into_iter().flat_map(|config| LENGTHS.map(|len| (config.clone(), len))).map(
        |(config, len)| {
            let name = name();
            let mut server = config.bind(&name).unwrap();
            let mut clients: Vec<_> =
                (0..=STALLED).map(|_| join(&mut server, &name, &narrow())).collect();
            let brisk = clients.pop().unwrap();
            let stall = |(mut client, to, id): (Endpoint, _, _)| {
                client.post_send(to, noise(0, len)).unwrap();
                while server.peek(id).is_none() {
                    client.progress();
                }
                (client, id)
            };
            let stalled = clients.into_iter().map(stall).collect();
            (server, Scene { stalled, len, brisk })
        },
    )
}

impl Scene {
    /// `receive` takes a message from any peer. The stalled ones arrive too, once their senders go on.
    fn play(self, mut receive: impl FnMut() -> (PeerId, Vec<u8>)) {
        let Self { stalled, len, brisk: (mut brisk, to, id) } = self;
        for len in [8].into_iter().chain(LENGTHS) {
            thread::scope(|scope| {
                scope.spawn(|| brisk.within(PATIENCE).send(to, &noise(1, len)).unwrap());
                assert!(receive() == (id, noise(1, len)), "{len}");
            });
        }
        for (mut client, id) in stalled {
            thread::scope(|scope| {
                let server = client.peers().next().unwrap();
                let client = &mut client;
                scope.spawn(move || client.within(PATIENCE).flush(server).unwrap());
                assert!(receive() == (id, noise(0, len)));
            });
        }
    }
}

#[test]
fn a_thread_receives_past_stalled_senders() {
    for as_vector in [false, true] {
        for (server, scene) in scenes() {
            let server = SharedEndpoint::new(server).within(PATIENCE);
            scene.play(|| {
                let mut bytes = vec![0; LENGTHS[1]];
                let message = match as_vector {
                    true => server
                        .recv_vec(Filter::UNTAGGED, LENGTHS[1])
                        .map(|it| (bytes = it.0, it.1).1),
                    false => server.recv(&mut bytes),
                };
                message.map(|message| (message.peer, bytes[..message.len].into())).unwrap()
            });
        }
    }
}

#[test]
fn a_task_receives_past_stalled_senders() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for as_vector in [false, true] {
        for (server, scene) in scenes() {
            let server = runtime.block_on(async { AsyncEndpoint::new(server) }).unwrap();
            let receive = async || {
                let mut bytes = vec![0; LENGTHS[1]];
                let message = match as_vector {
                    true => server
                        .recv_vec(Filter::UNTAGGED, LENGTHS[1])
                        .await
                        .map(|it| (bytes = it.0, it.1).1),
                    false => server.recv(&mut bytes).await,
                };
                message.map(|message| (message.peer, bytes[..message.len].into())).unwrap()
            };
            scene.play(|| runtime.block_on(in_time(receive())));
        }
    }
}

/// Connects to a listener, offers it a message, and never sends the bytes.
fn stall_at(name: &str) -> Endpoint {
    let mut client = narrow().eager_limit(1024).open().unwrap();
    let listener = client.within(PATIENCE).connect(name).unwrap();
    client.post_send(listener, noise(0, LENGTHS[0])).unwrap();
    client
}

fn greet(name: &str) {
    Stream::connect(name).unwrap().write_all(b"past").unwrap();
}

#[test]
fn a_stream_is_read_past_those_of_stalled_clients() {
    let name = name();
    let listener = Listener::bind(&name).unwrap();
    thread::scope(|scope| {
        let stall = |_| {
            let client = scope.spawn(|| stall_at(&name));
            let mut stream = listener.accept().unwrap().0;
            let client = client.join().unwrap();
            scope.spawn(move || stream.read(&mut [0]));
            client
        };
        let _stalled: Vec<_> = (0..STALLED).map(stall).collect();
        scope.spawn(|| greet(&name));
        let stream = listener.accept().unwrap().0;
        stream.set_read_timeout(Some(PATIENCE));
        assert_eq!(std::io::read_to_string(stream).unwrap(), "past");
    });
}

#[tokio::test]
async fn an_async_stream_is_read_past_those_of_stalled_clients() {
    let (name, mut stalled) = (name(), Vec::new());
    let listener = AsyncListener::bind(&name).unwrap();
    for _ in 0..STALLED {
        let name = name.clone();
        stalled.push(tokio::task::spawn_blocking(move || stall_at(&name)).await.unwrap());
        let mut stream = in_time(listener.accept()).await.unwrap().0;
        tokio::spawn(async move { stream.read_u8().await });
    }
    tokio::task::spawn_blocking(move || greet(&name));
    let (mut stream, mut text) = (in_time(listener.accept()).await.unwrap().0, String::new());
    in_time(stream.read_to_string(&mut text)).await.unwrap();
    assert_eq!(text, "past");
}

#[test]
fn a_receive_that_two_slow_senders_keep_waiting_still_ends() {
    let name = name();
    let (mut server, mut buffer) = (narrow().bind(&name).unwrap(), vec![0; 70_000]);
    let mut clients = [(); 2].map(|()| join(&mut server, &name, &narrow()));
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            clients.iter_mut().for_each(|(it, to, _)| _ = it.post_send(*to, noise(0, 70_000)));
            for turn in (0..2).cycle().take_while(|_| !is_over.load(Relaxed)) {
                clients[turn].0.progress();
                thread::sleep(Duration::from_millis(5));
            }
        });
        let lengths = [(); 2].map(|()| server.within(PATIENCE).recv(&mut buffer).map(|it| it.len));
        is_over.store(true, Relaxed);
        assert_eq!(lengths, [Ok(70_000); 2]);
    });
}
