//! The simple roles.

use std::io::stdin;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};
use transom_linux::{Endpoint, Event, Filter, PeerId, SharedEndpoint};
use transom_tests::payload::{SIZES, assert_same, pattern};

use crate::{Result, Stage};

pub const PATIENCE: Duration = Duration::from_secs(60);

fn await_end_of_input() {
    stdin().lines().for_each(drop);
}

/// Returns each untagged message to its sender, with the blocking calls.
pub fn echo(Stage { name, config, room, .. }: Stage) -> Result {
    echo_on(config.bind(&name)?, room)
}

/// As `echo`, after a move that gives the process another page for the kernel's clock.
pub fn echo_in_a_new_time_namespace(Stage { name, config, room, .. }: Stage) -> Result {
    let endpoint = config.bind(&name)?;
    // SAFETY: the process has one thread, and keeps its descriptors.
    unsafe { unshare_unsafe(UnshareFlags::NEWTIME) }?;
    let namespace = std::fs::File::open("/proc/self/ns/time_for_children")?;
    move_into_link_name_space(namespace.as_fd(), None)?;
    echo_on(endpoint, room)
}

fn echo_on(mut endpoint: Endpoint, room: usize) -> Result {
    let mut buffer = vec![0; room];
    println!("bound");
    loop {
        if let Ok(message) = endpoint.recv(&mut buffer) {
            let _ = endpoint.send(message.peer, &buffer[..message.len]);
        }
    }
}

/// The same on a handle for threads.
pub fn shared_echo(Stage { name, config, room, .. }: Stage) -> Result {
    let endpoint = SharedEndpoint::new(config.bind(&name)?);
    println!("bound");
    loop {
        if let Ok((bytes, message)) = endpoint.recv_vec(Filter::UNTAGGED, room) {
            let _ = endpoint.send(message.peer, &bytes);
        }
    }
}

/// As `shared_echo` with posted calls, so that no peer can hold it up. It prints why it rejects a
/// client.
pub fn watch(Stage { name, config, room, .. }: Stage) -> Result {
    let (mut endpoint, mut receives) = (config.bind(&name)?, Vec::new());
    println!("bound");
    loop {
        match endpoint.next_event() {
            Event::Joined(peer) => {
                receives.extend(endpoint.post_recv(peer, vec![0; room]).map(|op| (op, peer)));
            }
            Event::Completed(done) => {
                let Some(at) = receives.iter().position(|&(op, _)| op == done.op) else { continue };
                let (_, peer) = receives.swap_remove(at);
                if let Ok(message) = done.result {
                    let _ = endpoint.post_send(peer, done.buffer[..message.len].into());
                }
                receives.extend(endpoint.post_recv(peer, done.buffer).map(|op| (op, peer)));
            }
            Event::Rejected(why) => println!("{why}"),
            _ => {}
        }
    }
}

/// Has an echo return a message for each protocol.
pub fn check_echo(endpoint: &mut Endpoint, peer: PeerId) -> Result {
    for len in SIZES {
        let (message, mut reply) = (pattern(len as u64, len), vec![0; len]);
        endpoint.within(PATIENCE).send(peer, &message)?;
        let len = endpoint.within(PATIENCE).recv_from(peer, &mut reply)?.len;
        assert_same(&reply[..len], &message);
    }
    Ok(())
}

/// Talks to an echo, and prints what carried the messages.
pub fn call(Stage { name, config, no_pool, .. }: Stage) -> Result {
    let mut endpoint = config.open()?;
    let peer = endpoint.connect(&name)?;
    if no_pool {
        transom_tests::seccomp::deny(libc::SYS_madvise, libc::ENOMEM);
    }
    check_echo(&mut endpoint, peer)?;
    let info = endpoint.peer_info(peer)?;
    println!("{:?} {:?}", info.path, info.peer_copy);
    Ok(())
}

/// The name is its own and then all others', with commas between. It sends each its own name
/// without waiting for any to accept, and exits without closing.
pub fn greet(Stage { name, config, .. }: Stage) -> Result {
    let (own, others) = name.split_once(',').ok_or("no other name")?;
    let mut endpoint = config.bind(own)?;
    println!("bound");
    stdin().read_line(&mut String::new())?;
    for other in others.split(',') {
        // One that has gone already is owed nothing.
        if let Ok(peer) = endpoint.start_connect(other) {
            let _ = endpoint.within(PATIENCE).send(peer, own.as_bytes());
        }
    }
    std::process::exit(0)
}

/// Posts sends of `room` bytes to its first peer, more than can go, and then makes no progress.
/// Each holds the pattern of its tag.
pub fn offer(Stage { name, config, room, .. }: Stage) -> Result {
    let mut endpoint = config.bind(&name)?;
    println!("bound");
    let peer = endpoint.recv_from(Filter::tag(0), &mut [])?.peer;
    for tag in 1..=((1 << 20) / (room as u64 + 256)).clamp(2, 200) {
        endpoint.post_send(peer.tag(tag), pattern(tag, room))?;
    }
    println!("posted");
    await_end_of_input();
    Ok(())
}

/// Links `room` endpoints to an echo, which returns more inline messages to each than it has slots.
pub fn crowd(Stage { name, config, room, .. }: Stage) -> Result {
    let config = config.max_peers(1).max_operations(4).reserve(0);
    let mut endpoints = Vec::new();
    for number in 0..room {
        let mut endpoint = config.clone().open()?;
        let peer = endpoint.connect(&name)?;
        endpoints.push((endpoint, peer, number.to_le_bytes()));
    }
    for (endpoint, peer, number) in &mut endpoints {
        for _ in 0..5 {
            (0..30).try_for_each(|_| endpoint.within(PATIENCE).send(*peer, number))?;
            for _ in 0..30 {
                let mut reply = 0usize.to_le_bytes();
                endpoint.within(PATIENCE).recv(&mut reply)?;
                assert_eq!(reply, *number);
            }
        }
    }
    println!("served");
    await_end_of_input();
    Ok(())
}

/// Links `peers` endpoints in turn. Each sends `count` messages of `room` bytes, which hold the
/// pattern of their number, and an empty one on tag 0. Then it makes no more progress.
pub fn senders(Stage { name, config, room, peers, count, .. }: Stage) -> Result {
    let messages: Vec<_> = (0..count).map(|number| pattern(number as u64, room)).collect();
    let mut endpoints = Vec::new();
    for _ in 0..peers {
        let mut endpoint = config.clone().open()?;
        let peer = endpoint.connect(&name)?;
        messages.iter().try_for_each(|message| endpoint.within(PATIENCE).send(peer, message))?;
        endpoint.within(PATIENCE).send(peer.tag(0), &[])?;
        endpoints.push(endpoint);
    }
    await_end_of_input();
    Ok(())
}

/// An echo that forks for the messages `keep` and `drop`, which say what the child does with its
/// copy of the endpoint. The child lives until the standard input ends.
pub fn fork(Stage { name, config, room, .. }: Stage) -> Result {
    let (mut endpoint, mut buffer) = (config.bind(&name)?, vec![0; room]);
    println!("bound");
    loop {
        let Ok(message) = endpoint.recv(&mut buffer) else { continue };
        let text = &buffer[..message.len];
        // SAFETY: this process has one thread.
        if matches!(text, b"keep" | b"drop") && unsafe { libc::fork() } == 0 {
            let _kept = (text == b"keep").then_some(endpoint);
            println!("forked");
            await_end_of_input();
            return Ok(());
        }
        let _ = endpoint.send(message.peer, text);
    }
}
