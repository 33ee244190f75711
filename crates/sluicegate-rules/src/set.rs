//! All the rules of one source, and which of them hold for an item.

use crate::applied::AppliedRules;
use crate::fixed::Fixed;
use crate::hidden::HiddenFields;
use crate::rule::{CompiledRule, Distance};
use crate::settings::{Rule, RuleSettings};
use crate::text::fold;
use parking_lot::Mutex;
use sluicegate::http::HeaderName;
use sluicegate::rules::{ItemInfo, ItemRules, Requester, Rules};
use sluicegate::{Error, Explain, Group, Result, RpcError};
use std::collections::HashMap;
use std::sync::Arc;

/// Rules that have been checked and compiled. Clones share them.
#[derive(Clone)]
pub struct RuleSet(Arc<Compiled>);

struct Compiled {
    settings: RuleSettings,
    /// The nearest first, and so the source's own last.
    rules: Vec<CompiledRule>,
    /// Thousands of operations come under the same few rules.
    applied: Mutex<HashMap<Selection, Arc<AppliedRules>>>,
}

/// All that the rules for an item depend on.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Selection {
    /// The positions of the rules that match.
    rules: Vec<usize>,
    may_write: bool,
    /// Whether it stands for many URIs, so that no rule may widen who can read them.
    is_open_ended: bool,
    /// Each argument that is fixed, with the positions of its rule and of its value there.
    fixed: Vec<(String, usize, usize)>,
}

/// The cause of the error for a rule that matches nothing, or that its source cannot keep.
#[derive(Debug, thiserror::Error)]
#[error("correct the rule, or remove it")]
pub struct UnmatchedRule;

impl RuleSettings {
    /// Compiles the rules.
    ///
    /// # Errors
    ///
    /// If one is not valid. That each matches something is checked when they meet their items.
    pub fn build(self) -> Result<RuleSet> {
        let own = Rule {
            read: self.read.clone(),
            write: self.write.clone(),
            when: self.when.clone(),
            fixed: self.fixed.clone(),
            hidden_fields: self.hidden_fields.clone(),
            ..Rule::default()
        };
        let mut rules = vec![CompiledRule::new(String::new(), own)?];
        for (index, rule) in self.rules.iter().enumerate() {
            rules.push(CompiledRule::new(format!("rule {}", index + 1), rule.clone())?);
        }
        if !self.confirm.is_empty() {
            let rule = Rule { name: self.confirm.clone(), confirm: Some(true), ..Rule::default() };
            rules.push(CompiledRule::new("confirm".into(), rule)?);
        }
        rules.sort_by_key(|rule| rule.distance);
        for Fixed { name, .. } in &self.fixed_header {
            let why = format!("fixed_header names {name:?}, which is not a header's name");
            name.parse::<HeaderName>().ok().explain(why)?;
        }
        Ok(RuleSet(Arc::new(Compiled { settings: self, rules, applied: Mutex::default() })))
    }

    /// Like [`build`](Self::build), and `None` if there are no rules, which spares each call their cost.
    pub fn build_if_any(self) -> Result<Option<RuleSet>> {
        (!self.is_empty()).then(|| self.build()).transpose()
    }
}

impl RuleSet {
    /// What it was built from.
    pub fn settings(&self) -> &RuleSettings {
        &self.0.settings
    }

    /// Whether [`verify`](Rules::verify) could fail.
    pub fn is_selective(&self) -> bool {
        self.0.rules.iter().any(CompiledRule::is_selective)
    }

    /// Whether the names of an item's arguments matter to it.
    pub fn fixes_arguments(&self) -> bool {
        self.0.rules.iter().any(|rule| !rule.fixed.is_empty())
    }

    /// The rules for one item. `sent_as` gives the name under which an argument reaches its server,
    /// by which it is fixed too.
    pub fn apply(&self, item: &ItemInfo, sent_as: &HashMap<String, String>) -> Arc<AppliedRules> {
        let is_open_ended = item.is_resource && item.name.contains('{');
        let mut selection =
            Selection { may_write: item.may_write, is_open_ended, ..Selection::default() };
        for (position, rule) in self.0.rules.iter().enumerate() {
            if rule.matches(item) || (is_open_ended && rule.may_cover(&item.name)) {
                selection.rules.push(position);
            }
        }
        for argument in &item.arguments {
            let names = [argument, sent_as.get(argument).unwrap_or(argument)].map(|it| fold(it));
            let nearest = selection.rules.iter().find_map(|&position| {
                let mut all = self.0.rules[position].fixed.iter();
                let index = all.position(|fixed| names.contains(&fold(&fixed.name)))?;
                Some((argument.clone(), position, index))
            });
            if let Some(fixed) = nearest {
                selection.fixed.push(fixed);
            }
        }
        self.applied(selection)
    }

    /// The source's own rules for reading, which say who is given its instructions.
    pub fn apply_to_source(&self) -> Arc<AppliedRules> {
        self.applied(Selection { rules: vec![self.0.rules.len() - 1], ..Selection::default() })
    }

    /// The rules for another server's URI that it does not list, or for its template of such URIs.
    pub fn apply_to_unlisted(&self, uri: &str) -> Arc<AppliedRules> {
        let own = self.source_rule();
        if !own.fixed.is_empty() || own.condition.as_ref().is_some_and(|it| it.reads_arguments) {
            return AppliedRules::withheld(
                "This source's arguments are under rules that a URI could get round, so only the resources that it lists can be read.",
            );
        }
        let covering = (self.0.rules.iter().enumerate())
            .filter(|(_, rule)| rule.distance == Distance::Source || rule.may_cover(uri));
        let rules = covering.map(|(position, _)| position).collect();
        self.applied(Selection { rules, is_open_ended: true, ..Selection::default() })
    }

