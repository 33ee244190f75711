//! Requests, responses, cookies and the frame of every page.

mod cookies;
mod page;
mod params;
mod response;

pub(crate) use cookies::Cookies;
pub(crate) use page::{Page, Problem, Reply};
pub(crate) use params::{Params, scopes};
pub(crate) use response::{OAuthError, json, preflight, redirect};

pub(crate) type Request = sluicegate::http::Request<bytes::Bytes>;
pub(crate) type Response = sluicegate::http::Response<String>;
