//! Runs in the guest, for what takes one endpoint through several steps.

mod stream;

use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use transom_linux::{Config, Endpoint, Error, Event, PeerId, Waiting};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Long enough for two emulators on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

const STATE: &str = "/sys/class/remoteproc/remoteproc0/state";
const HOLD: &str = "/sys/module/board/parameters/hold";
const HELD: &str = "/sys/module/board/parameters/held";

fn pattern(len: usize, seed: usize) -> Vec<u8> {
    (0..len).map(|at| (at / 7 + at + seed) as u8).collect()
}

fn next_peer(endpoint: &mut Endpoint) -> Result<PeerId> {
    loop {
        if let Event::Joined(peer) = endpoint.within(PATIENCE).next_event()? {
            return Ok(peer);
        }
    }
}

fn expect(endpoint: &mut Endpoint, peer: PeerId, message: &[u8]) -> std::result::Result<(), Error> {
    let mut reply = vec![0; message.len()];
    let len = endpoint.within(PATIENCE).recv_from(peer, &mut reply)?.len;
    assert!(reply[..len] == *message, "{} bytes came back changed", message.len());
    Ok(())
}

/// Keeps an echo busy while remoteproc stops and starts it. One endpoint must join each new session.
fn restart(address: &str) -> Result {
    const RESTARTS: usize = 4;
    let mut endpoint = Config::new().waiting(Waiting::Sleep).bind(address)?;
    let mut peer = next_peer(&mut endpoint)?;
    for round in 0..=RESTARTS {
        let mut restarter = None;
        for count in 0.. {
            if count == 4 && round == RESTARTS {
                println!("{address}: echoed correctly before and after {RESTARTS} restarts");
                return Ok(());
            } else if count == 4 {
                let cycle = || fs::write(STATE, "stop").and_then(|()| fs::write(STATE, "start"));
                restarter = Some(thread::spawn(cycle));
            }
            let message = pattern([8, 300, 20_000][count % 3], count + round);
            let sent = endpoint.within(PATIENCE).send(peer, &message);
            match sent.and_then(|()| expect(&mut endpoint, peer, &message)) {
                Err(Error::PeerGone(..)) if restarter.is_some() => break,
                result => result?,
            }
        }
        restarter.expect("only a restart ends the loop").join().expect("it does not panic")?;
        peer = next_peer(&mut endpoint)?;
    }
    Ok(())
}

/// The board's kick does not return until this program lets it, so a call that waited for one would
/// never return either.
fn hold(address: &str) -> Result {
    let mut endpoint = Config::new().waiting(Waiting::Sleep).open()?;
    let peer = endpoint.within(PATIENCE).connect(address)?;
    fs::write(HOLD, "1")?;
    let (end, mut sent) = (Instant::now() + PATIENCE, 0);
    // The firmware asks for a ring only once it sleeps, and the kernel also kicks after it has read.
    loop {
        let is_held = fs::read_to_string(HELD)?.trim() == "Y";
        if sent < 2 || is_held {
            endpoint.try_send(peer, &pattern(8, sent))?;
            sent += 1;
        }
        endpoint.within(Duration::from_millis(200)).run_until(|| None::<()>).ok();
        if is_held {
            break;
        } else if Instant::now() > end {
            return Err("no kick was held".into());
        }
    }
    fs::write(HOLD, "0")?;
    (0..sent).try_for_each(|seed| expect(&mut endpoint, peer, &pattern(8, seed)))?;
    println!("{address}: sent and waited while a kick was held");
    Ok(())
}

/// Starts an echo, tries it, says so, and then takes its rings until it is killed.
fn attend(address: &str) -> Result {
    const ECHOES: usize = 200;
    let mut endpoint = Config::new().waiting(Waiting::Sleep).bind(address)?;
    fs::write(STATE, "start")?;
    let peer = next_peer(&mut endpoint)?;
    for message in (0..ECHOES).map(|seed| pattern(8, seed)) {
        endpoint.within(PATIENCE).send(peer, &message)?;
        expect(&mut endpoint, peer, &message)?;
    }
    println!("{ECHOES} messages came back");
    Err(format!("then came {:?}", endpoint.next_event()).into())
}

/// Echoes to two peers, one after the other.
fn echo(address: &str) -> Result {
    let (mut endpoint, mut buffer) = (Endpoint::bind(address)?, vec![0; 1 << 20]);
    for _ in 0..2 {
        let peer = next_peer(&mut endpoint)?;
        loop {
            match endpoint.within(PATIENCE).recv_from(peer, &mut buffer) {
                Err(Error::PeerGone(..)) => break,
                message => endpoint.within(PATIENCE).send(peer, &buffer[..message?.len])?,
            }
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let result = match *arguments.iter().map(String::as_str).collect::<Vec<_>>() {
        ["restart", address] => restart(address),
        ["hold", address] => hold(address),
        ["attend", address] => attend(address),
        ["echo", address] => echo(address),
        ["stream", address, size] => {
            size.parse().map_err(Into::into).and_then(|size| stream::measure(address, size))
        }
        _ => {
            Err("usage: transom-guest restart|hold|attend|echo ADDRESS, or stream ADDRESS SIZE"
                .into())
        }
    };
    result.map_or_else(
        |error| {
            eprintln!("guest: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
