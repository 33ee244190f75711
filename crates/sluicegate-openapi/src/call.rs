//! Makes the request for one call.

use crate::description::Description;
use crate::operation::{Argument, FIELDS, Location, METHOD_OVERRIDE, Need, Operation};
use crate::style::{encoded, is_empty, plain};
use crate::template::fill;
use crate::walk::items;
use serde_json::Value;
use sluicegate::upstream::Request;
use sluicegate::{Checker, Error, Result, Upstream};
use std::collections::HashMap;

impl Operation {
    /// The arguments, checked and repaired. Nothing reaches the upstream before this has passed.
    pub(crate) fn conform(&self, description: &Description, arguments: Value) -> Result<Value> {
        let checker = self.checker.get_or_init(|| {
            // A pattern in another dialect is left to the upstream, and must not cost the other checks.
            let compile =
                |keeps_patterns| Checker::new(self.enforced_schema(description, keeps_patterns));
            compile(true).or_else(|_| compile(false)).map_err(|error| error.to_string())
        });
        checker
            .as_ref()
            .map_err(|why| Error::new(format!("{} cannot be called: {why}", self.name)))?
            .conform(arguments)
    }

    /// The arguments that have a value. Only a body can say null.
    fn given<'a>(&'a self, arguments: &'a Value) -> Result<Vec<(&'a Argument, &'a Value)>> {
        let value = |argument: &Argument| {
            arguments.get(&argument.name).filter(|value| !value.is_null() || argument.is_in_body())
        };
        let given: Vec<_> = self
            .arguments
            .iter()
            .filter_map(|argument| Some((argument, value(argument)?)))
            .collect();
        let has_body = given.iter().any(|(argument, _)| argument.is_in_body());
        let is_needed = |argument: &Argument| {
            argument.is_in_path() || (has_body && argument.need == Need::WithBody)
        };
        match self
            .arguments
            .iter()
            .find(|argument| is_needed(argument) && value(argument).is_none())
        {
            Some(missing) => Err(Error::arguments(format!("`{}` is required", missing.name))),
            None => Ok(given),
        }
    }

    pub(crate) fn request(&self, upstream: &Upstream, arguments: &Value) -> Result<Request> {
        let given = self.given(arguments)?;
        let (mut segments, mut query, mut cookies, mut headers) =
            (HashMap::new(), Vec::new(), Vec::new(), Vec::new());
        for &(argument, value) in &given {
            let (wire, style) = (&*argument.wire, argument.style);
            match argument.location {
                Location::Path | Location::FilePath => {
                    _ = segments.insert(wire, path_text(argument, value)?)
                }
                Location::Query => query.extend(style.pairs(wire, value)),
                Location::Cookie => cookies.extend(style.pairs(wire, value)),
                Location::Header => {
                    headers.extend(style.layout.header(value).map(|text| (wire, text)))
                }
                Location::Field | Location::Body => {}
            }
        }
        // The keys of an exploded object become names.
        if query.iter().any(|pair| pair.split('=').next() == Some(METHOD_OVERRIDE)) {
            return Err(Error::arguments(format!("`{METHOD_OVERRIDE}` cannot be sent")));
        }
        let mut target = fill(&self.path, |name| segments.get(name).map(String::as_str));
        if !query.is_empty() {
            target = format!(
                "{target}{}{}",
                if target.contains('?') { '&' } else { '?' },
                query.join("&")
            );
        }
        headers.extend((!cookies.is_empty()).then(|| ("cookie", cookies.join("; "))));
        let request = upstream.request_encoded(self.method.clone(), &target);
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        Ok(match self.body.as_ref().map(|body| body.encode(&given)).transpose()?.flatten() {
            Some((content_type, bytes)) => request.body(&content_type, bytes),
            None => request,
        })
    }
}

/// An empty segment would reach the collection above, and dots anything at all.
fn path_text(argument: &Argument, value: &Value) -> Result<String> {
    let text = plain(value);
    let written = if argument.location == Location::FilePath {
        text.trim_matches('/').split('/').map(encoded).collect::<Vec<_>>().join("/")
    } else {
        argument.style.layout.segment(&argument.wire, value)
    };
    let has_dots = text.split(['/', '\\']).any(|part| matches!(part, "." | ".."));
    if written.is_empty() || text.is_empty() || is_empty(value) || has_dots {
        return Err(Error::arguments(format!(
            "`{}` must not be empty, or hold a `.` or `..` segment",
            argument.name
        )));
    }
    Ok(written)
}

pub(crate) fn wanted_fields(arguments: &Value) -> Vec<&str> {
    items(&arguments[FIELDS]).iter().filter_map(Value::as_str).collect()
}
