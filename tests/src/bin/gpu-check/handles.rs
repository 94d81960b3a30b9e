//! The life of an IPC handle: opened once, cached, viewed, and never used after its allocation.

use rustix::process::{Signal, getpid, kill_process};
use transom_linux::{Config, Error, Filter, Geometry, GpuIpc, Key, Rights, inspect};
use transom_tests::gpu::{self, Buffer, Counts, StandIn};
use transom_tests::payload::{assert_same, pattern};

use crate::team::{LARGE, PATIENCE, Rank, Scenario, Seat, scenario, zeros};

pub const SCENARIOS: &[Scenario] = &[
    scenario!(the_cpu_faults_on_gpu_memory, ranks: 1, signal: Some(libc::SIGSEGV)),
    scenario!(a_handle_is_opened_once),
    scenario!(a_reused_address_gets_a_new_handle),
    scenario!(a_freed_allocation_is_closed_without_another_send, needs_stand_in: true),
    scenario!(the_cache_is_bounded),
    scenario!(without_a_cache_a_handle_is_closed_before_its_send_completes),
    scenario!(offers_outlast_the_table_of_handles),
    scenario!(a_read_goes_by_handle),
    scenario!(a_view_holds_its_send_and_outlasts_the_cache),
    scenario!(other_messages_pass_a_copy_and_an_abort_waits_for_it, needs_stand_in: true),
    scenario!(an_aborted_offer_is_not_opened),
    scenario!(an_owners_death_fails_only_its_link,
        ranks: 3, needs_stand_in: true, signal: Some(libc::SIGKILL)),
    scenario!(a_dead_owners_open_handle_is_not_read, ranks: 3, signal: Some(libc::SIGKILL)),
    scenario!(a_peer_without_gpu_memory_gets_it_staged),
    scenario!(a_window_of_device_memory_gets_it_staged),
];

/// Asserts something of the stand-in's counts at the receiver. A real driver has none.
#[track_caller]
fn expect(rank: &Rank, holds: impl FnOnce(Counts) -> bool) {
    if let Some(counts) = StandIn::get().filter(|_| !rank.sends).map(StandIn::counts) {
        assert!(holds(counts), "{counts:?}");
    }
}

fn with_cache(seat: &Seat, handles: usize) -> Rank {
    seat.join_with(Config::new().gpu(true).gpu_cache(handles), 1 - seat.rank)
}

fn the_cpu_faults_on_gpu_memory(_: Seat) {
    let no_core = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
    rustix::process::setrlimit(rustix::process::Resource::Core, no_core).unwrap();
    let buffer = zeros(1);
    // SAFETY: it is not, and the process is to die of it.
    unsafe { buffer.as_ptr().cast::<u8>().read_volatile() };
}

fn a_handle_is_opened_once(seat: Seat) {
    let (mut rank, buffer) = (seat.join(), zeros(LARGE));
    (0..3).for_each(|seed| rank.transfer(&buffer, seed));
    assert_eq!(rank.by_handle(), 3);
    assert_eq!(rank.endpoint.peer_info(rank.peer).unwrap().gpu, GpuIpc::On);
    expect(&rank, |it| (it.opened, it.open) == (1, 1));
    rank.meet();
    rank.endpoint.close().unwrap();
    drop(rank.endpoint);
    assert!(StandIn::get().is_none_or(|it| it.counts().open == 0));
}

fn a_reused_address_gets_a_new_handle(seat: Seat) {
    let (mut rank, mut addresses) = (seat.join(), Vec::new());
    let bytes = vec![0; LARGE];
    for seed in 0..5 {
        let buffer = Buffer::new(&bytes);
        addresses.push(buffer.as_ptr().addr());
        rank.transfer(&buffer, seed);
        // The sender's next allocation lies where this one does, and so ends its handle.
        expect(&rank, |it| it.opened == seed as u32 + 1);
    }
    assert_eq!(rank.by_handle(), 5);
    assert!(addresses.windows(2).any(|it| it[0] == it[1]), "no address was reused");
    rank.meet();
}

