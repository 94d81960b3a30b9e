use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use tokio::runtime::Builder;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{sleep, timeout};
use transom_linux::{
    AsyncEndpoint, Config, End, Endpoint, Error, Event, Filter, PeerId, Rights, SetupError, To,
    Waiting,
};

use crate::support::{PATIENCE, SIZES, Twin, configs, in_time, join, name, noise, pair};

fn async_pair(config: &Config) -> [(AsyncEndpoint, PeerId); 2] {
    pair(config).map(|(endpoint, peer)| (AsyncEndpoint::new(endpoint).unwrap(), peer))
}

/// Polls a future at most so many times, with a turn for all other tasks after each.
async fn poll_up_to<T>(times: u32, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    for _ in 0..times {
        if let Poll::Ready(value) = poll_fn(|cx| Poll::Ready(future.as_mut().poll(cx))).await {
            return Some(value);
        }
        yield_now().await;
    }
    None
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn each_of_many_tasks_gets_its_own_replies() {
    for config in configs() {
        let ([(near, far_id), (far, near_id)], mut tasks) = (async_pair(&config), JoinSet::new());
        let lens = || SIZES.into_iter().chain([8; 200]).enumerate();
        for (tag, near, far) in (0..16).map(|tag| (tag, near.clone(), far.clone())) {
            tasks.spawn(async move {
                for _ in lens() {
                    let (bytes, _) = far.recv_vec(Filter::tag(tag), usize::MAX).await.unwrap();
                    far.send(To::new(near_id).tag(tag), &bytes).await.unwrap();
                }
            });
            tasks.spawn(async move {
                for (round, len) in lens() {
                    let (sent, mut reply) = (noise(round * 16 + tag as usize, len), vec![0; len]);
                    near.send(To::new(far_id).tag(tag), &sent).await.unwrap();
                    near.recv_from(Filter::tag(tag), &mut reply).await.unwrap();
                    assert!(reply == sent);
                }
            });
        }
        in_time(tasks.join_all()).await;
    }
}

#[tokio::test]
async fn a_receive_that_is_dropped_at_any_point_loses_nothing_and_keeps_the_order() {
    for config in configs().into_iter().chain([Config::new().waiting(Waiting::BusyPoll)]) {
        let [(near, _), (far, near_id)] = async_pair(&config);
        let lens = || SIZES.into_iter().cycle().take(70).enumerate();
        for (round, len) in lens() {
            far.with(|far| far.post_send(near_id, noise(round, len))).unwrap();
        }
        let (mut random, mut dropped) = (fastrand::Rng::with_seed(1), 0);
        let all = async {
            for (round, len) in lens() {
                let before = dropped;
                let bytes = loop {
                    let (mut buffer, most) = (vec![0; len], 1 + dropped - before);
                    let found = match (random.bool(), random.u32(1..=most)) {
                        (true, polls) => poll_up_to(polls, near.recv(&mut buffer))
                            .await
                            .map(|message| buffer[..message.unwrap().len].to_vec()),
                        (false, polls) => poll_up_to(polls, near.recv_vec(Filter::UNTAGGED, len))
                            .await
                            .map(|found| found.unwrap().0),
                    };
                    match found {
                        Some(bytes) => break bytes,
                        None => dropped += 1,
                    }
                };
                assert!(bytes == noise(round, len), "message {round}");
            }
        };
        in_time(all).await;
        // No message above the eager limit comes within one poll.
        assert!(dropped >= 20, "{dropped}");
    }
}

#[tokio::test]
async fn a_matched_message_waits_for_a_receive_that_takes_it_and_holds_up_no_other_peer() {
    let (name, config) = (name(), Config::new().peer_copy(false));
    let mut server = config.clone().bind(&name).unwrap();
    let (mut stalled, to, stalled_id) = join(&mut server, &name, &config);
    let (mut brisk, brisk_to, brisk_id) = join(&mut server, &name, &config);
    let (server, large) = (AsyncEndpoint::new(server).unwrap(), noise(1, 3 << 20));
    stalled.post_send(To::new(to).tag(1), large.clone()).unwrap();
    stalled.post_send(To::new(to).tag(1), b"behind".to_vec()).unwrap();
    while server.with(|it| it.peek(Filter::tag(1))).is_none() {
        yield_now().await;
    }
    tokio::select! {
        found = server.recv_vec(Filter::ANY_TAG, usize::MAX) => panic!("{found:?}"),
        () = sleep(Duration::from_millis(20)) => {}
    }

    brisk.send(To::new(brisk_to).tag(1), b"past").unwrap();
    let next = async |filter| {
        let (bytes, message) = in_time(server.recv_vec(filter, usize::MAX)).await.unwrap();
        (message.peer, bytes)
    };
    assert_eq!(next(Filter::tag(1)).await, (brisk_id, b"past".to_vec()));
    let _running = AsyncEndpoint::new(stalled).unwrap();
    assert!(timeout(Duration::from_millis(50), next(Filter::tag(2))).await.is_err());
    assert!(next(Filter::tag(1)).await == (stalled_id, large));
    assert_eq!(next(Filter::tag(1)).await, (stalled_id, b"behind".to_vec()));
}

#[tokio::test]
async fn a_send_that_is_dropped_arrives_whole_or_not_at_all() {
    for config in configs() {
        let [(near, far_id), (far, near_id)] = async_pair(&config);
        let receiver = tokio::spawn(async move {
            while let (bytes, message) = far.recv_vec(near_id, usize::MAX).await.unwrap()
                && let Some(round) = message.data
            {
                assert!(bytes == noise(round as usize, SIZES[round as usize % SIZES.len()]));
            }
        });
        for (round, len) in SIZES.into_iter().cycle().take(56).enumerate() {
            let (to, message) = (To::new(far_id).data(round as u64), noise(round, len));
            poll_up_to(1 + round as u32 % 8, near.send(to, &message)).await.transpose().unwrap();
        }
        in_time(near.send(far_id, &[])).await.unwrap();
        in_time(receiver).await.unwrap();
    }
}

#[tokio::test]
async fn a_sender_waits_for_a_slow_receiver_and_starves_no_task() {
    for config in configs() {
        let [(near, far_id), (far, near_id)] = async_pair(&config.reserve(0));
        let sender = tokio::spawn(async move {
            for number in 0..20_000u32 {
                near.send_value(far_id, &number).await.unwrap();
            }
        });
        sleep(Duration::from_millis(20)).await;
        assert!(!sender.is_finished());
        for number in 0..20_000u32 {
            assert_eq!(in_time(far.recv_value::<u32>(near_id)).await.unwrap().0, number);
        }
    }
}

#[tokio::test]
async fn handlers_and_rma_are_served_while_no_call_waits() {
    let [(near, far_id), (far, near_id)] = async_pair(&Config::new());
    let calls = Arc::new(AtomicU32::new(0));
    let counted = calls.clone();
    far.with(|it| it.set_handler(1, move |_| _ = counted.fetch_add(1, Relaxed))).unwrap();
    let key = far.with(|it| it.register(b"abcdef".to_vec(), Rights::READ, Some(near_id))).unwrap();
    near.submit(|it| it.post_send(far_id.active(1, 0), Vec::new())).await.unwrap().result.unwrap();
    let read = in_time(near.submit(|it| it.post_read(far_id.at(key, 2), vec![0; 3]))).await;
    assert_eq!(read.unwrap().buffer, b"cde");
    in_time(near.flush(far_id)).await.unwrap();
    assert_eq!(calls.load(Relaxed), 1);
}

#[tokio::test]
async fn a_process_that_is_killed_fails_the_receives_for_it() {
    if let Some(name) = Twin::argument() {
        let mut client = Endpoint::new().unwrap();
        client.connect(&name).unwrap();
        let _ = client.within(PATIENCE).recv(&mut []);
        return;
    }
    let name = name();
    let (server, twin) = (AsyncEndpoint::bind(&name).unwrap(), Twin::start(&name));
    let Ok(Event::Joined(peer)) = in_time(server.next_event()).await else { panic!() };
    assert_eq!(server.with(|it| it.credentials(peer)).unwrap().pid, Some(twin.0.id()));
    let kill = async {
        sleep(Duration::from_millis(20)).await;
        drop(twin);
    };
    let (received, ()) = tokio::join!(in_time(server.recv_vec(peer, 0)), kill);
    assert_eq!(received, Err(Error::PeerGone(peer, End::Died)));
    assert!(
        matches!(in_time(server.next_event()).await, Ok(Event::Left(it, End::Died)) if it == peer)
    );
}

#[tokio::test]
async fn connecting_waits_for_the_name_without_blocking_the_runtime() {
    let (name, client) = (name(), AsyncEndpoint::open().unwrap());
    let bind = async {
        sleep(Duration::from_millis(30)).await;
        AsyncEndpoint::bind(&name).unwrap()
    };
    let (connected, server) = tokio::join!(client.connect(&name), bind);
    connected.unwrap();

    // The last handle takes the name with it.
    drop(server);
    let hasty = Config::new().connect_timeout(Duration::from_millis(30)).open().unwrap();
    let refused = AsyncEndpoint::new(hasty).unwrap().connect(&name).await;
    assert!(matches!(refused, Err(SetupError::Absent(_))), "{refused:?}");
}

#[tokio::test]
async fn closing_delivers_what_was_accepted_and_ends_the_waits() {
    let [(near, far_id), (far, near_id)] = async_pair(&Config::new().linger(PATIENCE));
    near.with(|it| it.post_send(far_id, noise(1, 1 << 20))).unwrap();
    let all = async {
        tokio::join!(
            near.recv_vec(Filter::UNTAGGED, 0),
            near.close(),
            far.recv_vec(near_id, 1 << 20)
        )
    };
    let (waiting, closed, received) = in_time(all).await;
    assert_eq!((waiting, closed), (Err(Error::Cancelled), Ok(())));
    assert!(received.unwrap().0 == noise(1, 1 << 20));
}

#[test]
fn a_handle_that_outlives_its_runtime_does_not_hang() {
    let runtime = || Builder::new_current_thread().enable_all().build().unwrap();
    let endpoint = runtime().block_on(async { AsyncEndpoint::open().unwrap() });
    assert_eq!(runtime().block_on(in_time(endpoint.recv(&mut []))), Err(Error::Cancelled));
}

#[test]
fn an_idle_endpoint_lets_its_runtime_sleep() {
    static PARKS: AtomicU32 = AtomicU32::new(0);
    let mut builder = Builder::new_current_thread();
    builder.enable_all().on_thread_park(|| _ = PARKS.fetch_add(1, Relaxed));
    builder.build().unwrap().block_on(async {
        let [(near, _), _far] = async_pair(&Config::new().waiting(Waiting::Sleep));
        assert!(timeout(Duration::from_millis(300), near.recv(&mut [])).await.is_err());
    });
    // A task that spins never lets it park, and one that is woken in vain makes it park often.
    assert!((1..30).contains(&PARKS.load(Relaxed)), "{PARKS:?}");
}
