//! Picks the fields by which a person would tell a list's records apart.

/// In lower case and without punctuation, the most telling first.
const SUMMARY_NAMES: &[&str] = &[
    "id",
    "sid",
    "gid",
    "uuid",
    "key",
    "number",
    "sha",
    "name",
    "fullname",
    "displayname",
    "friendlyname",
    "login",
    "username",
    "title",
    "subject",
    "summary",
    "email",
    "path",
    "amount",
    "state",
    "status",
];
/// Members under which some APIs keep a record's own fields.
const WRAPPERS: &[&str] = &["metadata", "attributes", "fields", "properties"];
const MAX_FIELDS: usize = 6;

/// Paths for `_fields`. `names_in` gives the names of a record's fields that are not objects, or
/// of those in one of its members.
pub(crate) fn summary_fields(
    prefix: &str,
    names_in: impl Fn(Option<&str>) -> Vec<String>,
) -> Vec<String> {
    let own = names_in(None);
    let mut paths = telling(&own, prefix);
    for wrapper in WRAPPERS {
        paths.extend(telling(&names_in(Some(wrapper)), &format!("{prefix}{wrapper}.")));
    }
    if paths.is_empty() {
        let is_plain = |name: &&String| {
            name.len() < 30 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let is_label = |name: &&String| {
            ["id", "name"].iter().any(|end| name.to_ascii_lowercase().ends_with(end))
        };
        paths.extend(
            own.iter().filter(is_plain).filter(is_label).map(|name| format!("{prefix}{name}")),
        );
    }
    paths.truncate(MAX_FIELDS);
    paths
}

fn telling(names: &[String], prefix: &str) -> Vec<String> {
    let short = names.iter().filter(|name| name.len() < 20);
    let plain: Vec<_> =
        short.map(|name| (name.to_ascii_lowercase().replace(['_', '-'], ""), name)).collect();
    let found =
        SUMMARY_NAMES.iter().filter_map(|wanted| plain.iter().find(|(plain, _)| plain == wanted));
    found.map(|(_, name)| format!("{prefix}{name}")).collect()
}
