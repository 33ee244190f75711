//! Advice for the mistakes that people most often make in a settings file.

/// For a key that its table does not have.
pub(super) fn for_key<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let advice = match name {
        "args" => r#"put them in the command, as in command = ["npx", "-y", "a-server"]"#,
        "mcp_servers" | "mcpServers" => "`sluicegate init FILE` converts a client's file",
        "source" | "servers" | "Sources" => "a source's table is [sources.NAME]",
        // In TOML a key belongs to the table above it, so one added at the end lands in a source.
        "http" | "writable" | "public_url" | "sign_in" | "issuer" | "client_id" | "log" => {
            "it belongs at the top of the file, above the first table"
        }
        _ => return nearest(name, known),
    };
    Some(advice.to_owned())
}

/// For a key that may be a misspelling of a known one.
pub(super) fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let name = name.to_lowercase();
    let nearest = known.min_by_key(|known| strsim::levenshtein(&known.to_lowercase(), &name))?;
    (strsim::jaro(&nearest.to_lowercase(), &name) > 0.8).then(|| format!("did you mean {nearest}?"))
}

pub(super) fn with_hint(message: &str, hint: Option<&str>) -> String {
    hint.map_or_else(|| message.to_owned(), |hint| format!("{message}; {hint}"))
}

/// For a file that is not JSON, and the line at which that shows.
pub(super) fn for_json(text: &str, line: &str) -> Option<&'static str> {
    if text.trim_start().starts_with('"') {
        Some("put the whole of it in { and }")
    } else if line.contains('\\') {
        Some(r"write each \ of a path as \\")
    } else if text.contains("[sources.") {
        Some("the name of a TOML file must end in .toml")
    } else {
        for_syntax(line)
    }
}

/// For a line that is not TOML.
pub(super) fn for_syntax(line: &str) -> Option<&'static str> {
    if line.starts_with("```") {
        Some("remove the Markdown fence")
    } else if line.contains(['“', '”', '‘', '’']) {
        Some("use straight quotes")
    } else if line.contains('\u{a0}') {
        Some("the line has a no-break space; type a plain one")
    } else if line.contains('\\') {
        Some("put a Windows path in single quotes")
    } else {
        None
    }
}

/// For a value that is text, where a list or a number is wanted, or the reverse.
pub(super) fn for_type(message: &str) -> Option<&'static str> {
    match message.rsplit_once(", expected ")?.1 {
        "a sequence" if message.starts_with("invalid type: map") => {
            Some("write its heading in double brackets")
        }
        "a sequence" => Some(r#"write a list, such as ["a", "b"]"#),
        "a string" => Some("put it in quotes"),
        _ if message.starts_with("invalid type: string") => Some("write it without quotes"),
        _ => None,
    }
}

/// Whether a value is meant to come from the environment, as it would in a client's file.
pub(super) fn is_variable(value: &str) -> bool {
    let value = value.strip_prefix("Bearer ").unwrap_or(value);
    super::variables::sole_variable(value).is_some()
}
