//! Where a description says that credentials go.

use super::{Description, METHODS, Walk};
use crate::tree::Tree;
use sluicegate::upstream::Place;
use sluicegate::{Error, Result};
use std::collections::{BTreeMap, HashMap};

/// Parameter names that can only mean a credential, in lower case and without punctuation.
const CREDENTIAL_NAMES: &[&str] =
    &["accesstoken", "apikey", "apitoken", "authorization", "authtoken", "oauthtoken"];
/// What marks a parameter named `token` or `key` as a credential.
const CREDENTIAL_WORDS: &[&str] = &["auth", "api key", "api token", "access token"];

pub(crate) struct Security {
    /// The most usual first.
    pub(crate) schemes: Vec<Scheme>,
    /// The names of the schemes that most operations need together with the first, and its own.
    pub(crate) together: Vec<String>,
    /// The names of parameters by which most operations ask for the credential.
    repeated: Vec<String>,
}

pub(crate) struct Scheme {
    pub(crate) name: String,
    pub(crate) place: Place,
    /// Whether it was read from a parameter, for want of a declared scheme.
    pub(crate) is_inferred: bool,
}

/// Counts of operations.
#[derive(Default)]
struct Usage<'a> {
    operations: usize,
    by_scheme: HashMap<&'a str, usize>,
    /// By the schemes that one requirement lists.
    by_requirement: BTreeMap<Vec<&'a str>, usize>,
    /// By the name of a parameter that looks like a credential, with its `in`.
    by_parameter: BTreeMap<&'a str, (usize, &'a str)>,
}

impl Description {
    pub(crate) fn security(&self) -> &Security {
        self.security.get_or_init(|| Security::of(self))
    }

    /// Where a credential goes: as the named security scheme says, or else the most usual one, or
    /// else as a bearer token.
    pub fn credential_place(&self, scheme: Option<&str>) -> Result<Place> {
        let schemes = &self.security().schemes;
        let Some(wanted) = scheme else {
            return Ok(schemes.first().map_or(Place::Bearer, |scheme| scheme.place.clone()));
        };
        let found = schemes.iter().find(|scheme| scheme.name == wanted);
        found.map(|scheme| scheme.place.clone()).ok_or_else(|| {
            let names: Vec<_> = schemes.iter().map(|scheme| &*scheme.name).collect();
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            Error::new(format!(
                "the description has no security scheme {wanted:?}; it has: {names}"
            ))
        })
    }
}

impl Security {
    fn of(description: &Description) -> Self {
        let walk = Walk::whole(description);
        let usage = Usage::of(&walk);
        let root = &description.root;
        let declared = root["components"]["securitySchemes"]
            .members()
            .chain(root["securityDefinitions"].members());
        let mut schemes: Vec<_> = declared
            .filter_map(|(name, scheme)| {
                let place = place_of(walk.open(scheme).ok()?.target)?;
                Some(Scheme { name: name.into(), place, is_inferred: false })
            })
            .collect();
        let repeated: Vec<_> = usage
            .by_parameter
            .iter()
            .filter(|(_, (count, _))| count * 2 >= usage.operations)
            .collect();
        // Many descriptions declare no scheme, and list the credential as a parameter instead.
        if schemes.is_empty() {
            schemes.extend(repeated.iter().filter_map(|&(&name, &(_, location))| {
                let is_bearer = name.eq_ignore_ascii_case("authorization");
                let place = if is_bearer { Place::Bearer } else { key_place(location, name)? };
                Some(Scheme { name: name.into(), place, is_inferred: true })
            }));
        }
        let most = usage.by_scheme.values().copied().max().unwrap_or_default();
        schemes.sort_by_key(|scheme| {
            let is_rare = usage.by_scheme.get(&*scheme.name).is_none_or(|&count| count * 2 < most);
            let rank = match &scheme.place {
                Place::Bearer => 0,
                Place::Header(name) if name.eq_ignore_ascii_case("authorization") => 1,
                Place::Header(_) => 2,
                Place::Basic => 3,
                _ => 4,
            };
            (is_rare, rank, scheme.name.clone())
        });
        let first = schemes.first().map_or("", |scheme| &scheme.name);
        let requirements = usage.by_requirement.iter().filter(|(names, _)| names.contains(&first));
        let usual =
            requirements.min_by_key(|&(names, &count)| (std::cmp::Reverse(count), names.len()));
        Self {
            together: usual
                .into_iter()
                .flat_map(|(names, _)| names)
                .map(|&name| name.into())
                .collect(),
            repeated: repeated.iter().map(|&(&name, _)| name.into()).collect(),
            schemes,
        }
    }

