//! A table and a plot for each question.

mod plot;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use transom_bench::figure::{Figure, Pattern};
use transom_bench::measure::{digits, median};

use crate::Args;
use crate::questions::{COLUMNS, Question, name};
use crate::samples::{Cell, Samples, Turn};

const PAGE: &str = "docs/performance.md";

/// A question's figures: for each row, a cell for each of [`COLUMNS`].
struct Table<'a> {
    question: &'a Question,
    cells: Vec<[Option<Cell<'a>>; COLUMNS.len()]>,
}

impl Table<'_> {
    /// Those that have a figure.
    fn columns(&self) -> impl Iterator<Item = usize> + Clone {
        (0..COLUMNS.len()).filter(|&column| self.cells.iter().any(|row| row[column].is_some()))
    }

    /// As Markdown that also lines up on a terminal. `ratios` adds Transom's figure over others'.
    fn text(&self, ratios: bool) -> String {
        let mut lines = vec![vec![self.question.heading.to_owned()]];
        lines[0].extend(self.columns().map(|column| COLUMNS[column].into()));
        lines[0]
            .extend(["/ floor", "/ best peer"].map(String::from).into_iter().filter(|_| ratios));
        for (row, cells) in self.question.rows.iter().zip(&self.cells) {
            let show =
                |cell: Option<Cell>| cell.map(|it| value(row.figure, it.time)).unwrap_or_default();
            let mut line = vec![row.label.clone()];
            line.extend(self.columns().map(|column| show(cells[column])));
            let [ours, peers @ .., floor] = cells;
            let peers = peers
                .iter()
                .zip(&COLUMNS[1..])
                .filter_map(|(cell, who)| Some((cell.as_ref()?, who)));
            let best = peers.min_by(|a, b| a.0.time.total_cmp(&b.0.time));
            let ratio = |theirs: &Cell, who: &str| {
                let ratio = ours.as_ref()?.time / theirs.time;
                let ratio = if is_time(row.figure) { ratio } else { 1.0 / ratio };
                Some(format!("{ratio:.2} {who}{}", theirs.variant))
            };
            let both = [
                floor.and_then(|it| ratio(&it, "")),
                best.and_then(|(it, who)| ratio(it, &format!("{who} "))),
            ];
            line.extend(both.map(Option::unwrap_or_default).into_iter().filter(|_| ratios));
            lines.push(line);
        }
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
        let widths: Vec<_> = (0..lines[0].len()).filter_map(width).collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        let line = |cells: &Vec<String>| {
            let cells = cells.iter().zip(&widths).map(|(cell, &width)| format!("| {cell:width$} "));
            cells.collect::<String>() + "|\n"
        };
        lines.iter().map(line).collect()
    }
}

/// Whether it is given as a time, and not as a speed.
fn is_time(figure: Figure) -> bool {
    matches!(figure.pattern, Pattern::PingPong | Pattern::Wake)
}

fn value(figure: Figure, time: f64) -> String {
    let (value, unit) = match is_time(figure) {
        false if figure.size <= 1 << 10 => (1e3 / time, "M/s"),
        false => (figure.size as f64 / time, "GB/s"),
        true if time >= 1e6 => (time / 1e6, "ms"),
        true if time >= 1e3 => (time / 1e3, "µs"),
        true => (time, "ns"),
    };
    format!("{} {unit}", digits(value))
}

/// Replaces what lies between a part's two marks.
fn replace(page: &mut String, part: &str, text: &str) -> Result<()> {
    let mark = format!("<!-- {part} -->\n");
    let start = page.find(&mark).with_context(|| format!("{PAGE} lacks {mark:?}"))? + mark.len();
    let len = page[start..].find("<!-- end -->").context("a part of the page has no end")?;
    page.replace_range(start..start + len, text);
    Ok(())
}

pub fn run(args: &Args, questions: &[Question], samples: &Path) -> Result<()> {
    let text = fs::read_to_string(samples).with_context(|| format!("cannot read {samples:?}"))?;
    let (machine, lines) = text.split_once('\n').context("there are no samples")?;
    let parse = |line| Turn::parse(line).with_context(|| format!("a bad sample: {line:?}"));
    let turns: Vec<_> = lines.lines().map(parse).collect::<Result<_>>()?;
    let probes = turns.iter().map(|turn| turn.before).filter(|&probe| probe != 0.0);
    let floor = args.floor.unwrap_or_else(|| median(probes));
    let names: Vec<_> = questions.iter().map(|question| name(question.topic)).collect();
    let samples = Samples::new(&turns, floor);

    let mut page = args.publish.then(|| fs::read_to_string(PAGE).context(PAGE)).transpose()?;
    println!("On {machine}.");
    for (question, name) in questions.iter().zip(&names) {
        let rows = question.rows.iter();
        let cells = rows.map(|row| COLUMNS.map(|it| samples.cell(name, &row.label, it))).collect();
        let table = Table { question, cells };
        println!("\n{name}\n{}", table.text(true).trim_end());
        for (row, cells) in question.rows.iter().zip(&table.cells) {
            let has = |column| {
                COLUMNS.iter().zip(cells).any(|(&it, cell)| it == column && cell.is_some())
            };
            if !row.field.iter().all(|who| has(who.column())) {
                println!("{} has too few turns in this placement: --add collects more.", row.label);
            }
        }
        if let Some(page) = page.as_mut().filter(|_| table.columns().count() != 0) {
            let plot = format!("performance/{name}.svg");
            fs::create_dir_all(Path::new(PAGE).with_extension(""))?;
            fs::write(Path::new(PAGE).with_file_name(&plot), plot::draw(&table)?)?;
            let text =
                format!("{}\n![Each one's speed over Transom's]({plot})\n", table.text(false));
            replace(page, name, &text)?;
        }
    }
    if let Some(mut page) = page {
        replace(&mut page, "machine", &format!("All figures are from {machine}.\n"))?;
        fs::write(PAGE, page)?;
    }
    Ok(())
}
