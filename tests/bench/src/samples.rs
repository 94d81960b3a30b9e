//! Turns as lines of text, and how they are paired.
//!
//! A ratio is taken between two turns of one round, and only if the probes before and after both
//! agree. The figure is the median of such ratios. Each side counts with its best variant.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, anyhow, bail};
use clap::ValueEnum;

use crate::targets::{Figure, Who};

/// How far apart the four probes of a pair may be, as a factor.
const CLOSE: f64 = 1.3;
/// Fewer pairs give no figure.
const MIN_PAIRS: usize = 3;

/// Times are nanoseconds for each message.
#[derive(Debug, PartialEq)]
pub struct Turn {
    pub figure: Figure,
    pub round: u64,
    pub who: Who,
    pub variant: String,
    pub time: f64,
    /// The floor's latency just before and after.
    pub before: f64,
    pub after: f64,
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|it| it.get_name().into()).unwrap_or_default()
}

impl fmt::Display for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            figure: Figure { fresh, test, size }, round, variant, time, before, after, ..
        } = self;
        let (test, who) = (name(*test), name(self.who));
        write!(
            f,
            "{test}\t{size}\t{fresh}\t{round}\t{who}\t{variant}\t{time:.2}\t{before:.1}\t{after:.1}"
        )
    }
}

impl FromStr for Turn {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let fields: Vec<_> = line.split('\t').collect();
        let [test, size, fresh, round, who, variant, time, before, after] = fields[..] else {
            bail!("it does not have nine fields");
        };
        let test = ValueEnum::from_str(test, false).map_err(|why| anyhow!(why))?;
        Ok(Self {
            figure: Figure { fresh: fresh.parse()?, test, size: size.parse()? },
            round: round.parse()?,
            who: ValueEnum::from_str(who, false).map_err(|why| anyhow!(why))?,
            variant: variant.into(),
            time: time.parse()?,
            before: before.parse()?,
            after: after.parse()?,
        })
    }
}

/// One variant's turns at one figure, by round.
type Series<'a> = BTreeMap<u64, &'a Turn>;

/// The turns that began and ended in one placement.
pub struct Samples<'a>(BTreeMap<(Figure, Who), BTreeMap<&'a str, Series<'a>>>);

/// Transom against one rival, at one figure.
#[derive(Clone, Copy, Debug)]
pub struct Duel<'a> {
    pub figure: Figure,
    pub ours: Side<'a>,
    pub theirs: Side<'a>,
    /// Transom's speed over the rival's: the first quartile, the median and the third quartile.
    pub speed: [f64; 3],
    pub pairs: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Side<'a> {
    pub who: Who,
    pub variant: &'a str,
    /// The median.
    pub time: f64,
}

pub fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    let last = values.len() - 1;
    [1, 2, 3].map(|n| (values[last * n / 4] + values[(last * n).div_ceil(4)]) / 2.0)
}

impl<'a> Samples<'a> {
    /// `is_in` says whether a probe's time belongs to the placement.
    pub fn new(turns: &'a [Turn], is_in: impl Fn(f64) -> bool) -> Self {
        let mut samples = Self(BTreeMap::new());
        for turn in turns.iter().filter(|turn| is_in(turn.before) && is_in(turn.after)) {
            let variants = samples.0.entry((turn.figure, turn.who)).or_default();
            variants.entry(&turn.variant).or_default().insert(turn.round, turn);
        }
        samples
    }

    fn variants(&self, figure: Figure, who: Who) -> impl Iterator<Item = &Series<'a>> {
        self.0.get(&(figure, who)).into_iter().flat_map(BTreeMap::values)
    }

    /// Transom's best variant against the strongest variant of any of the rivals.
    pub fn duel(&self, figure: Figure, ours: Who, rivals: &[Who]) -> Option<Duel<'a>> {
        let by_speed = |a: &Duel, b: &Duel| a.speed[1].total_cmp(&b.speed[1]);
        let theirs = rivals.iter().flat_map(|&rival| self.variants(figure, rival));
        let best = |theirs| {
            self.variants(figure, ours).filter_map(|ours| pair(ours, theirs)).max_by(by_speed)
        };
        theirs.filter_map(best).min_by(by_speed)
    }
}

fn pair<'a>(ours: &Series<'a>, theirs: &Series<'a>) -> Option<Duel<'a>> {
    let agree = |[a, b]: &[&Turn; 2]| {
        let probes = [a.before, a.after, b.before, b.after];
        probes.iter().all(|one| probes.iter().all(|other| *one <= other * CLOSE))
    };
    let pairs = ours.iter().filter_map(|(round, &turn)| Some([turn, *theirs.get(round)?]));
    let pairs: Vec<_> = pairs.filter(agree).collect();
    let first = pairs.first().filter(|_| pairs.len() >= MIN_PAIRS)?;
    let [ours, theirs] = [0, 1].map(|side| {
        let time = quartiles(pairs.iter().map(|pair| pair[side].time))[1];
        Side { who: first[side].who, variant: &first[side].variant, time }
    });
    let speed = quartiles(pairs.iter().map(|[ours, theirs]| theirs.time / ours.time));
    Some(Duel { figure: first[0].figure, ours, theirs, speed, pairs: pairs.len() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::targets::Test;

    const FIGURE: Figure = Figure { fresh: false, test: Test::Latency, size: 8 };

    fn series(who: Who, variant: &str, rounds: &[(f64, f64, f64)]) -> Vec<Turn> {
        let turn = |(round, &(before, time, after))| {
            let variant = variant.into();
            Turn { figure: FIGURE, round, who, variant, time, before, after }
        };
        (0..).zip(rounds).map(turn).map(|turn| turn.to_string().parse().unwrap()).collect()
    }

    #[test]
    fn only_turns_of_one_round_and_one_placement_are_paired() {
        let (near, far) = ((80.0, 100.0, 80.0), (300.0, 400.0, 300.0));
        let mut turns = series(Who::Transom, "", &[near, near, near, near, far, near, near]);
        let theirs = [150.0, 160.0, 170.0].map(|time| (80.0, time, 80.0));
        let strays = [(80.0, 900.0, 300.0), (80.0, 1.0, 80.0), far, (120.0, 900.0, 120.0)];
        turns.extend(series(Who::Ucx, "", &[&theirs[..], &strays].concat()));
        let duel = |is_in: fn(f64) -> bool| {
            let samples = Samples::new(&turns, is_in);
            samples.duel(FIGURE, Who::Transom, &[Who::Ucx]).map(|it| (it.pairs, it.speed[1]))
        };
        assert_eq!(duel(|probe| probe <= 160.0), Some((3, 1.6)));
        assert_eq!(duel(|probe| probe > 160.0), None);
    }

    #[test]
    fn each_side_counts_with_its_best() {
        let field = [
            (Who::Transom, "", 100.0),
            (Who::Transom, "posted", 200.0),
            (Who::Ucx, "", 300.0),
            (Who::Mpi, "", 500.0),
            (Who::Mpi, "posted", 90.0),
        ];
        let turns =
            field.map(|(who, variant, time)| series(who, variant, &[(80.0, time, 80.0); 3]));
        let turns: Vec<_> = turns.into_iter().flatten().collect();
        let duel = Samples::new(&turns, |_| true).duel(FIGURE, Who::Transom, &[Who::Ucx, Who::Mpi]);
        let Duel { ours, theirs, speed, .. } = duel.unwrap();
        assert_eq!((ours.variant, theirs.who, theirs.variant), ("", Who::Mpi, "posted"));
        assert_eq!(speed, [0.9; 3]);
    }
}
