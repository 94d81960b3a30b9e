//! Compares two subjects fairly on a machine whose speed changes.
//!
//! A host can move virtual CPUs apart or together within seconds, which changes every figure
//! several times over. So the two take turns in short rounds, and the result comes only from pairs
//! of rounds in which the floor was close to its median.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::gate::Gate;

const ROUND: Duration = Duration::from_millis(3);
/// How long one figure takes, unless that gives too few pairs.
const FIGURE: Duration = Duration::from_millis(600);
const MIN_PAIRS: usize = 3;
/// How far a round's floor may be from the median, as a factor.
const CLOSE: f64 = 1.25;

/// Something to time. Both processes make the same calls.
pub trait Subject {
    /// Does a fixed amount of work, a small part of a round if it can. The leader notes the times.
    fn batch(&mut self, samples: &mut Samples) -> Result<()>;

    /// Makes the checks that are too slow to be timed.
    fn audit(&mut self) -> Result<()>;
}

/// One round's times, in ns for each operation. Their median stands for the round, so the odd
/// moment in which a process lost its CPU does not count.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    #[inline(always)]
    pub fn add(&mut self, time: Duration, operations: usize) {
        self.0.push(time.as_secs_f64() * 1e9 / operations as f64);
    }

    /// The clock's steps make many samples equal. They count as spread evenly over their step.
    fn quantile(&mut self, fraction: f64) -> f64 {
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

/// Times in ns for each operation. Only the leader's mean anything.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub time: f64,
    pub p99: f64,
    pub p999: f64,
    pub floor: f64,
}

pub fn compare(
    gate: &mut Gate,
    subject: &mut dyn Subject,
    floor: &mut dyn Subject,
) -> Result<Outcome> {
    let (start, mut pairs) = (Instant::now(), Vec::new());
    while gate.agree(pairs.len() < MIN_PAIRS || start.elapsed() < FIGURE) {
        let floor = round(gate, floor).context("the floor")?.quantile(0.5);
        pairs.push((floor, round(gate, subject)?));
    }
    Ok(sum_up(pairs))
}

fn round(gate: &mut Gate, subject: &mut dyn Subject) -> Result<Samples> {
    // The first batch only warms the caches.
    subject.batch(&mut Samples::default())?;
    let (start, mut samples) = (Instant::now(), Samples::default());
    let mut first = true;
    while gate.agree(std::mem::take(&mut first) || start.elapsed() < ROUND) {
        subject.batch(&mut samples)?;
    }
    subject.audit()?;
    Ok(samples)
}

fn sum_up(mut pairs: Vec<(f64, Samples)>) -> Outcome {
    let median = |values| Samples(values).quantile(0.5);
    let usual = median(pairs.iter().map(|&(floor, _)| floor).collect());
    pairs.retain(|(floor, _)| (usual / CLOSE..=usual * CLOSE).contains(floor));
    let mut all = Samples(pairs.iter().flat_map(|(_, round)| &round.0).copied().collect());
    Outcome {
        time: median(pairs.iter_mut().map(|(_, round)| round.quantile(0.5)).collect()),
        p99: all.quantile(0.99),
        p999: all.quantile(0.999),
        floor: median(pairs.iter().map(|&(floor, _)| floor).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_median_is_finer_than_the_clock() {
        let median = |lower| {
            Samples([&[70.0; 1][..], &vec![80.0; lower], &[90.0; 40], &[100.0]].concat())
                .quantile(0.5)
        };
        assert_eq!([median(40), median(20)], [85.0, 87.5]);
    }

    #[test]
    fn rounds_from_another_placement_are_left_out() {
        let pair = |(floor, trip): (f64, u64)| {
            let mut samples = Samples::default();
            samples.add(Duration::from_nanos(trip), 2);
            (floor, samples)
        };
        let rounds = [(80.0, 200), (300.0, 700), (82.0, 220), (310.0, 720), (81.0, 210)];
        let Outcome { time, p99, floor, .. } = sum_up(rounds.map(pair).into());
        assert_eq!((time.round(), p99.round(), floor), (105.0, 110.0, 81.0));
    }
}