fn a_freed_allocation_is_closed_without_another_send(seat: Seat) {
    let (mut rank, buffer) = (seat.join(), zeros(LARGE));
    rank.transfer(&buffer, 0);
    expect(&rank, |it| it.open == 1);
    rank.meet();
    drop(buffer);
    if rank.sends {
        let op = rank.endpoint.post_recv(rank.peer, Vec::new()).unwrap();
        let start = std::time::Instant::now();
        while rank.endpoint.within(PATIENCE / 100_000).wait(op).is_err() {
            assert!(start.elapsed() < PATIENCE);
        }
    } else {
        rank.until(|| StandIn::get().unwrap().counts().open == 0);
        rank.endpoint.send(rank.peer, &[]).unwrap();
    }
}

fn the_cache_is_bounded(seat: Seat) {
    let (mut rank, buffers) = (with_cache(&seat, 2), [(); 3].map(|()| zeros(LARGE)));
    // The first stays, since it is never the one that was used longest ago.
    for (seed, index) in (0..).zip([0, 1, 0, 2, 0, 1]) {
        rank.transfer(&buffers[index], seed);
        expect(&rank, |it| it.open <= 2);
    }
    assert_eq!(rank.by_handle(), 6);
    expect(&rank, |it| it.opened == 4);
    rank.meet();
}

fn without_a_cache_a_handle_is_closed_before_its_send_completes(seat: Seat) {
    let mut rank = with_cache(&seat, 0);
    (0..20).for_each(|seed| rank.transfer(&zeros(LARGE), seed));
    assert_eq!(rank.by_handle(), 20);
    assert!(StandIn::get().is_none_or(|it| it.counts().freed_early == 0));
    rank.meet();
}

/// A peer knows 256 allocations, so the oldest offers are staged.
fn offers_outlast_the_table_of_handles(seat: Seat) {
    let mut rank = seat.join_with(Config::new().gpu(true).eager_limit(0), 1 - seat.rank);
    let fill = |seed| if rank.sends { Buffer::new(&pattern(seed, 100)) } else { zeros(100) };
    let (buffers, mut sends): (Vec<_>, Vec<_>) = ((0..300).map(fill).collect(), Vec::new());
    for (tag, buffer) in (0..).zip(&buffers) {
        sends.extend(rank.sends.then(|| rank.post(buffer, tag).unwrap()));
        // Each transfer has the receiver read the socket, which therefore never fills.
        if tag % 50 == 49 {
            rank.meet();
            if !rank.sends {
                let op = rank.post(buffer, tag).unwrap();
                rank.wait(op).unwrap();
            }
            rank.meet();
        }
    }
    for (tag, buffer) in (0..).zip(&buffers) {
        if rank.sends {
            rank.wait(sends[tag as usize]).unwrap();
        } else if tag % 50 != 49 {
            let op = rank.post(buffer, tag).unwrap();
            rank.wait(op).unwrap();
        }
        assert_same(&buffer.read(), &pattern(tag, 100));
    }
    assert_eq!(rank.by_handle(), 256);
    rank.meet();
}

fn a_read_goes_by_handle(seat: Seat) {
    let (mut rank, bytes) = (seat.join(), pattern(0, LARGE + 100));
    let buffer = if rank.sends { Buffer::new(&bytes) } else { zeros(LARGE) };
    // SAFETY: the buffer outlasts the meeting, and nothing uses it afterwards.
    let spans = unsafe { buffer.spans() };
    if rank.sends {
        let key = rank.endpoint.register_raw(spans, Rights::READ, None).unwrap();
        rank.say(&key.to_bytes());
    } else {
        let key = Key::from_bytes(rank.hear().try_into().unwrap());
        let op = rank.endpoint.post_read_raw(rank.peer.at(key, 100), spans).unwrap();
        rank.wait(op).unwrap();
        assert_same(&buffer.read(), &bytes[100..]);
        expect(&rank, |it| it.opened == 1);
    }
    rank.meet();
}

