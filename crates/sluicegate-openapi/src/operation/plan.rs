//! Goes through a description's paths, and plans every operation that can be served.

use super::parameters::ParameterReader;
use super::slashes::spread_marks;
use super::{Body, Operation};
use crate::description::{Description, METHODS, Resolved, Walk, server_url};
use crate::media::{Format, JSON, essence};
use crate::naming::{brief, is_legible, portable, with_digest};
use crate::tree::Tree;
use http::Method;
use sluicegate::{Error, Origin, Result};
use std::collections::{HashMap, HashSet};

/// The keys of a path item that are never served, with the reason.
const UNSERVED: [(&str, &str); 3] = [
    ("trace", "it would echo the credential"),
    ("query", "that method is not supported"),
    ("additionalOperations", "only the standard methods are supported"),
];

#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) operations: Vec<Operation>,
    /// A line for each operation that cannot be served, saying why.
    pub(crate) skipped: Vec<String>,
}

struct Planner<'a> {
    reader: ParameterReader<'a>,
    base_urls: HashSet<String>,
}

/// No operation gets one of the `reserved` names.
pub(crate) fn plan(description: &Description, origin: &Origin, reserved: &[&str]) -> Result<Plan> {
    let planner = Planner {
        reader: ParameterReader::new(Walk::whole(description), origin),
        base_urls: description.base_urls().into_iter().map(without_end_slash).collect(),
    };
    let walk = &planner.reader.walk;
    let mut plan = Plan::default();
    for (path, item) in description.paths() {
        match walk.open(item) {
            Ok(item) => planner.plan_path(path, &item, &mut plan),
            Err(why) => plan.skipped.push(format!("{path}: {why}")),
        }
        walk.spend(0).map_err(|why| {
            Error::new(format!(
                "cannot use the description: {why}; remove the paths that you do not need"
            ))
        })?;
    }
    // The same API gives the same list, however its description is ordered.
    plan.operations.sort_by(|a, b| a.path.cmp(&b.path));
    settle_clashes(&mut plan.operations, reserved);
    spread_marks(&mut plan.operations);
    Ok(plan)
}

impl<'a> Planner<'a> {
    fn plan_path(&self, path: &str, item: &Resolved<'a>, plan: &mut Plan) {
        for (key, why) in UNSERVED.iter().filter(|(key, _)| !item.nearest(key).is_null()) {
            plan.skipped.push(format!("{key} at {path}: {why}"));
        }
        // Some descriptions tell operations at one path apart by a fragment.
        let bare = path.split('#').next().unwrap_or_default();
        for (key, method) in METHODS.iter().filter(|(key, _)| !item.nearest(key).is_null()) {
            let operation = self.reader.walk.open(item.nearest(key));
            match operation
                .and_then(|operation| self.operation(method, bare, item, operation.target))
            {
                Ok(operation) => plan.operations.push(operation),
                Err(why) => plan.skipped.push(format!("{method} {path}: {why}")),
            }
        }
    }

    /// The error is why it cannot be served.
    fn operation(
        &self,
        method: &Method,
        path: &str,
        item: &Resolved<'a>,
        node: &'a Tree,
    ) -> Result<Operation, String> {
        if !node.is_object() {
            return Err("it is not an object".into());
        }
        let reader = &self.reader;
        let parameters = reader.resolve(item, node)?;
        let mut body = Body::plan(&reader.walk, method, node, &parameters, reader.has_credential)?;
        let reply = Reply::of(&reader.walk, node)?;
        let mut headers = Vec::new();
        if let Some(accept) = reader.fixed_media_type(&parameters, "accept").or(reply.accept) {
            headers.push(("accept", accept));
        }
        match (reader.fixed_media_type(&parameters, "content-type"), &mut body) {
            (Some(media_type), Some(body)) => body.prefer(media_type),
            (Some(media_type), None) => headers.push(("content-type", media_type)),
            (None, _) => {}
        }

        let has_words = |node: &&Tree| !node.str().trim().is_empty();
        let text = |key| [&node[key], item.nearest(key)].into_iter().find(has_words);
        let id = node["operationId"].str().trim();
        let label = format!("{method} {path}");
        let summary = match text("summary").or(text("description")) {
            Some(text) => text.str().trim_start().split("\n\n").next().unwrap_or_default(),
            // An id in another script makes no name, but still says what the operation does.
            None if !id.is_empty() && !is_legible(id) => id,
            None => &label,
        };
        let servers = node.get("servers").filter(|servers| !servers.items().is_empty());
        Ok(Operation {
            name: if is_legible(id) { portable(id) } else { portable(&label.to_ascii_lowercase()) },
            method: method.clone(),
            path: if path.starts_with('/') { path.to_owned() } else { format!("/{path}") },
            writes: !method.is_safe(),
            server: self.other_server(servers.unwrap_or(item.nearest("servers")))?,
            summary: brief(summary, 160),
            details: text("description").cloned().unwrap_or_default(),
            tags: node["tags"].items().iter().filter_map(Tree::as_str).map(str::to_owned).collect(),
            is_deprecated: node["deprecated"].is_true(),
            parameters: reader.arguments(path, &parameters)?,
            headers,
            body,
            reply: reply.schema,
            written: [node.clone(), item.target.clone()],
            rules: None,
            fixed_body: None,
        })
    }

