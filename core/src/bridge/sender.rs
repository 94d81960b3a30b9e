//! How much of the stream may be on its way, and where to go on after a loss.
//!
//! ```text
//!   ---- acknowledged ----|---- on its way ----|---- to be sent again ----|---- new ----
//!                       acked                 next                      high
//! ```
//!
//! The window doubles each round trip until the first loss, and then grows by a packet a round trip.
//! A NAK takes a quarter off it. The far side's credit caps it. A timeout leaves two packets, but
//! often means only that the far side was not running, so the window then doubles its way back.

use super::packet::reached;
use super::source::{Cursor, Source};
use crate::layout::{COUNT_START, PACKET_NAK, Packet};
use crate::link::LinkError;
use crate::memory::Memory;

/// The window at the start, and the least that a NAK leaves, in packets.
const FIRST_WINDOW: u32 = 16;
const LEAST_WINDOW: u32 = 4;
/// After this many packets that were not full, frames wait for an acknowledgement and share one.
const MAX_SHORT: u32 = 8;

/// What an acknowledgement changed.
#[derive(Default)]
pub(super) struct News {
    pub progress: bool,
    pub rewound: bool,
}

pub(super) struct Sender {
    pub acked: Cursor,
    pub next: Cursor,
    high: u32,
    /// The number of the next packet, and the highest that has been echoed.
    pub number: u32,
    pub echoed: u32,
    /// The number of the first packet after the last rewind. A NAK from before it is stale.
    rewound_at: u32,
    /// In bytes, as are the next three.
    payload: u32,
    credit: u32,
    window: u32,
    threshold: u32,
    /// Bytes acknowledged since the window last grew, and sent since an answer was last asked for.
    growth: u32,
    unasked: u32,
    short: u32,
    reliable: bool,
}

impl Sender {
    pub fn new(payload: u32, credit: u32, reliable: bool) -> Self {
        let credit = credit.min(1 << 28);
        Self {
            acked: Cursor::START,
            next: Cursor::START,
            high: Cursor::START.position,
            number: COUNT_START,
            echoed: COUNT_START - 1,
            rewound_at: COUNT_START,
            payload,
            credit,
            window: if reliable { credit } else { credit.min(FIRST_WINDOW * payload) },
            threshold: credit,
            growth: 0,
            unasked: 0,
            short: 0,
            reliable,
        }
    }

    fn in_flight(&self) -> u32 {
        self.next.position.wrapping_sub(self.acked.position)
    }

    /// Whether every byte that was ever sent has been acknowledged.
    pub fn is_acked(&self) -> bool {
        self.acked.position == self.high
    }

    /// How many bytes the next packet may take: all its `payload`, or none.
    pub fn allowance(&self, payload: u32) -> usize {
        let most = payload.min(self.window);
        let open = self.short < MAX_SHORT && self.in_flight() + most <= self.window;
        if open { most as usize } else { 0 }
    }

    /// Whether a packet of up to `len` bytes may be a continuation, which cannot ask for an answer.
    pub fn may_continue(&self, len: u32) -> bool {
        let is_roomy = self.unasked + LEAST_WINDOW * len < self.window / 2;
        self.reliable && is_roomy && self.in_flight() != 0
    }

    /// Counts `len` bytes that `next` has moved past. Returns whether to ask for a prompt answer,
    /// which keeps the window from running dry.
    pub fn sent(&mut self, len: usize, full: bool) -> bool {
        if reached(self.next.position, self.high) {
            self.high = self.next.position;
        }
        self.unasked += len as u32;
        // Firmware on a reliable carrier may not run again soon, so nothing is held back there.
        let is_short = !full && !self.reliable;
        self.short += u32::from(is_short);
        let is_tight = self.window < LEAST_WINDOW * self.payload;
        let asks = self.unasked >= self.window / 2
            || (is_short && self.short.is_multiple_of(MAX_SHORT / 2))
            || (is_tight && (full || self.allowance(self.payload) == 0));
        if asks {
            self.unasked = 0;
        }
        asks
    }

    /// Whether a packet acknowledges and echoes only what has been sent.
    pub fn is_possible(&self, head: &Packet) -> bool {
        head.ack.is_multiple_of(4)
            && reached(self.high, head.ack)
            && reached(self.number.wrapping_sub(1), head.echo)
    }

    pub fn on_ack(
        &mut self,
        head: &Packet,
        source: &Source,
        region: &impl Memory,
    ) -> Result<News, LinkError> {
        let mut news = News::default();
        let (gained, before) = (head.ack.wrapping_sub(self.acked.position), self.in_flight());
        if gained != 0 && gained <= self.high.wrapping_sub(self.acked.position) {
            match source.spool {
                // The frames in between may be gone, so only the position is right.
                Some(_) => (self.acked, self.acked.position) = (self.next, head.ack),
                None => source.seek(region, &mut self.acked, head.ack)?,
            }
            if gained >= before {
                (self.next, self.unasked) = (self.acked, 0);
            }
            // A window that was not used has not been shown to be safe.
            if before >= self.window / 2 {
                self.grow(gained);
            }
            (self.short, news.progress) = (0, true);
        }
        if !reached(self.echoed, head.echo) && reached(head.echo, self.echoed) {
            self.echoed = head.echo;
            news.progress |= self.is_acked();
        }
        let current = head.ack == self.acked.position && reached(head.echo, self.rewound_at);
        if head.flags & PACKET_NAK != 0 && current && self.in_flight() != 0 {
            if source.spool.is_some() {
                return Err(LinkError::Lost);
            }
            self.rewind();
            let smaller = (self.window - self.window / 4) & !3;
            self.threshold = smaller.max(LEAST_WINDOW * self.payload).min(self.credit);
            (self.window, news.rewound) = (self.threshold, true);
        } else if current {
            // It must not fall half the range behind.
            self.rewound_at = head.echo;
        }
        Ok(news)
    }

    fn grow(&mut self, gained: u32) {
        if self.window < self.threshold {
            self.window = (self.window + gained).min(self.threshold);
            return;
        }
        self.growth += gained;
        if self.growth >= self.window {
            (self.growth, self.window) = (0, (self.window + self.payload).min(self.credit));
        }
    }

    fn rewind(&mut self) {
        (self.next, self.rewound_at) = (self.acked, self.number);
        (self.growth, self.unasked, self.short) = (0, 0, 0);
    }

    pub fn on_timeout(&mut self) {
        self.rewind();
        self.window = self.credit.min(2 * self.payload);
    }
}
