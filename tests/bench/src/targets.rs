//! What is measured, who runs in it, and what Transom must reach.

use clap::ValueEnum;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
pub const MAX_SIZE: usize = 64 * MIB;
/// The speed at which a rival is 5% ahead.
const LEVEL: f64 = 1.0 / 1.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Test {
    /// Half a round trip: the median.
    Latency,
    /// The same: the 99.9th percentile.
    Tail,
    /// Windows of messages one way.
    Stream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Figure {
    /// Whether the sender writes all of each message, and the receiver reads all of it.
    pub fresh: bool,
    pub test: Test,
    pub size: usize,
}

/// One way to move messages. It may run in several variants, of which the best counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Who {
    Transom,
    TransomActive,
    TransomSegment,
    TransomView,
    TransomSar,
    TransomUdp,
    TransomLossy,
    Ucx,
    Uct,
    Mpi,
    Libfabric,
    Iceoryx2,
    Iceoryx2View,
    Socket,
    RawUdp,
    Floor,
    KernelFloor,
    SegmentFloor,
}

pub const TAGGED: &[Who] = &[Who::Ucx, Who::Mpi, Who::Libfabric];
pub const PEERS: &[Who] = &[Who::Ucx, Who::Mpi, Who::Libfabric, Who::Iceoryx2, Who::Socket];

impl Who {
    pub fn title(self) -> &'static str {
        match self {
            Self::Ucx => "UCX",
            Self::Uct => "UCT",
            Self::Mpi => "Open MPI",
            Self::Libfabric => "libfabric",
            Self::Iceoryx2 | Self::Iceoryx2View => "iceoryx2",
            Self::Socket => "Unix socket",
            Self::RawUdp => "raw UDP",
            Self::Floor | Self::KernelFloor | Self::SegmentFloor => "floor",
            Self::TransomUdp => "no loss",
            _ => "Transom",
        }
    }

    /// Its name in `--peers`, if it can be left out.
    pub fn peer(self) -> Option<Self> {
        let peer = if self == Self::Iceoryx2View { Self::Iceoryx2 } else { self };
        (peer == Self::Uct || PEERS.contains(&peer)).then_some(peer)
    }

    /// The peers and the floors that do the same work as this way of Transom's.
    pub fn equals(self) -> [&'static [Self]; 2] {
        match self {
            Self::Transom => [PEERS, &[Self::Floor, Self::KernelFloor]],
            Self::TransomActive => [&[Self::Uct], &[Self::Floor]],
            Self::TransomSegment => [PEERS, &[Self::SegmentFloor]],
            Self::TransomView => [&[Self::Iceoryx2View], &[]],
            Self::TransomSar => [&[], &[Self::Floor]],
            _ => [&[], &[]],
        }
    }
}

/// The names for `--figures`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Group {
    Latency,
    Rate,
    Active,
    Page,
    Stream,
    Segment,
    View,
    Sar,
    Sweep,
    Tail,
    Udp,
}

/// At each of its figures, `ours` must have `speed` times the speed of the best of `rivals`.
#[derive(Clone)]
pub struct Target {
    pub group: Group,
    pub title: &'static str,
    pub figures: Vec<Figure>,
    pub ours: Who,
    pub rivals: &'static [Who],
    pub speed: f64,
}

impl Target {
    /// What takes its place in far placement.
    pub fn when_far(&self) -> Vec<Self> {
        if self.group == Group::Udp {
            return vec![self.clone()];
        }
        let demands = self.ours.equals().into_iter().zip([LEVEL, 0.8]);
        let demands = demands.filter(|(rivals, _)| !rivals.is_empty());
        demands.map(|(rivals, speed)| Self { rivals, speed, ..self.clone() }).collect()
    }
}

