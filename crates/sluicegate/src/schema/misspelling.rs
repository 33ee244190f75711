//! Catches an argument whose name is nearly right. Ignoring it would run the call without it.
//!
//! Any other unknown name is ignored, because some clients add members of their own to every call.

use crate::wire::Node;
use serde_json::Value;

/// Shorter names are one letter apart by chance.
const MIN_LETTERS: usize = 4;
/// Bounds the work, which grows with the number of names times the number of properties.
const MAX_UNKNOWN: usize = 16;
const MAX_NAME_BYTES: usize = 64;

/// Says which argument was meant, if an unknown name resembles one that was left out.
pub(super) fn find(arguments: Node<'_>, schema: &Value) -> Option<String> {
    let properties = schema.get("properties")?.as_object()?;
    let mut unknown = (arguments.members().map(|(name, _)| name))
        .filter(|name| !properties.contains_key(*name) && name.len() <= MAX_NAME_BYTES)
        .filter(|_| schema.get("additionalProperties").is_none_or(|others| others == false))
        .take(MAX_UNKNOWN);
    unknown.find_map(|name| {
        let meant = (properties.keys())
            .find(|known| resembles(name, known) && arguments.get(known).is_none())?;
        Some(format!("there is no `{name}`; did you mean `{meant}`?"))
    })
}

/// Whether the names differ only in style, or by one letter or one swap of letters.
fn resembles(name: &str, known: &str) -> bool {
    let [name, known] =
        [name, known].map(|name| name.replace(['_', '-'], "").to_lowercase().into_bytes());
    let (mut left, mut right) = (&name[..], &known[..]);
    while let ([a, rest @ ..], [b, others @ ..]) = (left, right)
        && a == b
    {
        (left, right) = (rest, others);
    }
    let [after_left, after_right] = [left, right].map(|rest| rest.get(1..).unwrap_or_default());
    let is_swap =
        matches!((left, right), ([a, b, x @ ..], [c, d, y @ ..]) if (a, b, x) == (d, c, y));
    let is_one_off =
        is_swap || after_left == after_right || left == after_right || after_left == right;
    name == known || (known.len() >= MIN_LETTERS && is_one_off)
}
