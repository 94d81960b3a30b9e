//! Latency in a crowd of idle peers, and with both processes on one core.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use transom_linux::{Config, Endpoint, Event, Filter, PeerId};

use super::gate::Gate;
use super::measure::{self, Outcome, Samples, Subject};
use super::pair::{self, Cpus, Pair, START};
use super::tagged::TAG;
use super::traffic::{Part, Pipe, Piped};

const IDLE_PEERS: usize = 1000;

/// Receives from any peer, as a server does.
struct Serving<'a>(&'a mut Endpoint, PeerId);

impl Pipe for Serving<'_> {
    #[inline(always)]
    fn send(&mut self, message: &[u8]) -> Result<()> {
        Ok(self.0.send(self.1.tag(TAG), message)?)
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        let len = self.0.recv_from(Filter::tag(TAG), buffer)?.len;
        ensure!(len == buffer.len(), "a message has {len} bytes instead of {}", buffer.len());
        Ok(())
    }
}

impl Pipe for &UnixStream {
    fn send(&mut self, message: &[u8]) -> Result<()> {
        Ok(self.write_all(message)?)
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        Ok(self.read_exact(buffer)?)
    }
}

/// This process's new name, and the other's.
fn names(gate: &mut Gate) -> [String; 2] {
    let own = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
    [own, gate.exchange(own)].map(|number| format!("transom-bench-{number}"))
}

/// A new endpoint in each process, with a link to the other's. Returns its name too.
fn link(gate: &mut Gate, config: Config) -> Result<(Endpoint, PeerId, String)> {
    let [own, other] = names(gate);
    let mut endpoint = config.bind(&own)?;
    let peer = endpoint.within(START).connect(&other)?;
    endpoint.within(START).send(peer, &[])?;
    endpoint.within(START).recv(&mut [])?;
    Ok((endpoint, peer, own))
}

/// Compares a pair whose endpoints each have many idle peers with one whose endpoints have none.
pub fn crowd(pair: &mut Pair, config: Config, part: Part) -> Result<Outcome> {
    // Both ends of each idle link are in this process.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    let (mut endpoint, peer, name) = link(&mut pair.gate, config)?;
    let small =
        Config::new().max_peers(1).max_operations(1).max_keys(0).active_limit(64).reserve(0);
    let add = |_| {
        let mut idle = small.clone().open()?;
        idle.start_connect(&name)?;
        while !matches!(endpoint.within(START).next_event()?, Event::Joined(new) if new != peer) {}
        Ok(idle)
    };
    let idle: Result<Vec<_>> = (0..IDLE_PEERS).map(add).collect();
    let _idle = idle.context("cannot link the idle peers")?;
    let mut crowded = part.over(Piped::new(Serving(&mut endpoint, peer), part)?);
    let mut alone = part.over(Piped::new(Serving(&mut pair.endpoint, pair.peer), part)?);
    measure::compare(&mut pair.gate, &mut *crowded, &mut *alone)
}

/// Has the follower join the leader on its CPU for each batch. Between batches both spin.
struct Together<'a> {
    subject: Box<dyn Subject + 'a>,
    socket: &'a UnixStream,
    cpus: Cpus,
    leads: bool,
}

impl Subject for Together<'_> {
    fn batch(&mut self, samples: &mut Samples) -> Result<()> {
        if self.leads {
            self.subject.batch(samples)?;
            self.socket.recv(&mut [0])
        } else {
            pair::pin(self.cpus.0[0])?;
            self.subject.batch(samples)?;
            pair::pin(self.cpus.0[1])?;
            self.socket.send(&[0])
        }
    }

    fn audit(&mut self) -> Result<()> {
        self.subject.audit()
    }
}

/// Compares blocking calls with a Unix socket, when both processes run on one CPU.
pub fn one_core(gate: &mut Gate, config: Config, cpus: Cpus, part: Part) -> Result<Outcome> {
    let (mut endpoint, peer, _) = link(gate, config)?;
    let [own, other] = names(gate).map(SocketAddr::from_abstract_name);
    let listener = UnixListener::bind_addr(&own?)?;
    gate.exchange(0);
    let socket =
        &if part.leads { listener.accept()?.0 } else { UnixStream::connect_addr(&other?)? };
    let together = |subject| Together { subject, socket, cpus, leads: part.leads };
    let mut transom = together(part.over(Piped::new(Serving(&mut endpoint, peer), part)?));
    let mut floor = together(part.over(Piped::new(socket, part)?));
    measure::compare(gate, &mut transom, &mut floor)
}
