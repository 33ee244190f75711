//! The rules that hold for one item.

use crate::access::{Access, refuse};
use crate::condition::Condition;
use crate::fixed::{Fixed, fix_arguments};
use crate::hidden::HiddenFields;
use crate::{approval, output};
use serde_json::Value;
use sluicegate::rules::{ItemRules, Requester};
use sluicegate::{Context, Error, Output, Result, RpcError, async_trait};
use sluicegate_wire::RawJson;
use sluicegate_wire::json::{self, Node};
use std::sync::Arc;

/// The rules that hold for one item. Items under the same rules share one.
#[derive(Default)]
pub struct AppliedRules {
    /// Why nobody may use it, in words for the caller.
    withheld: Option<&'static str>,
    /// The caller must be on every one.
    pub(crate) lists: Vec<Arc<Access>>,
    pub(crate) conditions: Vec<Arc<Condition>>,
    pub(crate) allows_writing: bool,
    pub(crate) confirms: bool,
    /// Under the item's own names for them.
    pub(crate) fixed: Vec<Fixed>,
    pub(crate) headers: Vec<Fixed>,
    pub(crate) hidden: Option<HiddenFields>,
    pub(crate) is_dry_run: bool,
}

impl AppliedRules {
    /// For an item that nobody is shown. Whoever calls it is told `why`.
    pub fn withheld(why: &'static str) -> Arc<Self> {
        Arc::new(Self { withheld: Some(why), ..Self::default() })
    }

    /// For an item that has changed since its source was pinned.
    pub fn unpinned() -> Arc<Self> {
        Self::withheld(
            "This item is new or has changed, and is withheld until the operator pins it again.",
        )
    }

    /// Whether nobody may use it.
    pub fn is_withheld(&self) -> bool {
        self.withheld.is_some()
    }

    /// Whether the operator sets this argument.
    pub fn is_fixed(&self, argument: &str) -> bool {
        self.fixed.iter().any(|fixed| fixed.name == argument)
    }

    /// The schema of an object, without the properties that the operator sets.
    pub fn without_fixed(&self, schema: &RawJson) -> RawJson {
        output::without_properties(schema, &|name| self.is_fixed(name))
    }

    /// The headers that the operator sets.
    pub fn headers(&self) -> &[Fixed] {
        &self.headers
    }

    fn conditions_on_arguments(&self) -> impl Iterator<Item = &Arc<Condition>> {
        self.conditions.iter().filter(|condition| condition.reads_arguments)
    }
}

#[async_trait]
impl ItemRules for AppliedRules {
    fn admit(&self, caller: Requester<'_>) -> Result<(), RpcError> {
        if let Some(why) = self.withheld {
            caller.record_refused(why);
            return Err(RpcError::invalid_params(why));
        }
        for list in &self.lists {
            list.admit(caller)?;
        }
        for condition in self.conditions.iter().filter(|condition| !condition.reads_arguments) {
            condition.check(caller.identity(), &Value::Null).map_err(|why| refuse(caller, &why))?;
            caller.record_allowed(&condition.met);
        }
        for fixed in self.fixed.iter().chain(&self.headers) {
            fixed.value_for(caller)?;
        }
        Ok(())
    }

    fn allows_writing(&self) -> bool {
        // Its callers are then told the true reason.
        self.allows_writing || self.is_withheld()
    }

    fn reads_arguments(&self) -> bool {
        !self.fixed.is_empty() || self.conditions_on_arguments().next().is_some()
    }

    fn needs_approval(&self) -> bool {
        self.confirms || self.is_dry_run
    }

    fn listed(&self, definition: &RawJson) -> Option<RawJson> {
        if self.fixed.is_empty() && self.hidden.is_none() {
            return None;
        }
        output::listed(definition, |name| self.is_fixed(name), self.hidden.as_ref())
    }

    fn fix(&self, caller: Requester<'_>, arguments: Node<'_>) -> Result<Option<String>> {
        if self.fixed.is_empty() {
            return Ok(None);
        }
        fix_arguments(&self.fixed, caller, arguments).map(Some)
    }

    fn check(&self, caller: Requester<'_>, arguments: &str) -> Result {
        if self.conditions_on_arguments().next().is_none() {
            return Ok(());
        }
        let refused = |reason: &str| {
            caller.record_refused(reason);
            Error::arguments("the operator's rules do not allow this call with them")
        };
        // This refuses a number that it would have to round.
        let arguments: Value = json::from_slice(arguments.as_bytes()).map_err(|_| {
            refused("an argument holds a number that no condition can read exactly")
        })?;
        for condition in self.conditions_on_arguments() {
            condition.check(caller.identity(), &arguments).map_err(|why| refused(&why))?;
            caller.record_allowed(&condition.met);
        }
        Ok(())
    }

    async fn approve(&self, context: &Context, name: &str, arguments: &str) -> Result {
        if self.is_dry_run {
            let approval = if self.confirms { "needed" } else { "not needed" };
            Requester::of(context).record_approval(approval);
            return Err(Error::new(arguments));
        }
        if self.confirms { approval::obtain(context, name, arguments).await } else { Ok(()) }
    }

    fn conceal(&self, output: Output) -> Output {
        match &self.hidden {
            Some(hidden) => output::conceal(hidden, output),
            None => output,
        }
    }

    fn conceal_text(&self, text: &str) -> Option<String> {
        self.hidden.as_ref()?.in_text(text)
    }
}
