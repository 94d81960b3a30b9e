//! The endpoints of a scene, and their buffers.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::rc::Rc;

use fastrand::Rng;
use transom_core::endpoint::{Config, End, Error, Filter, OpId, Options, PeerId, View};
use transom_core::layout::{Capabilities, Geometry, KIND_STOP};
use transom_core::link::{Head, Incoming, Link};
use transom_core::transfer::Spans;
use zerocopy::{FromBytes, IntoBytes};

use crate::cases::Store;
use crate::payload::pattern;
use crate::sim::heap::NoLeak;
use crate::sim::port::Shelf;
use crate::sim::setup::{Engine, Setup};
use crate::sim::tap::Switch;
use crate::sim::{Bell, Blame, Half, Medium, Port, Shared, Tap, Words, seeds};

pub const GEOMETRY: Geometry =
    Geometry { line: 32, slot_size: 128, slot_count: 16, buffer_size: 1024, buffer_count: 12 };
pub const EAGER: usize = 3000;
pub const SHARE: usize = 4096;
/// A message of this length is offered.
pub const LARGE: usize = 20_000;

pub type Side<const HOST: bool = true> = Engine<Words<HOST>>;

pub fn play(scene: fn(u64)) {
    for seed in seeds(16) {
        let _guards = (Blame("the scene", seed), NoLeak::new());
        scene(seed);
    }
}

pub struct Client<const HOST: bool = true> {
    pub engine: Side<HOST>,
    /// Its id for the server, and the server's for it.
    pub server: PeerId,
    pub id: PeerId,
}

/// Both sides' choices, without peer copy.
fn setup(rng: &mut Rng) -> Setup {
    let mut setup = Setup::new(Store::Ample, rng);
    setup.link.geometry = GEOMETRY;
    setup.link.capabilities = Capabilities::all() - Capabilities::PEER_COPY;
    setup.endpoint = Config::new().eager_limit(EAGER).share(SHARE as u32);
    setup
}

fn half(setup: &Setup, shelf: &Shelf, rng: &mut Rng) -> Half {
    setup.half([&Bell::default(); 2], &Tap::new(&Rc::<Switch>::default()), shelf, rng.fork())
}

/// A server and its clients, all with the usual choices but for the `change`.
pub fn star<const HOST: bool, const CLIENTS: usize>(
    seed: u64,
    change: impl FnOnce(&mut Setup),
) -> (Side<HOST>, Box<[Client<HOST>; CLIENTS]>) {
    let (mut rng, shelf) = (Rng::with_seed(seed), Shelf::default());
    let mut setup = setup(&mut rng);
    change(&mut setup);
    let mut server = Engine::new(&setup, CLIENTS, &shelf, &mut rng);
    let join = |_| {
        let links = Shared::<HOST>.join([(); 2].map(|()| half(&setup, &shelf, &mut rng)), &mut rng);
        Client::new(&mut server, links, &mut rng)
    };
    let clients: Box<[_]> = (0..CLIENTS).map(join).collect();
    (server, clients.try_into().ok().unwrap())
}

/// A server that has yet to attach the region of its one client, which has these capabilities.
pub fn unanswered<const HOST: bool>(
    seed: u64,
    offered: Capabilities,
) -> (Side<HOST>, Client<HOST>) {
    let (mut rng, shelf) = (Rng::with_seed(seed), Shelf::default());
    let mut server = Engine::new(&setup(&mut rng), 1, &shelf, &mut rng);
    let mut halves = [(); 2].map(|()| half(&server.setup, &shelf, &mut rng));
    halves[0].config.capabilities &= offered;
    let mut links = Shared::<HOST>::open(halves, &mut rng);
    links[0].attach().unwrap();
    let client = Client::new(&mut server, links, &mut rng);
    (server, client)
}

/// As `star`, with one client.
pub fn pair<const HOST: bool>(
    seed: u64,
    change: impl FnOnce(&mut Setup),
) -> (Side<HOST>, Client<HOST>) {
    let (server, clients) = star(seed, change);
    let [client] = *clients;
    (server, client)
}

pub fn with_peer_copy(setup: &mut Setup) {
    setup.link.capabilities |= Capabilities::PEER_COPY;
}

