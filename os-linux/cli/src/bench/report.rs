//! Prints figures, as a table or as JSON.

use std::io::{self, Write};

use anyhow::{Context, Result};

use super::measure::Outcome;
use super::pair::Cpus;
use super::{Figure, Test};
use crate::units::Size;

pub struct Row {
    pub figure: Figure,
    pub protocol: &'static str,
    /// How the floor moved the same messages.
    pub method: &'static str,
    pub outcome: Outcome,
}

impl Test {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Latency => "latency",
            Self::Rate => "rate",
            Self::Stream => "stream",
            Self::Match => "match",
            Self::Crowd => "crowd",
            Self::OneCore => "one-core",
            Self::Echo => "echo",
        }
    }
}

pub struct Report {
    json: bool,
}

impl Report {
    pub fn start(json: bool, Cpus([first, second]): Cpus) -> Result<Self> {
        if !json {
            let build = if cfg!(debug_assertions) { ", in a debug build" } else { "" };
            print(&format!("Between CPUs {first} and {second}{build}\n"))?;
            print(&columns([
                "test", "size", "protocol", "median", "p99", "floor", "unit", "/ floor",
            ]))?;
        }
        Ok(Self { json })
    }

    pub fn row(&self, row: &Row) -> Result<()> {
        let Row { figure: Figure { test, size }, protocol, method, outcome } = row;
        let convert = |ns: f64| match test {
            Test::Latency | Test::Match | Test::Crowd | Test::OneCore => (ns, "ns"),
            Test::Rate | Test::Echo => (1e3 / ns, "Mmsg/s"),
            Test::Stream => (*size as f64 / ns, "GB/s"),
        };
        let ((value, unit), (floor, _)) = (convert(outcome.time), convert(outcome.floor));
        let p99 = matches!(test, Test::Latency | Test::Crowd | Test::OneCore)
            .then(|| number(outcome.p99));
        let (test, ratio) = (test.name(), format!("{:.2}", value / floor));
        let (value, floor) = (number(value), number(floor));
        print(&if self.json {
            let p99 = p99
                .map(|p99| format!(r#","p99":{p99},"p999":{}"#, number(outcome.p999)))
                .unwrap_or_default();
            format!(
                r#"{{"test":"{test}","size":{size},"value":{value},"unit":"{unit}"{p99},"floor":{floor},"protocol":"{protocol}","floor_method":"{method}"}}"#
            )
        } else {
            let (size, p99) = (Size(*size).to_string(), p99.unwrap_or_default());
            columns([test, &size, protocol, &value, &p99, &floor, unit, &ratio])
        })
    }
}

fn columns([test, size, protocol, value, p99, floor, unit, ratio]: [&str; 8]) -> String {
    format!("{test:<8}{size:>9}  {protocol:<10}{value:>9} {p99:>9} {floor:>9}  {unit:<7}{ratio:>8}")
}

/// At least three significant digits, and no exponent.
fn number(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 12.0) as usize;
    format!("{value:.decimals$}")
}

fn print(line: &str) -> Result<()> {
    writeln!(io::stdout(), "{line}").context("cannot write to standard output")
}
