//! Makes the request for one call.

mod check;
mod payload;

pub(crate) use check::{Call, Checkers, memory_to_check};

use crate::operation::{Argument, Location, METHOD_OVERRIDE, Need, Operation, Routes, Slashes};
use crate::style::{Layout, encoded};
use crate::template::fill;
use crate::tree::Tree;
use payload::Payload;
use sluicegate::upstream::Request;
use sluicegate::{Error, Result, Upstream};
use std::collections::HashMap;

/// Servers refuse longer paths, and the search for another route grows with the length.
const MAX_SEGMENT_BYTES: usize = 8 << 10;

impl Call<'_> {
    /// `served` are the operations that `routes` was made for.
    pub(crate) fn request(
        &self,
        upstream: &Upstream,
        routes: &Routes,
        served: &[Operation],
    ) -> Result<Request> {
        let operation = self.operation;
        let given = self.given()?;
        let mut segments = HashMap::new();
        let mut query = Vec::new();
        let mut cookies = Vec::new();
        let mut headers = operation.headers.clone();
        for &(argument, value) in &given {
            let (wire, style) = (&*argument.wire, argument.style);
            refuse_delimiter(argument, value)?;
            match argument.location {
                Location::Path(slashes) => {
                    _ = segments.insert(wire, segment(argument, slashes, value)?)
                }
                Location::Query => query.extend(style.pairs(wire, value)),
                Location::Cookie => cookies.extend(style.pairs(wire, value)),
                Location::Header => {
                    if let Some(text) = style.layout.header(value) {
                        headers.push((wire, text));
                    }
                }
                Location::Field | Location::Body => {}
            }
        }
        if let Some(route) = routes.other_reached(operation, &segments, served) {
            return Err(Error::arguments(match route.served {
                Some(other) => format!(
                    "the path would lead to the operation {}; call that if you mean it",
                    served[other].name
                ),
                None => {
                    "the path would lead to an operation that this server does not offer".into()
                }
            }));
        }
        // The keys of an exploded object become names.
        if query.iter().any(|pair| pair.split('=').next() == Some(METHOD_OVERRIDE)) {
            return Err(Error::arguments(format!("`{METHOD_OVERRIDE}` cannot be sent")));
        }
        if cookies.iter().any(|pair| pair.contains(';')) {
            return Err(Error::arguments("a cookie cannot hold `;`"));
        }
        if !cookies.is_empty() {
            headers.push(("cookie", cookies.join("; ")));
        }
        let mut target = fill(&operation.path, |name| segments.get(name));
        if !query.is_empty() {
            target.push(if target.contains('?') { '&' } else { '?' });
            target += &query.join("&");
        }

        let mut request = upstream.request_encoded(operation.method.clone(), &target);
        request = if operation.writes { request.writes() } else { request.read_only() };
        for (name, value) in &headers {
            request = request.header(name, value);
        }
        if let Some(offer) = &self.offer
            && let Some(payload) = Payload::new(offer, &self.body, &given)?
        {
            request = request.body(&payload.content_type, payload.bytes);
        }
        Ok(request)
    }

    /// The arguments that have a value. Only a body can say null.
    fn given(&self) -> Result<Vec<(&Argument, &Tree)>> {
        let value = |argument: &Argument| {
            self.values
                .get(&argument.name)
                .filter(|value| !value.is_null() || argument.is_in_body())
        };
        // A body keeps the caller's order, since some servers need a discriminator first.
        let by_name: HashMap<_, _> =
            self.body.arguments.iter().map(|argument| (&*argument.name, argument)).collect();
        let in_body = self.values.members().filter_map(|(name, _)| by_name.get(name).copied());
        let arguments = self.operation.parameters.iter().chain(in_body);
        let given: Vec<_> =
            arguments.filter_map(|argument| Some((argument, value(argument)?))).collect();
        let has_body = given.iter().any(|(argument, _)| argument.is_in_body());
        for argument in self.arguments() {
            let is_needed =
                argument.need == Need::Always || (has_body && argument.need == Need::WithBody);
            if is_needed && value(argument).is_none() {
                return Err(Error::arguments(format!("`{}` is required", argument.name)));
            }
        }
        Ok(given)
    }
}

/// Only a comma in a URL can be told from the same character inside an item.
fn refuse_delimiter(argument: &Argument, value: &Tree) -> Result {
    if let Layout::Joined(delimiter) = argument.style.layout
        && delimiter != ","
        && value.items().iter().any(|item| item.str().contains(delimiter))
    {
        let name = &argument.name;
        return Err(Error::arguments(format!(
            "the items of `{name}` are joined by {delimiter:?}, so none can hold that"
        )));
    }
    Ok(())
}

/// An empty segment would reach the collection above, and dots anything at all.
fn segment(argument: &Argument, slashes: Slashes, value: &Tree) -> Result<String> {
    let refuse = |why: &str| Err(Error::arguments(format!("`{}` {why}", argument.name)));
    let written = match (slashes, value) {
        (Slashes::Kept, Tree::String(text)) => {
            text.trim_start_matches('/').split('/').map(encoded).collect::<Vec<_>>().join("/")
        }
        _ => argument.style.layout.segment(&argument.wire, value),
    };
    let text = value.text();
    let has_dots = text.split(['/', '\\']).any(|part| matches!(part, "." | ".."));
    if written.is_empty() || text.is_empty() || value.is_empty() || has_dots {
        return refuse("must not be empty, or hold a `.` or `..` segment");
    }
    if slashes == Slashes::Refused && (written.contains("%2F") || written.contains("%5C")) {
        return refuse(
            "cannot hold a slash or a backslash. If it is meant to, the operator can allow that with --encode-slashes or --keep-slashes",
        );
    }
    if written.len() > MAX_SEGMENT_BYTES {
        return refuse(&format!("is longer than the {MAX_SEGMENT_BYTES} bytes that fit in a path"));
    }
    Ok(written)
}
