//! Segments between processes: what is mapped where and for how long, and who must run.

use std::fs::File;
use std::io::IoSlice;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use transom_linux::{
    Config, End, Endpoint, Error, Filter, Key, PeerId, Protocol, Segment, SetupError, View,
};
use transom_tests::payload::{assert_same, copy_of, pattern};

use crate::support::{Actor, BRIEFLY, PATIENCE, connected, eventually, name};

const LEN: usize = 200_000;
/// How many of one peer's segments stay attached.
const PLACES: usize = 64;

fn filled(seed: u64) -> Arc<Segment> {
    let mut segment = Segment::new(LEN).unwrap();
    segment.copy_from_slice(&pattern(seed, LEN));
    Arc::new(segment)
}

/// A process's mappings of segments, as `/proc` lists them.
fn attached(actor: &Actor) -> Vec<String> {
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", actor.child.id())).unwrap();
    maps.lines().filter(|line| line.contains("memfd:transom-segment")).map(Into::into).collect()
}

/// Sends all of a segment to a `viewer`, which checks it against the pattern of `seed`.
fn show<A: 'static>(endpoint: &mut Endpoint, peer: PeerId, segment: &Arc<Segment<A>>, seed: u64) {
    let op = endpoint.post_segment(peer.tag(seed), segment, ..).unwrap();
    endpoint.within(PATIENCE).wait(op).unwrap().result.unwrap();
}

fn sent_by(endpoint: &Endpoint, protocol: Protocol) -> usize {
    endpoint.counters().sent.by(protocol).messages as usize
}

#[test]
fn a_short_blocking_send_from_a_segment_is_copied_even_if_it_cannot_go_at_once() {
    let (mut endpoint, segment) = (Endpoint::new().unwrap(), filled(1));
    let itself = endpoint.loopback().unwrap();
    endpoint.within(PATIENCE).send_vectored(itself, &[IoSlice::new(&segment[..8])]).unwrap();
    (1..1000).for_each(|_| endpoint.within(PATIENCE).send(itself, &segment[..8]).unwrap());
    assert_eq!(sent_by(&endpoint, Protocol::Inline), 1000);
}

/// A viewer in a process of its own, and an endpoint with a link to it.
fn viewer(options: &[&str]) -> (Actor, Endpoint, PeerId) {
    let name = name();
    let (viewer, (endpoint, peer)) = (Actor::bound("viewer", &name, options), connected(&name));
    (viewer, endpoint, peer)
}

#[test]
fn a_peer_attaches_once_read_only_and_lets_go_when_the_owner_frees() {
    let ((mut viewer, mut endpoint, peer), mut segment) = (viewer(&[]), filled(0));
    show(&mut endpoint, peer, &segment, 0);
    let first = attached(&viewer);
    assert!(matches!(&first[..], [line] if line.contains(" r--s ")), "{first:?}");
    for seed in 1..5 {
        Arc::get_mut(&mut segment).unwrap().copy_from_slice(&pattern(seed, LEN));
        show(&mut endpoint, peer, &segment, seed);
        assert_eq!(attached(&viewer), first);
    }
    assert!((0..5).all(|_| viewer.line() == "viewed"));
    drop(segment);
    eventually(|| attached(&viewer).is_empty());
}

#[test]
fn the_attachments_are_bounded_and_the_least_recently_used_goes() {
    let (viewer, mut endpoint, peer) = viewer(&[]);
    let segments: Vec<_> = (0..PLACES as u64 + 20).map(filled).collect();
    show(&mut endpoint, peer, &segments[0], 0);
    let favourite = attached(&viewer).remove(0);
    for (seed, segment) in (0..).zip(&segments).chain((0..).zip(&segments)) {
        show(&mut endpoint, peer, segment, seed);
        show(&mut endpoint, peer, &segments[0], 0);
        let now = attached(&viewer);
        assert!(now.len() <= PLACES && now.contains(&favourite));
    }
    assert_eq!(attached(&viewer).len(), PLACES);
    assert_eq!(sent_by(&endpoint, Protocol::Segment), 1 + 4 * segments.len());
}

/// None may lose its place while its send is open, so the last ones go another way.
#[test]
fn more_segments_in_flight_than_places_all_arrive() {
    let (mut viewer, mut endpoint, peer) = viewer(&[]);
    viewer.stop();
    let post = |seed| endpoint.post_segment(peer.tag(seed), &filled(seed), ..).unwrap();
    let ops: Vec<_> = (0..PLACES as u64 + 5).map(post).collect();
    viewer.resume();
    for (number, op) in ops.into_iter().enumerate() {
        endpoint.within(PATIENCE).wait(op).unwrap().result.unwrap();
        assert_eq!(viewer.line(), if number < PLACES { "viewed" } else { "copied" });
    }
    eventually(|| attached(&viewer).is_empty());
}

