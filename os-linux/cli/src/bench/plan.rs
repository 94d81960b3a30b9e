//! The options, and the cases that they ask for.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use transom_bench::figure::{Figure, Pattern, Situation, name};
use transom_bench::team::Cpus;

use super::{echo, listener, server};
use crate::units::{self, Size};

/// Each side holds several messages, and a figure must not take long.
const MAX_SIZE: Size = Size(256 << 20);
const K: usize = 1 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// Run only these tests
    #[arg(long, value_delimiter = ',')]
    test: Vec<Test>,
    /// Use only these message sizes, up to 256 MiB
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true)]
    size: Vec<Size>,
    /// The calls to measure
    #[arg(long, value_delimiter = ',', default_value = "tagged")]
    api: Vec<Api>,
    /// What else goes on at the endpoints
    #[arg(long, value_delimiter = ',', default_value = "plain")]
    situation: Vec<Situation>,
    /// Also measure more sizes, each situation, other calls, waking and every core
    #[arg(long, conflicts_with_all = ["test", "size", "api", "situation"])]
    all: bool,
    /// How long to measure each figure
    #[arg(long, default_value = "600ms", value_parser = units::time)]
    pub(super) time: Duration,
    /// Write all of each message before it is sent, and read all of it afterwards
    #[arg(long)]
    fresh: bool,
    /// Move large messages by SAR, never by `process_vm_readv`
    #[arg(long)]
    pub(super) no_peer_copy: bool,
    /// How the endpoints wait
    #[arg(long, default_value = "poll")]
    pub(super) wait: Wait,
    /// The two CPUs [default: the first two cores that this process may use]. The tests on every
    /// core take all that are named, and `share` takes a third
    #[arg(long, value_name = "A,B")]
    pub(super) cpus: Option<Cpus>,
    /// Print one JSON object a line
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Test {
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
    /// 16 clients on one CPU and their server, beside the same over Unix sockets, in millions a second
    Server,
    /// An echo on a blocking byte stream while its listener waits too, beside Unix sockets, in millions a second
    Listener,
    /// Half the round trip of a write, a read and a fetching atomic, in ns
    Remote,
    /// Waking a receiver in a blocking call, in epoll and in tokio, beside a Unix socket, in ns
    Wake,
    /// A stream by the link's own choice of copy, beside each fixed choice, in GB/s
    Choice,
    /// Messages from every other core to one, in millions a second
    ManyToOne,
    /// Messages from every core to every other, in millions a second
    AllToAll,
    /// Latency to firmware through `transom share`, beside that over its window, in ns
    Share,
    /// A stream to firmware and from it in the same two ways, in GB/s
    ShareStream,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Api {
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
    /// Blocking tagged calls on a `SharedEndpoint`
    Shared,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Wait {
    /// Never sleep
    Poll,
    /// Spin briefly and then sleep, as an endpoint does by default
    Spin,
    /// Sleep at once
    Sleep,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Case {
    pub test: Test,
    pub api: Api,
    pub figure: Figure,
}

impl Test {
    /// Whether `--api` and `--situation` apply.
    fn is_general(self) -> bool {
        matches!(self, Self::Latency | Self::Rate | Self::Stream)
    }

    fn pattern(self) -> Pattern {
        match self {
            Self::Rate | Self::Stream | Self::Choice | Self::ShareStream => Pattern::Stream,
            Self::Wake => Pattern::Wake,
            Self::ManyToOne => Pattern::ManyToOne,
            Self::AllToAll => Pattern::AllToAll,
            _ => Pattern::PingPong,
        }
    }

    fn sizes(self, api: Api, wanted: &[usize]) -> &[usize] {
        match self {
            Self::Echo => &[echo::SIZE],
            Self::Listener => &[listener::SIZE],
            Self::Share if wanted.is_empty() => &[8, 4 * K, K * K],
            Self::ShareStream if wanted.is_empty() => &[64, 512, 4 * K, 16 * K, 64 * K, K * K],
            Self::Server if wanted.is_empty() => &[64, 4 * K, 48 * K, 128 * K],
            Self::Share | Self::ShareStream | Self::Server => wanted,
            _ if self != Self::Choice && !self.is_general() => &[8],
            _ if !wanted.is_empty() => wanted,
            Self::Choice => &[128 * K, K * K, 16 * K * K],
            _ if api == Api::Atomic => &[8, 4 * K],
            Self::Latency if api == Api::View => &[8, 4 * K, K * K, 64 * K * K],
            Self::Latency => &[8, 64, 512, 4 * K, 64 * K, K * K],
            Self::Rate => &[8, 64, 512, 4 * K],
            _ => &[4 * K, 16 * K, 64 * K, 256 * K, K * K, 16 * K * K],
        }
    }
}

impl Args {
    pub(super) fn cases(&self) -> Result<Vec<Case>> {
        use Test::*;
        let (mut cases, sizes) = (Vec::new(), Vec::from_iter(self.size.iter().map(|it| it.0)));
        let mut add = |tests: &[Test], apis: &[Api], situations: &[Situation], sizes: &[usize]| {
            for &test in tests {
                let (apis, situations) = match test.is_general() {
                    true => (apis, situations),
                    false if test == Server => (&[Api::Tagged][..], &[server::CLIENTS][..]),
                    false => (&[Api::Tagged][..], &[Situation::Plain][..]),
                };
                for (&api, &situation) in pairs(apis, situations) {
                    let fresh = [self.fresh, true];
                    let fresh = &fresh[..if test == Choice { 2 } else { 1 }];
                    for (&fresh, &size) in pairs(fresh, test.sizes(api, sizes)) {
                        let figure = Figure { pattern: test.pattern(), size, fresh, situation };
                        let case = Case { test, api, figure };
                        let needs_bytes = matches!(test, Stream | Choice | Share | ShareStream);
                        if !cases.contains(&case) && (size != 0 || !needs_bytes) {
                            cases.push(case);
                        }
                    }
                }
            }
        };
        let tests = if self.test.is_empty() { &[Latency, Rate, Stream] } else { &self.test[..] };
        if self.all {
            add(&[Latency, Rate], &self.api, Situation::value_variants(), &[8]);
            add(&[Latency, Rate], &[Api::Posted, Api::Am, Api::Shared], &self.situation, &[8]);
            add(&[Remote, Wake, ManyToOne, AllToAll], &[], &[], &[]);
            add(&[Latency, Rate], &self.api, &self.situation, &[64, 128, 256, 512, K]);
            add(&[Choice], &[], &[], &[]);
        }
        add(tests, &self.api, &self.situation, &sizes);

        ensure!(!cases.is_empty(), "a stream needs a size of at least 1 byte, and so does `share`");
        for Case { api, figure: Figure { size, situation, .. }, .. } in &cases {
            ensure!(
                *size <= MAX_SIZE.0,
                "a size of {} is above the limit of {MAX_SIZE}",
                Size(*size)
            );
            let fits = situation.peers() == 1 || (*api == Api::Tagged && *size >= 8);
            ensure!(fits, "{} needs `--api tagged`, and at least 8 bytes", name(*situation));
        }
        Ok(cases)
    }
}

fn pairs<'a, A, B>(first: &'a [A], second: &'a [B]) -> impl Iterator<Item = (&'a A, &'a B)> {
    first.iter().flat_map(move |a| second.iter().map(move |b| (a, b)))
}
