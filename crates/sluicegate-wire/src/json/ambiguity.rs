//! Finds JSON that two readers could take differently. A gateway, middleware and a handler must
//! never see different requests.

use super::decode::SERDE_JSON_MARK;
use super::tape::{Members, Node};

/// Up to this many names are checked without sorting them, which needs no allocation.
const FEW_MEMBERS: usize = 16;

/// A member's name, at any depth, that is repeated or that serde_json reserves.
pub fn ambiguous_name(value: Node<'_>) -> Option<&str> {
    value.objects().find_map(ambiguous_member)
}

fn ambiguous_member(members: Members<'_>) -> Option<&str> {
    let names = members.map(|(name, _)| name);
    let is_reserved = |name: &str| name.starts_with(SERDE_JSON_MARK);
    if names.len() > FEW_MEMBERS {
        let mut sorted = Vec::from_iter(names);
        sorted.sort_unstable();
        let repeated = sorted.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
        return sorted.iter().copied().find(|name| is_reserved(name)).or(repeated);
    }
    let mut fingerprints = 0;
    for (index, name) in names.clone().enumerate() {
        let may_be_repeated = fingerprints & fingerprint(name) != 0;
        if is_reserved(name) || (may_be_repeated && names.clone().take(index).any(|it| it == name))
        {
            return Some(name);
        }
        fingerprints |= fingerprint(name);
    }
    None
}

/// One bit, which is the same for equal names and seldom for others.
fn fingerprint(name: &str) -> u64 {
    let last = name.bytes().last().unwrap_or_default();
    1 << ((name.len() * 5 + usize::from(last)) % 64)
}
