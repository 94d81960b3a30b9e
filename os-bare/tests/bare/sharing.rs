//! One endpoint for several contexts, tasks and links.

use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use transom_bare::lock::{Cores, Interrupts, Local, Lock};
use transom_bare::memory::Coherent;
use transom_bare::{Error, Filter, Signal, Status, Storage};

use crate::support::*;

fn threads_share_each_side<L: Lock + Sync>() {
    let window = Window::new(0);
    let [near, far] =
        [0, 1].map(|side| endpoint::<_, _, _, L>(window.builder(side, LARGE).memory(Coherent)));
    let deadline = Instant::now() + Duration::from_secs(120);
    let expired = || {
        std::thread::yield_now();
        Instant::now() > deadline
    };
    std::thread::scope(|scope| {
        for tag in 0..2 {
            let (near, far) = (&near, &far);
            scope.spawn(move || {
                let mut buffer = [0; 3000];
                for _ in 0..12 {
                    let got = far.recv_until(Filter::tag(tag), &mut buffer, expired).unwrap();
                    far.send_until(got.peer.tag(tag), &buffer[..got.len], expired).unwrap();
                }
            });
            scope.spawn(move || {
                let (peer, mut buffer) = (near.join_until(0, expired).unwrap(), [0; 3000]);
                for count in 0..12 {
                    let message = pattern(tag << 8 | count, count as usize * 250);
                    near.send_until(peer.tag(tag), &message, expired).unwrap();
                    let got = near.recv_until(Filter::tag(tag), &mut buffer, expired).unwrap();
                    assert!(buffer[..got.len] == message);
                }
                // The last echo may wait for this side's word.
                while near.progress() {}
            });
        }
    });
}

#[test]
fn under_a_critical_section() {
    threads_share_each_side::<Interrupts>();
}

