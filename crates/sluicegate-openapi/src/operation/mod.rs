//! Operations, planned from a description: which argument goes where in the request.

mod argument;
mod body;
mod input_schema;
mod offer;
mod parameters;
mod plan;
mod routes;
mod slashes;

pub(crate) use argument::{Argument, CONTENT_TYPE, FIELDS, Location, NULLS, Need, Slashes};
pub(crate) use body::{Body, is_file_object};
pub(crate) use input_schema::{ShownSchema, fit_detail};
pub(crate) use offer::{BodyArguments, Offer};
pub(crate) use parameters::METHOD_OVERRIDE;
pub(crate) use plan::{Plan, plan};
pub(crate) use routes::Routes;

use crate::tree::Tree;
use http::Method;

pub(crate) struct Operation {
    pub(crate) name: String,
    pub(crate) method: Method,
    pub(crate) path: String,
    /// What the method implies, unless the operator says otherwise.
    pub(crate) writes: bool,
    /// Where it is, if that is not where the rest of the API is.
    pub(crate) server: Option<String>,
    pub(crate) summary: String,
    /// The description's whole text about it, or null.
    pub(crate) details: Tree,
    pub(crate) tags: Vec<String>,
    pub(crate) is_deprecated: bool,
    /// The arguments that are not in the body.
    pub(crate) parameters: Vec<Argument>,
    /// Headers that the description fixes, such as a versioned `Accept`.
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) body: Option<Body>,
    /// The schema of a successful JSON reply, or null.
    pub(crate) reply: Tree,
}
