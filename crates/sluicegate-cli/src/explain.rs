//! `sluicegate explain`, which makes the call in this process and stops it before it is sent.

use crate::call::arguments_for;
use crate::offline::Offline;
use crate::outcome::{Failure, Outcome};
use crate::terminal;
use serde_json::{Map, Value, json};
use sluicegate::auth::BasicClaims;
use sluicegate::{CallRecord, Identity, Observation, Observed, Observer, Result, Server};
use sluicegate_client::RawJson;
use sluicegate_gateway::Gateway;
use sluicegate_test::Client;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sluicegate explain sluicegate.toml git_repoGet repo=site --role staff
  sluicegate explain sluicegate.toml wiki_edit --claim email=ada@example.com

With none of the caller's flags, the caller has not signed in. The sources are started, and nothing is \
called. The exit code is 0 only if the call would be allowed.")]
pub(crate) struct Options {
    /// The file that `sluicegate serve` is given
    file: PathBuf,
    /// A tool as callers see it, or SOURCE_OPERATION for an operation of an API
    tool: String,
    /// Its arguments, as for `sluicegate call`
    #[arg(value_name = "KEY=VALUE")]
    words: Vec<String>,
    #[command(flatten)]
    caller: Caller,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "The caller")]
struct Caller {
    /// Who they are
    #[arg(long)]
    subject: Option<String>,
    /// A role that they have
    #[arg(long, value_delimiter = ',')]
    role: Vec<String>,
    /// A group that they are in
    #[arg(long, value_delimiter = ',')]
    group: Vec<String>,
    /// A scope that they hold
    #[arg(long, value_delimiter = ',')]
    scope: Vec<String>,
    /// A permission that they hold
    #[arg(long, value_delimiter = ',')]
    permission: Vec<String>,
    /// Any other claim of theirs: text, or with := JSON
    #[arg(long, value_name = "NAME=VALUE")]
    claim: Vec<String>,
}

impl Caller {
    fn identity(&self) -> Result<Option<Identity>, Failure> {
        if *self == Self::default() {
            return Ok(None);
        }
        let claims = RawJson::from(arguments_for(&self.claim, None)?);
        let mut token: Map<String, Value> = claims.parse().map_err(sluicegate::Error::from)?;
        token.entry("email_verified").or_insert(true.into());
        token.entry("groups").or_insert(json!(self.group));
        Ok(Some(Identity::new(BasicClaims {
            subject: self.subject.clone().unwrap_or("someone".into()),
            roles: self.role.clone(),
            scopes: self.scope.clone(),
            permissions: self.permission.clone(),
            token: token.into(),
            ..BasicClaims::default()
        })))
    }
}

/// Keeps the record of the call, which holds what its audit line would say.
#[derive(Clone, Default)]
struct Recorder(Arc<OnceLock<CallRecord>>);

impl Observer for Recorder {
    fn begin(&self, request: &Observed<'_>) -> Observation {
        if request.method == "tools/call" {
            _ = self.0.set(request.record.clone());
        }
        let (span, upstream_headers) = (tracing::Span::none(), Default::default());
        Observation { span, upstream_headers, end: Box::new(|_, _| {}) }
    }
}

impl Options {
    pub(crate) async fn run(self) -> Outcome {
        let identity = self.caller.identity()?;
        let file = std::path::absolute(&self.file).map_err(sluicegate::Error::from)?;
        let Offline { config, mut host, sign_in } = Offline::open(&file).await?;
        let refusal = match (&sign_in, &identity) {
            (Some(_), None) => Some("every caller must sign in"),
            (Some(sign_in), Some(user)) if !sign_in.admits(user)? => {
                Some("admit does not let them sign in")
            }
            _ => None,
        };
        if let Some(text) = refusal {
            return Ok(report(
                &CallRecord::default(),
                &Answer { text: text.into(), is_error: true },
            ));
        }
        host.rules.dry_run = true;
        // The arguments are read by the schema in the list.
        host.tools = Some(sluicegate_openapi::Mode::Each);
        // Every source is waited for, as by the doctor.
        host.flags.doctor = true;
        let flags = host.flags.clone();
        let (gateway, server) = Gateway::start(config, host).await?;
        let outcome = self.explain(&gateway, flags.apply(server)?, identity).await;
        gateway.run(async { Ok(()) }).await?;
        outcome
    }

    async fn explain(
        &self,
        gateway: &Gateway,
        server: Server,
        identity: Option<Identity>,
    ) -> Outcome {
        let recorder = Recorder::default();
        let mut client = Client::in_process(server.observe(recorder.clone()));
        if let Some(identity) = identity {
            client = client.identity(identity);
        }
        // A source may list its tools only for a forwarded credential.
        for (variable, value) in std::env::vars_os() {
            let name = variable.to_str().and_then(|name| name.strip_prefix("SLUICEGATE_HEADER_"));
            if let Some((name, value)) = name.zip(value.to_str()) {
                client = client.header(&name.replace('_', "-"), value);
            }
        }
        let client = match client.connect().await {
            Err(error) if error.status() == Some(401) => {
                return Ok(report(&CallRecord::default(), &Answer::failure(&error)));
            }
            client => client.map_err(|error| Failure::Server { error, as_json: false })?,
        };

        let tools = client.list("tools/list", "tools").await.unwrap_or_default();
        let listed = tools.iter().find(|tool| tool["name"] == self.tool);
        let mut arguments = arguments_for(&self.words, listed.map(|tool| &tool["inputSchema"]))?;
        let mut tool = self.tool.clone();
        if let Some((runner, operation)) = gateway.tool_for_operation(&self.tool) {
            let inner = std::mem::take(&mut arguments);
            arguments.insert("name", json!(operation));
            arguments.insert("arguments", inner);
            tool = runner;
        }
        let said = match client.call_raw(&tool, arguments).await {
            Ok(result) => Answer::of(&result),
            Err(error) => Answer::failure(&error),
        };
        Ok(report(&recorder.0.get().cloned().unwrap_or_default(), &said))
    }
}

/// What the caller was told.
struct Answer {
    text: String,
    is_error: bool,
}

impl Answer {
    fn failure(error: &sluicegate_test::Error) -> Self {
        Self { text: error.message().to_owned(), is_error: true }
    }

    fn of(result: &RawJson) -> Self {
        let result: Value = result.parse().unwrap_or_default();
        let text = result["content"][0]["text"].as_str().unwrap_or_default().to_owned();
        Self { text, is_error: result["isError"] == true }
    }
}

fn report(record: &CallRecord, answer: &Answer) -> ExitCode {
    let decision = record.decision();
    // A dry run ends in an error that holds the arguments, once it has noted the approval.
    let is_allowed = record.approval().is_some() || !answer.is_error;
    terminal::print(if is_allowed { "allowed" } else { "refused" });
    let line = |label: &str, text: &str| terminal::print(&format!("  {label:10} {text}"));
    if let Some(source) = record.source() {
        line("source", &source);
    }
    match decision.filter(|decision| is_allowed || !decision.is_allowed) {
        Some(decision) if decision.reason.is_empty() => _ = line("because", "no rule limits it"),
        Some(decision) => _ = line("because", &decision.reason),
        None => _ = line("because", &answer.text),
    }
    if let Some(approval) = record.approval() {
        line("arguments", &answer.text);
        line("approval", approval);
    }
    if is_allowed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