#[test]
fn a_peer_lets_go_when_the_owner_dies() {
    let name = name();
    let viewer = Actor::bound("viewer", &name, &[]);
    let mut owner = Actor::spawn("shower", &name, &[]).after("posted");
    eventually(|| attached(&viewer).len() == 1);
    owner.kill();
    eventually(|| attached(&viewer).is_empty());
}

#[test]
#[allow(unsafe_code)]
fn a_views_address_outlasts_its_owners_death() {
    let name = name();
    let mut endpoint = Endpoint::bind(&name).unwrap();
    let mut owner = Actor::spawn("shower", &name, &[&format!("room={LEN}")]);
    let message = endpoint.within(PATIENCE).recv_from(Filter::ANY_TAG.view(), &mut []).unwrap();
    let (view, gone): (View, _) = (message.view.unwrap(), Error::PeerGone(message.peer, End::Died));
    assert_same(&copy_of(endpoint.view(view).unwrap()), &pattern(0, LEN));
    let bytes = endpoint.view_raw(view).unwrap();
    owner.kill();
    assert_eq!(endpoint.within(PATIENCE).recv_from(message.peer, &mut []), Err(gone));
    assert_eq!(endpoint.view(view).err(), Some(gone));
    // SAFETY: the view has not been released, and a dead owner writes nothing.
    assert_same(unsafe { bytes.as_ref() }, &pattern(0, LEN));
    assert_eq!(endpoint.release(view), Err(gone));
}

#[test]
fn a_view_of_ones_own_segment_is_not_its_slice_and_goes_with_it() {
    let (mut endpoint, segment) = (Endpoint::new().unwrap(), filled(0));
    let itself = endpoint.loopback().unwrap();
    let op = endpoint.post_segment(itself, &segment, ..).unwrap();
    let view = endpoint.recv_from(Filter::UNTAGGED.view(), &mut []).unwrap().view.unwrap();
    assert_same(&copy_of(endpoint.view(view).unwrap()), &segment);
    let address = endpoint.view_raw(view).unwrap().addr().get();
    assert!(address.abs_diff(segment.as_ptr().addr()) >= LEN);
    endpoint.release(view).unwrap();
    endpoint.wait(op).unwrap().result.unwrap();

    let mapping = || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        maps.lines().find(|line| line.starts_with(&format!("{address:08x}-"))).map(str::to_owned)
    };
    // The list is no snapshot, and other tests map and unmap while it is read.
    let before = (0..10).find_map(|_| mapping());
    assert!(before.as_ref().is_some_and(|line| line.contains(" r--s ")), "{before:?}");
    drop(segment);
    eventually(|| (endpoint.progress(), mapping() != before).1);
}

#[test]
fn a_viewers_death_gives_the_segment_back() {
    let ((viewer, mut endpoint, peer), mut segment) = (viewer(&["hold"]), filled(0));
    let op = endpoint.post_segment(peer.tag(0), &segment, ..).unwrap();
    let mut viewer = viewer.after("viewed");
    assert_eq!(endpoint.within(BRIEFLY).wait(op).err(), Some(Error::TimedOut));
    assert!(Arc::get_mut(&mut segment).is_none());
    viewer.kill();
    let done = endpoint.within(PATIENCE).wait(op).unwrap();
    assert_eq!(done.result, Err(Error::PeerGone(peer, End::Died)));
    assert!(Arc::get_mut(&mut segment).is_some());
}

/// The owner makes no progress while they read, and they may not look into its process.
#[test]
fn one_segment_goes_to_many_peers_without_the_right_to_trace() {
    let (mut endpoint, mut segment) = (Endpoint::new().unwrap(), filled(7));
    let mut link = |_| {
        let name = name();
        let viewer = Actor::bound("viewer", &name, &["no-tracing"]);
        (viewer, endpoint.within(PATIENCE).connect(&name).unwrap())
    };
    let mut viewers: Vec<_> = (0..8).map(&mut link).collect();
    let post = |(_, peer): &(_, PeerId)| endpoint.post_segment(peer.tag(7), &segment, ..).unwrap();
    let ops: Vec<_> = viewers.iter().map(post).collect();
    assert!(viewers.iter_mut().all(|(viewer, _)| viewer.line() == "viewed"));
    for op in ops {
        assert!(Arc::get_mut(&mut segment).is_none());
        endpoint.within(PATIENCE).wait(op).unwrap().result.unwrap();
    }
    drop(Arc::into_inner(segment).unwrap());
    eventually(|| viewers.iter().all(|(viewer, _)| attached(viewer).is_empty()));
}

