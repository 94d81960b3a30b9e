//! What a user would ask: each question's rows, and who runs in them.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use transom_bench::figure::{Figure, Pattern, Situation};
use transom_bench::floor::Method;
use transom_bench::wake::Sleeper;

const K: usize = 1 << 10;
const M: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Peer {
    Ucx,
    Mpi,
    Libfabric,
    Iceoryx2,
    Aeron,
    Socket,
    /// Only Transom and the floor
    None,
}

/// One way to move messages. It may run in several variants, of which the best counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Who {
    Transom,
    Active,
    Awaited,
    Threaded,
    FromSegment,
    Views,
    Asleep(Sleeper),
    /// Over UDP, with this many datagrams in a hundred lost.
    Bridged(u32),
    Ucx,
    Uct,
    Mpi,
    Libfabric,
    Iceoryx2,
    Iceoryx2Views,
    Aeron,
    Socket,
    SocketAsleep(Sleeper),
    RawUdp,
    Floor(Method),
    Futex,
}

/// The columns, in their order.
pub const COLUMNS: [&str; 9] = [
    "Transom",
    "UCX",
    "Open MPI",
    "libfabric",
    "iceoryx2",
    "Aeron",
    "Unix socket",
    "Raw UDP",
    "Floor",
];

impl Who {
    pub fn peer(self) -> Option<Peer> {
        Some(match self {
            Self::Ucx | Self::Uct => Peer::Ucx,
            Self::Mpi => Peer::Mpi,
            Self::Libfabric => Peer::Libfabric,
            Self::Iceoryx2 | Self::Iceoryx2Views => Peer::Iceoryx2,
            Self::Aeron => Peer::Aeron,
            Self::Socket | Self::SocketAsleep(_) => Peer::Socket,
            _ => return None,
        })
    }

    pub fn column(self) -> &'static str {
        COLUMNS[match self {
            Self::RawUdp => 7,
            Self::Floor(_) | Self::Futex => 8,
            _ => self.peer().map_or(0, |peer| 1 + peer as usize),
        }]
    }

    pub fn has_tags(self) -> bool {
        matches!(self, Self::Ucx | Self::Mpi | Self::Libfabric)
    }

    /// Whether it has what a figure needs.
    fn can_run(self, figure: Figure) -> bool {
        match (self, figure.situation) {
            (Self::Floor(Method::Kernel), _) => figure.size >= 4 * K,
            (Self::Floor(_) | Self::Transom, _) => true,
            // An eighth of its default term.
            (Self::Aeron, Situation::Plain) => figure.size <= 8 * M && !figure.is_collective(),
            (_, Situation::Plain) => true,
            // A process is one rank.
            (_, Situation::Peers16 | Situation::Peers64) => {
                !matches!(self, Self::Mpi | Self::Aeron)
            }
            (_, Situation::Segment) => false,
            _ => self.has_tags(),
        }
    }
}

pub struct Row {
    pub label: String,
    pub figure: Figure,
    /// Which quantile of a turn's times stands for it.
    pub quantile: f64,
    /// Transom's way comes first.
    pub field: Vec<Who>,
}

pub struct Question {
    pub topic: Topic,
    /// What the rows differ in.
    pub heading: &'static str,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Topic {
    Latency,
    LatencyFresh,
    Tail,
    Rate,
    Stream,
    StreamFresh,
    BusyLatency,
    BusyRate,
    Cores,
    Wake,
    Calls,
    ZeroCopy,
    Udp,
}

fn size(bytes: usize) -> String {
    let step = (bytes.trailing_zeros() as usize / 10).min(2);
    format!("{} {}", bytes >> (10 * step), ["B", "KiB", "MiB"][step])
}

