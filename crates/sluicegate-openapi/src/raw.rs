//! Walks JSON text without building a tree, so that numbers and the order of keys stay as written.

use serde_json::value::RawValue;

/// One item of an array, or one member of an object.
#[derive(Clone, Copy)]
pub(crate) struct Child<'a> {
    /// The member's quoted name and its colon. It is empty for an item.
    pub(crate) label: &'a str,
    pub(crate) value: &'a str,
}

impl<'a> Child<'a> {
    /// The member's name, with its escapes as written.
    pub(crate) fn name(&self) -> &'a str {
        let quoted = self.label.trim_end_matches(':').trim_end();
        quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default()
    }
}

/// The children of an array or object, up to the first that is not whole.
pub(crate) struct Children<'a> {
    rest: &'a str,
    is_object: bool,
}

/// Any other value has no children.
pub(crate) fn children(json: &str) -> Children<'_> {
    let rest = json.strip_prefix(['[', '{']).unwrap_or_default();
    Children { rest, is_object: json.starts_with('{') }
}

impl<'a> Children<'a> {
    /// The next child's label, with all the text after it as its value.
    pub(crate) fn remainder(&self) -> Option<Child<'a>> {
        let rest = self.rest.trim_start();
        let rest = rest.strip_prefix(',').unwrap_or(rest).trim_start();
        if !self.is_object {
            return Some(Child { label: &rest[..0], value: rest });
        }
        let name = first_value(rest).filter(|name| name.starts_with('"'))?;
        let value = rest[name.len()..].trim_start().strip_prefix(':')?;
        Some(Child { label: &rest[..rest.len() - value.len()], value: value.trim_start() })
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Child<'a>;

    fn next(&mut self) -> Option<Child<'a>> {
        let Child { label, value: rest } = self.remainder()?;
        if rest.starts_with(']') {
            return None;
        }
        // A number at the very end of the text may have lost digits.
        let value = first_value(rest).filter(|value| value.len() < rest.len())?;
        self.rest = &rest[value.len()..];
        Some(Child { label, value })
    }
}

fn first_value(text: &str) -> Option<&str> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    Some(values.next()?.ok()?.get())
}

/// The brackets of an array or object.
pub(crate) fn brackets(json: &str) -> Option<(char, char)> {
    match json.as_bytes().first()? {
        b'[' => Some(('[', ']')),
        b'{' => Some(('{', '}')),
        _ => None,
    }
}
