//! Turns an API's settings into its origin and its tools.

use crate::api::{Api, DEFAULT_BUDGET, Tools};
use crate::credentials::{Given, Placed, Supply, is_safe_for_credentials, spelt_place};
use crate::description::Description;
use crate::doctor::Doctor;
use crate::filter::Filter;
use crate::mode::Mode;
use crate::reply::DocumentReader;
use crate::settings::Settings;
use sluicegate::auth::Issuer;
use sluicegate::egress::{ClientBuilder, Url};
use sluicegate::upstream::{Linker, Place};
use sluicegate::{Error, Explain, Origin, Result};
use sluicegate_rules::{Pinning, RuleSet};
use std::sync::Arc;

/// What an API takes from the server that it is part of.
#[derive(Clone)]
#[non_exhaustive]
pub struct Host {
    /// For fetching the description, and for the doctor.
    pub egress: ClientBuilder,
    /// For exchanging tokens.
    pub issuer: Option<Issuer>,
    /// For accounts that users link, if the server signs them in.
    pub linker: Option<Arc<dyn Linker>>,
    /// Whether the server offers tools that write.
    pub writable: bool,
    /// The most characters in one result.
    pub budget: usize,
    /// For giving a reply such as a PDF as text.
    pub documents: Option<Arc<dyn DocumentReader>>,
    /// The operator's rules for this API.
    pub rules: Option<RuleSet>,
    /// What this API is pinned to.
    pub pinning: Pinning,
}

impl Default for Host {
    fn default() -> Self {
        Self {
            egress: ClientBuilder::default(),
            issuer: None,
            linker: None,
            writable: false,
            budget: DEFAULT_BUDGET,
            documents: None,
            rules: None,
            pinning: Pinning::Off,
        }
    }
}

/// An API that is ready to be added to a server.
#[non_exhaustive]
pub struct Loaded {
    /// For `Server::upstream`. Its name is the API's.
    pub origin: Origin,
    /// Its group is for `Server::merge`.
    pub tools: Tools,
    /// Lines for the operator: where each credential goes, and what is served.
    pub notes: Vec<String>,
    /// Tries the base URL and the credentials against the API.
    pub doctor: Doctor,
}

impl Settings {
    /// Reads or fetches the description, and applies every setting.
    ///
    /// # Errors
    ///
    /// If the description cannot be used, a credential cannot be read, or a pattern matches nothing.
    pub async fn load(&self, host: &Host) -> Result<Loaded> {
        let description = self.description(host).await?;
        let mut notes = Vec::new();
        let base_url = self.base_url(&description, &mut notes)?;
        let title = description.title().chars().filter(|c| !c.is_control()).take(60).collect();
        let name = self.server_name.clone().unwrap_or(title);

        let mut given = Given::all(self);
        given.extend(self.linked(host, &name, &base_url)?);
        let credentials = description.place(given, self.security_scheme.as_deref())?;
        notes.extend(credentials.iter().map(Placed::to_string));
        for scheme in description.unfilled_schemes(&credentials) {
            notes.push(format!("the description also needs the scheme {scheme:.100}; give it a credential, as in --credential-env {scheme:.100}=VARIABLE"));
        }
        let origin = self.origin(Origin::new(&name, &base_url)?, &credentials, host)?;

        let mut tools = self.api(Api::new(description, &origin), host).build()?;
        notes.append(&mut tools.notes);
        notes.extend(
            tools.skipped.iter().map(|line| format!("skipped {}", line.replace('\n', " "))),
        );
        notes.push(format!(
            "{name}: {} operations served {}, {} withheld until --writable, {} filtered out, {} skipped",
            tools.served,
            if tools.mode == Mode::Each { "as one tool each" } else { "through search" },
            tools.withheld,
            tools.filtered,
            tools.skipped.len(),
        ));
        let doctor = Doctor {
            egress: host.egress.clone(),
            base_url,
            allows_plain_http: self.allow_plain_http,
            credentials,
            probes: std::mem::take(&mut tools.probes),
        };
        Ok(Loaded { origin, tools, notes, doctor })
    }

    fn linked(&self, host: &Host, name: &str, base_url: &str) -> Result<Option<Given>> {
        if !self.link.is_set() {
            return Ok(None);
        }
        let linker = host.linker.as_ref().explain("a linked account needs --sign-in")?;
        // A description's title may change, so links are not stored under it.
        let id = self.server_name.as_deref().unwrap_or("api");
        let supply = Supply::Linked(linker.account(id, name, base_url, &self.link)?);
        let place = self.link.place.clone().or((!self.link.key).then(|| "bearer".into()));
        Ok(Some(Given { supply, place }))
    }

