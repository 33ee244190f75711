//! Finds out whether a path's arguments would carry a request to another operation.
//!
//! Servers differ in how they route, so this reads a path in the most lenient way that one might:
//! decoded, in any letter case, with backslashes as slashes, and without a format such as `.json`.

use super::Operation;
use crate::description::{Description, METHODS, Walk};
use crate::template::pieces;
use http::Method;
use percent_encoding::percent_decode;
use std::cell::LazyCell;
use std::collections::HashMap;

/// How many times a chain of proxies might decode a path.
const DECODINGS: usize = 3;

/// Every operation of a description, served or not.
pub(crate) struct Routes(Vec<Route>);

pub(crate) struct Route {
    method: Method,
    /// The fixed text before, between and after the variables.
    literals: Vec<Vec<u8>>,
    /// The operation's position among those that are served.
    pub(crate) served: Option<usize>,
}

/// One byte of a path as a server may read it.
#[derive(Clone, Copy)]
struct PathByte {
    byte: u8,
    is_argument: bool,
}

/// How far arguments are the reason that a route matches.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    No,
    /// The route is merely more general than the operation's own.
    ByVariables,
    /// They supply a sign of the route's fixed text, as `v1.2` does for `{name}.{format}`.
    ByPunctuation,
    /// They supply a word or a slash of its fixed text.
    ByArguments,
}

impl Routes {
    pub(crate) fn new(description: &Description, served: &[Operation]) -> Self {
        let positions: HashMap<_, _> = served
            .iter()
            .enumerate()
            .map(|(position, operation)| {
                ((&operation.method, operation.path.trim_start_matches('/')), position)
            })
            .collect();
        let walk = Walk::whole(description);
        let mut routes = Vec::new();
        for (path, item) in description.paths() {
            let path = path.split('#').next().unwrap_or_default().trim_start_matches('/');
            let item = walk.follow(item);
            for (key, method) in &METHODS {
                // An item that cannot be read may have any method.
                if item.as_ref().is_ok_and(|item| item.nearest(key).is_null()) {
                    continue;
                }
                let served = positions.get(&(method, path)).copied();
                routes.push(Route { method: method.clone(), literals: literals(path), served });
            }
        }
        Self(routes)
    }

    /// A route besides the operation's own that its path would match. `segments` holds each
    /// variable's text as it is sent.
    pub(crate) fn other_reached(
        &self,
        operation: &Operation,
        segments: &HashMap<&str, String>,
        served: &[Operation],
    ) -> Option<&Route> {
        if segments.is_empty() {
            return None;
        }
        let path = as_routed(&operation.path, segments);
        let text: Vec<_> = path.iter().map(|at| at.byte).collect();
        let own = LazyCell::new(|| literals(&operation.path));
        self.0.iter().find(|route| {
            let has_method = route.method == operation.method
                || (operation.method == Method::HEAD && route.method == Method::GET);
            let is_itself = route.served.is_some_and(|it| std::ptr::eq(&served[it], operation));
            if !has_method || is_itself || !text.starts_with(&route.literals[0]) {
                return false;
            }
            if route.literals == *own {
                return false;
            }
            // Reaching an operation that the caller could run anyway needs plainer evidence.
            let is_open = route.served.is_some_and(|other| served[other].has_same_terms(operation));
            let least = if is_open { Match::ByArguments } else { Match::ByPunctuation };
            route.literals.iter().all(|literal| memchr::memmem::find(&text, literal).is_some())
                && route.matches(&path, &text, !is_open) >= least
        })
    }
}

impl Route {
    /// Goes through the route, keeping the best way in which each length of the path is matched.
    fn matches(&self, path: &[PathByte], text: &[u8], ignores_format: bool) -> Match {
        let mut reached = vec![Match::No; path.len() + 1];
        reached[0] = Match::ByVariables;
        for (index, literal) in self.literals.iter().enumerate() {
            if index > 0 {
                reached = after_variable(path, &reached);
            }
            let mut next = vec![Match::No; reached.len()];
            for (start, &so_far) in reached.iter().enumerate() {
                if so_far != Match::No && text[start..].starts_with(literal) {
                    let end = start + literal.len();
                    next[end] = path[start..end].iter().map(evidence).fold(so_far, Match::max);
                }
            }
            reached = next;
        }
        let last_segment = path.iter().enumerate().rev().take_while(|(_, at)| at.byte != b'/');
        let formats = last_segment
            .filter(|(_, at)| ignores_format && at.is_argument && b".;".contains(&at.byte));
        formats.map(|(end, _)| reached[end]).fold(reached[path.len()], Match::max)
    }
}

/// A variable takes one byte or more. It may be a path itself, so it passes an argument's slashes.
fn after_variable(path: &[PathByte], reached: &[Match]) -> Vec<Match> {
    let mut next = vec![Match::No];
    let mut best = Match::No;
    for (at, &starting) in path.iter().zip(reached) {
        best = if at.byte == b'/' && !at.is_argument { Match::No } else { best.max(starting) };
        next.push(best);
    }
    next
}

fn evidence(at: &PathByte) -> Match {
    match at.byte {
        _ if !at.is_argument => Match::ByVariables,
        b'/' => Match::ByArguments,
        byte if byte.is_ascii_punctuation() => Match::ByPunctuation,
        _ => Match::ByArguments,
    }
}

fn without_query(template: &str) -> &str {
    template.split('?').next().unwrap_or_default().trim_matches('/')
}

fn literals(template: &str) -> Vec<Vec<u8>> {
    let mut literals = vec![Vec::new()];
    for (text, variable) in pieces(without_query(template)) {
        if let Some(last) = literals.last_mut() {
            last.extend(decoded(text));
        }
        if variable.is_some() {
            literals.push(Vec::new());
        }
    }
    literals
}

/// The path without empty segments, and without a slash at either end.
fn as_routed(template: &str, segments: &HashMap<&str, String>) -> Vec<PathByte> {
    let mut path = Vec::<PathByte>::new();
    for (text, variable) in pieces(without_query(template)) {
        let argument = variable.and_then(|name| segments.get(name)).map_or("", String::as_str);
        for (text, is_argument) in [(text, false), (argument, true)] {
            for byte in decoded(text) {
                match path.last_mut() {
                    None if byte == b'/' => {}
                    Some(last) if byte == b'/' && last.byte == b'/' => {
                        last.is_argument &= is_argument
                    }
                    _ => path.push(PathByte { byte, is_argument }),
                }
            }
        }
    }
    path.pop_if(|last| last.byte == b'/');
    path
}

fn decoded(text: &str) -> impl Iterator<Item = u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..DECODINGS {
        if bytes.contains(&b'%') {
            bytes = percent_decode(&bytes).collect();
        }
    }
    bytes.into_iter().map(|byte| if byte == b'\\' { b'/' } else { byte.to_ascii_lowercase() })
}
