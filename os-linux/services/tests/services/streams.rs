use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::thread;
use std::time::Duration;

use rustix::process::{getegid, geteuid};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::{JoinSet, spawn_blocking};
use transom_linux::{
    AsyncListener, AsyncStream, Config, Endpoint, Filter, Geometry, Listener, Stream,
};

use crate::support::{PATIENCE, Twin, configs, in_time, name, noise};

fn patient(stream: Stream) -> Stream {
    stream.set_read_timeout(Some(PATIENCE));
    stream.set_write_timeout(Some(PATIENCE));
    stream
}

fn accept(listener: &Listener, name: &str, config: Config) -> [Stream; 2] {
    thread::scope(|scope| {
        let client = scope.spawn(|| Stream::connect_with(config, name).unwrap());
        [listener.accept().unwrap().0, client.join().unwrap()].map(patient)
    })
}

fn streams() -> [Stream; 2] {
    let name = name();
    accept(&Listener::bind(&name).unwrap(), &name, Config::new())
}

fn read_all(mut stream: &Stream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn bytes_go_both_ways_at_once_and_each_half_closes_alone() {
    let tiny =
        Geometry { line: 64, slot_size: 64, slot_count: 4, buffer_size: 192, buffer_count: 2 };
    let plain = configs().map(|config| ("", config, 5 << 20));
    let others = [("", Config::new().geometry(tiny), 100_000), ("unix:", Config::new(), 1 << 20)];
    for (scheme, config, len) in plain.into_iter().chain(others) {
        let (name, sent) = (format!("{scheme}{}", name()), noise(1, len));
        let listener = Listener::bind_with(config.clone(), &name).unwrap();
        let [server, client] = accept(&listener, &name, config);
        thread::scope(|scope| {
            scope.spawn(move || {
                io::copy(&mut &server, &mut &server).unwrap();
                (&server).write_all(b"the end").unwrap();
            });
            scope.spawn(|| {
                let (mut rest, mut random) = (&sent[..], fastrand::Rng::with_seed(2));
                while !rest.is_empty() {
                    let most = random.usize(..40_000).min(rest.len());
                    rest = &rest[(&client).write(&rest[..most]).unwrap()..];
                }
                client.shutdown(Shutdown::Write).unwrap();
                assert_eq!((&client).write(b"more").unwrap_err().kind(), ErrorKind::BrokenPipe);
            });
            assert!(read_all(&client) == [&sent[..], b"the end"].concat());
        });
    }
}

#[test]
fn a_writer_gets_only_so_far_ahead_and_what_it_wrote_outlasts_it() {
    let [server, mut client] = streams();
    let (sent, mut written) = (noise(1, 8 << 20), 0);
    client.set_write_timeout(Some(Duration::from_millis(50)));
    let full = loop {
        match client.write(&sent[written..]) {
            Ok(len) => written += len,
            Err(error) => break error,
        }
    };
    assert!(full.kind() == ErrorKind::TimedOut && (1..=512 << 10).contains(&written), "{written}");
    drop(client);
    assert!(read_all(&server) == sent[..written]);
}

#[test]
fn a_shutdown_wakes_a_reader_and_disconnects_the_peer() {
    let [server, mut client] = streams();
    thread::scope(|scope| {
        let reader = scope.spawn(|| read_all(&server));
        thread::sleep(Duration::from_millis(20));
        server.shutdown(Shutdown::Both).unwrap();
        assert_eq!(reader.join().unwrap(), b"");
    });
    assert_eq!(read_all(&client), b"");
    assert_eq!(client.write_all(&vec![0; 1 << 20]).unwrap_err().kind(), ErrorKind::BrokenPipe);
}

#[test]
fn a_server_knows_its_client_and_tells_a_death_from_an_end() {
    if let Some(name) = Twin::argument() {
        let mut stream = patient(Stream::connect(&name).unwrap());
        stream.write_all(b"last words").unwrap();
        eprintln!("written");
        return drop(stream.read(&mut [0]));
    }
    let name = name();
    let (listener, mut twin) = (Listener::bind(&name).unwrap(), Twin::start(&name));
    let (stream, who) = listener.accept().unwrap();
    let expected = (Some(twin.0.id()), geteuid().as_raw(), getegid().as_raw());
    assert_eq!(who.map(|who| (who.pid, who.uid, who.gid)), Some(expected));
    assert_eq!(twin.says(), "written");
    drop(twin);
    let mut bytes = Vec::new();
    let error = patient(stream).read_to_end(&mut bytes).unwrap_err();
    assert_eq!((&bytes[..], error.kind()), (&b"last words"[..], ErrorKind::ConnectionReset));
}

#[test]
fn a_stream_that_is_dropped_unread_frees_its_place() {
    let name = name();
    let listener = Listener::bind_with(Config::new().max_peers(1), &name).unwrap();
    for _ in 0..5 {
        let [_server, mut client] = accept(&listener, &name, Config::new());
        client.write_all(b"never read").unwrap();
    }
    drop(listener);
    let hasty = Config::new().connect_timeout(Duration::ZERO);
    let refused = Stream::connect_with(hasty, &name).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::ConnectionRefused);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_listener_on_tokio_serves_many_of_either_kind_past_one_that_never_reads() {
    let name = name();
    let listener = AsyncListener::bind(&name).unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                let (mut reader, mut writer) = tokio::io::split(stream);
                tokio::io::copy(&mut reader, &mut writer).await
            });
        }
    });
    let mut deaf = AsyncStream::connect(&name).await.unwrap();
    let flood = tokio::spawn(async move { deaf.write_all(&vec![0; 8 << 20]).await });

    let mut clients = JoinSet::new();
    for (seed, name) in (0..24).map(|seed| (seed, name.clone())) {
        clients.spawn(async move {
            let (sent, mut echo) = (noise(seed, 1 << seed.min(20)), Vec::new());
            let (mut reader, mut writer) = tokio::io::split(AsyncStream::connect(&name).await?);
            let write = async { writer.write_all(&sent).await.and(writer.shutdown().await) };
            tokio::try_join!(write, reader.read_to_end(&mut echo))?;
            io::Result::Ok(echo == sent)
        });
    }
    assert!(in_time(clients.join_all()).await.into_iter().all(Result::unwrap));
    let blocking = spawn_blocking(move || {
        let mut stream = patient(Stream::connect(&name).unwrap());
        stream.write_all(b"hello").and(stream.shutdown(Shutdown::Write)).unwrap();
        read_all(&stream)
    });
    assert_eq!(blocking.await.unwrap(), b"hello");
    assert!(!flood.is_finished());
}