    async fn description(&self, host: &Host) -> Result<Description> {
        if self.openapi.is_empty() {
            return Err(Error::new("name the API's description, as a file or a URL"));
        }
        let Some(url) =
            Url::parse(&self.openapi).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
        else {
            return Description::read(&self.openapi);
        };
        let client = host.egress.clone().allow_origin(&self.openapi).build()?;
        let fetch_with = async |given: Given| {
            if !is_safe_for_credentials(&url, self.allow_plain_http) {
                return Err(Error::new(
                    "the description needs a credential, and its URL is plain http beyond this machine; use https or --allow-plain-http",
                ));
            }
            let secret =
                given.supply.secret()?.explain("the description's credential is missing")?;
            // The description is not there yet to say where. A value such as `token abc` names its own scheme.
            let is_whole_header = secret.expose().contains(' ');
            let place = match (given.place.as_deref().and_then(spelt_place), &given.supply) {
                (Some(place), _) => place,
                (None, Supply::Header(name)) => Place::Header(name.clone()),
                (None, _) if is_whole_header => Place::Header("authorization".into()),
                (None, _) => Place::Bearer,
            };
            let placed = Placed { supply: given.supply, place };
            Description::fetch_with(&client, &self.openapi, |request| {
                placed.authorize(request, &secret)
            })
            .await
        };
        if let Some(text) = &self.description_credential_env {
            let given = Given::parse(text, Supply::Variable);
            if given.place.as_deref().is_some_and(|place| spelt_place(place).is_none()) {
                return Err(Error::new(
                    "the description's credential can go to bearer, basic, header:NAME, query:NAME or cookie:NAME",
                ));
            }
            return fetch_with(given).await;
        }
        let error = match Description::fetch(&client, &self.openapi).await {
            Ok(description) => return Ok(description),
            Err(error) => error,
        };
        // The API's own credential may go to the API's own origin, and nowhere else.
        let is_at_the_api = self
            .base_url
            .as_ref()
            .is_none_or(|base| Url::parse(base).is_ok_and(|base| base.origin() == url.origin()));
        let known =
            Given::all(self).into_iter().find(|given| matches!(given.supply.secret(), Ok(Some(_))));
        let outcome = match known.filter(|_| is_at_the_api) {
            Some(given) => fetch_with(given).await,
            None => Err(error),
        };
        outcome.map_err(|error| {
            Error::new(format!(
                "{error}. If it is behind a login, give --description-credential-env"
            ))
        })
    }

    fn base_url(&self, description: &Description, notes: &mut Vec<String>) -> Result<String> {
        let stated = description.stated_base_url();
        let Some(base_url) = &self.base_url else {
            return description.vouched_base_url().map(Into::into).explain(format!(
                "say where the API is with --base-url. The description suggests {stated:.200}, but only you can vouch for that"
            ));
        };
        let after_host =
            stated.split_once("//").map(|(_, rest)| rest.find('/').map_or("", |at| &rest[at..]));
        let stated_path = after_host.unwrap_or(&stated).trim_end_matches('/');
        if !base_url.trim_end_matches('/').ends_with(stated_path) {
            notes.push(format!("the description puts the API under {stated_path:.200}, and the base URL does not end in that"));
        }
        Ok(base_url.clone())
    }

    fn origin(&self, mut origin: Origin, credentials: &[Placed], host: &Host) -> Result<Origin> {
        for credential in credentials {
            origin = credential.add_to(origin, host.issuer.as_ref())?;
        }
        for header in &self.pass_header {
            origin = origin.pass(header);
        }
        if self.optional_credential {
            origin = origin.allow_anonymous();
        }
        if self.allow_plain_http {
            origin = origin.allow_plain_http();
        }
        if self.forbidden_as_tool_error {
            origin = origin.forbidden_as_tool_error();
        }
        Ok(origin)
    }

    fn api(&self, mut api: Api, host: &Host) -> Api {
        api = filters(&self.tag, &self.path, &self.method, &self.name).fold(api, Api::only);
        let excluded = filters(
            &self.exclude_tag,
            &self.exclude_path,
            &self.exclude_method,
            &self.exclude_name,
        );
        api = excluded.fold(api, Api::except);
        api = self.treat_as_read.iter().map(String::as_str).fold(api, Api::treat_as_read);
        api = self.treat_as_write.iter().map(String::as_str).fold(api, Api::treat_as_write);
        api = self.encode_slashes.iter().map(String::as_str).fold(api, Api::encode_slashes);
        api = self.keep_slashes.iter().map(String::as_str).fold(api, Api::keep_slashes);
        if let Some(mode) = self.tools {
            api = api.mode(mode);
        }
        if let Some(reader) = &host.documents {
            api = api.documents(reader.clone());
        }
        if let Some(rules) = &host.rules {
            api = api.rules(rules.clone());
        }
        api.pinning(host.pinning.clone()).writable(host.writable).budget(host.budget)
    }
}

fn filters(
    tags: &[String],
    paths: &[String],
    methods: &[String],
    names: &[String],
) -> impl Iterator<Item = Filter> {
    let tags = tags.iter().cloned().map(Filter::Tag);
    let paths = paths.iter().cloned().map(Filter::Path);
    let methods = methods.iter().cloned().map(Filter::Method);
    tags.chain(paths).chain(methods).chain(names.iter().cloned().map(Filter::Name))
}
