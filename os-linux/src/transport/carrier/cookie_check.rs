//! How a UDP listener answers strangers, without keeping anything about them.
//!
//! A hello counts only with a cookie, which proves that its sender can receive at the address that
//! it claims. No answer is longer than its cause, so a forged address amplifies nothing.

use std::hash::{BuildHasher, RandomState};

use transom_core::bridge::{Checksum, Config, Parsed};
use transom_core::layout::{MIN_MTU, RESET_FULL, RESET_UNKNOWN};

use super::udp::Remote;
use super::wire::Wire;
use crate::sys::clock::MILLISECOND;

/// A cookie is good for the rest of the period in which it was made, and for the next.
const PERIOD: u64 = 10_000 * MILLISECOND;

pub(crate) struct CookieCheck {
    /// A secret key for a keyed hash.
    key: RandomState,
    checksum: Checksum,
    /// The answers to one batch.
    answers: Vec<(Remote, [u8; MIN_MTU as usize], usize)>,
}

impl CookieCheck {
    /// Only a UDP listener has one.
    pub fn of(wire: &Wire, config: &Config) -> Option<Self> {
        let cookie_check =
            || Self { key: RandomState::new(), checksum: config.checksum, answers: Vec::new() };
        (matches!(wire, Wire::Udp(_)) && !config.calls).then(cookie_check)
    }

    /// Whether a stranger's packet may begin a session. If not, it is answered.
    pub fn admits(&mut self, packet: &Parsed, from: Remote, has_room: bool, now: u64) -> bool {
        let mut answer = [0; MIN_MTU as usize];
        let len = match packet.hello() {
            None => packet.refuse(RESET_UNKNOWN, &mut answer, self.checksum),
            Some((id, terms)) => {
                let cookie = |period: u64| self.key.hash_one((from, id, period)).to_le_bytes();
                let [current, former] = [now / PERIOD, (now / PERIOD).wrapping_sub(1)].map(cookie);
                match terms.cookie == current || terms.cookie == former {
                    true if has_room => return true,
                    true => packet.refuse(RESET_FULL, &mut answer, self.checksum),
                    false => packet.ask_cookie(current, &mut answer, self.checksum),
                }
            }
        };
        self.answers.extend(len.map(|len| (from, answer, len)));
        false
    }

    pub fn answer(&mut self, wire: &mut Wire) {
        for (to, answer, len) in self.answers.drain(..) {
            let mut left = Some(len);
            wire.send(to, |out| {
                left.take().inspect(|&len| out[..len].copy_from_slice(&answer[..len]))
            });
        }
    }
}
