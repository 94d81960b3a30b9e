//! Messages from one process's GPU memory to another's, beside plain copies within the receiver.

use std::collections::VecDeque;
use std::time::Instant;

use transom_linux::{Config, Waiting};
use transom_tests::gpu::{self, Buffer, StandIn};
use transom_tests::payload::{assert_same, pattern};

use crate::team::{Rank, Scenario, Seat, scenario, zeros};

pub const BENCH: Scenario = scenario!(bench);

const SIZES: [usize; 5] = [8, 16 << 10, 256 << 10, 4 << 20, 64 << 20];

/// The share of a plain copy's speed that the largest size is to reach.
const TARGET: f64 = 0.9;

/// How many messages are in flight. Each has a buffer of its own at the receiver.
const WINDOW: usize = 2;

/// The seconds for each of `count` messages.
fn stream(rank: &mut Rank, buffers: &[Buffer], count: usize) -> f64 {
    rank.meet();
    let (start, mut open) = (Instant::now(), VecDeque::new());
    for buffer in buffers.iter().cycle().take(count) {
        if open.len() == WINDOW {
            rank.wait(open.pop_front().unwrap()).unwrap();
        }
        open.push_back(rank.post(buffer, 0).unwrap());
    }
    open.into_iter().for_each(|op| _ = rank.wait(op).unwrap());
    start.elapsed().as_secs_f64() / count as f64
}

/// The same for plain copies, which are all queued before the one wait.
fn plain(from: &Buffer, buffers: &[Buffer], count: usize) -> f64 {
    let from = from.as_ptr();
    let copy = |to: &Buffer| (to.as_ptr().cast(), from.cast_const().cast(), from.len());
    let copies: Vec<_> = buffers.iter().cycle().take(count).map(copy).collect();
    let start = Instant::now();
    // SAFETY: the buffers are of one length.
    unsafe { gpu::copy(&copies) };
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
    let (rounds, count) = if is_real { (9, 200) } else { (1, WINDOW) };
    if !rank.sends {
        println!("{:>10} {:>14} {:>14} {:>7}", "bytes", "message, µs", "copy, µs", "share");
    }
    for len in SIZES {
        let bytes = pattern(0, len.min(1 << 20)).repeat(len.div_ceil(1 << 20));
        let source = [Buffer::new(&bytes)];
        if rank.sends {
            (0..=rounds).for_each(|_| _ = stream(&mut rank, &source, count));
            continue;
        }
        let buffers = [(); WINDOW].map(|()| zeros(len));
        stream(&mut rank, &buffers, count);
        buffers.iter().for_each(|it| assert_same(&it.read(), &bytes));
        let round = |_| (plain(&source[0], &buffers, count), stream(&mut rank, &buffers, count));
        let (copies, messages): (Vec<_>, Vec<_>) = (0..rounds).map(round).unzip();
        let (copy, message) = (median(copies), median(messages));
        let share = copy / message;
        println!("{len:>10} {:>14.1} {:>14.1} {share:>7.2}", message * 1e6, copy * 1e6);
        if Some(&len) == SIZES.last() {
            assert!(!is_real || share >= TARGET, "{len} bytes miss the target of {TARGET}");
        }
    }
    assert_eq!(rank.by_handle(), 3 * (rounds + 1) * count as u64, "large messages were staged");
    if !rank.sends && !is_real {
        println!("These are the stand-in's times, and say nothing of a GPU.");
    }
    rank.meet();
}
