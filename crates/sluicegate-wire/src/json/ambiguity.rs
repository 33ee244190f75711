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
    let mut names = members.map(|(name, _)| name);
    if let Some(reserved) = names.clone().find(|name| name.starts_with(SERDE_JSON_MARK)) {
        return Some(reserved);
    }
    if names.len() > FEW_MEMBERS {
        let mut sorted = Vec::from_iter(names);
        sorted.sort_unstable();
        return sorted.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
    }
    while let Some(name) = names.next() {
        if names.clone().any(|later| later == name) {
            return Some(name);
        }
    }
    None
}
