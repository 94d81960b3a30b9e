//! Messages from one process's GPU memory to another's, beside plain copies within the receiver.

use std::collections::VecDeque;
use std::time::Instant;

use transom_linux::{Config, Waiting};
use transom_tests::gpu::{self, Buffer, StandIn};
use transom_tests::payload::{assert_same, pattern};

use crate::team::{Rank, Scenario, Seat, scenario, zeros};

pub const BENCH: Scenario = scenario!(bench);

const SIZES: [usize; 5] = [8, 16 << 10, 256 << 10, 4 << 20, 64 << 20];

/// The share of a plain copy's speed that a stream of the largest size is to reach.
const TARGET: f64 = 0.9;

/// The seconds for each of `count` messages, with one in flight for each buffer.
fn messages(rank: &mut Rank, buffers: &[&Buffer], count: usize) -> f64 {
    rank.meet();
    let (start, mut open) = (Instant::now(), VecDeque::new());
    for buffer in buffers.iter().cycle().take(count) {
        if open.len() == buffers.len() {
            rank.wait(open.pop_front().unwrap()).unwrap();
        }
        open.push_back(rank.post(buffer, 0).unwrap());
    }
    open.into_iter().for_each(|op| _ = rank.wait(op).unwrap());
    start.elapsed().as_secs_f64() / count as f64
}

/// As `messages` for plain copies. Into one buffer each is waited for, and else all are queued first.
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

fn bench(seat: Seat) {
    let is_real = StandIn::get().is_none();
    let config = Config::new().gpu(true).waiting(Waiting::BusyPoll);
    let mut rank = seat.join_with(config, 1 - seat.rank);
    let (rounds, count, window) = if is_real { (5, 200, 8) } else { (1, 2, 2) };
    if !rank.sends {
        println!("     bytes  in flight  message, µs  copy, µs  share");
    }
    let mut share = 0.0;
    for (len, window) in SIZES.into_iter().flat_map(|len| [(len, 1), (len, window)]) {
        let bytes = pattern(0, len.min(1 << 20)).repeat(len.div_ceil(1 << 20));
        let source = Buffer::new(&bytes);
        if rank.sends {
            (0..=rounds).for_each(|_| _ = messages(&mut rank, &vec![&source; window], count));
            continue;
        }
        let targets: Vec<_> = (0..window).map(|_| zeros(len)).collect();
        let targets: Vec<_> = targets.iter().collect();
        messages(&mut rank, &targets, count);
        targets.iter().for_each(|it| assert_same(&it.read(), &bytes));
        let round = |_| (plain(&source, &targets, count), messages(&mut rank, &targets, count));
        let (copies, messages): (Vec<_>, Vec<_>) = (0..rounds).map(round).unzip();
        let (copy, message) = (median(copies) * 1e6, median(messages) * 1e6);
        share = copy / message;
        println!("{len:>10} {window:>10} {message:>12.1} {copy:>9.1} {share:>6.2}");
    }
    assert_eq!(rank.by_handle(), 6 * (rounds + 1) * count as u64, "large messages were staged");
    rank.meet();
    match (rank.sends, is_real) {
        (false, true) => assert!(share >= TARGET, "the last stream misses the target of {TARGET}"),
        (false, false) => println!("These are the stand-in's times, and say nothing of a GPU."),
        _ => {}
    }
}
