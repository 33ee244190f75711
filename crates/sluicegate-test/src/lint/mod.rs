//! Reads tool definitions as the strictest real clients do.

pub(crate) mod integers;
mod rules;

use heck::ToSnakeCase;
pub use rules::{Finding, Rule, Severity};
use serde_json::Value;
use std::collections::HashSet;

/// A tool whose name holds one of these words very likely changes something.
const WRITING_WORDS: &[&str] = &[
    "create", "delete", "deploy", "destroy", "drop", "edit", "exec", "execute", "insert", "kill",
    "move", "publish", "purge", "put", "remove", "rename", "save", "send", "set", "update",
    "upload", "write",
];
const READING_WORDS: &[&str] = &["get", "list", "read", "search", "find", "describe", "check"];
const PLACES_NAMED: usize = 5;

pub(crate) fn lint(tools: &[Value]) -> Vec<Finding> {
    let (mut hits, mut names) = (Vec::new(), HashSet::new());
    for tool in tools {
        let name = tool["name"].as_str().unwrap_or_default();
        let mut hit = |rule, detail: &str| hits.push((rule, format!("{name:.80}{detail:.200}")));
        if !is_portable(name) {
            hit(Rule::BadName, "");
        } else if !names.insert(name) {
            hit(Rule::BadName, " (listed twice)");
        }
        if tool["description"].as_str().is_none_or(|text| text.trim().is_empty()) {
            hit(Rule::NoDescription, "");
        }
        if ["readOnlyHint", "destructiveHint"]
            .iter()
            .all(|hint| !tool["annotations"][hint].is_boolean())
        {
            hit(
                if sounds_like_writing(name) { Rule::UndeclaredWrite } else { Rule::NoAnnotations },
                "",
            );
        }
        let input = &tool["inputSchema"];
        if input["type"] != "object"
            || !input["properties"].is_object()
            || input.get("oneOf").or(input.get("anyOf")).is_some()
        {
            hit(Rule::BadRoot, "");
        }
        let arguments = input["properties"].as_object().into_iter().flatten();
        for (key, _) in arguments.filter(|(key, _)| !is_portable(key)) {
            hit(Rule::BadArgumentName, &format!(".{key}"));
        }
        for (schema, is_input) in [(input, true), (&tool["outputSchema"], false)]
            .into_iter()
            .filter(|(schema, _)| !schema.is_null())
        {
            if let Err(error) = jsonschema::options().offline().build(schema) {
                hit(Rule::InvalidSchema, &format!(" ({error})"));
            }
            walk(schema, if is_input { "" } else { " output" }, is_input, &mut hit);
        }
    }
    Rule::ALL.iter().filter_map(|&rule| summarise(rule, &hits)).collect()
}

/// One finding for each rule, however many tools break it.
fn summarise(rule: Rule, hits: &[(Rule, String)]) -> Option<Finding> {
    let places: Vec<_> =
        hits.iter().filter(|(hit, _)| *hit == rule).map(|(_, place)| place.as_str()).collect();
    let rest = places
        .len()
        .checked_sub(PLACES_NAMED)
        .filter(|&rest| rest > 0)
        .map(|rest| format!(", and {rest} more"));
    let named = places[..places.len().min(PLACES_NAMED)].join(", ");
    (!places.is_empty()).then(|| rule.found(format!("{named}{}", rest.unwrap_or_default())))
}

fn walk(schema: &Value, path: &str, is_input: bool, hit: &mut impl FnMut(Rule, &str)) {
    let has_type = |schema: &Value, name: &str| {
        schema["type"] == name
            || schema["type"].as_array().is_some_and(|all| all.contains(&name.into()))
    };
    if has_type(schema, "array") && schema.get("items").is_none() {
        hit(Rule::ArrayWithoutItems, path);
    }
    if let Some(format) = schema["format"].as_str().filter(|format| is_odd_format(format)) {
        hit(Rule::OddFormat, &format!("{path} ({format})"));
    }
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        if property.is_boolean() {
            hit(Rule::BooleanSchema, &path);
        }
        if !is_input && integers::is_large_id(name, property) {
            hit(Rule::LargeInteger, &path);
        }
        let is_pair = |list: &Value| list.as_array().is_some_and(|list| list.len() == 2);
        let branches = &property["anyOf"];
        let is_nullable = (is_pair(&property["type"]) && has_type(property, "null"))
            || (is_pair(branches)
                && (has_type(&branches[0], "null") || has_type(&branches[1], "null")));
        if is_input
            && is_nullable
            && !schema["required"]
                .as_array()
                .is_some_and(|required| required.contains(&name.as_str().into()))
        {
            hit(Rule::NullUnion, &path);
        }
        walk(property, &path, is_input, hit);
    }
    for (name, definition) in
        ["$defs", "definitions"].iter().filter_map(|key| schema[key].as_object()).flatten()
    {
        walk(definition, &format!("{path} {name}"), is_input, hit);
    }
    let lists = ["anyOf", "oneOf", "allOf", "prefixItems"]
        .iter()
        .filter_map(|key| schema[key].as_array())
        .flatten();
    for inner in
        lists.chain(["items", "additionalProperties"].iter().filter_map(|key| schema.get(key)))
    {
        walk(inner, path, is_input, hit);
    }
}

/// Ajv's usual plug-in also knows OpenAPI's formats.
fn is_odd_format(format: &str) -> bool {
    let is_openapi = ["int32", "int64", "float", "double", "byte", "binary", "password", "url"]
        .contains(&format);
    !is_openapi && !jsonschema::options().is_known_format(jsonschema::Draft::Draft202012, format)
}

fn is_portable(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

fn sounds_like_writing(name: &str) -> bool {
    let words = name.to_snake_case();
    // The first verb decides, so that `get_update` reads.
    let mut verbs = words
        .split('_')
        .filter(|word| WRITING_WORDS.contains(word) || READING_WORDS.contains(word));
    verbs.next().is_some_and(|verb| WRITING_WORDS.contains(&verb))
}
