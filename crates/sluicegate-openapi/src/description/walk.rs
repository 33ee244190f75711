//! Follows references within an allowance of work, since a few of them can multiply to any size.

use super::Description;
use crate::tree::Tree;
use std::cell::Cell;

const MAX_HOPS: usize = 32;
/// What looking at one value costs, besides the bytes of its text.
pub(crate) const STEP: usize = 32;

pub(crate) struct Walk<'a> {
    pub(crate) description: &'a Description,
    /// Roughly in bytes.
    left: Cell<usize>,
}

/// An object, and those whose `$ref` led to it.
#[derive(Clone)]
pub(crate) struct Resolved<'a> {
    references: Vec<&'a Tree>,
    pub(crate) target: &'a Tree,
}

impl<'a> Resolved<'a> {
    /// A member that may stand beside a `$ref`, where it overrides the target's.
    pub(crate) fn nearest(&self, key: &str) -> &'a Tree {
        self.references.iter().find_map(|node| node.get(key)).unwrap_or(&self.target[key])
    }
}

impl<'a> Walk<'a> {
    pub(crate) fn new(description: &'a Description, allowance: usize) -> Self {
        Self { description, left: allowance.into() }
    }

    /// With enough for every operation of the largest real descriptions.
    pub(crate) fn whole(description: &'a Description) -> Self {
        Self::new(description, 1 << 30)
    }

    /// With enough for one call, or for one answer about an operation.
    pub(crate) fn for_one_call(description: &'a Description) -> Self {
        Self::new(description, 32 << 20)
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.left.get() == 0
    }

    pub(crate) fn spend(&self, cost: usize) -> Result<(), String> {
        self.left.set(self.left.get().saturating_sub(cost));
        if self.is_spent() {
            Err("its references multiply beyond any real API's".into())
        } else {
            Ok(())
        }
    }

    /// Pays for looking at all of a value.
    pub(crate) fn spend_on(&self, node: &Tree) -> Result<(), String> {
        self.spend(STEP + node.str().len())?;
        match node {
            Tree::Array(items) => items.iter().try_for_each(|item| self.spend_on(item)),
            Tree::Object(members) => members.iter().try_for_each(|member| {
                self.spend(member.name.len())?;
                self.spend_on(&member.value)
            }),
            _ => Ok(()),
        }
    }

    /// What the node's own `$ref` names.
    pub(crate) fn target(&self, node: &Tree) -> Result<Option<&'a Tree>, String> {
        let Some(reference) = node["$ref"].as_str() else { return Ok(None) };
        self.spend(STEP + reference.len())?;
        self.description.find(reference).map(Some)
    }

    /// Follows `$ref` until it reaches something else.
    pub(crate) fn follow<'n>(&self, node: &'n Tree) -> Result<Resolved<'n>, String>
    where
        'a: 'n,
    {
        let mut resolved = Resolved { references: Vec::new(), target: node };
        while let Some(target) = self.target(resolved.target)? {
            if resolved.references.len() == MAX_HOPS {
                return Err("its references go round in a circle".into());
            }
            resolved.references.push(std::mem::replace(&mut resolved.target, target));
        }
        Ok(resolved)
    }

    /// Like `follow`, for a caller that may read all of what it finds.
    pub(crate) fn open(&self, node: &'a Tree) -> Result<Resolved<'a>, String> {
        let resolved = self.follow(node)?;
        for node in resolved.references.iter().copied().chain([resolved.target]).skip(1) {
            self.spend_on(node)?;
        }
        Ok(resolved)
    }
}
