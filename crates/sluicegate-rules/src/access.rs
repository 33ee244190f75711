//! A list of those who may read, or write.

use serde_json::json;
use sluicegate::rules::Requester;
use sluicegate::{Error, Result, RpcError};
use sluicegate_wire::{ErrorClass, codes};

/// A caller must be one of its principals.
pub(crate) struct Access {
    /// Each with the reason that the audit log gets if it matches.
    principals: Vec<(Principal, String)>,
    /// The reason if none does.
    unmet: String,
}

enum Principal {
    Anyone,
    Role(String),
    Group(String),
    Scope(String),
    Permission(String),
    Subject(String),
}

impl Principal {
    fn parse(text: &str) -> Option<Self> {
        let Some((kind, name)) = text.split_once(':') else {
            return (text == "anyone").then_some(Self::Anyone);
        };
        let make = match kind {
            _ if name.is_empty() || name.trim() != name => return None,
            "role" => Self::Role,
            "group" => Self::Group,
            "scope" => Self::Scope,
            "permission" => Self::Permission,
            "subject" => Self::Subject,
            _ => return None,
        };
        Some(make(name.to_owned()))
    }

    fn matches(&self, caller: Requester<'_>) -> bool {
        match (self, caller.identity()) {
            (Self::Anyone, _) => true,
            (_, None) => false,
            (Self::Role(name), Some(identity)) => identity.roles().contains(name),
            (Self::Group(name), Some(identity)) => identity.groups().contains(&&**name),
            (Self::Scope(name), Some(_)) => caller.has_scope(name),
            (Self::Permission(name), Some(identity)) => identity.permissions().contains(name),
            (Self::Subject(name), Some(identity)) => identity.subject() == name,
        }
    }
}

impl Access {
    /// `label` says where the list is written, as in `write of rule 2`.
    pub(crate) fn new(label: &str, list: &[String]) -> Result<Self> {
        let mut principals = Vec::new();
        for text in list {
            let principal = Principal::parse(text).ok_or_else(|| {
                Error::new(format!(
                    "{label} lists {text:?}; write role:NAME, group:NAME, scope:NAME, permission:NAME, subject:NAME or anyone"
                ))
            })?;
            principals.push((principal, format!("{label} lists {text}")));
        }
        let unmet = match list {
            [] => format!("{label} lists nobody"),
            _ => format!("{label} needs one of {}", list.join(", ")),
        };
        Ok(Self { principals, unmet })
    }

    pub(crate) fn admit(&self, caller: Requester<'_>) -> Result<(), RpcError> {
        if let Some((_, reason)) = self.principals.iter().find(|(it, _)| it.matches(caller)) {
            caller.record_allowed(reason);
            return Ok(());
        }
        let scope = self.principals.iter().find_map(|(principal, _)| match principal {
            Principal::Scope(scope) => Some(scope),
            _ => None,
        });
        let refusal = refuse(caller, &self.unmet);
        let (Some(scope), Some(identity)) = (scope, caller.identity()) else { return Err(refusal) };
        // A client asks for exactly the scopes in the challenge, so name those that it holds too.
        let wanted = [identity.scopes(), std::slice::from_ref(scope)].concat().join(" ");
        Err(refusal.with_class(ErrorClass::InsufficientScope(wanted.into())))
    }
}

/// A 403, or a 401 for a caller who has not signed in. Only the audit log gets `reason`.
pub(crate) fn refuse(caller: Requester<'_>, reason: &str) -> RpcError {
    caller.record_refused(reason);
    let (status, message, class) = match caller.identity() {
        Some(_) => (403, "The operator's rules do not let you use this.", ErrorClass::Forbidden),
        None => (
            401,
            "This needs a signed-in caller. Sign in and try again; on stdio, the operator must grant access.",
            ErrorClass::Unauthenticated("".into()),
        ),
    };
    RpcError::new(codes::REJECTED, message)
        .with_data(json!({ "httpStatus": status }))
        .with_class(class)
}
