//! `transom pub` and `transom sub`.

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use transom_topics::{Error, MAX_LEN, Subscriber, Topic};

use crate::access::Access;
use crate::blocking::Blocking;
use crate::units::{self, count_or_zero};
use crate::warn;

#[derive(clap::Args)]
struct Common {
    /// The topic's name
    topic: String,
    #[command(flatten)]
    access: Access,
}

impl Common {
    fn topic(&self) -> Topic {
        Topic::new(&self.topic).allow_like(&self.access.config())
    }
}

#[derive(clap::Args)]
pub struct PubArgs {
    #[command(flatten)]
    common: Common,
    /// Keep the last N lines for subscribers that join later
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = count_or_zero::<usize>)]
    history: usize,
    /// Read no input before there are N subscribers
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = subscribers)]
    subscribers: usize,
    /// Drop lines for lossless subscribers too, and never wait for them
    #[arg(long)]
    never_wait: bool,
    /// Go on after the end of the input, so that the history stays
    #[arg(long, requires = "history")]
    stay: bool,
}

#[derive(clap::Args)]
pub struct SubArgs {
    #[command(flatten)]
    common: Common,
    /// Have publishers wait, where the oldest samples would be dropped
    #[arg(long)]
    lossless: bool,
    /// How many samples of each publisher can wait
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = count_or_zero::<usize>)]
    depth: usize,
    /// Begin with up to N samples that publishers have kept
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = count_or_zero::<usize>)]
    history: usize,
    /// Exit after N samples [default: never]
    #[arg(long, value_name = "N", value_parser = units::count)]
    count: Option<u64>,
}

fn subscribers(text: &str) -> Result<usize, &'static str> {
    Some(count_or_zero(text)?).filter(|&count| count <= 512).ok_or("a topic has at most 512")
}

pub fn publish(args: PubArgs) -> Result<()> {
    let topic = args.common.topic().history(args.history).never_wait(args.never_wait);
    let topic = topic.max_depth(args.history.clamp(1024, 1 << 16));
    let cannot = || format!("cannot publish on {:?}", args.common.topic);
    let mut publisher = topic.publisher().with_context(cannot)?;
    while publisher.arm() && publisher.subscribers() < args.subscribers {
        let _ = poll(&mut [PollFd::new(&publisher, PollFlags::IN)], None);
    }
    let (mut input, mut line) = (BufReader::new(Blocking(io::stdin())), Vec::new());
    loop {
        line.clear();
        let read = (&mut input).take(MAX_LEN as u64 + 1).read_until(b'\n', &mut line);
        if read.context("cannot read standard input")? != 0 {
            publisher.publish(&line).with_context(cannot)?;
        } else if args.stay {
            loop {
                std::thread::park();
            }
        } else {
            return Ok(());
        }
    }
}

pub fn subscribe(args: SubArgs) -> Result<()> {
    let topic = args.common.topic().depth(args.depth).history(args.history);
    let subscriber = topic.lossless(args.lossless).any_type().subscriber();
    let subscriber =
        subscriber.with_context(|| format!("cannot subscribe to {:?}", args.common.topic))?;
    let advice = match args.lossless {
        true => "their publisher never waits",
        false => "--lossless would have them wait",
    };
    let mut copier = Copier { subscriber, advice, told: 0, may_tell_at: Instant::now() };
    let result = copier.copy(args.count.unwrap_or(u64::MAX));
    copier.may_tell_at = Instant::now();
    copier.tell_of_drops();
    match result {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

struct Copier {
    subscriber: Subscriber,
    /// What the user is told about each drop.
    advice: &'static str,
    /// How many drops the user has been told of.
    told: u64,
    may_tell_at: Instant,
}

impl Copier {
    fn copy(&mut self, mut count: u64) -> io::Result<()> {
        // Samples are gathered only while more are waiting.
        let mut output = BufWriter::with_capacity(64 << 10, Blocking(io::stdout()));
        let mut bytes = Vec::new();
        while count != 0 {
            match self.subscriber.try_recv() {
                Ok(sample) => {
                    bytes.resize(sample.len(), 0);
                    assert!(sample.copy_to(0, &mut bytes));
                    if sample.dropped() != 0 {
                        self.tell_of_drops();
                    }
                    drop(sample);
                    output.write_all(&bytes)?;
                    count -= 1;
                }
                Err(Error::WouldBlock) => {
                    output.flush()?;
                    self.sleep()?;
                }
                Err(error) => warn(format_args!("a publisher was not joined: {error}")),
            }
        }
        output.flush()
    }

    /// Fails if the output's reader goes meanwhile.
    fn sleep(&mut self) -> io::Result<()> {
        let timeout = self.tell_of_drops().and_then(|wait| wait.try_into().ok());
        if self.subscriber.arm() {
            let output = io::stdout();
            let mut files = [
                PollFd::new(&self.subscriber, PollFlags::IN),
                PollFd::new(&output, PollFlags::empty()),
            ];
            if poll(&mut files, timeout.as_ref()).is_ok() && !files[1].revents().is_empty() {
                return Err(ErrorKind::BrokenPipe.into());
            }
        }
        Ok(())
    }

    /// Does so at most once a second. Returns how long that holds any news back.
    fn tell_of_drops(&mut self) -> Option<Duration> {
        let count =
            Some(self.subscriber.dropped().saturating_sub(self.told)).filter(|&it| it != 0)?;
        let wait =
            self.may_tell_at.checked_duration_since(Instant::now()).filter(|it| !it.is_zero());
        if wait.is_none() {
            warn(format_args!("dropped {count} of the samples; {}", self.advice));
            (self.told, self.may_tell_at) =
                (self.told + count, Instant::now() + Duration::from_secs(1));
        }
        wait
    }
}
