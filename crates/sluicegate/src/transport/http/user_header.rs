//! Takes the caller's name from a header that a trusted gateway in front has set.

use super::settings::HttpSettings;
use crate::auth::{BasicClaims, Identity};
use crate::caller::header_name;
use crate::error::{Error, Result};
use http::HeaderName;
use http::request::Parts;
use serde_json::json;
use sluicegate_wire::{ErrorClass, RpcError};

pub(super) struct UserHeader {
    user: HeaderName,
    groups: Option<HeaderName>,
}

impl UserHeader {
    pub(super) fn new(settings: &HttpSettings) -> Result<Option<Self>> {
        let Some(user) = &settings.user_header else {
            return match settings.groups_header {
                Some(_) => Err(Error::new("--groups-header needs --user-header")),
                None => Ok(None),
            };
        };
        let has_issuer = settings.verifier.as_ref().is_some_and(|it| it.issuer().is_some());
        if !settings.is_behind_gateway || has_issuer {
            return Err(Error::new(
                "anyone can send a header, so --user-header needs --behind-gateway, and cannot go with an issuer",
            ));
        }
        let groups = settings.groups_header.as_ref().map(header_name).transpose()?;
        Ok(Some(Self { user: header_name(user)?, groups }))
    }

    /// A request without the header keeps whatever identity it has.
    pub(super) fn identify(&self, request: &mut Parts) -> Result<(), RpcError> {
        let Some(subject) = single(request, &self.user)? else { return Ok(()) };
        let groups = self.groups.as_ref().map(|name| single(request, name)).transpose()?.flatten();
        let groups = groups.unwrap_or_default().split(',').map(str::trim);
        let groups = Vec::from_iter(groups.filter(|group| !group.is_empty()));
        let claims = BasicClaims {
            subject: subject.to_owned(),
            token: json!({ "sub": subject, "groups": groups }),
            ..BasicClaims::default()
        };
        request.extensions.insert(Identity::in_namespace("header", claims));
        Ok(())
    }
}

/// A second value would be the client's own, which the gateway failed to remove.
fn single<'a>(request: &'a Parts, name: &HeaderName) -> Result<Option<&'a str>, RpcError> {
    let mut values = request.headers.get_all(name).iter();
    match (values.next().map(|value| str::from_utf8(value.as_bytes())), values.next()) {
        (None | Some(Ok("")), None) => Ok(None),
        (Some(Ok(text)), None) => Ok(Some(text)),
        _ => {
            let why = format!("The {name} header must come once, as UTF-8 text.");
            Err(RpcError::invalid_request(why).with_class(ErrorClass::Malformed))
        }
    }
}
