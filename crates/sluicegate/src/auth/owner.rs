//! Whose a stored session or task is.

use super::claims::Identity;
use serde::{Deserialize, Serialize};

/// Names a caller in a way that outlasts any one token.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Owner {
    /// `None` for a caller who has not signed in.
    #[serde(rename = "owner")]
    name: Option<String>,
    /// Tells a user from a client of the same name. The records of 0.1.0 do not have it.
    #[serde(rename = "owner_namespace", default, skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
}

impl Owner {
    pub(crate) fn of(caller: Option<&Identity>) -> Self {
        Self {
            name: caller.map(Identity::qualified_name),
            namespace: caller.map(|caller| caller.namespace().to_owned()),
        }
    }

    pub(crate) fn is_anonymous(&self) -> bool {
        self.name.is_none()
    }

    /// Whether a record with this owner belongs to `caller`.
    pub(crate) fn is(&self, caller: &Self) -> bool {
        self.name == caller.name && (self.namespace.is_none() || self.namespace == caller.namespace)
    }
}
