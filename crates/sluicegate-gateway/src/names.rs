//! The names under which a source's items are listed. Every client accepts `[A-Za-z0-9_-]{1,64}`.

use sha2::{Digest, Sha256};
use std::collections::HashMap;

const MAX_NAME: usize = 64;
const MAX_PREFIX: usize = 32;

/// What a source's names begin with, before the underscore.
pub(crate) fn prefix(source: &str) -> String {
    let plain = portable(source);
    if source.is_ascii() && (1..=MAX_PREFIX).contains(&plain.len()) {
        return plain;
    }
    with_digest(&plain, source, MAX_PREFIX)
}

/// The listed name of each item. It does not depend on their order, so replicas agree on it.
pub(crate) fn listed(prefix: &str, names: &[&str]) -> Vec<String> {
    let mut uses: HashMap<String, usize> = HashMap::new();
    for name in names {
        *uses.entry(portable(name)).or_default() += 1;
    }
    let list = |name: &&str| {
        let plain = portable(name);
        let whole = format!("{prefix}_{plain}");
        let would_clash = plain != *name && uses[&plain] > 1;
        if would_clash || whole.len() > MAX_NAME {
            with_digest(&whole, name, MAX_NAME)
        } else {
            whole
        }
    };
    names.iter().map(list).collect()
}

/// Eight hexadecimal digits that stand for `text`.
pub(crate) fn digest(text: &str) -> String {
    Sha256::digest(text)[..4].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn portable(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn with_digest(plain: &str, original: &str, limit: usize) -> String {
    let digest = digest(original);
    format!("{plain:.*}_{digest}", limit - digest.len() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_portable_distinct_and_independent_of_order() {
        let (long, longer) = ("x".repeat(70), "x".repeat(71));
        let mut names = vec!["a.b", "a_b", "a:b", "c.d", "検索", "表示", &long, &longer];
        let prefix = prefix("my server: 一");
        let first = listed(&prefix, &names);
        for (position, name) in first.iter().enumerate() {
            assert!(name.len() <= MAX_NAME && portable(name) == *name, "{name}");
            assert!(!first[..position].contains(name), "{name}");
        }
        assert_eq!([&first[1], &first[3]], [&format!("{prefix}_a_b"), &format!("{prefix}_c_d")]);
        names.reverse();
        assert!(listed(&prefix, &names).iter().rev().eq(&first));
    }
}
