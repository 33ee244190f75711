//! Finds the arguments that an input schema declares, wherever it declares them.

use serde_json::Value;

/// Bounds the work on a schema that refers to itself.
const MAX_PARTS: usize = 256;

/// The JSON pointers of the schemas that describe the arguments' own object: the root, and
/// whatever that refers to or combines.
pub fn root_parts(schema: &Value) -> Vec<String> {
    let (mut parts, mut next) = (vec![String::new()], 0);
    while let Some(pointer) = parts.get(next).filter(|_| next < MAX_PARTS).cloned() {
        next += 1;
        let Some(part) = schema.pointer(&pointer) else { continue };
        if let Some(target) = part["$ref"].as_str().and_then(|target| target.strip_prefix('#')) {
            let target =
                percent_encoding::percent_decode_str(target).decode_utf8_lossy().into_owned();
            if !parts.contains(&target) {
                parts.push(target);
            }
        }
        for keyword in ["allOf", "anyOf", "oneOf"] {
            let count = part[keyword].as_array().map_or(0, Vec::len);
            parts.extend((0..count).map(|index| format!("{pointer}/{keyword}/{index}")));
        }
        for keyword in ["then", "else"].into_iter().filter(|keyword| part.get(keyword).is_some()) {
            parts.push(format!("{pointer}/{keyword}"));
        }
    }
    parts
}

/// The name of each argument, once.
pub(crate) fn argument_names(schema: &Value) -> Vec<String> {
    let parts = root_parts(schema);
    let properties =
        parts.iter().filter_map(|part| schema.pointer(part)?["properties"].as_object());
    let mut names = Vec::from_iter(properties.flat_map(|properties| properties.keys().cloned()));
    names.sort();
    names.dedup();
    names
}
