//! Operations, planned from a description: which argument goes where in the request.

mod argument;
mod body;
mod fixed_body;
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
use fixed_body::FixedBody;
use http::Method;
use sluicegate_rules::AppliedRules;
use std::sync::Arc;

pub(crate) struct Operation {
    pub(crate) name: String,
    pub(crate) method: Method,
    pub(crate) path: String,
    /// What the method implies, unless the operator says otherwise.
    pub(crate) writes: bool,
    /// The operation's own base URL, if it differs from the API's.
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
    /// Its object in the description, and that of its path.
    pub(crate) written: [Tree; 2],
    /// Either every operation of an API has them, or none does.
    pub(crate) rules: Option<Arc<AppliedRules>>,
    pub(crate) fixed_body: Option<FixedBody>,
}

impl Operation {
    /// Whether the operator sets this argument, so that a model is not shown it.
    pub(crate) fn is_fixed(&self, argument: &Argument) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.is_fixed(&argument.name))
    }

    /// Whether whoever may run this one may run the other too, on the same terms.
    fn has_same_terms(&self, other: &Self) -> bool {
        let rules = |operation: &Self| operation.rules.as_ref().map(Arc::as_ptr);
        self.writes == other.writes && rules(self) == rules(other)
    }
}
