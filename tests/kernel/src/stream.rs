//! A stream through the carrier beside plain messages on the same endpoint, in turns, with the image
//! `rpmsg-stream`.

use std::fs::File;
use std::io::{Read, Write};
use std::time::Instant;

use transom_linux::{Config, Waiting};

use crate::{PATIENCE, Result};

const ROUNDS: usize = 7;
const MESSAGE: usize = 64 << 10;
const MESSAGES: usize = 16;
const MTU: usize = 496;

/// The first byte of a plain message: one to drop, one to answer, and one that asks for a stream.
const DATA: u8 = 0xFF;
const PING: u8 = 0xFE;
const PULL: u8 = 0xFD;

/// Bytes a second.
fn rate(bytes: usize, work: impl FnOnce() -> Result) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| bytes as f64 / start.elapsed().as_secs_f64())
}

/// To the firmware and from it, with blocking calls on the node that the carrier has made. Also
/// how many packets the carrier has taken since the last time.
fn raw() -> Result<([f64; 2], u32)> {
    let mut node = File::options().read(true).write(true).open("/dev/rpmsg0")?;
    let (count, mut buffer) = (MESSAGES * MESSAGE / MTU, [0; MTU]);
    let mut next = |mut node: &File, kind: u8| -> Result<u32> {
        // A packet of the last session may still come.
        while node.read(&mut buffer)? == 0 || buffer[0] != kind {}
        Ok(u32::from_le_bytes([buffer[1], buffer[2], buffer[3], 0]))
    };
    let mut packets = 0;
    let out = rate(count * MTU, || {
        (0..count).try_for_each(|_| node.write_all(&[DATA; MTU]))?;
        node.write_all(&[PING; 4])?;
        next(&node, PING).map(|told| packets = told)
    })?;
    let back = rate(count * MTU, || {
        node.write_all(&((count as u32) << 8 | u32::from(PULL)).to_le_bytes())?;
        (0..count).try_for_each(|_| next(&node, DATA).map(drop))
    })?;
    Ok(([out, back], packets))
}

fn carried(address: &str) -> Result<[f64; 2]> {
    let mut endpoint = Config::new().waiting(Waiting::Sleep).open()?;
    let peer = endpoint.within(PATIENCE).connect(address)?;
    let (mut calls, mut buffer) = (endpoint.within(PATIENCE), vec![0x5A; MESSAGE]);
    let out = rate(MESSAGES * MESSAGE, || {
        (0..MESSAGES).try_for_each(|_| calls.send(peer, &buffer))?;
        calls.send(peer, &[0])?;
        Ok(calls.recv(&mut []).map(drop)?)
    })?;
    let back = rate(MESSAGES * MESSAGE, || {
        calls.send(peer, &[MESSAGES as u8])?;
        (0..MESSAGES).try_for_each(|_| calls.recv(&mut buffer).map(drop))?;
        Ok(calls.recv(&mut []).map(drop)?)
    })?;
    Ok([out, back])
}

pub fn measure(address: &str) -> Result {
    let (mut rounds, mut packets) = (Vec::new(), 0);
    for _ in 0..ROUNDS {
        let (ours, (raw, count)) = (carried(address)?, raw()?);
        rounds.push([ours, raw]);
        packets += count as usize;
    }
    let payload = (2 * ROUNDS * MESSAGES * MESSAGE) as f64 / (packets * MTU) as f64;
    println!("payload in each RPMsg message, answers included: {payload:.2} of raw");
    for (way, name) in ["to the firmware", "from the firmware"].into_iter().enumerate() {
        let median = |figure: fn(f64, f64) -> f64| {
            let mut all: Vec<_> =
                rounds.iter().map(|[ours, raw]| figure(ours[way], raw[way])).collect();
            all.sort_by(f64::total_cmp);
            all[ROUNDS / 2]
        };
        let (ours, raw) = (median(|ours, _| ours / 1e6), median(|_, raw| raw / 1e6));
        let ratio = median(|ours, raw| ours / raw);
        println!("{name}: Transom {ours:.2} MB/s, raw RPMsg {raw:.2} MB/s, ratio {ratio:.2}");
    }
    Ok(())
}
