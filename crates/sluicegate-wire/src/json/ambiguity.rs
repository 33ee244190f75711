//! Finds JSON that two readers could take differently. A gateway, middleware and a handler must
//! never see different requests.

use super::decode::SERDE_JSON_MARK;
use super::tape::{Members, Node};

/// Up to this many names are compared pair by pair, which needs no allocation.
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
    let mut earlier = [""; FEW_MEMBERS];
    for (index, name) in names.enumerate() {
        if is_reserved(name) || earlier[..index].contains(&name) {
            return Some(name);
        }
        earlier[index] = name;
    }
    None
}
