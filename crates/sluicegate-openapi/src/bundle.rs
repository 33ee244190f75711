//! Gathers the files that a description refers to into one tree. Only files in its own folder, or
//! below it, are read.

use crate::style::encoded;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use sluicegate::Result;
use sluicegate::egress::Url;
use std::collections::HashMap;

const MAX_FILES: usize = 5_000;
const FILES: &str = "x-bundled-files";

/// What became of the files beside a description, so that an error can name the one at fault.
#[derive(Default)]
pub(crate) struct Files(Vec<(String, Option<String>)>);

impl Files {
    /// Why a reference leads nowhere, in the terms in which it was written.
    pub(crate) fn dangling(&self, reference: &str) -> String {
        let bundled = || {
            let rest = reference.strip_prefix("#/")?.strip_prefix(FILES)?.strip_prefix('/')?;
            let (index, pointer) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            Some((self.0.get(index.parse::<usize>().ok()?)?, pointer))
        };
        match bundled() {
            Some(((name, Some(why)), _)) => {
                format!("it refers to {name:.100}, which cannot be used: {why:.200}")
            }
            Some(((name, None), pointer)) => {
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
pub(crate) struct Bundler {
    root: Value,
    /// Where the description is, under a made-up base that references cannot climb out of unseen.
    home: Url,
    wanted: Vec<Url>,
    positions: HashMap<Url, usize>,
    loaded: Vec<Value>,
    files: Files,
}

impl Bundler {
    pub(crate) fn new(mut root: Value, file_name: &str) -> Self {
        let home = Url::parse("bundle:/folder/")
            .and_then(|folder| folder.join(&format!("./{}", encoded(file_name))));
        let mut bundler = Self {
            root: Value::Null,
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
    pub(crate) fn next_wanted(&self) -> Option<String> {
        Some(self.wanted.get(self.loaded.len())?.path()["/folder/".len()..].to_owned())
    }

    /// A file that cannot be read leaves its references dangling, so that only their operations are skipped.
    pub(crate) fn supply(&mut self, tree: Result<Value>) {
        let name = percent_decode_str(&self.next_wanted().unwrap_or_default())
            .decode_utf8_lossy()
            .into_owned();
        self.files.0.push((name, tree.as_ref().err().map(|error| format!("{error:?}"))));
        let (index, mut tree) = (self.loaded.len(), tree.unwrap_or_default());
        self.rewrite(&mut tree, &self.wanted[index].clone(), &format!("/{FILES}/{index}"));
        self.loaded.push(tree);
    }

    pub(crate) fn finish(mut self) -> (Value, Files) {
        if let Some(root) = self.root.as_object_mut() {
            root.insert(FILES.into(), self.loaded.into());
        }
        (self.root, self.files)
    }

    fn rewrite(&mut self, value: &mut Value, file: &Url, prefix: &str) {
        match value {
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.rewrite(item, file, prefix))
            }
            Value::Object(members) => {
                for (key, member) in members {
                    match member {
                        Value::String(target) if key == "$ref" => {
                            self.relocated(target, file, prefix)
                                .into_iter()
                                .for_each(|inside| *target = inside);
                        }
                        other => self.rewrite(other, file, prefix),
                    }
                }
            }
            _ => {}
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
