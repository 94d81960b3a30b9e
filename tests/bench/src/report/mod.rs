//! A table and a plot for each question.

mod plot;
mod table;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use transom_bench::figure::name;
use transom_bench::measure::median;

use crate::options::Args;
use crate::questions::{COLUMNS, Question};
use crate::samples::{Samples, Turn};
use table::Table;

const PAGE: &str = "docs/performance.md";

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
