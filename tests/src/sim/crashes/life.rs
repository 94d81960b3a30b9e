//! A rank's lives, and how each finds its peers: the part that a shim plays.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::offset_of;

use fastrand::Rng;
use transom_core::endpoint::{End, Wait, Window, WindowEvent};
use transom_core::layout::{HELLO_ECHO_SHIFT, HELLO_ID_MASK, Header};
use transom_core::link::{Link, LinkError};
use transom_core::memory::{Memory, Regions};

use super::ledger::Session;
use super::user::User;
use super::{CALLS, World};
use crate::sim::rank::Board;
use crate::sim::setup::{Engine, Setup};
use crate::sim::{Bell, Half, Medium, Port, Shared, Tap, Words};

/// A rank's latest life, and the links that have been made for it and that it has yet to add.
#[derive(Default)]
pub(super) struct Door<const HOST: bool> {
    tap: Option<Tap>,
    links: VecDeque<(Link<Port<Words<HOST>>>, Session)>,
}

pub(super) enum Wiring<const HOST: bool> {
    /// For each rank, the region that it writes for each other.
    Windows(Vec<Vec<Words<HOST>>>),
    Fresh(RefCell<Vec<Door<HOST>>>),
}

impl<const HOST: bool> Wiring<HOST> {
    pub fn windows(setups: &[Setup], rng: &mut Rng) -> Self {
        let regions = |own: &Setup| {
            setups.iter().map(|_| Words::new(own.link.geometry.region_size(), rng)).collect()
        };
        Self::Windows(setups.iter().map(regions).collect())
    }

    pub fn fresh(ranks: usize) -> Self {
        Self::Fresh((0..ranks).map(|_| Door::default()).collect::<Vec<_>>().into())
    }

    /// How every session ends.
    pub fn end(&self) -> End {
        match self {
            Self::Windows(_) => End::Failed(LinkError::Reset),
            Self::Fresh(_) => End::Died,
        }
    }

    /// An operating system tells of a death. Across a window, only the restart shows.
    pub fn tell_of_death(&self, board: &Board) {
        if let Self::Fresh(_) = self {
            board.bells.iter().for_each(Bell::ring);
        }
    }
}

impl<const HOST: bool> World<HOST> {
    fn half(&self, [own, peer]: [usize; 2], tap: &Tap, rng: &mut Rng) -> Half {
        let bells = [&self.board.bells[own], &self.board.bells[peer]];
        self.setups[own].half(bells, tap, &self.shelf, rng.fork())
    }

    /// Makes fresh links between a new life and every living rank.
    fn introduce(&self, doors: &mut [Door<HOST>], rank: usize, tap: &Tap, rng: &mut Rng) {
        doors[rank] = Door::default();
        for other in 0..doors.len() {
            let Some(theirs) = doors[other].tap.clone().filter(|it| !it.is_cut()) else { continue };
            let sides = [([rank, other], [tap, &theirs]), ([other, rank], [&theirs, tap])];
            let halves = sides.map(|(ranks, [own, _])| self.half(ranks, own, rng));
            let (links, name) =
                (self.switch.without(|| Shared::<HOST>.join(halves, rng)), rng.u32(..));
            for (link, (ranks, [own, theirs])) in links.into_iter().zip(sides) {
                let (own, theirs) = (own.clone(), Some(theirs.clone()));
                let session = Session { ranks, name, own, theirs, ended: false };
                doors[ranks[0]].links.push_back((link, session));
            }
            self.board.bells[other].ring();
        }
        doors[rank].tap = Some(tap.clone());
    }
}

/// From a start to the next kill.
struct Life<const HOST: bool> {
    user: User<HOST>,
    /// With the rank that each leads to.
    windows: Vec<(usize, Window<Port<Words<HOST>>>)>,
}

impl<const HOST: bool> Life<HOST> {
    fn new(world: &World<HOST>, rank: usize, rng: &mut Rng) -> Self {
        let (tap, ranks, mut windows) = (Tap::new(&world.switch), world.setups.len(), Vec::new());
        match &world.wiring {
            Wiring::Fresh(doors) => world.introduce(&mut doors.borrow_mut(), rank, &tap, rng),
            Wiring::Windows(all) => {
                for other in (0..ranks).filter(|&other| other != rank) {
                    let (own, peer) = (all[rank][other].clone(), all[other][rank].clone());
                    let link = world.half([rank, other], &tap, rng).link(Regions { own, peer });
                    windows.push((other, Window::new(link)));
                }
            }
        }
        // Without a spare place, a new peer waits until its forerunner's messages are received.
        let places = ranks - rng.usize(..2);
        let engine = Engine::new(&world.setups[rank], places, &world.shelf, rng);
        Self { user: User::new(rank, engine, tap, rng.fork()), windows }
    }

