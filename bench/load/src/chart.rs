//! The headline rows as a bar chart. It has no background, and its colours suit light and dark pages.

use crate::table::{Row, figure};

const WIDTH: usize = 720;
const HEADING_HEIGHT: usize = 40;
const GROUP_HEIGHT: usize = 62;
const BAR_STEP: usize = 16;
const BARS_LEFT: f64 = 160.0;
const LONGEST_BAR: f64 = 380.0;

const TEXT: &str = "#78818c";
const OURS: &str = "#2b83e8";
const THEIRS: &str = "#8c959f";

pub(crate) fn draw<'a>(rows: impl Iterator<Item = &'a Row<'a>>) -> String {
    let groups = Vec::from_iter(rows.enumerate().map(|(place, row)| group(place, row)));
    let (height, groups) = (HEADING_HEIGHT + groups.len() * GROUP_HEIGHT, groups.concat());
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="Helvetica, Arial, DejaVu Sans, sans-serif" font-size="12" fill="{TEXT}">
<title>Server CPU per call, for Sluicegate, rmcp and neva</title>
<text y="16"><tspan font-size="14" font-weight="bold">Server CPU per call, in µs.</tspan> Shorter is better. Each group has its own scale.</text>
<text x="{WIDTH}" y="16" text-anchor="end">Ratio</text>
{groups}</svg>
"#
    )
}

fn group(place: usize, row: &Row<'_>) -> String {
    let servers = [
        ("Sluicegate", OURS, Some(row.ours())),
        ("rmcp", THEIRS, row.peer("peer-rmcp")),
        ("neva", THEIRS, row.peer("peer-neva")),
    ];
    let slowest = servers.iter().filter_map(|&(_, _, cost)| cost).fold(0.0, f64::max);
    let bars = servers.iter().enumerate().filter_map(|(place, &(name, colour, cost))| {
        let (y, length) = (place * BAR_STEP, cost? / slowest * LONGEST_BAR);
        Some(format!(
            r#"<rect x="{BARS_LEFT}" y="{y}" width="{length:.1}" height="12" rx="2" fill="{colour}"/><text x="{:.1}" y="{}">{name} {}</text>
"#,
            BARS_LEFT + length + 6.0,
            y + 10,
            figure(cost?),
        ))
    });
    let (top, middle) = (HEADING_HEIGHT + place * GROUP_HEIGHT, BAR_STEP + 11);
    let (name, bars) = (&row.workload.name, String::from_iter(bars));
    let lead = row.ratio().map(|ratio| format!("{ratio:.1}x")).unwrap_or_default();
    format!(
        r#"<g transform="translate(0 {top})">
<text y="{middle}" font-size="13" font-weight="bold">{name}</text>
{bars}<text x="{WIDTH}" y="{middle}" text-anchor="end" font-size="16" font-weight="bold" fill="{OURS}">{lead}</text>
</g>
"#
    )
}
