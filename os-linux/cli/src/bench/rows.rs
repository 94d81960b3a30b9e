//! What takes turns with which floor, for each test.

use anyhow::Result;
use transom_bench::figure::{Figure, Situation, name};
use transom_bench::floor::Method;
use transom_bench::measure::{self, Outcome, Subject};
use transom_bench::pipe::{Awaited, InTurn, wire, wire_one};
use transom_bench::socket::{Sleep, Socket};
use transom_bench::tasks;
use transom_bench::team::Team;
use transom_bench::traffic::Part;
use transom_bench::transom::{self, Active, Link, Threaded, Views};
use transom_bench::wake::Sleeper;
use transom_linux::{Config, Protocol, Waiting};

use super::echo::{self, Echo};
use super::listener;
use super::matching::Matching;
use super::plan::{Api, Args, Case, Test, Wait};
use super::remote::{Access, Sums, Trips, Writes};
use super::report::Row;
use super::scale::{self, Together};
use super::server::Service;
use super::share::{self, Traffic};

struct Bench<'a> {
    args: &'a Args,
    part: Part<'a>,
    config: Config,
}

/// `spare` is a CPU that the team leaves free, if there is one.
pub fn measure(
    team: &Team,
    spare: Option<usize>,
    args: &Args,
    &Case { test, api, figure }: &Case,
) -> Result<Vec<Row>> {
    let config = Config::new().peer_copy(!args.no_peer_copy);
    let config = if api == Api::Am { config.active_limit(64 << 20) } else { config };
    let config = match args.wait {
        // A receiver that polls needs no waking, and on one CPU would only use up its time slice.
        Wait::Poll
            if !matches!(
                test,
                Test::Wake | Test::OneCore | Test::Echo | Test::Server | Test::Listener
            ) =>
        {
            config.waiting(Waiting::BusyPoll)
        }
        Wait::Sleep if test != Test::Echo => config.waiting(Waiting::Sleep),
        _ => config,
    };
    let bench = Bench { args, part: Part::new(team, figure)?, config };
    match test {
        Test::Match => [true, false].into_iter().map(|posts| bench.matching(posts)).collect(),
        Test::Crowd => Ok(vec![bench.crowd()?]),
        Test::OneCore => Ok(vec![bench.one_core()?]),
        Test::Echo => Ok([bench.echo(1)?, bench.echo(64)?].concat()),
        Test::Server => bench.server(),
        Test::Listener => Ok(vec![bench.listener()?]),
        Test::Remote => bench.remote(),
        Test::Wake => bench.wake(),
        Test::Choice => bench.choice(),
        Test::Share => bench.share(spare, &[("round trip", Traffic::Echo)]),
        Test::ShareStream => bench.share(
            spare,
            &[("to firmware", Traffic::ToFirmware), ("from firmware", Traffic::FromFirmware)],
        ),
        _ => Ok(vec![bench.traffic(api)?]),
    }
}

fn row(case: &str, protocol: &str, method: &'static str, [floor, ours]: [Outcome; 2]) -> Row {
    Row { case: case.into(), protocol: protocol.into(), method, outcome: ours, floor: floor.time }
}

