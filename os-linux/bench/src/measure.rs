//! Compares subjects fairly on a machine whose speed changes.
//!
//! A host can move virtual CPUs apart or together within seconds, which changes every figure
//! several times over. So the subjects take short turns, and a turn counts only if the floor beside
//! it was close to its median.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use transom_linux::Counters;

use crate::team::{Team, doze};

const TURN: Duration = Duration::from_millis(2);
/// A batch that takes this long is not helped by warm caches.
const COLD: Duration = Duration::from_millis(12);
const MIN_ROUNDS: usize = 3;
/// How far a turn's floor may be from the median, as a factor.
const CLOSE: f64 = 1.25;

/// Something to time. All processes make the same calls.
pub trait Subject {
    /// Does a fixed amount of work, a small part of a turn if it can. The leader notes the times.
    fn batch(&mut self, samples: &mut Samples) -> Result<()>;

    /// Finishes what another process may still wait for.
    fn progress(&mut self) {}

    /// Makes the checks that are too slow to be timed.
    fn audit(&mut self) -> Result<()> {
        Ok(())
    }

    /// How many batches it needs to reach its pace.
    fn warm_up(&self) -> usize {
        1
    }

    /// Those of its endpoint, if it is Transom.
    fn counters(&self) -> Option<Counters> {
        None
    }
}

/// Times, in ns for each operation.
#[derive(Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn add(&mut self, time: Duration, operations: usize) {
        self.0.push(time.as_nanos() as f64 / operations as f64);
    }

    /// The clock's steps make many samples equal. They count as spread evenly over their step.
    pub fn quantile(&mut self, fraction: f64) -> f64 {
        self.0.sort_unstable_by(f64::total_cmp);
        let (all, rank) = (&self.0, self.0.len() as f64 * fraction);
        let Some(&value) = all.get(rank as usize) else { return f64::NAN };
        let equal = all.partition_point(|&it| it < value)..all.partition_point(|&it| it <= value);
        match (equal.start.checked_sub(1), all.get(equal.end)) {
            (Some(below), Some(above)) if equal.len() > 2 => {
                let step = (value - all[below]).min(above - value);
                value + step * ((rank - equal.start as f64) / equal.len() as f64 - 0.5)
            }
            _ => value,
        }
    }
}

/// A median stands for a turn, so the odd moment in which a process lost its CPU does not count.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    Samples(values.into_iter().collect()).quantile(0.5)
}

/// Whether two times of the floor are from one placement of the CPUs.
pub fn is_close(floor: f64, usual: f64) -> bool {
    (usual / CLOSE..=usual * CLOSE).contains(&floor)
}

/// At least three significant digits, and no exponent.
pub fn digits(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 12.0) as usize;
    format!("{value:.decimals$}")
}

/// Brings a new subject up to its pace, and checks every byte that it has delivered last.
pub fn prove(team: &Team, subject: &mut dyn Subject) -> Result<()> {
    for _ in 0..subject.warm_up() {
        subject.batch(&mut Samples::default())?;
        team.meet(|| subject.progress());
    }
    subject.audit()?;
    team.meet(doze);
    Ok(())
}

/// The first batch of a turn only warms the caches, unless it is long.
pub fn turn(team: &Team, subject: &mut dyn Subject) -> Result<Samples> {
    let (mut start, mut samples) = (Instant::now(), Samples::default());
    subject.batch(&mut samples)?;
    let mut more = team.agree(start.elapsed() < COLD, || subject.progress());
    if more {
        (start, samples) = (Instant::now(), Samples::default());
    }
    while more {
        subject.batch(&mut samples)?;
        more = team.agree(start.elapsed() < TURN, || subject.progress());
    }
    Ok(samples)
}

/// Times in ns for each operation. Only the leader's mean anything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    pub time: f64,
    pub p99: f64,
    pub p999: f64,
}

/// Has the subjects take turns for about this long. The first is the floor.
pub fn compare<const N: usize>(
    team: &Team,
    time: Duration,
    mut subjects: [&mut dyn Subject; N],
) -> Result<[Outcome; N]> {
    subjects.iter_mut().try_for_each(|subject| prove(team, *subject))?;
    let (start, mut turns) = (Instant::now(), [const { Vec::new() }; N]);
    while team.agree(turns[0].len() < MIN_ROUNDS || start.elapsed() < time, || {}) {
        turns[0].push(turn(team, subjects[0]).context("the floor")?);
        for (subject, turns) in subjects.iter_mut().zip(&mut turns).skip(1) {
            turns.push(turn(team, *subject)?);
        }
    }
    Ok(sum_up(turns))
}

fn sum_up<const N: usize>(mut turns: [Vec<Samples>; N]) -> [Outcome; N] {
    let floors: Vec<_> = turns[0].iter_mut().map(|turn| turn.quantile(0.5)).collect();
    let usual = median(floors.iter().copied());
    turns.map(|mut turns| {
        let mut floors = floors.iter();
        turns.retain(|_| floors.next().is_some_and(|&floor| is_close(floor, usual)));
        let time = median(turns.iter_mut().map(|turn| turn.quantile(0.5)));
        let mut all = Samples(turns.into_iter().flat_map(|turn| turn.0).collect());
        Outcome { time, p99: all.quantile(0.99), p999: all.quantile(0.999) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_median_is_finer_than_the_clock() {
        let with =
            |lower| median([&[70.0][..], &vec![80.0; lower], &[90.0; 40], &[100.0]].concat());
        assert_eq!([with(40), with(20)], [85.0, 87.5]);
    }

    #[test]
    fn turns_from_another_placement_are_left_out() {
        let times = [[80.0, 300.0, 82.0, 310.0, 81.0], [100.0, 350.0, 110.0, 360.0, 105.0]];
        let [floor, ours] = sum_up(times.map(|it| it.map(|time| Samples(vec![time])).into()));
        assert_eq!((floor.time, ours.time, ours.p99), (81.0, 105.0, 110.0));
    }
}
