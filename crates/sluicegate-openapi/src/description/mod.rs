//! An API's description, loaded whole and read leniently: strict models reject real documents.

mod bundle;
mod load;
mod parse;
mod security;
mod servers;
mod walk;

pub(crate) use security::key_place;
pub(crate) use servers::server_url;
pub(crate) use walk::{Resolved, STEP, Walk};

use crate::tree::Tree;
use bundle::Files;
use http::Method;
use percent_encoding::percent_decode_str;
use security::Security;
use serde_json::Value;
use sluicegate::egress::Url;
use sluicegate::{Error, Result};
use std::collections::HashMap;
use std::sync::OnceLock;

/// The keys of a path item that are served, with their methods.
pub(crate) static METHODS: [(&str, Method); 7] = [
    ("get", Method::GET),
    ("post", Method::POST),
    ("put", Method::PUT),
    ("patch", Method::PATCH),
    ("delete", Method::DELETE),
    ("head", Method::HEAD),
    ("options", Method::OPTIONS),
];

/// A Swagger 2.0 or OpenAPI 3 document, with the files beside it that it refers to.
pub struct Description {
    pub(crate) root: Tree,
    pub(crate) dialect: Dialect,
    /// Where it was fetched from, if the operator named that host.
    fetched_from: Option<Url>,
    files: Files,
    security: OnceLock<Security>,
    /// The named schemas that extend each schema, by that schema's address.
    extensions: OnceLock<HashMap<usize, Vec<(String, Tree)>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Swagger,
    OpenApi30,
    /// And later.
    OpenApi31,
}

impl Description {
    /// A description that is already in memory, and refers to no other file.
    pub fn from_value(root: Value) -> Result<Self> {
        Self::new(root.into(), Files::default())
    }

    fn new(root: Tree, files: Files) -> Result<Self> {
        let dialect = match root.get("openapi").map(Tree::text) {
            Some(version) if version == "3" || version.starts_with("3.0") => Dialect::OpenApi30,
            Some(_) => Dialect::OpenApi31,
            None if root.get("swagger").is_some() => Dialect::Swagger,
            None => {
                return Err(Error::new(
                    "it is not an API description: it needs `openapi` or `swagger`",
                ));
            }
        };
        if !root["paths"].is_object() {
            return Err(Error::new("it has no `paths`, so there is no operation to serve"));
        }
        Ok(Self {
            root,
            dialect,
            fetched_from: None,
            files,
            security: OnceLock::new(),
            extensions: OnceLock::new(),
        })
    }

    /// The API's name.
    pub fn title(&self) -> &str {
        match self.root["info"]["title"].str().trim() {
            "" => "the API",
            title => title,
        }
    }

    /// Each path with its item.
    pub(crate) fn paths(&self) -> impl Iterator<Item = (&str, &Tree)> {
        self.root["paths"].members().filter(|(path, _)| !path.starts_with("x-"))
    }

    /// What a `$ref` names.
    pub(crate) fn find(&self, reference: &str) -> Result<&Tree, String> {
        let found = reference.strip_prefix('#').and_then(|pointer| {
            let pointer = percent_decode_str(pointer).decode_utf8_lossy();
            let mut keys = pointer.split('/');
            keys.next().filter(|start| start.is_empty())?;
            keys.try_fold(&self.root, |node, key| {
                if key.contains('~') {
                    node.child(&key.replace("~1", "/").replace("~0", "~"))
                } else {
                    node.child(key)
                }
            })
        });
        found.filter(|found| !found.is_null()).ok_or_else(|| self.files.dangling(reference))
    }

    pub(crate) fn named_schemas(&self) -> &Tree {
        self.root.get("definitions").unwrap_or(&self.root["components"]["schemas"])
    }

    /// The named schemas that have `base` in their `allOf`.
    pub(crate) fn extensions_of(&self, base: &Tree) -> &[(String, Tree)] {
        let extensions = self.extensions.get_or_init(|| {
            let mut extensions = HashMap::<_, Vec<_>>::new();
            for (name, schema) in self.named_schemas().members() {
                let references =
                    schema["allOf"].items().iter().filter_map(|part| part["$ref"].as_str());
                for base in references.filter_map(|reference| self.find(reference).ok()) {
                    extensions
                        .entry(base.address())
                        .or_default()
                        .push((name.to_owned(), schema.clone()));
                }
            }
            extensions
        });
        extensions.get(&base.address()).map_or(&[], Vec::as_slice)
    }
}
