//! A process that outlives many peers, each killed at a random moment under load.

use std::collections::HashMap;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use transom_linux::{Completion, End, Endpoint, Event, OpId, PeerId};
use transom_tests::payload::assert_same;
use transom_tests::usage::Usage;

use crate::load::{BLOCK, Load, Offerings, part};
use crate::roles::PATIENCE;
use crate::{Result, Stage};

/// How soon a survivor must know.
const PROMISE: Duration = Duration::from_millis(100);
/// The rounds in which pools and tables come into use.
const WARM_UP: usize = 100;

/// Keeps up the load for `room` completions, and then falls silent.
pub fn victim(Stage { name, config, room, .. }: Stage) -> Result {
    let mut endpoint = config.open()?;
    let own = Offerings::new(&mut endpoint)?;
    let peer = endpoint.connect(&name)?;
    let mut load = Load::start(&mut endpoint, &own, peer)?;
    for _ in 0..room {
        match endpoint.within(PATIENCE).next_event()? {
            Event::Completed(done) => assert!(load.complete(&endpoint, done)),
            Event::Joined(_) | Event::Room(_) => {}
            other => panic!("{other:?}"),
        }
        load.refill(&mut endpoint, &own);
    }
    println!("done");
    thread::sleep(PATIENCE);
    Ok(())
}

/// Keeps up the load with one victim, and says how that ended.
pub fn host(Stage { name, config, .. }: Stage) -> Result {
    let mut endpoint = config.bind(&name)?;
    let own = Offerings::new(&mut endpoint)?;
    println!("bound");
    let Event::Joined(peer) = endpoint.next_event() else { return Err("nobody joined".into()) };
    let mut load = Load::start(&mut endpoint, &own, peer)?;
    loop {
        match endpoint.next_event() {
            Event::Completed(done) => {
                _ = load.complete(&endpoint, done).then(|| load.refill(&mut endpoint, &own))
            }
            Event::Left(_, end) => break println!("{end:?}"),
            _ => {}
        }
    }
    Ok(())
}

/// Numbered messages to an echo that nobody kills.
struct Healthy {
    peer: PeerId,
    sent: u64,
    /// Each receive has the number of its message.
    open: HashMap<OpId, Option<u64>>,
}

impl Healthy {
    fn refill(&mut self, endpoint: &mut Endpoint) -> Result {
        while self.open.len() < 8 {
            let message = &BLOCK[part(self.sent)];
            self.open.insert(endpoint.post_send(self.peer, message.into())?, None);
            self.open
                .insert(endpoint.post_recv(self.peer, vec![0; message.len()])?, Some(self.sent));
            self.sent += 1;
        }
        Ok(())
    }

    fn complete(&mut self, done: Completion) -> Result {
        let len = done.result?.len;
        if let Some(number) = self.open.remove(&done.op).ok_or("it has completed before")? {
            assert_same(&done.buffer[..len], &BLOCK[part(number)]);
        }
        Ok(())
    }
}

/// A moment, and how long the main thread had waited for a CPU by then. Leaving that out makes the
/// times hold on a busy machine.
fn moment() -> (Instant, Duration) {
    let waited = || {
        let text = fs::read_to_string("/proc/self/schedstat").unwrap();
        Duration::from_nanos(text.split(' ').nth(1).unwrap().parse().unwrap())
    };
    loop {
        let (before, now) = (waited(), Instant::now());
        if waited() == before {
            return (now, before);
        }
    }
}

fn kill_soon(mut victim: Child, asleep: bool) -> (Instant, Duration) {
    thread::sleep(Duration::from_micros(fastrand::u64(..4000) + 2000 * u64::from(asleep)));
    victim.kill().unwrap();
    assert_eq!(victim.wait().unwrap().code(), None, "it ended by itself");
    moment()
}

struct Survivor {
    endpoint: Endpoint,
    own: Offerings,
    healthy: Healthy,
    /// How many operations with victims have succeeded, and how many have failed.
    results: [u64; 2],
}

