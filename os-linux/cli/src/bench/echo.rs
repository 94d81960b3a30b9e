//! An echo on tokio. Each side has default settings, and every message has a write of its own.

use std::time::Instant;

use anyhow::{Result, ensure};
use tokio::io::BufReader;
use transom_bench::measure::{Samples, Subject};
use transom_bench::tasks::{AsyncPipe, Tokio};
use transom_bench::team::{Team, doze, new_name};
use transom_linux::{AsyncListener, AsyncStream};

pub const SIZE: usize = 64;
/// How many times a batch fills its window.
const WINDOWS: u64 = 32;

pub struct Echo<P> {
    tokio: Tokio<P>,
    leads: bool,
    in_flight: u64,
    sent: u64,
}

fn payload(number: u64) -> [u8; SIZE] {
    std::array::from_fn(|index| number.to_le_bytes()[index % 8])
}

impl<P> Echo<P> {
    pub fn new(team: &Team, tokio: Tokio<P>, in_flight: u64) -> Self {
        Self { tokio, leads: team.leads(), in_flight, sent: 0 }
    }
}

impl<P: AsyncPipe> Subject for Echo<P> {
    fn batch(&mut self, samples: &mut Samples) -> Result<()> {
        let Self { tokio: Tokio { pipe, runtime }, leads, in_flight, sent } = self;
        let (start, mut buffer, count) = (Instant::now(), [0; SIZE], WINDOWS * *in_flight);
        let (first, end) = (*sent, *sent + count);
        runtime.block_on(async {
            for awaited in first..end {
                while *leads && *sent < end.min(awaited + *in_flight) {
                    pipe.send(&payload(*sent)).await?;
                    *sent += 1;
                }
                pipe.recv(&mut buffer).await?;
                match *leads {
                    true => ensure!(buffer == payload(awaited), "a reply differs"),
                    false => pipe.send(&buffer).await?,
                }
            }
            Ok(())
        })?;
        samples.add(start.elapsed(), count as usize);
        Ok(())
    }
}

pub fn stream(team: &Team) -> Result<Tokio<BufReader<AsyncStream>>> {
    let name = String::from_utf8(team.gather(new_name().as_bytes(), doze).swap_remove(0))?;
    Tokio::new(async {
        Ok(BufReader::new(match team.leads() {
            true => AsyncStream::connect(&name).await?,
            false => AsyncListener::bind(&name)?.accept().await?.0,
        }))
    })
}
