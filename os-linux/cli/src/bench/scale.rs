//! Many idle peers, and both processes on one core.

use anyhow::{Context, Result};
use transom_bench::measure::{Samples, Subject};
use transom_bench::pipe::{Pipe, wire_one};
use transom_bench::socket::{Sleep, Socket};
use transom_bench::team::{self, Team};
use transom_bench::traffic::{Boxed, Part};
use transom_bench::transom::Link;
use transom_linux::{Config, Endpoint};

const IDLE_PEERS: usize = 1000;

/// Gives an endpoint many idle peers, which are in this process too.
pub fn idle_peers(link: &mut Link) -> Result<Vec<Endpoint>> {
    let small =
        Config::new().max_peers(1).max_operations(1).max_keys(0).active_limit(64).reserve(0);
    let add = |_| {
        let mut idle = small.clone().open()?;
        idle.start_connect(&link.name)?;
        link.accept().map(|_| idle)
    };
    (0..IDLE_PEERS).map(add).collect::<Result<_>>().context("cannot link the idle peers")
}

/// Has the follower join the leader on its CPU for each batch. Between batches both spin.
pub struct Together<'a> {
    subject: Boxed<'a>,
    socket: Socket,
    team: &'a Team,
}

impl<'a> Together<'a> {
    pub fn new(part: &Part<'a>, subject: Boxed<'a>) -> Result<Self> {
        let socket = wire_one(part.team, part.figure, || Socket::open(Sleep::InCall))?;
        Ok(Self { subject, socket, team: part.team })
    }
}

impl Subject for Together<'_> {
    fn batch(&mut self, samples: &mut Samples) -> Result<()> {
        if self.team.leads() {
            self.subject.batch(samples)?;
            self.socket.recv(&mut [0])
        } else {
            team::pin(self.team.cpus[0])?;
            self.subject.batch(samples)?;
            team::pin(self.team.cpus[1])?;
            self.socket.send(0, &[0])
        }
    }
}
