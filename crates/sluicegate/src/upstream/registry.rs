//! A server's origins, each with its pooled client.

use super::origin::Origin;
use crate::error::{Error, Result};
use http::Extensions;
use sluicegate_egress::{Client, ClientBuilder};
use std::any::{TypeId, type_name};
use std::sync::Arc;

/// The outbound side of a server, as it was declared.
#[derive(Default)]
pub(crate) struct UpstreamSettings {
    pub(crate) egress: ClientBuilder,
    /// Each with the marker type that handlers know it by.
    pub(crate) origins: Vec<(TypeId, Origin)>,
}

#[derive(Clone)]
pub(crate) struct Upstreams {
    /// For URLs that a model chose. It trusts no origin.
    pub(super) egress: Client,
    clients: Vec<(TypeId, Arc<OriginClient>)>,
}

/// An origin, with a client that trusts it. No other client does.
pub(super) struct OriginClient {
    pub(super) origin: Origin,
    pub(super) client: Client,
    /// What the origin last said of itself as an MCP server, which saves later calls a handshake.
    #[cfg(feature = "client")]
    pub(super) mcp_server: parking_lot::Mutex<Option<sluicegate_client::ServerInfo>>,
}

impl UpstreamSettings {
    /// Whether a request to one of them can put a question to the caller.
    pub(crate) fn may_ask(&self) -> bool {
        let mut credentials = self.origins.iter().flat_map(|(_, origin)| &origin.credentials);
        credentials.any(|(_, credential)| credential.0.may_ask())
    }

    /// Shares the clients, and adds the headers that origins read to the allow-list.
    pub(crate) fn build_into(self, shared: &mut Extensions) -> Result {
        let mut clients: Vec<(TypeId, Arc<OriginClient>)> = Vec::new();
        for (tag, origin) in self.origins {
            let in_origin = |error| Error::new(format!("the upstream {:?}: {error}", origin.name));
            if clients.iter().any(|(_, other)| other.origin.name == origin.name) {
                return Err(in_origin(Error::new("another upstream has the same name")));
            }
            origin.check(shared.get_or_insert_default()).map_err(in_origin)?;
            // The hosts of a pattern are not known, so they get no more trust than any other.
            let settings = match origin.tenant_domain {
                Some(_) => self.egress.clone(),
                None => self.egress.clone().allow_origin(origin.base.as_str()),
            };
            let client = settings.build().map_err(|error| in_origin(error.into()))?;
            clients.push((
                tag,
                Arc::new(OriginClient {
                    origin,
                    client,
                    #[cfg(feature = "client")]
                    mcp_server: None.into(),
                }),
            ));
        }
        shared.insert(Upstreams { egress: self.egress.build()?, clients });
        Ok(())
    }
}

impl Upstreams {
    pub(crate) fn of(shared: &Extensions) -> &Self {
        shared.get().expect("every server is built with its upstreams")
    }

    /// Asks each origin for its base URL, with no credential. Any answer shows that it is there.
    #[cfg(feature = "clap")]
    pub(crate) async fn probe(&self) -> Vec<(&str, Result<String>)> {
        let probes = self.clients.iter().map(async |(_, it)| {
            let OriginClient { origin, client, .. } = &**it;
            if origin.tenant_domain.is_some() {
                return (
                    &*origin.name,
                    Ok("not tested, as its host depends on the tenant".to_owned()),
                );
            }
            let reply = client.request(http::Method::HEAD, origin.base.clone()).send().await;
            let found = reply.map(|reply| format!("{} answers {}", origin.base, reply.status()));
            (&*origin.name, found.map_err(Error::from))
        });
        futures_util::future::join_all(probes).await
    }

    pub(super) fn named(&self, name: &str) -> Result<&Arc<OriginClient>> {
        let mut all = self.clients.iter().map(|(_, client)| client);
        all.find(|client| client.origin.name == name)
            .ok_or_else(|| Error::new(format!("The server has no upstream named {name:?}.")))
    }

    pub(super) fn tagged<Tag: 'static>(&self) -> Result<&Arc<OriginClient>> {
        let mut matching = self.clients.iter().filter(|(tag, _)| *tag == TypeId::of::<Tag>());
        Err(Error::new(match (matching.next(), matching.next()) {
            (Some((_, client)), None) => return Ok(client),
            (Some(_), Some(_)) => "it takes an Upstream, and there are several; add each with \
                 Server::upstream_as::<Tag>, and take Upstream<Tag>"
                .to_owned(),
            (None, _) if TypeId::of::<Tag>() == TypeId::of::<()>() => {
                "it takes Upstream, so pass an Origin to Server::upstream".to_owned()
            }
            (None, _) => format!(
                "it takes Upstream<{0}>, so pass an Origin to Server::upstream_as::<{0}>",
                type_name::<Tag>()
            ),
        }))
    }
}