impl Survivor {
    /// Returns how long after its death it learnt of it.
    fn outlive(&mut self, name: &str, round: usize) -> Result<Duration> {
        let Self { endpoint, own, healthy, results } = self;
        // Either the healthy peer keeps this side busy, or both peers leave it to sleep.
        let asleep = round.is_multiple_of(2);
        let mut command = Command::new(env::current_exe()?);
        command.args(["victim", name]).stdout(Stdio::null());
        command.args(asleep.then(|| format!("room={}", fastrand::usize(..30))));
        let victim = command.args((round % 4 < 2).then_some("no-peer-copy")).spawn()?;
        let Event::Joined(peer) = endpoint.within(PATIENCE).next_event()? else {
            return Err("the victim did not join".into());
        };
        let mut load = Load::start(endpoint, own, peer)?;
        let (killer, mut known) = (thread::spawn(move || kill_soon(victim, asleep)), None);
        while known.is_none() || !healthy.open.is_empty() {
            if !asleep && known.is_none() {
                healthy.refill(endpoint)?;
            }
            match endpoint.within(PATIENCE).next_event()? {
                Event::Completed(done) if healthy.open.contains_key(&done.op) => {
                    healthy.complete(done)?;
                }
                Event::Completed(done) => {
                    let succeeded = load.complete(endpoint, done);
                    results[usize::from(!succeeded)] += 1;
                    if succeeded {
                        load.refill(endpoint, own);
                    }
                }
                Event::Left(left, End::Died) if left == peer => {
                    known = Some(moment());
                    assert_eq!(load.open(), 0, "operations have outlived their peer");
                }
                Event::Room(_) => {}
                other => return Err(format!("{other:?}").into()),
            }
        }
        endpoint.purge(peer);
        let (dead, known) = (killer.join().unwrap(), known.unwrap());
        Ok((known.0 - dead.0).saturating_sub(known.1.saturating_sub(dead.1)))
    }
}

/// What this process holds, and the bytes of its heap that are in use.
fn holdings() -> (Usage, usize) {
    // SAFETY: it touches only memory that is free.
    unsafe { libc::malloc_trim(0) };
    (Usage::of(process::id()), crate::heap::in_use())
}

/// Outlives `room` victims, and meanwhile talks to the echo that has the name.
pub fn survivor(Stage { name: echo, config, room, .. }: Stage) -> Result {
    let name = format!("{echo}-survivor");
    let mut endpoint = config.max_peers(2).reserve(500_000).bind(&name)?;
    let own = Offerings::new(&mut endpoint)?;
    let healthy = Healthy { peer: endpoint.connect(&echo)?, sent: 0, open: HashMap::new() };
    assert!(matches!(endpoint.next_event(), Event::Joined(_)));
    let mut survivor = Survivor { endpoint, own, healthy, results: [0; 2] };
    let (mut before, mut slowest) = (holdings(), Duration::ZERO);
    for round in 0..room {
        if round == WARM_UP {
            before = holdings();
        }
        slowest = slowest.max(survivor.outlive(&name, round)?);
    }
    let ((before, heap_before), (after, heap)) = (before, holdings());
    let (sent, [succeeded, failed]) = (survivor.healthy.sent, survivor.results);
    eprintln!("{room} deaths, each known within {slowest:?}; {sent} messages echoed meanwhile");
    eprintln!("{succeeded} operations succeeded, and {failed} failed");
    eprintln!("{before:?} and {heap_before} on the heap became {after:?} and {heap}");
    assert!(slowest < PROMISE && sent.min(succeeded).min(failed) > room as u64);
    assert_eq!((after.descriptors, after.mappings), (before.descriptors, before.mappings));
    // The healthy link's pool, the store and the buffers for active messages may still be filling.
    assert!(after.shared <= before.shared + (512 << 10));
    assert!(after.private <= before.private + (2 << 20) && heap <= heap_before + (8 << 10));
    println!("survived");
    Ok(())
}
