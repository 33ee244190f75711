//! The extractors that hand a handler a ready, pooled client.

use super::path::IntoPath;
use super::registry::{OriginClient, Upstreams};
use super::request::{Destination, Request};
use crate::call::Effect;
use crate::error::Result;
use crate::handler::{Context, FromContext, Setup};
use async_trait::async_trait;
use http::Method;
use sluicegate_egress::{Client, Hooks};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// A client for a declared [`Origin`](super::Origin), acting for the current caller. Take it as a parameter.
///
/// A [path](IntoPath) is a list of segments. Each is encoded, so an argument cannot leave its place.
/// With several origins, tell them apart by a marker type: see
/// [`Server::upstream_as`](crate::Server::upstream_as).
pub struct Upstream<Tag = ()> {
    pub(super) destination: Destination,
    tag: PhantomData<fn() -> Tag>,
}

impl Upstream {
    /// The origin with this name, for tools that are made at run time.
    pub fn named(context: &Context, name: &str) -> Result<Self> {
        Ok(Self::new(Upstreams::of(&context.0.shared).named(name)?, context))
    }
}

impl<Tag> Upstream<Tag> {
    fn new(client: &Arc<OriginClient>, context: &Context) -> Self {
        let destination =
            Destination { client: client.clone(), context: context.clone(), tenant_url: None };
        Self { destination, tag: PhantomData }
    }

    /// The same origin at one tenant's host, for an origin such as `https://{tenant}.vendor.example`.
    ///
    /// The credential goes to that host, so take the tenant from the caller's identity or your own
    /// records, and not from an argument.
    ///
    /// # Errors
    ///
    /// If `tenant` is not one label of a host name, or the origin has no `{tenant}`.
    pub fn tenant(mut self, tenant: &str) -> Result<Self> {
        self.destination.tenant_url = Some(self.destination.client.origin.url_for(tenant)?.into());
        Ok(self)
    }

    /// Starts a request with any method.
    pub fn request<M>(&self, method: Method, path: impl IntoPath<M>) -> Request {
        let mut target = String::with_capacity(64);
        let checked = path.append_to(&mut target);
        self.request_encoded(method, &target).step(|_| checked)
    }

    /// Starts a request for a path and query that you have put together with [`encode`](super::encode),
    /// such as `/items;v=2?ids=1,2`. It still cannot leave the base URL.
    pub fn request_encoded(&self, method: Method, target: &str) -> Request {
        Request::new(self.destination.clone(), method, target)
    }

    /// Starts a GET request.
    pub fn get<M>(&self, path: impl IntoPath<M>) -> Request {
        self.request(Method::GET, path)
    }

    /// Starts a POST request.
    pub fn post<M>(&self, path: impl IntoPath<M>) -> Request {
        self.request(Method::POST, path)
    }

    /// Starts a PUT request.
    pub fn put<M>(&self, path: impl IntoPath<M>) -> Request {
        self.request(Method::PUT, path)
    }

    /// Starts a PATCH request.
    pub fn patch<M>(&self, path: impl IntoPath<M>) -> Request {
        self.request(Method::PATCH, path)
    }

    /// Starts a DELETE request.
    pub fn delete<M>(&self, path: impl IntoPath<M>) -> Request {
        self.request(Method::DELETE, path)
    }
}

impl<Tag: 'static> FromContext for Upstream<Tag> {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(Self::new(Upstreams::of(&context.0.shared).tagged::<Tag>()?, context))
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        Upstreams::of(setup.shared).tagged::<Tag>().map(drop)
    }
}

impl<Tag> Clone for Upstream<Tag> {
    fn clone(&self) -> Self {
        Self { destination: self.destination.clone(), tag: PhantomData }
    }
}

impl<Tag> fmt::Debug for Upstream<Tag> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Upstream").field(&self.destination.client.origin).finish()
    }
}

/// The guarded client, for URLs that a model chose. It sends no credential and trusts no upstream.
impl FromContext for Client {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(Upstreams::of(&context.0.shared).egress.with_hooks(Arc::new(CallHooks(context.clone()))))
    }
}

/// Counts the guarded client's writes and replies as the call's own.
struct CallHooks(Context);

#[async_trait]
impl Hooks for CallHooks {
    async fn before_write(&self) -> Result<(), String> {
        let write = self.0.begin_write(None).await.map_err(|error| error.to_string())?;
        write.settle(Effect::Attempted);
        Ok(())
    }

    async fn on_body(&self, bytes: usize) -> Result<(), String> {
        self.0.reserve_memory(bytes).await.map_err(|error| error.to_string())
    }

    fn on_reply_dropped(&self, bytes: usize) {
        self.0.release_memory(bytes);
    }
}
