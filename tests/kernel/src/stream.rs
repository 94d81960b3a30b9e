//! A stream through the carrier beside plain messages on the same endpoint, in turns, with the image
//! `rpmsg-stream`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::time::Instant;

use transom_linux::{Config, Waiting};

use crate::{PATIENCE, Result};

const ROUNDS: usize = 21;
const BYTES: usize = 2 << 20;
const MTU: usize = 496;

/// The first byte of a plain message: one to drop, one to answer, and one that asks for a stream.
const DATA: u8 = 0xFF;
const PING: u8 = 0xFE;
const PULL: u8 = 0xFB;

/// One stream of [`BYTES`]. The counts are the whole guest's, for each MiB.
#[derive(Clone, Copy)]
struct Run {
    megabytes_a_second: f64,
    interrupts: f64,
    switches: f64,
}

/// The kernel's counts of interrupts and of context switches.
fn counts() -> Result<[f64; 2]> {
    let stat = fs::read_to_string("/proc/stat")?;
    let count = |name| -> Result<f64> {
        let after = stat.split_whitespace().skip_while(|word| *word != name).nth(1);
        Ok(after.ok_or("/proc/stat lacks a count")?.parse()?)
    };
    Ok([count("intr")?, count("ctxt")?])
}

fn run(work: impl FnOnce() -> Result) -> Result<Run> {
    let (before, start) = (counts()?, Instant::now());
    work()?;
    let (time, after) = (start.elapsed(), counts()?);
    let [interrupts, switches] = [0, 1].map(|it| (after[it] - before[it]) / (BYTES >> 20) as f64);
    Ok(Run { megabytes_a_second: BYTES as f64 / 1e6 / time.as_secs_f64(), interrupts, switches })
}

/// To the firmware and from it, with blocking calls on the node that the carrier has made. Also
/// how many packets the carrier has taken since the last time.
fn raw() -> Result<([Run; 2], u32)> {
    let mut node = File::options().read(true).write(true).open("/dev/rpmsg0")?;
    let (count, mut buffer) = (BYTES / MTU, [0; MTU]);
    let mut next = |mut node: &File, kind: u8| -> Result<u32> {
        // A packet of the last session may still come.
        while node.read(&mut buffer)? == 0 || buffer[0] != kind {}
        Ok(u32::from_le_bytes([buffer[1], buffer[2], buffer[3], 0]))
    };
    let mut packets = 0;
    let out = run(|| {
        (0..count).try_for_each(|_| node.write_all(&[DATA; MTU]))?;
        node.write_all(&[PING; 4])?;
        next(&node, PING).map(|told| packets = told)
    })?;
    let back = run(|| {
        node.write_all(&((count as u32) << 8 | u32::from(PULL)).to_le_bytes())?;
        (0..count).try_for_each(|_| next(&node, DATA).map(drop))
    })?;
    Ok(([out, back], packets))
}

fn carried(address: &str, size: usize) -> Result<[Run; 2]> {
    let mut endpoint = Config::new().waiting(Waiting::Sleep).open()?;
    let peer = endpoint.within(PATIENCE).connect(address)?;
    let (mut calls, mut buffer) = (endpoint.within(PATIENCE), vec![0x5A; size]);
    let (count, request) = (BYTES / size, |count: usize| (count << 32 | size).to_le_bytes());
    let out = run(|| {
        (0..count).try_for_each(|_| calls.send(peer, &buffer))?;
        calls.send(peer, &request(0))?;
        Ok(calls.recv(&mut []).map(drop)?)
    })?;
    let back = run(|| {
        calls.send(peer, &request(count))?;
        (0..count).try_for_each(|_| calls.recv(&mut buffer).map(drop))?;
        Ok(calls.recv(&mut []).map(drop)?)
    })?;
    Ok([out, back])
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut all: Vec<_> = figures.collect();
    all.sort_by(f64::total_cmp);
    all[all.len() / 2]
}

/// Transom's messages have `size` bytes.
pub fn measure(address: &str, size: usize) -> Result {
    let (mut rounds, mut packets) = (Vec::new(), 0);
    for _ in 0..ROUNDS {
        let (ours, (raw, count)) = (carried(address, size)?, raw()?);
        rounds.push([ours, raw]);
        packets += count as usize;
    }
    let payload = (2 * ROUNDS * BYTES) as f64 / (packets * MTU) as f64;
    println!("payload in each RPMsg message, answers included: {payload:.2} of raw");
    for (way, name) in ["to the firmware", "from the firmware"].into_iter().enumerate() {
        let rate = |runs: &[Run; 2]| runs[way].megabytes_a_second;
        let ratio = median(rounds.iter().map(|[ours, raw]| rate(ours) / rate(raw)));
        println!("{name}: {ratio:.2} of raw");
        for (side, name) in ["Transom", "raw RPMsg"].into_iter().enumerate() {
            let of = |figure: fn(Run) -> f64| median(rounds.iter().map(|it| figure(it[side][way])));
            let (interrupts, switches) = (of(|it| it.interrupts), of(|it| it.switches));
            println!(
                "  {name}: {:.1} MB/s, with {interrupts:.0} interrupts and {switches:.0} context switches a MiB",
                of(|it| it.megabytes_a_second)
            );
        }
    }
    Ok(())
}
