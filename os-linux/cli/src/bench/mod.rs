//! `transom bench`.
//!
//! The command starts a copy of itself with the same arguments. Both then run the same code in
//! step, and only the leader keeps time and prints. So an option needs no forwarding.
//!
//! | Module | Job |
//! |---|---|
//! | `pair` | starts, pins and joins the two processes |
//! | `shared`, `gate` | plain shared memory, and keeping in step through it |
//! | `measure` | alternates two `Subject`s in short rounds, and sums them up |
//! | `traffic`, `payload` | the `Subject` for any `Channel`: who sends when, and the checks |
//! | `tagged`, `posted`, `active`, `remote`, `view` | the `Channel`s through Transom |
//! | `floor` | the `Channel` through the bare hardware |
//! | `matching` | the `Subject` for the cost of a match |
//! | `scale` | latency among idle peers, and on one core |
//! | `echo` | those for an echo on tokio |
//! | `report` | the table, and JSON |

mod active;
mod echo;
mod floor;
mod gate;
mod matching;
mod measure;
mod pair;
mod payload;
mod posted;
mod remote;
mod report;
mod scale;
mod shared;
mod tagged;
mod traffic;
mod view;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use transom_linux::{Config, Protocol, Waiting};

use crate::units::Size;
use active::Active;
use floor::{Floor, LocalCopy};
use matching::Matching;
use pair::{Cpus, Pair};
use payload::Outbox;
use posted::Posted;
use remote::{Sums, Writes};
use report::{Report, Row};
use tagged::Tagged;
use traffic::{Part, Piped};
use view::Views;

/// Each side holds four messages, and a figure must not take long.
const MAX_SIZE: Size = Size(256 << 20);

