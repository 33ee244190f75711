//! The cookies of one request, and those that its response sets.

use super::{Request, Response};
use crate::site::Site;
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use sluicegate::http::header::{COOKIE, SET_COOKIE};
use std::collections::BTreeMap;

pub(crate) struct Cookies<'a> {
    site: &'a Site,
    /// This server's own, without their prefix.
    sent: BTreeMap<String, String>,
    set: Vec<Cookie<'static>>,
}

impl<'a> Cookies<'a> {
    pub(crate) fn new(site: &'a Site, request: &Request) -> Self {
        let mut sent = BTreeMap::new();
        // HTTP/2 sends each in a header of its own. Another program's may hold any bytes.
        for header in request.headers().get_all(COOKIE) {
            for cookie in Cookie::split_parse(String::from_utf8_lossy(header.as_bytes())).flatten()
            {
                if let Some(name) = cookie.name().strip_prefix(&site.cookie_prefix) {
                    sent.insert(name.to_owned(), cookie.value().to_owned());
                }
            }
        }
        Self { site, sent, set: Vec::new() }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.sent.get(name).map(String::as_str)
    }

    /// Makes room for another cookie whose name begins with `start`, as servers limit headers.
    pub(crate) fn make_room(&mut self, start: &str, max_bytes: usize) {
        let (mut bytes, mut excess) = (0, Vec::new());
        for (name, value) in self.sent.iter().filter(|(name, _)| name.starts_with(start)) {
            bytes += value.len();
            if bytes > max_bytes {
                excess.push(name.clone());
            }
        }
        for name in excess {
            self.remove(&name);
        }
    }

    pub(crate) fn set(&mut self, name: &str, value: String, seconds: u64) {
        // Lax, as the provider sends the browser back from another site.
        let cookie = Cookie::build((format!("{}{name}", self.site.cookie_prefix), value))
            .path("/")
            .http_only(true)
            .secure(self.site.is_https)
            .same_site(SameSite::Lax)
            .max_age(Duration::seconds(seconds.cast_signed()));
        self.set.push(cookie.build());
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.set(name, String::new(), 0);
    }

    pub(crate) fn add_to(self, response: &mut Response) {
        for cookie in self.set {
            if let Ok(value) = cookie.to_string().parse() {
                response.headers_mut().append(SET_COOKIE, value);
            }
        }
    }
}
