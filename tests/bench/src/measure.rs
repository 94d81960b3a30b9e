//! The turns.
//!
//! A stage visits every row in each of several passes, so that it meets whatever placements the
//! host deals out, and opens all ports anew each time. In a round each contender has one turn, and
//! the floor's 8-byte latency is probed before and after it.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use transom_bench::figure::{Figure, Pattern};
use transom_bench::floor::Method;
use transom_bench::measure::{self, Samples, is_close};
use transom_bench::team::{self, Team};
use transom_bench::traffic::{Boxed, Part};
use transom_bench::wake;

use crate::contender::Opener;
use crate::options::{Args, Stage};
use crate::questions::{Question, Row, Who};
use crate::samples::Turn;

/// From this size on, a row has one visit: bringing its ports up to pace takes seconds.
const HUGE: usize = 64 << 20;
/// The fewest rounds of a row, in all its visits.
const MIN_ROUNDS: u32 = 3;
/// How many round trips give one figure for the tail.
const TAIL_TRIPS: usize = 10_000;
/// How long a visit waits for the placement that was asked for.
const SEEK: Duration = Duration::from_secs(1);

/// The floor's latency at this moment. Its ring has to come back into the caches first.
fn probe(floor: &mut Option<Boxed>) -> Result<f64> {
    let Some(floor) = floor else { return Ok(0.0) };
    (0..2).try_for_each(|_| floor.batch(&mut Samples::default()))?;
    let mut samples = Samples::default();
    floor.batch(&mut samples)?;
    Ok(samples.quantile(0.5))
}

/// Tries for the placement in which the floor takes `wanted`. A host moves a virtual CPU when
/// another wakes it, so two that only poll can stay where they are for minutes.
fn seek(team: &Team, floor: &mut Option<Boxed>, wanted: f64) -> Result<()> {
    let mut waking = wake::floor(&Part::new(team, Figure::new(Pattern::Wake, 8))?)?;
    let start = Instant::now();
    while team.agree(!is_close(probe(floor)?, wanted) && start.elapsed() < SEEK, || {}) {
        waking.batch(&mut Samples::default())?;
    }
    Ok(())
}

pub fn run(
    team: &Team,
    args: &Args,
    stage: Stage,
    questions: &[Question],
    samples: &Path,
) -> Result<()> {
    let small = || Method::TwoCopies.open(&Part::new(team, Figure::new(Pattern::PingPong, 8))?);
    // More than two cores have no single placement.
    let mut floor = (team.cpus.len() == 2).then(small).transpose()?;
    let mut file = File::options().append(true).open(samples)?;
    let (mut opener, mut order) =
        (Opener::new(args.spin, stage == Stage::Copies), fastrand::Rng::with_seed(0));
    // Rounds of different runs must not be paired.
    let mut round = u64::from(fastrand::u32(..)) << 32;
    let rows = stage.rows(questions);
    for (pass, (question, Row { label, figure, quantile, .. }, field)) in
        (0..args.rounds).flat_map(|pass| rows.iter().map(move |row| (pass, row)))
    {
        let visits = if figure.size >= HUGE { 1 } else { args.rounds };
        if pass >= visits {
            continue;
        }
        let (part, mut contenders) = (Part::new(team, *figure)?, Vec::new());
        let failed = |who: Who| format!("{} in {question}, {label}", who.column());
        for &who in field {
            for (variant, mut subject) in opener.open(who, &part).with_context(|| failed(who))? {
                measure::prove(team, &mut *subject).with_context(|| failed(who))?;
                contenders.push((who, variant, subject));
            }
        }
        if let Some(wanted) = args.floor.filter(|_| floor.is_some()) {
            seek(team, &mut floor, wanted)?;
        }
        let (start, mut lines) = (Instant::now(), String::new());
        let (time, least) = (Duration::from_millis(args.time), MIN_ROUNDS.div_ceil(visits));
        let enough = round + u64::from(least);
        while team.agree(round < enough || start.elapsed() < time, || {}) {
            // Nobody always follows the same one.
            order.shuffle(&mut contenders);
            let mut before = probe(&mut floor)?;
            for (who, variant, subject) in &mut contenders {
                let mut turn = || measure::turn(team, &mut **subject).with_context(|| failed(*who));
                let mut times = turn()?;
                while *quantile > 0.5 && team.agree(times.0.len() < TAIL_TRIPS, || {}) {
                    times.0.extend(turn()?.0);
                }
                let (time, after) = (times.quantile(*quantile), probe(&mut floor)?);
                let column = who.column();
                let turn =
                    Turn { question, row: label, column, variant, round, time, before, after };
                (lines, before) = (format!("{lines}{turn}\n"), after);
            }
            round += 1;
        }
        if team.leads() {
            file.write_all(lines.as_bytes())?;
        }
    }
    team.meet(team::doze);
    opener.close();
    Ok(())
}
