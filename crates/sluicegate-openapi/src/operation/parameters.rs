//! Turns an operation's parameters into arguments.

use super::argument::name_arguments;
use super::slashes::{Folders, slashes_of};
use super::{Argument, Location, Need};
use crate::description::{Dialect, Resolved, Walk};
use crate::media::Format;
use crate::style::{Layout, Style};
use crate::template::pieces;
use crate::tree::Tree;
use sluicegate::Origin;
use sluicegate::upstream::Place;
use std::collections::{HashMap, HashSet};

/// Many frameworks take the method from a query parameter of this name.
pub(crate) const METHOD_OVERRIDE: &str = "_method";
/// About the memory that one argument takes.
const ARGUMENT_COST: usize = 1_024;

/// Headers that the client sets, that are credentials, or that could turn a read into a write.
const RESERVED_HEADERS: &[&str] = &[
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

/// What reading any operation's parameters needs to know of the whole description.
pub(super) struct ParameterReader<'a> {
    pub(super) walk: Walk<'a>,
    /// Whether the origin sends a credential.
    pub(super) has_credential: bool,
    /// The `in` and `name` of each parameter that is a credential, and so never an argument.
    credentials: HashSet<(String, String)>,
    folders: Folders,
}

impl<'a> ParameterReader<'a> {
    pub(super) fn new(walk: Walk<'a>, origin: &Origin) -> Self {
        let description = walk.description;
        let has_credential = origin.places().next().is_some();
        let schemes = description.security().schemes.iter();
        // A scheme that was only inferred from a parameter leaves it an argument, unless it is filled.
        let declared =
            schemes.filter(|scheme| !scheme.is_inferred).map(|scheme| scheme.place.clone());
        let credentials = declared.chain(origin.places()).filter_map(|place| match place {
            Place::Header(name) => Some(("header".into(), name.to_ascii_lowercase())),
            Place::Query(name) => Some(("query".into(), name)),
            Place::Cookie(name) => Some(("cookie".into(), name)),
            _ => None,
        });
        let folders = Folders::of(description.paths().map(|(path, _)| path));
        Self { walk, has_credential, credentials: credentials.collect(), folders }
    }