fn a_view_holds_its_send_and_outlasts_the_cache(seat: Seat) {
    let (mut rank, bytes) = (with_cache(&seat, 1), pattern(0, LARGE));
    let (viewed, other) = (if rank.sends { Buffer::new(&bytes) } else { zeros(8) }, zeros(LARGE));
    if rank.sends {
        let op = rank.post(&viewed, 0).unwrap();
        rank.transfer(&other, 1);
        assert_eq!(rank.endpoint.within(Default::default()).wait(op).err(), Some(Error::TimedOut));
        rank.meet();
        rank.wait(op).unwrap();
    } else {
        // SAFETY: it is kept until the end.
        let op = rank.endpoint.post_recv_raw(Filter::tag(0).view(), unsafe { viewed.spans() });
        let view = rank.wait(op.unwrap()).unwrap().view.unwrap();
        rank.transfer(&other, 1);
        rank.meet();
        assert_eq!(rank.endpoint.view(view).err(), Some(Error::Unsupported));
        let place = rank.endpoint.view_on_gpu(view).unwrap();
        // SAFETY: it is mapped until it is released.
        assert_same(&unsafe { gpu::read(place.as_ptr()) }, &bytes);
        assert_eq!(viewed.read(), [0; 8]);
        rank.endpoint.release(view).unwrap();
        assert_eq!(rank.endpoint.view_on_gpu(view), Err(Error::Aborted(rank.peer)));
        expect(&rank, |it| (it.opened, it.open) == (2, 1));
    }
    rank.meet();
}

fn other_messages_pass_a_copy_and_an_abort_waits_for_it(seat: Seat) {
    let (mut rank, stand_in, large) = (seat.join(), StandIn::get().unwrap(), zeros(LARGE));
    stand_in.hold(true);
    let op = rank.post(&large, 0).unwrap();
    if !rank.sends {
        rank.until(|| stand_in.counts().in_flight == 1);
    }
    rank.meet();
    rank.transfer(&zeros(8), 1);
    rank.transfer(&zeros(50_000), 2);
    if rank.sends {
        assert_eq!(rank.wait(op), Err(Error::Aborted(rank.peer)));
    } else {
        expect(&rank, |it| it.in_flight == 1);
        rank.endpoint.abort(op);
        expect(&rank, |it| it.in_flight == 0);
        assert_eq!(rank.wait(op), Err(Error::TimedOut));
    }
    rank.meet();
}

/// The sender ends an offer and frees its buffer, while its FIFO has no room to say so.
fn an_aborted_offer_is_not_opened(seat: Seat) {
    let config = Config::new().gpu(true).geometry(Geometry { slot_count: 4, ..Config::GEOMETRY });
    let (mut rank, buffer) = (seat.join_with(config, 1 - seat.rank), zeros(LARGE));
    let [stopped, freed, matched] =
        [100, 101, 102].map(|name| std::path::PathBuf::from(seat.name(name)));
    let sleep_until = |file: &std::path::Path| {
        let start = std::time::Instant::now();
        while !file.exists() {
            assert!(start.elapsed() < PATIENCE);
            std::thread::sleep(PATIENCE / 100_000);
        }
    };
    if rank.sends {
        let op = rank.post(&buffer, 0).unwrap();
        rank.meet();
        sleep_until(&stopped);
        while rank.endpoint.try_send(rank.peer, &[]).is_ok() {}
        rank.endpoint.abort(op);
        assert_eq!(rank.wait(op), Err(Error::TimedOut));
        drop(buffer);
        std::fs::write(freed, "").unwrap();
        sleep_until(&matched);
    } else {
        rank.meet();
        std::fs::write(stopped, "").unwrap();
        sleep_until(&freed);
        let op = rank.post(&buffer, 0).unwrap();
        (0..10).for_each(|_| _ = rank.endpoint.progress());
        std::fs::write(matched, "").unwrap();
        assert_eq!(rank.wait(op), Err(Error::Aborted(rank.peer)));
        expect(&rank, |it| it.opened == 0);
    }
    rank.meet();
}

/// What waits for the end of a rank's peer, unknown to its endpoint.
fn watch(rank: &mut Rank) -> impl FnOnce() + use<> {
    let pid = rank.endpoint.credentials(rank.peer).unwrap().pid.unwrap();
    let pid = rustix::process::Pid::from_raw(pid as i32).unwrap();
    let pidfd = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).unwrap();
    move || {
        let mut exit = [rustix::event::PollFd::new(&pidfd, rustix::event::PollFlags::IN)];
        rustix::event::poll(&mut exit, None).unwrap();
    }
}

