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
//! | `tagged`, `floor` | the `Channel`s: Transom, and the bare hardware |
//! | `report` | the table, and JSON |

mod floor;
mod gate;
mod measure;
mod pair;
mod payload;
mod report;
mod shared;
mod tagged;
mod traffic;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use transom_linux::{Config, Protocol, Waiting};

use crate::units::Size;
use floor::Floor;
use pair::{Cpus, Pair};
use report::{Report, Row};
use tagged::Tagged;
use traffic::Traffic;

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
        let tests =
            Test::value_variants().iter().filter(|&&test| self.test.is_none_or(|t| t == test));
        let mut figures = Vec::new();
        for &test in tests {
            let sizes: &[usize] = match (&self.size, test) {
                (Some(Size(0)), Test::Stream) => &[],
                (Some(Size(size)), _) => std::slice::from_ref(size),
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
            figures.iter().try_for_each(|&figure| measure(pair, figure).map(drop))
        });
    }
    pair::lead(args.config(), cpus, |pair| {
        let report = Report::start(args.json, cpus)?;
        figures.iter().try_for_each(|&figure| report.row(&measure(pair, figure)?))
    })
}

fn measure(pair: &mut Pair, figure: Figure) -> Result<Row> {
    let Pair { endpoint, peer, gate, wire, .. } = pair;
    let protocol = endpoint.peer_info(*peer)?.protocol(figure.size);
    // The system may allow the copy in one direction only. Then the floor must do without.
    let pulls = protocol == Protocol::PeerCopy;
    let both_pull = (gate.exchange(pulls.into()) != 0) & pulls;
    let protocol = if pulls && !both_pull { Protocol::Sar } else { protocol };

    let floor = Floor::new(wire, figure.size, both_pull);
    let (method, leads) = (floor.method(), gate.leads());
    let mut floor = Traffic::new(floor, figure, leads)?;
    let mut subject = Traffic::new(Tagged { endpoint, peer: *peer }, figure, leads)?;
    let outcome = measure::compare(gate, &mut subject, &mut floor)
        .with_context(|| format!("{} at {}", figure.test.name(), Size(figure.size)))?;
    Ok(Row { figure, protocol, method, outcome })
}
