//! `transom ping`.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use transom_linux::{End, Endpoint, Error, PeerId};

use crate::address::Address;
use crate::blocking::Blocking;
use crate::units::{self, Size};
use crate::{buffer, echo};

/// The most round trips that are kept for the median and the 99th percentile.
const MAX_SAMPLES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    address: Address,
    /// The length of each message
    #[arg(long, default_value = "8", allow_hyphen_values = true)]
    size: Size,
    /// How many messages to send, one after another
    #[arg(long, default_value = "10", value_parser = units::count, allow_hyphen_values = true)]
    count: u64,
    /// How long to wait for the echo to appear, and for each reply
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = units::time)]
    #[arg(allow_hyphen_values = true)]
    timeout: Duration,
}

pub fn run(args: Args) -> Result<()> {
    let Args { address, size, count, timeout } = args;
    let (mut message, mut reply) = (buffer::zeroed(size.0)?, buffer::zeroed(size.0)?);
    let (mut endpoint, peer) = address.connect(timeout)?;
    let path = endpoint.peer_info(peer)?.path;
    let stride = count.div_ceil(MAX_SAMPLES as u64);
    let (mut samples, mut min, mut max) = (Vec::new(), Duration::MAX, Duration::ZERO);
    for number in 0..count {
        fill(&mut message, number);
        let time = round_trip(&mut endpoint, peer, &message, &mut reply, timeout)
            .with_context(|| format!("ping {} of {count} to {:?}", number + 1, address.name))?;
        (min, max) = (min.min(time), max.max(time));
        if number % stride == 0 {
            samples.push(time);
        }
    }
    samples.sort_unstable();
    let [median, p99] = [50, 99].map(|percent| samples[samples.len() * percent / 100]);
    let replies = if count == 1 { "reply" } else { "replies" };
    let report = format!(
        "{count} {replies} of {size} from {:?} over {path}, all correct\n\
         round trip: min {min:.1?}, median {median:.1?}, p99 {p99:.1?}, max {max:.1?}\n",
        address.name
    );
    Blocking(io::stdout()).write_all(report.as_bytes()).context("cannot write to standard output")
}

/// Makes each word differ from its neighbours, and from the same word of the message before.
fn fill(message: &mut [u8], number: u64) {
    for (index, word) in (1..).zip(message.chunks_mut(8)) {
        let value = 0x9E37_79B9_7F4A_7C15_u64.wrapping_mul(index).wrapping_add(number);
        word.copy_from_slice(&value.to_le_bytes()[..word.len()]);
    }
}

fn round_trip(
    endpoint: &mut Endpoint,
    peer: PeerId,
    message: &[u8],
    reply: &mut [u8],
    timeout: Duration,
) -> Result<Duration> {
    let (size, mut calls, start) = (message.len(), endpoint.within(timeout), Instant::now());
    let result = calls.send(peer, message).and_then(|()| calls.recv_from(peer, reply));
    let time = start.elapsed();
    let len = match result {
        Ok(received) => received.len as u64,
        Err(Error::Truncated { len, .. }) => len,
        Err(Error::TimedOut) => bail!("no reply within {timeout:?}"),
        Err(error @ Error::PeerGone(_, End::Closed)) => {
            let limit = echo::DEFAULT_LIMIT;
            bail!("{error} (an echo does at a message above its --max-size, {limit} by default)")
        }
        Err(error) => return Err(anyhow!(error)),
    };
    if len != size as u64 {
        bail!("the reply has {len} bytes instead of {size}");
    }
    if message != reply {
        let same = message.iter().zip(reply).take_while(|(sent, got)| *sent == *got).count();
        bail!("the reply differs at byte {same}");
    }
    Ok(time)
}