/// Rank 0 offers an allocation that rank 1 has open, and dies. Rank 2 sends before and after.
fn a_dead_owners_open_handle_is_not_read(seat: Seat) {
    let mut rank = seat.join_with(Config::new().gpu(true), usize::from(seat.rank != 1));
    let buffer = zeros(LARGE);
    rank.transfer(&buffer, 0);
    if seat.rank == 0 {
        rank.post(&buffer, 1).unwrap();
        rank.meet();
        kill_process(getpid(), Signal::KILL).unwrap();
    } else if seat.rank == 1 {
        let (doomed, survivor) = (rank.peer, rank.endpoint.connect(&seat.name(2)).unwrap());
        let await_death = watch(&mut rank);
        rank.peer = survivor;
        rank.settle();
        rank.transfer(&buffer, 0);
        rank.peer = doomed;
        rank.meet();
        await_death();
        let lost = rank.post(&buffer, 1).and_then(|op| rank.wait(op));
        assert!(matches!(lost, Err(Error::PeerGone(peer, _)) if peer == doomed), "{lost:?}");
        rank.peer = survivor;
    }
    rank.transfer(&buffer, 2);
    assert_eq!(rank.by_handle(), 2);
    expect(&rank, |it| (it.opened, it.open) == (2, 1));
    rank.meet();
}

/// Rank 0 dies while rank 1 copies from it and from rank 2.
fn an_owners_death_fails_only_its_link(seat: Seat) {
    let mut rank = seat.join_with(Config::new().gpu(true), usize::from(seat.rank != 1));
    let (stand_in, bytes) = (StandIn::get().unwrap(), pattern(0, LARGE));
    if rank.sends {
        let buffer = Buffer::new(&bytes);
        let op = rank.post(&buffer, 0).unwrap();
        if seat.rank == 0 {
            rank.hear();
            kill_process(getpid(), Signal::KILL).unwrap();
        }
        rank.wait(op).unwrap();
        return rank.meet();
    }
    stand_in.hold(true);
    let (doomed, survivor) = (rank.peer, rank.endpoint.connect(&seat.name(2)).unwrap());
    let await_death = watch(&mut rank);
    let buffers = [zeros(LARGE), zeros(LARGE)];
    let lost = rank.post(&buffers[0], 0).unwrap();
    rank.peer = survivor;
    rank.settle();
    let kept = rank.post(&buffers[1], 0).unwrap();
    rank.until(|| stand_in.counts().in_flight == 2);
    rank.peer = doomed;
    rank.say(&[]);
    // The copy ends after the death, and before the endpoint has heard of it.
    await_death();
    stand_in.hold(false);
    assert!(matches!(rank.wait(lost), Err(Error::PeerGone(peer, _)) if peer == doomed));
    rank.wait(kept).unwrap();
    assert_same(&buffers[1].read(), &bytes);
    rank.until(|| stand_in.counts().open == 1);
    rank.peer = survivor;
    rank.meet();
}

fn a_peer_without_gpu_memory_gets_it_staged(seat: Seat) {
    let mut rank = seat.join_with(Config::new().gpu(seat.rank == 0), 1 - seat.rank);
    let (bytes, mut back) = (pattern(0, LARGE), vec![0; LARGE]);
    if rank.sends {
        rank.transfer(&zeros(LARGE), 0);
        assert_eq!(rank.by_handle(), 0);
        assert_eq!(rank.endpoint.peer_info(rank.peer).unwrap().gpu, GpuIpc::PeerLacksIt);
    } else {
        rank.endpoint.recv_from(Filter::tag(0), &mut back).unwrap();
        assert_same(&back, &bytes);
        assert_eq!(rank.endpoint.peer_info(rank.peer).unwrap().gpu, GpuIpc::Off);
        let status = inspect::endpoint(&seat.name(0), PATIENCE).unwrap();
        assert_eq!(status.peers[0].gpu, GpuIpc::PeerLacksIt);
    }
    rank.meet();
}

/// Such a window takes only aligned words, so the driver never gets its address.
fn a_window_of_device_memory_gets_it_staged(seat: Seat) {
    let (path, half) = (seat.name(100), ["first", "second"][seat.rank]);
    let file = std::fs::File::options().create(true).append(true).open(&path).unwrap();
    file.set_len(512 << 10).unwrap();
    let mut endpoint = Config::new().gpu(true).connect_timeout(PATIENCE).open().unwrap();
    let peer = endpoint.connect(&format!("window:{path},half={half},memory=device")).unwrap();
    let mut rank = Rank { endpoint, peer, sends: seat.rank == 0 };
    for len in [1, 7, 4097, 10_001, LARGE + 3] {
        rank.transfer(&zeros(len), len as u64);
    }
    assert_eq!(rank.by_handle(), 0);
    rank.meet();
}
