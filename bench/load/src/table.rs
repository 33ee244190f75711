//! The results, as Markdown.

use crate::gateways;
use crate::workload::{Measure, Workload};
use std::fmt;

pub(crate) const HEADER: &str = "\
| Workload | Unit | Sluicegate | rmcp | neva | Ratio to the faster | Also |
|---|---|--:|--:|--:|--:|---|";

/// Rows with a smaller ratio are listed after the table.
const GOAL: f64 = 2.0;

pub(crate) struct Row<'a> {
    pub(crate) workload: &'a Workload,
    /// One for each of the workload's lines.
    pub(crate) figures: Vec<f64>,
}

impl Row<'_> {
    pub(crate) fn ours(&self) -> f64 {
        self.figures[0]
    }

    /// The figure of the peer whose command line holds this name.
    pub(crate) fn peer(&self, name: &str) -> Option<f64> {
        let place = self.workload.servers.iter().rposition(|line| line.contains(name))?;
        Some(self.figures[place])
    }

    /// How many times better we are than the best peer.
    pub(crate) fn ratio(&self) -> Option<f64> {
        let lead = |theirs: &f64| match self.workload.measure {
            Measure::Rate => self.ours() / theirs,
            _ => theirs / self.ours(),
        };
        self.figures[1..self.workload.servers.len()].iter().map(lead).reduce(f64::min)
    }
}

impl fmt::Display for Row<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = match self.workload.measure {
            Measure::Cpu => "µs of CPU",
            Measure::Rate => "calls/s",
            Measure::StartUp | Measure::Time => "ms",
            Measure::AddedLatency => "µs added",
            Measure::Memory => "MiB",
        };
        let cells = [Some(self.ours()), self.peer("peer-rmcp"), self.peer("peer-neva")];
        let cells = cells.map(|cell| cell.map(figure).unwrap_or_default()).join(" | ");
        let ratio = self.ratio().map(|ratio| format!("{ratio:.2}x")).unwrap_or_default();
        let others = [
            self.peer("fastmcp_peer").map(|value| ("FastMCP", value)),
            self.peer(gateways::PEER).map(|value| (gateways::PEER, value)),
            self.workload.reference.map(|(name, _)| name).zip(self.figures.last().copied()),
        ];
        let others =
            others.iter().flatten().map(|&(name, value)| format!("{name}: {}", figure(value)));
        let others = Vec::from_iter(others).join("; ");
        write!(out, "| {} | {unit} | {cells} | {ratio} | {others} |", self.workload.name)
    }
}

pub(crate) fn print_weakest(rows: &[Row<'_>]) {
    let ratios = rows.iter().filter_map(|row| Some((row.ratio()?, &row.workload.name)));
    let mut weakest = Vec::from_iter(ratios.filter(|&(ratio, _)| ratio < GOAL));
    weakest.sort_by(|one, other| one.0.total_cmp(&other.0));
    if !weakest.is_empty() {
        println!("\nUnder {GOAL}x, worst first:\n");
    }
    for (ratio, name) in weakest {
        println!("- {ratio:.2}x: {name}");
    }
}

pub(crate) fn figure(value: f64) -> String {
    let decimals = usize::from(value < 100.0);
    format!("{value:.decimals$}")
}