impl Topic {
    /// `sizes`, if there are any, take the place of a sweep's own.
    fn question(self, sizes: &[usize]) -> Question {
        use Pattern::{AllToAll, ManyToOne, PingPong, Stream, Wake};
        use Who::*;
        const FLOOR: Who = Floor(Method::TwoCopies);
        const ALL: &[Who] =
            &[Transom, Ucx, Mpi, Libfabric, Iceoryx2, Aeron, Socket, FLOOR, Floor(Method::Kernel)];
        const SMALL: &[usize] = &[8, 64, 128, 256, K];
        const LARGE: &[usize] = &[4 * K, 16 * K, 64 * K, 256 * K, M, 4 * M, 16 * M, 64 * M];
        let row = |label: &str, figure: Figure, field: &[Who]| {
            let field = field.iter().copied().filter(|who| who.can_run(figure)).collect();
            Row { label: label.into(), figure, quantile: 0.5, field }
        };
        let small = |pattern| Figure::new(pattern, 8);
        let sweep = |pattern, own: &[usize], fresh| {
            let sizes = if sizes.is_empty() { own } else { sizes };
            let at = |&it| row(&size(it), Figure { fresh, ..Figure::new(pattern, it) }, ALL);
            ("Size", sizes.iter().map(at).collect())
        };
        let busy = |pattern| {
            let all = [
                ("16 peers", Situation::Peers16),
                ("64 peers", Situation::Peers64),
                ("1,000 posted", Situation::Posted),
                ("1,000 masked", Situation::Masked),
                ("1,000 stored", Situation::Stored),
                ("A live segment", Situation::Segment),
            ];
            (
                "Situation",
                all.map(|(it, situation)| row(it, Figure { situation, ..small(pattern) }, ALL))
                    .into(),
            )
        };
        let (heading, rows) = match self {
            Self::Latency => sweep(PingPong, &[SMALL, LARGE].concat(), false),
            Self::LatencyFresh => sweep(PingPong, LARGE, true),
            Self::Rate => sweep(Stream, SMALL, false),
            Self::Stream => sweep(Stream, LARGE, false),
            Self::StreamFresh => sweep(Stream, LARGE, true),
            Self::BusyLatency => busy(PingPong),
            Self::BusyRate => busy(Stream),
            Self::Tail => {
                let at = |(label, quantile)| Row { quantile, ..row(label, small(PingPong), ALL) };
                ("Percentile", [("p99", 0.99), ("p99.9", 0.999)].map(at).into())
            }
            Self::Cores => {
                let all = [("Many to one", ManyToOne), ("All to all", AllToAll)];
                ("Traffic", all.map(|(label, pattern)| row(label, small(pattern), ALL)).into())
            }
            Self::Wake => {
                use Sleeper::{Call, Epoll, Tokio};
                let all: [(_, &[_]); 3] = [
                    ("A blocking call", &[Asleep(Call), SocketAsleep(Call), Futex]),
                    ("epoll", &[Asleep(Epoll), SocketAsleep(Epoll)]),
                    ("tokio", &[Asleep(Tokio), SocketAsleep(Tokio)]),
                ];
                ("Asleep in", all.map(|(label, field)| row(label, small(Wake), field)).into())
            }
            Self::Calls => {
                let all: [(_, &[_]); 3] = [
                    ("Active", &[Active, Uct, FLOOR]),
                    ("Posted", &[Awaited, FLOOR]),
                    ("Shared", &[Threaded, FLOOR]),
                ];
                let both = |(calls, field)| {
                    [("latency", PingPong), ("rate", Stream)].map(|(what, pattern)| {
                        row(&format!("{calls}, {what}"), small(pattern), field)
                    })
                };
                ("Calls", all.into_iter().flat_map(both).collect())
            }
            Self::ZeroCopy => {
                let view = |it| {
                    row(
                        &format!("View, {}", size(it)),
                        Figure::new(PingPong, it),
                        &[Views, Iceoryx2Views],
                    )
                };
                let stream = |(label, fresh)| {
                    row(
                        label,
                        Figure { fresh, ..Figure::new(Stream, M) },
                        &[FromSegment, Floor(Method::Segment)],
                    )
                };
                let streams = [("One copy, 1 MiB", false), ("The same, fresh", true)].map(stream);
                ("Message", [8, 4 * K, 16 * M].map(view).into_iter().chain(streams).collect())
            }
            Self::Udp => {
                let rows = vec![
                    row("8 B latency", small(PingPong), &[Bridged(0), RawUdp]),
                    row("1 MiB stream", Figure::new(Stream, M), &[Bridged(0), RawUdp]),
                    row("The same, 1% loss", Figure::new(Stream, M), &[Bridged(1)]),
                ];
                ("Traffic", rows)
            }
        };
        Question { topic: self, heading, rows }
    }
}

/// The part of the comparison that a user has asked for.
#[derive(clap::Args)]
pub struct Choice {
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    questions: Vec<Topic>,
    /// Only the rows whose label has one of these words, such as "stored" or "epoll"
    #[arg(long, value_delimiter = ',')]
    rows: Vec<String>,
    /// These sizes in bytes, from 8 to 64 MiB, in place of each sweep's own
    #[arg(long, value_delimiter = ',')]
    sizes: Vec<usize>,
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    peers: Vec<Peer>,
}

impl Choice {
    pub fn questions(&self) -> Result<Vec<Question>> {
        ensure!(
            self.sizes.iter().all(|it| (8..=64 * M).contains(it)),
            "a size is from 8 bytes to 64 MiB"
        );
        let topics =
            if self.questions.is_empty() { Topic::value_variants() } else { &self.questions };
        let mut questions: Vec<_> =
            topics.iter().map(|topic| topic.question(&self.sizes)).collect();
        let takes = |peer| self.peers.is_empty() || self.peers.contains(&peer);
        for Question { rows, .. } in &mut questions {
            rows.retain_mut(|Row { label, field, .. }| {
                field.retain(|who| who.peer().is_none_or(takes));
                let has = |word: &String| label.to_lowercase().contains(&word.to_lowercase());
                self.rows.is_empty() || self.rows.iter().any(has)
            });
        }
        questions.retain(|question| !question.rows.is_empty());
        ensure!(!questions.is_empty(), "none of those questions has such a row");
        Ok(questions)
    }
}
