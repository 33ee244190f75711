//! Checks and repairs a call's arguments. Nothing reaches the upstream before this has passed.

use crate::description::{Description, Walk};
use crate::media::Format;
use crate::operation::{Argument, BodyArguments, Location, NULLS, Offer, Operation};
use crate::tree::{MAX_DEPTH, Tree};
use hashlink::LruCache;
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;
use sluicegate::{Checker, Error, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Together these bound the memory that compiled schemas hold, however many operations are called.
const CHECKERS_KEPT: usize = 256;
const MAX_KEPT_SCHEMA_BYTES: usize = 16 << 10;

/// Compiled schemas, by the [shape](flat_shape) of the calls that they check, or else by their text.
pub(crate) struct Checkers(Mutex<LruCache<String, Arc<Checker>>>);

/// A call whose arguments have passed.
pub(crate) struct Call<'a> {
    pub(crate) operation: &'a Operation,
    pub(crate) values: Tree,
    pub(crate) offer: Option<Offer>,
    pub(super) body: BodyArguments,
    /// The dotted paths of the nulls that are not sent.
    pub(crate) unsent_nulls: Vec<String>,
    /// The form's fields that are, or hold, an empty list or object, which a form cannot say.
    pub(crate) unsent_empties: Vec<String>,
}

/// The keys that lead to a value, from the argument's name on.
type Path = Vec<String>;

struct Removed {
    path: Path,
    was_null: bool,
}

impl Checkers {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(LruCache::new(CHECKERS_KEPT)))
    }

    fn checker(
        &self,
        description: &Description,
        operation: &Operation,
        body: &[Argument],
        given: &Tree,
    ) -> Result<Arc<Checker>> {
        let shape = flat_shape(operation, given);
        if let Some(checker) = shape.as_ref().and_then(|shape| self.0.lock().get(shape).cloned()) {
            return Ok(checker);
        }
        let compile = |keeps_patterns| {
            let schema = operation.enforced_schema(description, body, given, keeps_patterns);
            self.compile(schema, shape.clone())
        };
        // A pattern in another dialect is left to the upstream, and must not cost the other checks.
        compile(true)
            .or_else(|_| compile(false))
            .map_err(|why| Error::new(format!("{} cannot be called: {why}", operation.name)))
    }

    fn compile(&self, schema: Value, shape: Option<String>) -> Result<Arc<Checker>> {
        let text = schema.to_string();
        if let Some(checker) = self.0.lock().get(&text) {
            return Ok(checker.clone());
        }
        let checker = Arc::new(Checker::new(schema)?);
        if text.len() <= MAX_KEPT_SCHEMA_BYTES {
            self.0.lock().insert(shape.unwrap_or(text), checker.clone());
        }
        Ok(checker)
    }

    pub(crate) fn check<'a>(
        &self,
        description: &Description,
        operation: &'a Operation,
        arguments: &RawValue,
    ) -> Result<Call<'a>> {
        let given = parse(arguments)?;
        let (mut offer, mut body) = (None, BodyArguments::default());
        if let Some(offers) = &operation.body {
            let walk = Walk::for_one_call(description);
            let chosen =
                offers.choose(&walk, &operation.parameters, &given).map_err(Error::arguments)?;
            (offer, body) = (Some(chosen.0), chosen.1);
        }
        let checker = self.checker(description, operation, &body.arguments, &given)?;
        let conformed = checker.conform_json(arguments)?;
        let values =
            if conformed.get() == arguments.get() { given.clone() } else { parse(&conformed)? };
        let mut call = Call {
            operation,
            values,
            offer,
            body,
            unsent_nulls: Vec::new(),
            unsent_empties: Vec::new(),
        };
        let nulls = call.removed_nulls(&given)?;
        call.restore_nulls(nulls)?;
        call.unsent_empties = call.empties()?;
        Ok(call)
    }
}

/// All that the schema of a call depends on, if it has no body and its values are scalars: the
/// operation, and which of its parameters are given.
fn flat_shape(operation: &Operation, given: &Tree) -> Option<String> {
    let is_flat = given.members().all(|(_, value)| match value {
        // The checker opens JSON that comes inside a string.
        Tree::String(text) => !text.trim_start().starts_with(['{', '[']),
        value => !value.is_object() && !value.is_array(),
    });
    let marks =
        operation.parameters.iter().map(|it| if given.get(&it.name).is_some() { "+" } else { "=" });
    (is_flat && operation.body.is_none())
        .then(|| [&*operation.name].into_iter().chain(marks).collect())
}

/// About the most memory that checking and sending these arguments takes: a few copies of their
/// text, and of a tree whose values each follow a comma.
pub(crate) fn memory_to_check(arguments: &RawValue) -> usize {
    let text = arguments.get().as_bytes();
    4 * text.len() + 200 * memchr::memchr_iter(b',', text).count()
}

fn parse(arguments: &RawValue) -> Result<Tree> {
    Tree::from_raw(arguments).ok_or_else(|| {
        Error::arguments(format!(
            "they nest deeper than {MAX_DEPTH} levels, or hold text that is not Unicode"
        ))
    })
}

