//! Arguments that clients repeat in `Mcp-Param-*` headers.

use crate::error::{Error, Result};
use http::HeaderName;
use serde_json::Value;

const KEYWORD: &str = "x-mcp-header";

pub(crate) struct Mirrored {
    pub(crate) header: HeaderName,
    /// The chain of property names that leads to the argument.
    pub(crate) path: Vec<String>,
}

impl Mirrored {
    /// Clients drop a tool that breaks the rules checked here.
    pub(super) fn find_all(schema: &Value) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        let marked = count(schema);
        if marked > 0 {
            find(schema, &mut Vec::new(), &mut found)?;
        }
        if found.len() != marked {
            return Err(Error::new(format!(
                "{KEYWORD} may mark only properties, outside arrays, unions and references"
            )));
        }
        Ok(found)
    }
}

fn find(schema: &Value, path: &mut Vec<String>, found: &mut Vec<Mirrored>) -> Result {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        path.push(name.clone());
        if let Some(suffix) = property[KEYWORD].as_str() {
            let invalid = |why| Error::new(format!("the header for `{name}` {why}"));
            let header = HeaderName::try_from(format!("mcp-param-{suffix}"))
                .ok()
                .filter(|_| !suffix.is_empty());
            let header = header.ok_or_else(|| invalid("is not a valid header name"))?;
            if !matches!(property["type"].as_str(), Some("string" | "integer" | "boolean")) {
                return Err(invalid("needs an argument that is a string, an integer or a boolean"));
            }
            if found.iter().any(|other| other.header == header) {
                return Err(invalid("is already used by another argument"));
            }
            found.push(Mirrored { header, path: path.clone() });
        }
        find(property, path, found)?;
        path.pop();
    }
    Ok(())
}

fn count(value: &Value) -> usize {
    match value {
        Value::Object(members) => members
            .iter()
            .map(|(key, value)| usize::from(key == KEYWORD && value.is_string()) + count(value))
            .sum(),
        Value::Array(items) => items.iter().map(count).sum(),
        _ => 0,
    }
}
