//! One operation, planned: which argument goes where in the request.

use crate::body::{Body, Kind};
use crate::description::Dialect;
use crate::naming::{brief, distinguished, is_legible, portable};
use crate::plan::Planner;
use crate::style::{Layout, Style};
use crate::template::pieces;
use crate::walk::{Linked, items, members};
use http::Method;
use serde_json::{Value, json};
use sluicegate::Checker;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

/// The argument by which a model keeps only some fields of a reply.
pub(crate) const FIELDS: &str = "_fields";
/// Many frameworks take the method from a query parameter of this name.
pub(crate) const METHOD_OVERRIDE: &str = "_method";
/// About the memory that one argument takes.
pub(crate) const ARGUMENT_COST: usize = 1_024;

/// Headers that the client sets, that are credentials, or that could turn a read into a write.
const RESERVED_HEADERS: &[&str] = &[
    "accept",
    "accept-encoding",
    "authorization",
    "connection",
    "content-length",
    "content-type",
    "cookie",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
];

pub(crate) struct Operation {
    pub(crate) name: String,
    pub(crate) method: Method,
    pub(crate) path: String,
    /// Where it is, if that is not where the rest of the API is.
    pub(crate) server: Option<String>,
    pub(crate) summary: String,
    pub(crate) details: String,
    pub(crate) tags: Vec<String>,
    pub(crate) is_deprecated: bool,
    pub(crate) arguments: Vec<Argument>,
    pub(crate) body: Option<Body>,
    /// Compiled at the first call, since most operations of a large API never get one.
    pub(crate) checker: OnceLock<Result<Checker, String>>,
}

pub(crate) struct Argument {
    pub(crate) name: String,
    /// Its name in the request.
    pub(crate) wire: String,
    pub(crate) location: Location,
    pub(crate) style: Style,
    pub(crate) need: Need,
    /// All of which hold, as the description has them, with their references still closed.
    pub(crate) schemas: Vec<Arc<Value>>,
    pub(crate) description: Option<Arc<Value>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Location {
    Path,
    /// In the path, as a file's path that keeps its slashes.
    FilePath,
    Query,
    Header,
    Cookie,
    /// One field of the body.
    Field,
    /// The whole body.
    Body,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    Optional,
    /// A required field of an optional body.
    WithBody,
    Always,
}

/// Where an operation stands in its description.
pub(crate) struct Site<'s, 'a> {
    pub(crate) planner: &'s Planner<'a>,
    pub(crate) path: &'s str,
    pub(crate) item: &'s Linked<'a>,
    pub(crate) method: Method,
    pub(crate) operation: &'a Value,
}

impl Operation {
    /// The error is why it cannot be served.
    pub(crate) fn plan(site: &Site<'_, '_>) -> Result<Self, String> {
        let Site { operation, path, item, .. } = *site;
        if !operation.is_object() {
            return Err("it is not an object".into());
        }
        let parameters = site.parameters()?;
        let mut arguments = Vec::new();
        for parameter in &parameters {
            arguments.extend(site.argument(parameter)?);
        }
        site.match_path(&mut arguments)?;
        let body = Body::plan(site, &parameters, &mut arguments)?;
        name_arguments(&mut arguments);

        let text = |key| words(&operation[key]).or(words(item.nearest(key)));
        let (id, label) = (words(&operation["operationId"]), format!("{} {path}", site.method));
        let servers = operation.get("servers").filter(|servers| !items(servers).is_empty());
        // An id in another script makes no name, but still says what the operation does.
        let summary = text("summary").or(text("description")).or(id.filter(|id| !is_legible(id)));
        Ok(Self {
            name: portable(id.filter(|id| is_legible(id)).unwrap_or(&label.to_ascii_lowercase())),
            summary: brief(summary.unwrap_or(&label), 160),
            details: brief(text("summary").and(text("description")).unwrap_or_default(), 600),
            tags: items(&operation["tags"])
                .iter()
                .filter_map(Value::as_str)
                .map(str::to_owned)
                .collect(),
            is_deprecated: operation["deprecated"] == true,
            method: site.method.clone(),
            path: if path.starts_with('/') { path.to_owned() } else { format!("/{path}") },
            server: site.planner.other_server(servers.unwrap_or(item.nearest("servers")))?,
            checker: OnceLock::new(),
            arguments,
            body,
        })
    }

    pub(crate) fn writes(&self) -> bool {
        !self.method.is_safe()
    }
}

fn words(value: &Value) -> Option<&str> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty())
}

impl Argument {
    /// An optional one that is sent as it is. It is named once all of them are known.
    pub(crate) fn new(wire: &str, location: Location, schemas: Vec<Arc<Value>>) -> Self {
        Self {
            name: String::new(),
            wire: wire.to_owned(),
            location,
            style: Layout::Plain.into(),
            need: Need::Optional,
            schemas,
            description: None,
        }
    }

    pub(crate) fn is_in_path(&self) -> bool {
        matches!(self.location, Location::Path | Location::FilePath)
    }

    pub(crate) fn is_in_body(&self) -> bool {
        matches!(self.location, Location::Field | Location::Body)
    }
}

impl Need {
    /// From a parameter or a request body.
    pub(crate) fn of(owner: &Value) -> Self {
        if owner["required"] == true { Self::Always } else { Self::Optional }
    }
}

