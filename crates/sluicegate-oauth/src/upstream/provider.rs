//! The identity provider, which says who a user is.

use super::client::OAuthClient;
use crate::admission::Admission;
use crate::codec::{decode, now};
use crate::settings::{Host, Settings};
use crate::storage::Tokens;
use serde_json::{Map, Value, json};
use sluicegate::auth::{ClaimNames, Issuer};
use sluicegate::egress::Url;
use sluicegate::http::StatusCode;
use sluicegate::{Error, Explain, Identity, Result};

/// Providers at which anyone can make an account.
const PUBLIC_HOSTS: [&str; 16] = [
    "accounts.google.com",
    "appleid.apple.com",
    "auth.atlassian.com",
    "bitbucket.org",
    "codeberg.org",
    "discord.com",
    "gitea.com",
    "github.com",
    "gitlab.com",
    "huggingface.co",
    "login.live.com",
    "login.salesforce.com",
    "orcid.org",
    "slack.com",
    "www.facebook.com",
    "www.linkedin.com",
];
const ENTRA: &str = "login.microsoftonline.com";
/// The tenant of personal Microsoft accounts.
const ENTRA_CONSUMERS: &str = "9188040d-6c67-4c5b-b112-36a304b66dad";
const OFFLINE: &str = "offline_access";
const CLOCK_SKEW: u64 = 60;

/// Claims about a token, rather than about its user. The verifier sets `client_id`, `client_name`
/// and `scope` itself, from what the client chose.
const TOKEN_CLAIMS: [&str; 14] = [
    "at_hash",
    "aud",
    "azp",
    "c_hash",
    "exp",
    "iat",
    "jti",
    "nbf",
    "nonce",
    "sid",
    "client_id",
    "client_name",
    "scope",
    "scp",
];

pub(crate) struct Provider {
    /// Its URL, with no slash at the end.
    pub(crate) name: String,
    pub(crate) host: String,
    pub(crate) client: OAuthClient,
    pub(crate) is_public: bool,
    is_openid: bool,
    scopes: Vec<String>,
    claim_names: ClaimNames,
}

/// What the provider says of a user now.
pub(crate) struct Profile {
    pub(crate) identity: Identity,
    /// Who they would be if there had been no ID token.
    without_id_token: Option<Identity>,
}

impl Profile {
    /// Whether some of what admits or entitles the user came only in the ID token.
    pub(crate) fn needs_id_token(&self, admission: &Admission) -> bool {
        let is_enough =
            |it: &Identity| has_same_entitlements(it, &self.identity) && admission.admits(it);
        !self.without_id_token.as_ref().is_some_and(is_enough)
    }
}

impl Provider {
    pub(crate) fn new(settings: &Settings, host: &Host, redirect_uri: String) -> Result<Self> {
        let name = settings.sign_in.as_deref().explain("name the provider with --sign-in")?;
        let ClaimNames { subject, roles, permissions, groups, .. } = &host.claim_names;
        let mut named = subject.iter().chain(roles).chain(permissions).chain(groups);
        if let Some(claim) = named.find(|it| TOKEN_CLAIMS.contains(&it.trim_start_matches('/'))) {
            return Err(Error::new(format!(
                "with --sign-in, the claim {claim} is not the provider's word about a user; name another"
            )));
        }
        let url = Url::parse(name).ok().explain("--sign-in needs the provider's https URL")?;
        let (provider_host, mut scopes) =
            (url.host_str().unwrap_or_default(), settings.provider_scope.clone());
        let mut described = described_endpoints(settings)?;
        if described.is_none() && provider_host == "github.com" {
            described = Some(github());
            if scopes.is_empty() {
                scopes.push("read:org".into());
            }
        }
        let is_openid = described.is_none();
        let issuer = match described {
            Some(metadata) => OAuthClient::described_issuer(name, metadata, host.egress.clone())?,
            None => Issuer::through(name, host.egress.clone())?.openid(),
        };
        let issuer = issuer.client(&host.client_id, host.client_secret.clone());
        Ok(Self {
            name: name.trim_end_matches('/').to_owned(),
            host: provider_host.to_owned(),
            client: OAuthClient {
                issuer,
                id: host.client_id.clone(),
                redirect_uri,
                resource: None,
            },
            is_public: !is_openid
                || PUBLIC_HOSTS.contains(&provider_host)
                || url.path().contains(ENTRA_CONSUMERS),
            is_openid,
            scopes,
            claim_names: host.claim_names.clone(),
        })
    }

