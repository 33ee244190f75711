//! Who may sign in, among the users whom the provider knows.

use sluicegate::{Error, Identity, Result};

const GOOGLE: &str = "https://accounts.google.com";

/// A user must meet one of the rules. With none, the provider alone decides.
pub(crate) struct Admission(Vec<Rule>);

enum Rule {
    Anyone,
    Subject(String),
    Email(String),
    Domain(String),
    Group(String),
    Role(String),
}

impl Admission {
    pub(crate) fn new(rules: &[String], is_provider_public: bool) -> Result<Self> {
        if rules.is_empty() && is_provider_public {
            return Err(Error::new(
                "anyone may have an account at this provider, so say who is admitted: for example \
                 --admit domain:example.com, --admit group:acme, or --admit anyone",
            ));
        }
        rules.iter().map(|rule| Rule::parse(rule)).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn admits(&self, user: &Identity) -> bool {
        self.0.is_empty() || self.0.iter().any(|rule| rule.admits(user))
    }
}

impl Rule {
    fn parse(text: &str) -> Result<Self> {
        Ok(match text.split_once(':').filter(|(_, name)| !name.is_empty()) {
            None if text == "anyone" => Self::Anyone,
            Some(("subject", name)) => Self::Subject(name.into()),
            Some(("email", name)) => Self::Email(name.into()),
            Some(("domain", name)) => Self::Domain(name.into()),
            Some(("group", name)) => Self::Group(name.into()),
            Some(("role", name)) => Self::Role(name.into()),
            _ => {
                return Err(Error::new(format!(
                    "cannot admit {text:?}; write subject:ID, email:ADDRESS, domain:NAME, \
                     group:NAME, role:NAME or anyone"
                )));
            }
        })
    }

    fn admits(&self, user: &Identity) -> bool {
        let is =
            |name: &str, held: Option<&str>| held.is_some_and(|it| it.eq_ignore_ascii_case(name));
        match self {
            Self::Anyone => true,
            Self::Subject(name) => user.subject() == name,
            Self::Email(address) => is(address, verified_email(user)),
            Self::Domain(name) => is(name, domain(user)),
            Self::Group(name) => user.groups().contains(&&**name),
            Self::Role(name) => user.roles().contains(name),
        }
    }
}

/// For the operator: what the rules saw of a user whom none admits.
pub(crate) fn facts(user: &Identity) -> String {
    let email = verified_email(user).unwrap_or("none");
    let (groups, roles) = (user.groups(), user.roles());
    format!("no --admit fits the groups {groups:?}, roles {roles:?} and verified email {email}")
}

/// At many providers a user can type in any address.
fn verified_email(user: &Identity) -> Option<&str> {
    let claims = user.json();
    let is_verified = claims["email_verified"] == true || claims["email_verified"] == "true";
    claims["email"].as_str().filter(|_| is_verified)
}

fn domain(user: &Identity) -> Option<&str> {
    // A private Google account can have a company's address. Only `hd` says that the company runs it.
    if user.issuer() == GOOGLE {
        return user.json()["hd"].as_str();
    }
    Some(verified_email(user)?.rsplit_once('@')?.1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};
    use sluicegate::auth::ClaimNames;

    fn admits(rule: &str, issuer: &str, mut claims: Value) -> bool {
        claims["sub"] = json!("7");
        let user = ClaimNames::default().identify(issuer, claims).unwrap();
        Admission::new(&[rule.into()], true).unwrap().admits(&user)
    }

    #[test]
    fn an_address_counts_only_if_the_provider_vouches_for_it() {
        let email = |address: &str, is_verified: Value| json!({ "email": address, "email_verified": is_verified });
        let (rule, issuer) = ("domain:example.com", "https://id.example.com");
        assert!(admits(rule, issuer, email("Ada@Example.com", json!(true))));
        assert!(!admits(rule, issuer, email("ada@example.com", json!(null))));
        assert!(!admits(rule, issuer, email("ada@notexample.com", json!(true))));
        assert!(!admits(rule, issuer, email("\"a@example.com\"@other.test", json!(true))));
        assert!(!admits(rule, GOOGLE, email("ada@example.com", json!(true))));
        assert!(admits(rule, GOOGLE, json!({ "hd": "example.com" })));
        assert!(!admits("email:ada@example.com", issuer, email("ada@example.com", json!(false))));
    }
}
