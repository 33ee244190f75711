//! The `${...}` variables of Claude, Cursor, Gemini and VS Code.

use sluicegate::{Error, Explain, Result};
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

/// Replaces each variable. What a variable holds is not read for further ones.
pub(super) fn expand(text: &str, workspace: &Path) -> Result<String> {
    replace(text, |variable| match path(variable, workspace) {
        Some(path) => Ok(path.display().to_string()),
        None => environment(variable),
    })
}

/// Replaces the variables that stand for folders, and fails for any that may hold a secret.
pub(super) fn expand_paths(text: &str, workspace: &Path) -> Result<String> {
    replace(text, |variable| {
        let folder = match variable.strip_prefix("env:").unwrap_or(variable) {
            "HOME" | "USERPROFILE" => std::env::home_dir(),
            _ => path(variable, workspace),
        };
        let problem = format!("${{{variable}}} is not the whole of a url, header or env value");
        Ok(folder.explain(problem)?.display().to_string())
    })
}

/// The environment variable that is the whole of a text, if it has no default.
pub(super) fn sole_variable(text: &str) -> Option<String> {
    let variable = text.strip_prefix("${")?.strip_suffix('}').filter(|name| !name.contains('}'))?;
    if let Some(id) = variable.strip_prefix("input:") {
        return Some(variable_name("INPUT", id));
    }
    let name = variable.strip_prefix("env:").unwrap_or(variable);
    let is_plain = !name.is_empty() && name.chars().all(is_in_name);
    (is_plain && path(variable, Path::new("")).is_none()).then(|| name.to_owned())
}

/// Respells each `$NAME` as `${NAME}`. Only Gemini takes the first for a variable.
pub(super) fn with_braces(text: &str) -> String {
    let mut pieces = text.split('$');
    let mut braced = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_at(piece.find(|c| !is_in_name(c)).unwrap_or(piece.len())) {
            ("", rest) => braced.extend(["$", rest]),
            (name, rest) => braced.extend(["${", name, "}", rest]),
        }
    }
    braced
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn replace(text: &str, value: impl Fn(&str) -> Result<String>) -> Result<String> {
    let (mut replaced, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${")
        && let Some((variable, after)) = after.split_once('}')
    {
        replaced += before;
        replaced += &value(variable)?;
        rest = after;
    }
    Ok(replaced + rest)
}

fn path(variable: &str, workspace: &Path) -> Option<PathBuf> {
    match variable {
        "workspaceFolder" | "workspaceRoot" => Some(workspace.to_owned()),
        "workspaceFolderBasename" => Some(workspace.file_name().unwrap_or_default().into()),
        "userHome" => std::env::home_dir(),
        "pathSeparator" | "/" => Some(MAIN_SEPARATOR_STR.into()),
        _ => None,
    }
}

/// The environment variable of this kind for a name, as in `SLUICEGATE_INPUT_API_KEY`.
pub fn variable_name(kind: &str, name: &str) -> String {
    let name = name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("SLUICEGATE_{kind}_{name}")
}

fn environment(variable: &str) -> Result<String> {
    if let Some(id) = variable.strip_prefix("input:") {
        let name = variable_name("INPUT", id);
        let missing = format!("nobody can be asked for ${{{variable}}}, so set {name}");
        return std::env::var(&name).ok().explain(missing);
    }
    let variable = variable.strip_prefix("env:").unwrap_or(variable);
    match variable.split_once(":-") {
        Some((name, default)) => {
            Ok(std::env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or(default.into()))
        }
        None if variable.contains(':') => {
            Err(Error::new(format!("only an editor knows ${{{variable}}}")))
        }
        None => std::env::var(variable).ok().explain(format!("the variable {variable} is not set")),
    }
}
