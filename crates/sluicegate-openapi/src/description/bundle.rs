//! Gathers the files that a description refers to into one tree. Only files in its own folder, or
//! below it, are read.

use crate::tree::Tree;
use percent_encoding::percent_decode_str;
use sluicegate::Result;
use sluicegate::egress::Url;
use sluicegate::upstream::encode;
use std::collections::HashMap;
use std::sync::Arc;

const MAX_FILES: usize = 5_000;
const FILES: &str = "x-bundled-files";

/// What became of the files beside a description, so that an error can name the one at fault.
#[derive(Default)]
pub(super) struct Files(Vec<File>);

struct File {
    name: String,
    error: Option<String>,
}

impl Files {
    /// Why a reference leads nowhere, in the terms in which it was written.
    pub(super) fn dangling(&self, reference: &str) -> String {
        let bundled = || {
            let rest = reference.strip_prefix("#/")?.strip_prefix(FILES)?.strip_prefix('/')?;
            let (index, pointer) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            Some((self.0.get(index.parse::<usize>().ok()?)?, pointer))
        };
        match bundled() {
            Some((File { name, error: Some(why) }, _)) => {
                format!("it refers to {name:.100}, which cannot be used: {why:.200}")
            }
            Some((File { name, error: None }, pointer)) => {
                format!("it refers to {name:.100}#{pointer:.100}, which is missing")
            }
            None if reference.starts_with('#') => {
                format!("it refers to {reference:.100}, which is missing")
            }
            None => format!(
                "it refers to {reference:.100}, which is not in the description's folder or below it"
            ),
        }
    }
}

/// Rewrites each outside `$ref` to point into the tree, one file at a time.
pub(super) struct Bundler {
    root: Tree,
    /// Where the description is, under a made-up folder. A reference that leaves the folder is refused.
    home: Url,
    wanted: Vec<Url>,
    positions: HashMap<Url, usize>,
    loaded: Vec<Tree>,
    files: Files,
}

impl Bundler {
    pub(super) fn new(mut root: Tree, file_name: &str) -> Self {
        let home = Url::parse("bundle:/folder/")
            .and_then(|folder| folder.join(&format!("./{}", encode(file_name))));
        let mut bundler = Self {
            root: Tree::Null,
            home: home.expect("an encoded name is a valid path"),
            wanted: Vec::new(),
            positions: HashMap::new(),
            loaded: Vec::new(),
            files: Files::default(),
        };
        bundler.rewrite(&mut root, &bundler.home.clone(), "");
        Self { root, ..bundler }
    }

    /// The next file to read, as a percent-encoded path relative to the description's folder.
    pub(super) fn next_wanted(&self) -> Option<String> {
        Some(self.wanted.get(self.loaded.len())?.path()["/folder/".len()..].to_owned())
    }

    /// A file that cannot be read leaves its references dangling, so that only their operations are skipped.
    pub(super) fn supply(&mut self, tree: Result<Tree>) {
        let name = percent_decode_str(&self.next_wanted().unwrap_or_default())
            .decode_utf8_lossy()
            .into_owned();
        let error = tree.as_ref().err().map(|error| format!("{error:?}"));
        self.files.0.push(File { name, error });
        let (index, mut tree) = (self.loaded.len(), tree.unwrap_or_default());
        self.rewrite(&mut tree, &self.wanted[index].clone(), &format!("/{FILES}/{index}"));
        self.loaded.push(tree);
    }

    pub(super) fn finish(self) -> (Tree, Files) {
        let members = self.root.members().map(|(name, value)| (name, value.clone()));
        (Tree::object(members.chain([(FILES, Tree::from_iter(self.loaded))])), self.files)
    }

    fn rewrite(&mut self, node: &mut Tree, file: &Url, prefix: &str) {
        match node {
            Tree::Array(items) => {
                for item in Arc::make_mut(items) {
                    self.rewrite(item, file, prefix);
                }
            }
            Tree::Object(members) => {
                for member in Arc::make_mut(members) {
                    match (&*member.name, &mut member.value) {
                        ("$ref", Tree::String(target)) => self.relocate(target, file, prefix),
                        ("discriminator", discriminator)
                            if discriminator["mapping"].is_object() =>
                        {
                            *discriminator =
                                self.with_mapping_relocated(discriminator, file, prefix);
                        }
                        (_, other) => self.rewrite(other, file, prefix),
                    }
                }
            }
            _ => {}
        }
    }

    /// A discriminator's mapping holds references too, or else the bare names of schemas.
    fn with_mapping_relocated(&mut self, discriminator: &Tree, file: &Url, prefix: &str) -> Tree {
        let mut mapping = Vec::new();
        for (tag, target) in discriminator["mapping"].members() {
            let mut target = Arc::from(target.str());
            if ["#", "/", ".json", ".yaml", ".yml"].iter().any(|mark| str::contains(&target, mark))
            {
                self.relocate(&mut target, file, prefix);
            }
            mapping.push((tag, Tree::String(target)));
        }
        let property = discriminator["propertyName"].clone();
        Tree::object([("propertyName", property), ("mapping", Tree::object(mapping))])
    }

    fn relocate(&mut self, target: &mut Arc<str>, file: &Url, prefix: &str) {
        if let Some(inside) = self.relocated(target, file, prefix) {
            *target = inside.into();
        }
    }

    fn relocated(&mut self, target: &str, file: &Url, prefix: &str) -> Option<String> {
        let (path, pointer) = target.split_once('#').unwrap_or((target, ""));
        if path.is_empty() {
            return (!prefix.is_empty()).then(|| format!("#{prefix}{pointer}"));
        }
        let is_beside = |url: &Url| {
            url.scheme() == "bundle" && !url.has_authority() && url.path().starts_with("/folder/")
        };
        let other = file.join(path).ok().filter(|url| is_beside(url) && !path.starts_with('/'))?;
        if other == self.home {
            return Some(format!("#{pointer}"));
        }
        if !self.positions.contains_key(&other) && self.wanted.len() < MAX_FILES {
            self.positions.insert(other.clone(), self.wanted.len());
            self.wanted.push(other.clone());
        }
        let index = self.positions.get(&other)?;
        Some(format!("#/{FILES}/{index}{pointer}"))
    }
}
