//! Transfers from one process to another, beside plain copies between the same kinds of memory within
//! the receiver.

use std::collections::VecDeque;
use std::time::Instant;

use transom_linux::{Config, Key, Rights, Waiting};
use transom_tests::gpu::{self, Buffer, Kind, StandIn};
use transom_tests::payload::{assert_same, pattern};

use crate::team::{Rank, Scenario, Seat, scenario};

pub const BENCH: Scenario = scenario!(bench);

const SIZES: [usize; 6] = [8, 16 << 10, 64 << 10, 256 << 10, 4 << 20, 64 << 20];

/// The share of a plain copy's speed that a stream of the largest size is to reach by handle.
const TARGET: f64 = 0.9;

struct Route {
    name: &'static str,
    ends: [Kind; 2],
    writes: bool,
}

/// The first goes by handle.
const ROUTES: [Route; 6] = [
    Route { name: "GPU to GPU", ends: [Kind::Gpu, Kind::Gpu], writes: false },
    Route { name: "GPU to host", ends: [Kind::Gpu, Kind::Host], writes: false },
    Route { name: "host to GPU", ends: [Kind::Host, Kind::Gpu], writes: false },
    Route { name: "pool to GPU", ends: [Kind::Pool, Kind::Gpu], writes: false },
    Route { name: "write from GPU", ends: [Kind::Gpu, Kind::Gpu], writes: true },
    Route { name: "write from host", ends: [Kind::Host, Kind::Gpu], writes: true },
];

/// The seconds for each of `count` messages, or writes to a key, with one in flight for each buffer.
fn transfers(rank: &mut Rank, buffers: &[&Buffer], key: Option<Key>, count: usize) -> f64 {
    rank.meet();
    let (start, mut open) = (Instant::now(), VecDeque::new());
    for buffer in buffers.iter().cycle().take(if rank.sends || key.is_none() { count } else { 0 }) {
        if open.len() == buffers.len() {
            rank.wait(open.pop_front().unwrap()).unwrap();
        }
        // SAFETY: each operation is waited for before this returns.
        let spans = || unsafe { buffer.spans() };
        let op = match key {
            Some(key) => rank.endpoint.post_write_raw(rank.peer.at(key, 0), spans()),
            None => rank.post(buffer, 0),
        };
        open.push_back(op.unwrap());
    }
    open.into_iter().for_each(|op| _ = rank.wait(op).unwrap());
    rank.meet();
    start.elapsed().as_secs_f64() / count as f64
}

/// As `transfers` for plain copies. Into one buffer each is waited for, and else all are queued first.
fn plain(from: &Buffer, buffers: &[&Buffer], count: usize) -> f64 {
    let from = from.as_ptr();
    let copy = |to: &&Buffer| (to.as_ptr().cast(), from.cast_const().cast(), from.len());
    let copies: Vec<_> = buffers.iter().cycle().take(count).map(copy).collect();
    let (queued, start) = (if buffers.len() == 1 { 1 } else { count }, Instant::now());
    // SAFETY: the buffers are of one length.
    copies.chunks(queued).for_each(|it| unsafe { gpu::copy(it) });
    start.elapsed().as_secs_f64() / count as f64
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// The receiver prints a row, and returns its share of the plain copies' speed.
fn row(rank: &mut Rank, route: &Route, len: usize, [window, rounds, count]: [usize; 3]) -> f64 {
    let bytes = pattern(0, len.min(1 << 20)).repeat(len.div_ceil(1 << 20));
    let source = Buffer::of(route.ends[0], &bytes);
    if rank.sends {
        let key = route.writes.then(|| Key::from_bytes(rank.hear().try_into().unwrap()));
        (0..=rounds).for_each(|_| _ = transfers(rank, &vec![&source; window], key, count));
        return 1.0;
    }
    let targets: Vec<_> = (0..window).map(|_| Buffer::of(route.ends[1], &vec![0; len])).collect();
    let targets: Vec<_> = targets.iter().collect();
    // SAFETY: the key is withdrawn below, and nothing else uses the buffer during a write.
    let register =
        || rank.endpoint.register_raw(unsafe { targets[0].spans() }, Rights::WRITE, None);
    let key =
        route.writes.then(register).map(Result::unwrap).inspect(|it| rank.say(&it.to_bytes()));
    transfers(rank, &targets, key, count);
    targets.iter().for_each(|it| assert_same(&it.read(), &bytes));
    let round = |_| (plain(&source, &targets, count), transfers(rank, &targets, key, count));
    let (copies, transfers): (Vec<_>, Vec<_>) = (0..rounds).map(round).unzip();
    key.inspect(|&key| _ = rank.endpoint.withdraw(key).unwrap());
    let (copy, transfer) = (median(copies) * 1e6, median(transfers) * 1e6);
    let (name, share) = (route.name, copy / transfer);
    println!("{name:<15} {len:>9} {window:>10} {transfer:>12.1} {copy:>9.1} {share:>6.2}");
    share
}

fn bench(seat: Seat) {
    let is_real = StandIn::get().is_none();
    let config = Config::new().gpu(true).waiting(Waiting::BusyPoll);
    let mut rank = seat.join_with(config, 1 - seat.rank);
    let (rounds, count, window) = if is_real { (5, 200, 8) } else { (1, 2, 2) };
    if !rank.sends {
        println!("route               bytes  in flight  Transom, µs  copy, µs  share");
    }
    let ([by_handle, others @ ..], mut share) = (&ROUTES, 0.0);
    for (len, window) in SIZES.into_iter().flat_map(|len| [(len, 1), (len, window)]) {
        share = row(&mut rank, by_handle, len, [window, rounds, count]);
    }
    assert_eq!(rank.by_handle(), (6 * (rounds + 1) * count) as u64, "large messages were staged");
    for (route, len) in others.iter().flat_map(|route| SIZES.map(|len| (route, len))) {
        row(&mut rank, route, len, [1, rounds, count.min((128 << 20) / len)]);
    }
    match (rank.sends, is_real) {
        (false, true) => assert!(share >= TARGET, "the stream by handle misses its {TARGET}"),
        (false, false) => println!("These are the stand-in's times, and say nothing of a GPU."),
        _ => {}
    }
}
