//! Finds what a schema's validator lets through, and decoding would then lose: a name that nothing
//! reads, and a decimal that would be rounded or that passes its bounds as a string.

use super::outline::{Kinds, Outline, ShapeId};
use sluicegate_wire::json::{Decimal, Node, View};
use std::collections::BTreeSet;
use std::ops::{Bound, RangeBounds};

/// The digits that `rust_decimal` keeps. It rounds any more without a word.
pub(super) const MAX_DECIMAL_DIGITS: u64 = 28;
const MAX_LISTED_NAMES: usize = 40;
const MAX_NAME_BYTES: usize = 64;

/// Something that would be lost, and where.
pub(super) struct Loss {
    /// From the inside out.
    path: Vec<String>,
    problem: String,
}

impl Loss {
    fn new(problem: impl Into<String>) -> Self {
        Self { path: Vec::new(), problem: problem.into() }
    }

    fn inside(mut self, step: impl ToString) -> Self {
        self.path.push(step.to_string());
        self
    }

    pub(super) fn describe(mut self) -> String {
        self.path.reverse();
        match self.path.join(".") {
            path if path.is_empty() => self.problem,
            path => format!("`{path:.100}`: {}", self.problem),
        }
    }
}

/// Checks `value`, which has these shapes, and everything inside it.
pub(super) fn check(outline: &Outline, shapes: &[ShapeId], value: Node<'_>) -> Result<(), Loss> {
    if shapes.is_empty() {
        return Ok(());
    }
    let (declared, shapes) = (shapes, outline.expand(shapes, value));
    match value.view() {
        View::Object(members) => {
            for (name, member) in members {
                if is_unknown(outline, &shapes, name) {
                    return Err(Loss::new(describe_unknown(outline, &shapes, name)));
                }
                check(outline, &outline.member(&shapes, name), member)
                    .map_err(|loss| loss.inside(name))?;
            }
        }
        View::Array(items) => {
            for (index, item) in items.enumerate() {
                check(outline, &outline.item(&shapes, index), item)
                    .map_err(|loss| loss.inside(index))?;
            }
        }
        View::Number(number)
            if number.is_f64() && is_integer_as_float(outline, declared, value) =>
        {
            return Err(Loss::new("expected an integer"));
        }
        View::String(_) | View::Number(_) => {
            for range in shapes.iter().filter_map(|&id| outline.shape(id).decimal.as_deref()) {
                check_decimal(value, range)?;
            }
        }
        View::Null | View::Bool(_) => {}
    }
    Ok(())
}

/// A validator takes `2.0` for an integer, and a handler that reads a `Value` would not.
fn is_integer_as_float(outline: &Outline, shapes: &[ShapeId], number: Node<'_>) -> bool {
    !outline.kinds_of_any(shapes).has(Kinds::FRACTION)
        && number.json().contains(['.', 'e', 'E'])
        && number.decimal().and_then(|exact| exact.to_integer()).is_some()
}

/// An object that lists no names at all is free-form, as are the arguments of a tool that has none.
pub(super) fn is_unknown(outline: &Outline, shapes: &[ShapeId], name: &str) -> bool {
    let mut lists_names = false;
    for shape in shapes.iter().map(|&id| outline.shape(id)) {
        if shape.is_open
            || shape.properties.contains_key(name)
            || shape.required.iter().any(|it| it == name)
        {
            return false;
        }
        lists_names |= !shape.properties.is_empty();
    }
    lists_names
}

/// Whether an unknown name looks like a misspelling of a known one.
pub(super) fn is_misspelt(outline: &Outline, shapes: &[ShapeId], name: &str) -> bool {
    let mut known = shapes.iter().flat_map(|&id| outline.shape(id).properties.keys());
    known.any(|known| resembles(name, known))
}

fn describe_unknown(outline: &Outline, shapes: &[ShapeId], name: &str) -> String {
    let known: BTreeSet<_> =
        shapes.iter().flat_map(|&id| outline.shape(id).properties.keys()).collect();
    let hint = match known.iter().find(|known| resembles(name, known)) {
        Some(meant) => format!("; did you mean `{meant}`?"),
        None => ".".to_owned(),
    };
    let listed: Vec<_> =
        known.iter().take(MAX_LISTED_NAMES).map(|name| format!("`{name}`")).collect();
    let more = if known.len() > listed.len() { ", and more" } else { "" };
    format!("there is no `{name:.100}`{hint} The names are {}{more}", listed.join(", "))
}

/// Whether the names differ only in style, or by one letter or one swap of letters.
fn resembles(name: &str, known: &str) -> bool {
    let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    name.len() <= MAX_NAME_BYTES && strsim::osa_distance(&plain(name), &plain(known)) <= 1
}

/// A decimal type reads a number through a float, so only its string form is exact.
fn check_decimal(value: Node<'_>, range: &(Bound<Decimal>, Bound<Decimal>)) -> Result<(), Loss> {
    let number = value.as_str().and_then(Decimal::parse);
    match number.filter(|number| number.plain_length() <= MAX_DECIMAL_DIGITS) {
        None => Err(Loss::new(format!("expected a number of at most {MAX_DECIMAL_DIGITS} digits"))),
        Some(number) if range.contains(&number) => Ok(()),
        Some(number) => {
            let is_low = !(range.0.as_ref(), Bound::Unbounded).contains(&number);
            let (problem, limit) = match if is_low { &range.0 } else { &range.1 } {
                Bound::Included(limit) if is_low => ("less than the minimum of", limit),
                Bound::Included(limit) => ("greater than the maximum of", limit),
                Bound::Excluded(limit) if is_low => ("not greater than", limit),
                Bound::Excluded(limit) => ("not less than", limit),
                Bound::Unbounded => return Ok(()),
            };
            Err(Loss::new(format!("value is {problem} {}", limit.to_plain())))
        }
    }
}