#[test]
fn a_write_fails_once_the_peer_reads_no_more_and_the_other_direction_goes_on() {
    for (scheme, waits_already) in [("", false), ("", true), ("unix:", false), ("unix:", true)] {
        let name = format!("{scheme}{}", name());
        let [mut deaf, mut writer] = accept(&Listener::bind(&name).unwrap(), &name, Config::new());
        if !waits_already {
            (deaf, writer) = (writer, deaf);
            deaf.shutdown(Shutdown::Read).unwrap();
        }
        thread::scope(|scope| {
            let written = scope.spawn(|| (&writer).write_all(&vec![0; 8 << 20]));
            if waits_already {
                deaf.read_exact(&mut [0]).unwrap();
                thread::sleep(Duration::from_millis(20));
                deaf.shutdown(Shutdown::Read).unwrap();
            }
            assert_eq!(written.join().unwrap().unwrap_err().kind(), ErrorKind::BrokenPipe);
        });
        deaf.write_all(b"still talking").and(deaf.shutdown(Shutdown::Write)).unwrap();
        assert_eq!(read_all(&writer), b"still talking");
    }
}

#[tokio::test]
async fn a_task_that_writes_hears_too_that_its_peer_reads_no_more() {
    let name = name();
    let listener = AsyncListener::bind(&name).unwrap();
    let connecting = spawn_blocking(move || Stream::connect(&name).unwrap());
    let (mut writer, _) = in_time(listener.accept()).await.unwrap();
    let deaf = connecting.await.unwrap();
    deaf.shutdown(Shutdown::Read).unwrap();
    let error = in_time(writer.write_all(&vec![0; 8 << 20])).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BrokenPipe);
}

#[test]
fn a_peer_that_does_not_know_the_end_of_reading_gets_only_the_bytes() {
    let name = name();
    let mut plain = Endpoint::bind(&name).unwrap();
    let client = thread::spawn(move || {
        let mut stream = patient(Stream::connect(&name).unwrap());
        stream.shutdown(Shutdown::Read).and(stream.write_all(b"hello")).unwrap();
    });
    assert_eq!(plain.within(PATIENCE).recv(&mut [0; 8]).unwrap().len, 5);
    assert_eq!(plain.within(PATIENCE).recv(&mut [0; 8]).unwrap().len, 0);
    assert_eq!(plain.peek(Filter::ANY_TAG), None);
    client.join().unwrap();
}

#[test]
fn an_end_that_finds_the_link_full_needs_no_later_call() {
    let (name, config) = (name(), Config::new().linger(PATIENCE));
    let [server, mut client] = accept(&Listener::bind(&name).unwrap(), &name, config);
    // This takes all the credit of a fresh link.
    client.write_all(&noise(0, 16 << 10)).unwrap();
    let reader = thread::spawn(move || {
        thread::sleep(Duration::from_millis(50));
        read_all(&server)
    });
    client.shutdown(Shutdown::Write).unwrap();
    assert!(reader.join().unwrap() == noise(0, 16 << 10));
}
