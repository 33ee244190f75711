//! How the commands that talk to a server end.

use crate::terminal;
use clap::error::ErrorKind as Usage;
use serde_json::json;
use sluicegate_test::{Error, ErrorKind};
use std::process::ExitCode;

pub(crate) enum Failure {
    Usage(String),
    Local(sluicegate::Error),
    Server { error: Error, as_json: bool },
}

pub(crate) type Outcome = Result<ExitCode, Failure>;

impl From<sluicegate::Error> for Failure {
    fn from(error: sluicegate::Error) -> Self {
        Self::Local(error)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Local(sluicegate::Error::new(format!("the server's answer cannot be read: {error}")))
    }
}

/// Ctrl-C drops the command, which ends any server that it started.
pub(crate) async fn conclude(
    command: impl Future<Output = Outcome>,
) -> sluicegate::Result<ExitCode> {
    let outcome = tokio::select! {
        outcome = command => outcome,
        _ = tokio::signal::ctrl_c() => Ok(ExitCode::from(130)),
    };
    let (error, as_json) = match outcome {
        Ok(code) => return Ok(code),
        Err(Failure::Local(error)) => return Err(error),
        Err(Failure::Usage(why)) => clap::Error::raw(Usage::InvalidValue, why + "\n").exit(),
        Err(Failure::Server { error, as_json }) => (error, as_json),
    };
    if as_json {
        terminal::print_json(&json!({ "error": {
            "kind": format!("{:?}", error.kind()).to_lowercase(),
            "message": error.message(),
            "code": error.code(),
            "data": error.rpc().and_then(|rpc| rpc.data.as_ref()),
            "status": error.status(),
            "outcomeUnknown": error.is_outcome_unknown(),
        } }));
    } else {
        terminal::note(&format!("error: {error}"));
        if error.message().contains("declares elicitation") {
            terminal::note("The tool asks a question. Give its answer with --answer.");
        }
        if let Some(challenge) =
            error.challenge().filter(|challenge| challenge.contains("resource_metadata"))
        {
            terminal::note(&format!(
                "Sign in with `sluicegate login URL`, and --scope for each scope named here: {challenge}"
            ));
        }
    }
    // On stdio, a gate's refusal has its status in the error's data.
    let in_data = error.rpc().and_then(|rpc| rpc.data.as_ref()?["httpStatus"].as_u64());
    let status = in_data.or(error.status().map(u64::from));
    let is_refusal = matches!(status, Some(401 | 403)) || error.rejection().is_some();
    Ok(ExitCode::from(match error.kind() {
        _ if is_refusal => 4,
        ErrorKind::Rpc => 1,
        _ => 3,
    }))
}
