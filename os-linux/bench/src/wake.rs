//! The places where a receiver sleeps, each for Transom and for a Unix socket.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use anyhow::Result;
use rustix::thread::futex::{self, Flags};
use transom_linux::Config;

use crate::pipe::{Pipe, wire_one};
use crate::socket::{Sleep, Socket};
use crate::tasks;
use crate::team::Shared;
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

/// The floor for a blocking call: 8 bytes beside a futex, from the leader to the other process.
pub fn floor<'a>(part: &Part<'a>) -> Result<Boxed<'a>> {
    // SAFETY: a mailbox is atomics.
    Ok(part.through(Futex { memory: unsafe { part.team.share(0) }?, count: 0 }))
}

struct Mailbox {
    count: AtomicU32,
    payload: AtomicU64,
}

struct Futex {
    memory: Shared<Mailbox>,
    /// The messages that this side has sent, or received.
    count: u32,
}

impl Pipe for Futex {
    fn send(&mut self, _: usize, message: &[u8]) -> Result<()> {
        let mailbox = self.memory.of(0);
        self.count += 1;
        mailbox.payload.store(u64::from_ne_bytes(message.try_into()?), Relaxed);
        mailbox.count.store(self.count, Release);
        futex::wake(&mailbox.count, Flags::empty(), 1)?;
        Ok(())
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Result<()> {
        let mailbox = self.memory.of(0);
        while mailbox.count.load(Acquire) == self.count {
            // It fails if the message has just come.
            let _ = futex::wait(&mailbox.count, Flags::empty(), self.count, None);
        }
        self.count += 1;
        buffer.copy_from_slice(&mailbox.payload.load(Relaxed).to_ne_bytes());
        Ok(())
    }
}
