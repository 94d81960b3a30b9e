//! What stands for UDP's types in a build without it.

use transom_core::bridge::Parsed;

/// Every other wire has only one far side.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Remote(());

/// No other wire listens.
pub(crate) enum CookieCheck {}

impl CookieCheck {
    pub fn of<W, C>(_wire: &W, _config: &C) -> Option<Self> {
        None
    }

    pub fn admits(&mut self, _packet: &Parsed, _from: Remote, _has_room: bool, _now: u64) -> bool {
        match *self {}
    }

    pub fn answer<W>(&mut self, _wire: &mut W) {
        match *self {}
    }
}