#[test]
fn a_blocking_send_from_a_segment_is_copied_and_never_viewed() {
    let ((viewer, mut endpoint, peer), segment) = (viewer(&["no-tracing"]), filled(3));
    endpoint.within(PATIENCE).send(peer.tag(3), &segment).unwrap();
    viewer.after("copied");
    assert_eq!(sent_by(&endpoint, Protocol::Segment), 1);
}

#[test]
fn reads_and_writes_of_a_segment_need_nothing_of_its_stopped_owner() {
    let name = name();
    let mut owner = Actor::bound("board", &name, &[&format!("room={LEN}")]);
    let ((mut endpoint, peer), mut key) = (connected(&name), [0; 16]);
    endpoint.within(PATIENCE).recv(&mut key).unwrap();
    let (at, mut found) = (peer.at(Key::from_bytes(key), 0), vec![0; LEN]);
    owner.stop();
    endpoint.within(PATIENCE).read(at, &mut found).unwrap();
    assert_same(&found, &pattern(0, LEN));
    endpoint.within(PATIENCE).write(at, &pattern(1, LEN)).unwrap();
    assert_eq!(endpoint.within(PATIENCE).write(at, &[0; LEN + 1]), Err(Error::OutOfBounds));
    // An event takes the target.
    assert_eq!(endpoint.within(BRIEFLY).write(at.data(1), &[]), Err(Error::TimedOut));
    owner.resume();
    assert_eq!(owner.line(), "holds pattern 1");
}

#[test]
fn a_copy_to_a_segment_does_not_pass_the_frames_of_an_aborted_write() {
    const BEYOND_THE_POOL: usize = 2 * Config::GEOMETRY.region_size() as usize;
    let name = name();
    let mut owner = Actor::bound("board", &name, &[&format!("room={BEYOND_THE_POOL}")]);
    let ((mut endpoint, peer), mut key) = (connected(&name), [0; 16]);
    endpoint.within(PATIENCE).recv(&mut key).unwrap();
    let at = peer.at(Key::from_bytes(key), 0);
    endpoint.within(PATIENCE).read(at, &mut [0]).unwrap();
    owner.stop();
    let aborted = endpoint.within(BRIEFLY).write(at.data(1), &pattern(1, BEYOND_THE_POOL));
    assert_eq!(aborted, Err(Error::TimedOut));
    endpoint.post_write(at, pattern(2, BEYOND_THE_POOL)).unwrap();
    (0..100).for_each(|_| _ = endpoint.progress());
    owner.resume();
    endpoint.within(PATIENCE).write(at.data(2), &[]).unwrap();
    assert_eq!(owner.line(), "holds pattern 2");
}

fn memfd(len: usize, seals: SealFlags) -> OwnedFd {
    let file = memfd_create("foreign", MemfdFlags::ALLOW_SEALING | MemfdFlags::CLOEXEC).unwrap();
    ftruncate(&file, len as u64).unwrap();
    fcntl_add_seals(&file, seals).unwrap();
    file
}

/// Fills a segment on a foreign file, and has another process view it.
fn view_foreign(file: OwnedFd, len: usize) -> Arc<Segment<transom_linux::Writable>> {
    let segment = Arc::new(Segment::from_fd(file).unwrap());
    let (viewer, mut endpoint, peer) = viewer(&["no-tracing"]);
    segment.write(0, &pattern(5, len));
    show(&mut endpoint, peer, &segment, 5);
    viewer.after("viewed");
    segment
}

#[test]
fn a_foreign_file_is_a_segment_only_if_it_cannot_shrink() {
    let segment = view_foreign(memfd(LEN, SealFlags::SHRINK), LEN);
    let (file, mut found) = (File::from(segment.as_fd().try_clone_to_owned().unwrap()), [0; 100]);
    file.read_exact_at(&mut found, 0).unwrap();
    assert_same(&found, &pattern(5, LEN)[..100]);

    let (plain, pipe) = (tempfile::tempfile().unwrap(), std::io::pipe().unwrap().0);
    plain.set_len(LEN as u64).unwrap();
    for file in
        [memfd(LEN, SealFlags::GROW), memfd(0, SealFlags::SHRINK), plain.into(), pipe.into()]
    {
        assert!(matches!(Segment::from_fd(file), Err(SetupError::NotShareable)));
    }
    assert!(matches!(Segment::new(0), Err(SetupError::Setting { value: 0, .. })));
}
