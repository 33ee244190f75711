//! Matches URIs against the part of RFC 6570 that can be read backwards without guessing.

use crate::error::{Error, Result};
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::{Map, Value};
use std::borrow::Cow;

const SEPARATORS: [char; 2] = ['/', '\\'];

pub(crate) struct Template {
    /// One group for each path variable, and then one for the query if there are query variables.
    pattern: Regex,
    /// Each with whether it is a single segment.
    path_variables: Vec<(String, bool)>,
    query_variables: Vec<String>,
}

impl Template {
    pub(super) fn parse(template: &str) -> Result<Self> {
        let invalid = |why: &str| Error::new(format!("its URI template is not valid: {why}"));
        let (mut pattern, mut path_variables, mut query_variables) =
            (String::from("^"), Vec::new(), Vec::new());
        let mut rest = template;
        while let Some((literal, after)) = rest.split_once('{') {
            let (expression, after) =
                after.split_once('}').ok_or_else(|| invalid("a `{` is never closed"))?;
            pattern += &regex::escape(literal);
            rest = after;
            if let Some(names) = expression.strip_prefix('?') {
                if !rest.is_empty() {
                    return Err(invalid("{?..} must come last"));
                }
                query_variables.extend(names.split(',').map(str::to_owned));
                pattern += r"(?:\?([^#]*))?";
            } else if let Some(name) = expression.strip_prefix('+').or(expression.strip_suffix('*'))
            {
                path_variables.push((name.to_owned(), false));
                pattern += "([^?#]+)";
            } else {
                path_variables.push((expression.to_owned(), true));
                pattern += "([^/?#]+)";
            }
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if let Some(odd) = path_variables
            .iter()
            .map(|(name, _)| name)
            .chain(&query_variables)
            .find(|name| !is_name(name))
        {
            return Err(invalid(&format!(
                "{{{odd}}} is none of {{name}}, {{+name}} and {{?name,other}}"
            )));
        }
        let pattern = Regex::new(&format!("{pattern}{}$", regex::escape(rest)))
            .map_err(|error| invalid(&error.to_string()))?;
        Ok(Self { pattern, path_variables, query_variables })
    }

    pub(super) fn has_variable(&self, name: &String) -> bool {
        self.path_variables.iter().any(|(known, _)| known == name)
            || self.query_variables.contains(name)
    }

    /// The variables as a JSON object, if the URI fits.
    pub(crate) fn arguments(&self, uri: &str) -> Option<Value> {
        let groups = self.pattern.captures(uri)?;
        let mut arguments = Map::new();
        for ((name, is_one_segment), group) in self.path_variables.iter().zip(groups.iter().skip(1))
        {
            let value = decoded(group?.as_str())
                .filter(|value| !(*is_one_segment && value.contains(SEPARATORS)))?;
            arguments.insert(name.clone(), value.into());
        }
        let query = groups.get(self.path_variables.len() + 1).map_or("", |query| query.as_str());
        for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            if self.query_variables.iter().any(|known| known == name) {
                arguments.insert(name.to_owned(), decoded(value)?.into());
            }
        }
        Some(arguments.into())
    }
}

/// `None` for a value that could lead out of a folder that it is joined to, or cut a path short.
fn decoded(value: &str) -> Option<Cow<'_, str>> {
    let value = percent_decode_str(value).decode_utf8().ok()?;
    let climbs = value.split(SEPARATORS).any(|segment| segment == "..");
    (!climbs && !value.contains(char::is_control)).then_some(value)
}