impl Call<'_> {
    pub(crate) fn arguments(&self) -> impl Iterator<Item = &Argument> {
        self.operation.parameters.iter().chain(&self.body.arguments)
    }

    /// The strings of an argument such as `_fields`.
    pub(crate) fn list(&self, name: &str) -> Vec<&str> {
        self.values[name].items().iter().filter_map(Tree::as_str).collect()
    }

    /// The checker removes a null or a blank that the schema forbids, because many clients send
    /// one for every argument that they leave out. This returns the paths of the body's nulls. A
    /// write that lost anything else is refused, since a lost filter could widen it.
    fn removed_nulls(&self, given: &Tree) -> Result<Vec<Path>> {
        let is_multipart =
            self.offer.as_ref().is_some_and(|offer| offer.format == Format::Multipart);
        let mut nulls = Vec::new();
        for argument in self.arguments() {
            let Some(value) = given.get(&argument.name) else { continue };
            // A multipart body has no way to say null.
            let is_sendable =
                |kept: &&Tree| !(is_multipart && argument.is_in_body() && kept.is_null());
            let kept = self.values.get(&argument.name).filter(is_sendable);
            let mut removed = Vec::new();
            find_removed(value, kept, &mut vec![argument.name.clone()], &mut removed);
            for Removed { path, was_null } in removed {
                if was_null && argument.is_in_body() {
                    nulls.push(path);
                } else if self.operation.writes {
                    let path = path.join(".");
                    return Err(Error::arguments(format!(
                        "`{path:.100}` cannot be null or blank; give it a value or leave it out"
                    )));
                }
            }
        }
        Ok(nulls)
    }

    /// The names of a form's fields that lose an empty list or object. A write whose query would
    /// lose one is refused.
    fn empties(&self) -> Result<Vec<String>> {
        let form = self
            .offer
            .as_ref()
            .filter(|offer| matches!(offer.format, Format::Form | Format::Multipart));
        let mut names = Vec::new();
        for argument in self.arguments() {
            let value = &self.values[&argument.name];
            match (argument.location, form) {
                (Location::Query, _)
                    if self.operation.writes && argument.style.layout.loses_empty(value) =>
                {
                    let name = &argument.name;
                    return Err(Error::arguments(format!(
                        "a query cannot hold the empty list or object in `{name}`; leave it out"
                    )));
                }
                (Location::Field, Some(_)) if argument.style.layout.loses_empty(value) => {
                    names.push(argument.name.clone())
                }
                (Location::Body, Some(form)) => {
                    let losing = value
                        .members()
                        .filter(|(name, value)| form.style(name).layout.loses_empty(value));
                    names.extend(losing.map(|(name, _)| name.to_owned()));
                }
                _ => {}
            }
        }
        Ok(names)
    }

    /// Puts back the nulls that are meant, and notes the rest.
    fn restore_nulls(&mut self, mut removed: Vec<Path>) -> Result {
        let Some(offer) = &self.offer else { return Ok(()) };
        let insisted: Vec<String> = self.list(NULLS).into_iter().map(Into::into).collect();
        let mut wanted = Vec::new();
        for name in &insisted {
            // A key may hold dots itself.
            let known = removed.iter().position(|path| path.join(".") == *name);
            wanted.push(known.map_or_else(
                || name.split('.').map(Into::into).collect(),
                |index| removed.remove(index),
            ));
        }
        if offer.is_merge_patch() {
            wanted.append(&mut removed);
        }
        self.unsent_nulls = removed.iter().map(|path| path.join(".")).collect();
        for path in &wanted {
            let is_in_body = self.body.arguments.iter().any(|argument| argument.name == path[0]);
            let is_free = || {
                path.iter()
                    .try_fold(&self.values, |node, key| node.child(key))
                    .is_none_or(Tree::is_null)
            };
            if !is_in_body || offer.format > Format::Form || path.len() > MAX_DEPTH || !is_free() {
                return Err(Error::arguments(format!(
                    "`{NULLS}` names `{:.100}`, which has a value or is no field of a JSON body or a form",
                    path.join(".")
                )));
            }
        }
        let paths: Vec<_> = wanted.iter().map(Vec::as_slice).collect();
        self.values = with_nulls(&self.values, &paths).ok_or_else(|| {
            Error::arguments(format!("`{NULLS}` names a field of something that has none"))
        })?;
        Ok(())
    }
}

fn find_removed(given: &Tree, kept: Option<&Tree>, path: &mut Path, removed: &mut Vec<Removed>) {
    let Some(kept) = kept else {
        return removed.push(Removed { path: path.clone(), was_null: given.is_null() });
    };
    // The checker opens JSON that came inside a string.
    let opened =
        given.as_str().filter(|_| kept.is_array() || kept.is_object()).and_then(Tree::parse);
    let given = opened.as_ref().unwrap_or(given);
    let items = given.items().iter().enumerate().map(|(index, item)| (index.to_string(), item));
    for (key, child) in given.members().map(|(name, member)| (name.to_owned(), member)).chain(items)
    {
        let kept = kept.child(&key);
        path.push(key);
        find_removed(child, kept, path, removed);
        path.pop();
    }
}

/// A copy with null at each path. `None` if one leads through a scalar, or past a list's end.
fn with_nulls(node: &Tree, paths: &[&[String]]) -> Option<Tree> {
    if paths.is_empty() {
        return Some(node.clone());
    }
    let mut below = BTreeMap::<&str, Vec<&[String]>>::new();
    for path in paths {
        let Some((key, rest)) = path.split_first() else { return Some(Tree::Null) };
        below.entry(key).or_default().push(rest);
    }
    match node {
        Tree::Array(items) => {
            let mut items = items.to_vec();
            for (key, paths) in below {
                let item = items.get_mut(key.parse::<usize>().ok()?)?;
                *item = with_nulls(item, &paths)?;
            }
            Some(Tree::Array(items.into()))
        }
        Tree::Null | Tree::Object(_) => {
            let mut members = Vec::new();
            for (name, value) in node.members() {
                members.push((name, with_nulls(value, &below.remove(name).unwrap_or_default())?));
            }
            for (name, paths) in below {
                members.push((name, with_nulls(&Tree::Null, &paths)?));
            }
            Some(Tree::object(members))
        }
        _ => None,
    }
}