impl Bench<'_> {
    fn compare<const N: usize>(&self, subjects: [&mut dyn Subject; N]) -> Result<[Outcome; N]> {
        measure::compare(self.part.team, self.args.time, subjects)
    }

    fn link(&self) -> Result<Link> {
        wire_one(self.part.team, self.part.figure, || Link::open(&self.config))
    }

    /// The system may allow peer copy in one direction only. Then the floor must do without.
    fn protocol(&self, link: &mut Link) -> Result<Protocol> {
        let protocol = link.endpoint.peer_info(link.peers[0])?.protocol(self.part.figure.size);
        let both = self.part.team.swap((protocol == Protocol::PeerCopy).into()) != 0;
        Ok(if protocol == Protocol::PeerCopy && !both { Protocol::Sar } else { protocol })
    }

    fn traffic(&self, api: Api) -> Result<Row> {
        let (part, Figure { size, situation, .. }) = (&self.part, self.part.figure);
        let mut links = wire(part.team, part.figure, || Link::open(&self.config))?;
        let (protocol, method) = match self.protocol(&mut links[0])? {
            _ if api == Api::View => ("view", Method::TwoCopies),
            Protocol::Inline => ("inline", Method::TwoCopies),
            Protocol::Inject => ("inject", Method::TwoCopies),
            _ if api == Api::Segment => ("segment", Method::Segment),
            Protocol::PeerCopy if api != Api::Rma => ("peer copy", Method::Kernel),
            _ => ("SAR", Method::TwoCopies),
        };
        let (mut floor, method) = if api == Api::View {
            let small = Part::new(part.team, Figure { size: 8, ..part.figure })?;
            (method.open(&small)?, method.name(8))
        } else {
            (method.open(part)?, method.name(size))
        };
        let mut subject = match (api, situation.peers()) {
            (_, peers @ 2..) => part.through(InTurn::new(links, peers)),
            (Api::Tagged, _) => part.through(links.remove(0)),
            (Api::Posted, _) => part.through(Awaited(links.remove(0))),
            (Api::Shared, _) => part.through(Threaded::from(links.remove(0))),
            (Api::Segment, _) => transom::in_segment(part)?.through(links.remove(0)),
            (Api::Am, _) => part.over(Active::new(links.remove(0), part)?),
            (Api::View, _) => part.over(Views::new(links.remove(0), part)?),
            (Api::Rma, _) => part.over(Writes::new(links.remove(0), part)?),
            (Api::Atomic, _) => part.over(Sums::new(links.remove(0), part)?),
        };
        let outcomes = self.compare([&mut *floor, &mut *subject])?;
        let protocol = if protocol == "peer copy" { chosen(&*subject) } else { protocol };
        let case = match situation {
            Situation::Plain => name(api),
            _ => format!("{}/{}", name(api), name(situation)),
        };
        Ok(row(&case, protocol, method, outcomes))
    }

    /// No setting forces peer copy, so the bare system call stands for that choice.
    fn choice(&self) -> Result<Vec<Row>> {
        let (part, mut link) = (&self.part, self.link()?);
        let pulls = self.protocol(&mut link)? == Protocol::PeerCopy;
        let (mut own, sar) = (part.through(link), self.config.clone().peer_copy(false));
        let mut sar = part.between(|| Link::open(&sar))?;
        if !pulls {
            return Ok(vec![row(
                "over SAR",
                "SAR",
                "forced-sar",
                self.compare([&mut *sar, &mut *own])?,
            )]);
        }
        let mut kernel = Method::Kernel.open(part)?;
        let [kernel, sar, ours] = self.compare([&mut *kernel, &mut *sar, &mut *own])?;
        let protocol = chosen(&*own);
        Ok(vec![
            row("over SAR", protocol, "forced-sar", [sar, ours]),
            row("over peer copy", protocol, "receiver-copies", [kernel, ours]),
        ])
    }

    fn remote(&self) -> Result<Vec<Row>> {
        let mut floor = Method::TwoCopies.open(&self.part)?;
        let measure = |(case, access)| {
            let mut trips = Trips::new(self.link()?, access, self.part.team.leads())?;
            Ok(row(case, "inline", "slot", self.compare([&mut *floor, &mut trips])?))
        };
        let all = [("write", Access::Write), ("read", Access::Read), ("fetch", Access::Fetch)];
        all.into_iter().map(measure).collect()
    }

    fn wake(&self) -> Result<Vec<Row>> {
        let measure = |(case, sleeper): (_, Sleeper)| {
            let mut socket = sleeper.socket(&self.part)?;
            let mut ours = sleeper.transom(&self.part, &self.config)?;
            Ok(row(case, "inline", "unix-socket", self.compare([&mut *socket, &mut *ours])?))
        };
        let all = [("call", Sleeper::Call), ("epoll", Sleeper::Epoll), ("tokio", Sleeper::Tokio)];
        all.into_iter().map(measure).collect()
    }

    /// The share runs on a third core if there is one, and then on the client's.
    fn share(&self, spare: Option<usize>, cases: &[(&str, Traffic)]) -> Result<Vec<Row>> {
        let Part { team, figure, .. } = self.part;
        let (mut direct, mut rows) = (share::Client::new(team, figure.size, None)?, Vec::new());
        let places = spare.map(|cpu| (cpu, 3)).into_iter().chain([(team.cpus[0], 2)]);
        for (cpu, cores) in places {
            let mut shared = share::Client::new(team, figure.size, Some(cpu))?;
            for &(case, traffic) in cases {
                (direct.traffic, shared.traffic) = (traffic, traffic);
                let outcomes = self.compare([&mut direct, &mut shared])?;
                rows.push(row(&format!("{case} on {cores} cores"), "channel", "direct", outcomes));
            }
        }
        Ok(rows)
    }

    fn matching(&self, posts: bool) -> Result<Row> {
        let (mut many, mut few) = (Matching::new(10_000, posts)?, Matching::new(10, posts)?);
        let protocol = if posts { "posted" } else { "stored" };
        Ok(row("tagged", protocol, "among-10", self.compare([&mut few, &mut many])?))
    }

    fn crowd(&self) -> Result<Row> {
        let (mut alone, mut crowded) = (self.link()?, self.link()?);
        (alone.from_any, crowded.from_any) = (true, true);
        let _idle = scale::idle_peers(&mut crowded)?;
        let [mut alone, mut crowded] = [alone, crowded].map(|link| self.part.through(link));
        Ok(row("tagged", "inline", "no-idle-peers", self.compare([&mut *alone, &mut *crowded])?))
    }

    fn one_core(&self) -> Result<Row> {
        let mut socket = Together::new(&self.part, Sleeper::Call.socket(&self.part)?)?;
        let mut ours = Together::new(&self.part, self.part.through(self.link()?))?;
        Ok(row("tagged", "inline", "unix-socket", self.compare([&mut socket, &mut ours])?))
    }

    fn listener(&self) -> Result<Row> {
        let mut socket = listener::socket(self.part.team)?;
        let mut ours = listener::stream(self.part.team, &self.config)?;
        Ok(row("echo", "stream", "unix-socket", self.compare([&mut socket, &mut ours])?))
    }

    fn server(&self) -> Result<Vec<Row>> {
        let Part { team, figure, .. } = self.part;
        let sockets = wire(team, figure, || Socket::open(Sleep::InCall))?;
        let links = wire(team, figure, || Link::open(&self.config))?;
        let (mut socket, mut ours) =
            (Service::new(sockets, figure.size), Service::new(links, figure.size));
        let measure = |(case, replies)| {
            (socket.replies, ours.replies) = (replies, replies);
            Ok(row(case, "message", "unix-socket", self.compare([&mut socket, &mut ours])?))
        };
        [("one way", false), ("with replies", true)].into_iter().map(measure).collect()
    }

    fn echo(&self, in_flight: u64) -> Result<[Row; 2]> {
        let Part { team, figure, .. } = self.part;
        let socket = tasks::socket(wire_one(team, figure, || Socket::open(Sleep::InCall))?)?;
        let [socket, messages, stream] = self.compare([
            &mut Echo::new(team, socket, in_flight),
            &mut Echo::new(team, tasks::endpoint(self.link()?)?, in_flight),
            &mut Echo::new(team, echo::stream(team)?, in_flight),
        ])?;
        let row = |(kind, ours)| {
            row("tokio", &format!("{kind}/{in_flight}"), "unix-socket", [socket, ours])
        };
        Ok([("message", messages), ("stream", stream)].map(row))
    }
}

/// The receiver takes SAR in place of peer copy wherever it finds that faster.
fn chosen(subject: &dyn Subject) -> &'static str {
    let sent = |by| subject.counters().map(|counters| counters.sent.by(by).messages);
    let [sar, pulled] = [Protocol::Sar, Protocol::PeerCopy].map(sent);
    if sar > pulled { "SAR" } else { "peer copy" }
}
