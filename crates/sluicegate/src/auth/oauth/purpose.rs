//! Tells access tokens from the ID, refresh and logout tokens that the same issuer makes.

use serde_json::Value;

/// RFC 9068's type, or the plain one that most issuers still use.
pub(super) fn is_access_type(header_type: &str) -> bool {
    let kind = header_type.to_ascii_lowercase();
    matches!(kind.strip_prefix("application/").unwrap_or(&kind), "jwt" | "at+jwt")
}

pub(super) fn is_for_access(claims: &Value) -> bool {
    // Introspection states the kind in `token_type`, Cognito and Hydra in `token_use`, and
    // Keycloak in `typ`.
    let mut kinds =
        ["token_type", "token_use", "typ"].iter().filter_map(|claim| claims[claim].as_str());
    let is_access = |kind: &str| {
        matches!(&*kind.to_ascii_lowercase(), "bearer" | "access" | "access_token")
            || is_access_type(kind)
    };
    kinds.all(is_access) && ["c_hash", "events"].iter().all(|claim| claims[claim].is_null())
}
