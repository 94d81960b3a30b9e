//! Messages behind guards, on each kind of handle.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use transom_linux::{AsyncEndpoint, Config, Endpoint, Error, Segment, SharedEndpoint, Viewed};

use crate::support::*;

const FRAME: usize = 1 << 20;

/// Two frames.
fn frames() -> Arc<Segment> {
    let mut frames = Segment::new(2 * FRAME).unwrap();
    frames.copy_from_slice(&noise(1, 2 * FRAME));
    Arc::new(frames)
}

fn bytes(viewed: &Viewed) -> Vec<u8> {
    let mut bytes = vec![0; viewed.len()];
    assert!(viewed.copy_to(0, &mut bytes) && !viewed.copy_to(1, &mut bytes));
    bytes
}

#[test]
fn two_views_are_held_at_once_and_each_completes_its_send_when_it_is_dropped() {
    let ([(mut viewer, from), (mut sender, to)], frames) = (pair(&Config::new()), frames());
    assert_eq!(viewer.try_recv_view(from, 0).unwrap_err(), Error::WouldBlock);
    let sends =
        [0..FRAME, FRAME..2 * FRAME].map(|it| sender.post_segment(to, &frames, it).unwrap());
    let (first, second) =
        (viewer.try_recv_view(from, 0).unwrap(), viewer.recv_view(from, 0).unwrap());
    assert!(first.is_in_place() && [bytes(&first), bytes(&second)].concat() == frames[..]);
    assert!(second.file().is_none(), "this side has not asked for descriptors");

    thread::scope(|scope| {
        // It sleeps with nothing else to wake it.
        scope.spawn(|| viewer.within(PATIENCE).recv(&mut []).unwrap());
        let moment = Duration::from_millis(50);
        assert_eq!(sender.within(moment).wait(sends[1]).unwrap_err(), Error::TimedOut);
        drop(second);
        sender.within(PATIENCE).wait(sends[1]).unwrap().result.unwrap();
        assert!(!sender.is_over(sends[0]));
        sender.send(to, b"").unwrap();
    });
    assert_eq!(first.release(&mut viewer), Ok(()));
    sender.within(PATIENCE).wait(sends[0]).unwrap().result.unwrap();
}

#[test]
fn a_view_that_is_dropped_just_before_the_end_of_its_link_completes_its_send() {
    for end in [|_, _| (), |mut it: Endpoint, peer| it.disconnect(peer)] {
        let ([(mut viewer, from), (mut sender, to)], frames) = (pair(&Config::new()), frames());
        let send = sender.post_segment(to, &frames, ..).unwrap();
        drop(viewer.recv_view(from, 0).unwrap());
        end(viewer, from);
        sender.within(PATIENCE).wait(send).unwrap().result.unwrap();
    }
}

#[tokio::test]
async fn a_view_that_a_task_drops_just_before_its_endpoint_completes_its_send() {
    for closes in [true, false] {
        let ([(viewer, from), (mut sender, to)], frames) = (pair(&Config::new()), frames());
        let (viewer, send) =
            (AsyncEndpoint::new(viewer).unwrap(), sender.post_segment(to, &frames, ..).unwrap());
        drop(in_time(viewer.recv_view(from, 0)).await.unwrap());
        if closes {
            viewer.close().await.unwrap();
        }
        drop(viewer);
        sender.within(PATIENCE).wait(send).unwrap().result.unwrap();
    }
}

#[test]
fn a_guard_outlasts_its_sender_and_its_endpoint() {
    let ([(mut viewer, from), (mut sender, to)], frames) =
        (pair(&Config::new().linger(Duration::ZERO)), frames());
    (0..2).for_each(|_| _ = sender.post_segment(to, &frames, ..).unwrap());
    let [checked, kept] = [(); 2].map(|()| viewer.recv_view(from, 0).unwrap());
    drop((sender, frames));
    assert!(checked.release(&mut viewer).is_err(), "the sender could have changed it");
    drop(viewer);
    assert!(bytes(&kept) == noise(1, 2 * FRAME));
}

#[test]
fn any_other_message_is_copied_up_to_the_limit() {
    let [(mut viewer, from), (mut sender, to)] = pair(&Config::new());
    thread::scope(|scope| {
        scope.spawn(|| [8, 300_000, 9].map(|len| sender.send(to, &noise(len, len)).unwrap()));
        for len in [8, 300_000] {
            let viewed = viewer.recv_view(from, len).unwrap();
            assert!(!viewed.is_in_place() && bytes(&viewed) == noise(len, len));
        }
        assert!(matches!(viewer.recv_view(from, 8), Err(Error::Truncated { len: 9, .. })));
    });
}

#[test]
fn a_viewer_gets_the_descriptor_and_the_offset_of_its_segment() {
    let ([(mut viewer, from), (mut sender, to)], frames) =
        (pair(&Config::new().accept_fds(true)), frames());
    sender.post_segment(to, &frames, 5000..6000).unwrap();
    let viewed = viewer.recv_view(from, 0).unwrap();
    let ((fd, offset), mut read) = (viewed.file().unwrap(), [0; 1000]);
    let file = File::from(fd.try_clone_to_owned().unwrap());
    file.read_exact_at(&mut read, offset).unwrap();
    assert!(offset == 5000 && read == frames[5000..6000] && file.write_at(b"x", 0).is_err());
    viewed.release(&mut viewer).unwrap();
}

#[tokio::test]
async fn threads_and_tasks_hold_views_too() {
    let ([(tasks, from), (sender, to)], frames) = (pair(&Config::new()), frames());
    let (tasks, threads) = (AsyncEndpoint::new(tasks).unwrap(), SharedEndpoint::new(sender));
    let (kept, threads) = (frames.clone(), threads.within(PATIENCE));
    let other = thread::spawn(move || {
        threads.submit(|it| it.post_segment(to, &kept, ..FRAME)).unwrap().result.unwrap();
        let held = [(); 2].map(|()| threads.recv_view(to, 8).unwrap());
        let seen = held.each_ref().map(|it| (it.is_in_place(), bytes(it)));
        drop(held);
        threads.recv(&mut []).unwrap();
        seen
    });
    let viewed = in_time(tasks.recv_view(from, 0)).await.unwrap();
    assert!(viewed.is_in_place() && bytes(&viewed) == frames[..FRAME]);
    drop(viewed);
    tasks.send(from, b"short").await.unwrap();
    in_time(tasks.submit(|it| it.post_segment(from, &frames, FRAME..)))
        .await
        .unwrap()
        .result
        .unwrap();
    tasks.send(from, b"").await.unwrap();
    assert!(other.join().unwrap() == [(false, b"short".into()), (true, frames[FRAME..].into())]);
}
