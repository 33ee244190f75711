//! The credentials that one request carries, and whose they are.

use super::credential::{Holder, Place};
use super::origin::Origin;
use crate::caller::header_name;
use crate::error::Result;
use crate::handler::{Context, missing_credential};
use crate::secret::Secret;
use http::HeaderMap;

pub(super) struct AttachedCredentials<'a> {
    origin: &'a Origin,
    context: &'a Context,
    forwarded: Vec<ForwardedValue<'a>>,
    /// One for each of the origin's own credentials.
    held: Vec<Secret>,
}

struct ForwardedValue<'a> {
    header: &'a str,
    place: &'a Place,
    value: &'a str,
}

impl<'a> AttachedCredentials<'a> {
    /// Fails with a 401 if the origin needs a header that the caller did not send.
    pub(super) async fn gather(origin: &'a Origin, context: &'a Context) -> Result<Self> {
        let forwarded: Vec<_> = origin
            .forwards
            .iter()
            .filter_map(|(header, place)| forwarded_value(context, header, place))
            .collect();
        if let Some((header, _)) = origin.forwards.first()
            && forwarded.is_empty()
            && !origin.allows_anonymous
        {
            return Err(missing_credential(context, header, &origin.name));
        }
        Ok(Self { origin, context, forwarded, held: held_values(origin, context).await? })
    }

    /// After a 401, fetches the held credentials again, and says whether any has changed.
    pub(super) async fn renew(&mut self) -> Result<bool> {
        let mut has_changed = false;
        for ((_, credential), held) in self.origin.credentials.iter().zip(&mut self.held) {
            let renewed = credential.0.renew(self.context, &self.origin.name, held).await?;
            has_changed |= renewed.expose() != held.expose();
            *held = renewed;
        }
        Ok(has_changed)
    }

    /// Puts the credentials, the passed headers and the trace on a request.
    pub(super) fn apply(
        &self,
        mut request: sluicegate_egress::Request,
        mut headers: HeaderMap,
    ) -> Result<sluicegate_egress::Request> {
        let call = &self.context.0;
        for (name, value) in &call.trace_headers {
            headers.insert(name, value.clone());
        }
        for name in &self.origin.passes {
            let name = header_name(name)?;
            if let Some(value) = call.caller.header(&name) {
                headers.insert(name, value.clone());
            }
        }
        for (place, value) in self.values() {
            request = place.put(value, request, &mut headers)?;
        }
        Ok(request.headers(headers))
    }

    /// Each form of a credential that an upstream might echo.
    pub(super) fn secrets(&self) -> Vec<Secret> {
        let mut secrets = Vec::new();
        for (place, value) in self.values() {
            place.note_secrets(value, &mut secrets);
        }
        secrets
    }

    /// Who must act if the upstream refuses them.
    pub(super) fn holder(&self) -> Holder {
        let mut held = self.origin.credentials.iter().map(|(_, credential)| credential.0.holder());
        if let Some(forwarded) = self.forwarded.first() {
            Holder::Forwarded(forwarded.header.to_owned())
        } else if let Some(personal) = held.find(|holder| *holder != Holder::Server) {
            personal
        } else if let Some((header, _)) = self.origin.forwards.first() {
            Holder::NotSent(header.clone())
        } else if self.held.is_empty() {
            Holder::Nobody
        } else {
            Holder::Server
        }
    }

    fn values(&self) -> impl Iterator<Item = (&Place, &str)> {
        let held = self
            .origin
            .credentials
            .iter()
            .zip(&self.held)
            .map(|((place, _), value)| (place, value.expose()));
        self.forwarded.iter().map(|forwarded| (forwarded.place, forwarded.value)).chain(held)
    }
}

fn forwarded_value<'a>(
    context: &'a Context,
    header: &'a str,
    place: &'a Place,
) -> Option<ForwardedValue<'a>> {
    let sent = context.0.caller.headers().get(header)?;
    let sent = str::from_utf8(sent.as_bytes()).ok().filter(|sent| !sent.is_empty())?;
    let stays_in_place =
        matches!(place, Place::Header(target) if target.eq_ignore_ascii_case(header));
    let value = match sent.split_once(' ') {
        Some((scheme, token)) if !stays_in_place && scheme.eq_ignore_ascii_case("bearer") => {
            token.trim_start()
        }
        _ => sent,
    };
    Some(ForwardedValue { header, place, value })
}

async fn held_values(origin: &Origin, context: &Context) -> Result<Vec<Secret>> {
    let mut values = Vec::new();
    for (_, credential) in &origin.credentials {
        values.push(credential.0.get(context, &origin.name).await?);
    }
    Ok(values)
}
