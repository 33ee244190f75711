//! Fixes the fields of a body that a model gives whole, as it does a union or an open object.

use super::{Location, Offer, Operation};
use crate::description::{Description, Walk};
use crate::schema::{Direction, fields_within};
use crate::tree::MAX_DEPTH;
use serde_json::Value;
use sluicegate::rules::{ItemInfo, ItemRules, Requester};
use sluicegate::{Error, RawJson, Result};
use sluicegate_rules::{AppliedRules, RuleSet};
use sluicegate_wire::json::Tape;
use std::collections::HashMap;
use std::sync::Arc;

pub(crate) struct FixedBody {
    /// The argument that holds the body.
    argument: String,
    /// Rules that treat the body's fields as arguments.
    rules: Arc<AppliedRules>,
}

impl Operation {
    /// Finds the fixed fields of a whole body, and returns their names. It also withdraws each media
    /// type in which a fixed field would be out of reach.
    pub(crate) fn plan_fixed_body(
        &mut self,
        item: &ItemInfo,
        rules: &RuleSet,
        description: &Description,
    ) -> Vec<String> {
        let Some(shown) = self.shown_bodies(description).into_iter().next() else {
            return Vec::new();
        };
        let Some(body) = &mut self.body else { return Vec::new() };
        let fixed_in = |offer: &Offer| {
            let walk = Walk::for_one_call(description);
            let fields =
                fields_within(&walk, std::slice::from_ref(&offer.schema), Direction::Request);
            let arguments = Vec::from_iter(fields.iter().map(|field| field.name.to_string()));
            let mut fields = ItemInfo { arguments, ..item.clone() };
            let applied = rules.apply(&fields, &HashMap::new());
            fields.arguments.retain(|name| applied.is_fixed(name));
            (fields.arguments, applied)
        };
        let (names, rules) = fixed_in(&body.offers[0]);
        // A call under another type still gets the best one's fixed fields, and fails if it has no place for them.
        // A JSON Patch names fields inside its steps, where they cannot be fixed.
        let may_patch = names.is_empty() || body.offers[0].is_json_patch;
        body.offers.retain(|offer| {
            (may_patch || !offer.is_json_patch)
                && fixed_in(offer).0.iter().all(|name| names.contains(name))
        });
        let whole = shown.into_iter().find(|argument| argument.location == Location::Body);
        let Some(whole) = whole.filter(|_| !names.is_empty()) else { return Vec::new() };
        self.fixed_body = Some(FixedBody { argument: whole.name, rules });
        names
    }
}

impl FixedBody {
    /// The call's arguments, with the fixed fields in the body, or in each item if it is a list.
    pub(crate) fn fix(&self, arguments: &RawJson, caller: Requester<'_>) -> Result<RawJson> {
        let fix_object = |object: &RawJson| -> Result<RawJson> {
            if !object.is_object() {
                let why = format!(
                    "`{}` must hold an object, since the operator sets a field of it",
                    self.argument
                );
                return Err(Error::arguments(why));
            }
            let mut tape = Tape::new();
            let sent = tape.read(object.as_bytes(), MAX_DEPTH).map_err(Error::arguments)?;
            Ok(self.rules.fix(caller, sent)?.map_or(Ok(object.clone()), RawJson::new)?)
        };
        let mut arguments =
            arguments.object().ok_or_else(|| Error::arguments("they must be an object"))?;
        let body = arguments.get(&self.argument).cloned().unwrap_or(RawJson::EMPTY);
        let body = match body.array() {
            Some(items) => items.iter().map(fix_object).collect::<Result<_>>()?,
            None => fix_object(&body)?,
        };
        arguments.insert(self.argument.clone(), body);
        Ok(arguments.into())
    }

    /// Leaves the fixed fields out of the body's schema, as a model is shown it.
    pub(crate) fn hide(&self, schema: &mut Value) {
        *schema = self.rules.without_fixed(&RawJson::from(&*schema)).parse().unwrap_or_default();
        for keyword in ["anyOf", "oneOf"] {
            for branch in
                schema.get_mut(keyword).and_then(Value::as_array_mut).into_iter().flatten()
            {
                self.hide(branch);
            }
        }
        if let Some(items) = schema.get_mut("items") {
            self.hide(items);
        }
    }
}
