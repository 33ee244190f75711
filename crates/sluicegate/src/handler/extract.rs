//! Parameters that the server supplies, rather than the model.

use super::context::Context;
use crate::auth::{Identity, unauthenticated};
use crate::error::{Error, Result};
use http::Extensions;
use serde_json::{Map, Value};
use sluicegate_wire::RpcError;
use std::any::type_name;
use std::ops::Deref;
use std::sync::Arc;

/// A handler parameter that comes from the call, and is not in the tool's schema.
///
/// ```
/// # use sluicegate::{FromContext, prelude::*};
/// struct Tenant(String);
///
/// impl FromContext for Tenant {
///     fn from_context(context: &Context) -> Result<Self> {
///         Ok(Self(Identity::from_context(context)?.issuer().to_owned()))
///     }
/// }
/// ```
pub trait FromContext: Sized + Send + 'static {
    /// Makes the value for one call.
    fn from_context(context: &Context) -> Result<Self>;

    /// Checks at start-up that the server has what this needs. One that is built from other
    /// extractors calls theirs.
    fn prepare(_setup: &mut Setup<'_>) -> Result {
        Ok(())
    }
}

/// Like [`FromContext`], for a parameter that must wait for something, such as a database.
///
/// ```
/// # use sluicegate::{AsyncFromContext, FromContext, Setup, prelude::*};
/// # struct Directory;
/// # impl Directory { async fn tenant_of(&self, _: &str) -> Result<String> { Ok("acme".into()) } }
/// struct Tenant(String);
///
/// impl AsyncFromContext for Tenant {
///     async fn from_context(context: &Context) -> Result<Self> {
///         let directory = State::<Directory>::from_context(context)?;
///         Ok(Self(directory.tenant_of(Identity::from_context(context)?.subject()).await?))
///     }
///
///     fn prepare(setup: &mut Setup<'_>) -> Result {
///         State::<Directory>::prepare(setup)
///     }
/// }
/// ```
pub trait AsyncFromContext: Sized + Send + 'static {
    /// Makes the value for one call, after the middleware has let it through.
    fn from_context(context: &Context) -> impl Future<Output = Result<Self>> + Send;

    /// See [`FromContext::prepare`].
    fn prepare(_setup: &mut Setup<'_>) -> Result {
        Ok(())
    }
}

/// The server that a handler is being added to.
pub struct Setup<'a> {
    pub(crate) shared: &'a Extensions,
    pub(crate) needs: Needs,
}

/// The features that a handler's parameters use, so that no other handler pays for them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    pub(crate) context: bool,
    pub(crate) meta: bool,
    pub(crate) extra_meta: bool,
    pub(crate) questions: bool,
    /// Whether it takes a `Handle`, so that the server can change.
    pub(crate) handle: bool,
    pub(crate) controls_task_start: bool,
    /// Whether another server runs it.
    pub(crate) relays: bool,
}

impl FromContext for Context {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(context.clone())
    }
}

impl FromContext for Option<Identity> {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(context.identity().cloned())
    }
}

/// A caller with no identity gets 401. Take `Option<Identity>` where one is optional.
impl FromContext for Identity {
    fn from_context(context: &Context) -> Result<Self> {
        context.identity().cloned().ok_or_else(|| unauthenticated(&[]).into())
    }
}

/// A value that was given to [`Server::state`](crate::Server::state), shared by all calls.
#[derive(Debug)]
pub struct State<T>(pub Arc<T>);

impl<T: Send + Sync + 'static> State<T> {
    fn find(shared: &Extensions) -> Result<Self> {
        let missing = || {
            Error::new(format!(
                "it takes State<{}>, so pass one to Server::state",
                type_name::<T>()
            ))
        };
        shared.get::<Self>().cloned().ok_or_else(missing)
    }
}

impl<T: Send + Sync + 'static> FromContext for State<T> {
    fn from_context(context: &Context) -> Result<Self> {
        Self::find(&context.0.shared)
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        Self::find(setup.shared).map(drop)
    }
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A value that the host application's middleware put in the HTTP request's extensions.
#[derive(Clone, Debug)]
pub struct Extension<T>(pub T);

impl<T: Clone + Send + Sync + 'static> FromContext for Extension<T> {
    fn from_context(context: &Context) -> Result<Self> {
        let found = context.http_request().and_then(|request| request.extensions.get());
        found.cloned().map(Self).ok_or_else(|| {
            Error::from(RpcError::internal("The server is missing part of its set-up"))
                .because(format!("no middleware put a {} in the request", type_name::<T>()))
        })
    }
}

/// The request's whole `_meta`, such as its `traceparent`.
#[derive(Clone, Debug, Default, serde::Deserialize)]
pub struct RequestMeta(pub Map<String, Value>);

impl FromContext for RequestMeta {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(context.0.locals.get().cloned().unwrap_or_default())
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        setup.needs.meta = true;
        Ok(())
    }
}

/// The members of the request's `_meta` outside the protocol's own `io.modelcontextprotocol/` names.
/// It costs far less than [`RequestMeta`].
#[derive(Clone, Debug, Default)]
pub struct ExtraMeta(pub Map<String, Value>);

impl FromContext for ExtraMeta {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(context.0.locals.get().cloned().unwrap_or_default())
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        setup.needs.extra_meta = true;
        Ok(())
    }
}