#[test]
fn under_a_spin_lock() {
    threads_share_each_side::<Cores>();
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// Polls each task only when it has been woken, so a lost wake-up leaves one over.
fn run(tasks: Vec<Pin<Box<dyn Future<Output = ()> + '_>>>) {
    let mut tasks: Vec<_> =
        tasks.into_iter().map(|it| (it, Arc::new(Woken(true.into())))).collect();
    until(|| {
        assert!(tasks.iter().any(|(_, woken)| woken.0.load(SeqCst)), "every task sleeps");
        tasks.retain_mut(|(task, woken)| {
            let waker = Waker::from(woken.clone());
            !woken.0.swap(false, SeqCst)
                || task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending()
        });
        tasks.is_empty().then_some(())
    });
}

fn tasks_echo<const TASKS: usize>() {
    let (window, signals) = (Window::new(1), &*leak([const { Signal::<TASKS>::new() }; 2]));
    let [near, far] = &[0, 1].map(|side| {
        let doorbell = signals[side].doorbell(move || signals[1 - side].raise());
        endpoint::<_, _, _, Local>(window.builder(side, SMALL).doorbell(doorbell))
    });
    let mut tasks = Vec::<Pin<Box<dyn Future<Output = ()>>>>::new();
    for tag in 0..3 {
        let message = move || pattern(tag, 10 + 2000 * tag as usize);
        tasks.push(Box::pin(async move {
            let (got, buffer) = far.recv_async(Filter::tag(tag), vec![0; 5000].leak()).await;
            let got = got.unwrap();
            far.send_async(got.peer.tag(tag), buffer, got.len).await.0.unwrap();
        }));
        tasks.push(Box::pin(async move {
            let peer = near.join_async(0).await.unwrap();
            let (sent, buffer) = near.send_async(peer.tag(tag), message().leak(), usize::MAX).await;
            sent.unwrap();
            buffer.fill(0);
            let (got, buffer) = near.recv_async(Filter::tag(tag), buffer).await;
            assert!(buffer[..got.unwrap().len] == message());
        }));
    }
    run(tasks);
}

#[test]
fn tasks_are_woken_by_the_doorbell_and_by_each_other() {
    tasks_echo::<3>();
}

#[test]
fn more_tasks_than_the_signal_holds_still_finish() {
    tasks_echo::<1>();
}

#[test]
fn tasks_on_plain_links_are_woken_by_the_doorbell() {
    let (window, signals) = (Window::new(2), &*leak([const { Signal::<1>::new() }; 2]));
    let [mut near, mut far] = [0, 1].map(|side| {
        let doorbell = signals[side].doorbell(move || signals[1 - side].raise());
        window.builder(side, SMALL).doorbell(doorbell).plain().unwrap()
    });
    let (message, mut buffer) = (pattern(0, 9000), [0; 9000]);
    run(vec![
        Box::pin(async { near.send_async(&message).await.unwrap() }),
        Box::pin(async { assert_eq!(far.recv_async(&mut buffer).await, Ok(9000)) }),
    ]);
    assert!(buffer == *message);
}

#[test]
fn a_dropped_future_and_a_deadline_free_their_operations() {
    let near = Window::new(3).endpoint(0, SMALL);
    for _ in 0..100 {
        drop(near.recv_async(Filter::UNTAGGED, &mut []));
        assert_eq!(near.recv_until(Filter::UNTAGGED, &mut [], || true), Err(Error::TimedOut));
    }
}

#[test]
fn a_panic_while_a_call_waits_frees_its_operation() {
    let near = Window::new(3).endpoint(0, SMALL);
    // One more than the endpoint holds.
    for _ in 0..9 {
        let receive = || near.recv_until(Filter::UNTAGGED, &mut [0], || panic!("no clock"));
        assert!(catch_unwind(AssertUnwindSafe(receive)).is_err());
    }
}

#[test]
fn a_call_from_under_the_lock_is_refused() {
    let near = Window::new(3).endpoint(0, SMALL);
    let inner = near.run_until(|| Some(near.recv(Filter::UNTAGGED, &mut [0])), || true);
    assert_eq!(inner, Ok(Err(Error::WouldBlock)));
}

#[test]
fn a_panic_in_a_hook_aborts_before_a_borrowed_buffer_is_left_behind() {
    static SIGNAL: Signal = Signal::new();
    const SIGABRT: i32 = 6;
    if std::env::var_os("TRANSOM_PANIC").is_some() {
        let (window, broken) = (Window::new(6), &*leak(AtomicBool::new(false)));
        let doorbell = SIGNAL.doorbell(move || assert!(!broken.load(SeqCst), "the ring failed"));
        let near = endpoint::<_, _, _, Local>(window.builder(0, SMALL).doorbell(doorbell));
        let mut far = window.plain(1, SMALL);
        let peer = near.join_until(0, || far.steps().join().is_err()).unwrap();
        broken.store(true, SeqCst);
        let _ = catch_unwind(AssertUnwindSafe(|| near.send_until(peer, &[0; 5000], || true)));
        return;
    }
    let emulator = std::env::var("TRANSOM_EMULATOR").unwrap_or_default();
    let output = Command::new("sh")
        .args(["-c", r#"ulimit -c 0 && exec $0 "$1" --nocapture a_panic_in_a_hook"#, &emulator])
        .arg(std::env::current_exe().unwrap())
        .env("TRANSOM_PANIC", "1")
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("the ring failed"), "{output:?}");
    assert_eq!(output.status.signal(), Some(SIGABRT));
}

#[test]
fn the_reset_of_one_link_leaves_the_other_alone() {
    let windows = [Window::new(4), Window::new(5)];
    let storage = leak(Storage::<_, 4, { CONFIG.store_entries(2, 0) }, 2>::UNUSED);
    let links = windows.map(|window| window.builder(0, SMALL));
    let hub = transom_bare::Endpoint::<_, Local, 2>::new(links, storage, CONFIG).unwrap();
    let mut spokes = windows.map(|window| window.plain(1, SMALL));
    let greet = |spokes: &mut [Plain; 2]| {
        spokes.each_mut().map(|spoke| {
            until(|| (hub.progress(), done(spoke.steps().send(b"hi"))).1).unwrap();
            hub.recv(Filter::UNTAGGED, &mut [0; 2]).unwrap().peer
        })
    };
    let before = greet(&mut spokes);
    assert_eq!([0, 1].map(|link| hub.status(link)), before.map(|peer| Some(Status::Up(peer))));
    // A stored message of the old session must neither arrive nor keep the peer's place.
    spokes[1].send(b"stale").unwrap();
    hub.progress();
    spokes[1] = windows[1].plain(1, SMALL);
    assert_eq!(spokes[1].steps().join(), Ok(false));
    let after = greet(&mut spokes);
    assert!(after[0] == before[0] && after[1] != before[1]);
}
