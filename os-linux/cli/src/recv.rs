//! `transom recv`: one thread receives while the other writes.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use transom_linux::{Endpoint, Event, Filter, OpId, PeerId};

use crate::address::Address;
use crate::blocking::Blocking;
use crate::stream::{self, CHUNK, DEPTH, MAX_NOTE, Note, POLL_INTERVAL};
use crate::{discard_all, units, warn};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    address: Address,
    /// How long to wait for a sender to appear [default: for ever]
    #[arg(long, value_name = "TIME", value_parser = units::time, allow_hyphen_values = true)]
    timeout: Option<Duration>,
}

pub fn run(args: Args) -> Result<()> {
    let mut output = Output::start()?;
    let mut endpoint = args.address.listen()?;
    let sender = await_sender(&mut endpoint, &args)?;
    let mut stream = Stream { endpoint, sender, total: 0 };
    let copied = stream.copy(&mut output);
    // Whatever came is written, even if the rest never will.
    let result = output.drain(|| stream.turn_others_away()).and(copied);
    let verdict = match &result {
        Ok(()) => Note::Done(stream.total),
        Err(error) => Note::Failed(format!("{error:#}")),
    };
    // A sender that has gone by now changes nothing about what was written.
    let _ = stream.endpoint.within(Duration::from_secs(1)).send(sender, &verdict.encode());
    result
}

/// Waits for the first client that says `Hello`. Each has receives of its own, so that one which
/// stalls holds up no other.
fn await_sender(endpoint: &mut Endpoint, args: &Args) -> Result<PeerId> {
    let (start, timeout) = (Instant::now(), args.timeout.unwrap_or(Duration::MAX));
    let mut greetings: Vec<(OpId, PeerId)> = Vec::new();
    loop {
        let Ok(event) = endpoint.within(timeout.saturating_sub(start.elapsed())).next_event()
        else {
            bail!("no sender came to {:?} within {timeout:?}", args.address.name);
        };
        match event {
            Event::Joined(peer) => {
                // A tagged message is never a `Hello`, and so gets no room.
                for (filter, room) in [(Filter::UNTAGGED, MAX_NOTE), (Filter::ANY_TAG, 0)] {
                    let posted = endpoint.post_recv(filter.peer(peer), vec![0; room]);
                    greetings.extend(posted.map(|op| (op, peer)));
                }
            }
            Event::Completed(done) => {
                let Some((_, peer)) = greetings.extract_if(.., |(op, _)| *op == done.op).next()
                else {
                    continue;
                };
                let note = done.result.map(|message| Note::decode(&done.buffer[..message.len]));
                if note == Ok(Note::Hello) && endpoint.send(peer, &Note::Ready.encode()).is_ok() {
                    let others = greetings.into_iter().filter(|&(_, other)| other != peer);
                    others.for_each(|(_, other)| turn_away(endpoint, other, BUSY));
                    return Ok(peer);
                }
                turn_away(endpoint, peer, "it is not a `transom send`");
            }
            Event::Rejected(why) => warn(format_args!("turned a client away: {why}")),
            _ => {}
        }
    }
}

const BUSY: &str = "the receiver already has a sender";

fn turn_away(endpoint: &mut Endpoint, peer: PeerId, why: &str) {
    if endpoint.try_send(peer, &Note::Failed(why.into()).encode()).is_ok() {
        warn(format_args!("turned a client away: {why}"));
    }
    endpoint.disconnect(peer);
    discard_all(endpoint, peer);
}

struct Stream {
    endpoint: Endpoint,
    sender: PeerId,
    total: u64,
}

