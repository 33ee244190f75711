//! Finds what would break a server in real use. `sluicegate check` prints this module's report.

pub use crate::lint::{Finding, Rule, Severity};

use crate::client::Client;
use crate::connect::ClientBuilder;
use crate::endpoint::Endpoint;
use crate::error::{Error, ErrorKind, Result};
use crate::lint::integers;
use crate::process::Process;
use crate::tools::ToolList;
use serde::Serialize;
use serde_json::{Value, json};
use sluicegate::Revision;
use sluicegate_client::{Call, RawJson};
use sluicegate_egress::AddressClass;
use std::time::Duration;

/// How long a server that has already answered gets to answer a probe, or to exit.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// Names under `.invalid` never resolve. It is only ever sent as a header's value.
const STRANGER: &str = "stranger.invalid";

/// What checking a server found.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The revision that was agreed in each era that it serves.
    pub revisions: Vec<Revision>,
    /// How many tools it lists.
    pub tools: usize,
    /// The size of that list.
    pub tool_list_bytes: usize,
    /// The problems, faults first.
    pub findings: Vec<Finding>,
}

impl Report {
    /// Whether any finding is a fault.
    pub fn has_fault(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Fault)
    }

    fn add(&mut self, finding: Finding) {
        if self.findings.iter().all(|known| known.rule != finding.rule) {
            self.findings.push(finding);
        }
    }

    /// Notes what a spawned server wrote to stdout, and ends any session.
    async fn close(&mut self, client: Client) {
        if let Err(error) = client.close().await
            && error.kind() == ErrorKind::Malformed
        {
            self.add(Rule::StdoutPollution.found(error.message()));
        }
    }
}

/// Checks a server. It calls only the tools in `calls`, each with its arguments.
///
/// # Errors
/// If the server cannot be greeted in either era, or refuses the credential for a call.
pub async fn run(mut target: ClientBuilder, calls: &[(String, Value)]) -> Result<Report> {
    let (mut report, mut refusal) = (Report::default(), None);
    target.tolerates_stray = true;
    // The older era goes first: every server answers `initialize` at once, if only to refuse it.
    for revision in [Revision::V2025_11_25, Revision::LATEST] {
        let timeout = if report.revisions.is_empty() {
            target.timeout
        } else {
            target.timeout.min(PROBE_TIMEOUT * 3)
        };
        let client = match target.connect_as(Some(revision), timeout).await {
            Ok(client) => client,
            Err(error) => {
                refusal.get_or_insert((revision, error));
                continue;
            }
        };
        report.revisions.push(client.revision());
        check_tools(&client, calls, &mut report).await?;
        if let Some(process) = client.process() {
            check_stdio(&client, process, &mut report).await;
        }
        if let Some(endpoint) = client.endpoint() {
            check_http(&client, &endpoint, &mut report).await;
        }
        report.close(client).await;
    }
    match refusal {
        Some((_, error)) if report.revisions.is_empty() => return Err(error),
        Some((revision, error)) => report.add(
            Rule::OneEra.found(format!("a client of {revision} gets: {:.200}", error.message())),
        ),
        None => {}
    }
    report.findings.sort_by_key(|finding| finding.severity);
    Ok(report)
}

async fn check_tools(client: &Client, calls: &[(String, Value)], report: &mut Report) -> Result {
    if client.greeting()["capabilities"].get("tools").is_none() && calls.is_empty() {
        return Ok(());
    }
    let tools = match client.tools().await {
        Ok(tools) => tools,
        Err(error) => {
            report.add(Rule::BrokenList.found(error.message()));
            return Ok(());
        }
    };
    (report.tools, report.tool_list_bytes) = (tools.len(), tools.bytes());
    for finding in tools.findings() {
        report.add(finding);
    }
    // Each is called once only, in the first era served.
    if report.revisions.len() > 1 {
        return Ok(());
    }
    for (name, arguments) in calls {
        let checked = match client.call_raw(name, arguments).await {
            Err(error)
                if error.rejection().is_some() || matches!(error.status(), Some(401 | 403)) =>
            {
                return Err(error);
            }
            Err(error) => Err(error.message().to_owned()),
            Ok(result) => {
                if let Some(found) = result
                    .get("structuredContent")
                    .and_then(|content| integers::find_large(&content))
                {
                    report
                        .findings
                        .push(Rule::LargeInteger.found(format!("{name} gave {found:.200}")));
                }
                check_result(&tools, name, &result.parse().unwrap_or_default())
            }
        };
        if let Err(why) = checked {
            report.findings.push(Rule::BrokenCall.found(format!("{name}: {why:.300}")));
        }
    }
    Ok(())
}

