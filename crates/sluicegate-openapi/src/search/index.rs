//! An inverted index of operations, scored by BM25 in each of several zones of text.

use super::words::Stems;
use crate::description::{Description, Walk};
use crate::operation::{Location, Operation};
use crate::schema::{Direction, Merged, fields_within};
use crate::tree::Tree;
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

/// The weights of the zones, in the order of [`Zones::texts`].
const WEIGHTS: [f32; 6] = [1.0, 0.8, 0.45, 0.5, 0.3, 0.2];
const ZONES: usize = WEIGHTS.len();
/// BM25's saturation, and how far a long zone counts against a word in it.
const K1: f32 = 1.2;
const B: f32 = 0.5;
/// How much of each operation is indexed.
const MAX_DETAILS_BYTES: usize = 600;
const MAX_FIELD_BYTES: usize = 200;
const MAX_ZONE_BYTES: usize = 4_000;
const WALK_ALLOWANCE: usize = 256 << 10;
/// Shorter stems begin one another by chance.
const MIN_RELATIVE: usize = 4;
const MAX_RELATIVES: usize = 16;

pub(super) struct Index {
    /// For each stem, the operations that have it.
    postings: BTreeMap<String, Vec<Posting>>,
}

struct Posting {
    operation: u32,
    counts: [u8; ZONES],
    score: f32,
}

/// The text about one operation.
#[derive(Default)]
struct Zones {
    summary: String,
    /// Its name, the fixed parts of its path, and its tags.
    name: String,
    details: String,
    /// The names of its arguments and their fields, and the values that they list.
    fields: String,
    field_details: String,
    reply_fields: String,
}

impl Index {
    pub(super) fn new(description: &Description, operations: &[Operation]) -> Self {
        let mut stems = Stems::new();
        let mut postings = HashMap::<String, Vec<Posting>>::new();
        let mut lengths = vec![[0.0; ZONES]; operations.len()];
        for ((id, operation), lengths) in (0..).zip(operations).zip(&mut lengths) {
            let zones = Zones::of(description, operation);
            for (zone, text) in zones.texts().into_iter().enumerate() {
                stems.visit(text, |stem| {
                    lengths[zone] += 1.0;
                    if !postings.contains_key(stem) {
                        postings.insert(stem.into(), Vec::new());
                    }
                    let Some(list) = postings.get_mut(stem) else { return };
                    if list.last().is_none_or(|last| last.operation != id) {
                        list.push(Posting { operation: id, counts: [0; ZONES], score: 0.0 });
                    }
                    if let Some(last) = list.last_mut() {
                        last.counts[zone] = last.counts[zone].saturating_add(1);
                    }
                });
            }
        }
        let total = operations.len() as f32;
        let means: [f32; ZONES] = std::array::from_fn(|zone| {
            let used = lengths.iter().map(|lengths| lengths[zone]).filter(|&length| length > 0.0);
            used.clone().sum::<f32>() / used.count().max(1) as f32
        });
        for list in postings.values_mut() {
            let rarity: [f32; ZONES] = std::array::from_fn(|zone| {
                // A word that is common in a weightier zone is no rarer for being in a lesser one.
                let having = list.iter().filter(|posting| {
                    posting.counts[..=zone.max(1)].iter().any(|&count| count > 0)
                });
                let having = having.count() as f32;
                (1.0 + (total - having + 0.5) / (having + 0.5)).ln()
            });
            for posting in list {
                let scores = (0..ZONES).map(|zone| {
                    let count = f32::from(posting.counts[zone]);
                    let length = lengths[posting.operation as usize][zone] / means[zone].max(1.0);
                    WEIGHTS[zone] * rarity[zone] * count * (K1 + 1.0)
                        / (count + K1 * (1.0 - B + B * length))
                });
                // A word counts in full in its best zone, and a little in the others.
                let best = scores.clone().fold(0.0, f32::max);
                posting.score = best + 0.25 * (scores.sum::<f32>() - best);
            }
        }
        Self { postings: postings.into_iter().collect() }
    }

