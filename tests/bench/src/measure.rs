//! The turns.
//!
//! A run visits every figure in each of several passes, so that it meets whatever placements the
//! host deals out. In a round each contender has one turn, and the floor's 8-byte latency is probed
//! before and after it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::ValueEnum;
use transom_linux::{Config, Waiting};

use crate::contender::floor::Floor;
use crate::contender::{Contender, Opener, Runner};
use crate::pair::Pair;
use crate::samples::Turn;
use crate::targets::{Choice, Figure, Group, TAGGED, Target, Test, Who};
use crate::traffic::Traffic;

/// A turn and a visit go on for this long, or for one batch and one round.
const TURN: Duration = Duration::from_micros(1500);
const VISIT: Duration = Duration::from_millis(40);
/// A figure that has a row to itself gets this many visits in each pass.
const ROW_VISITS: u32 = 5;
/// No cache holds messages of this size, so a turn need not warm any.
const COLD: usize = 32 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    #[arg(long, value_delimiter = ',')]
    peers: Vec<Who>,
    /// How often each figure is visited
    #[arg(long)]
    rounds: u32,
    /// Let Transom wait as it does by default, and not poll without end
    #[arg(long)]
    spin: bool,
    #[arg(long)]
    part: Part,
    #[arg(long)]
    fresh: bool,
    #[arg(long, value_parser = clap::value_parser!(u8).range(0..2))]
    side: u8,
    #[arg(long)]
    cpu: usize,
    /// An empty file, the same for both sides
    #[arg(long)]
    meeting: PathBuf,
    /// The folder with the peers' drivers
    #[arg(long)]
    drivers: PathBuf,
    #[arg(long)]
    samples: PathBuf,
}

/// What needs a pair of processes to itself.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// All that shares memory
    Usual,
    /// Once more, for peers whose environment keeps them from `process_vm_readv`
    Copies,
    /// The bridge, whose threads would disturb the others
    Udp,
}

/// Who runs in a figure, and for how many visits.
type Plan = BTreeMap<Figure, (BTreeSet<Who>, u32)>;

impl Args {
    fn plan(&self) -> Result<Plan> {
        let mut plan = Plan::new();
        for target in self.choice.targets()? {
            let Target { ours, rivals, .. } = target;
            let mut others: Vec<_> = [&[rivals][..], &ours.equals()].concat().concat();
            others.retain(|who| who.peer().is_none_or(|peer| self.peers.contains(&peer)));
            others.retain(|who| self.part != Part::Copies || TAGGED.contains(who));
            if others.is_empty() || (target.group == Group::Udp) != (self.part == Part::Udp) {
                continue;
            }
            let least = if self.part == Part::Copies { 4096 } else { 0 };
            for &figure in &target.figures {
                if figure.fresh == self.fresh && figure.size >= least {
                    let (runners, visits) = plan.entry(figure).or_default();
                    runners.extend(others.iter().chain([&ours]));
                    *visits = if target.figures.len() == 1 { ROW_VISITS } else { 1.max(*visits) };
                }
            }
        }
        Ok(plan)
    }
}

struct Bench {
    pair: &'static Pair,
    traffic: Traffic,
    probe: (Contender, Traffic),
}

impl Bench {
    /// The floor's latency at this moment.
    fn probe(&mut self) -> f64 {
        let (floor, traffic) = &mut self.probe;
        floor.runner.batch(traffic);
        traffic.sum_up()
    }

    /// The first turn at a figure also checks every byte.
    fn turn(&mut self, runner: &mut dyn Runner, first: bool) -> f64 {
        let Self { pair, traffic, .. } = self;
        if first {
            traffic.inbound.wipe();
        }
        if first || traffic.figure.size < COLD {
            runner.batch(traffic);
            pair.agree(true, || runner.progress());
            traffic.times.clear();
        }
        if first && runner.copies() {
            traffic.inbound.audit();
            pair.agree(true, || {});
        }
        let start = Instant::now();
        loop {
            runner.batch(traffic);
            if !pair.agree(start.elapsed() < TURN, || runner.progress()) {
                return traffic.sum_up();
            }
        }
    }
}

pub fn run(args: Args) -> Result<()> {
    let (plan, leads) = (args.plan()?, args.side == 0);
    if plan.is_empty() {
        return Ok(());
    }
    let pair = Pair::join(&args.meeting, leads, args.cpu)?;
    let config = if args.spin { Config::new() } else { Config::new().waiting(Waiting::BusyPoll) };
    let (mut opener, mut all) = (Opener::new(pair, config, &args.drivers), Vec::new());
    for who in plan.values().flat_map(|(runners, _)| runners).collect::<BTreeSet<_>>() {
        all.extend(opener.open(*who)?);
    }
    let small = Figure { fresh: false, test: Test::Latency, size: 8 };
    let probe =
        (Contender::waiting(Who::Floor, Floor::new(pair, None)), Traffic::new(small, leads));
    let mut bench = Bench { pair, traffic: Traffic::new(small, leads), probe };
    let mut samples = File::options().append(true).create(true).open(&args.samples)?;
    // Rounds of different runs must not be paired.
    let mut round = u64::from(std::process::id()) << 32;
    let mut order = fastrand::Rng::with_seed(0);

    for pass in 0..args.rounds {
        for (&figure, (runners, visits)) in &plan {
            let mut field: Vec<_> =
                all.iter_mut().filter(|it| runners.contains(&it.who) && it.runs(figure)).collect();
            bench.traffic.begin(figure);
            field.iter_mut().for_each(|it| it.runner.prepare(&mut bench.traffic));
            let (start, mut first, mut lines) = (Instant::now(), pass == 0, String::new());
            while pair.agree(lines.is_empty() || start.elapsed() < VISIT * *visits, || {}) {
                // Nobody always follows the same one.
                order.shuffle(&mut field);
                let mut before = bench.probe();
                for Contender { who, style, runner } in &mut field {
                    let (time, after) = (bench.turn(&mut **runner, first), bench.probe());
                    let copies = args.part == Part::Copies && TAGGED.contains(who);
                    let variant = [*style, if copies { "no kernel copy" } else { "" }];
                    let variant = variant.join(", ").trim_matches([',', ' ']).to_owned();
                    let turn = Turn { figure, round, who: *who, variant, time, before, after };
                    lines += &format!("{turn}\n");
                    before = after;
                }
                (round, first) = (round + 1, false);
            }
            if leads {
                samples.write_all(lines.as_bytes())?;
            }
        }
    }
    pair.agree(true, || {});
    drop(all);
    opener.close();
    Ok(())
}
