//! Decides what an upstream's failure means for the MCP client.
//!
//! Only a refusal of the caller's credential becomes a status, because only that can be cured by
//! signing in again.

use super::credential::Holder;
use super::origin::Origin;
use super::reply::Reply;
use crate::error::Error;
use crate::rejection::{RefusedCredential, Rejection};
use crate::untrusted::{Source, Untrusted, truncate};
use http::StatusCode;

const SHOWN_CHARACTERS: usize = 2_000;

/// The error for a reply that is not a success.
pub(super) async fn refusal(mut reply: Reply, origin: &Origin, holder: Holder) -> Error {
    let (name, status) = (&origin.name, reply.status());
    // The body of a 5xx is often a stack trace, which is not for the model.
    let has_reason = status.is_client_error() && status != StatusCode::UNAUTHORIZED;
    let body = if has_reason { reply.peek_text().await } else { String::new() };
    let retry = when_to_retry(&reply);
    if status == StatusCode::TOO_MANY_REQUESTS
        || (status == StatusCode::FORBIDDEN && is_rate_limit(&reply, &body))
    {
        let retry = retry.as_deref().unwrap_or("Wait before you try again.");
        return Error::new(format!("{name} is limiting requests. {retry}"));
    }
    let reason = quoted(reply.conceal(body));
    let holder = if reply.left_origin() { Holder::Nobody } else { holder };
    credential_refusal(origin, status, holder, &reason).unwrap_or_else(|| {
        let retry = retry.map(|when| format!(" {when}")).unwrap_or_default();
        Error::new(format!("{name} answered {status}.{retry}{reason}"))
    })
}

/// The error for a 401 or 403, if it is about a credential. `reason` is added to a 403's message.
pub(super) fn credential_refusal(
    origin: &Origin,
    status: StatusCode,
    holder: Holder,
    reason: &str,
) -> Option<Error> {
    let name = &origin.name;
    let rejection = Rejection::from_status(status, name)?;
    let credential = match (status, holder) {
        (StatusCode::UNAUTHORIZED, Holder::Server) => {
            let message = format!(
                "{name} refused this server's own credential ({status}). Signing in will not help; tell the operator."
            );
            return Some(
                Error::new(message).because("check the credential that is configured for it"),
            );
        }
        (StatusCode::UNAUTHORIZED, Holder::Stored) => {
            return Some(Error::new(format!(
                "{name} refused the credential that this server keeps for you ({status}). Signing in will not help; \
                 it must be replaced."
            )));
        }
        (_, Holder::Server) => {
            let message =
                format!("{name} does not allow this with this server's own credential ({status}).");
            return Some(Error::new(format!(
                "{message} Signing in will not help; only the operator can widen it.{reason}"
            )));
        }
        (StatusCode::FORBIDDEN, _) if origin.forbidden_is_tool_error => return None,
        (_, Holder::Forwarded(header)) | (StatusCode::UNAUTHORIZED, Holder::NotSent(header)) => {
            RefusedCredential::Header(header)
        }
        (_, Holder::SignedIn | Holder::Stored) => RefusedCredential::SignIn,
        (_, Holder::NotSent(_) | Holder::Nobody) => return None,
    };
    let message = format!("{rejection}{reason}");
    Some(rejection.with_message(message).with_credential(credential).into())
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
    let now = crate::time::unix_millis() / 1_000;
    let seconds = match value.parse::<f64>() {
        // Some APIs give a Unix time where others give a wait.
        Ok(time) if time > 1e9 => (time.ceil() as i64).saturating_sub(now),
        Ok(wait) => wait.ceil() as i64,
        Err(_) => {
            jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?.as_second() - now
        }
    };
    // Anything longer than a month was meant in some other unit.
    (seconds < 31 * 86_400).then(|| format!("Try again in {} seconds.", seconds.max(1)))
}

pub(super) fn quoted(body: String) -> String {
    match body.trim() {
        "" => String::new(),
        body => {
            format!("\n{}", Untrusted::new(Source::ApiResult, truncate(body, SHOWN_CHARACTERS)))
        }
    }
}
