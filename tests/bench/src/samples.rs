//! Turns as lines of text, and the figures that they give.
//!
//! The machine's speed drifts, so a contender's time is taken relative to Transom's in the same
//! round, and only if the probes around both turns are from one placement. Its figure is the median
//! of those ratios, times Transom's median. Each counts with its best variant.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, bail};
use transom_bench::measure::{is_close, median};

/// Fewer pairs of turns give no figure.
const MIN_PAIRS: usize = 2;

/// Times are nanoseconds for each message.
pub struct Turn<'a> {
    pub question: &'a str,
    pub row: &'a str,
    pub column: &'a str,
    pub variant: &'a str,
    pub round: u64,
    pub time: f64,
    /// The floor's latency just before and after, or 0 among more than two cores.
    pub before: f64,
    pub after: f64,
}

impl fmt::Display for Turn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { question, row, column, variant, round, time, before, after } = self;
        write!(
            f,
            "{question}\t{row}\t{column}\t{variant}\t{round}\t{time:.2}\t{before:.1}\t{after:.1}"
        )
    }
}

impl<'a> Turn<'a> {
    pub fn parse(line: &'a str) -> Result<Self> {
        let fields: Vec<_> = line.split('\t').collect();
        let [question, row, column, variant, round, time, before, after] = fields[..] else {
            bail!("it does not have eight fields");
        };
        let (round, time, before, after) =
            (round.parse()?, time.parse()?, before.parse()?, after.parse()?);
        Ok(Self { question, row, column, variant, round, time, before, after })
    }
}

/// One variant's times, by round.
type Series = BTreeMap<u64, f64>;

/// The turns of one placement, by question, row and column, and then by variant.
pub struct Samples<'a>(BTreeMap<[&'a str; 3], BTreeMap<&'a str, Series>>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell<'a> {
    pub time: f64,
    pub variant: &'a str,
}

impl<'a> Samples<'a> {
    /// Keeps the turns beside which the floor took about this long.
    pub fn new(turns: &[Turn<'a>], floor: f64) -> Self {
        let mut samples = Self(BTreeMap::new());
        let is_in = |probe| probe == 0.0 || is_close(probe, floor);
        for turn in turns {
            let variants = samples.0.entry([turn.question, turn.row, turn.column]).or_default();
            let series = variants.entry(turn.variant).or_default();
            series.extend(
                (is_in(turn.before) && is_in(turn.after)).then_some((turn.round, turn.time)),
            );
        }
        samples
    }

    /// There is none while any variant has too few turns, since that one may be the best.
    pub fn cell(&self, question: &'a str, row: &'a str, column: &'a str) -> Option<Cell<'a>> {
        let ours = self.0.get(&[question, row, "Transom"])?.get("").filter(|it| !it.is_empty())?;
        let usual = median(ours.values().copied());
        let cell = |(&variant, series): (&&'a str, &Series)| {
            let ratios = series.iter().filter_map(|(round, time)| Some(time / ours.get(round)?));
            let ratios: Vec<_> = ratios.collect();
            (ratios.len() >= MIN_PAIRS).then(|| Cell { time: usual * median(ratios), variant })
        };
        let cells: Option<Vec<_>> =
            self.0.get(&[question, row, column])?.iter().map(cell).collect();
        cells?.into_iter().min_by(|a, b| a.time.total_cmp(&b.time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(column: &str, variant: &str, rounds: &[(f64, f64, f64)]) -> String {
        let line = |(round, &(before, time, after))| {
            format!(
                "{}\n",
                Turn { question: "q", row: "r", column, variant, round, time, before, after }
            )
        };
        (0..).zip(rounds).map(line).collect()
    }

    fn cell<'a>(text: &'a str, column: &'a str, floor: f64) -> Option<Cell<'a>> {
        let turns: Vec<_> = text.lines().map(|line| Turn::parse(line).unwrap()).collect();
        Samples::new(&turns, floor).cell("q", "r", column)
    }

    #[test]
    fn only_turns_of_one_round_and_one_placement_are_paired() {
        let (near, far) = ((80.0, 100.0, 80.0), (300.0, 400.0, 300.0));
        let theirs = [125.0, 150.0, 175.0].map(|time| (80.0, time, 80.0));
        let strays = [(80.0, 900.0, 300.0), (80.0, 900.0, 80.0), far, (120.0, 900.0, 120.0)];
        let text = text("Transom", "", &[near, near, near, near, far, near, near])
            + &text("UCX", "", &[&theirs[..], &strays].concat());
        assert_eq!(cell(&text, "UCX", 80.0).map(|cell| cell.time), Some(150.0));
        assert_eq!(cell(&text, "UCX", 300.0), None);
    }

    #[test]
    fn each_counts_with_its_best_variant() {
        let field = [
            ("Transom", "", 100.0),
            ("Transom", "posted", 200.0),
            ("UCX", "", 300.0),
            ("UCX", "posted", 50.0),
        ];
        let text =
            field.map(|(who, variant, time)| text(who, variant, &[(80.0, time, 80.0); 3])).concat();
        assert_eq!(cell(&text, "Transom", 80.0), Some(Cell { time: 100.0, variant: "" }));
        assert_eq!(cell(&text, "UCX", 80.0), Some(Cell { time: 50.0, variant: "posted" }));
        let text = text + &self::text("UCX", "two copies", &[(300.0, 10.0, 300.0); 3]);
        assert_eq!(cell(&text, "UCX", 80.0), None);
    }
}
