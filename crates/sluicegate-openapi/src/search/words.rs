//! Splits text into stems, and knows which words may stand for one another in any API.

use heck::ToSnakeCase;
use rust_stemmers::{Algorithm, Stemmer};
use std::collections::HashMap;

/// Everyday words and abbreviations. None is here for the sake of one API.
pub(super) const SYNONYMS: &[&str] = &[
    "new create",
    "repository repo",
    "organization org organisation",
    "user account person member people someone who",
    "issue ticket bug",
    "pr pull",
    "payment pay charge",
    "authenticated current my me am mine own self",
    "comment reply",
    "upload attach attachment",
    "config configuration settings",
    "webhook hook",
    "directory folder",
    "image picture photo avatar",
    "start run launch",
    "stop halt",
    "email mail send",
    "stats statistics usage",
    "invite invitation",
    "token key credential",
    "exec execute command",
    "restart reboot",
    "subscribe watch follow",
    "database db",
    "application app",
    "info information details",
];
/// Words that a request is wrapped in, and that say nothing of what it wants.
const FILLER: &[&str] = &[
    "a",
    "about",
    "all",
    "an",
    "and",
    "any",
    "are",
    "as",
    "at",
    "be",
    "been",
    "by",
    "can",
    "could",
    "did",
    "do",
    "does",
    "every",
    "for",
    "from",
    "given",
    "has",
    "have",
    "how",
    "i",
    "if",
    "in",
    "into",
    "is",
    "it",
    "its",
    "like",
    "many",
    "much",
    "need",
    "of",
    "on",
    "or",
    "our",
    "out",
    "particular",
    "please",
    "so",
    "some",
    "specific",
    "that",
    "the",
    "their",
    "there",
    "these",
    "this",
    "to",
    "up",
    "want",
    "was",
    "we",
    "what",
    "when",
    "which",
    "whose",
    "will",
    "with",
    "would",
    "you",
    "your",
];

/// Remembers each word's stem, since a description repeats its words endlessly.
pub(super) struct Stems {
    stemmer: Stemmer,
    known: HashMap<String, Vec<String>>,
}

impl Stems {
    pub(super) fn new() -> Self {
        Self { stemmer: Stemmer::create(Algorithm::English), known: HashMap::new() }
    }

    pub(super) fn of(&mut self, text: &str) -> Vec<String> {
        let mut stems = Vec::new();
        self.visit(text, |stem| stems.push(stem.to_owned()));
        stems
    }

    pub(super) fn visit(&mut self, text: &str, mut visit: impl FnMut(&str)) {
        for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            if !self.known.contains_key(word) {
                self.known.insert(word.into(), self.split(word));
            }
            for stem in &self.known[word] {
                visit(stem);
            }
        }
    }

    fn split(&self, word: &str) -> Vec<String> {
        // Chinese and Japanese put no spaces between words, so each character counts as one.
        if word.contains(|c| c >= '\u{2e80}') {
            return word.chars().map(String::from).collect();
        }
        let snake = word.to_snake_case();
        let parts = snake.split('_').filter(|part| part.len() > 1 && !FILLER.contains(part));
        parts.map(|part| self.stemmer.stem(part).into_owned()).collect()
    }
}