    /// The operation's own parameters, and those of its path that it does not replace.
    pub(super) fn resolve(
        &self,
        item: &Resolved<'a>,
        operation: &'a Tree,
    ) -> Result<Vec<Resolved<'a>>, String> {
        let mut all = Vec::new();
        let mut positions = HashMap::new();
        for parameter in
            item.nearest("parameters").items().iter().chain(operation["parameters"].items())
        {
            let parameter = self.walk.open(parameter)?;
            let position = *positions.entry(identity(parameter.target)).or_insert(all.len());
            match all.get_mut(position) {
                Some(earlier) => *earlier = parameter,
                None => all.push(parameter),
            }
        }
        Ok(all)
    }

    /// One required argument for each variable of the path, whatever was declared, and then the rest.
    pub(super) fn arguments(
        &self,
        path: &str,
        parameters: &[Resolved<'a>],
    ) -> Result<Vec<Argument>, String> {
        if pieces(path).any(|(text, _)| text.contains('{')) {
            return Err("its path has an unclosed `{`".into());
        }
        let declared: HashMap<_, _> = parameters
            .iter()
            .filter(|parameter| parameter.target["in"].str() == "path")
            .map(|parameter| (bare(parameter.target["name"].str()), parameter))
            .collect();
        let mut arguments = Vec::new();
        let mut seen = HashSet::new();
        for variable in pieces(path).filter_map(|(_, name)| name).filter(|&name| seen.insert(name))
        {
            self.walk.spend(ARGUMENT_COST + path.len())?;
            let parameter = declared.get(bare(variable));
            let node = parameter.map_or(&Tree::Null, |parameter| parameter.target);
            let location = Location::Path(slashes_of(path, variable, node, &self.folders));
            let argument = match parameter {
                Some(parameter) => self.argument(parameter, location)?,
                None => Argument::new(
                    variable,
                    location,
                    vec![Tree::object([("type", "string".into())])],
                ),
            };
            arguments.push(Argument { wire: variable.into(), need: Need::Always, ..argument });
        }
        for parameter in parameters {
            if let Some(location) = self.location(parameter)? {
                let mut argument = self.argument(parameter, location)?;
                if location == Location::Header && argument.wire.eq_ignore_ascii_case("accept") {
                    argument.need = Need::Optional;
                }
                arguments.push(argument);
            }
        }
        name_arguments(&mut arguments, &[]);
        Ok(arguments)
    }

    /// `None` for a parameter that is no argument of its own.
    fn location(&self, parameter: &Resolved<'a>) -> Result<Option<Location>, String> {
        let identity = identity(parameter.target);
        let (place, name) = (&*identity.0, &*identity.1);
        let repeats_credential = || {
            let security = self.walk.description.security();
            security.is_repeated_by(
                parameter.target["name"].str(),
                parameter.nearest("description").str(),
            )
        };
        Ok(match place {
            "path" | "body" | "formData" => None,
            _ if name.is_empty() && !parameter.target["required"].is_true() => None,
            _ if name.is_empty() => return Err("one of its parameters has no name".into()),
            _ if self.credentials.contains(&identity) => None,
            _ if self.has_credential && repeats_credential() => None,
            "query" if name == METHOD_OVERRIDE => None,
            "header" if RESERVED_HEADERS.contains(&name) => None,
            // A model may choose where the API insists on `Accept`, and does not say on which.
            "header" if name == "accept" => {
                let is_open = parameter.target["required"].is_true()
                    && self.media_types(parameter).len() != 1;
                is_open.then_some(Location::Header)
            }
            "query" => Some(Location::Query),
            "header" => Some(Location::Header),
            "cookie" => Some(Location::Cookie),
            _ => return Err(format!("its parameter {name:.60} has no known location")),
        })
    }

    fn argument(&self, resolved: &Resolved<'a>, location: Location) -> Result<Argument, String> {
        let parameter = resolved.target;
        let content = parameter["content"].members().next();
        // In Swagger 2.0 a parameter is its own schema.
        let schema =
            content.map_or(parameter, |(_, media)| media).get("schema").unwrap_or(parameter);
        self.walk.follow(schema)?;
        self.walk.spend(ARGUMENT_COST)?;
        let style = match content.map(|(media_type, _)| Format::of(media_type)) {
            Some(Format::Json) => Layout::Json.into(),
            Some(_) => Layout::Plain.into(),
            None if self.walk.description.dialect == Dialect::Swagger => {
                Style::of_swagger(parameter)
            }
            None => Style::of(parameter),
        };
        Ok(Argument {
            style,
            need: if parameter["required"].is_true() { Need::Always } else { Need::Optional },
            description: resolved.nearest("description").clone(),
            ..Argument::new(parameter["name"].str(), location, vec![schema.clone()])
        })
    }

    /// The value that a parameter gives to `Accept` or `Content-Type`. OpenAPI says to ignore
    /// such parameters, but APIs that are versioned by media type depend on them.
    pub(super) fn fixed_media_type(
        &self,
        parameters: &[Resolved<'a>],
        header: &str,
    ) -> Option<String> {
        let is_it = |node: &Tree| {
            node["in"].str() == "header" && node["name"].str().eq_ignore_ascii_case(header)
        };
        let parameter = parameters.iter().find(|parameter| is_it(parameter.target))?;
        let types = self.media_types(parameter);
        let json = types.iter().find(|media_type| Format::of(media_type) == Format::Json);
        let needed = types
            .first()
            .filter(|_| header == "content-type" || parameter.target["required"].is_true());
        json.or(needed).map(|&media_type| media_type.into())
    }

    /// The values that a header parameter names, with its default first.
    fn media_types(&self, parameter: &Resolved<'a>) -> Vec<&'a str> {
        let schema = parameter.target.get("schema").unwrap_or(parameter.target);
        let Ok(schema) = self.walk.follow(schema) else { return Vec::new() };
        let values =
            ["default", "const", "enum"].iter().flat_map(|key| schema.nearest(key).one_or_many());
        let is_sendable = |text: &&str| text.contains('/') && !text.contains(char::is_control);
        let mut types: Vec<_> = values.filter_map(Tree::as_str).filter(is_sendable).collect();
        types.dedup();
        types
    }
}

/// A variable's name, without the signs by which some descriptions let it span segments.
fn bare(variable: &str) -> &str {
    variable.trim_matches(['+', '*'])
}

/// What makes two parameters the same one. A header's name has no case, and there is only one body.
fn identity(parameter: &Tree) -> (String, String) {
    let (place, name) = (parameter["in"].str(), parameter["name"].str());
    let name = match place {
        "header" => name.to_ascii_lowercase(),
        "body" => String::new(),
        _ => name.to_owned(),
    };
    (place.to_owned(), name)
}
