//! The targets with their verdicts, a table of every size, and a plot, for each placement.

mod plot;

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::samples::{Duel, Samples, Side, Turn, quartiles};
use crate::targets::{Choice, Figure, Group, PEERS, Target, Test, Who};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    /// The floor's latency in nanoseconds up to which a placement counts as near
    #[arg(long, default_value = "160")]
    near: f64,
    #[arg(long)]
    samples: PathBuf,
    /// The folder for summary.md, sizes.md and the plots
    #[arg(long)]
    out: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let text = fs::read_to_string(&args.samples).context("cannot read the samples")?;
    let parse = |line: &str| line.parse().with_context(|| format!("a bad sample: {line:?}"));
    let turns: Vec<Turn> = text.lines().map(parse).collect::<Result<_>>()?;
    let (mut summary, mut sizes) = (String::new(), String::new());
    for (placement, near) in [("near", true), ("far", false)] {
        let (is_in, plot) =
            (|probe| (probe <= args.near) == near, format!("comparison-{placement}.svg"));
        let _ = fs::remove_file(args.out.join(&plot));
        let probes: Vec<_> = turns.iter().map(|it| it.before).filter(|&it| is_in(it)).collect();
        // A few slow probes are interruptions, and no placement.
        if probes.len() * 100 <= turns.len() {
            let (count, all) = (probes.len(), turns.len());
            writeln!(summary, "Only {count} of {all} turns ran in {placement} placement.\n")?;
            continue;
        }
        let (count, floor) = (probes.len(), quartiles(probes.into_iter())[1]);
        let heading = format!("In **{placement}** placement ({count} turns, floor {floor:.0} ns):");
        let (samples, mut targets) = (Samples::new(&turns, is_in), args.choice.targets()?);
        let sweeps: Vec<_> =
            targets.iter().filter(|it| it.group == Group::Sweep).cloned().collect();
        if !near {
            targets.dedup_by_key(|target| target.title);
            targets = targets.iter().flat_map(Target::when_far).collect();
        }
        writeln!(summary, "{heading}\n\n{}", verdicts(&samples, &targets)?)?;
        writeln!(sizes, "{heading}\n\n{}", every_size(&samples, &sweeps)?)?;
        if let Some(drawing) = plot::draw(&samples, &sweeps, placement)? {
            fs::write(args.out.join(&plot), drawing)?;
            writeln!(summary, "![Each peer's speed over Transom's, {placement}]({plot})\n")?;
        }
    }
    fs::write(args.out.join("sizes.md"), sizes)?;
    fs::write(args.out.join("summary.md"), &summary)?;
    print!("{summary}");
    Ok(())
}

/// A target with several sizes shows its worst, and its losses follow the table.
fn verdicts(samples: &Samples, targets: &[Target]) -> Result<String> {
    let mut table = String::from(
        "| Figure | Transom | Against | Ratio (quartiles) | Pairs | Must be | Verdict |\n\
         |---|---|---|---|---|---|---|\n",
    );
    let mut losses = String::new();
    for Target { title, figures, ours, rivals, speed, .. } in targets {
        let duels: Vec<_> =
            figures.iter().filter_map(|&it| samples.duel(it, *ours, rivals)).collect();
        let bound = if figures[0].test == Test::Stream { "≥" } else { "≤" };
        let demand = format!("{bound} {:.2}", ratio(figures[0], *speed));
        let Some(worst) = duels.iter().min_by(|a, b| a.speed[1].total_cmp(&b.speed[1])) else {
            writeln!(table, "| {title} | | | | | {demand} | not measured |")?;
            continue;
        };
        let lost: Vec<_> = duels.iter().filter(|duel| duel.speed[1] < *speed).collect();
        let (mut title, mut verdict) = (title.to_string(), String::from("met"));
        if !lost.is_empty() {
            verdict = "**missed**".into();
        }
        if figures.len() > 1 {
            let count = if lost.is_empty() { duels.len() } else { lost.len() };
            write!(verdict, " at {count} of {} sizes", figures.len())?;
            if duels.len() < figures.len() {
                write!(verdict, "; {} not measured", figures.len() - duels.len())?;
            }
            if !lost.is_empty() {
                let each = lost.iter().map(|Duel { figure, theirs, speed, .. }| {
                    let (size, who) = (size(figure.size), theirs.who.title());
                    format!("{size} {:.2} ({who})", ratio(*figure, speed[1]))
                });
                writeln!(
                    losses,
                    "- {title}, not {demand}: {}.",
                    each.collect::<Vec<_>>().join(", ")
                )?;
            }
            write!(title, ", worst at {}", size(worst.figure.size))?;
        }
        let Duel { figure, ours, theirs, speed, pairs } = *worst;
        let [one, median, other] = speed.map(|speed| ratio(figure, speed));
        let (low, high, rival) = (one.min(other), one.max(other), theirs.who.title());
        let (ours, theirs) = (cell(figure, ours), cell(figure, theirs));
        writeln!(
            table,
            "| {title} | {ours} | {rival} {theirs} | {median:.2} ({low:.2}–{high:.2}) | {pairs} | {demand} | {verdict} |"
        )?;
    }
    Ok(if losses.is_empty() { table } else { format!("{table}\n{losses}") })
}

/// Each contender's figure at each size, with Transom's ratio to it.
fn every_size(samples: &Samples, sweeps: &[Target]) -> Result<String> {
    let (mut text, floors) = (String::new(), Who::Transom.equals()[1]);
    let columns: Vec<_> = PEERS.chunks(1).chain([floors]).collect();
    for Target { title, figures, ours, .. } in sweeps {
        let names: Vec<_> = columns.iter().map(|rivals| rivals[0].title()).collect();
        writeln!(text, "| {title} | Transom | {} |", names.join(" | "))?;
        writeln!(text, "|---|---|{}", "---|".repeat(columns.len()))?;
        for &figure in figures {
            let duels: Vec<_> = columns.iter().map(|it| samples.duel(figure, *ours, it)).collect();
            let Some(surest) = duels.iter().flatten().max_by_key(|it| it.pairs) else { continue };
            write!(text, "| {} | {} |", size(figure.size), cell(figure, surest.ours))?;
            for duel in &duels {
                if let Some(Duel { theirs, speed, .. }) = *duel {
                    write!(text, " {}: {:.2}", cell(figure, theirs), ratio(figure, speed[1]))?;
                }
                text += " |";
            }
            text += "\n";
        }
        text += "\n";
    }
    Ok(text)
}

/// Transom's figure over the other's: times for a latency, and speeds for a stream.
fn ratio(figure: Figure, speed: f64) -> f64 {
    if figure.test == Test::Stream { speed } else { 1.0 / speed }
}

fn cell(figure: Figure, Side { variant, time, .. }: Side) -> String {
    let (value, unit) = match figure.test {
        Test::Stream if figure.size <= 64 => (1e3 / time, "M/s"),
        Test::Stream => (figure.size as f64 / time, "GB/s"),
        _ if time >= 1e6 => (time / 1e6, "ms"),
        _ if time >= 1e3 => (time / 1e3, "µs"),
        _ => (time, "ns"),
    };
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 9.0) as usize;
    let variant = if variant.is_empty() { String::new() } else { format!(" ({variant})") };
    format!("{value:.decimals$} {unit}{variant}")
}

fn size(bytes: usize) -> String {
    let step = bytes.ilog2() as usize / 10;
    format!("{} {}", bytes >> (10 * step), ["B", "KiB", "MiB"][step])
}
