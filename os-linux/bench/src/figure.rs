//! What can be measured.

use clap::ValueEnum;

/// The most messages that are sent before an answer is awaited.
pub const WINDOW: usize = 64;
/// How many receives or messages burden a port.
pub const BURDEN: u64 = 1000;

/// Who sends when.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pattern {
    /// One message each way in turn. The time is half a round trip.
    PingPong,
    /// A window of messages one way, and then an answer of 8 bytes.
    Stream,
    /// A pause, and then one message. The time is from its send to its receipt.
    Wake,
    /// All others stream to the leader.
    ManyToOne,
    /// Each streams to every other.
    AllToAll,
}

/// What else goes on at the two ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Situation {
    /// One peer, and nothing else
    Plain,
    /// 16 peers speak in turn, to receives from any
    #[value(name = "16-peers")]
    Peers16,
    /// 64 do
    #[value(name = "64-peers")]
    Peers64,
    /// 1,000 receives are posted for other tags
    Posted,
    /// 1,000 masked receives are posted for another peer
    Masked,
    /// 1,000 messages with other tags are stored
    Stored,
    /// The process has a segment, which it does not send
    Segment,
}

impl Situation {
    /// How many ports the leader has, which are all peers of the follower's one.
    pub fn peers(self) -> usize {
        match self {
            Self::Peers16 => 16,
            Self::Peers64 => 64,
            _ => 1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Figure {
    pub pattern: Pattern,
    pub size: usize,
    /// Whether each message is written in full before it is sent, and read in full afterwards.
    pub fresh: bool,
    pub situation: Situation,
}

impl Figure {
    pub const fn new(pattern: Pattern, size: usize) -> Self {
        Self { pattern, size, fresh: false, situation: Situation::Plain }
    }

    /// Whether it takes every core, and not two.
    pub fn is_collective(&self) -> bool {
        matches!(self.pattern, Pattern::ManyToOne | Pattern::AllToAll)
    }

    /// The ranks at the ends of each link.
    pub fn links(&self, ranks: usize) -> Vec<[usize; 2]> {
        match self.pattern {
            Pattern::ManyToOne => (1..ranks).map(|rank| [rank, 0]).collect(),
            Pattern::AllToAll => (1..ranks).flat_map(|a| (0..a).map(move |b| [a, b])).collect(),
            _ => vec![[0, 1]; self.situation.peers()],
        }
    }

    /// How many groups of how many messages each sender has for each receiver in a batch.
    pub fn shape(&self) -> (usize, usize) {
        let fit = |bytes: usize| bytes / self.size.max(1);
        match self.pattern {
            Pattern::PingPong => (fit(4 << 20).clamp(1, 128), 1),
            Pattern::Wake => (8, 1),
            // No answer holds a sender back, so a whole batch must fit any transport's queue.
            Pattern::AllToAll => (16, 8),
            Pattern::Stream | Pattern::ManyToOne => {
                let window = fit(16 << 20).clamp(2, WINDOW);
                ((fit(1 << 20) / window).clamp(1, 32), window)
            }
        }
    }

    /// The most messages that can be under way on one link.
    pub fn backlog(&self) -> usize {
        let (groups, window) = self.shape();
        if self.pattern == Pattern::AllToAll { groups * window } else { window }
    }

    /// How many operations are posted at a time. Their buffers fill half a second-level cache.
    pub fn depth(&self) -> usize {
        ((512 << 10) / self.size.max(1)).clamp(2, WINDOW).min(self.shape().1)
    }
}

/// An option's value, as it is typed.
pub fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|it| it.get_name().into()).unwrap_or_default()
}
