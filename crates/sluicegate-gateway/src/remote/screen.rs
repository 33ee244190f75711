//! Holds what a server lists to the operator's rules and pins.

use super::dial::Dialer;
use super::listing::{Item, Listing};
use crate::config::UnmatchedFilter;
use crate::controls::describe_unpinned;
use crate::host::log;
use sluicegate::ListKind;
use sluicegate::rules::ItemInfo;
use sluicegate_rules::{AppliedRules, Definitions, Pinning, RuleSet};
use std::collections::HashMap;

const MISMATCHED: &str =
    "Its source no longer fits the operator's rules, so it is withheld until they are corrected.";

/// Gives each item its rules, and withholds what may not be served.
pub(super) fn screen(listing: &mut Listing, dialer: &Dialer) {
    let mut notes = Vec::new();
    if let Some(rules) = &dialer.controls.rules {
        apply_rules(listing, rules, dialer, &mut notes);
    }
    for UnmatchedFilter { message, is_unsafe } in std::mem::take(&mut listing.unmatched_filters) {
        notes.push(if is_unsafe { refuse_mismatch(listing, dialer, message) } else { message });
    }
    match &dialer.controls.pinning {
        Pinning::Off => {}
        Pinning::Recording => listing.offer = Some(offer(listing)),
        Pinning::To(pins) => notes.extend(describe_unpinned(&withhold_unpinned(listing, pins))),
    }
    // Each caller's own listing would otherwise repeat them.
    let mut reported = dialer.reported.lock();
    for note in notes.iter().filter(|note| !reported.contains(note)) {
        log(&dialer.name, note);
    }
    *reported = notes;
}

fn apply_rules(listing: &mut Listing, rules: &RuleSet, dialer: &Dialer, notes: &mut Vec<String>) {
    let mut infos = Vec::new();
    for item in &mut listing.items {
        let mut info = ItemInfo::of(item.kind, &item.definition.parse().unwrap_or_default());
        info.name.clone_from(&item.own_key);
        item.rules = Some(match item.kind {
            ListKind::Templates => rules.apply_to_unlisted(&item.own_key),
            _ => rules.apply(&info, &HashMap::new()),
        });
        infos.push(info);
    }
    match rules.verify_matches(&infos) {
        Ok(()) => notes.extend(rules.describe_reach(&infos)),
        Err(error) => notes.push(refuse_mismatch(listing, dialer, error.to_string())),
    }
}

/// Withholds a source in which a rule or a filter matches nothing, and returns a line for the log.
fn refuse_mismatch(listing: &mut Listing, dialer: &Dialer, why: String) -> String {
    // A server may list less to one caller than to another.
    if dialer.settings.differs_by_caller() {
        return format!("in one caller's lists, {why}");
    }
    // The tool may have been renamed, and so be out of its rule's reach.
    for item in &mut listing.items {
        item.rules = Some(AppliedRules::withheld(MISMATCHED));
    }
    (listing.instructions, listing.offers_resources) = (None, false);
    format!("it is withheld, because {}", listing.mismatch.insert(why))
}

fn offer(listing: &Listing) -> Definitions {
    let mut offer = Definitions::default();
    offer.instructions.clone_from(&listing.instructions);
    for (kind, pinned) in
        [(ListKind::Tools, &mut offer.tools), (ListKind::Prompts, &mut offer.prompts)]
    {
        for item in listing.of(kind) {
            // Of two with one name, the first is served.
            pinned.entry(item.own_key.clone()).or_insert(item.written.parse().unwrap_or_default());
        }
    }
    offer
}

/// Returns the names of what it withholds.
fn withhold_unpinned(listing: &mut Listing, pins: &Definitions) -> Vec<String> {
    let mut names = Vec::new();
    if listing.instructions.take_if(|text| Some(&*text) != pins.instructions.as_ref()).is_some() {
        names.push("its instructions".to_owned());
    }
    for item in &mut listing.items {
        let pinned = match item.kind {
            ListKind::Tools => pins.tools.get(&item.own_key),
            ListKind::Prompts => pins.prompts.get(&item.own_key),
            ListKind::Resources | ListKind::Templates => continue,
        };
        let written = item.written.parse::<serde_json::Value>().ok();
        if written.is_none() || written.as_ref() != pinned {
            item.rules = Some(AppliedRules::unpinned());
            names.push(item.own_key.clone());
        }
    }
    names
}

/// With no lock file, the log is the only trace of a change.
pub(super) fn log_changes(old: &Listing, new: &Listing, dialer: &Dialer) {
    if dialer.controls.pinning != Pinning::Off {
        return;
    }
    let mut changes = Vec::new();
    if old.instructions != new.instructions {
        changes.push("its instructions have changed".to_owned());
    }
    for kind in [ListKind::Tools, ListKind::Prompts] {
        let mut before: HashMap<_, _> = old.of(kind).map(|item| (&item.own_key, item)).collect();
        for Item { own_key, written, .. } in new.of(kind) {
            match before.remove(own_key) {
                Some(earlier) if earlier.written == *written => {}
                Some(_) => changes.push(format!("{own_key} has changed")),
                None => changes.push(format!("{own_key} is new")),
            }
        }
        changes.extend(before.keys().map(|name| format!("{name} is gone")));
    }
    if !changes.is_empty() {
        log(&dialer.name, format_args!("{:.1000}; nothing pins this source", changes.join(", ")));
    }
}
