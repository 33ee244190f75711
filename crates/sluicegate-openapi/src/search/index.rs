//! An inverted index of operations, scored by BM25 in each of several zones of text.

use super::document::{ZONES, Zones};
use super::words::Stems;
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

/// The weights of the zones, in the order of [`Zones::texts`].
const WEIGHTS: [f32; ZONES] = [1.0, 0.8, 0.45, 0.5, 0.3, 0.2];
/// BM25's saturation, and how far a long zone counts against a word in it.
const K1: f32 = 1.2;
const B: f32 = 0.5;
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

impl Index {
    pub(super) fn new(operations: impl Iterator<Item = Zones>) -> Self {
        let mut stems = Stems::new();
        let mut postings = HashMap::<String, Vec<Posting>>::new();
        let mut lengths = Vec::new();
        for (id, zones) in (0..).zip(operations) {
            let lengths: &mut [f32; ZONES] = lengths.push_mut([0.0; ZONES]);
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
        let total = lengths.len() as f32;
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
