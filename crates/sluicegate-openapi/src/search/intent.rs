//! What a query asks to have done, and what an operation does.

use crate::operation::Operation;
use heck::ToSnakeCase;
use http::Method;

/// Each line's verbs may stand for one another.
pub(super) const VERBS: &[(Intent, &str)] = &[
    (
        Intent::Create,
        "create add new make open post register submit file generate insert send write",
    ),
    (Intent::Read, "list enumerate browse show view see display"),
    (
        Intent::Read,
        "get fetch retrieve read show view inspect look see display describe check download info details",
    ),
    (Intent::Read, "search find query look lookup"),
    (Intent::Update, "update edit change modify set patch replace alter make"),
    (Intent::Delete, "delete remove destroy erase drop revoke discard clear cancel rid"),
];
const QUESTION_WORDS: &[&str] =
    &["who", "what", "which", "when", "where", "is", "are", "am", "does", "has", "did"];
/// Words that point to something that already exists.
const DEFINITE: &[&str] = &["the", "this", "that", "my", "our", "it", "someone"];
/// After a verb, these make it an order: "star a repo", "comment on an issue".
const OBJECT_WORDS: &[&str] = &["a", "an", "on", "up", "off", "in", "to"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Intent {
    Read,
    Create,
    Update,
    Delete,
    /// Any other action. For a query, an order with a verb of the API's own.
    Other,
}

impl Intent {
    /// `None` for a query that only names a subject.
    pub(super) fn of_query(query: &str) -> Option<Self> {
        let query = query.to_lowercase();
        let words: Vec<_> = query.split_whitespace().take(3).collect();
        let (&first, rest) = words.split_first()?;
        let second = rest.first().copied().unwrap_or_default();
        if QUESTION_WORDS.contains(&first) || (first == "how" && matches!(second, "many" | "much"))
        {
            return Some(Self::Read);
        }
        // "Make this private" changes something, where "make a label" creates it.
        if first == "make" && DEFINITE.contains(&second) {
            return Some(Self::Update);
        }
        let is_order =
            rest.iter().any(|word| DEFINITE.contains(word) || OBJECT_WORDS.contains(word));
        let verb = Self::of_verb(first).or_else(|| Self::of_verb(first.strip_suffix("ing")?));
        verb.or(is_order.then_some(Self::Other))
    }

    pub(super) fn of_operation(operation: &Operation) -> Self {
        match operation.method {
            _ if !operation.writes => Self::Read,
            Method::DELETE => Self::Delete,
            Method::PATCH => Self::Update,
            _ => {
                let is_on_one = operation.method == Method::PUT || operation.path.ends_with('}');
                let unsaid = if is_on_one { Self::Update } else { Self::Other };
                Self::of_writing(&operation.name, &operation.summary).unwrap_or(unsaid)
            }
        }
    }

    /// Tools, and the many APIs that POST everything, say only in words what they do.
    pub(super) fn of_writing(name: &str, summary: &str) -> Option<Self> {
        let words = format!("{name} {summary}").to_snake_case();
        let named = words.split('_').filter(|word| !matches!(*word, "post" | "file"));
        let mut verbs = named.filter_map(|word| {
            Self::of_verb(word).or_else(|| Self::of_verb(word.strip_suffix('s')?))
        });
        verbs.find(|&verb| verb != Self::Read)
    }

    fn of_verb(word: &str) -> Option<Self> {
        VERBS
            .iter()
            .find(|(_, verbs)| verbs.split(' ').any(|verb| verb == word))
            .map(|&(intent, _)| intent)
    }

    /// How likely a query with this intent is to mean an operation with that one.
    pub(super) fn affinity(self, operation: Self) -> f32 {
        match (self, operation) {
            _ if self == operation => 1.0,
            // "Close an issue" and "archive a repository" are edits that no summary names.
            (Self::Other, Self::Update) => 1.1,
            (Self::Other, Self::Create) => 0.9,
            (Self::Other, _) => 0.65,
            (Self::Read, _) | (_, Self::Read) => 0.45,
            (_, Self::Other) | (Self::Create, Self::Update) => 0.8,
            (Self::Update, Self::Create) => 0.65,
            _ => 0.5,
        }
    }
}
