//! Two runs side by side, as dots on a logarithmic axis.

use std::fmt::Write;

use anyhow::{Result, ensure};

use crate::report::{Report, rounded};

/// A figure's name, what it is, and its unit.
const ROWS: [(&str, &str, &str); 9] = [
    ("turns.cpu", "CPU for a turn", "ms"),
    (
        "tool-turns.cpu",
        "CPU for a turn with five tool calls",
        "ms",
    ),
    ("latency.first-delta.p50", "Send to first delta, p50", "ms"),
    ("abort.model-closed.p50", "Abort, p50", "ms"),
    ("history.page.p50", "History page, p50", "ms"),
    ("streams.added.p99", "Delay added to streams, p99", "ms"),
    ("start.ready.p50", "Start to ready", "ms"),
    ("start.idle-rss", "Idle memory", "MB"),
    ("idle.memory", "Memory for a connection", "kB"),
];
const OURS: &str = "#0b6bcb";
const THEIRS: &str = "#b4530a";
const WIDTH: usize = 800;
const AXIS_LEFT: f64 = 270.0;
const AXIS_WIDTH: f64 = 450.0;
const TOP: usize = 44;
const ROW_HEIGHT: usize = 34;

pub fn draw(ours: &Report, theirs: &Report) -> Result<String> {
    let rows = ROWS.iter().filter_map(|&(name, label, unit)| {
        let value = |run: &Report| Some(run.figure(name)?.value).filter(|&value| value > 0.0);
        Some((label, unit, [value(ours)?, value(theirs)?]))
    });
    let rows: Vec<_> = rows.collect();
    ensure!(!rows.is_empty(), "the two runs share no figure to draw");
    let powers = || rows.iter().flat_map(|row| row.2).map(f64::log10);
    let lowest = powers().fold(f64::MAX, f64::min).floor();
    let highest = powers().fold(lowest + 1.0, f64::max).ceil();
    let x = |value: f64| AXIS_LEFT + AXIS_WIDTH * (value.log10() - lowest) / (highest - lowest);
    let bottom = TOP + ROW_HEIGHT * rows.len();
    let (height, labels) = (bottom + 30, bottom + 18);

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#222">
<title>Claw Gateway and OpenClaw, on a logarithmic scale</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="24">Less is better; log scale</text>
<text x="{AXIS_LEFT}" y="24" fill="{OURS}">● Claw Gateway</text>
<text x="400" y="24" fill="{THEIRS}">● OpenClaw</text>
"##
    );
    for power in lowest as i32..=highest as i32 {
        let value = 10_f64.powi(power);
        let (x, decimals) = (x(value), (-power).max(0) as usize);
        writeln!(
            svg,
            r##"<path d="M{x:.1} {TOP}V{bottom}" stroke="#e4e4e4"/>"##
        )?;
        writeln!(
            svg,
            r#"<text x="{x:.1}" y="{labels}" text-anchor="middle">{value:.decimals$}</text>"#
        )?;
    }
    for (index, &(label, unit, [our, their])) in rows.iter().enumerate() {
        let y = TOP + ROW_HEIGHT * index + ROW_HEIGHT / 2;
        writeln!(svg, r#"<text x="12" y="{y}" dy="4">{label}</text>"#)?;
        writeln!(
            svg,
            r##"<path d="M{:.1} {y}H{:.1}" stroke="#999"/>"##,
            x(our),
            x(their)
        )?;
        for (value, colour, is_left) in [(our, OURS, our <= their), (their, THEIRS, our > their)] {
            let (anchor, dx) = if is_left { ("end", -9) } else { ("start", 9) };
            let (x, shown) = (x(value), rounded(value));
            writeln!(
                svg,
                r#"<circle cx="{x:.1}" cy="{y}" r="5" fill="{colour}"/>"#
            )?;
            writeln!(
                svg,
                r#"<text x="{x:.1}" y="{y}" dx="{dx}" dy="4" text-anchor="{anchor}" fill="{colour}">{shown} {unit}</text>"#
            )?;
        }
    }
    Ok(svg + "</svg>\n")
}