    /// The scopes to ask for. A sign-in that is only for a page needs no refresh token.
    pub(crate) async fn scopes(&self, wants_refresh_token: bool) -> Result<Vec<String>> {
        let mut scopes = self.scopes.clone();
        if self.is_openid && scopes.is_empty() {
            let listed = self.client.issuer.metadata().await?["scopes_supported"].as_array();
            let is_offered = |scope: &&str| match listed {
                Some(listed) => listed.iter().any(|it| it == scope),
                None => *scope != "groups",
            };
            let wanted = ["profile", "email", "groups", OFFLINE].into_iter();
            scopes.extend(wanted.filter(is_offered).map(String::from));
        }
        if self.is_openid && !scopes.iter().any(|scope| scope == "openid") {
            scopes.insert(0, "openid".into());
        }
        // GitHub keeps ten tokens for one set of scopes, so visits to a page would push out a grant's.
        if self.host == "github.com" && !wants_refresh_token {
            scopes.push("read:user".into());
        }
        scopes.retain(|scope| wants_refresh_token || scope != OFFLINE);
        Ok(scopes)
    }

    /// Where to send the user. `state` is also the nonce that the ID token must hold.
    pub(crate) async fn authorization_url(
        &self,
        state: &str,
        verifier: &str,
        wants_refresh_token: bool,
    ) -> Result<Url> {
        let scopes = self.scopes(wants_refresh_token).await?;
        let mut url = self.client.authorization_url(state, verifier, &scopes).await?;
        let mut query = url.query_pairs_mut();
        if self.is_openid {
            query.append_pair("nonce", state);
        }
        // OpenID Connect gives a refresh token only with this prompt. Google has its own parameter
        // for one, and Entra would ask again for what an administrator has approved.
        if wants_refresh_token && self.host == "accounts.google.com" {
            query.extend_pairs([("access_type", "offline"), ("prompt", "consent")]);
        } else if scopes.iter().any(|scope| scope == OFFLINE) && self.host != ENTRA {
            query.append_pair("prompt", "consent");
        }
        drop(query);
        Ok(url)
    }

    /// Who holds these tokens, or `None` if the provider no longer knows them. `nonce` is given
    /// for the tokens of a sign-in, and not for those of a refresh.
    pub(crate) async fn profile(
        &self,
        tokens: &Tokens,
        id_token: Option<&str>,
        nonce: Option<&str>,
    ) -> Result<Option<Profile>> {
        let metadata = self.client.issuer.metadata().await?;
        let mut claims = match id_token.filter(|_| self.is_openid) {
            Some(token) => self.check_id_token(token, nonce, metadata)?,
            None if self.is_openid && nonce.is_some() => return Err(self.fault("gave no ID token")),
            None => Map::new(),
        };
        let mut fetched = Map::new();
        if metadata["userinfo_endpoint"].is_string() {
            match self.fetch("userinfo_endpoint", tokens).await? {
                Some(Value::Object(user)) => fetched = user,
                Some(_) => return Err(self.fault("did not describe the user in plain JSON")),
                None => return Ok(None),
            }
            if claims.get("sub").is_some_and(|subject| Some(subject) != fetched.get("sub")) {
                return Err(self.fault("described another user than its ID token names"));
            }
        } else if claims.is_empty() {
            return Ok(None);
        }
        if metadata["groups_endpoint"].is_string() {
            let Some(groups) = self.fetch("groups_endpoint", tokens).await? else {
                return Ok(None);
            };
            let groups = groups.as_array().ok_or_else(|| self.fault("gave no list of groups"))?;
            fetched.insert("groups".into(), groups.iter().filter_map(group_name).collect());
        }
        if !self.is_openid
            && let Some(id) = fetched.get("id").cloned()
        {
            fetched.entry("sub").or_insert(id);
        }
        let without_id_token = self.identify(Value::Object(fetched.clone())).ok();
        claims.extend(fetched);
        claims.retain(|name, _| !TOKEN_CLAIMS.contains(&&**name));
        // Rules may use the address, so one that is known to be unproven is not kept.
        if claims.get("email_verified").is_some_and(|it| it == false || it == "false") {
            claims.remove("email");
        }
        let identity =
            self.identify(Value::Object(claims)).map_err(|_| self.fault("named no subject"))?;
        Ok(Some(Profile { identity, without_id_token }))
    }

