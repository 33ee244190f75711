//! The extractors that hand a handler a ready, pooled client.

use super::origin::Origin;
use super::request::{Request, encode};
use crate::call::{Context, FromContext, Setup};
use crate::error::{Error, Result};
use http::{Extensions, Method};
use sluicegate_egress::{Client, ClientBuilder};
use std::any::{TypeId, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// The outbound side of a server, as it was declared.
#[derive(Default)]
pub(crate) struct Wanted {
    pub(crate) egress: ClientBuilder,
    pub(crate) origins: Vec<(TypeId, Origin)>,
}

#[derive(Clone)]
pub(crate) struct Upstreams {
    pub(crate) egress: Client,
    links: Vec<(TypeId, Arc<Link>)>,
}

/// An origin, with a client that trusts it. No other client does.
pub(super) struct Link {
    pub(super) origin: Origin,
    pub(super) client: Client,
}

impl Wanted {
    /// Shares the clients, and adds the headers that origins read to the allow-list.
    pub(crate) fn connect(self, shared: &mut Extensions) -> Result {
        let mut links: Vec<(TypeId, Arc<Link>)> = Vec::new();
        for (tag, origin) in self.origins {
            let in_origin = |error| Error::new(format!("the upstream {:?}: {error}", origin.name));
            if links.iter().any(|(_, link)| link.origin.name == origin.name) {
                return Err(in_origin(Error::new("another upstream has the same name")));
            }
            origin.check(shared.get_or_insert_default()).map_err(in_origin)?;
            let client = self.egress.clone().allow_origin(origin.base.as_str()).build();
            let client = client.map_err(|error| in_origin(error.into()))?;
            links.push((tag, Arc::new(Link { origin, client })));
        }
        shared.insert(Upstreams { egress: self.egress.build()?, links });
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
        let probes = self.links.iter().map(async |(_, link)| {
            let Link { origin, client } = &**link;
            let reply = client.request(Method::HEAD, origin.base.clone()).send().await;
            (
                &*origin.name,
                reply
                    .map(|reply| format!("{} answers {}", origin.base, reply.status()))
                    .map_err(Error::from),
            )
        });
        futures_util::future::join_all(probes).await
    }

    fn tagged<Tag: 'static>(&self) -> Result<&Arc<Link>> {
        let mut matching = self.links.iter().filter(|(tag, _)| *tag == TypeId::of::<Tag>());
        Err(Error::new(match (matching.next(), matching.next()) {
            (Some((_, link)), None) => return Ok(link),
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

/// A client for a declared [`Origin`], acting for the current caller. Take it as a parameter.
///
/// A path is a list of segments. Each is encoded, so an argument cannot leave its place. With
/// several origins, tell them apart by a marker type: see
/// [`Server::upstream_as`](crate::Server::upstream_as).
pub struct Upstream<Tag = ()> {
    link: Arc<Link>,
    context: Context,
    tag: PhantomData<fn() -> Tag>,
}

impl Upstream {
    /// The origin with this name, for tools that are made at run time.
    pub fn named(context: &Context, name: &str) -> Result<Self> {
        let found = Upstreams::of(&context.0.shared)
            .links
            .iter()
            .find(|(_, link)| link.origin.name == name);
        let (_, link) = found
            .ok_or_else(|| Error::new(format!("The server has no upstream named {name:?}.")))?;
        Ok(Self { link: link.clone(), context: context.clone(), tag: PhantomData })
    }
}

impl<Tag> Upstream<Tag> {
    /// Starts a request with any method.
    pub fn request(&self, method: Method, path: impl IntoIterator<Item: AsRef<str>>) -> Request {
        let target: String =
            path.into_iter().map(|segment| format!("/{}", encode(segment.as_ref()))).collect();
        let request = self.request_encoded(method, &target);
        if target.is_empty() { request } else { request.refusing_empty_end() }
    }

    /// Starts a request for a path and query that you have put together with [`encode`], such as
    /// `/items;v=2?ids=1,2`. It still cannot leave the base URL.
    pub fn request_encoded(&self, method: Method, target: &str) -> Request {
        Request::new(self.link.clone(), self.context.clone(), method, target)
    }

    /// Starts a GET request.
    pub fn get(&self, path: impl IntoIterator<Item: AsRef<str>>) -> Request {
        self.request(Method::GET, path)
    }

    /// Starts a POST request.
    pub fn post(&self, path: impl IntoIterator<Item: AsRef<str>>) -> Request {
        self.request(Method::POST, path)
    }

    /// Starts a PUT request.
    pub fn put(&self, path: impl IntoIterator<Item: AsRef<str>>) -> Request {
        self.request(Method::PUT, path)
    }

    /// Starts a PATCH request.
    pub fn patch(&self, path: impl IntoIterator<Item: AsRef<str>>) -> Request {
        self.request(Method::PATCH, path)
    }

    /// Starts a DELETE request.
    pub fn delete(&self, path: impl IntoIterator<Item: AsRef<str>>) -> Request {
        self.request(Method::DELETE, path)
    }
}

impl<Tag: 'static> FromContext for Upstream<Tag> {
    fn from_context(context: &Context) -> Result<Self> {
        let link = Upstreams::of(&context.0.shared).tagged::<Tag>()?.clone();
        Ok(Self { link, context: context.clone(), tag: PhantomData })
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        Upstreams::of(setup.shared).tagged::<Tag>().map(drop)
    }
}

impl<Tag> Clone for Upstream<Tag> {
    fn clone(&self) -> Self {
        Self { link: self.link.clone(), context: self.context.clone(), tag: PhantomData }
    }
}

impl<Tag> fmt::Debug for Upstream<Tag> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Upstream").field(&self.link.origin).finish()
    }
}

/// The guarded client, for URLs that a model chose. It sends no credential and trusts no upstream.
impl FromContext for Client {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(Upstreams::of(&context.0.shared).egress.clone())
    }
}
