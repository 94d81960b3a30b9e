//! A question's figures, and their text.

use transom_bench::figure::{Figure, Pattern};
use transom_bench::measure::digits;

use crate::questions::{COLUMNS, Question};
use crate::samples::Cell;

/// For each row, a cell for each of [`COLUMNS`].
pub struct Table<'a> {
    pub question: &'a Question,
    pub cells: Vec<[Option<Cell<'a>>; COLUMNS.len()]>,
}

impl Table<'_> {
    /// Those that have a figure.
    pub fn columns(&self) -> impl Iterator<Item = usize> + Clone {
        (0..COLUMNS.len()).filter(|&column| self.cells.iter().any(|row| row[column].is_some()))
    }

    /// As Markdown that also lines up on a terminal. `ratios` adds Transom's figure over others'.
    pub fn text(&self, ratios: bool) -> String {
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
