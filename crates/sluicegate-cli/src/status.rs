//! `sluicegate status`.

use crate::outcome::Outcome;
use crate::target::Target;
use crate::terminal;
use serde_json::json;
use sluicegate_gateway::{SourceStatus, State, Status};
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sluicegate status
  sluicegate status https://mcp.example.com/mcp --json

The exit code is 1 if any source is starting or down.")]
pub(crate) struct Options {
    /// The gateway's URL [default: http://127.0.0.1:8017/mcp]
    url: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl Options {
    pub(crate) async fn run(self) -> Outcome {
        let default = (!self.target.has_command()).then_some("http://127.0.0.1:8017/mcp");
        let client = self.target.client(self.url.as_deref().or(default))?;
        let status: Status = self
            .target
            .with(client, async |client| {
                Ok(client.request(Status::METHOD, json!({})).read_only(true).parse().await?)
            })
            .await?;
        if self.target.json {
            terminal::print_json(&json!({ "sources": status.sources }));
        } else {
            terminal::print(&table(&status.sources));
        }
        let works = |source: &SourceStatus| matches!(source.state, State::Ready | State::OnDemand);
        Ok(if status.sources.iter().all(works) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn table(sources: &[SourceStatus]) -> String {
    let width =
        sources.iter().map(|source| source.name.chars().count()).fold("SOURCE".len(), usize::max);
    let mut text = format!(
        "{:width$}  STATE      REVISION    TOOLS  HIDDEN  CALLERS  FAILURES  LAST ERROR",
        "SOURCE"
    );
    for source in sources {
        let SourceStatus { name, tools, hidden, callers, failures, .. } = source;
        let (state, revision) = (source.state.as_str(), source.revision.as_deref().unwrap_or("-"));
        let error = source.last_error.as_deref().unwrap_or("-").replace('\n', " ");
        text += &format!(
            "\n{name:width$}  {state:9}  {revision:10}  {tools:5}  {hidden:6}  {callers:7}  {failures:8}  {error}"
        );
    }
    text
}
