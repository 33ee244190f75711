//! Where an upstream's credential comes from, and where in a request it goes.

use crate::caller::header_name;
use crate::error::{Error, Result};
use crate::handler::Context;
use crate::secret::Secret;
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue, header};
use parking_lot::Mutex;
use sluicegate_egress::Request;
use std::path::PathBuf;
use std::sync::Arc;

/// The place in a request where an upstream expects its credential.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// `Authorization: Bearer <value>`.
    Bearer,
    /// `Authorization: Basic`, for a value of the form `user:password`.
    Basic,
    /// The whole value of this header.
    Header(String),
    /// This query parameter.
    Query(String),
    /// This cookie.
    Cookie(String),
}

impl Place {
    /// The header that it fills by itself, if any.
    pub(super) fn header(&self) -> Result<Option<HeaderName>> {
        match self {
            Self::Bearer | Self::Basic => Ok(Some(header::AUTHORIZATION)),
            Self::Header(name) => header_name(name).map(Some),
            Self::Query(_) | Self::Cookie(_) => Ok(None),
        }
    }

    /// Adds to `secrets` each form of `value` that an upstream might echo.
    pub(super) fn note_secrets(&self, value: &str, secrets: &mut Vec<Secret>) {
        if *self != Self::Basic {
            // A forwarded header may begin with its scheme.
            return secrets.extend(value.rsplit(' ').next().map(Secret::from));
        }
        secrets.extend([BASE64_STANDARD.encode(value).into(), value.into()]);
        // Some APIs take a key as the user name, with no password.
        let parts = value.split_once(':');
        secrets.extend(parts.map(|(user, word)| if word.is_empty() { user } else { word }.into()));
    }

    pub(super) fn put(
        &self,
        value: &str,
        request: Request,
        headers: &mut HeaderMap,
    ) -> Result<Request> {
        let invalid = || Error::new("The credential holds a character that cannot be sent there.");
        let (name, text) = match self {
            Self::Query(name) => return Ok(request.query_credential(name, value)),
            Self::Bearer => (header::AUTHORIZATION, format!("Bearer {value}")),
            Self::Basic => {
                (header::AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(value)))
            }
            Self::Header(name) => (header_name(name)?, value.to_owned()),
            Self::Cookie(_) if value.contains([';', ' ']) => return Err(invalid()),
            Self::Cookie(name) => {
                let others = headers.get(header::COOKIE).and_then(|others| others.to_str().ok());
                (
                    header::COOKIE,
                    format!(
                        "{name}={value}{}",
                        others.map(|others| format!("; {others}")).unwrap_or_default()
                    ),
                )
            }
        };
        let mut value = HeaderValue::try_from(text).map_err(|_| invalid())?;
        value.set_sensitive(true);
        headers.insert(name, value);
        Ok(request)
    }
}

/// A credential that the server holds or obtains, as opposed to one that it forwards.
#[derive(Clone)]
pub struct Credential(pub(super) Arc<dyn CredentialSource>);

#[async_trait]
pub(super) trait CredentialSource: Send + Sync {
    async fn get(&self, context: &Context, upstream: &str) -> Result<Secret>;

    /// The value to try after the upstream has refused one. It is the same if there is no other.
    async fn renew(&self, context: &Context, upstream: &str, _refused: &Secret) -> Result<Secret> {
        self.get(context, upstream).await
    }

    /// Whether getting it can put a question to the caller.
    fn may_ask(&self) -> bool {
        false
    }

    fn holder(&self) -> Holder {
        Holder::Server
    }
}

/// Whose credential a request carried, which decides what its refusal means.
#[derive(PartialEq)]
pub(super) enum Holder {
    /// The caller's, from this header.
    Forwarded(String),
    /// The caller's would have come from this header, and they sent none.
    NotSent(String),
    /// One that the caller's sign-in gave, so that signing in again could cure a refusal.
    #[cfg_attr(not(feature = "oauth"), expect(dead_code, reason = "only exchange gives one"))]
    SignedIn,
    /// One that the server keeps for the caller.
    Stored,
    Server,
    Nobody,
}

impl Credential {
    /// The server's own credential, from an environment variable.
    pub fn from_env(variable: &str) -> Result<Self> {
        Secret::from_env(variable).map(Self::from)
    }

    /// The server's own credential, from a file. The file is read again when the upstream refuses
    /// it, so it can be rotated without a restart.
    pub fn from_file(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        let value = Mutex::new(Secret::from_file(&path)?);
        Ok(Self(Arc::new(File { path, value })))
    }
}

impl Credential {
    /// A credential for each caller, which `find` looks up for every request.
    ///
    /// ```
    /// # use sluicegate::{FromContext, prelude::*, upstream::{Credential, Place}};
    /// # struct Vault;
    /// # impl Vault { async fn key_of(&self, _: &str) -> Result<Secret> { Ok("key".into()) } }
    /// let key = Credential::per_caller(async |context: Context| {
    ///     let caller = Identity::from_context(&context)?;
    ///     State::<Vault>::from_context(&context)?.key_of(caller.subject()).await
    /// });
    /// let crm = Origin::new("the CRM", "https://crm.example.com")?.credential(Place::Bearer, key);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn per_caller<F>(find: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Secret>> + Send,
    {
        Self(Arc::new(PerCaller(find)))
    }
}

struct PerCaller<Find>(Find);

#[async_trait]
impl<Find, F> CredentialSource for PerCaller<Find>
where
    Find: Fn(Context) -> F + Send + Sync,
    F: Future<Output = Result<Secret>> + Send,
{
    async fn get(&self, context: &Context, _: &str) -> Result<Secret> {
        self.0(context.clone()).await
    }

    fn holder(&self) -> Holder {
        Holder::Stored
    }
}

impl From<Secret> for Credential {
    fn from(secret: Secret) -> Self {
        Self(Arc::new(secret))
    }
}

#[async_trait]
impl CredentialSource for Secret {
    async fn get(&self, _: &Context, _: &str) -> Result<Secret> {
        Ok(self.clone())
    }
}

struct File {
    path: PathBuf,
    value: Mutex<Secret>,
}

#[async_trait]
impl CredentialSource for File {
    async fn get(&self, _: &Context, _: &str) -> Result<Secret> {
        Ok(self.value.lock().clone())
    }

    async fn renew(&self, context: &Context, upstream: &str, _: &Secret) -> Result<Secret> {
        match Secret::from_file(&self.path) {
            Ok(value) => *self.value.lock() = value,
            Err(error) => crate::log::warn(format_args!("{error:?}")),
        }
        self.get(context, upstream).await
    }
}