    /// Like [`Group::rules`], for tools that give excerpts of documents.
    ///
    /// # Errors
    ///
    /// Also if a field is to be hidden, since an excerpt can hold a value without its name.
    pub fn apply_to_documents(&self, tools: Group) -> Result<Group> {
        if self.0.rules.iter().any(|rule| !rule.hidden_fields.is_empty()) {
            let why = "hidden_fields cannot hold for documents, whose pages and search results give values without their names";
            return Err(Error::new(why).because(UnmatchedRule));
        }
        tools.rules(self)
    }

    /// Refuses a caller whom no list admits, and who so need not be connected to the source.
    ///
    /// # Errors
    ///
    /// The refusal by the source's own `read`.
    pub fn admit_to_any(&self, caller: Requester<'_>) -> Result<(), RpcError> {
        let Some(own) = &self.source_rule().read else { return Ok(()) };
        let mut lists = self.0.rules.iter().flat_map(|rule| [&rule.read, &rule.write]).flatten();
        if lists.any(|list| list.admit(caller.unrecorded()).is_ok()) {
            return Ok(());
        }
        own.admit(caller)
    }

    fn source_rule(&self) -> &CompiledRule {
        self.0.rules.last().expect("the source has a rule of its own")
    }

    fn applied(&self, selection: Selection) -> Arc<AppliedRules> {
        let mut applied = self.0.applied.lock();
        applied.entry(selection).or_insert_with_key(|it| Arc::new(self.combine(it))).clone()
    }

    fn combine(&self, selection: &Selection) -> AppliedRules {
        let Compiled { settings, rules: all, .. } = &*self.0;
        let rules = Vec::from_iter(selection.rules.iter().map(|&position| &all[position]));
        let levels = || rules.chunk_by(|a, b| a.distance == b.distance);
        let mut applied = AppliedRules::default();

        // A `read` on the way to the nearest `write` holds too, so it can narrow writing but never widen it.
        for level in levels() {
            for rule in level {
                let write = rule.write.as_ref().filter(|_| selection.may_write);
                applied.allows_writing |= write.is_some();
                if let Some(list) = write.or(rule.read.as_ref()) {
                    applied.lists.push(list.clone());
                }
            }
            let is_decided = if selection.may_write {
                applied.allows_writing
            } else {
                !applied.lists.is_empty()
            };
            if is_decided && !selection.is_open_ended {
                break;
            }
        }
        let confirm = levels().find_map(|level| level.iter().filter_map(|rule| rule.confirm).max());
        applied.confirms = confirm.unwrap_or(selection.may_write && settings.confirm_writes);
        applied.conditions = rules.iter().filter_map(|rule| rule.condition.clone()).collect();
        for (name, position, index) in &selection.fixed {
            let value = all[*position].fixed[*index].value.clone();
            applied.fixed.push(Fixed { name: name.clone(), value });
        }
        applied.headers.clone_from(&settings.fixed_header);
        applied.is_dry_run = settings.dry_run;
        if !settings.dry_run {
            applied.hidden = HiddenFields::new(rules.iter().flat_map(|rule| &rule.hidden_fields));
        }
        applied
    }
}

impl RuleSet {
    /// A line for each of the source's fixed arguments that some items do not take.
    pub fn describe_reach(&self, items: &[ItemInfo]) -> Vec<String> {
        let mut lines = Vec::new();
        for Fixed { name, .. } in &self.source_rule().fixed {
            let folded = fold(name);
            let takes = |item: &&ItemInfo| item.arguments.iter().any(|it| fold(it) == folded);
            let (count, total) = (items.iter().filter(takes).count(), items.len());
            if count < total {
                lines.push(format!(
                    "{name} is fixed in {count} of {total} items; the others have no such argument, so it does not confine them"
                ));
            }
        }
        lines
    }

    /// Like [`Rules::verify`], for items that send [`fixed_header`](RuleSettings::fixed_header) themselves.
    ///
    /// # Errors
    ///
    /// One whose cause is [`UnmatchedRule`].
    pub fn verify_matches(&self, items: &[ItemInfo]) -> Result {
        match self.0.rules.iter().find_map(|rule| rule.find_unmatched(items)) {
            Some(why) => Err(Error::new(why).because(UnmatchedRule)),
            None => Ok(()),
        }
    }
}

impl Rules for RuleSet {
    fn for_item(&self, item: &ItemInfo) -> Arc<dyn ItemRules> {
        self.apply(item, &HashMap::new())
    }

    fn verify(&self, items: &[ItemInfo]) -> Result {
        if !self.0.settings.fixed_header.is_empty() {
            let why = "fixed_header is for an API or a server at a URL";
            return Err(Error::new(why).because(UnmatchedRule));
        }
        self.verify_matches(items)
    }
}

impl PartialEq for RuleSet {
    fn eq(&self, other: &Self) -> bool {
        self.0.settings == other.0.settings
    }
}

impl UnmatchedRule {
    /// Whether it is among the error's causes.
    pub fn is_cause_of(error: &Error) -> bool {
        std::iter::successors(error.source(), |cause| cause.source()).any(|it| it.is::<Self>())
    }
}
