//! One end of a socket: its stages, what it can ask for, and what it can be told.

use crate::sys::clock::MILLISECOND;

/// How long a shortage may last. A link that waits to pass its region is slow for good if it gives up.
const PATIENCE: u64 = 500 * MILLISECOND;
const PATIENCE_TO_PASS: u64 = 3000 * MILLISECOND;
/// As `PATIENCE_TO_PASS`, where giving up loses messages.
const LAST_RESORT: u64 = 5000 * MILLISECOND;

/// A session, until its [`Action::HangUp`].
pub(crate) type Id = usize;

/// This side's identity beside the peer's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rank {
    Lower,
    Higher,
    /// One of them has no name, so their calls cannot cross.
    Unnamed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    /// Map the region that came with the greeting.
    Map,
    /// Find out whether the caller has closed its link or hung up: `Gone` or `Done`.
    Probe,
    /// Make a link for a call, and attach its region if that is mapped: `Done` or `Private`.
    Open,
    /// Give the link the region that this session has mapped.
    Attach(Id),
    Answer {
        region: bool,
    },
    Refuse,
    /// Say "crossed" on this call's socket, and swap the two sessions' sockets.
    Cross(Id),
    ReadRecord,
    ReadRings,
    /// Begin or cease to report the socket as readable.
    Watch(bool),
    /// Take one more call, if there is any: `Done` or `Nothing`.
    Accept,
    /// Take what the peer's region holds, and then hand the link and the socket to a carrier.
    Bridge,
    /// End the link, after taking what the peer's region holds.
    End,
    /// Let go of the socket, and close it unless a carrier has it.
    HangUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Outcome {
    Done,
    /// The link's region cannot be passed.
    Private,
    /// Descriptors or memory are lacking, perhaps not for long.
    Short,
    /// As `Short`, and the peer is no longer there to fall back.
    Stranded,
    /// This side cannot do it.
    Unable,
    /// The peer has refused, or has broken the protocol.
    Broken,
    Nothing,
    /// `stamp` tells one call of a peer from its others. It is 0 if the peer does not say.
    Greeting {
        region: bool,
        stamp: u32,
    },
    Crossed {
        stamp: u32,
    },
    Packets,
    /// The peer has closed its link, hung up or died.
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    Calling,
    /// The peer has said "crossed" of its call with this stamp, which this side has yet to find.
    Crossed(u32),
    /// The peer has hung up without an answer, and may have left messages in a call of its own.
    Seeking,
    Mapping,
    /// A call. Whether its caller has given it up, once that has been asked.
    Arrived {
        over: Option<bool>,
    },
    /// A call that crosses this side's own. The peer rings on its socket until it knows.
    Taken,
    Answering,
    Refusing,
    /// It is known which socket stays, and which regions have been mapped here.
    Settling,
    Up,
    Falling,
    Bridged,
    Ending,
    /// The endpoint has yet to hand the link back.
    Ended,
    Leaving,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Link {
    None,
    Open,
    /// By this side, with messages that the peer may not have.
    Closed,
}

/// A step that waits for a shortage to pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stall {
    pub action: Action,
    pub stranded: bool,
    /// The time of its first retry.
    pub since: Option<u64>,
    pub is_due: bool,
}

impl Stall {
    pub fn patience(&self) -> u64 {
        match self.action {
            Action::Answer { region: true } => PATIENCE_TO_PASS,
            Action::Map if !self.stranded => PATIENCE,
            _ => LAST_RESORT,
        }
    }

    /// Whether the link can do without the step.
    pub fn has_fallback(&self) -> bool {
        self.patience() != LAST_RESORT
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Session<R> {
    pub remote: R,
    pub rank: Rank,
    pub stage: Stage,
    pub link: Link,
    /// That of the peer's greeting.
    pub stamp: u32,
    /// Whether this side's region has gone to the peer, or is about to.
    pub passes: bool,
    /// Whether the region in this socket's greeting is mapped.
    pub mapped: bool,
    /// Whether the link reads a region of the peer's.
    pub attached: bool,
    /// The call that it has taken.
    pub partner: Option<Id>,
    pub readable: bool,
    pub watched: bool,
    /// Whether a call that has been taken rings for its taker.
    pub rings: bool,
    /// The action whose outcome is awaited.
    pub doing: Option<Action>,
    pub stall: Option<Stall>,
}

impl<R> Session<R> {
    pub fn new(remote: R, rank: Rank, stage: Stage, link: Link) -> Self {
        Self {
            remote,
            rank,
            stage,
            link,
            stamp: 0,
            passes: false,
            mapped: false,
            attached: false,
            partner: None,
            readable: false,
            watched: false,
            rings: false,
            doing: None,
            stall: None,
        }
    }

    /// Whether it reads its socket now. Otherwise what lies there would wake the endpoint for ever.
    pub fn listens(&self) -> bool {
        match self.stage {
            Stage::Calling => self.rank != Rank::Higher || self.partner.is_none(),
            Stage::Answering | Stage::Up => true,
            Stage::Taken => self.rings,
            _ => false,
        }
    }

    /// Whether it is a call that may yet turn out to cross this side's own.
    pub fn is_undecided(&self) -> bool {
        self.link == Link::None && matches!(self.stage, Stage::Mapping | Stage::Arrived { .. })
    }

    /// Whether it has a link that a call from the same peer may belong to.
    pub fn awaits_call(&self) -> bool {
        let unanswered = match self.stage {
            // A later call shows that the peer has given up one that is only held.
            Stage::Calling => self.rank == Rank::Lower || self.partner.is_none(),
            Stage::Crossed(_) | Stage::Seeking => self.partner.is_none(),
            _ => false,
        };
        unanswered && self.link == Link::Open && !self.attached
    }

    pub fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Ending | Stage::Ended | Stage::Refusing | Stage::Leaving)
    }

    /// Whether what has been sent on its link would be lost with this process.
    pub fn is_unsent(&self) -> bool {
        let needs_more = !self.passes || matches!(self.stage, Stage::Answering | Stage::Falling);
        self.link != Link::None && !self.is_over() && self.stage != Stage::Bridged && needs_more
    }

    /// The stage in which it gives up.
    pub fn failed(&self) -> Stage {
        match (self.link, self.stage) {
            (Link::Open, _) => Stage::Ending,
            // A caller that is hung up on without a word looks for a call that has crossed its own.
            (Link::None, _) | (_, Stage::Answering) => Stage::Refusing,
            (Link::Closed, _) => Stage::Leaving,
        }
    }
}