impl<const HOST: bool> Client<HOST> {
    fn new(
        server: &mut Side<HOST>,
        [near, far]: [Link<Port<Words<HOST>>>; 2],
        rng: &mut Rng,
    ) -> Self {
        let mut engine = Engine::new(&server.setup, 1, &server.shelf, rng);
        let (own, id) = (engine.add(near).unwrap(), server.add(far).unwrap());
        let mut client = Self { engine, server: own, id };
        client.settle(server);
        client
    }

    /// Runs both sides until nothing moves.
    pub fn settle(&mut self, server: &mut Side<HOST>) {
        while self.engine.progress() | server.progress() {}
    }

    /// Sends an empty message, and settles.
    pub fn send(&mut self, server: &mut Side<HOST>, tag: Option<u64>, options: Options) {
        let to = tag.map_or(self.server.into(), |tag| self.server.tag(tag)).options(options);
        self.engine.post_send(to, Spans::default()).unwrap();
        self.settle(server);
    }

    /// Posts a send of the pattern for this tag, and leaves the server alone.
    pub fn post(&mut self, tag: u64, len: usize) -> OpId {
        self.engine.post_send(self.server.tag(tag), Bytes::of(tag, len).spans()).unwrap()
    }

    /// Lends a message, which the server then views.
    pub fn show(&mut self, server: &mut Side<HOST>) -> View {
        let loan = self.engine.lend(self.server, 8).unwrap();
        self.engine.post_loan(self.server.into(), loan).unwrap();
        server.run();
        let op = server.post_recv(Filter::from(self.id).view(), room(0)).unwrap();
        server.take_result(op).unwrap().unwrap().view.unwrap()
    }

    pub fn link(&mut self) -> &mut Link<Port<Words<HOST>>> {
        self.engine.link(self.server).unwrap()
    }

    /// Sends a frame that its engine knows nothing of.
    pub fn forge(&mut self, head: Head, records: &[u8], len: usize) {
        assert!(self.link().send(head, records, &vec![0xEE; len][..], 0, len));
    }

    /// Takes the server's next frame past its engine, and returns the first record.
    pub fn intercept<R: FromBytes + IntoBytes>(&mut self, kind: u8) -> R {
        let link = self.link();
        let mut frame: Incoming = link.peek().unwrap().expect("the server has sent no frame");
        assert_eq!(frame.head.kind, kind);
        let record = frame.record(&link.regions().peer).unwrap();
        link.consume().unwrap();
        record
    }
}

impl<const HOST: bool> Side<HOST> {
    /// Runs alone until nothing moves.
    pub fn run(&mut self) {
        while self.progress() {}
    }

    /// Stops polling the peers that have nothing to do.
    pub fn fall_idle(&mut self) {
        (0..3).for_each(|_| _ = self.sweep(0, |_| true));
    }

    /// The length that an operation has ended with, if it has.
    pub fn length(&mut self, op: OpId) -> Option<Result<usize, Error>> {
        self.take_result(op).map(|result| result.map(|message| message.len))
    }

    /// How the next of its peers has ended.
    pub fn next_end(&mut self) -> Option<(PeerId, End)> {
        self.take_ended().map(|ended| (ended.peer, ended.end))
    }

    /// Fills the FIFO to a peer with frames that change nothing.
    pub fn fill_fifo(&mut self, peer: PeerId) {
        let link = self.link(peer).unwrap();
        while link.send_records(Head::new(KIND_STOP, 0), &[]) {}
    }
}

/// A buffer that outlasts every endpoint.
#[derive(Clone, Copy)]
pub struct Bytes(*mut [u8]);

impl Bytes {
    pub fn of(seed: u64, len: usize) -> Self {
        Self(pattern(seed, len).leak())
    }

    pub fn zeroed(len: usize) -> Self {
        Self(vec![0; len].leak())
    }

    /// Memory that the scene's shelf keeps.
    pub fn kept(segment: NonNull<[u8]>) -> Self {
        Self(segment.as_ptr())
    }

    pub fn spans(self) -> Spans {
        // SAFETY: it outlasts the endpoints, and no reference to it is kept.
        unsafe { Spans::one(self.0) }
    }

    pub fn to_vec(self) -> Vec<u8> {
        // SAFETY: endpoints touch it only during their calls.
        unsafe { (*self.0).to_vec() }
    }
}

/// A buffer whose bytes do not matter.
pub fn room(len: usize) -> Spans {
    Bytes::zeroed(len).spans()
}
