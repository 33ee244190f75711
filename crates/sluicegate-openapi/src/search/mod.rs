//! Finds operations from a request in plain words.
//!
//! BM25 over stemmed words does the matching. On top of it come what is particular to APIs: people
//! and descriptions use different verbs for the same thing, a verb implies a kind of operation, and
//! of two operations that match, the one that is about nothing else is meant.

mod document;
mod index;
mod intent;
mod results;
mod words;

pub(crate) use document::Document;
pub(crate) use results::{FIND, Searchable, find, find_arguments};

use index::Index;
use intent::{Intent, VERBS};
use std::collections::HashSet;
use words::{SYNONYMS, Stems};

const MAX_WORDS: usize = 32;
const SYNONYM_WEIGHT: f32 = 0.6;
const RELATIVE_WEIGHT: f32 = 0.6;
/// A general verb says more of the kind of operation than of its subject.
const VERB_WEIGHT: f32 = 0.5;
/// The gains for a query that covers an operation's whole headline, and its whole subject.
const HEADLINE_GAIN: f32 = 0.7;
const SUBJECT_GAIN: f32 = 0.6;
const DEPRECATED_WEIGHT: f32 = 0.6;

pub(crate) struct Search {
    index: Index,
    profiles: Vec<Profile>,
    /// The stems of each line of `VERBS`.
    verbs: Vec<Vec<String>>,
    synonyms: Vec<Vec<String>>,
}

/// What ranking needs to know of one operation.
struct Profile {
    name: String,
    intent: Intent,
    /// How many segments its path has.
    depth: usize,
    is_deprecated: bool,
    /// The stems of its headline, and of the last part of its path, both without general verbs.
    headline: Vec<String>,
    subject: Vec<String>,
}

struct Found {
    /// Positions of operations, best first.
    operations: Vec<usize>,
    /// The query's words that no operation has.
    unknown_words: Vec<String>,
}

/// How well one operation matches the words so far.
#[derive(Clone, Default)]
struct Tally {
    score: f32,
    words: usize,
}

impl Search {
    pub(crate) fn new(documents: impl Iterator<Item = Document>) -> Self {
        let mut stems = Stems::new();
        let verbs: Vec<_> = VERBS.iter().map(|(_, words)| stems.of(words)).collect();
        let synonyms = SYNONYMS.iter().map(|words| stems.of(words)).collect();
        let general: HashSet<_> = stems
            .of("create add list get retrieve update edit delete remove set")
            .into_iter()
            .collect();
        let mut nouns = |text: &str| -> Vec<_> {
            stems.of(text).into_iter().filter(|stem| !general.contains(stem)).collect()
        };
        let mut profiles = Vec::new();
        let index = Index::new(documents.map(|document| {
            let subject = document.path.rsplit('/').map(&mut nouns).find(|stems| !stems.is_empty());
            profiles.push(Profile {
                name: document.name,
                intent: document.intent,
                depth: document.path.matches('/').count(),
                is_deprecated: document.is_deprecated,
                headline: nouns(&document.zones.summary),
                subject: subject.unwrap_or_default(),
            });
            document.zones
        }));
        Self { index, profiles, verbs, synonyms }
    }

    /// `permitted` says for each operation whether the caller is shown it.
    fn rank(&self, query: &str, permitted: &[bool]) -> Found {
        let mut stems = Stems::new();
        let mut words = stems.of(query);
        let mut seen = HashSet::new();
        words.retain(|word| seen.insert(word.clone()));
        words.truncate(MAX_WORDS);
        let intent = Intent::of_query(query);

        let mut tallies = vec![Tally::default(); self.profiles.len()];
        let mut understood = HashSet::<_, hashlink::DefaultHashBuilder>::default();
        let mut unknown = HashSet::new();
        for (position, word) in words.iter().enumerate() {
            let mut best = vec![None; self.profiles.len()];
            // After the first word, `file`, `post` and `open` are not verbs.
            for (reading, weight) in self.readings(word, intent.filter(|_| position == 0)) {
                understood.insert(reading);
                for (id, score) in self.index.scores(reading).filter(|&(id, _)| permitted[id]) {
                    best[id] = Some(f32::max(best[id].unwrap_or(0.0), score * weight));
                }
            }
            if best.iter().all(Option::is_none) {
                unknown.insert(word);
            }
            for (tally, score) in tallies.iter_mut().zip(best) {
                if let Some(score) = score {
                    tally.score += score;
                    tally.words += 1;
                }
            }
        }

        let covered = |stems: &[String]| {
            stems.iter().filter(|stem| understood.contains(stem.as_str())).count() as f32
                / stems.len().max(1) as f32
        };
        let mut ranked = Vec::new();
        for (id, tally) in tallies.iter().enumerate().filter(|(_, tally)| tally.words > 0) {
            let profile = &self.profiles[id];
            let factors = [
                0.5 + tally.words as f32 / words.len() as f32,
                1.0 + HEADLINE_GAIN * covered(&profile.headline),
                1.0 + SUBJECT_GAIN * covered(&profile.subject),
                intent.map_or(1.0, |intent| intent.affinity(profile.intent)),
                1.0 / (1.0 + 0.02 * profile.depth as f32),
                if profile.is_deprecated { DEPRECATED_WEIGHT } else { 1.0 },
                if profile.name.eq_ignore_ascii_case(query.trim()) { 100.0 } else { 1.0 },
            ];
            ranked.push((id, tally.score * factors.iter().product::<f32>()));
        }
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        let is_unknown = |word: &&str| stems.of(word).iter().any(|stem| unknown.contains(stem));
        Found {
            operations: ranked.into_iter().map(|(id, _)| id).collect(),
            unknown_words: query.split_whitespace().filter(is_unknown).map(Into::into).collect(),
        }
    }

    /// The stems that a word may stand for, each with its weight. `as_verb` is set for a word that
    /// may be the query's verb.
    fn readings<'s>(&'s self, word: &'s String, as_verb: Option<Intent>) -> Vec<(&'s str, f32)> {
        let lines = VERBS
            .iter()
            .zip(&self.verbs)
            .filter(|((intent, _), line)| Some(*intent) == as_verb && line.contains(word));
        let verbs: Vec<_> = lines
            .flat_map(|(_, line)| line)
            .map(|verb| (&**verb, VERB_WEIGHT * SYNONYM_WEIGHT))
            .collect();
        if !verbs.is_empty() {
            return verbs.into_iter().chain([(&**word, VERB_WEIGHT)]).collect();
        }
        let synonyms = self.synonyms.iter().filter(|line| line.contains(word)).flatten();
        let synonyms = synonyms.map(|synonym| (&**synonym, SYNONYM_WEIGHT));
        let relatives = self.index.relatives(word).map(|relative| (relative, RELATIVE_WEIGHT));
        synonyms.chain(relatives).chain([(&**word, 1.0)]).collect()
    }
}
