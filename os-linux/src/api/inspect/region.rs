//! What a region says about itself and its writer.

use transom_core::layout::{
    COUNT_START, Capabilities, HELLO_ECHO_SHIFT, HELLO_ID_MASK, HELLO_READY, WAKE_ALWAYS,
    WAKE_POLLING,
};
use transom_core::link::Survey;

use crate::sys::memory::Memory;
use crate::{Geometry, LinkError};

/// One direction of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Region {
    /// Its writer's session id, or 0 once that has let go of a window.
    pub session: u32,
    /// The other side's id, as the writer last saw it.
    pub echo: u32,
    /// Whether the writer has done its part of the handshake. If not, the rest is of a former session.
    pub ready: bool,
    /// Whether the writer has said that it will send no more.
    pub closed: bool,
    /// The sizes of its parts.
    pub geometry: Geometry,
    /// What the writer can do.
    pub capabilities: Capabilities,
    /// What it holds. That is known only beside the other region of the same session.
    pub usage: Option<Usage>,
    /// How many of the other side's frames the writer has handed back, modulo 2³².
    pub frames_read: u32,
    /// All the credit that the writer has granted, in bytes and modulo 2³².
    pub credit_granted: u32,
    /// The most unspent credit that it ever grants.
    pub credit_limit: u32,
    /// When the writer wants its doorbell rung.
    pub wake: Wake,
    /// A word that changes while the writer is alive, or 0 if it keeps no heartbeat.
    pub heartbeat: u32,
}

/// The frames in a region that its reader has not handed back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The slots in use. A busy reader hands them back in batches, and may have read a quarter.
    pub slots: u32,
    /// The pool buffers that those slots name.
    pub buffers: u32,
    /// The credit that one of them asks for, or 0.
    pub credit_wanted: u32,
}

/// When the writer of a region wants its doorbell rung.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wake {
    /// For every frame and report.
    Always,
    /// Never: it polls.
    Polling,
    /// For the frame that it awaited when it last went to sleep.
    Armed,
}

impl Region {
    pub(super) fn new(survey: &Survey, counted: bool) -> Self {
        let Survey { header, report, slots, buffers, wanted, .. } = *survey;
        let (session, echo) = ids(survey);
        Self {
            session,
            echo,
            ready: header.hello & HELLO_READY != 0,
            closed: header.closed != 0,
            geometry: header.geometry,
            capabilities: Capabilities::from_bits_retain(header.capabilities),
            usage: counted.then_some(Usage { slots, buffers, credit_wanted: wanted }),
            frames_read: report.consumed.wrapping_sub(COUNT_START),
            credit_granted: report.credit.wrapping_sub(COUNT_START),
            credit_limit: report.credit_max,
            wake: match header.wake {
                WAKE_ALWAYS => Wake::Always,
                WAKE_POLLING => Wake::Polling,
                _ => Wake::Armed,
            },
            heartbeat: report.heartbeat,
        }
    }
}

fn ids(survey: &Survey) -> (u32, u32) {
    let hello = survey.header.hello;
    (hello & HELLO_ID_MASK, hello >> HELLO_ECHO_SHIFT & HELLO_ID_MASK)
}

/// Whether two regions are those of one session.
pub(super) fn are_joined(one: &Survey, other: &Survey) -> bool {
    let (session, echo) = ids(one);
    ids(other) == (echo, session) && one.header.hello & other.header.hello & HELLO_READY != 0
}

/// Reads both regions of a link, and counts their frames if they are joined.
pub(super) fn survey(regions: &[Memory; 2]) -> [Result<Survey, LinkError>; 2] {
    let mut surveys = regions.each_ref().map(Survey::of);
    if let [Ok(first), Ok(second)] = &mut surveys
        && are_joined(first, second)
    {
        first.count_frames(&regions[0], second);
        second.count_frames(&regions[1], first);
    }
    surveys
}
