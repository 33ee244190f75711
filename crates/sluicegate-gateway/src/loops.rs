//! Notices a gateway that is, however indirectly, one of its own sources.

use crate::names;
use crate::status::Status;
use serde_json::json;
use sluicegate::{Error, Result};
use sluicegate_client::Client;

/// Tells a child what each gateway above it serves.
pub(crate) const ANCESTORS: &str = "SLUICEGATE_ANCESTORS";
/// A gateway declares this extension, with its `id`.
pub(crate) const EXTENSION: &str = "dev.sluicegate/gateway";
const MAX_DEPTH: usize = 8;

/// The value of [`ANCESTORS`] for the children of a gateway that serves `target`.
pub(crate) fn ancestors_of_children(target: &str) -> Result<String> {
    let inherited = std::env::var(ANCESTORS).unwrap_or_default();
    let (own, mut ancestors) =
        (names::digest(target), Vec::from_iter(inherited.split_whitespace()));
    if ancestors.contains(&&*own) || ancestors.len() >= MAX_DEPTH {
        return Err(Error::new(
            "this gateway was started by itself, in a loop; remove it from its own sources",
        ));
    }
    ancestors.push(&own);
    Ok(ancestors.join(" "))
}

/// The ids of the gateways that a call to this server may pass through.
pub(crate) async fn gateways_behind(client: &Client) -> Vec<String> {
    let server = client.server();
    let Some(id) = server.capabilities()["extensions"][EXTENSION]["id"].as_str() else {
        return Vec::new();
    };
    let status = client.request(Status::METHOD, json!({})).read_only(true).parse::<Status>().await;
    status.map_or_else(|_| vec![id.to_owned()], |status| status.gateways)
}