    /// Whether a record with these claims is this user's. A name or an address can pass to someone
    /// else, so `sub` must agree whatever the subject claim is. Entra's `oid` is the more lasting.
    pub(crate) fn is_same_user(&self, stored: &Value, user: &Identity) -> bool {
        // One provider may give it as text in an ID token, and as a number at its user endpoint.
        let text = |sub: &Value| sub.as_str().map_or_else(|| sub.to_string(), str::to_owned);
        self.claim_names.subject.as_deref() == Some("oid")
            || stored.get("sub").is_none_or(|sub| text(sub) == text(&user.json()["sub"]))
    }

    pub(crate) fn identify(&self, claims: Value) -> Result<Identity> {
        self.claim_names.identify(&self.name, claims)
    }

    /// It came straight from the token endpoint over TLS, which OpenID Connect Core (3.1.3.7) lets
    /// stand in for its signature.
    fn check_id_token(
        &self,
        token: &str,
        nonce: Option<&str>,
        metadata: &Value,
    ) -> Result<Map<String, Value>> {
        let json = token.split('.').nth(1).and_then(decode).unwrap_or_default();
        let claims: Value = serde_json::from_slice(&json).unwrap_or_default();
        let (id, audience) = (&self.client.id, &claims["aud"]);
        let is_ours =
            audience == id || audience.as_array().is_some_and(|all| all.contains(&json!(id)));
        let expires = claims["exp"].as_f64().unwrap_or_default();
        let problem = if !claims["sub"].is_string() {
            "cannot be read"
        } else if claims["iss"] != metadata["issuer"] {
            "names another issuer"
        } else if !is_ours || claims.get("azp").is_some_and(|party| party != id) {
            "is for another client"
        } else if expires + (CLOCK_SKEW as f64) < now() as f64 {
            "has expired"
        } else if nonce.is_some_and(|nonce| claims["nonce"] != nonce) {
            "is for another sign-in"
        } else {
            return Ok(claims.as_object().cloned().unwrap_or_default());
        };
        Err(self.fault(&format!("gave an ID token that {problem}")))
    }

    /// Only a 401 says that the token is no good. GitHub's 403 may be a rate limit.
    async fn fetch(&self, endpoint: &str, tokens: &Tokens) -> Result<Option<Value>> {
        match self.client.issuer.get_as(endpoint, &tokens.access).await? {
            (StatusCode::OK, body) => Ok(Some(body)),
            (StatusCode::UNAUTHORIZED, _) => Ok(None),
            (status, _) => Err(self.fault(&format!("answered {status} at its {endpoint}"))),
        }
    }

    fn fault(&self, what: &str) -> Error {
        self.client.issuer.outage(format!("it {what}"))
    }
}

fn has_same_entitlements(one: &Identity, other: &Identity) -> bool {
    one.subject() == other.subject()
        && one.roles() == other.roles()
        && one.permissions() == other.permissions()
        && one.groups() == other.groups()
}

/// The unique name: GitLab's groups have a `full_path`, GitHub's a `login`, and Gitea's a `name`.
fn group_name(group: &Value) -> Option<&str> {
    group.as_str().or(["full_path", "login", "name"].iter().find_map(|name| group[name].as_str()))
}

fn described_endpoints(settings: &Settings) -> Result<Option<Value>> {
    let Settings { authorization_endpoint, token_endpoint, user_endpoint, groups_endpoint, .. } =
        settings;
    match (authorization_endpoint, token_endpoint, user_endpoint, groups_endpoint) {
        (None, None, None, None) => Ok(None),
        (Some(authorization), Some(token), Some(user), groups) => Ok(Some(json!({
            "authorization_endpoint": authorization,
            "token_endpoint": token,
            "userinfo_endpoint": user,
            "groups_endpoint": groups,
        }))),
        _ => Err(Error::new(
            "a provider with plain OAuth needs all of --authorization-endpoint, --token-endpoint \
             and --user-endpoint",
        )),
    }
}

fn github() -> Value {
    json!({
        "issuer": "https://github.com/login/oauth",
        "authorization_endpoint": "https://github.com/login/oauth/authorize",
        "token_endpoint": "https://github.com/login/oauth/access_token",
        "token_endpoint_auth_methods_supported": ["client_secret_post"],
        "userinfo_endpoint": "https://api.github.com/user",
        "groups_endpoint": "https://api.github.com/user/orgs?per_page=100",
    })
}
