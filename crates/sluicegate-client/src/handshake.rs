//! Opens a connection, and finds out which era the server speaks.

use crate::attempt::Attempt;
use crate::connection::Connection;
use crate::error::{Error, ErrorKind, Result};
use crate::options::Options;
use crate::request::Request;
use crate::server::ServerInfo;
use crate::transport::{FOREIGN_ENDPOINT, Target};
use serde_json::{Value, json};
use sluicegate_wire::{RawObject, Revision, codes};
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::DropGuard;

/// How long an older server on stdio, which may ignore the probe, delays a connection.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection that ends if its handshake fails or is dropped.
struct Opening {
    connection: Arc<Connection>,
    guard: DropGuard,
}

impl Opening {
    async fn new(target: &Target, options: &Arc<Options>) -> Result<Self> {
        let connection = Connection::open(target, options).await?;
        Ok(Self { guard: connection.stop.clone().drop_guard(), connection })
    }

    fn finish(self) -> Arc<Connection> {
        self.guard.disarm();
        self.connection
    }
}

/// `known` is what the same server said on an earlier connection.
pub(crate) async fn connect(
    target: &Target,
    options: &Arc<Options>,
    known: Option<&ServerInfo>,
) -> Result<Arc<Connection>> {
    let opening = Opening::new(target, options).await?;
    let connection = &opening.connection;
    if let Some(server) = known.filter(|server| server.revision().is_stateless()) {
        agree(connection, server.clone());
        return Ok(opening.finish());
    }
    let revision = known.map(ServerInfo::revision).or(options.revision);
    let is_pipe = connection.transport.http().is_none();
    let mut probe_failure = None;
    if revision.map_or(!matches!(target, Target::Sse(_)), Revision::is_stateless) {
        let may_be_ignored = is_pipe && revision.is_none();
        let timeout =
            if may_be_ignored { PROBE_TIMEOUT.min(options.timeout) } else { options.timeout };
        match discover(connection, timeout).await {
            Ok(()) => return Ok(opening.finish()),
            Err(error) if revision.is_none() && may_be_older(&error, is_pipe) => {
                probe_failure = Some(error.kind())
            }
            Err(error) => return Err(error),
        }
    }

    let revision = revision.unwrap_or(Revision::V2025_11_25);
    let Err(error) = initialize(connection, revision).await else { return Ok(opening.finish()) };
    let next_target = match (error.kind(), target) {
        // The server was only slow to start, and has no `initialize`.
        (ErrorKind::Rpc, _) if probe_failure == Some(ErrorKind::Timeout) => {
            discover(connection, options.timeout).await.map_err(|_| error)?;
            return Ok(opening.finish());
        }
        // Some released servers exit or hang on the probe.
        (ErrorKind::Closed | ErrorKind::Timeout, _) if is_pipe && probe_failure.is_some() => target,
        (_, Target::Http(http))
            if matches!(error.status(), Some(400 | 404 | 405)) && !is_stateless_error(&error) =>
        {
            &Target::Sse(http.clone())
        }
        _ => return Err(error),
    };
    _ = connection.close().await;
    let opening = match Opening::new(next_target, options).await {
        Ok(opening) => opening,
        Err(refusal) if refusal.kind() == ErrorKind::SignIn || refusal.status() == Some(401) => {
            return Err(refusal);
        }
        // It does answer with a stream, so what is wrong with that is the better reason.
        Err(refusal) if refusal.message() == FOREIGN_ENDPOINT => return Err(refusal),
        Err(_) => return Err(error),
    };
    initialize(&opening.connection, revision).await?;
    Ok(opening.finish())
}

/// A refused credential, a limit or an outage says nothing about the era.
fn may_be_older(error: &Error, is_pipe: bool) -> bool {
    match (error.kind(), error.status()) {
        (_, Some(401 | 403 | 407 | 408 | 429 | 500..)) => false,
        (ErrorKind::Rpc, _) if error.code() == Some(codes::UNSUPPORTED_REVISION) => Revision::ALL
            .iter()
            .any(|revision| !revision.is_stateless() && offers(error, *revision)),
        (ErrorKind::Rpc, _) => !is_stateless_error(error),
        (ErrorKind::Http | ErrorKind::Malformed | ErrorKind::Closed, _) => true,
        (ErrorKind::Timeout, _) => is_pipe,
        _ => false,
    }
}

fn is_stateless_error(error: &Error) -> bool {
    matches!(
        error.code(),
        Some(codes::HEADER_MISMATCH | codes::MISSING_CAPABILITY | codes::UNSUPPORTED_REVISION)
    )
}

/// Whether an error about the revision names this one as supported.
fn offers(error: &Error, revision: Revision) -> bool {
    let data = error.rpc().and_then(|rpc| rpc.data.as_deref());
    data.is_some_and(|data| holds(&data["supported"], revision))
}

fn holds(list: &Value, revision: Revision) -> bool {
    list.as_array().is_some_and(|list| list.iter().any(|item| item == revision.as_str()))
}

pub(crate) fn probe(timeout: Duration) -> Request {
    Request::new("server/discover", RawObject::default(), timeout)
}

async fn discover(connection: &Arc<Connection>, timeout: Duration) -> Result {
    let request = probe(timeout);
    let result = match Attempt::run(connection, &request).await {
        // Replicas can disagree while they are being upgraded.
        Err(error) if offers(&error, Revision::LATEST) => {
            Attempt::run(connection, &request).await?
        }
        outcome => outcome?,
    };
    let versions = result.object().and_then(|result| result.parse("supportedVersions"));
    if !holds(&versions.unwrap_or_default(), Revision::LATEST) {
        return Err(Error::malformed(format!(
            "server/discover does not list {}",
            Revision::LATEST
        )));
    }
    agree(connection, ServerInfo::new(Revision::LATEST, result));
    Ok(())
}

async fn initialize(connection: &Arc<Connection>, revision: Revision) -> Result {
    let options = &connection.options;
    let params = json!({ "protocolVersion": revision, "capabilities": options.capabilities, "clientInfo": options.info });
    let result =
        Attempt::run(connection, &Request::from_json("initialize", params, options.timeout))
            .await?;
    let agreed = result.object().and_then(|result| result.parse::<Revision>("protocolVersion"));
    let agreed =
        agreed.ok_or_else(|| Error::malformed("initialize gave no known protocolVersion"))?;
    agree(connection, ServerInfo::new(agreed, result));
    connection.notify("notifications/initialized", &RawObject::default()).await?;
    let is_asked = ["elicitation", "sampling", "roots"]
        .iter()
        .any(|kind| options.capabilities.get(kind).is_some());
    if options.listens_at_once.unwrap_or(is_asked || options.on_notification.is_some()) {
        connection.listen().await;
    }
    Ok(())
}

fn agree(connection: &Connection, server: ServerInfo) {
    connection.transport.set_revision(server.revision());
    _ = connection.server.set(server);
}
