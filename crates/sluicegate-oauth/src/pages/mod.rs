//! What a user's browser visits.

pub(crate) mod account;
pub(crate) mod approval;
mod authorization;
pub(crate) mod callback;
pub(crate) mod consent;
mod flow;
pub(crate) mod link;
mod session;
mod visit;

pub(crate) use visit::Visit;

type Outcome<T = crate::web::Reply> = Result<T, crate::web::Problem>;
