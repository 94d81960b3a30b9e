//! Opens each transport for a figure, as the other processes do.

mod driver;
mod udp;

use std::collections::BTreeMap;

use anyhow::Result;
use transom_bench::figure::Pattern;
use transom_bench::floor::Method;
use transom_bench::pipe::{Awaited, wire_one};
use transom_bench::socket::{Sleep, Socket};
use transom_bench::traffic::{Boxed, Part};
use transom_bench::transom::{self, Active, Link, Threaded, Views};
use transom_linux::{Config, Waiting};

use crate::options::beside;
use crate::questions::Who;
use driver::Driver;

pub struct Opener {
    config: Config,
    /// Whether the environment keeps the peers from their kernel copy.
    copies: bool,
    drivers: BTreeMap<&'static str, Driver>,
}

impl Opener {
    pub fn new(spins: bool, copies: bool) -> Self {
        let config = if spins { Config::new() } else { Config::new().waiting(Waiting::BusyPoll) };
        Self { config, copies, drivers: BTreeMap::new() }
    }

    fn driver(&mut self, name: &'static str) -> Result<Driver> {
        let driver = Driver::load(&beside(&format!("{name}.so"))?)?;
        Ok(*self.drivers.entry(name).or_insert(driver))
    }

    /// Each of its variants, with a name. The plain one has none.
    pub fn open<'a>(
        &mut self,
        who: Who,
        part: &Part<'a>,
    ) -> Result<Vec<(&'static str, Boxed<'a>)>> {
        let (team, figure, config) = (part.team, part.figure, self.config.clone());
        let link = || wire_one(team, figure, || Link::open(&config));
        let queues = figure.pattern == Pattern::Stream && figure.situation.peers() == 1;
        let mut posted = None;
        let mut peer = |name| {
            let driver = self.driver(name)?;
            if queues && who.has_tags() {
                posted = Some(part.queued(wire_one(team, figure, || driver.open(part))?));
            }
            part.between(|| driver.open(part))
        };
        let waiting = match who {
            Who::Ucx => peer("ucx")?,
            Who::Uct => peer("uct")?,
            Who::Mpi => peer("mpi")?,
            Who::Libfabric => peer("libfabric")?,
            Who::Iceoryx2 => peer("iceoryx2")?,
            Who::Aeron => peer("aeron")?,
            Who::Iceoryx2Views => {
                let driver = self.driver("iceoryx2")?.views()?;
                Part { inbox: part.inbox.clone().ends_only(), ..part.clone() }
                    .between(|| driver.open(part))?
            }
            Who::Transom => {
                // Beside the peers' second run, one variant is enough to pair with.
                posted = (queues && !self.copies).then(link).transpose()?.map(|it| part.queued(it));
                part.between(|| Link::open(&config))?
            }
            Who::FromSegment => {
                let part = transom::in_segment(part)?;
                posted = Some(part.queued(link()?));
                part.through(link()?)
            }
            Who::Active => part.over(Active::new(link()?, part)?),
            Who::Awaited => part.through(Awaited(link()?)),
            Who::Threaded => part.through(Threaded::from(link()?)),
            Who::Views => part.over(Views::new(link()?, part)?),
            Who::Asleep(sleeper) => sleeper.transom(part, &Config::new())?,
            Who::Bridged(loss) => part.through(udp::bridged(part, &config, loss)?),
            Who::Socket => part.between(|| Socket::open(Sleep::Never))?,
            Who::SocketAsleep(sleeper) => sleeper.socket(part)?,
            Who::RawUdp => part.through(udp::Raw::open(team)?),
            Who::Floor(method) => method.open(part)?,
            Who::Futex => transom_bench::wake::floor(part)?,
        };
        let names = match who {
            Who::Floor(Method::Kernel) => ["kernel copy", ""],
            _ if self.copies && who.has_tags() => ["no kernel copy", "posted, no kernel copy"],
            _ => ["", "posted"],
        };
        Ok(names.into_iter().zip([waiting].into_iter().chain(posted)).collect())
    }

    pub fn close(self) {
        self.drivers.values().for_each(Driver::end);
    }
}
