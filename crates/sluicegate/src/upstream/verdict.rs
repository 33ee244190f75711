//! Decides what an upstream's failure means for the MCP client.
//!
//! Only a refusal of the caller's credential becomes a status, because only that can be cured by
//! signing in again.

use super::origin::Origin;
use super::reply::Reply;
use crate::error::Error;
use crate::rejection::Rejection;
use crate::untrusted::{Source, Untrusted, truncate};

const SHOWN_CHARACTERS: usize = 2_000;

/// Whose credential the request carried.
#[derive(Clone, Copy)]
pub(super) enum Whose {
    Caller,
    /// The origin forwards one, and this caller sent none.
    AnonymousCaller,
    Server,
    Nobody,
}

pub(super) async fn of(mut reply: Reply, origin: &Origin, whose: Whose) -> Error {
    let (name, status) = (&origin.name, reply.status());
    // The body of a 5xx is often a stack trace, which is not for the model.
    let has_reason = status.is_client_error() && status != 401;
    let body = if has_reason {
        String::from_utf8_lossy(reply.peek().await).into_owned()
    } else {
        String::new()
    };
    match (status.as_u16(), whose) {
        (code @ (403 | 429), _) if code == 429 || is_rate_limit(&reply, &body) => {
            Error::new(format!(
                "{name} is limiting requests. {}",
                when_to_retry(&reply).unwrap_or("Wait before you try again.".into())
            ))
        }
        (401, Whose::Caller | Whose::AnonymousCaller) => Rejection::unauthorized(name).into(),
        (403, Whose::Caller) if !origin.forbidden_is_tool_error => {
            Rejection::forbidden(name).into()
        }
        (401 | 403, Whose::Server) => {
            let message = format!(
                "{name} refused this server's own credential ({status}). Signing in will not help; tell the operator."
            );
            Error::new(message).because("check the credential that is configured for it")
        }
        _ => {
            let retry = when_to_retry(&reply).map(|when| format!(" {when}")).unwrap_or_default();
            let (warning, body) = (reply.effect().warning(), quoted(reply.conceal(body)));
            Error::new(format!("{name} answered {status}.{warning}{retry}{body}"))
        }
    }
}

fn is_rate_limit(reply: &Reply, body: &str) -> bool {
    let body = body.to_ascii_lowercase();
    reply.header("retry-after").is_some()
        || ["x-ratelimit-remaining", "ratelimit-remaining"]
            .iter()
            .any(|name| reply.header(name) == Some("0"))
        || ["rate limit", "ratelimit", "rate_limit"].iter().any(|words| body.contains(words))
}

fn when_to_retry(reply: &Reply) -> Option<String> {
    let value = ["retry-after", "ratelimit-reset", "x-ratelimit-reset"]
        .iter()
        .find_map(|name| reply.header(name))?;
    let is_reset = reply.header("retry-after").is_none();
    if is_reset && !matches!(reply.status().as_u16(), 403 | 429) {
        return None;
    }
    let now = jiff::Timestamp::now().as_second();
    let seconds = match value.parse::<f64>() {
        // Some APIs give a Unix time where others give a wait.
        Ok(time) if time > 1e9 => time.ceil() as i64 - now,
        Ok(wait) => wait.ceil() as i64,
        Err(_) => {
            jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?.as_second() - now
        }
    };
    Some(format!("Try again in {} seconds.", seconds.max(1)))
}

fn quoted(body: String) -> String {
    match body.trim() {
        "" => String::new(),
        body => {
            format!("\n{}", Untrusted::new(Source::ApiResult, truncate(body, SHOWN_CHARACTERS)))
        }
    }
}
