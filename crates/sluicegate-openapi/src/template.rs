//! The `{name}` templates of paths and server URLs.

/// Each piece of fixed text, with the name of the variable after it. A `{` that is never closed is text.
pub(crate) fn pieces(template: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    template.split_inclusive('}').map(|piece| {
        let variable = piece.strip_suffix('}').and_then(|piece| piece.rsplit_once('{'));
        variable.map_or((piece, None), |(text, name)| (text, Some(name)))
    })
}

/// Fills it in one pass, so that a value is never read as a template. An unknown variable stays.
pub(crate) fn fill<T: AsRef<str>>(
    template: &str,
    mut value: impl FnMut(&str) -> Option<T>,
) -> String {
    let mut filled = String::new();
    for (text, name) in pieces(template) {
        filled += text;
        if let Some(name) = name {
            match value(name) {
                Some(value) => filled += value.as_ref(),
                None => filled.extend(["{", name, "}"]),
            }
        }
    }
    filled
}

/// Paths that differ only in the names of their variables have the same shape.
pub(crate) fn shape(path: &str) -> String {
    fill(path, |_| Some("{}"))
}
