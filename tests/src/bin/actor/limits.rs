//! The roles that are short of descriptors, or have closed the standard ones.

use std::fs::File;
use std::io::{IoSlice, Write, stdin, stdout};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use transom_linux::{Event, Segment, SetupError};

use crate::roles::{PATIENCE, check_echo};
use crate::{Result, Stage};

/// One of `room` ranks, with the name `PREFIX,RANK,WAY`. It sends its rank to all others, takes
/// theirs and exits. The way is `connect` or `start_connect`.
pub fn all(Stage { name, config, room: ranks, .. }: Stage) -> Result {
    let [prefix, own, way] = name.split(',').collect::<Vec<_>>()[..] else { panic!("a bad name") };
    let (own, name): (usize, _) = (own.parse()?, |rank| format!("{prefix}-{rank}"));
    let mut endpoint = config.bind(&name(own))?;
    println!("bound");
    stdin().read_line(&mut String::new())?;
    for rank in (1..ranks).map(|step| (own + step) % ranks) {
        let peer = loop {
            let name = name(rank);
            match if way == "connect" {
                endpoint.connect(&name)
            } else {
                endpoint.start_connect(&name)
            } {
                Err(SetupError::Busy(_)) => std::thread::sleep(Duration::from_millis(5)),
                result => break result?,
            }
        };
        endpoint.send(peer, &own.to_le_bytes())?;
    }
    let (mut heard, mut bytes) = (vec![false; ranks], 0usize.to_le_bytes());
    for _ in 1..ranks {
        let from = endpoint.within(PATIENCE).recv(&mut bytes)?.peer;
        let rank = usize::from_le_bytes(bytes);
        assert_eq!(endpoint.peer_name(from), Some(&*name(rank)));
        assert!(!std::mem::replace(&mut heard[rank], true), "{rank} came twice");
    }
    endpoint.within(PATIENCE).close()?;
    let events: Vec<_> = std::iter::from_fn(|| endpoint.queued_event()).collect();
    assert!(!events.iter().any(|event| matches!(event, Event::Rejected(_))), "{events:?}");
    println!("{} peers", events.iter().filter(|event| matches!(event, Event::Joined(_))).count());
    Ok(())
}

/// Keeps as many descriptors in flight as its user may have, until its input ends.
pub fn clog() -> Result {
    let ((socket, _other), input) = (UnixStream::pair()?, stdin());
    let (mut space, files) = ([MaybeUninit::uninit(); 1024], [input.as_fd(); 128]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(control.push(SendAncillaryMessage::ScmRights(&files)));
    let mut send = || sendmsg(&socket, &[IoSlice::new(&[0])], &mut control, SendFlags::DONTWAIT);
    assert_eq!(std::iter::repeat_with(&mut send).find_map(|it| it.err()), Some(Errno::TOOMANYREFS));
    println!("clogged");
    stdin().lines().for_each(drop);
    Ok(())
}

/// Closes 0, 1 and 2, makes every kind of descriptor, and says whether those are still free. The
/// name is that of an echo.
pub fn mute(Stage { name, config, .. }: Stage) -> Result {
    let (mut output, folder) =
        (File::from(stdout().as_fd().try_clone_to_owned()?), tempfile::tempdir()?);
    let path = |file| format!("{}/{file}", folder.path().display());
    std::fs::write(path("window"), [0; 4096])?;
    let _listeners =
        ["bell", "line"].map(|file| std::os::unix::net::UnixListener::bind(path(file)).unwrap());
    // SAFETY: nothing uses them after this.
    (0..3).for_each(|fd| unsafe { rustix::io::close(fd) });

    let (mut server, _segment) = (config.clone().bind(&path("name"))?, Segment::writable(1)?);
    let mut endpoints = Vec::new();
    for address in [name.clone(), format!("unix:{name}")] {
        let mut client = config.clone().open()?;
        let peer = client.connect(&address)?;
        check_echo(&mut client, peer)?;
        client.start_connect(&path("name"))?;
        assert!(matches!(server.within(PATIENCE).next_event()?, Event::Joined(_)));
        endpoints.push(client);
    }
    server.attach(&*format!("window:{},bell={}", path("window"), path("bell")))?;
    for address in ["udp://127.0.0.1:0".into(), format!("serial:{}", path("line"))] {
        endpoints.push(config.clone().bind(&address)?);
    }
    let taken = (0..3).filter_map(|fd| std::fs::read_link(format!("/proc/self/fd/{fd}")).ok());
    Ok(writeln!(output, "{:?}", taken.collect::<Vec<_>>())?)
}