    /// The indexed stems that begin with this one, or that it begins or ends with. A stemmer does
    /// not join `assign` to `assignee`, or `redeploy` to `deploy`.
    pub(super) fn relatives<'s>(&'s self, stem: &'s str) -> impl Iterator<Item = &'s str> {
        let after = self
            .postings
            .range::<str, _>((Bound::Excluded(stem), Bound::Unbounded))
            .map(|(known, _)| &**known);
        let longer =
            after.take_while(move |known| stem.len() >= MIN_RELATIVE && known.starts_with(stem));
        let starts = (MIN_RELATIVE + 1..stem.len()).filter_map(|end| stem.get(..end));
        let root = stem.strip_prefix("re").filter(|root| root.len() >= MIN_RELATIVE);
        longer.take(MAX_RELATIVES).chain(starts).chain(root)
    }

    /// The position of each operation that has the stem, with its score.
    pub(super) fn scores(&self, stem: &str) -> impl Iterator<Item = (usize, f32)> {
        self.postings
            .get(stem)
            .into_iter()
            .flatten()
            .map(|posting| (posting.operation as usize, posting.score))
    }
}

impl Zones {
    fn of(description: &Description, operation: &Operation) -> Self {
        let walk = Walk::new(description, WALK_ALLOWANCE);
        let fixed = operation.path.split('/').filter(|segment| !segment.starts_with('{'));
        let names = [&*operation.name]
            .into_iter()
            .chain(fixed)
            .chain(operation.tags.iter().map(String::as_str));
        let mut zones = Self {
            summary: headline(operation).into(),
            name: names.collect::<Vec<_>>().join(" "),
            ..Self::default()
        };
        append(&mut zones.details, operation.details.str(), MAX_DETAILS_BYTES);
        let body = operation
            .body
            .as_ref()
            .and_then(|body| body.offers[0].arguments(&walk, &[], &Tree::Null).ok());
        let body = body.unwrap_or_default().arguments;
        for argument in
            operation.parameters.iter().chain(&body).filter(|argument| !argument.is_in_path())
        {
            zones.add_field(&walk, &argument.wire, argument.description.str(), &argument.schemas);
        }
        // A body that is not split into arguments, or that only wraps one record, keeps its fields deeper.
        for argument in
            body.iter().filter(|argument| argument.location == Location::Body || body.len() <= 3)
        {
            for field in fields_within(&walk, &argument.schemas, Direction::Request) {
                zones.add_field(&walk, &field.name, "", &field.schemas);
            }
        }
        if !operation.writes {
            for field in
                fields_within(&walk, std::slice::from_ref(&operation.reply), Direction::Reply)
            {
                append(&mut zones.reply_fields, &field.name, MAX_FIELD_BYTES);
            }
        }
        zones
    }

    fn add_field(&mut self, walk: &Walk<'_>, name: &str, about: &str, schemas: &[Tree]) {
        append(&mut self.fields, name, MAX_FIELD_BYTES);
        let Ok(schema) = Merged::of(walk, schemas) else { return };
        let about = if about.is_empty() { schema.get("description").str() } else { about };
        append(&mut self.field_details, about, MAX_FIELD_BYTES);
        for value in
            schema.get("enum").items().iter().chain(schema.get("items")["enum"].items()).take(30)
        {
            append(&mut self.fields, value.str(), MAX_FIELD_BYTES);
        }
    }

    fn texts(&self) -> [&str; ZONES] {
        [
            &self.summary,
            &self.name,
            &self.details,
            &self.fields,
            &self.field_details,
            &self.reply_fields,
        ]
    }
}

/// The first sentence of its summary, or else its name.
pub(super) fn headline(operation: &Operation) -> &str {
    if operation.summary.ends_with(&operation.path) {
        return &operation.name;
    }
    operation.summary.split(". ").next().unwrap_or_default()
}

fn append(zone: &mut String, text: &str, limit: usize) {
    if zone.len() < MAX_ZONE_BYTES {
        zone.extend([&text[..text.floor_char_boundary(limit)], " "]);
    }
}
