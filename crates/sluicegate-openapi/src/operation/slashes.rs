//! Decides from a description which path parameters may hold a slash.

use super::{Location, Operation, Slashes};
use crate::template::{pieces, shape};
use crate::tree::Tree;
use heck::ToSnakeCase;
use std::collections::{BTreeSet, HashSet};

/// Words for things whose names hold slashes, in a parameter's name or its description.
const SLASHED: &[&str] =
    &["path", "paths", "filepath", "branch", "branches", "ref", "arn", "slash", "slashes"];
const SLASHED_PHRASES: &[&str] = &[
    "git_reference",
    "image_name",
    "name_of_tag",
    "name_of_the_tag",
    "name_of_the_package",
    "package_name",
    "tag_name",
    "url_encoded",
    "urlencoded",
];
/// Uses of "path" that speak of the URL rather than of the value.
const ABOUT_THE_URL: &[&str] =
    &["path_param", "path_variable", "path_segment", "in_path", "in_the_path", "url_path"];

/// The shape of each path up to its last slash.
pub(super) struct Folders(BTreeSet<String>);

impl Folders {
    pub(super) fn of<'p>(paths: impl Iterator<Item = &'p str>) -> Self {
        Self(paths.filter_map(|path| Some(shape(path.rsplit_once('/')?.0))).collect())
    }

    /// Whether some path goes on from this start to a further segment.
    fn has_paths_below(&self, start: &str) -> bool {
        let start = shape(start);
        self.0.range(start.clone()..).next().is_some_and(|folder| folder.starts_with(&start))
    }
}

/// For the variable `{variable}` of `path`. `parameter` is null if it is not declared.
pub(super) fn slashes_of(
    path: &str,
    variable: &str,
    parameter: &Tree,
    folders: &Folders,
) -> Slashes {
    let schema = parameter.get("schema").unwrap_or(parameter);
    let about = format!(
        "{:.500}",
        parameter["description"].as_str().unwrap_or(schema["description"].str())
    );
    let words = format!("_{}_", about.to_snake_case());
    let wants_encoding = words.contains("encoded");
    let is_declared = ["x-multi-segment", "allowReserved", "x-ms-skip-url-encoding"]
        .iter()
        .any(|keyword| parameter[keyword].is_true());
    let is_greedy = variable.contains(['+', '*']) || schema["format"].str() == "path";
    // A resource name such as `projects/{project}/topics/{topic}` stands for several segments.
    let is_resource_name =
        about.contains("s/{") || about.contains("s/*") || needs_slash(schema["pattern"].str());
    if is_declared || is_greedy || (is_resource_name && !wants_encoding) {
        return Slashes::Kept;
    }
    let is_path = variable.to_ascii_lowercase().ends_with("path");
    let start = path.strip_suffix(&format!("{{{variable}}}"));
    if is_path && !wants_encoding && start.is_some_and(|start| !folders.has_paths_below(start)) {
        return Slashes::Kept;
    }
    let name = variable.to_snake_case();
    let words = ABOUT_THE_URL.iter().fold(words, |words, phrase| words.replace(phrase, ""));
    let is_slashed = is_path
        || name == "tag"
        || SLASHED.contains(&name.trim_end_matches("_name").rsplit('_').next().unwrap_or_default())
        || words.split('_').any(|word| SLASHED.contains(&word))
        || SLASHED_PHRASES.iter().any(|phrase| words.contains(phrase) || name == *phrase)
        || shows_two_names(&about)
        || has_slash_in_class(schema["pattern"].str())
        || schema["enum"].items().iter().any(|value| value.str().contains('/'));
    if is_slashed { Slashes::Encoded } else { Slashes::Refused }
}

/// Whether the text gives a form such as `NAMESPACE/PROJECT_NAME`.
fn shows_two_names(about: &str) -> bool {
    let is_placeholder =
        |part: &str| part.len() > 3 && part.bytes().all(|b| b.is_ascii_uppercase() || b == b'_');
    about
        .split_whitespace()
        .filter_map(|word| word.split_once('/'))
        .any(|(a, b)| is_placeholder(a) && is_placeholder(b))
}

/// Whether a pattern has a slash outside its character classes.
fn needs_slash(pattern: &str) -> bool {
    // Some authors wrap a pattern in slashes, as JavaScript does.
    let mut outside = pattern.split(']').filter_map(|piece| piece.split('[').next());
    !pattern.starts_with('/') && outside.any(|text| text.contains('/'))
}

fn has_slash_in_class(pattern: &str) -> bool {
    let mut classes = pattern.split(']').filter_map(|piece| piece.split_once('['));
    classes.any(|(_, class)| !class.starts_with('^') && class.contains('/'))
}

/// Descriptions often explain a parameter for one operation alone. The same variable at the same
/// place in another path names the same thing.
pub(super) fn spread_marks(operations: &mut [Operation]) {
    let place = |path: &str, variable: &str| {
        let before = pieces(path).take_while(|&(_, name)| name != Some(variable)).count();
        let texts: Vec<_> = pieces(path).take(before + 1).map(|(text, _)| text).collect();
        format!("{}{{{variable}}}", texts.join("{}"))
    };
    let mut marked = HashSet::new();
    for operation in &*operations {
        for parameter in &operation.parameters {
            if matches!(parameter.location, Location::Path(Slashes::Encoded | Slashes::Kept)) {
                marked.insert(place(&operation.path, &parameter.wire));
            }
        }
    }
    if marked.is_empty() {
        return;
    }
    for operation in operations {
        for parameter in &mut operation.parameters {
            if parameter.location == Location::Path(Slashes::Refused)
                && marked.contains(&place(&operation.path, &parameter.wire))
            {
                parameter.location = Location::Path(Slashes::Encoded);
            }
        }
    }
}
