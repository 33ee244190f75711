//! Decides where each of the operator's credentials goes in a request.

use crate::description::{Description, key_place};
use crate::settings::Settings;
use base64::prelude::{BASE64_STANDARD, Engine};
use sluicegate::auth::Issuer;
use sluicegate::egress::{AddressClass, Request, Url};
use sluicegate::upstream::{Credential, Grant, LinkedAccount, Place};
use sluicegate::{Error, Explain, Origin, Result, Secret};
use std::fmt;
use std::sync::Arc;

/// Where a credential comes from.
#[derive(Clone)]
pub(crate) enum Supply {
    Header(String),
    Variable(String),
    File(String),
    Exchange(Grant),
    Linked(Arc<dyn LinkedAccount>),
}

#[derive(Clone)]
pub(crate) struct Placed {
    pub(crate) supply: Supply,
    pub(crate) place: Place,
}

/// A credential as the operator gave it, with the text before its `=` if it had one.
pub(crate) struct Given {
    pub(crate) supply: Supply,
    pub(crate) place: Option<String>,
}

impl Given {
    pub(crate) fn parse(text: &str, supply: fn(String) -> Supply) -> Self {
        // A file's path may hold `=` too.
        match text.split_once('=').filter(|(place, _)| !place.contains(['/', '\\'])) {
            Some((place, rest)) => Self { supply: supply(rest.into()), place: Some(place.into()) },
            None => Self { supply: supply(text.into()), place: None },
        }
    }

    /// The server's own first, and then the callers'.
    pub(crate) fn all(settings: &Settings) -> Vec<Self> {
        let variables =
            settings.credential_env.iter().map(|text| Self::parse(text, Supply::Variable));
        let files = settings.credential_file.iter().map(|text| Self::parse(text, Supply::File));
        let scopes = settings.exchange_scope.clone();
        let grant = match settings.exchange_audience.clone() {
            Some(audience) => Some(Grant::Exchange { audience, scopes }),
            None if scopes.is_empty() => None,
            None => Some(Grant::OnBehalfOf { scopes }),
        };
        let exchange = grant.map(|grant| Self { supply: Supply::Exchange(grant), place: None });
        let headers = settings.forward_header.iter().map(|text| Self::parse(text, Supply::Header));
        variables.chain(files).chain(exchange).chain(headers).collect()
    }
}

/// A place that is spelt out, rather than named by a security scheme.
pub(crate) fn spelt_place(text: &str) -> Option<Place> {
    match text.split_once(':') {
        Some((location, name)) => key_place(location, name),
        None if text == "bearer" => Some(Place::Bearer),
        None => (text == "basic").then_some(Place::Basic),
    }
}

impl Description {
    /// Has `origin` forward this header of the caller's to where the API wants its credential.
    pub fn forward(&self, origin: Origin, header: &str, scheme: Option<&str>) -> Result<Origin> {
        let given = Given { supply: Supply::Header(header.into()), place: None };
        self.place(vec![given], scheme)?
            .iter()
            .try_fold(origin, |origin, placed| placed.add_to(origin, None))
    }

    /// Each credential goes where the operator says, or else to the scheme that has its name, or
    /// else to the one scheme that is left.
    pub(crate) fn place(&self, given: Vec<Given>, scheme: Option<&str>) -> Result<Vec<Placed>> {
        let is_alone = given.len() == 1;
        let (mut placed, mut rest) = (Vec::new(), Vec::new());
        for Given { supply, place } in given {
            let place = match (place, &supply) {
                (Some(text), _) => Some(
                    self.credential_place(Some(&text))
                        .or_else(|error| spelt_place(&text).ok_or(error))?,
                ),
                (None, Supply::Header(name)) => {
                    self.place_named_like(name, scheme.filter(|_| is_alone))
                }
                (None, _) => None,
            };
            match place {
                Some(place) => placed.push(Placed { supply, place }),
                None => rest.push(supply),
            }
        }
        let (headers, held): (Vec<_>, Vec<_>) =
            rest.into_iter().partition(|supply| matches!(supply, Supply::Header(_)));
        if held.len() > 1 {
            let names = self.security().together.join(", ");
            return Err(Error::new(format!(
                "say where each credential goes, as in --credential-env SCHEME=VARIABLE; the usual schemes here are: {names}"
            )));
        }
        let usual = self.credential_place(scheme)?;
        let has_schemes = !self.security().schemes.is_empty();
        let headers_may_move = headers.len() == 1 && has_schemes;
        for supply in held.into_iter().chain(headers) {
            let is_free =
                |place: &Place| !placed.iter().any(|other| is_same_place(&other.place, place));
            let mut wanted = [usual.clone()].into_iter().chain(self.places_needed_together());
            let place = match &supply {
                Supply::Header(name) => {
                    let moved = wanted.find(is_free).filter(|_| headers_may_move);
                    moved.unwrap_or_else(|| Place::Header(name.clone()))
                }
                _ => wanted.find(is_free).unwrap_or_else(|| usual.clone()),
            };
            placed.push(Placed { supply, place });
        }
        Ok(placed)
    }