    /// Adds the peers that have come, and ends those that have gone. Returns whether there were any,
    /// or may be more.
    fn connect(&mut self, world: &World<HOST>) -> bool {
        let Self { user, windows } = self;
        let mut news = false;
        match &world.wiring {
            Wiring::Fresh(doors) => {
                let next = || doors.borrow_mut()[user.rank].links.pop_front();
                if let Some((link, session)) = (!user.engine.is_full()).then(next).flatten() {
                    let peer = user.engine.add(link).unwrap();
                    user.joined(world, peer, session);
                    news = true;
                }
                for peer in user.dead_peers(world) {
                    user.engine.hang_up(peer, End::Died);
                }
            }
            Wiring::Windows(all) => {
                for (other, window) in &mut *windows {
                    let Some(event) = window.poll(&mut user.engine) else { continue };
                    let WindowEvent::Joined(peer) = event else { panic!("{event:?}") };
                    let hello = all[user.rank][*other].load(offset_of!(Header, hello));
                    let [id, echo] =
                        [hello, hello >> HELLO_ECHO_SHIFT].map(|it| it & HELLO_ID_MASK);
                    let name = if user.rank < *other { id << 16 | echo } else { echo << 16 | id };
                    let (ranks, own) = ([user.rank, *other], user.tap.clone());
                    user.joined(
                        world,
                        peer,
                        Session { ranks, name, own, theirs: None, ended: false },
                    );
                }
            }
        }
        while let Some(ended) = user.engine.take_ended() {
            assert_eq!(ended.end, world.wiring.end());
            user.left(world, ended.peer);
            let window = windows.iter_mut().find(|(_, it)| it.peer() == Some(ended.peer));
            window
                .into_iter()
                .zip([ended])
                .for_each(|((_, it), ended)| it.take_back(&mut user.engine, ended));
            news = true;
        }
        news || windows.iter().any(|(_, window)| window.is_stale())
    }
}

/// One rank, through all its lives.
pub(super) struct Member<const HOST: bool> {
    rank: usize,
    life: Option<Life<HOST>>,
    /// Kept to the end, because a peer may be copying from their buffers still.
    former: Vec<Life<HOST>>,
    /// How many of those have had their memory overwritten.
    wiped: usize,
    /// The steps until it restarts.
    down: u8,
    /// The calls that it has yet to make in this wave.
    calls: u32,
    rng: Rng,
}

impl<const HOST: bool> Member<HOST> {
    pub fn new(rank: usize, rng: Rng) -> Self {
        Self { rank, life: None, former: Vec::new(), wiped: 0, down: 0, calls: 0, rng }
    }

    pub fn user(&mut self) -> &mut User<HOST> {
        &mut self.life.as_mut().expect("a rank that is down does not sleep").user
    }

    pub fn begin_wave(&mut self) {
        self.calls = self.rng.u32(..=CALLS);
        self.life.iter_mut().for_each(|life| life.user.stop_draining());
    }

    pub fn step(&mut self, world: &World<HOST>) {
        let Self { rank, life, down, calls, rng, .. } = self;
        if *down != 0 {
            return *down -= 1;
        }
        let life = life.get_or_insert_with(|| Life::new(world, *rank, rng));
        let (bell, may_sleep) = (&world.board.bells[*rank], *calls == 0 && rng.bool());
        if may_sleep {
            bell.clear();
        }
        let mut busy = life.connect(world);
        let user = &mut life.user;
        if !user.tap.is_cut() && !life.windows.is_empty() {
            // Its peers can now see that their sessions are over.
            self.former[self.wiped..].iter_mut().for_each(|life| life.user.wipe());
            self.wiped = self.former.len();
        }
        if *calls != 0 && user.call(world).is_some() {
            *calls -= 1;
        } else if *calls == 0 || user.engine.is_full() {
            busy |= user.drain(world);
        }
        busy |= user.engine.progress_somehow(rng);
        busy |= user.collect(world).unwrap_or(true);
        // One thread has no store buffers, so the timer must never be needed.
        let arms = may_sleep && !busy || rng.u8(..16) == 0;
        if !arms || user.engine.doze(world.board.now.get()) == Wait::No || busy {
            bell.ring();
        }
        if user.tap.is_cut() {
            (*down, *calls) = (rng.u8(..40), *calls + rng.u32(..CALLS / 4));
            self.former.extend(self.life.take());
            bell.ring();
        }
    }

    pub fn check_nothing_is_left(&mut self, world: &World<HOST>) {
        self.user().check_nothing_is_left(world);
    }
}
