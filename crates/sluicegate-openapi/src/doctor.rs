//! Tries an API's base URL and credentials, with a few reads that take no arguments.

use crate::credentials::{Placed, is_safe_for_credentials};
use crate::media::essence;
use crate::operation::{Need, Operation};
use http::{Method, StatusCode};
use sluicegate::egress::{Client, ClientBuilder, Url};
use sluicegate::{Result, Secret};
use std::fmt;

const MAX_PROBES: usize = 6;
/// Paths that are likely to need a credential, and to cost little.
const ABOUT_THE_CALLER: &[&str] = &["me", "user", "whoami", "account", "self", "myself", "profile"];

/// A GET that the server offers, and that needs no argument.
pub(crate) struct Probe {
    path: String,
    headers: Vec<(&'static str, String)>,
    gives_json: bool,
}

impl Probe {
    pub(crate) fn choose(operations: &[Operation]) -> Vec<Self> {
        let is_probe = |operation: &&Operation| {
            let words = operation.path.to_ascii_lowercase();
            operation.method == Method::GET
                && !operation.writes
                && operation.parameters.iter().all(|parameter| parameter.need != Need::Always)
                // Such a GET may well change something, though the operator has not said so.
                && !["logout", "signout", "revoke", "delete", "reset", "restart", "shutdown"].iter().any(|word| words.contains(word))
        };
        let mut chosen: Vec<_> = operations.iter().filter(is_probe).collect();
        chosen.sort_by_key(|operation| {
            let last = operation.path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            (!ABOUT_THE_CALLER.contains(&last), operation.reply.is_null(), operation.path.len())
        });
        let probe = |operation: &Operation| Self {
            path: operation.path.clone(),
            headers: operation.headers.clone(),
            gives_json: !operation.reply.is_null(),
        };
        chosen.into_iter().take(MAX_PROBES).map(probe).collect()
    }
}

/// Checks an API's settings against the API itself.
pub struct Doctor {
    pub(crate) egress: ClientBuilder,
    pub(crate) base_url: String,
    pub(crate) allows_plain_http: bool,
    pub(crate) credentials: Vec<Placed>,
    pub(crate) probes: Vec<Probe>,
}

/// What the doctor found out about one setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// The API showed it to be right.
    Passed(String),
    /// The API showed it to be wrong.
    Failed(String),
    /// Nothing could show either.
    Untested(String),
}

/// How the API answered one probe.
struct Answer<'a> {
    probe: &'a Probe,
    status: StatusCode,
    /// Whether it is a web page where the description promises JSON, as a login or a fallback is.
    is_stray_page: bool,
}

impl Doctor {
    /// Sends the probes, and returns a finding for "base URL" and, if there is one, for "credential".
    pub async fn examine(&self) -> Result<Vec<(&'static str, Finding)>> {
        let client = self.egress.clone().allow_origin(&self.base_url).build()?;
        let mut secrets = Vec::new();
        if is_safe_for_credentials(&Url::parse(&self.base_url)?, self.allows_plain_http) {
            for credential in &self.credentials {
                if let Some(secret) = credential.supply.secret()? {
                    secrets.push((credential, secret));
                }
            }
        }
        let mut answers = Vec::new();
        for probe in &self.probes {
            match self.send(&client, probe, &secrets).await {
                Ok(answer) => answers.push(answer),
                Err(error) => {
                    return Ok(vec![(
                        "base URL",
                        Finding::Failed(format!("GET {}: {error}", probe.path)),
                    )]);
                }
            }
        }
        let mut findings = vec![("base URL", judge_base_url(&answers))];
        if secrets.len() < self.credentials.len() {
            let why =
                "it is each caller's own. To try a forwarded one, set SLUICEGATE_HEADER_<NAME>";
            findings.push(("credential", Finding::Untested(why.into())));
        } else if !secrets.is_empty() {
            findings.push(("credential", self.judge_credential(&client, &answers).await?));
        }
        Ok(findings)
    }

    async fn send<'a>(
        &self,
        client: &Client,
        probe: &'a Probe,
        secrets: &[(&Placed, Secret)],
    ) -> Result<Answer<'a>> {
        let url = format!("{}{}", self.base_url.trim_end_matches('/'), probe.path);
        let mut request = client.get(&url).header("accept", "application/json, */*;q=0.8");
        for (name, value) in &probe.headers {
            request = request.header(*name, value);
        }
        for (credential, secret) in secrets {
            request = credential.authorize(request, secret);
        }
        let response = request.send().await?;
        let is_page = essence(response.header("content-type").unwrap_or_default()) == "text/html";
        let status = response.status();
        Ok(Answer {
            probe,
            status,
            is_stray_page: status.is_success() && is_page && probe.gives_json,
        })
    }

    /// A success proves a credential only if the same read fails without it.
    async fn judge_credential(&self, client: &Client, answers: &[Answer<'_>]) -> Result<Finding> {
        for answer in answers.iter().filter(|answer| answer.is_success()) {
            let without = self.send(client, answer.probe, &[]).await?;
            if matches!(without.status.as_u16(), 401 | 403) {
                return Ok(Finding::Passed(format!(
                    "{answer} with it, and {} without",
                    without.status
                )));
            }
        }
        Ok(
            match (
                answers.iter().find(|answer| answer.status == StatusCode::UNAUTHORIZED),
                answers.first(),
            ) {
                (Some(refusal), _) => {
                    Finding::Failed(format!("{refusal}, and no read succeeds because of it"))
                }
                (None, Some(first)) => Finding::Untested(format!(
                    "no read shows that it is accepted or refused; {first}"
                )),
                (None, None) => Finding::Untested(NO_PROBES.into()),
            },
        )
    }
}

const NO_PROBES: &str = "every read that is served needs an argument";

fn judge_base_url(answers: &[Answer<'_>]) -> Finding {
    let is_missing =
        |answer: &&Answer<'_>| answer.status == StatusCode::NOT_FOUND || answer.is_stray_page;
    if let Some(answer) = answers.iter().find(|answer| answer.is_success()) {
        return Finding::Passed(answer.to_string());
    }
    match (answers.iter().find(|answer| !is_missing(answer)), answers.first()) {
        (Some(other), _) => Finding::Untested(format!("no read succeeds; {other}")),
        (None, Some(first)) => {
            Finding::Failed(format!("none of the {} reads tried is there; {first}", answers.len()))
        }
        (None, None) => Finding::Untested(NO_PROBES.into()),
    }
}

impl Answer<'_> {
    fn is_success(&self) -> bool {
        self.status.is_success() && !self.is_stray_page
    }
}

impl fmt::Display for Answer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let page = if self.is_stray_page { " with a web page" } else { "" };
        write!(f, "GET {:.200} answers {}{page}", self.probe.path, self.status)
    }
}
