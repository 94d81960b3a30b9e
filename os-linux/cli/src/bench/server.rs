//! A server with more clients than there are cores, all in blocking calls.
//!
//! The follower is the server. The leader runs each client on a thread, and these share its CPU.
//! A message begins with its client's index, and with whether it is to be returned.

use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use transom_bench::figure::Situation;
use transom_bench::measure::{Samples, Subject};
use transom_bench::pipe::Pipe;

pub const CLIENTS: Situation = Situation::Peers16;

pub struct Service<P> {
    /// The clients' ends, or the server's one.
    ports: Vec<P>,
    size: usize,
    /// Whether each message is returned, or only a client's last.
    pub replies: bool,
}

impl<P> Service<P> {
    pub fn new(ports: Vec<P>, size: usize) -> Self {
        Self { ports, size, replies: false }
    }

    /// How many messages each client sends in a batch. A stream is several times what its link holds.
    fn count(&self) -> usize {
        ((8 << 20) / self.size).clamp(2, if self.replies { 64 } else { 4096 })
    }
}

fn call(
    port: &mut impl Pipe,
    index: u8,
    (size, count): (usize, usize),
    replies: bool,
) -> Result<()> {
    let (mut message, mut reply) = (vec![index; size], vec![0; size]);
    for left in (0..count).rev() {
        message[1] = (replies || left == 0).into();
        port.send(0, &message)?;
        if message[1] != 0 {
            port.recv(&mut reply)?;
        }
    }
    ensure!(reply == message, "a reply differs");
    Ok(())
}

fn serve(port: &mut impl Pipe, (size, count): (usize, usize)) -> Result<()> {
    let mut buffer = vec![0; size];
    for _ in 0..count {
        port.recv(&mut buffer)?;
        if buffer[1] != 0 {
            port.send(buffer[0].into(), &buffer)?;
        }
    }
    Ok(())
}

impl<P: Pipe + Send> Subject for Service<P> {
    fn batch(&mut self, samples: &mut Samples) -> Result<()> {
        let (start, size, count, replies) = (Instant::now(), self.size, self.count(), self.replies);
        if let [server] = &mut self.ports[..] {
            return serve(server, (size, count * CLIENTS.peers()));
        }
        thread::scope(|scope| {
            let spawn =
                |(port, index)| scope.spawn(move || call(port, index, (size, count), replies));
            let clients: Vec<_> = self.ports.iter_mut().zip(0..).map(spawn).collect();
            clients
                .into_iter()
                .try_for_each(|it| it.join().map_err(|_| anyhow!("a client panicked"))?)
        })?;
        samples.add(start.elapsed(), count * CLIENTS.peers());
        Ok(())
    }
}