/// The targets in near placement.
#[rustfmt::skip]
pub fn all() -> Vec<Target> {
    use Test::{Latency, Stream, Tail};
    use Who::*;
    const FRESH: bool = true;
    let every = &(3..=MAX_SIZE.ilog2()).map(|shift| 1 << shift).collect::<Vec<_>>()[..];
    let some = &[8, 256, 4 * KIB, 64 * KIB, MIB, 16 * MIB][..];
    let row = |group, title, (test, sizes, fresh): (Test, &[usize], bool), ours, rivals, speed| {
        let figures = sizes.iter().map(|&size| Figure { fresh, test, size }).collect();
        Target { group, title, figures, ours, rivals, speed }
    };
    vec![
        row(Group::Latency, "8 B tagged latency", (Latency, &[8], !FRESH), Transom, &[Floor], 1.0 / 1.25),
        row(Group::Latency, "8 B tagged latency", (Latency, &[8], !FRESH), Transom, TAGGED, 1.0),
        row(Group::Active, "8 B active-message latency", (Latency, &[8], !FRESH), TransomActive, &[Floor], 1.0 / 1.1),
        row(Group::Rate, "8 B tagged rate", (Stream, &[8], !FRESH), Transom, PEERS, 2.5),
        row(Group::Active, "8 B active-message rate", (Stream, &[8], !FRESH), TransomActive, &[Uct], 2.0),
        row(Group::Page, "4 KiB latency", (Latency, &[4 * KIB], !FRESH), Transom, PEERS, 1.0 / 0.9),
        row(Group::Stream, "1 MiB stream", (Stream, &[MIB], !FRESH), Transom, PEERS, 1.4),
        row(Group::Stream, "1 MiB stream, fresh", (Stream, &[MIB], FRESH), Transom, PEERS, 1.3),
        row(Group::Segment, "1 MiB stream from a segment", (Stream, &[MIB], !FRESH), TransomSegment, PEERS, 2.2),
        row(Group::Segment, "1 MiB stream from a segment, fresh", (Stream, &[MIB], FRESH), TransomSegment, PEERS, 1.7),
        row(Group::View, "View latency", (Latency, some, !FRESH), TransomView, &[Iceoryx2View], 2.0),
        row(Group::Sar, "1 MiB stream without peer copy", (Stream, &[MIB], !FRESH), TransomSar, &[Floor], 0.9),
        row(Group::Sar, "1 MiB stream without peer copy, fresh", (Stream, &[MIB], FRESH), TransomSar, &[Floor], 0.9),
        row(Group::Sweep, "Latency", (Latency, every, !FRESH), Transom, PEERS, LEVEL),
        row(Group::Sweep, "Latency, fresh", (Latency, every, FRESH), Transom, PEERS, LEVEL),
        row(Group::Sweep, "Stream", (Stream, every, !FRESH), Transom, PEERS, LEVEL),
        row(Group::Sweep, "Stream, fresh", (Stream, every, FRESH), Transom, PEERS, LEVEL),
        row(Group::Tail, "8 B p99.9 latency", (Tail, &[8], !FRESH), Transom, PEERS, 1.0),
        row(Group::Udp, "8 B latency over UDP", (Latency, &[8], !FRESH), TransomUdp, &[RawUdp], 1.0 / 1.3),
        row(Group::Udp, "1 MiB stream over UDP", (Stream, &[MIB], !FRESH), TransomUdp, &[RawUdp], 0.7),
        row(Group::Udp, "1 MiB stream over UDP at 1% loss", (Stream, &[MIB], !FRESH), TransomLossy, &[TransomUdp], 0.5),
    ]
}

/// The part of the comparison that a user has asked for.
#[derive(clap::Args)]
pub struct Choice {
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    figures: Vec<Group>,
    /// Only these message sizes, in bytes [default: all]
    #[arg(long, value_delimiter = ',')]
    sizes: Vec<usize>,
}

impl Choice {
    pub fn targets(&self) -> anyhow::Result<Vec<Target>> {
        let mut targets = all();
        targets.retain_mut(|target| {
            target.figures.retain(|it| self.sizes.is_empty() || self.sizes.contains(&it.size));
            let wanted = self.figures.is_empty() || self.figures.contains(&target.group);
            wanted && !target.figures.is_empty()
        });
        anyhow::ensure!(!targets.is_empty(), "none of those figures has one of those sizes");
        Ok(targets)
    }
}