fn check_result(tools: &ToolList, name: &str, result: &Value) -> Result<(), String> {
    if !result["content"].is_array() {
        return Err("the result has no content".into());
    }
    let schema = tools.named(name).and_then(|tool| tool.get("outputSchema"));
    let Some(validator) =
        schema.and_then(|schema| jsonschema::options().offline().build(schema).ok())
    else {
        return Ok(());
    };
    match result.get("structuredContent") {
        Some(content) => validator
            .validate(content)
            .map_err(|error| format!("its structured content does not fit: {error}")),
        None if result["isError"] == true => Ok(()),
        None => Err("it has an output schema but gave no structured content".into()),
    }
}

/// Text that is not JSON, and a request whose params are of the wrong type.
fn malformed() -> [(&'static str, String); 2] {
    let request =
        json!({ "jsonrpc": "2.0", "id": "malformed", "method": "tools/list", "params": 5 });
    [
        ("text that is not JSON", "this is not JSON".into()),
        ("a request whose params are a number", request.to_string()),
    ]
}

fn list_tools(client: &Client) -> Call<RawJson> {
    client.inner.request("tools/list", json!({})).timeout(PROBE_TIMEOUT)
}

/// Any answer at all, even an error, shows that the server lives.
async fn check_alive(client: &Client, after: &str, report: &mut Report) -> bool {
    let Err(error) = list_tools(client).await else { return true };
    let error = Error::from(error);
    let is_alive = error.kind() == ErrorKind::Rpc;
    if !is_alive {
        report.add(
            Rule::DiesOnMalformed
                .found(format!("after {after}, the next request failed: {}", error.message())),
        );
    }
    is_alive
}

async fn check_stdio(client: &Client, process: &Process, report: &mut Report) {
    for (what, message) in malformed() {
        process.send(&message);
        if !check_alive(client, what, report).await {
            return;
        }
    }
    if process.receive_within(PROBE_TIMEOUT, |reply| reply["id"] == "malformed").await.is_err() {
        report.add(
            Rule::SilentOnMalformed
                .found("a request whose params are a number got no answer under its id"),
        );
    }
    process.close_stdin();
    if process.exit_within(PROBE_TIMEOUT).await.is_err() {
        report.add(
            Rule::NoExitOnEof
                .found(format!("it was still running {PROBE_TIMEOUT:?} after its stdin closed")),
        );
    }
}

async fn check_http(client: &Client, endpoint: &Endpoint, report: &mut Report) {
    let endpoint = endpoint.clone().timeout(PROBE_TIMEOUT);
    // A deployed server's name is its balancer's business; rebinding threatens local ones.
    let is_local = AddressClass::is_this_machine(endpoint.url());
    let strangers = [
        (Rule::ForeignOrigin, "Origin", format!("https://{STRANGER}")),
        (Rule::ForeignHost, "Host", STRANGER.into()),
    ];
    for (rule, header, value) in
        strangers.into_iter().filter(|(rule, ..)| is_local || *rule == Rule::ForeignOrigin)
    {
        let is_served = match list_tools(client).header(header, &value).await {
            Ok(_) => true,
            // An error with no status of its own came with 200.
            Err(error) => error.rpc().is_some() && error.status().is_none(),
        };
        if is_served {
            report.add(rule.found(format!("a request with `{header}: {value}` was served")));
        }
    }
    for (what, message) in malformed() {
        let answered = async {
            let mut reply = endpoint.post(message).await?;
            if reply.status < 300 {
                reply.response().await?;
            }
            Ok::<_, Error>(())
        };
        let silence = answered.await.err();
        if !check_alive(client, what, report).await {
            return;
        }
        if let Some(error) = silence {
            report.add(
                Rule::SilentOnMalformed.found(format!("{what} got no answer: {}", error.message())),
            );
        }
    }
}
