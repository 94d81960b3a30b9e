//! A window joined to a wire. The relay has no link and reads no message: it is the core's gateway,
//! with the window's two regions as its source and its mirror.

#![allow(unsafe_code)]

use std::net::SocketAddr;
use std::time::Duration;

use transom_core::bridge::{Config, Gateway, Outcome};

use super::carrier::{CookieCheck, Remote, Wire, random_id};
use crate::SetupError;
use crate::sys::clock;
use crate::sys::fork::Maker;
use crate::sys::memory::Memory;
use crate::sys::poller::{Poller, Token};
use crate::transport::address::Address;
use crate::transport::window::Unlinked;

/// What a [`Relay`] has to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RelayEvent {
    /// A session is up from the window to the far side.
    Joined,
    /// It has ended, and both sides have been told. `Flushed` means that the window's side closed it.
    Left(Outcome),
    /// The window's side has asked for the memory back. The relay can do no more.
    WindowClosed,
    /// The serial line or RPMsg channel has gone. The relay can do no more.
    LineGone,
}

/// Lets the firmware on a window talk to one remote peer at a time, with no network code of its own.
///
/// Credits and completions pass from end to end, and every operation works as it does on the window.
///
/// ```no_run
/// use std::time::Duration;
/// use transom_linux::{Relay, RelayEvent};
///
/// let mut relay = Relay::new("window:/dev/uio0,wait=/dev/uio0", "udp://10.0.0.2:7000")?;
/// while relay.run(Duration::MAX) != Some(RelayEvent::WindowClosed) {}
/// # Ok::<(), transom_linux::SetupError>(())
/// ```
pub struct Relay {
    // Dropped before the window's mappings.
    gateway: Gateway<Memory>,
    window: Unlinked,
    wire: Wire,
    config: Config,
    cookie_check: Option<CookieCheck>,
    /// Whose packets go to the gateway. A wire without a cookie check has only the default.
    far: Remote,
    poller: Poller,
    up: bool,
    maker: Maker,
}

impl Relay {
    /// Whether one of two addresses is a window's, and the other a carrier's.
    pub fn joins(a: &str, b: &str) -> bool {
        use Address::{Carrier, Window};
        let pair = (Address::parse(a), Address::parse(b));
        matches!(pair, (Ok(Window(_)), Ok(Carrier(_))) | (Ok(Carrier(_)), Ok(Window(_))))
    }

    /// Connects to `a` and listens on `b`, which only for UDP is not the same.
    pub fn new(a: &str, b: &str) -> Result<Self, SetupError> {
        let (window, carrier, listens) = match (Address::parse(a)?, Address::parse(b)?) {
            (Address::Window(window), Address::Carrier(carrier)) => (window, carrier, true),
            (Address::Carrier(carrier), Address::Window(window)) => (window, carrier, false),
            _ => {
                let why =
                    format!("a relay joins a window to UDP, a serial line or RPMsg, not to {b:?}");
                return Err(SetupError::BadAddress { address: a.into(), why });
            }
        };
        let (listens, poller) = (listens && carrier.is_udp(), Poller::new()?);
        let (wire, config) = Wire::open(&carrier, listens)?;
        poller.add(&wire, Token::Carrier)?;
        // SAFETY: the gateway is dropped before the window, and writes only the mirror.
        let (window, regions) = unsafe { Unlinked::open(&window, &poller) }?;
        let gateway = Gateway::new(regions, config, random_id());
        let cookie_check = CookieCheck::of(&wire, &config);
        let (far, maker) = (Remote::default(), Maker::new());
        Ok(Self { gateway, window, wire, config, cookie_check, far, poller, up: false, maker })
    }

    /// The address of its UDP socket, which tells the port if that was left to the system.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.wire.local_addr()
    }

    /// Relays until there is something to tell, or for this long.
    pub fn run(&mut self, timeout: Duration) -> Option<RelayEvent> {
        let (end, mut rung) = (clock::after(timeout), true);
        loop {
            let now = clock::now();
            self.window.serve(&self.poller, std::mem::take(&mut rung), now);
            let more = self.turn(now);
            if let Some(event) = self.event() {
                return Some(event);
            } else if now >= end {
                return None;
            }
            let due = self.wire.deadline(if more { now } else { self.gateway.deadline() }, now);
            let until = due.min(self.window.deadline(now)).min(end);
            self.poller.wait(until.saturating_sub(now), |token| rung |= token == Token::Window);
        }
    }

    /// One batch in and one batch out, so that neither direction starves. Returns whether there is more.
    fn turn(&mut self, now: u64) -> bool {
        let Self { gateway, wire, cookie_check, far, .. } = self;
        let came = wire.receive(&self.config, |packet, from| {
            let known = from == *far && (gateway.is_taken() || packet.hello().is_none());
            if known
                || cookie_check
                    .as_mut()
                    .is_none_or(|it| it.admits(packet, from, !gateway.is_taken(), now))
            {
                *far = from;
                gateway.receive(packet, now);
            }
        });
        cookie_check.iter_mut().for_each(|cookie_check| cookie_check.answer(wire));
        if !came && wire.take_gone() && gateway.is_taken() {
            gateway.restart();
        }
        let more = wire.send(*far, |out| gateway.transmit(out, now));
        if wire.is_blocked() {
            gateway.expire(now);
        }
        if gateway.take_ring() {
            self.window.ring();
        }
        more || came
    }

    fn event(&mut self) -> Option<RelayEvent> {
        if let Some(outcome) = self.gateway.take_outcome() {
            // A reset of the window's side while nobody is there is no news.
            let idle = outcome == crate::LinkError::Reset.into() && !self.up;
            self.up = false;
            return (!idle).then_some(RelayEvent::Left(outcome));
        }
        if self.gateway.is_closed() {
            return Some(RelayEvent::WindowClosed);
        } else if self.wire.is_broken() {
            return Some(RelayEvent::LineGone);
        }
        let was_up = std::mem::replace(&mut self.up, self.gateway.is_up());
        (self.up && !was_up).then_some(RelayEvent::Joined)
    }
}

impl Drop for Relay {
    /// Both sides see a reset.
    fn drop(&mut self) {
        if self.gateway.is_taken() && self.maker.is_here() {
            self.gateway.restart();
            self.turn(clock::now());
        }
    }
}

impl std::fmt::Debug for Relay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Relay").field("up", &self.up).finish_non_exhaustive()
    }
}
