//! A channel through a share, beside the same window used directly.
//!
//! The follower runs the firmware's own code on a thread, which sleeps on a doorbell. The leader runs
//! the client, and the share on another thread.

#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use transom_bare::channel::{Channel, Channels, Conversation};
use transom_bench::board::Board;
use transom_bench::measure::{Samples, Subject};
use transom_bench::team::{Team, doze, new_name, pin};
use transom_linux::{Config, Endpoint, PeerId};
use transom_share::Share;

/// What a batch does. The first byte of each message to the firmware is one of these.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    /// The firmware returns the message.
    Echo,
    /// It keeps it. A batch ends with a short echo.
    ToFirmware,
    /// It sends a batch of its own.
    FromFirmware,
}

impl Traffic {
    /// How many messages of this size make a batch. A stream is longer than any queue on its way, and
    /// than the wake-ups with which it begins.
    fn count(self, size: usize) -> usize {
        match self {
            Self::Echo => ((1 << 20) / size).clamp(2, 64),
            _ => ((32 << 20) / size).clamp(2, 32768),
        }
    }
}

/// The bytes of each message, which both sides know.
fn pattern(size: usize) -> Vec<u8> {
    (0..size).map(|at| (at % 251) as u8).collect()
}

/// What the firmware does with a message, with `send` for its answers.
fn answer(buffer: &mut [u8], len: usize, mut send: impl FnMut(&[u8])) {
    if buffer[0] == Traffic::Echo as u8 {
        send(&buffer[..len]);
    } else if buffer[0] == Traffic::FromFirmware as u8 {
        (0..Traffic::FromFirmware.count(buffer.len())).for_each(|_| send(buffer));
    }
}

fn serve_directly(board: &'static Board, mut buffer: Vec<u8>) -> Result<()> {
    // SAFETY: this is the board's only link.
    let mut link = unsafe { board.builder() }.plain()?;
    loop {
        if let Ok(len) = link.recv(&mut buffer) {
            answer(&mut buffer, len, |reply| _ = link.send(reply));
        }
    }
}

fn serve_channel(board: &'static Board, mut buffer: Vec<u8>) -> Result<()> {
    let (mut conversations, mut unread) = ([Conversation::UNUSED], vec![0; 32 << 10]);
    let mut table = [Channel::new(&mut conversations, &mut unread)];
    // SAFETY: this is the board's only link.
    let channels: Channels<_> = unsafe { board.builder() }.channels(&mut table)?;
    channels.offer(0, "channel")?;
    loop {
        let client = channels.accept(0)?;
        while let Ok(len) = channels.recv(client, &mut buffer) {
            answer(&mut buffer, len, |reply| _ = channels.send(client, reply));
        }
        channels.close(client)?;
    }
}

/// Runs a share on this CPU, until the result is dropped.
fn start_share(folder: &Path, cpu: usize) -> Result<Arc<()>> {
    let mut share = Share::new(&Board::address(folder), folder, Config::new())?;
    let life = Arc::new(());
    let users = Arc::downgrade(&life);
    thread::Builder::new().spawn(move || {
        pin(cpu)?;
        while users.strong_count() != 0 {
            share.run(Duration::from_millis(100));
        }
        anyhow::Ok(())
    })?;
    Ok(life)
}

pub struct Client {
    /// Only the leader has one.
    link: Option<(Endpoint, PeerId)>,
    _share: Option<Arc<()>>,
    pub traffic: Traffic,
    message: Vec<u8>,
    reply: Vec<u8>,
}

impl Client {
    /// A client of a share that runs on `share_cpu`, or without one of the window itself.
    pub fn new(team: &Team, size: usize, share_cpu: Option<usize>) -> Result<Self> {
        let name = String::from_utf8(team.gather(new_name().as_bytes(), doze).swap_remove(0))?;
        let folder: PathBuf = env::temp_dir().join(name);
        let (mut link, mut share, is_shared) = (None, None, share_cpu.is_some());
        if !team.leads() {
            let (board, serve) =
                (Board::new(&folder)?, if is_shared { serve_channel } else { serve_directly });
            thread::Builder::new().spawn(move || serve(board, pattern(size)))?;
        }
        team.meet(doze);
        if team.leads() {
            share = share_cpu.map(|cpu| start_share(&folder, cpu)).transpose()?;
            let socket = format!("{}/channel", folder.display());
            let (mut endpoint, window) = (Endpoint::new()?, Board::address(&folder));
            let peer = endpoint.connect(if is_shared { &socket } else { &window });
            fs::remove_dir_all(&folder)?;
            link = Some((endpoint, peer.context("cannot reach the firmware")?));
        }
        team.meet(doze);
        let (message, reply) = (pattern(size), vec![0; size]);
        Ok(Self { link, _share: share, traffic: Traffic::Echo, message, reply })
    }
}

impl Subject for Client {
    fn batch(&mut self, samples: &mut Samples) -> Result<()> {
        let Self { link: Some((endpoint, peer)), traffic, message, reply, .. } = self else {
            return Ok(());
        };
        let (start, count, peer) = (Instant::now(), traffic.count(message.len()), *peer);
        message[0] = *traffic as u8;
        match traffic {
            Traffic::Echo => {
                for _ in 0..count {
                    endpoint.send(peer, message)?;
                    endpoint.recv_from(peer, reply)?;
                }
                ensure!(reply == message, "a reply differs");
            }
            Traffic::ToFirmware => {
                (0..count).try_for_each(|_| endpoint.send(peer, message))?;
                endpoint.send(peer, &[Traffic::Echo as u8])?;
                endpoint.recv_from(peer, reply)?;
            }
            Traffic::FromFirmware => {
                endpoint.send(peer, &message[..1])?;
                (0..count).try_for_each(|_| endpoint.recv_from(peer, reply).map(drop))?;
                ensure!(reply == message, "a message differs");
            }
        }
        samples.add(start.elapsed(), if *traffic == Traffic::Echo { 2 * count } else { count });
        Ok(())
    }

    /// The follower's CPU is the firmware's, and the share may need the leader's.
    fn progress(&mut self) {
        match self.link {
            None => thread::sleep(Duration::from_millis(1)),
            Some(_) => thread::yield_now(),
        }
    }
}
