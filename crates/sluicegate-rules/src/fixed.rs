//! Arguments and headers that the operator sets.

use crate::access::refuse;
use crate::text::fold;
use serde::Deserialize;
use serde_json::Value;
use sluicegate::rules::Requester;
use sluicegate::{Error, Result, RpcError};
use sluicegate_wire::json::{Node, ObjectWriter, write_value};
use std::borrow::Cow;
use std::str::FromStr;

/// An argument or a header, and its value.
#[derive(Clone, Debug, PartialEq)]
pub struct Fixed {
    /// Its name.
    pub name: String,
    /// What it is set to.
    pub value: FixedValue,
}

/// What an argument or a header is set to.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum FixedValue {
    /// One of the caller's claims. A caller who lacks it is refused.
    Claim {
        /// Its name, or its dotted path.
        claim: String,
    },
    /// The same for every caller.
    Constant(Value),
}

/// Reads `NAME=VALUE` or `NAME=claim:CLAIM`.
impl FromStr for Fixed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, value) = text.split_once('=').ok_or("write NAME=VALUE or NAME=claim:CLAIM")?;
        let value = match value.strip_prefix("claim:") {
            Some(claim) => FixedValue::Claim { claim: claim.to_owned() },
            None => FixedValue::Constant(value.into()),
        };
        Ok(Self { name: name.to_owned(), value })
    }
}

impl Fixed {
    pub(crate) fn value_for<'a>(
        &'a self,
        caller: Requester<'a>,
    ) -> Result<Cow<'a, Value>, RpcError> {
        let claim = match &self.value {
            FixedValue::Constant(value) => return Ok(Cow::Borrowed(value)),
            FixedValue::Claim { claim } => claim,
        };
        let found = caller.identity().and_then(|identity| {
            let claims = identity.json();
            let by_path = || claim.split('.').fold(claims, |value, key| &value[key]);
            match claims.get(claim).unwrap_or_else(by_path) {
                Value::Null if claim == "sub" => Some(Cow::Owned(identity.subject().into())),
                Value::Null => None,
                value => (value != "").then_some(Cow::Borrowed(value)),
            }
        });
        found.ok_or_else(|| {
            refuse(
                caller,
                &format!("{} is fixed to the claim {claim}, which the caller lacks", self.name),
            )
        })
    }

    /// Its value for this caller, as a header holds it.
    ///
    /// # Errors
    ///
    /// A refusal, if the caller lacks the claim or a header cannot hold it.
    pub fn header_value(&self, caller: Requester<'_>) -> Result<String, RpcError> {
        let text = as_text(&*self.value_for(caller)?);
        if text.contains(char::is_control) || text.trim() != text {
            return Err(refuse(caller, &format!("the {} header cannot hold its value", self.name)));
        }
        Ok(text)
    }
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The arguments as JSON, with the fixed ones added. Another value for one of those is refused, not
/// replaced, since the model would believe that it had reached what it named.
pub(crate) fn fix_arguments(
    all: &[Fixed],
    caller: Requester<'_>,
    sent: Node<'_>,
) -> Result<String> {
    if !sent.is_object() {
        return Err(Error::arguments("they must be an object"));
    }
    let mut values = Vec::with_capacity(all.len());
    for fixed in all {
        values.push((fold(&fixed.name), fixed, fixed.value_for(caller)?));
    }
    let mut kept = Vec::new();
    for (name, given) in sent.members() {
        let folded = fold(name);
        let Some((_, fixed, value)) = values.iter().find(|(other, ..)| *other == folded) else {
            kept.push((name, given));
            continue;
        };
        if !given.is_null() && as_text(&given.to_value()) != as_text(value) {
            caller.record_refused(&format!("{} is fixed", fixed.name));
            return Err(Error::arguments(format!(
                "the operator sets `{}`; leave it out",
                fixed.name
            )));
        }
    }
    let mut json = Vec::new();
    ObjectWriter::write(&mut json, |arguments| {
        for (_, fixed, value) in &values {
            write_value(arguments.escaped_key(&fixed.name), value);
        }
        for (name, given) in kept {
            arguments.raw(name, &given.json());
        }
    });
    Ok(String::from_utf8(json)?)
}
