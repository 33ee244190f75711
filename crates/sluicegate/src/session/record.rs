//! What the server remembers of a client that began with `initialize`.

use crate::auth::Owner;
use crate::handler::ClientProfile;
use crate::subscriptions::Filter;
use serde::{Deserialize, Serialize};
use sluicegate_wire::json::Node;
use sluicegate_wire::{Level, Request, Revision, RpcError};

/// The most that a client's description of itself may take.
const MAX_DESCRIPTION_BYTES: usize = 16 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SessionRecord {
    pub(crate) revision: Revision,
    #[serde(flatten)]
    pub(super) owner: Owner,
    /// As JSON.
    capabilities: String,
    /// The client's name and version, as JSON.
    client: String,
    pub(crate) log_level: Level,
    pub(crate) filter: Filter,
    /// The one stream that carries change notifications.
    pub(super) listener: Option<u64>,
    /// Grows while a resumed connection reads that stream, which tells its writer to go on.
    pub(super) visits: u64,
}

impl SessionRecord {
    /// For a stdio process, before any `initialize`.
    pub(super) fn uninitialized() -> Self {
        Self {
            revision: Revision::UNSTATED,
            owner: Owner::default(),
            capabilities: String::new(),
            client: String::new(),
            log_level: Level::Info,
            filter: Filter::default(),
            listener: None,
            visits: 0,
        }
    }

    pub(crate) fn from_initialize(request: &Request<'_>, owner: Owner) -> Result<Self, RpcError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Params<'a> {
            protocol_version: &'a str,
        }
        let Params { protocol_version } = request.decode_params()?;
        let json = |node: Option<Node<'_>>| node.unwrap_or(Node::NULL).to_compact();
        // Icons can be large, and nothing here shows them.
        let info =
            |member| json(request.params.get("clientInfo").and_then(|info| info.get(member)));
        let record = Self {
            revision: Revision::negotiate(protocol_version),
            owner,
            capabilities: json(request.params.get("capabilities")),
            client: format!(r#"{{"name":{},"version":{}}}"#, info("name"), info("version")),
            filter: Filter::all_lists(),
            ..Self::uninitialized()
        };
        if record.capabilities.len() + record.client.len() > MAX_DESCRIPTION_BYTES {
            let why = format!("A client's capabilities may take {MAX_DESCRIPTION_BYTES} bytes");
            return Err(RpcError::invalid_params(why));
        }
        Ok(record)
    }

    pub(crate) fn client_profile(&self) -> ClientProfile {
        ClientProfile {
            capabilities: self.capabilities.clone(),
            info: self.client.clone(),
            log_level: Some(self.log_level),
        }
    }
}
