//! One value that a model gives, and its place in the request.

use crate::naming::{is_legible, portable, with_digest};
use crate::style::{Layout, Style};
use crate::tree::Tree;
use std::collections::HashSet;

/// The argument by which a model keeps only some fields of a reply.
pub(crate) const FIELDS: &str = "_fields";
/// The argument by which a model names the body's media type.
pub(crate) const CONTENT_TYPE: &str = "_content_type";
/// The argument by which a model sends null where the description does not allow it.
pub(crate) const NULLS: &str = "_null";

pub(crate) struct Argument {
    pub(crate) name: String,
    /// Its name in the request.
    pub(crate) wire: String,
    pub(crate) location: Location,
    pub(crate) style: Style,
    pub(crate) need: Need,
    /// All of which hold, with their references still closed.
    pub(crate) schemas: Vec<Tree>,
    pub(crate) description: Tree,
    /// What to tell a model besides the description.
    pub(crate) note: Option<String>,
    /// How many objects deep in it a file can be.
    pub(crate) file_depth: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Location {
    Path(Slashes),
    Query,
    Header,
    Cookie,
    /// One field of the body.
    Field,
    /// The whole body.
    Body,
}

/// What becomes of a slash in a path argument.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Slashes {
    /// Many servers decode `%2F` before they route, so a slash could reach anything.
    Refused,
    Encoded,
    Kept,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    Optional,
    /// A required field of an optional body.
    WithBody,
    Always,
}

impl Argument {
    /// An optional one that is sent as it is. It is named once all of them are known.
    pub(super) fn new(wire: &str, location: Location, schemas: Vec<Tree>) -> Self {
        Self {
            name: String::new(),
            wire: wire.to_owned(),
            location,
            style: Layout::Plain.into(),
            need: Need::Optional,
            schemas,
            description: Tree::Null,
            note: None,
            file_depth: None,
        }
    }

    pub(crate) fn is_in_path(&self) -> bool {
        matches!(self.location, Location::Path(_))
    }

    pub(crate) fn is_in_body(&self) -> bool {
        matches!(self.location, Location::Field | Location::Body)
    }
}

/// The first to want a name gets it, though one that is spelt that way comes before one that is
/// only made to fit. The others say where they go.
pub(super) fn name_arguments(arguments: &mut [Argument], earlier: &[Argument]) {
    let mut taken: HashSet<_> = earlier.iter().map(|argument| argument.name.clone()).collect();
    taken.extend([FIELDS, CONTENT_TYPE, NULLS].map(String::from));
    let spelt: HashSet<_> = arguments.iter().map(|argument| argument.wire.clone()).collect();
    for argument in arguments {
        let is_nameable = is_legible(&argument.wire) || argument.wire.is_ascii();
        let is_free = |name: &String| {
            is_nameable
                && !taken.contains(name)
                && (*name == argument.wire || !spelt.contains(name))
        };
        let mut name = portable(&argument.wire);
        if !is_free(&name) {
            let place = match argument.location {
                Location::Path(_) => "path",
                Location::Query => "query",
                Location::Header => "header",
                Location::Cookie => "cookie",
                Location::Field => "body",
                Location::Body => "request",
            };
            let placed = format!("{place}_{}", argument.wire);
            name = portable(&placed);
            if !is_free(&name) {
                name = with_digest(name.trim_end_matches('_'), &placed);
            }
            if name != placed {
                argument.note = Some(format!("(sent as {:.80})", argument.wire));
            }
        }
        taken.insert(name.clone());
        argument.name = name;
    }
}
