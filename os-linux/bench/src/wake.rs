//! The places where a receiver sleeps, each for Transom and for a Unix socket.

use anyhow::Result;
use transom_linux::Config;

use crate::pipe::wire_one;
use crate::socket::{Sleep, Socket};
use crate::tasks;
use crate::traffic::{Boxed, Part};
use crate::transom::{Link, Polled};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sleeper {
    Call,
    Epoll,
    Tokio,
}

impl Sleeper {
    pub fn transom<'a>(self, part: &Part<'a>, config: &Config) -> Result<Boxed<'a>> {
        let link = wire_one(part.team, part.figure, || Link::open(config))?;
        Ok(match self {
            Self::Call => part.through(link),
            Self::Epoll => part.through(Polled::new(link)?),
            Self::Tokio => part.through(tasks::endpoint(link)?),
        })
    }

    pub fn socket<'a>(self, part: &Part<'a>) -> Result<Boxed<'a>> {
        let sleep = if self == Self::Epoll { Sleep::InEpoll } else { Sleep::InCall };
        let socket = wire_one(part.team, part.figure, || Socket::open(sleep))?;
        Ok(if self == Self::Tokio {
            part.through(tasks::socket(socket)?)
        } else {
            part.through(socket)
        })
    }
}
