//! What an API offers, as its description has it, and which operations differ from their pins.
//!
//! The description's own words are pinned, rather than the tools made of them, so that a lock file
//! still holds after an upgrade.

use crate::description::Description;
use crate::operation::Operation;
use crate::tree::Tree;
use serde_json::{Value, json};
use sluicegate_rules::Definitions;
use std::collections::{HashMap, HashSet};

pub(crate) fn offer(description: &Description, operations: &[Operation]) -> Definitions {
    let mut offer = Definitions::default();
    offer.instructions = Some(description.title().to_owned());
    for operation in operations {
        let [own, of_path] = &operation.written;
        let mut pinned = json!({
            "request": format!("{} {}", operation.method, operation.path),
            "operation": to_value(own),
        });
        for key in ["summary", "description", "parameters"] {
            if let Some(shared) = of_path.get(key) {
                pinned["pathItem"][key] = to_value(shared);
            }
        }
        offer.tools.insert(operation.name.clone(), pinned);
    }
    let mut wanted = Vec::from_iter(offer.tools.values().flat_map(references).map(str::to_owned));
    while let Some(reference) = wanted.pop() {
        let Ok(target) = description.find(&reference) else { continue };
        if offer.definitions.contains_key(&reference) {
            continue;
        }
        let mut pinned = to_value(target);
        // A subtype refers to its base, and yet is shown wherever the base is.
        for (name, subtype) in description.extensions_of(target) {
            if pinned.get("discriminator").is_some() {
                pinned["x-subtypes"][name] = to_value(subtype);
            }
        }
        wanted.extend(references(&pinned).into_iter().map(str::to_owned));
        offer.definitions.insert(reference, pinned);
    }
    offer
}

/// The operations that are new or have changed, or that refer to something that is or has.
pub(crate) fn unpinned<'a>(offer: &'a Definitions, pins: &Definitions) -> Vec<&'a str> {
    let mut users = HashMap::<&str, Vec<&str>>::new();
    let mut found = Vec::new();
    for (name, definition) in &offer.definitions {
        for reference in references(definition) {
            users.entry(reference).or_default().push(name);
        }
        if pins.definitions.get(name) != Some(definition) {
            found.push(name.as_str());
        }
    }
    let mut changed = HashSet::new();
    while let Some(name) = found.pop() {
        if changed.insert(name) {
            found.extend(users.remove(name).unwrap_or_default());
        }
    }
    let differing = offer.tools.iter().filter(|(name, operation)| {
        pins.tools.get(*name) != Some(operation)
            || references(operation).iter().any(|reference| changed.contains(reference))
    });
    differing.map(|(name, _)| name.as_str()).collect()
}

/// Every string that could be a reference. A discriminator's mapping holds them outside any `$ref`.
fn references(value: &Value) -> Vec<&str> {
    let (mut found, mut unread) = (Vec::new(), vec![value]);
    while let Some(value) = unread.pop() {
        match value {
            Value::String(text) if text.starts_with("#/") => found.push(text.as_str()),
            Value::Array(items) => unread.extend(items),
            Value::Object(members) => unread.extend(members.values()),
            _ => {}
        }
    }
    found
}

/// A number that is too large for a `Value` is kept as its digits.
fn to_value(tree: &Tree) -> Value {
    match tree {
        Tree::Array(items) => items.iter().map(to_value).collect(),
        Tree::Object(_) => tree.members().map(|(name, member)| (name, to_value(member))).collect(),
        scalar => scalar.to_value().unwrap_or_else(|| scalar.text().into()),
    }
}
