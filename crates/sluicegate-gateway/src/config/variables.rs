//! The `${...}` variables of Claude, Cursor and VS Code.

use sluicegate::{Error, Explain, Result};
use std::path::{MAIN_SEPARATOR_STR, Path};

/// Replaces each variable. What a variable holds is not read for further ones.
pub(super) fn expand(text: &str, workspace: &Path) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${")
        && let Some((variable, after)) = after.split_once('}')
    {
        expanded += before;
        expanded += &value(variable, workspace)?;
        rest = after;
    }
    Ok(expanded + rest)
}

fn value(variable: &str, workspace: &Path) -> Result<String> {
    if let Some(id) = variable.strip_prefix("input:") {
        let id = id.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = format!("SLUICEGATE_INPUT_{id}");
        let missing = format!("nobody can be asked for ${{{variable}}}, so set {name}");
        return std::env::var(&name).ok().explain(missing);
    }
    let path = match variable {
        "workspaceFolder" | "workspaceRoot" => workspace.to_owned(),
        "workspaceFolderBasename" => workspace.file_name().unwrap_or_default().into(),
        "userHome" => std::env::home_dir().explain("there is no home folder")?,
        "pathSeparator" | "/" => MAIN_SEPARATOR_STR.into(),
        _ => return environment(variable.strip_prefix("env:").unwrap_or(variable)),
    };
    Ok(path.display().to_string())
}

fn environment(variable: &str) -> Result<String> {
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