impl Stream {
    /// Hands every chunk to `output`. Succeeds only if the sender says that those were all.
    fn copy(&mut self, output: &mut Output) -> Result<()> {
        loop {
            let chunk = output.empty_chunk(|| self.turn_others_away())?;
            let (chunk, len) = self.receive(chunk, output)?;
            if len == 0 {
                break;
            }
            self.total += len as u64;
            output.write(chunk, len);
        }
        let (note, len) = self.receive(vec![0; MAX_NOTE], output)?;
        match Note::decode(&note[..len]) {
            Note::Done(sent) => ensure!(sent == self.total, "{} of {sent} bytes came", self.total),
            Note::Failed(why) => bail!("the sender failed after {} bytes: {why}", self.total),
            _ => bail!("the sender spoke out of turn"),
        }
        Ok(())
    }

    fn receive(&mut self, buffer: Vec<u8>, output: &mut Output) -> Result<(Vec<u8>, usize)> {
        let total = self.total;
        let cut = |error| anyhow!("the stream broke off after {total} bytes: {error}");
        let op = self.endpoint.post_recv(self.sender, buffer).map_err(|post| cut(post.error))?;
        loop {
            match self.endpoint.within(POLL_INTERVAL).next_event() {
                Ok(Event::Completed(done)) if done.op == op => {
                    return Ok((done.buffer, done.result.map_err(cut)?.len));
                }
                Ok(Event::Joined(other)) => turn_away(&mut self.endpoint, other, BUSY),
                Ok(_) => {}
                Err(_) => output.collect(Duration::ZERO)?,
            }
        }
    }

    /// Serves the endpoint while no receive is posted.
    fn turn_others_away(&mut self) {
        while let Some(event) = self.endpoint.try_event() {
            if let Event::Joined(other) = event {
                turn_away(&mut self.endpoint, other, BUSY);
            }
        }
    }
}

/// Standard output, behind a thread that writes each chunk and gives it back.
struct Output {
    to_write: Sender<(Vec<u8>, usize)>,
    written: Receiver<io::Result<Vec<u8>>>,
    /// How many chunks the thread has.
    pending: usize,
    empty: Vec<Vec<u8>>,
}

impl Output {
    fn start() -> Result<Self> {
        stream::widen_pipe(io::stdout());
        let (to_write, chunks) = mpsc::channel::<(Vec<u8>, usize)>();
        let (done, written) = mpsc::channel();
        let writer = move || {
            for (chunk, len) in chunks {
                let result = Blocking(io::stdout()).write_all(&chunk[..len]);
                let failed = result.is_err();
                if done.send(result.map(|()| chunk)).is_err() || failed {
                    return;
                }
            }
        };
        std::thread::Builder::new().spawn(writer).context("cannot start a thread")?;
        Ok(Self { to_write, written, pending: 0, empty: vec![vec![0; CHUNK]; DEPTH] })
    }

    const FAILED: &str = "cannot write to standard output";

    fn write(&mut self, chunk: Vec<u8>, len: usize) {
        // If the thread has gone, its error is waiting for `collect`.
        let _ = self.to_write.send((chunk, len));
        self.pending += 1;
    }

    /// Takes back the chunks that have been written, waiting up to `time` for the first.
    fn collect(&mut self, mut time: Duration) -> Result<()> {
        while self.pending > 0 {
            let result = match self.written.recv_timeout(std::mem::take(&mut time)) {
                Ok(result) => result,
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => Err(io::Error::other("its thread failed")),
            };
            self.pending = if result.is_ok() { self.pending - 1 } else { 0 };
            self.empty.push(result.context(Self::FAILED)?);
        }
        Ok(())
    }

    fn empty_chunk(&mut self, mut meanwhile: impl FnMut()) -> Result<Vec<u8>> {
        loop {
            self.collect(if self.empty.is_empty() { POLL_INTERVAL } else { Duration::ZERO })?;
            match self.empty.pop() {
                Some(chunk) => return Ok(chunk),
                None => meanwhile(),
            }
        }
    }

    /// Waits until every chunk has been written.
    fn drain(&mut self, mut meanwhile: impl FnMut()) -> Result<()> {
        while self.pending > 0 {
            self.collect(POLL_INTERVAL)?;
            meanwhile();
        }
        Ok(())
    }
}
