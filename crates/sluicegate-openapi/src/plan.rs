//! Goes through a description's paths, and plans every operation that can be served.

use crate::description::Description;
use crate::naming::distinguished;
use crate::operation::{Operation, Site};
use crate::servers::server_url;
use crate::template::fill;
use crate::walk::{Linked, Walk, items};
use http::Method;
use serde_json::Value;
use sluicegate::upstream::Place;
use sluicegate::{Error, Origin, Result};
use std::collections::{BTreeSet, HashMap, HashSet};

pub(crate) const METHODS: [(&str, Method); 7] = [
    ("get", Method::GET),
    ("post", Method::POST),
    ("put", Method::PUT),
    ("patch", Method::PATCH),
    ("delete", Method::DELETE),
    ("head", Method::HEAD),
    ("options", Method::OPTIONS),
];
const UNSERVED: [(&str, &str); 3] = [
    ("trace", "it would echo the credential"),
    ("query", "that method is not supported"),
    ("additionalOperations", "only the standard methods are supported"),
];

/// What every operation needs to know of the whole description.
pub(crate) struct Planner<'a> {
    pub(crate) walk: Walk<'a>,
    /// The `in` and `name` of each parameter that is a credential, and so never an argument.
    credentials: HashSet<(&'static str, String)>,
    /// Each path's shape up to its last slash.
    folders: BTreeSet<String>,
    base_urls: HashSet<String>,
}

/// The operations, and a line for each that was skipped.
pub(crate) fn plan(
    description: &Description,
    origin: &Origin,
) -> Result<(Vec<Operation>, Vec<String>)> {
    let planner = Planner::new(description, origin);
    let (mut operations, mut skipped) = (Vec::new(), Vec::new());
    for (path, item) in description.paths() {
        match planner.walk.open(item) {
            Ok(item) => planner.plan_path(path, &item, &mut operations, &mut skipped),
            Err(why) => skipped.push(format!("{path}: {why}")),
        }
        planner.walk.spend(0).map_err(|why| {
            Error::new(format!(
                "cannot use the description: {why}; remove the paths that you do not need"
            ))
        })?;
    }
    settle_clashes(&mut operations);
    Ok((operations, skipped))
}

impl<'a> Planner<'a> {
    fn new(description: &'a Description, origin: &Origin) -> Self {
        let places =
            description.schemes().into_iter().map(|(_, place)| place).chain(origin.places());
        let credentials = places.filter_map(|place| match place {
            Place::Header(name) => Some(("header", name.to_ascii_lowercase())),
            Place::Query(name) => Some(("query", name)),
            Place::Cookie(name) => Some(("cookie", name)),
            _ => None,
        });
        let folders =
            description.paths().filter_map(|(path, _)| Some(shape(path.rsplit_once('/')?.0)));
        Self {
            walk: Walk::whole(description),
            credentials: credentials.collect(),
            folders: folders.collect(),
            base_urls: description.base_urls().into_iter().map(without_end_slash).collect(),
        }
    }

    fn plan_path(
        &self,
        path: &str,
        item: &Linked<'a>,
        operations: &mut Vec<Operation>,
        skipped: &mut Vec<String>,
    ) {
        for (key, why) in UNSERVED.iter().filter(|(key, _)| !item.nearest(key).is_null()) {
            skipped.push(format!("{key} at {path}: {why}"));
        }
        for (key, method) in METHODS.iter().filter(|(key, _)| !item.nearest(key).is_null()) {
            // Some descriptions tell operations at one path apart by a fragment.
            let bare = path.split('#').next().unwrap_or_default();
            let planned = self.walk.open(item.nearest(key)).and_then(|operation| {
                let (method, operation) = (method.clone(), operation.end);
                Operation::plan(&Site { planner: self, path: bare, item, method, operation })
            });
            match planned {
                Ok(operation) => operations.push(operation),
                Err(why) => skipped.push(format!("{method} {path}: {why}")),
            }
        }
    }

    /// A header's name must be in lower case.
    pub(crate) fn is_credential(&self, place: &str, name: &str) -> bool {
        let credentials: &HashSet<(&str, String)> = &self.credentials;
        credentials.contains(&(place, name.to_owned()))
    }

    /// Whether some path goes on from this start to a further segment.
    pub(crate) fn has_paths_below(&self, start: &str) -> bool {
        let start = shape(start);
        self.folders.range(start.clone()..).next().is_some_and(|folder| folder.starts_with(&start))
    }

    /// The first of an operation's own servers, unless one of them is the description's.
    pub(crate) fn other_server(&self, servers: &Value) -> Result<Option<String>, String> {
        let mut first = None;
        for url in items(servers).iter().map(server_url).map(without_end_slash) {
            self.walk.spend(url.len())?;
            if self.base_urls.contains(&url) {
                return Ok(None);
            }
            first.get_or_insert(url);
        }
        Ok(first)
    }
}

/// Paths that differ only in the names of their variables are the same path.
fn shape(path: &str) -> String {
    fill(path, |_| Some("{}"))
}

fn without_end_slash(url: String) -> String {
    url.trim_end_matches('/').to_owned()
}

/// Done before any filter, so that a name never depends on what else is served.
fn settle_clashes(operations: &mut [Operation]) {
    let mut uses = HashMap::<String, usize>::new();
    operations.iter().for_each(|operation| *uses.entry(operation.name.clone()).or_default() += 1);
    let mut taken: HashSet<_> = uses.keys().cloned().collect();
    let mut repeats = HashMap::<String, usize>::new();
    for operation in operations.iter_mut().filter(|operation| uses[&operation.name] > 1) {
        let identity = format!("{} {}", operation.method, operation.path);
        let repeat = repeats.entry(identity.clone()).or_default();
        operation.name = loop {
            let name = distinguished(&operation.name, &format!("{identity} {repeat}"));
            *repeat += 1;
            if taken.insert(name.clone()) {
                break name;
            }
        };
    }
}
