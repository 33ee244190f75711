//! What the operator holds one source to: its rules, and its pins.

use crate::config::Config;
use crate::host::Host;
use sluicegate::{Error, Result};
use sluicegate_rules::{Pinning, RuleSet, RuleSettings};
use std::sync::Arc;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Controls {
    pub(crate) rules: Option<RuleSet>,
    pub(crate) pinning: Pinning,
}

impl Controls {
    pub(crate) fn of(source: &str, config: &Config, host: &Host) -> Result<Self> {
        let own = config.controls.get(source).cloned().unwrap_or_default();
        let rules = match config.file {
            Some(_) => own.rules.with_defaults(&host.rules),
            None => Ok(host.rules.clone()),
        };
        let rules = rules.and_then(RuleSettings::build_if_any);
        let pinning = match &config.lock {
            _ if own.pin == Some(false) => Pinning::Off,
            _ if host.records_offers => Pinning::Recording,
            Some(lock) => Pinning::To(Arc::new(lock.offer_of(source).cloned().unwrap_or_default())),
            None => Pinning::Off,
        };
        Ok(Self { rules: rules.map_err(|error| in_source(source, error))?, pinning })
    }

    /// Whether a rule could turn out to match nothing.
    pub(crate) fn is_selective(&self) -> bool {
        self.rules.as_ref().is_some_and(RuleSet::is_selective)
    }
}

pub(crate) fn in_source(source: &str, error: impl std::fmt::Debug) -> Error {
    Error::new(format!("the source {source}: {error:?}"))
}

/// The log's line for what is withheld, if anything is.
pub(crate) fn describe_unpinned(names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| {
        format!(
            "{} new or changed since the lock file was written, and withheld until `sluicegate pin`: {:.1000}",
            names.len(),
            names.join(", ")
        )
    })
}
