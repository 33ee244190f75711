//! The parameters of a query or a form.

use super::Request;
use std::collections::{BTreeSet, HashMap};

const MAX_BYTES: usize = 32 << 10;
const MAX_SCOPE_BYTES: usize = 1_024;

pub(crate) struct Params(HashMap<String, String>);

impl Params {
    pub(crate) fn of_query(request: &Request) -> Result<Self, &'static str> {
        Self::parse(request.uri().query().unwrap_or_default().as_bytes())
    }

    pub(crate) fn of_form(request: &Request) -> Result<Self, &'static str> {
        Self::parse(request.body())
    }

    /// As RFC 6749 says, an empty parameter is absent, and a repeated one is an error.
    fn parse(encoded: &[u8]) -> Result<Self, &'static str> {
        if encoded.len() > MAX_BYTES {
            return Err("The request is longer than 32 KiB.");
        }
        let mut params = HashMap::new();
        for (name, value) in form_urlencoded::parse(encoded).into_owned() {
            if !value.is_empty() && params.insert(name, value).is_some() {
                return Err("The request repeats a parameter.");
            }
        }
        Ok(Self(params))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

/// The scopes in a `scope` parameter, if it is valid. Every grant has a refresh token, so asking
/// for one changes nothing.
pub(crate) fn scopes(scope: &str) -> Option<Vec<String>> {
    let named = scope.split(' ').filter(|name| !matches!(*name, "" | "offline_access"));
    let named = BTreeSet::from_iter(named);
    let is_valid =
        scope.len() <= MAX_SCOPE_BYTES && named.iter().all(|it| sluicegate::auth::is_scope(it));
    is_valid.then(|| named.into_iter().map(String::from).collect())
}
