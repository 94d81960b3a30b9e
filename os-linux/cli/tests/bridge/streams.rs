//! Byte streams over carriers, and clients that fail fast at every kind of address.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use transom_linux::{AsyncStream, Config, Listener, SetupError, SharedEndpoint, Stream};

use crate::support::*;

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(future)
}

/// Has `write` send these bytes through a proxy, which it leaves losing everything. The reader makes
/// no call until then.
fn check_delivery(write: impl FnOnce(&Proxy, &[u8])) {
    let (port, sent) = (free_port(), pattern(1, 15_000));
    let listener = Listener::bind_with(hasty(), &format!("udp://{port},mtu=128")).unwrap();
    let (proxy, mut got) = (Proxy::new(port, 0), Vec::new());
    let accepted = thread::spawn(move || listener.accept().unwrap().0);
    write(&proxy, &sent);
    accepted.join().unwrap().read_to_end(&mut got).unwrap();
    assert!(got == sent, "{} of {} bytes", got.len(), sent.len());
}

fn hasty() -> Config {
    config().linger(Duration::ZERO)
}

#[test]
fn a_shutdown_returns_once_the_far_side_has_the_whole_stream() {
    for how in [Shutdown::Write, Shutdown::Both] {
        check_delivery(|proxy, bytes| {
            let mut stream = Stream::connect_with(config(), &proxy.address).unwrap();
            proxy.loss.store(10, Relaxed);
            stream.write_all(bytes).and(stream.shutdown(how)).unwrap();
            proxy.loss.store(100, Relaxed);
            // As when its process exits.
            std::mem::forget(stream);
        });
    }
    check_delivery(|proxy, bytes| {
        block_on(async {
            let mut stream = AsyncStream::connect_with(hasty(), &proxy.address).await.unwrap();
            proxy.loss.store(10, Relaxed);
            stream.write_all(bytes).await.and(stream.shutdown().await).unwrap();
            proxy.loss.store(100, Relaxed);
        });
    });
}

#[test]
fn a_flush_waits_for_the_far_side_and_fails_if_that_is_lost() {
    let port = free_port();
    let listener = Listener::bind_with(hasty(), &format!("udp://{port}")).unwrap();
    let proxy = Proxy::new(port, 0);
    let accepted = thread::spawn(move || listener.accept().unwrap().0);
    let mut stream =
        Stream::connect_with(hasty(), &format!("{},patience=3s", proxy.address)).unwrap();
    let mut reader = accepted.join().unwrap();

    proxy.loss.store(100, Relaxed);
    stream.write_all(b"hello").unwrap();
    stream.set_write_timeout(Some(MOMENT));
    assert_eq!(stream.flush().unwrap_err().kind(), ErrorKind::TimedOut);
    stream.set_write_timeout(None);
    proxy.loss.store(0, Relaxed);
    stream.flush().unwrap();
    proxy.loss.store(100, Relaxed);
    reader.read_exact(&mut [0; 5]).unwrap();

    stream.write_all(b"lost").unwrap();
    assert!(stream.flush().is_err() && stream.shutdown(Shutdown::Write).is_err());
}

/// Each kind of handle's way to connect.
const CALLS: [fn(Config, &str) -> io::Result<()>; 4] = [
    |config, address| Ok(config.open()?.connect(address).map(drop)?),
    |config, address| Ok(SharedEndpoint::new(config.open()?).connect(address).map(drop)?),
    |config, address| Stream::connect_with(config, address).map(drop),
    |config, address| block_on(AsyncStream::connect_with(config, address)).map(drop),
];

#[test]
fn a_client_that_fails_fast_does_so_only_if_nobody_listens() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket").display().to_string();
    let plain = format!("transom-fail-fast-{}", std::process::id());
    let config = || hasty().fail_fast(true).connect_timeout(Duration::MAX);
    let (unix, udp) = (format!("unix:{path}"), format!("udp://{}", free_port()));
    for call in CALLS {
        for address in [&plain, &path, &unix, &udp, &format!("serial:{path}")] {
            let error = call(config(), address).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::ConnectionRefused, "{address}");
            assert!(matches!(error.downcast(), Ok(SetupError::Absent(_))), "{address}");
        }
    }
    for (address, call) in
        [&plain, &path, &unix, &udp].into_iter().flat_map(|it| CALLS.map(|call| (it, call)))
    {
        let slow = hasty().bind(address).unwrap();
        thread::scope(|scope| {
            let client = scope.spawn(|| call(config(), address));
            thread::sleep(6 * MOMENT);
            let _echo = echo(slow);
            client.join().unwrap().unwrap();
        });
    }
}
