//! `transom send`: one thread reads ahead while the other sends.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use transom_linux::{Endpoint, Error, PeerId};

use crate::address::Address;
use crate::blocking::Blocking;
use crate::stream::{self, CHUNK, DEPTH, Note, POLL_INTERVAL};
use crate::units;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    address: Address,
    /// The file to send; standard input if absent or `-`
    file: Option<PathBuf>,
    /// How long to wait for the receiver to appear
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = units::time)]
    #[arg(allow_hyphen_values = true)]
    timeout: Duration,
}

pub fn run(args: Args) -> Result<()> {
    let path = args.file.as_deref().filter(|&path| path != "-");
    let source = path.map_or("standard input".into(), |path| format!("{path:?}"));
    let file = open(path).with_context(|| format!("cannot read {source}"))?;
    let mut stream = Stream::open(&args.address, args.timeout)?;
    let bar = progress_bar(&file)?;
    let (empty, filled) = read_ahead(file)?;

    let mut total = 0;
    loop {
        match filled.recv_timeout(POLL_INTERVAL) {
            Ok(Ok((_, 0))) => return stream.finish(total),
            Ok(Ok((chunk, len))) => {
                stream.send(&chunk[..len])?;
                total += len as u64;
                bar.set_position(total);
                // The reader may have reached the end, and gone.
                let _ = empty.send(chunk);
            }
            Ok(Err(error)) => {
                let why = format!("cannot read {source}: {error}");
                // The read error is the cause, whether or not the receiver gets to hear of it.
                let _ = stream.end(Note::Failed(why.clone()));
                bail!(why);
            }
            Err(RecvTimeoutError::Timeout) => stream.check()?,
            Err(RecvTimeoutError::Disconnected) => bail!("the thread that reads has failed"),
        }
    }
}

fn open(path: Option<&Path>) -> io::Result<File> {
    let file = match path {
        Some(path) => File::open(path)?,
        None => io::stdin().as_fd().try_clone_to_owned()?.into(),
    };
    // Found out now, this mistake leaves the receiver waiting for a better sender.
    if file.metadata()?.is_dir() { Err(ErrorKind::IsADirectory.into()) } else { Ok(file) }
}

/// A bar on standard error, which shows only if that is a terminal.
fn progress_bar(mut file: &File) -> Result<ProgressBar> {
    let len = file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
    let left = len.and_then(|len| len.checked_sub(file.stream_position().ok()?));
    let (bar, template) = match left {
        Some(left @ 1..) => {
            (ProgressBar::new(left), "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta}")
        }
        _ => (ProgressBar::no_length(), "{spinner} {bytes}, {bytes_per_sec}"),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?).with_finish(ProgressFinish::Abandon))
}

/// A chunk and how much of it is filled, which is nothing at the end of the input.
type Filled = io::Result<(Vec<u8>, usize)>;

/// Starts a thread that fills the chunks it is given. It is never joined: it may be deep in a read.
fn read_ahead(file: File) -> Result<(Sender<Vec<u8>>, Receiver<Filled>)> {
    stream::widen_pipe(&file);
    let ((empty, to_fill), (done, filled)) = (mpsc::channel(), mpsc::channel());
    let reader = move || {
        for mut chunk in (0..DEPTH).map(|_| vec![0; CHUNK]).chain(to_fill) {
            // One read, so that a slow input's bytes are never held back to fill a chunk.
            let result = Blocking(&file).read(&mut chunk);
            let last = !matches!(result, Ok(1..));
            if done.send(result.map(|len| (chunk, len))).is_err() || last {
                return;
            }
        }
    };
    std::thread::Builder::new().spawn(reader).context("cannot start a thread")?;
    Ok((empty, filled))
}

/// The link to a receiver that has agreed to take this stream.
struct Stream {
    endpoint: Endpoint,
    peer: PeerId,
}

impl Stream {
    fn open(address: &Address, timeout: Duration) -> Result<Self> {
        let (name, start) = (&address.name, Instant::now());
        let (mut endpoint, peer) = address.connect(timeout)?;
        // A receiver that appears at the last moment still gets time to answer.
        let left = timeout.saturating_sub(start.elapsed()).max(Duration::from_secs(1));
        // If this fails, the receiver has hung up, and its answer says why.
        let _ = endpoint.within(left).send(peer, &Note::Hello.encode());
        match Note::receive(&mut endpoint, peer, left) {
            Ok(Note::Ready) => Ok(Self { endpoint, peer }),
            Ok(Note::Failed(why)) => bail!("{name:?} refused the stream: {why}"),
            Ok(_) => bail!("{name:?} is not a `transom recv`"),
            Err(error) => bail!("{name:?} did not answer as a `transom recv` does: {error}"),
        }
    }

    fn send(&mut self, message: &[u8]) -> Result<()> {
        self.endpoint.send(self.peer, message).map_err(|error| {
            match Note::receive(&mut self.endpoint, self.peer, Duration::ZERO) {
                Ok(note) => failure(Ok(note)),
                Err(_) => failure(Err(error)),
            }
        })
    }

    /// Fails if the receiver has given up or gone.
    fn check(&mut self) -> Result<()> {
        match Note::receive(&mut self.endpoint, self.peer, Duration::ZERO) {
            Err(Error::TimedOut) => Ok(()),
            news => Err(failure(news)),
        }
    }

    fn end(&mut self, note: Note) -> Result<()> {
        self.send(&[])?;
        self.send(&note.encode())
    }

    /// Ends the stream, and waits until the receiver has written all of it.
    fn finish(mut self, total: u64) -> Result<()> {
        self.end(Note::Done(total))?;
        match Note::receive(&mut self.endpoint, self.peer, Duration::MAX) {
            Ok(Note::Done(written)) => {
                ensure!(written == total, "the receiver wrote {written} of {total} bytes");
                Ok(())
            }
            news => Err(failure(news)),
        }
    }
}

fn failure(news: Result<Note, Error>) -> anyhow::Error {
    match news {
        Ok(Note::Failed(why)) => anyhow!("the receiver failed: {why}"),
        Ok(_) => anyhow!("the receiver spoke out of turn"),
        Err(error) => anyhow!("the receiver did not confirm the stream: {error}"),
    }
}
