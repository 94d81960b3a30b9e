//! Each one's speed over Transom's in each row, as SVG. A point above the line at 1 is a loss.

use std::fmt::{Error, Write};

use super::table::Table;
use crate::questions::COLUMNS;

const WIDTH: f64 = 760.0;
const HEIGHT: f64 = 180.0;
/// The vertical axis, as powers of two.
const LOWEST: i32 = -4;
const LABELS: [&str; 7] = ["≤ 1/16", "1/8", "1/4", "1/2", "1", "2", "≥ 4"];
/// For each column. They stay apart for colour-blind readers.
const COLOURS: [&str; COLUMNS.len()] = [
    "black", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00", "#e69f00", "#777777",
];

fn y(power: f64) -> f64 {
    HEIGHT * (1.0 - ((power - f64::from(LOWEST)) / (LABELS.len() - 1) as f64).clamp(0.0, 1.0))
}

pub fn draw(table: &Table) -> Result<String, Error> {
    let (rows, mut svg) = (&table.question.rows, String::new());
    let x = |row: usize| WIDTH * (row as f64 + 0.5) / rows.len() as f64;
    let (width, height) = (WIDTH + 80.0, HEIGHT + 90.0);
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">
<rect width="{width}" height="{height}" fill="white"/><g transform="translate(60 60)">
<text y="-40" font-size="14">Speed over Transom's. Above 1, the other is faster.</text>"#
    )?;
    for (power, label) in (LOWEST..).zip(LABELS) {
        let (y, colour) = (y(power.into()), if power == 0 { COLOURS[0] } else { "#dddddd" });
        write!(svg, r#"<path d="M0 {y:.0}h{WIDTH}" stroke="{colour}"/>"#)?;
        writeln!(svg, r#"<text x="-6" y="{y:.0}" dy="4" text-anchor="end">{label}</text>"#)?;
    }
    for (index, row) in rows.iter().enumerate() {
        let (x, label) = (x(index), &row.label);
        writeln!(
            svg,
            r#"<text x="{x:.0}" y="{HEIGHT}" dy="20" text-anchor="middle">{label}</text>"#
        )?;
    }
    for (place, column) in table.columns().skip(1).enumerate() {
        let (left, name, colour) = (105 * place, COLUMNS[column], COLOURS[column]);
        write!(svg, r#"<g fill="{colour}"><circle cx="{left}" cy="-22" r="4"/>"#)?;
        write!(svg, r#"<text x="{left}" dx="9" y="-18" fill="black">{name}</text>"#)?;
        let mut line = String::new();
        for (index, cells) in table.cells.iter().enumerate() {
            let Some((ours, theirs)) = cells[0].zip(cells[column]) else { continue };
            let (x, y) = (x(index), y((ours.time / theirs.time).log2()));
            write!(svg, r#"<circle cx="{x:.0}" cy="{y:.0}" r="4"/>"#)?;
            write!(line, "{x:.0},{y:.0} ")?;
        }
        // Only sizes have something between them.
        if table.question.heading == "Size" {
            write!(svg, r#"<polyline points="{line}" fill="none" stroke="{colour}"/>"#)?;
        }
        svg += "</g>\n";
    }
    Ok(svg + "</g></svg>\n")
}
