//! Each transport behind the same few calls. An error ends the process, with its cause.

mod driver;
pub mod floor;
mod socket;
mod transom;
mod udp;

use std::path::Path;

use anyhow::Result;
use transom_linux::Config;

use crate::pair::Pair;
use crate::payload::Arena;
use crate::targets::{Figure, Test, Who};
use crate::traffic::Traffic;
use driver::Driver;
use floor::Floor;
use transom::{Active, Link, Views};

/// Moves messages between the two processes, in order.
pub trait Channel {
    /// Whether only the two ends of a message are written and read, in place.
    const VIEWS: bool = false;

    /// Returns once `message` may be changed.
    fn send(&mut self, message: &[u8]);

    /// Receives a message that fills `buffer` exactly.
    fn recv(&mut self, buffer: &mut [u8]);

    /// Finishes what the other side may still wait for.
    fn progress(&mut self) {}

    /// Both processes call it before a figure.
    fn prepare(&mut self, _: Figure) {}

    /// Where its messages must lie, if not in the common buffers.
    fn source(&self) -> Option<Arena> {
        None
    }
}

/// A channel that can have several operations under way, each in a slot below the window.
pub trait Posted: Channel {
    /// # Safety
    /// The message stays as it is until the [`wait`](Self::wait) for this slot.
    unsafe fn post_send(&mut self, slot: usize, message: *const [u8]);

    /// # Safety
    /// The buffer is left alone until the [`wait`](Self::wait) for this slot.
    unsafe fn post_recv(&mut self, slot: usize, buffer: *mut [u8]);

    fn wait(&mut self, slot: usize);
}

/// A channel with its traffic, whatever its type.
pub trait Runner {
    fn prepare(&mut self, traffic: &mut Traffic);
    fn batch(&mut self, traffic: &mut Traffic);
    fn progress(&mut self);
    fn copies(&self) -> bool;
}

struct Running<C> {
    channel: C,
    batch: fn(&mut Traffic, &mut C),
}

impl<C: Channel> Running<C> {
    fn with_source(&mut self, traffic: &mut Traffic, work: impl FnOnce(&mut Traffic, &mut C)) {
        let common = traffic.outbound.arena;
        traffic.outbound.arena = self.channel.source().unwrap_or(common);
        work(traffic, &mut self.channel);
        traffic.outbound.arena = common;
    }
}

impl<C: Channel> Runner for Running<C> {
    fn prepare(&mut self, traffic: &mut Traffic) {
        self.channel.prepare(traffic.figure);
        if self.channel.source().is_some() {
            self.with_source(traffic, |traffic, _| traffic.begin(traffic.figure));
        }
    }

    fn batch(&mut self, traffic: &mut Traffic) {
        self.with_source(traffic, self.batch);
    }

    fn progress(&mut self) {
        self.channel.progress();
    }

    fn copies(&self) -> bool {
        !C::VIEWS
    }
}

pub struct Contender {
    pub who: Who,
    /// How it is called.
    pub style: &'static str,
    pub runner: Box<dyn Runner>,
}

impl Contender {
    pub fn waiting<C: Channel + 'static>(who: Who, channel: C) -> Self {
        let style = match who {
            Who::Floor => "two copies",
            Who::KernelFloor => "kernel copy",
            Who::SegmentFloor => "one copy",
            _ => "",
        };
        Self { who, style, runner: Box::new(Running { channel, batch: Traffic::waiting }) }
    }

    fn posted<C: Posted + 'static>(who: Who, channel: C) -> Self {
        Self { who, style: "posted", runner: Box::new(Running { channel, batch: Traffic::posted }) }
    }

    fn both<C: Posted + 'static>(who: Who, [first, second]: [C; 2]) -> Vec<Self> {
        vec![Self::waiting(who, first), Self::posted(who, second)]
    }

    /// Whether this variant can be the best at a figure.
    pub fn runs(&self, figure: Figure) -> bool {
        match self.style {
            "posted" => figure.test == Test::Stream,
            "kernel copy" => figure.size >= 4 << 10,
            "loan" => figure.size <= 16 << 10,
            _ => true,
        }
    }
}

/// Opens each contender in turn, as the other process does.
pub struct Opener<'a> {
    pair: &'static Pair,
    config: Config,
    folder: &'a Path,
    drivers: Vec<(&'static str, Driver)>,
}

impl<'a> Opener<'a> {
    /// `config` is Transom's, and `folder` has the peers' drivers.
    pub fn new(pair: &'static Pair, config: Config, folder: &'a Path) -> Self {
        Self { pair, config, folder, drivers: Vec::new() }
    }

    fn driver(&mut self, name: &'static str) -> Result<Driver> {
        if let Some(&(_, driver)) = self.drivers.iter().find(|(other, _)| *other == name) {
            return Ok(driver);
        }
        let driver = Driver::open(&self.folder.join(format!("{name}.so")), self.pair)?;
        self.drivers.push((name, driver));
        Ok(driver)
    }

    pub fn open(&mut self, who: Who) -> Result<Vec<Contender>> {
        let (pair, config) = (self.pair, self.config.clone());
        let local = || Link::local(pair, config.clone());
        let one = |contender| vec![contender];
        Ok(match who {
            Who::Transom => Contender::both(who, [local()?, local()?]),
            Who::TransomSar => {
                let sar = || Link::local(pair, config.clone().peer_copy(false));
                Contender::both(who, [sar()?, sar()?])
            }
            Who::TransomActive => one(Contender::waiting(who, Active::new(local()?)?)),
            Who::TransomSegment => {
                let sharing = || local()?.with_segment(1 << 20);
                Contender::both(who, [sharing()?, sharing()?])
            }
            Who::TransomView => [("loan", local()?), ("segment", local()?.with_segment(16 << 20)?)]
                .map(|(style, link)| Contender {
                    style,
                    ..Contender::waiting(who, Views::new(link))
                })
                .into(),
            Who::TransomUdp => one(Contender::waiting(who, udp::bridged(pair, config, 0)?)),
            Who::TransomLossy => one(Contender::waiting(who, udp::bridged(pair, config, 1)?)),
            Who::RawUdp => one(Contender::waiting(who, udp::Raw::open(pair)?)),
            Who::Ucx => Contender::both(who, [self.driver("ucx")?.with_posting()?; 2]),
            Who::Mpi => Contender::both(who, [self.driver("mpi")?.with_posting()?; 2]),
            Who::Libfabric => Contender::both(who, [self.driver("libfabric")?.with_posting()?; 2]),
            Who::Uct => one(Contender::waiting(who, self.driver("uct")?)),
            Who::Iceoryx2 => one(Contender::waiting(who, self.driver("iceoryx2")?)),
            Who::Iceoryx2View => one(Contender::waiting(who, self.driver("iceoryx2")?.views()?)),
            Who::Socket => one(Contender::waiting(who, socket::open(pair)?)),
            Who::Floor | Who::KernelFloor | Who::SegmentFloor => {
                one(Contender::waiting(who, Floor::new(pair, Some(who))))
            }
        })
    }

    pub fn close(self) {
        self.drivers.iter().rev().for_each(|(_, driver)| driver.close());
    }
}