    /// The first of an operation's own servers, unless one of them is the description's.
    fn other_server(&self, servers: &Tree) -> Result<Option<String>, String> {
        let mut first = None;
        for url in servers.items().iter().map(server_url).map(without_end_slash) {
            self.reader.walk.spend(url.len())?;
            if self.base_urls.contains(&url) {
                return Ok(None);
            }
            first.get_or_insert(url);
        }
        Ok(first)
    }
}

/// What an operation answers with when it succeeds.
#[derive(Default)]
struct Reply {
    schema: Tree,
    /// Set where its JSON comes only under a type of the API's own.
    accept: Option<String>,
}

impl Reply {
    fn of(walk: &Walk<'_>, operation: &Tree) -> Result<Self, String> {
        let responses = &operation["responses"];
        let success = responses
            .members()
            .filter(|(status, _)| status.starts_with('2'))
            .min_by_key(|&(status, _)| status);
        let response = success.map_or(&responses["default"], |(_, response)| response);
        let Ok(response) = walk.follow(response).map(|resolved| resolved.target) else {
            return Ok(Self::default());
        };
        let produces = operation.get("produces").unwrap_or(&walk.description.root["produces"]);
        let mut offers: Vec<_> = response["content"].members().collect();
        offers.extend(produces.items().iter().map(|media_type| (media_type.str(), response)));
        walk.spend(offers.iter().map(|(media_type, _)| media_type.len() + 1).sum())?;
        offers.retain(|(media_type, _)| Format::of(media_type) == Format::Json);
        let is_usual = |media_type: &str| {
            media_type.contains('*')
                || (essence(media_type) == JSON && !media_type.contains("version"))
        };
        Ok(match (offers.iter().find(|(media_type, _)| is_usual(media_type)), offers.first()) {
            (Some((_, media)), _) => Self { schema: media["schema"].clone(), accept: None },
            (None, Some((media_type, media))) => Self {
                schema: media["schema"].clone(),
                accept: (!media_type.contains(char::is_control))
                    .then(|| format!("{media_type}, */*;q=0.8")),
            },
            (None, None) => Self { schema: response["schema"].clone(), accept: None },
        })
    }
}

fn without_end_slash(url: String) -> String {
    url.trim_end_matches('/').to_owned()
}

/// Done before any filter, so that a name never depends on what else is served.
fn settle_clashes(operations: &mut [Operation], reserved: &[&str]) {
    let mut uses: HashMap<String, usize> = reserved.iter().map(|&name| (name.into(), 1)).collect();
    for operation in &*operations {
        *uses.entry(operation.name.clone()).or_default() += 1;
    }
    let mut taken: HashSet<_> = uses.keys().cloned().collect();
    let mut repeats = HashMap::<String, usize>::new();
    for operation in operations.iter_mut().filter(|operation| uses[&operation.name] > 1) {
        let identity = format!("{} {}", operation.method, operation.path);
        let repeat = repeats.entry(identity.clone()).or_default();
        operation.name = loop {
            let name = with_digest(&operation.name, &format!("{identity} {repeat}"));
            *repeat += 1;
            if taken.insert(name.clone()) {
                break name;
            }
        };
    }
}