#[derive(clap::Args)]
pub struct Args {
    /// Run only this test
    #[arg(long)]
    test: Option<Test>,
    /// Use only this message size, up to 256 MiB
    #[arg(long, allow_hyphen_values = true)]
    size: Option<Size>,
    /// The calls to measure
    #[arg(long, default_value = "tagged")]
    api: Api,
    /// Write all of each message before it is sent, and read all of it afterwards
    #[arg(long)]
    fresh: bool,
    /// Move large messages by SAR, never by `process_vm_readv`
    #[arg(long)]
    no_peer_copy: bool,
    /// How the endpoints wait
    #[arg(long, default_value = "poll")]
    wait: Wait,
    /// The two CPUs [default: the first two cores that this process may use]
    #[arg(long, value_name = "A,B")]
    cpus: Option<Cpus>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Be the second process, for the leader with this name.
    #[arg(long, hide = true)]
    follow: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Test {
    /// Half a round trip, in ns
    Latency,
    /// Messages one way, in millions a second
    Rate,
    /// Bytes one way, in GB/s
    Stream,
    /// A match among 10,000 exact tags, beside one among 10, in ns
    Match,
    /// Latency when each side has 1,000 idle peers, beside that with none, in ns
    Crowd,
    /// Latency of blocking calls when both sides share a CPU, beside a Unix socket's, in ns
    OneCore,
    /// An echo on tokio, beside the same over Unix sockets, in millions a second
    Echo,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Api {
    /// Blocking tagged sends and receives
    Tagged,
    /// Raw posted ones, each waited for
    Posted,
    /// Active messages
    Am,
    /// Writes to registered memory
    Rma,
    /// Sums of 64-bit integers
    Atomic,
    /// Sends from a segment, which the receiver copies
    Segment,
    /// Sends from a segment, which the receiver reads in place
    View,
}

#[derive(Clone, Copy, ValueEnum)]
enum Wait {
    /// Never sleep
    Poll,
    /// Spin briefly and then sleep, as an endpoint does by default
    Spin,
    /// Sleep at once
    Sleep,
}

/// One thing to measure.
#[derive(Clone, Copy, Debug)]
struct Figure {
    test: Test,
    size: usize,
}

impl Args {
    fn figures(&self) -> Result<Vec<Figure>> {
        const K: usize = 1 << 10;
        let tests = self.test.as_slice();
        let tests =
            if tests.is_empty() { &[Test::Latency, Test::Rate, Test::Stream] } else { tests };
        let mut figures = Vec::new();
        for &test in tests {
            let sizes: &[usize] = match (&self.size, test) {
                (_, Test::Match | Test::Crowd | Test::OneCore) => &[8],
                (_, Test::Echo) => &[echo::SIZE],
                (Some(Size(0)), Test::Stream) => &[],
                (Some(Size(size)), _) => std::slice::from_ref(size),
                (None, _) if self.api == Api::Atomic => &[8, 4 * K],
                (None, Test::Latency) if self.api == Api::View => &[8, 4 * K, K * K, 64 * K * K],
                (None, Test::Latency) => &[8, 64, 512, 4 * K, 64 * K, K * K],
                (None, Test::Rate) => &[8, 64, 512, 4 * K],
                (None, Test::Stream) => &[4 * K, 16 * K, 64 * K, 256 * K, K * K, 16 * K * K],
            };
            figures.extend(sizes.iter().map(|&size| Figure { test, size }));
        }
        ensure!(!figures.is_empty(), "a stream needs a size of at least 1 byte");
        if let Some(size) = self.size {
            ensure!(size.0 <= MAX_SIZE.0, "a size of {size} is above the limit of {MAX_SIZE}");
        }
        Ok(figures)
    }

    fn config(&self) -> Config {
        let config = Config::new().peer_copy(!self.no_peer_copy);
        let config = if self.api == Api::Am { config.active_limit(64 << 20) } else { config };
        match self.wait {
            Wait::Poll => config.waiting(Waiting::BusyPoll),
            Wait::Spin => config,
            Wait::Sleep => config.waiting(Waiting::Sleep),
        }
    }
}

pub fn run(args: Args) -> Result<()> {
    let (figures, cpus) = (args.figures()?, Cpus::choose(args.cpus)?);
    if let Some(leader) = &args.follow {
        return pair::follow(leader, args.config(), cpus, |pair| {
            figures.iter().try_for_each(|&figure| measure(pair, &args, figure).map(drop))
        });
    }
    pair::lead(args.config(), cpus, |pair| {
        let report = Report::start(args.json, cpus)?;
        for &figure in &figures {
            measure(pair, &args, figure)?.iter().try_for_each(|row| report.row(row))?;
        }
        Ok(())
    })
}

fn measure(pair: &mut Pair, args: &Args, figure: Figure) -> Result<Vec<Row>> {
    let rows = match figure.test {
        Test::Match => [true, false].map(|posts| measure_match(pair, figure, posts)).into(),
        Test::Crowd | Test::OneCore => vec![measure_scale(pair, args, figure)],
        Test::Echo => return echo::measure(&mut pair.gate, figure).context("echo"),
        _ => vec![measure_traffic(pair, args, figure)],
    };
    let rows: Result<_> = rows.into_iter().collect();
    rows.with_context(|| format!("{} at {}", figure.test.name(), Size(figure.size)))
}

fn measure_match(pair: &mut Pair, figure: Figure, posts: bool) -> Result<Row> {
    let (mut many, mut few) = (Matching::new(10_000, posts)?, Matching::new(10, posts)?);
    let outcome = measure::compare(&mut pair.gate, &mut many, &mut few)?;
    let protocol = if posts { "posted" } else { "stored" };
    Ok(Row { figure, protocol, method: "among-10", outcome })
}

fn measure_scale(pair: &mut Pair, args: &Args, figure: Figure) -> Result<Row> {
    let part = Part::new(Figure { test: Test::Latency, ..figure }, pair.gate.leads(), args.fresh);
    let (method, outcome) = if figure.test == Test::Crowd {
        ("no-idle-peers", scale::crowd(pair, args.config(), part)?)
    } else {
        // Two that poll on one CPU would measure only the scheduler's time slice.
        let config = if matches!(args.wait, Wait::Poll) { Config::new() } else { args.config() };
        ("unix-socket", scale::one_core(&mut pair.gate, config, pair.cpus, part)?)
    };
    Ok(Row { figure, protocol: "inline", method, outcome })
}

fn measure_traffic(pair: &mut Pair, args: &Args, figure: Figure) -> Result<Row> {
    let Pair { endpoint, peer, gate, wire, .. } = pair;
    let (peer, part) = (*peer, Part::new(figure, gate.leads(), args.fresh));
    let protocol = endpoint.peer_info(peer)?.protocol(figure.size);
    // The system may allow the copy in one direction only. Then the floor must do without.
    let pulls = protocol == Protocol::PeerCopy && args.api != Api::Rma;
    let both_pull = (gate.exchange(pulls.into()) != 0) & pulls;
    let protocol = match protocol {
        _ if args.api == Api::View => "view",
        Protocol::Inline => "inline",
        Protocol::Inject => "inject",
        _ if args.api == Api::Segment => "segment",
        _ if both_pull => "peer copy",
        _ => "SAR",
    };

    let (method, mut floor) = match protocol {
        "view" => {
            let part = Part { sends: 8, receives: 8, ..part };
            ("slot", part.over(Piped::new(Floor::new(wire, 8, false), part)?))
        }
        "segment" => {
            let part = Part { sends: part.receives, ..part };
            ("memcpy", part.over(LocalCopy(Piped::new(Floor::new(wire, 0, false), part)?)))
        }
        _ => {
            let floor = Floor::new(wire, figure.size, both_pull);
            (floor.method(), part.over(Piped::new(floor, part)?))
        }
    };
    let before = endpoint.counters().sent;
    let mut subject = match args.api {
        Api::Tagged => part.over(Piped::new(Tagged { endpoint, peer }, part)?),
        Api::Posted => part.over(Piped::new(Posted { endpoint, peer }, part)?),
        Api::Am => part.over(Active::new(endpoint, peer, part)?),
        Api::Rma => part.over(Writes::new(endpoint, peer, part)?),
        Api::Atomic => part.over(Sums::new(endpoint, peer, part)?),
        Api::Segment => {
            let piped = Piped::new(Tagged { endpoint, peer }, Part { sends: 0, ..part })?;
            part.over(Piped { outbox: Outbox::in_segment(part.sends, part.fresh)?, ..piped })
        }
        Api::View => part.over(Views::new(endpoint, peer, part)?),
    };
    let outcome = measure::compare(gate, &mut *subject, &mut *floor)?;
    drop(subject);
    // The receiver takes SAR in place of a pull wherever it finds that faster.
    let [sar, pulled] = [Protocol::Sar, Protocol::PeerCopy]
        .map(|by| endpoint.counters().sent.by(by).messages - before.by(by).messages);
    let protocol = if protocol == "peer copy" && sar > pulled { "SAR" } else { protocol };
    Ok(Row { figure, protocol, method, outcome })
}
