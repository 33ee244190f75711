//! Finds integers that a JavaScript client would round.

use heck::ToSnakeCase;
use serde_json::Value;
use sluicegate_client::RawJson;

/// Above this, two integers can read as the same number.
const MAX_SAFE: u64 = (1 << 53) - 1;
const MAX_DEPTH: usize = 64;

/// The first such integer, with its path. It reads the digits as they were sent.
pub(crate) fn find_large(content: &RawJson) -> Option<String> {
    find(content, 0).map(|(path, digits)| format!("{digits} at structuredContent{path}"))
}

fn find(json: &RawJson, depth: usize) -> Option<(String, String)> {
    if depth > MAX_DEPTH {
        return None;
    }
    let inside = |step: String, value: &RawJson| {
        find(value, depth + 1).map(|(path, digits)| (step + &path, digits))
    };
    if let Some(members) = json.object() {
        return members.iter().find_map(|(name, value)| inside(format!(".{name}"), value));
    }
    if let Some(items) = json.array() {
        return items
            .iter()
            .enumerate()
            .find_map(|(index, item)| inside(format!("[{index}]"), item));
    }
    let text = json.to_string();
    let digits = text.trim_start_matches('-');
    let is_integer = digits.bytes().all(|byte| byte.is_ascii_digit());
    (is_integer && !digits.parse().is_ok_and(|size: u64| size <= MAX_SAFE))
        .then(|| (String::new(), text))
}

/// Whether a property is an id whose schema allows such an integer. Counts and sizes never get
/// that large, so they are left alone.
pub(crate) fn is_large_id(name: &str, schema: &Value) -> bool {
    matches!(name.to_snake_case().rsplit('_').next(), Some("id" | "ids" | "snowflake"))
        && allows_large(schema)
}

fn allows_large(schema: &Value) -> bool {
    let branches = ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
    if branches.chain(schema.get("items")).any(allows_large) {
        return true;
    }
    let is_integer = schema["type"] == "integer"
        || schema["type"].as_array().is_some_and(|all| all.contains(&"integer".into()));
    let is_narrow = schema["format"]
        .as_str()
        .is_some_and(|format| matches!(format.trim_start_matches('u'), "int8" | "int16" | "int32"));
    let is_bounded = ["maximum", "exclusiveMaximum"]
        .iter()
        .any(|key| schema[key].as_f64().is_some_and(|bound| bound <= MAX_SAFE as f64));
    is_integer && !is_narrow && !is_bounded && schema.get("enum").or(schema.get("const")).is_none()
}
