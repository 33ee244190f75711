//! Follows references within an allowance of work, since a few of them can multiply to any size.

use crate::description::Description;
use serde_json::Value;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

const MAX_HOPS: usize = 32;
/// What looking at one member costs, besides the bytes of its name.
pub(crate) const STEP: usize = 32;

pub(crate) struct Walk<'a> {
    pub(crate) description: &'a Description,
    /// Roughly in bytes.
    left: Cell<usize>,
    /// By the address of the original.
    copies: RefCell<HashMap<*const Value, Arc<Value>>>,
}

/// An object, and those that its `$ref` leads through.
#[derive(Clone)]
pub(crate) struct Linked<'a> {
    references: Vec<&'a Value>,
    pub(crate) end: &'a Value,
}

impl<'a> Linked<'a> {
    /// A member that may stand beside a `$ref`, where it overrides the target's.
    pub(crate) fn nearest(&self, key: &str) -> &'a Value {
        self.references.iter().find_map(|value| value.get(key)).unwrap_or(&self.end[key])
    }
}

impl<'a> Walk<'a> {
    pub(crate) fn new(description: &'a Description, allowance: usize) -> Self {
        Self { description, left: allowance.into(), copies: RefCell::default() }
    }

    /// With enough for every operation of the largest real descriptions.
    pub(crate) fn whole(description: &'a Description) -> Self {
        Self::new(description, 1 << 30)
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
    pub(crate) fn spend_on(&self, value: &Value) -> Result<(), String> {
        self.spend(STEP + value.as_str().map_or(0, str::len))?;
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.spend_on(item)),
            Value::Object(members) => members.iter().try_for_each(|(key, member)| {
                self.spend(key.len()).and_then(|()| self.spend_on(member))
            }),
            _ => Ok(()),
        }
    }

    /// What the value's own `$ref` names.
    pub(crate) fn target(&self, value: &Value) -> Result<Option<&'a Value>, String> {
        let Some(reference) = value["$ref"].as_str() else { return Ok(None) };
        self.spend(STEP + reference.len())?;
        self.description.find(reference).map(Some)
    }

    /// Follows `$ref` until it reaches something else.
    pub(crate) fn follow(&self, value: &'a Value) -> Result<Linked<'a>, String> {
        let mut linked = Linked { references: Vec::new(), end: value };
        while let Some(target) = self.target(linked.end)? {
            if linked.references.len() == MAX_HOPS {
                return Err("its references go round in a circle".into());
            }
            linked.references.push(std::mem::replace(&mut linked.end, target));
        }
        Ok(linked)
    }

    /// Like `follow`, for a caller that may read all of what it finds.
    pub(crate) fn open(&self, value: &'a Value) -> Result<Linked<'a>, String> {
        let linked = self.follow(value)?;
        for value in linked.references.iter().copied().chain([linked.end]).skip(1) {
            self.spend_on(value)?;
        }
        Ok(linked)
    }

    /// A copy that every operation which uses the value has in common.
    pub(crate) fn share(&self, value: &'a Value) -> Arc<Value> {
        self.copies.borrow_mut().entry(value).or_insert_with(|| value.clone().into()).clone()
    }
}

/// The items of what should be a list.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The members of what should be an object.
pub(crate) fn members(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, member)| (&**key, member))
}