    /// Whether a parameter or a body's field only asks for the credential again.
    pub(crate) fn is_repeated_by(&self, name: &str, about: &str) -> bool {
        self.repeated.iter().any(|repeated| repeated == name)
            && (about.is_empty() || looks_like_credential(name, about))
    }
}

impl<'a> Usage<'a> {
    fn of(walk: &Walk<'a>) -> Self {
        let mut usage = Self::default();
        let mut inheriting = 0;
        for item in walk.description.paths().filter_map(|(_, item)| walk.open(item).ok()) {
            let operations =
                METHODS.iter().filter_map(|(key, _)| walk.open(item.nearest(key)).ok());
            for operation in
                operations.map(|operation| operation.target).filter(|node| node.is_object())
            {
                usage.operations += 1;
                // An operation's `security` replaces the description's.
                match operation.get("security") {
                    Some(own) => usage.count_security(own, 1),
                    None => inheriting += 1,
                }
                let parameters = item
                    .nearest("parameters")
                    .items()
                    .iter()
                    .chain(operation["parameters"].items());
                for parameter in parameters.filter_map(|parameter| walk.follow(parameter).ok()) {
                    let [name, location, about] =
                        ["name", "in", "description"].map(|key| parameter.target[key].str());
                    if location != "path" && looks_like_credential(name, about) {
                        usage.by_parameter.entry(name).or_insert((0, location)).0 += 1;
                    }
                }
            }
        }
        usage.count_security(&walk.description.root["security"], inheriting);
        usage
    }

    fn count_security(&mut self, security: &'a Tree, operations: usize) {
        for requirement in security.items() {
            let names: Vec<_> = requirement.members().map(|(name, _)| name).collect();
            for name in &names {
                *self.by_scheme.entry(name).or_default() += operations;
            }
            *self.by_requirement.entry(names).or_default() += operations;
        }
    }
}

fn looks_like_credential(name: &str, about: &str) -> bool {
    let name = format!("{name:.40}").to_ascii_lowercase();
    let name = name.trim_start_matches("x-").replace(['-', '_'], "");
    let is_described_as_one = || {
        let about = format!("{about:.200}").to_ascii_lowercase();
        CREDENTIAL_WORDS.iter().any(|words| about.contains(words))
    };
    CREDENTIAL_NAMES.contains(&&*name)
        || (matches!(&*name, "token" | "key") && is_described_as_one())
}

fn place_of(scheme: &Tree) -> Option<Place> {
    let [kind, http_scheme, location] =
        ["type", "scheme", "in"].map(|key| scheme[key].str().to_ascii_lowercase());
    match (&*kind, &*http_scheme) {
        ("basic", _) | ("http", "basic") => Some(Place::Basic),
        ("oauth2" | "openidconnect", _) | ("http", "bearer") => Some(Place::Bearer),
        ("http", _) => Some(Place::Header("authorization".into())),
        ("apikey", _) => key_place(&location, scheme["name"].as_str()?),
        _ => None,
    }
}

pub(crate) fn key_place(location: &str, name: &str) -> Option<Place> {
    match location {
        "header" => Some(Place::Header(name.into())),
        "query" => Some(Place::Query(name.into())),
        "cookie" => Some(Place::Cookie(name.into())),
        _ => None,
    }
}
