//! Each peer's speed over Transom's at every size, as SVG. A point above the line at 1 is a loss.

use std::fmt::{Error, Write};

use super::size;
use crate::samples::Samples;
use crate::targets::{MAX_SIZE, PEERS, Target, Who};

/// The size of a panel's frame, and the room for one panel with its labels.
const FRAME: (f64, f64) = (390.0, 220.0);
const CELL: (f64, f64) = (460.0, 290.0);
/// The axes, as powers of two.
const SIZES: (f64, f64) = (3.0, MAX_SIZE.ilog2() as f64);
const SPEEDS: (f64, f64) = (-4.0, 2.0);
/// For the peers and then the floor. They stay apart for colour-blind readers.
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#777777"];

fn x(size: f64) -> f64 {
    (size.log2() - SIZES.0) / (SIZES.1 - SIZES.0) * FRAME.0
}

fn y(speed: f64) -> f64 {
    (SPEEDS.1 - speed.log2().clamp(SPEEDS.0, SPEEDS.1)) / (SPEEDS.1 - SPEEDS.0) * FRAME.1
}

/// `None` if there is nothing to draw.
pub fn draw(
    samples: &Samples,
    sweeps: &[Target],
    placement: &str,
) -> Result<Option<String>, Error> {
    let rivals = || PEERS.chunks(1).chain([Who::Transom.equals()[1]]).zip(COLOURS);
    let (width, height) = (2.0 * CELL.0, 60.0 + sweeps.len().div_ceil(2) as f64 * CELL.1);
    let (mut svg, mut any) = (String::new(), false);
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">
<rect width="{width}" height="{height}" fill="white"/>
<text x="50" y="22" font-size="15">Speed over Transom's, in {placement} placement. Above 1, the other is faster.</text>"#
    )?;
    for (index, (rivals, colour)) in rivals().enumerate() {
        let (left, name) = (50 + 120 * index, rivals[0].title());
        writeln!(svg, r#"<path d="M{left} 42h20" stroke="{colour}" stroke-width="3"/>"#)?;
        writeln!(svg, r#"<text x="{}" y="46">{name}</text>"#, left + 26)?;
    }
    for (index, Target { title, figures, ours, .. }) in sweeps.iter().enumerate() {
        let (left, top) = (50.0 + (index % 2) as f64 * CELL.0, 90.0 + (index / 2) as f64 * CELL.1);
        writeln!(svg, r#"<g transform="translate({left} {top})">"#)?;
        axes(&mut svg, title)?;
        for (rivals, colour) in rivals() {
            let (mut line, mut bars) = (String::new(), String::new());
            for duel in figures.iter().filter_map(|&it| samples.duel(it, *ours, rivals)) {
                let (x, [low, median, high]) =
                    (x(duel.figure.size as f64), duel.speed.map(|speed| y(1.0 / speed)));
                write!(line, "{x:.0},{median:.0} ")?;
                write!(bars, "M{x:.0} {low:.0}V{high:.0}")?;
                any = true;
            }
            writeln!(svg, r#"<g fill="none" stroke="{colour}" stroke-linecap="round">"#)?;
            writeln!(
                svg,
                r#"<polyline points="{line}" stroke-width="1.8"/><path d="{bars}"/></g>"#
            )?;
        }
        svg += "</g>\n";
    }
    Ok(any.then(|| svg + "</svg>\n"))
}

fn axes(svg: &mut String, title: &str) -> Result<(), Error> {
    let (width, height) = FRAME;
    writeln!(svg, r#"<text y="-8" font-weight="bold">{title}</text>"#)?;
    for (speed, label) in (SPEEDS.0 as i32..).zip(["≤ 1/16", "1/8", "1/4", "1/2", "1", "2", "≥ 4"])
    {
        let (y, colour) = (y(2f64.powi(speed)), if speed == 0 { "black" } else { "#dddddd" });
        writeln!(svg, r#"<path d="M0 {y:.0}h{width}" stroke="{colour}"/>"#)?;
        writeln!(svg, r#"<text x="-6" y="{:.0}" text-anchor="end">{label}</text>"#, y + 4.0)?;
    }
    for bytes in [8, 128, 4 << 10, 64 << 10, 1 << 20, MAX_SIZE] {
        let (x, label) = (x(bytes as f64), size(bytes));
        writeln!(svg, r##"<path d="M{x:.0} 0v{height}" stroke="#dddddd"/>"##)?;
        writeln!(
            svg,
            r#"<text x="{x:.0}" y="{}" text-anchor="middle">{label}</text>"#,
            height + 18.0
        )?;
    }
    Ok(())
}
