//! What a transport must offer, and how its ports are linked for a figure.

#![allow(unsafe_code)]

use std::time::Duration;

use anyhow::{Result, ensure};
use transom_linux::Counters;

use crate::figure::{Figure, Situation};
use crate::team::{Team, doze};

/// How long two ports have to find each other.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Moves one message at a time, from any buffer to any buffer.
pub trait Pipe {
    /// Whether messages arrive in the order sent. Those of different peers need not.
    const ORDERED: bool = true;
    /// How many messages it needs to find its fastest way.
    const LEARNS: usize = 1;

    /// Sends on the link with this index, and returns once `message` may be changed.
    fn send(&mut self, link: usize, message: &[u8]) -> Result<()>;

    /// Receives a message from any link. It must fill `buffer` exactly.
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()>;

    /// Finishes what another process may still wait for.
    fn progress(&mut self) {}

    /// Those of its endpoint, if it is Transom.
    fn counters(&self) -> Option<Counters> {
        None
    }
}

/// A pipe that can have several operations under way on its one link, each in a slot.
pub trait Posted: Pipe {
    /// # Safety
    /// The message stays as it is until the [`wait`](Self::wait) for this slot.
    unsafe fn post_send(&mut self, slot: usize, message: *const [u8]) -> Result<()>;

    /// # Safety
    /// The buffer is left alone until the [`wait`](Self::wait) for this slot.
    unsafe fn post_recv(&mut self, slot: usize, buffer: *mut [u8]) -> Result<()>;

    fn wait(&mut self, slot: usize) -> Result<()>;
}

/// A pipe that can be linked with others of its kind.
pub trait Port: Pipe {
    fn address(&self) -> Vec<u8>;

    /// Both ends call this at once. Exactly one of them `calls`.
    fn link(&mut self, address: &[u8], calls: bool) -> Result<()>;

    /// Posts the receives or sends the messages that make a situation. Others need nothing.
    fn burden(&mut self, _: Situation) -> Result<()> {
        Ok(())
    }
}

/// This process's ports for a figure, all linked. There is one, unless the leader plays many peers.
pub fn wire<P: Port>(
    team: &Team,
    figure: Figure,
    mut open: impl FnMut() -> Result<P>,
) -> Result<Vec<P>> {
    let count = if team.leads() { figure.situation.peers() } else { 1 };
    let mut ports = (0..count).map(|_| open()).collect::<Result<Vec<_>>>()?;
    let wait = |port: &mut P| (port.progress(), doze()).1;
    for (index, [caller, callee]) in figure.links(team.cpus.len()).into_iter().enumerate() {
        let port = &mut ports[index % count];
        let addresses = team.gather(&port.address(), || wait(port));
        if team.rank == caller || team.rank == callee {
            port.link(&addresses[caller + callee - team.rank], team.rank == caller)?;
        }
        team.meet(|| wait(port));
    }
    ports[0].burden(figure.situation)?;
    team.meet(|| wait(&mut ports[0]));
    Ok(ports)
}

/// [`wire`], for a figure with one port in each process.
pub fn wire_one<P: Port>(
    team: &Team,
    figure: Figure,
    open: impl FnMut() -> Result<P>,
) -> Result<P> {
    ensure!(figure.situation.peers() == 1, "these calls are measured with one peer only");
    Ok(wire(team, figure, open)?.remove(0))
}

#[inline(always)]
pub fn fills(len: usize, buffer: &[u8]) -> Result<()> {
    ensure!(len == buffer.len(), "a message has {len} bytes instead of {}", buffer.len());
    Ok(())
}

/// Many links between the two processes, which take turns: the leader's ports, or the follower's one.
pub struct InTurn<P> {
    ports: Vec<P>,
    /// One less than the number of links, which is a power of two.
    mask: usize,
    sent: usize,
    received: usize,
}

impl<P> InTurn<P> {
    pub fn new(ports: Vec<P>, links: usize) -> Self {
        assert!(links.is_power_of_two());
        Self { ports, mask: links - 1, sent: 0, received: 0 }
    }
}

impl<P: Pipe> Pipe for InTurn<P> {
    const ORDERED: bool = false;

    #[inline(always)]
    fn send(&mut self, _: usize, message: &[u8]) -> Result<()> {
        let turn = self.sent;
        self.sent = (turn + 1) & self.mask;
        let (port, link) = if self.ports.len() == 1 { (0, turn) } else { (turn, 0) };
        self.ports[port].send(link, message)
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        let turn = self.received;
        self.received = (turn + 1) & (self.ports.len() - 1);
        self.ports[turn].recv(buffer)
    }

    fn progress(&mut self) {
        self.ports.iter_mut().for_each(P::progress);
    }

    fn counters(&self) -> Option<Counters> {
        self.ports[0].counters()
    }
}

/// Posts each operation, and waits for it at once.
pub struct Awaited<P>(pub P);

impl<P: Posted> Pipe for Awaited<P> {
    const LEARNS: usize = P::LEARNS;

    #[inline(always)]
    fn send(&mut self, _: usize, message: &[u8]) -> Result<()> {
        // SAFETY: the wait follows.
        unsafe { self.0.post_send(0, message) }?;
        self.0.wait(0)
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        // SAFETY: as above.
        unsafe { self.0.post_recv(0, buffer) }?;
        self.0.wait(0)
    }

    fn progress(&mut self) {
        self.0.progress();
    }

    fn counters(&self) -> Option<Counters> {
        self.0.counters()
    }
}
