//! Roles that measure what an endpoint's tables cost, which takes a process of its own.

use std::time::Duration;

use rustix::mm::{MlockAllFlags, mlockall};
use transom_linux::{Endpoint, Filter, PeerId, Rights, Spans, Stream};
use transom_tests::usage::Usage;

use crate::{Result, Stage, heap};

/// Prints how much more is resident after binding an endpoint, with all new memory locked.
pub fn locked(Stage { name, config, .. }: Stage) -> Result {
    let resident = || {
        let usage = Usage::of(std::process::id());
        usage.private + usage.shared
    };
    // Locking the program itself too would add nothing, and pass an ordinary user's limit.
    mlockall(MlockAllFlags::FUTURE)?;
    let before = resident();
    let _endpoint = config.bind(&name)?;
    println!("{}", resident() - before);
    Ok(())
}

/// Prints how much address space each of the first four of `peers` client streams takes, and then each other.
pub fn streams(Stage { name, config, peers, .. }: Stage) -> Result {
    let size = || -> Result<usize> {
        let status = std::fs::read_to_string("/proc/self/status")?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmSize:")).ok_or("no size")?;
        Ok(kib.trim_end_matches("kB").trim().parse::<usize>()? << 10)
    };
    let mut streams = Vec::new();
    for count in [4, peers - 4] {
        let before = size()?;
        for _ in 0..count {
            streams.push(Stream::connect_with(config.clone(), &name)?);
        }
        println!("{}", (size()? - before) / count);
    }
    Ok(())
}

/// Has `count` messages wait in the store, each on a tag of its own.
fn store(endpoint: &mut Endpoint, me: PeerId, count: u64) -> Result {
    Ok((0..count).try_for_each(|tag| endpoint.send(me.tag(tag), &tag.to_le_bytes()))?)
}

fn receive(endpoint: &mut Endpoint, count: u64) -> Result {
    for tag in 0..count {
        assert_eq!(endpoint.recv_value::<u64>(Filter::tag(tag))?.0, tag);
    }
    Ok(())
}

/// Uses `count` stored messages, operations and keys twice, with a pause in which tables may shrink.
/// For each round it prints how often it has asked the global allocator, and how much more private
/// memory is resident at its end: the core's tables come straight from the system's allocator.
pub fn bursts(Stage { config, count, .. }: Stage) -> Result {
    let mut endpoint = config.max_operations(count).max_keys(count).open()?;
    let me = endpoint.loopback()?;
    endpoint.next_event();
    // Its first look at the descriptors is part of making the link.
    store(&mut endpoint, me, 1).and_then(|()| receive(&mut endpoint, 1))?;
    let mut posted = vec![None; count];
    let private = || Usage::of(std::process::id()).private;
    let (mut buffers, memory) = (vec![vec![0; 8]; count], [0; 8]);
    for pause in [Duration::ZERO, Duration::from_millis(1200)] {
        let (resident, before) = (private(), heap::requests());
        assert!(endpoint.within(pause).recv(&mut []).is_err());
        store(&mut endpoint, me, count as u64)?;
        receive(&mut endpoint, count as u64)?;
        for ((tag, buffer), posted) in (0..).zip(buffers.drain(..)).zip(&mut posted) {
            // SAFETY: the key is withdrawn while the memory lives, and nobody is told of it.
            let memory = unsafe { Spans::one(&memory[..]) };
            let key = endpoint.register_raw(memory, Rights::READ, None)?;
            *posted = Some((endpoint.post_recv(Filter::tag(tag), buffer)?, key));
        }
        for (op, key) in posted.iter_mut().filter_map(Option::take) {
            endpoint.cancel(op);
            buffers.push(endpoint.wait(op)?.buffer);
            endpoint.withdraw(key)?;
        }
        let requests = heap::requests() - before;
        println!("{requests}\n{}", private().saturating_sub(resident));
    }
    Ok(())
}

/// For each message from its client, stores `count` messages or receives them, in turn. It says
/// when it has, and sleeps in between.
pub fn hoard(Stage { name, config, count, .. }: Stage) -> Result {
    let mut endpoint = config.bind(&name)?;
    let me = endpoint.loopback()?;
    println!("bound");
    loop {
        endpoint.recv(&mut [])?;
        store(&mut endpoint, me, count as u64)?;
        println!("stored");
        endpoint.recv(&mut [])?;
        receive(&mut endpoint, count as u64)?;
        println!("received");
    }
}
