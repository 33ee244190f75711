//! Reads the `Bearer` challenge of a refusal (RFC 9110, section 11.6.1).

use http::{HeaderMap, header};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Challenge {
    pub(super) error: Option<String>,
    pub(super) scope: Option<String>,
    pub(super) resource_metadata: Option<String>,
}

impl Challenge {
    pub(super) fn read(headers: &HeaderMap) -> Self {
        let mut challenge = Self::default();
        for header in headers.get_all(header::WWW_AUTHENTICATE) {
            challenge.add(&String::from_utf8_lossy(header.as_bytes()));
        }
        challenge
    }

    /// One header may hold several challenges, and only those of the `Bearer` scheme count.
    fn add(&mut self, mut rest: &str) {
        let mut is_bearer = false;
        loop {
            rest = rest.trim_start_matches([' ', '\t', ',']);
            if rest.is_empty() {
                return;
            }
            let (name, after) =
                rest.split_at(rest.find([' ', '\t', ',', '=']).unwrap_or(rest.len()));
            let Some(after) = after.trim_start().strip_prefix('=') else {
                is_bearer = name.eq_ignore_ascii_case("bearer");
                rest = after;
                continue;
            };
            let (value, after) = split_value(after.trim_start());
            rest = after;
            match &*name.to_ascii_lowercase() {
                "error" if is_bearer => self.error = Some(value),
                "scope" if is_bearer => self.scope = Some(value),
                "resource_metadata" if is_bearer => self.resource_metadata = Some(value),
                _ => {}
            }
        }
    }

    pub(super) fn scopes(&self) -> impl Iterator<Item = &str> {
        self.scope.iter().flat_map(|scope| scope.split_whitespace())
    }
}

/// A token or a quoted string, and what follows it.
fn split_value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_at(text.find([' ', '\t', ',']).unwrap_or(text.len()));
        return (value.to_owned(), rest);
    };
    let (mut value, mut characters) = (String::new(), quoted.chars());
    while let Some(character) = characters.next() {
        match character {
            '"' => break,
            '\\' => value.extend(characters.next()),
            _ => value.push(character),
        }
    }
    (value, characters.as_str())
}

#[cfg(test)]
mod tests {
    use super::Challenge;

    #[test]
    fn only_the_bearer_challenge_counts_and_quotes_hide_what_they_hold() {
        let mut challenge = Challenge::default();
        challenge.add(
            r#"Negotiate abc==, Basic scope="no", bearer Scope = "a b", error=invalid_token, error_description="say \", scope=\"c\"", resource_metadata="https://a.test/m?x=1,2", DPoP scope="d""#,
        );
        assert_eq!(challenge.scope.as_deref(), Some("a b"));
        assert_eq!(challenge.error.as_deref(), Some("invalid_token"));
        assert_eq!(challenge.resource_metadata.as_deref(), Some("https://a.test/m?x=1,2"));
    }
}
