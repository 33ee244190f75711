//! One rule, checked and compiled.

use crate::access::Access;
use crate::condition::Condition;
use crate::fixed::Fixed;
use crate::settings::Rule;
use crate::text::fold;
use sluicegate::rules::ItemInfo;
use sluicegate::{Error, Result};
use std::sync::Arc;
use wildmatch::WildMatchPattern;

type Pattern = WildMatchPattern<'*', '\0'>;

/// How closely a rule names an item. The nearest rules say who may use it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Distance {
    Name,
    Tag,
    Source,
}

pub(crate) struct CompiledRule {
    /// Such as `rule 2`. It is empty for the source's own settings.
    label: String,
    names: Vec<Pattern>,
    tags: Vec<Pattern>,
    uris: Vec<Pattern>,
    pub(crate) distance: Distance,
    pub(crate) read: Option<Arc<Access>>,
    pub(crate) write: Option<Arc<Access>>,
    pub(crate) condition: Option<Arc<Condition>>,
    pub(crate) confirm: Option<bool>,
    pub(crate) fixed: Vec<Fixed>,
    pub(crate) hidden_fields: Vec<String>,
}

impl CompiledRule {
    pub(crate) fn new(label: String, rule: Rule) -> Result<Self> {
        let key =
            |key: &str| if label.is_empty() { key.into() } else { format!("{key} of {label}") };
        let distance = match (&*rule.name, &*rule.tag, &*rule.uri) {
            _ if label.is_empty() => Distance::Source,
            ([], [], [_, ..]) | ([_, ..], _, []) => Distance::Name,
            ([], [_, ..], []) => Distance::Tag,
            _ => {
                return Err(Error::new(format!(
                    "{label} needs a name, a tag or both, or else a uri"
                )));
            }
        };
        if let Some(field) = rule.hidden_fields.iter().find(|field| !is_field(field)) {
            let key = key("hidden_fields");
            return Err(Error::new(format!(
                "{key} lists {field:?}; write a field's name, or a dotted path such as user.email"
            )));
        }
        let patterns =
            |all: &[String]| all.iter().map(|it| Pattern::new_case_insensitive(it)).collect();
        let access = |name, list: &Option<Vec<String>>| {
            list.as_ref().map(|list| Access::new(&key(name), list).map(Arc::new)).transpose()
        };
        let condition = rule.when.map(|text| Condition::new(key("when"), &text)).transpose()?;
        Ok(Self {
            names: patterns(&rule.name),
            tags: patterns(&rule.tag),
            uris: patterns(&rule.uri),
            distance,
            read: access("read", &rule.read)?,
            write: access("write", &rule.write)?,
            condition: condition.map(Arc::new),
            confirm: rule.confirm,
            fixed: rule.fixed,
            hidden_fields: rule.hidden_fields,
            label,
        })
    }

    pub(crate) fn matches(&self, item: &ItemInfo) -> bool {
        let any = |patterns: &[Pattern], text: &str| patterns.iter().any(|it| it.matches(text));
        if item.is_resource {
            return self.distance == Distance::Source || any(&self.uris, &item.name);
        }
        self.uris.is_empty()
            && (self.names.is_empty() || any(&self.names, &item.name))
            && (self.tags.is_empty() || item.tags.iter().any(|tag| any(&self.tags, tag)))
    }

    /// Whether `uri` could be another spelling of one of the rule's. Only their server knows which
    /// spellings are the same, so any URI with the same scheme could be.
    pub(crate) fn may_cover(&self, uri: &str) -> bool {
        self.uris.iter().any(|pattern| match (scheme(&pattern.pattern()), scheme(uri)) {
            (Some(own), Some(other)) => own.eq_ignore_ascii_case(other),
            _ => true,
        })
    }

    /// Whether it names items or arguments, which may turn out not to exist.
    pub(crate) fn is_selective(&self) -> bool {
        self.distance != Distance::Source || !self.fixed.is_empty()
    }

    /// Says which part of the rule matches nothing. A misspelt rule would leave open what it was
    /// meant to close.
    pub(crate) fn find_unmatched(&self, items: &[ItemInfo]) -> Option<String> {
        let matched = Vec::from_iter(items.iter().filter(|item| self.matches(item)));
        let label = if self.label.is_empty() { "fixed" } else { &self.label };
        for (noun, patterns) in [("name", &self.names), ("uri", &self.uris)] {
            let is_unused =
                |pattern: &&Pattern| !matched.iter().any(|it| pattern.matches(&it.name));
            if let Some(pattern) = patterns.iter().find(is_unused) {
                return Some(format!(
                    "{label} has the {noun} {:?}, which matches nothing",
                    pattern.pattern()
                ));
            }
        }
        for pattern in &self.tags {
            if !matched.iter().flat_map(|item| &item.tags).any(|tag| pattern.matches(tag)) {
                return Some(format!(
                    "{label} has the tag {:?}, which matches nothing",
                    pattern.pattern()
                ));
            }
        }
        for Fixed { name, .. } in &self.fixed {
            let folded = fold(name);
            if !matched.iter().flat_map(|item| &item.arguments).any(|it| fold(it) == folded) {
                return Some(format!("{label} sets the argument {name:?}, which nothing takes"));
            }
        }
        let is_for_writers_only =
            self.distance != Distance::Source && self.write.is_some() && self.read.is_none();
        (is_for_writers_only && !matched.iter().any(|item| item.may_write))
            .then(|| format!("{label} says who may write, and matches nothing that writes"))
    }
}

fn is_field(field: &str) -> bool {
    !field.contains(['*', '[']) && field.split('.').all(|name| !fold(name.trim()).is_empty())
}

fn scheme(uri: &str) -> Option<&str> {
    let (scheme, _) = uri.split_once(':')?;
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
    (!scheme.is_empty() && scheme.bytes().all(is_allowed)).then_some(scheme)
}
