//! Undoes the known ways in which clients bend arguments.
//!
//! It changes a spelling, never a meaning, and only where the schema forbids the value as it stands.
//! It works on the text, so every number keeps its digits.

use super::exact::{MAX_DECIMAL_DIGITS, is_misspelt, is_unknown};
use super::outline::{Kinds, Outline, ShapeId};
use sluicegate_wire::json::{self, Node, ObjectWriter, Tape, View, ambiguous_name};

/// How deep arguments may nest once the JSON that came wrapped in strings is unwrapped.
const MAX_UNWRAPPED_DEPTH: usize = 64;

/// Names that clients add to the arguments of every tool: Cline, Gemini CLI and n8n, in that order.
const CLIENTS_NAMES: [&str; 5] =
    ["task_progress", "wait_for_previous", "toolCallId", "chatInput", "sessionId"];
/// n8n adds these too, always beside `toolCallId`. A model could mean something by them.
const N8N_NAMES: [&str; 2] = ["action", "tool"];

pub(super) struct Repair<'a> {
    pub(super) outline: &'a Outline,
    /// Whether null, `""` and `"null"` leave out an optional value that cannot be one of those.
    pub(super) blanks_are_absent: bool,
    /// Whether to add the defaults of what was left out.
    pub(super) fills_defaults: bool,
}

impl Repair<'_> {
    pub(super) fn apply(&self, arguments: Node<'_>) -> String {
        let mut out = Vec::new();
        self.write(&mut out, arguments, &[Outline::ROOT], 0);
        String::from_utf8(out).expect("JSON is UTF-8")
    }

    fn write(&self, out: &mut Vec<u8>, value: Node<'_>, shapes: &[ShapeId], depth: usize) {
        let allowed = self.outline.kinds_of_any(shapes);
        match value.view() {
            _ if shapes.is_empty() => write_as_sent(out, value),
            View::String(text) if !allowed.has(Kinds::STRING) => {
                let mut tape = Tape::new();
                match self.unwrapped(&mut tape, text, depth) {
                    Some(inner) => self.write(out, inner, shapes, depth),
                    None => write_as_sent(out, value),
                }
            }
            View::Number(_) => self.write_number(out, value, shapes, allowed),
            // Some languages cannot tell an empty object from an empty array.
            View::Array(items)
                if items.len() == 0 && !allowed.has(Kinds::ARRAY) && allowed.has(Kinds::OBJECT) =>
            {
                out.extend_from_slice(b"{}");
            }
            View::Array(items) => {
                let shapes = self.outline.expand(shapes, value);
                json::write_array(out, items.enumerate(), |out, (index, item)| {
                    self.write(out, item, &self.outline.item(&shapes, index), depth + 1);
                });
            }
            View::Object(_) => ObjectWriter::write(out, |object| {
                self.write_members(object, value, &self.outline.expand(shapes, value), depth);
            }),
            View::Null | View::Bool(_) | View::String(_) => write_as_sent(out, value),
        }
    }

    /// The JSON that `text` holds, if reading it that way cannot change what was meant.
    fn unwrapped<'t>(
        &self,
        tape: &'t mut Tape<'t>,
        text: &'t str,
        depth: usize,
    ) -> Option<Node<'t>> {
        let inner = tape.read(text.as_bytes(), MAX_UNWRAPPED_DEPTH).ok()?;
        let is_blank = inner.is_null() && !self.blanks_are_absent;
        let is_usable = depth < MAX_UNWRAPPED_DEPTH && inner.as_str().is_none() && !is_blank;
        (is_usable && ambiguous_name(inner).is_none()).then_some(inner)
    }

    fn write_number(&self, out: &mut Vec<u8>, value: Node<'_>, shapes: &[ShapeId], allowed: Kinds) {
        let (written, exact) = (value.json(), value.decimal());
        let is_decimal = self
            .outline
            .expand(shapes, value)
            .iter()
            .any(|&id| self.outline.shape(id).decimal.is_some());
        if is_decimal {
            // The type's pattern allows only some exponents.
            let is_short = |exact: &json::Decimal| exact.plain_length() <= MAX_DECIMAL_DIGITS;
            match exact.filter(|exact| written.contains(['e', 'E']) && is_short(exact)) {
                Some(exact) => json::write_text(out, &exact.to_plain()),
                None => json::write_text(out, &written),
            }
        } else if !allowed.has(Kinds::NUMBER) && allowed.has(Kinds::STRING) {
            json::write_text(out, &written);
        } else if !allowed.has(Kinds::FRACTION)
            && let Some(integer) = exact.and_then(|exact| exact.to_integer())
        {
            out.extend_from_slice(integer.as_bytes());
        } else {
            write_as_sent(out, value);
        }
    }

    fn write_members(
        &self,
        out: &mut ObjectWriter<'_>,
        object: Node<'_>,
        shapes: &[ShapeId],
        depth: usize,
    ) {
        let is_from_n8n = depth == 0 && object.get("toolCallId").is_some();
        for (name, member) in object.members() {
            let is_clients = depth == 0
                && (CLIENTS_NAMES.contains(&name) || (is_from_n8n && N8N_NAMES.contains(&name)))
                && is_unknown(self.outline, shapes, name)
                && (is_from_n8n || !is_misspelt(self.outline, shapes, name));
            let inner = self.outline.member(shapes, name);
            if !is_clients && !self.is_absent(name, member, shapes, &inner) {
                self.write(out.escaped_key(name), member, &inner, depth + 1);
            }
        }
        if !self.fills_defaults {
            return;
        }
        let mut filled = Vec::new();
        for (name, &id) in shapes.iter().flat_map(|&id| &self.outline.shape(id).properties) {
            let default =
                self.outline.shape(id).default.as_ref().filter(|default| !default.is_null());
            if let Some(default) = default
                && object.get(name).is_none()
                && !filled.contains(&name)
            {
                filled.push(name);
                out.extend([(name, default)]);
            }
        }
    }

    fn is_absent(
        &self,
        name: &str,
        member: Node<'_>,
        object: &[ShapeId],
        shapes: &[ShapeId],
    ) -> bool {
        let allowed = || self.outline.kinds_of_any(shapes);
        let is_blank = match member.view() {
            View::Null => !allowed().has(Kinds::NULL),
            View::String("") => !allowed().has(Kinds::STRING),
            View::String("null") => !allowed().has(Kinds::STRING.or(Kinds::NULL)),
            _ => false,
        };
        let object = || object.iter().map(|&id| self.outline.shape(id));
        self.blanks_are_absent
            && is_blank
            && object().any(|shape| shape.properties.contains_key(name))
            && !object().any(|shape| shape.required.iter().any(|required| required == name))
    }
}

fn write_as_sent(out: &mut Vec<u8>, value: Node<'_>) {
    out.extend_from_slice(value.json().as_bytes());
}