impl<'a> Site<'_, 'a> {
    /// The operation's own, and those of its path that it does not replace.
    fn parameters(&self) -> Result<Vec<Linked<'a>>, String> {
        let (mut all, mut positions) = (Vec::new(), HashMap::new());
        let lists = [self.item.nearest("parameters"), &self.operation["parameters"]];
        for parameter in lists.into_iter().flat_map(items) {
            let parameter = self.planner.walk.open(parameter)?;
            let position = *positions.entry(identity(parameter.end)).or_insert(all.len());
            match all.get_mut(position) {
                Some(earlier) => *earlier = parameter,
                None => all.push(parameter),
            }
        }
        Ok(all)
    }

    fn argument(&self, parameter: &Linked<'a>) -> Result<Option<Argument>, String> {
        let (place, name) = identity(parameter.end);
        let location = match place {
            "body" | "formData" => return Ok(None),
            _ if name.is_empty() => return Err("one of its parameters has no name".into()),
            _ if self.planner.is_credential(place, &name) => return Ok(None),
            "query" if name == METHOD_OVERRIDE => return Ok(None),
            "header" if RESERVED_HEADERS.contains(&&*name) => return Ok(None),
            "path" => self.path_location(&name, parameter.end),
            "query" => Location::Query,
            "header" => Location::Header,
            "cookie" => Location::Cookie,
            _ => return Err(format!("its parameter {name:.60} has no known location")),
        };
        self.described(parameter, location).map(Some)
    }

    pub(crate) fn described(
        &self,
        linked: &Linked<'a>,
        location: Location,
    ) -> Result<Argument, String> {
        let (walk, parameter) = (&self.planner.walk, linked.end);
        let content = members(&parameter["content"]).next();
        // In Swagger 2.0 a parameter is its own schema.
        let schema =
            content.map_or(parameter, |(_, media)| media).get("schema").unwrap_or(parameter);
        walk.follow(schema)?;
        walk.spend(ARGUMENT_COST)?;
        let style = match content.map(|(media_type, _)| Kind::of(media_type)) {
            Some(Kind::Json) => Layout::Json.into(),
            Some(_) => Layout::Plain.into(),
            None if walk.description.dialect == Dialect::Swagger => Style::of_swagger(parameter),
            None => Style::of(parameter, location),
        };
        let wire = parameter["name"].as_str().unwrap_or_default();
        Ok(Argument {
            style,
            need: Need::of(parameter),
            description: Some(walk.share(linked.nearest("description"))),
            ..Argument::new(wire, location, vec![walk.share(schema)])
        })
    }

    /// Leaves one required argument for each variable of the path, whatever was declared.
    fn match_path(&self, arguments: &mut Vec<Argument>) -> Result<(), String> {
        if pieces(self.path).any(|(text, _)| text.contains('{')) {
            return Err("its path has an unclosed `{`".into());
        }
        let variables = || pieces(self.path).filter_map(|(_, name)| name);
        let mut unmatched: HashSet<_> = variables().collect();
        arguments.retain(|argument| !argument.is_in_path() || unmatched.remove(&*argument.wire));
        for name in variables().filter(|name| unmatched.remove(name)) {
            self.planner.walk.spend(ARGUMENT_COST)?;
            let schemas = vec![json!({ "type": "string" }).into()];
            arguments.push(Argument::new(name, self.path_location(name, &Value::Null), schemas));
        }
        for argument in arguments.iter_mut().filter(|argument| argument.is_in_path()) {
            argument.need = Need::Always;
        }
        Ok(())
    }

    /// Slashes are kept only where they cannot lead to another operation.
    fn path_location(&self, name: &str, parameter: &Value) -> Location {
        let is_path = parameter["x-multi-segment"] == true
            || parameter["allowReserved"] == true
            || name.to_ascii_lowercase().ends_with("path");
        match self.path.strip_suffix(&format!("{{{name}}}")) {
            Some(start) if is_path && !self.planner.has_paths_below(start) => Location::FilePath,
            _ => Location::Path,
        }
    }
}

/// What makes two parameters the same one. A header's name has no case, and there is only one body.
fn identity(parameter: &Value) -> (&str, String) {
    let [place, name] = ["in", "name"].map(|key| parameter[key].as_str().unwrap_or_default());
    match place {
        "header" => (place, name.to_ascii_lowercase()),
        "body" => (place, String::new()),
        _ => (place, name.to_owned()),
    }
}

/// The first to want a name gets it, with the path first. The others say where they go.
fn name_arguments(arguments: &mut [Argument]) {
    arguments.sort_by_key(|argument| !argument.is_in_path());
    let mut taken = HashSet::from([FIELDS.to_owned()]);
    for argument in arguments {
        let place = match argument.location {
            Location::Path | Location::FilePath => "path",
            Location::Query => "query",
            Location::Header => "header",
            Location::Cookie => "cookie",
            Location::Field => "body",
            Location::Body => "request",
        };
        let placed = format!("{place}_{}", argument.wire);
        let is_nameable = is_legible(&argument.wire) || argument.wire.is_ascii();
        let mut names = [&argument.wire, &placed]
            .into_iter()
            .filter(|_| is_nameable)
            .map(|name| portable(name));
        let name = names.find(|name| !taken.contains(name));
        argument.name =
            name.unwrap_or_else(|| distinguished(portable(&placed).trim_end_matches('_'), &placed));
        taken.insert(argument.name.clone());
    }
}
