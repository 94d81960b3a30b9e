//! The names at which the members of a topic listen.

use crate::error::{Error, Result};
use crate::link::Listener;

/// A subscriber's name tells whether it is lossless, so a new publisher need not wait for it to say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Publisher,
    Newest,
    Lossless,
}

/// The most links that a publisher keeps, those that have yet to speak included.
pub(super) const MAX_LINKS: usize = 2 * Role::Newest.limit();

impl Role {
    fn letter(self) -> char {
        match self {
            Self::Publisher => 'p',
            Self::Newest => 'n',
            Self::Lossless => 'l',
        }
    }

    pub const fn limit(self) -> usize {
        if matches!(self, Self::Publisher) { 64 } else { 256 }
    }

    pub fn names(self, topic: &str) -> impl Iterator<Item = String> {
        (0..self.limit()).map(move |number| format!("topic/{}{number}/{topic}", self.letter()))
    }

    pub fn listen(self, topic: &str) -> Result<Listener> {
        let of = if self == Self::Publisher { "publishers" } else { "subscribers" };
        Listener::bind(self.names(topic))?.ok_or(Error::Full { of, limit: self.limit() })
    }

    /// The role and the topic that a name stands for.
    pub fn parse(name: &str) -> Option<(Self, &str)> {
        let (member, topic) = name.strip_prefix("topic/")?.split_once('/')?;
        let mut roles = [Self::Publisher, Self::Newest, Self::Lossless].into_iter();
        Some((roles.find(|role| member.starts_with(role.letter()))?, topic))
    }
}
