//! `sluicegate check`.

use crate::outcome::Outcome;
use crate::target::Target;
use crate::terminal::{self, Progress};
use serde_json::{Value, json};
use sluicegate_test::check::{self, Severity};
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "\
It calls no tool unless told to, and exits 1 if it finds a fault.

Examples:
  sluicegate check -- python server.py
  sluicegate check http://127.0.0.1:8017/mcp --call 'add={\"a\":2,\"b\":3}'")]
pub(crate) struct Options {
    /// The server's URL
    url: Option<String>,
    /// Also call this tool and check its result, as TOOL or TOOL=JSON
    #[arg(long, value_name = "TOOL", value_parser = call)]
    call: Vec<(String, Value)>,
    #[command(flatten)]
    target: Target,
}

fn call(text: &str) -> Result<(String, Value), sluicegate_wire::json::DecodeError> {
    let (tool, arguments) = text.split_once('=').unwrap_or((text, "{}"));
    Ok((tool.to_owned(), sluicegate_wire::json::from_slice(arguments.as_bytes())?))
}

impl Options {
    pub(crate) async fn run(self) -> Outcome {
        let server = self.target.probing_client(self.url.as_deref()).await?;
        let progress = Progress::start("Checking");
        let report =
            check::run(server, &self.call).await.map_err(|error| self.target.failure(error))?;
        drop(progress);
        if self.target.json {
            terminal::print_json(&json!(report));
        } else {
            let revisions: Vec<_> =
                report.revisions.iter().map(|revision| revision.as_str()).collect();
            terminal::print(&format!(
                "serves {}; lists {} tools in {} bytes",
                revisions.join(" and "),
                report.tools,
                report.tool_list_bytes
            ));
            for finding in &report.findings {
                terminal::print(&finding.to_string());
            }
            let faults = report
                .findings
                .iter()
                .filter(|finding| finding.severity == Severity::Fault)
                .count();
            terminal::print(&format!(
                "faults: {faults}, warnings: {}",
                report.findings.len() - faults
            ));
        }
        Ok(if report.has_fault() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