    /// The place of the scheme that a forwarded header is named after.
    fn place_named_like(&self, header: &str, only: Option<&str>) -> Option<Place> {
        let plain =
            |name: &str| name.to_ascii_lowercase().trim_start_matches("x-").replace(['-', '_'], "");
        let schemes = || {
            self.security()
                .schemes
                .iter()
                .filter(|scheme| only.is_none_or(|name| name == scheme.name))
        };
        let own = Place::Header(header.into());
        if schemes().any(|scheme| is_same_place(&scheme.place, &own)) {
            return Some(own);
        }
        let mut namesakes = schemes().filter(|scheme| match &scheme.place {
            Place::Header(name) | Place::Query(name) | Place::Cookie(name)
                if plain(name) == plain(header) =>
            {
                true
            }
            _ => plain(&scheme.name) == plain(header),
        });
        namesakes.next().map(|scheme| scheme.place.clone())
    }

    fn places_needed_together(&self) -> impl Iterator<Item = Place> {
        self.security().together.iter().filter_map(|name| self.credential_place(Some(name)).ok())
    }

    /// The schemes that operations need beside one that is filled, and that nothing fills.
    pub(crate) fn unfilled_schemes(&self, placed: &[Placed]) -> Vec<&str> {
        let is_filled = |name: &&str| {
            let place = self.credential_place(Some(name));
            place.is_ok_and(|place| placed.iter().any(|other| is_same_place(&other.place, &place)))
        };
        let (filled, unfilled): (Vec<_>, Vec<_>) =
            self.security().together.iter().map(String::as_str).partition(is_filled);
        if filled.is_empty() { Vec::new() } else { unfilled }
    }
}

pub(crate) fn is_safe_for_credentials(url: &Url, allows_plain_http: bool) -> bool {
    url.scheme() == "https" || AddressClass::is_this_machine(url) || allows_plain_http
}

fn is_same_place(one: &Place, other: &Place) -> bool {
    let header = |place: &Place| match place {
        Place::Bearer | Place::Basic => Some("authorization".to_owned()),
        Place::Header(name) => Some(name.to_ascii_lowercase()),
        _ => None,
    };
    one == other || (header(one).is_some() && header(one) == header(other))
}

impl Supply {
    /// The value, if it is known without a caller.
    pub(crate) fn secret(&self) -> Result<Option<Secret>> {
        match self {
            Self::Variable(name) => Secret::from_env(name).map(Some),
            Self::File(path) => Secret::from_file(path).map(Some),
            Self::Header(name) => {
                let variable =
                    format!("SLUICEGATE_HEADER_{}", name.to_ascii_uppercase().replace('-', "_"));
                Ok(Secret::from_env(&variable).ok())
            }
            Self::Exchange(_) | Self::Linked(_) => Ok(None),
        }
    }
}

impl Placed {
    pub(crate) fn add_to(&self, origin: Origin, issuer: Option<&Issuer>) -> Result<Origin> {
        let credential = match &self.supply {
            Supply::Header(name) => return Ok(origin.forward_to(name, self.place.clone())),
            Supply::Variable(name) => Credential::from_env(name)?,
            Supply::File(path) => Credential::from_file(path)?,
            Supply::Linked(account) => account.clone().into(),
            Supply::Exchange(grant) => Credential::granted(
                issuer.cloned().explain("token exchange needs --issuer")?,
                grant.clone(),
            )?,
        };
        Ok(origin.credential(self.place.clone(), credential))
    }

    /// Puts the value in a request that no caller is behind, where `Upstream` cannot be used.
    pub(crate) fn authorize(&self, request: Request, secret: &Secret) -> Request {
        let mut value = secret.expose();
        if let Supply::Header(name) = &self.supply
            && self.place != Place::Header(name.clone())
        {
            value = value.strip_prefix("Bearer ").unwrap_or(value);
        }
        match &self.place {
            Place::Basic => {
                request.header("authorization", format!("Basic {}", BASE64_STANDARD.encode(value)))
            }
            Place::Header(name) => request.header(name, value),
            Place::Query(name) => request.query_credential(name, value),
            Place::Cookie(name) => request.header("cookie", format!("{name}={value}")),
            _ => request.header("authorization", format!("Bearer {value}")),
        }
    }
}

impl fmt::Display for Placed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.supply {
            Supply::Header(name) => write!(f, "each caller's {name} header"),
            Supply::Variable(name) => write!(f, "the credential in {name}"),
            Supply::File(path) => write!(f, "the credential in {path}"),
            Supply::Exchange(Grant::Exchange { audience, .. }) => {
                write!(f, "the token exchanged for {audience}")
            }
            Supply::Linked(_) => write!(f, "the credential that each user links"),
            Supply::Exchange(_) => write!(f, "the token obtained on each caller's behalf"),
        }?;
        match &self.place {
            Place::Basic => write!(f, " is sent as Authorization: Basic"),
            Place::Header(name) => write!(f, " is sent as the whole {name:.100} header"),
            Place::Query(name) => write!(f, " is sent as the query parameter {name:.100}"),
            Place::Cookie(name) => write!(f, " is sent as the cookie {name:.100}"),
            _ => write!(f, " is sent as Authorization: Bearer"),
        }
    }
}
