//! Prints figures, as a table or as JSON.

use std::io::{self, Write};

use anyhow::{Context, Result};
use transom_bench::figure::{Figure, name};
use transom_bench::measure::{Outcome, digits};

use super::plan::{Case, Test};
use crate::blocking::Blocking;
use crate::units::Size;

#[derive(Clone)]
pub struct Row {
    /// The calls, and the situation.
    pub case: String,
    pub protocol: String,
    /// How the floor moved the same messages.
    pub method: &'static str,
    pub outcome: Outcome,
    pub floor: f64,
}

pub fn heading(cpus: &[usize]) -> Result<()> {
    let build = if cfg!(debug_assertions) { ", in a debug build" } else { "" };
    print(&match cpus {
        [first, second] => format!("Between CPUs {first} and {second}{build}\n"),
        _ => format!("Among {} CPUs{build}\n", cpus.len()),
    })?;
    let names =
        ["test", "size", "protocol", "median", "p99", "floor", "unit", "/ floor", "p99.9", "case"];
    print(&columns(names))
}

pub fn row(
    &Case { test, figure: Figure { size, fresh, .. }, .. }: &Case,
    row: &Row,
    json: bool,
) -> Result<()> {
    let Row { case, protocol, method, outcome, floor } = row;
    let convert = |ns: f64| match test {
        Test::Rate
        | Test::Echo
        | Test::Server
        | Test::Listener
        | Test::ManyToOne
        | Test::AllToAll => (1e3 / ns, "Mmsg/s"),
        Test::Stream | Test::Choice | Test::ShareStream => (size as f64 / ns, "GB/s"),
        _ => (ns, "ns"),
    };
    let ((value, unit), (floor, _)) = (convert(outcome.time), convert(*floor));
    let tail = matches!(test, Test::Latency | Test::Crowd | Test::OneCore | Test::Wake)
        .then(|| [outcome.p99, outcome.p999].map(digits));
    let (test, ratio) = (name(test), format!("{:.2}", value / floor));
    let (value, floor) = (digits(value), digits(floor));
    print(&if json {
        let tail =
            tail.map(|[p99, p999]| format!(r#","p99":{p99},"p999":{p999}"#)).unwrap_or_default();
        format!(
            r#"{{"test":"{test}","size":{size},"value":{value},"unit":"{unit}"{tail},"floor":{floor},"protocol":"{protocol}","floor_method":"{method}","case":"{case}","fresh":{fresh}}}"#
        )
    } else {
        let (size, [p99, p999]) = (Size(size).to_string(), tail.unwrap_or_default());
        let case = if fresh { &format!("{case}, fresh") } else { case };
        columns([&test, &size, protocol, &value, &p99, &floor, unit, &ratio, &p999, case])
    })
}

fn columns(
    [test, size, protocol, value, p99, floor, unit, ratio, p999, case]: [&str; 10],
) -> String {
    format!(
        "{test:<12}{size:>7}  {protocol:<10}{value:>9} {p99:>9} {floor:>9}  {unit:<7}{ratio:>8} {p999:>9}  {case}"
    )
}

fn print(line: &str) -> Result<()> {
    let line = format!("{line}\n");
    Blocking(io::stdout()).write_all(line.as_bytes()).context("cannot write to standard output")
}
