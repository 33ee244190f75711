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
    path_variables: Vec<PathVariable>,
    query_variables: Vec<String>,
}

struct PathVariable {
    name: String,
    is_one_segment: bool,
}

impl Template {
    pub(super) fn parse(template: &str) -> Result<Self> {
        let invalid = |why: &str| Error::new(format!("its URI template is not valid: {why}"));
        let mut pattern = String::from("^");
        let (mut path_variables, mut query_variables) = (Vec::new(), Vec::new());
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
                path_variables.push(PathVariable { name: name.to_owned(), is_one_segment: false });
                pattern += "([^?#]+)";
            } else {
                path_variables
                    .push(PathVariable { name: expression.to_owned(), is_one_segment: true });
                pattern += "([^/?#]+)";
            }
        }
        let pattern = Regex::new(&format!("{pattern}{}$", regex::escape(rest)))
            .map_err(|error| invalid(&error.to_string()))?;
        let template = Self { pattern, path_variables, query_variables };
        for (position, name) in template.variables().enumerate() {
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err(invalid(&format!(
                    "{{{name}}} is none of {{name}}, {{+name}} and {{?name,other}}"
                )));
            }
            if template.variables().take(position).any(|earlier| earlier == name) {
                return Err(invalid(&format!("{{{name}}} stands twice")));
            }
        }
        Ok(template)
    }

    pub(super) fn has_variable(&self, name: &str) -> bool {
        self.variables().any(|known| known == name)
    }

    /// The variables as a JSON object, if the URI fits. A query that would lose something does not.
    pub(crate) fn arguments(&self, uri: &str) -> Option<Map<String, Value>> {
        let groups = self.pattern.captures(uri)?;
        let mut arguments = Map::new();
        for (variable, group) in self.path_variables.iter().zip(groups.iter().skip(1)) {
            let value = decoded(group?.as_str())?;
            if variable.is_one_segment && value.contains(SEPARATORS) {
                return None;
            }
            arguments.insert(variable.name.clone(), value.into());
        }
        let query = groups.get(self.path_variables.len() + 1).map_or("", |query| query.as_str());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=')?;
            let name = self.query_variables.iter().find(|known| *known == name)?;
            if arguments.insert(name.clone(), decoded(value)?.into()).is_some() {
                return None;
            }
        }
        Some(arguments)
    }

    fn variables(&self) -> impl Iterator<Item = &String> {
        self.path_variables.iter().map(|variable| &variable.name).chain(&self.query_variables)
    }
}

/// `None` for a value that could lead out of a folder that it is joined to, or cut a path short.
fn decoded(value: &str) -> Option<Cow<'_, str>> {
    let value = percent_decode_str(value).decode_utf8().ok()?;
    let climbs = value.split(SEPARATORS).any(|segment| segment == "..");
    (!climbs && !value.contains(char::is_control)).then_some(value)
}
