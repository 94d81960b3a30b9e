//! An echo on tokio, beside the same over tokio's Unix sockets.
//!
//! Each side has a runtime of one thread, and default settings. Every message has a write of its
//! own. Streams are read through a buffer, as a codec would, which spares a socket most reads.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net;
use std::time::{Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::runtime::{Builder, Runtime};
use transom_linux::{AsyncEndpoint, AsyncListener, AsyncStream, Event, PeerId};

use super::Figure;
use super::gate::Gate;
use super::measure::{self, Samples, Subject};
use super::report::Row;

pub const SIZE: usize = 64;
/// How many times a batch fills its window.
const WINDOWS: u64 = 32;

type Payload = [u8; SIZE];

trait Channel {
    async fn send(&mut self, message: &Payload) -> Result<()>;
    async fn recv(&mut self, buffer: &mut Payload) -> Result<()>;
}

impl Channel for (AsyncEndpoint, PeerId) {
    async fn send(&mut self, message: &Payload) -> Result<()> {
        Ok(self.0.send(self.1, message).await?)
    }

    async fn recv(&mut self, buffer: &mut Payload) -> Result<()> {
        ensure!(self.0.recv_from(self.1, buffer).await?.len == SIZE, "a message was cut short");
        Ok(())
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Channel for BufReader<S> {
    async fn send(&mut self, message: &Payload) -> Result<()> {
        Ok(self.write_all(message).await?)
    }

    async fn recv(&mut self, buffer: &mut Payload) -> Result<()> {
        Ok(self.read_exact(buffer).await.map(drop)?)
    }
}

struct Echo<C> {
    channel: C,
    runtime: Runtime,
    leads: bool,
    in_flight: u64,
    sent: u64,
}

fn payload(number: u64) -> Payload {
    std::array::from_fn(|index| number.to_le_bytes()[index % 8])
}

impl<C: Channel> Echo<C> {
    /// `open` gets a fresh name, at which the follower listens.
    fn new(gate: &mut Gate, open: impl AsyncFnOnce(&str, &mut Gate) -> Result<C>) -> Result<Self> {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let own = u64::from(std::process::id()) << 32 | u64::from(time);
        let name = format!("transom-bench-{:x}", own.max(gate.exchange(own)));
        let runtime = Builder::new_current_thread().enable_io().build()?;
        let channel = runtime.block_on(open(&name, gate))?;
        Ok(Self { channel, runtime, leads: gate.leads(), in_flight: 1, sent: 0 })
    }
}

impl<C: Channel> Subject for Echo<C> {
    fn batch(&mut self, samples: &mut Samples) -> Result<()> {
        let Self { channel, runtime, leads, in_flight, sent } = self;
        let (start, mut buffer, count) = (Instant::now(), [0; SIZE], WINDOWS * *in_flight);
        let (first, end) = (*sent, *sent + count);
        runtime.block_on(async {
            for awaited in first..end {
                while *leads && *sent < end.min(awaited + *in_flight) {
                    channel.send(&payload(*sent)).await?;
                    *sent += 1;
                }
                channel.recv(&mut buffer).await?;
                match *leads {
                    true => ensure!(buffer == payload(awaited), "a reply differs"),
                    false => channel.send(&buffer).await?,
                }
            }
            Ok(())
        })?;
        samples.add(start.elapsed(), count as usize);
        Ok(())
    }

    fn audit(&mut self) -> Result<()> {
        Ok(())
    }
}

async fn open_messages(name: &str, gate: &mut Gate) -> Result<(AsyncEndpoint, PeerId)> {
    let endpoint = if gate.leads() { AsyncEndpoint::open() } else { AsyncEndpoint::bind(name) }?;
    let peer = match gate.leads() {
        true => endpoint.connect(name).await?,
        false => match endpoint.next_event().await? {
            Event::Joined(peer) => peer,
            other => bail!("the other process did not connect: {other:?}"),
        },
    };
    Ok((endpoint, peer))
}

async fn open_stream(name: &str, gate: &mut Gate) -> Result<BufReader<AsyncStream>> {
    Ok(BufReader::new(match gate.leads() {
        true => AsyncStream::connect(name).await?,
        false => AsyncListener::bind(name)?.accept().await?.0,
    }))
}

async fn open_socket(name: &str, gate: &mut Gate) -> Result<BufReader<UnixStream>> {
    let address = net::SocketAddr::from_abstract_name(name)?;
    let listener = (!gate.leads()).then(|| net::UnixListener::bind_addr(&address)).transpose()?;
    gate.exchange(0);
    let socket = match listener {
        Some(listener) => listener.accept()?.0,
        None => net::UnixStream::connect_addr(&address)?,
    };
    socket.set_nonblocking(true)?;
    Ok(BufReader::new(UnixStream::from_std(socket)?))
}

pub fn measure(gate: &mut Gate, figure: Figure) -> Result<Vec<Row>> {
    let mut socket = Echo::new(gate, open_socket)?;
    let (mut messages, mut stream) =
        (Echo::new(gate, open_messages)?, Echo::new(gate, open_stream)?);
    let mut rows = Vec::new();
    for (in_flight, names) in [(1, ["message/1", "stream/1"]), (64, ["message/64", "stream/64"])] {
        (socket.in_flight, messages.in_flight, stream.in_flight) =
            (in_flight, in_flight, in_flight);
        let subjects: [&mut dyn Subject; 2] = [&mut messages, &mut stream];
        for (subject, protocol) in subjects.into_iter().zip(names) {
            let outcome = measure::compare(gate, subject, &mut socket)?;
            rows.push(Row { figure, protocol, method: "unix-socket", outcome });
        }
    }
    Ok(rows)
}
