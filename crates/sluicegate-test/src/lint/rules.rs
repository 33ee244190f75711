//! The rules, each with how bad it is and how to mend it.

use serde::Serialize;
use std::fmt;

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It breaks real clients, or is unsafe.
    Fault,
    /// It works, but worse than it should.
    Warning,
}

macro_rules! rules {
    ($($rule:ident $name:literal $severity:ident $fix:literal,)*) => {
        /// What a finding is about.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
        #[non_exhaustive]
        pub enum Rule {
            $(#[doc = $fix] #[serde(rename = $name)] $rule,)*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            fn describe(self) -> (&'static str, Severity, &'static str) {
                match self {
                    $(Self::$rule => ($name, Severity::$severity, $fix),)*
                }
            }
        }
    };
}

rules! {
    StdoutPollution "stdout-pollution" Fault "Send logs and prints to stderr; stdout is for protocol messages alone.",
    NoExitOnEof "no-exit-on-eof" Fault "Exit when stdin closes, or every client restart leaves an orphan behind.",
    OneEra "one-era" Warning "Serve both `server/discover` and `initialize`, or clients of the other era cannot connect.",
    DiesOnMalformed "dies-on-malformed" Fault "Answer a bad message with a JSON-RPC error, and keep serving.",
    SilentOnMalformed "silent-on-malformed" Fault "Answer a bad request with an error under its id, or the client waits until it times out.",
    ForeignOrigin "foreign-origin" Fault "Answer 403 to an Origin that is not allowed, or any web page can call the server.",
    ForeignHost "foreign-host" Fault "Refuse a Host that is not the server's own, or DNS rebinding lets web pages in.",
    BrokenList "broken-list" Fault "Answer `tools/list` with a `tools` array, and give no cursor on the last page.",
    BrokenCall "broken-call" Fault "Answer each call, with structured content that fits the tool's output schema.",
    BadName "bad-name" Fault "Give each tool its own name, of 1 to 64 letters, digits, `_`, `-` or `.`.",
    BadRoot "bad-root" Fault "Make the input schema one object with `properties`; Anthropic and OpenAI refuse a union there.",
    BadArgumentName "bad-argument-name" Fault "Name arguments with 1 to 64 letters, digits, `_`, `-` or `.`; one odd name fails the whole model request.",
    InvalidSchema "invalid-schema" Fault "Make the schema valid JSON Schema, with every `$ref` inside it.",
    BooleanSchema "boolean-schema" Fault "Give the property a type; some clients drop all of a server's tools over a `true` schema.",
    ArrayWithoutItems "array-without-items" Fault "Add `items`; Gemini and OpenAI refuse an array that has none.",
    UndeclaredWrite "undeclared-write" Fault "Set `readOnlyHint`, and `destructiveHint` if it writes, so that clients know when to ask.",
    NullUnion "null-union" Warning "Leave an optional argument out of `required` instead; Gemini and Cursor mishandle unions with null.",
    OddFormat "odd-format" Warning "Drop the format and keep the bounds; validators warn about each one that they do not know.",
    LargeInteger "large-integer" Warning "Send it as a string, or give its schema a `maximum` if it is always small; JavaScript clients round an integer past 2^53, and may then fetch another record.",
    NoDescription "no-description" Warning "Describe the tool; a model chooses tools by their descriptions.",
    NoAnnotations "no-annotations" Warning "Set `readOnlyHint`; without it, clients must assume that the tool is destructive.",
}

/// One problem, with its cause and its fix.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Which rule found it.
    pub rule: Rule,
    /// How bad it is.
    pub severity: Severity,
    /// What was seen. It may quote the server.
    pub cause: String,
    /// What to change.
    pub fix: &'static str,
}

impl Rule {
    pub(crate) fn found(self, cause: impl Into<String>) -> Finding {
        let (_, severity, fix) = self.describe();
        Finding { rule: self, severity, cause: cause.into(), fix }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.describe().0)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.severity == Severity::Fault { "fault" } else { "warning" };
        write!(f, "{severity} {}: {}\n    fix: {}", self.rule, self.cause, self.fix)
    }
}
