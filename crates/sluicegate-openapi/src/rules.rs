//! Holds each operation to the operator's rules, whichever tool runs it.

use crate::description::Description;
use crate::media::Format;
use crate::operation::{Argument, Location, Operation};
use crate::request::Call;
use crate::style::Layout;
use crate::tree::MAX_DEPTH;
use serde_json::value::RawValue;
use sluicegate::rules::{ItemInfo, ItemRules, Requester};
use sluicegate::upstream::{Place, Request};
use sluicegate::{Context, Error, Group, Origin, Result, RpcError, Tool};
use sluicegate_rules::{AppliedRules, RuleSet, UnmatchedRule, fold};
use sluicegate_wire::json::Tape;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// Gives each operation its rules. Returns a line for the operator on each fixed argument.
pub(crate) fn apply(
    rules: &RuleSet,
    description: &Description,
    origin: &Origin,
    operations: &mut [Operation],
) -> Result<Vec<String>> {
    let headers = &rules.settings().fixed_header;
    let is_fixed_header = |name: &str| headers.iter().any(|it| it.name.eq_ignore_ascii_case(name));
    for place in origin.places() {
        let name = match place {
            Place::Header(name) => name,
            Place::Bearer | Place::Basic => "authorization".into(),
            _ => continue,
        };
        if is_fixed_header(&name) {
            let why =
                format!("the {name} header is fixed, and is also passed on or holds a credential");
            return Err(Error::new(why).because(UnmatchedRule));
        }
    }
    let mut items = Vec::new();
    for operation in operations {
        // Some servers read `x_user` as `x-user`.
        operation.parameters.retain(|it| {
            it.location != Location::Header
                || !is_fixed_header(&it.wire.replace('_', "-")) && !is_fixed_header(&it.wire)
        });
        let mut item = ItemInfo {
            name: operation.name.clone(),
            is_resource: false,
            tags: operation.tags.clone(),
            may_write: operation.writes,
            arguments: Vec::new(),
        };
        let (mut sent_as, mut in_whole_body) = (HashMap::new(), Vec::new());
        if rules.fixes_arguments() {
            in_whole_body = operation.plan_fixed_body(&item, rules, description);
            let bodies = operation.shown_bodies(description);
            for argument in operation.parameters.iter().chain(bodies.iter().flatten()) {
                sent_as.insert(argument.name.clone(), argument.wire.clone());
            }
        }
        item.arguments.extend(sent_as.keys().cloned());
        item.arguments.sort();
        operation.rules = Some(rules.apply(&item, &sent_as));
        item.arguments.extend(in_whole_body);
        items.push(item);
    }
    rules.verify_matches(&items)?;
    Ok(rules.describe_reach(&items))
}

/// Lets the caller run the operation, and returns its arguments if any are fixed.
pub(crate) fn admit(
    operation: &Operation,
    arguments: &RawValue,
    context: &Context,
) -> Result<Option<Box<RawValue>>> {
    let Some(rules) = &operation.rules else { return Ok(None) };
    let (caller, mut tape) = (Requester::of(context), Tape::new());
    rules.admit(caller)?;
    let mut fixed = None;
    if rules.reads_arguments() {
        let sent = tape.read(arguments.get().as_bytes(), MAX_DEPTH).map_err(Error::arguments)?;
        fixed = rules.fix(caller, sent)?.map(RawValue::from_string).transpose()?;
    }
    let Some(body) = &operation.fixed_body else { return Ok(fixed) };
    let arguments = fixed.unwrap_or_else(|| arguments.to_owned());
    Ok(Some(body.fix(&arguments.into(), caller)?.parse()?))
}

/// Judges a call whose arguments have been checked, adds its fixed headers, and has it approved.
pub(crate) async fn authorize(
    rules: &AppliedRules,
    call: &Call<'_>,
    mut request: Request,
    api: &str,
    context: &Context,
) -> Result<Request> {
    let (caller, operation) = (Requester::of(context), call.operation);
    for header in rules.headers() {
        request = request.header(&header.name, &header.header_value(caller)?);
    }
    if !rules.reads_arguments() && !rules.needs_approval() && operation.fixed_body.is_none() {
        return Ok(request);
    }
    refuse_shadowing(call, caller)?;
    let arguments = call.values.to_string();
    rules.check(caller, &arguments)?;
    if rules.needs_approval() {
        let name = format!("{} ({} {}) on {api}", operation.name, operation.method, operation.path);
        rules.approve(context, &name, &arguments).await?;
    }
    Ok(request)
}

/// Outside JSON, the keys of an object may be sent as names of their own. One must not stand in
/// for an argument that a rule has fixed or judged.
fn refuse_shadowing(call: &Call<'_>, caller: Requester<'_>) -> Result {
    let is_json = call.offer.as_ref().is_some_and(|offer| offer.format == Format::Json);
    let is_spread = |argument: &&Argument| match argument.location {
        Location::Path(_) | Location::Header => false,
        Location::Field | Location::Body if is_json => false,
        Location::Body => true,
        _ => argument.style.layout == Layout::Exploded,
    };
    for argument in call.arguments().filter(is_spread) {
        for (key, _) in call.values[&argument.name].members() {
            let name = fold(key.split('[').next().unwrap_or_default());
            if call
                .arguments()
                .any(|other| other.name != argument.name && fold(&other.wire) == name)
            {
                caller.record_refused("a key of an object would be sent as another argument");
                return Err(Error::arguments(format!(
                    "`{}` cannot hold the key `{key:.100}`, which names another argument",
                    argument.name
                )));
            }
        }
    }
    Ok(())
}

/// The rules of a tool that stands for operations. It is listed for whoever may run one of them.
pub(crate) struct ToolRules {
    distinct: Vec<Arc<AppliedRules>>,
    /// Whether it runs them. Each call is then judged by its own operation's rules instead.
    is_running: bool,
}

impl ToolRules {
    pub(crate) fn running<'a>(operations: impl IntoIterator<Item = &'a Operation>) -> Self {
        let mut seen = HashSet::new();
        let all = operations.into_iter().filter_map(|operation| operation.rules.clone());
        Self { distinct: all.filter(|it| seen.insert(Arc::as_ptr(it))).collect(), is_running: true }
    }

    pub(crate) fn helping(operations: &[Operation]) -> Self {
        Self { is_running: false, ..Self::running(operations) }
    }

    pub(crate) fn onto(self, tool: Tool) -> Group {
        let group = Group::new().tool(tool);
        if self.distinct.is_empty() { group } else { group.under(Arc::new(self)) }
    }
}

impl ItemRules for ToolRules {
    fn admit(&self, caller: Requester<'_>) -> Result<(), RpcError> {
        if self.is_running || self.shows(caller) {
            return Ok(());
        }
        self.distinct[0].admit(caller)
    }

    fn shows(&self, caller: Requester<'_>) -> bool {
        self.distinct.iter().any(|rules| rules.shows(caller))
    }

    fn allows_writing(&self) -> bool {
        self.distinct.iter().all(|rules| rules.allows_writing())
    }

    fn needs_approval(&self) -> bool {
        self.is_running && self.distinct.iter().any(|rules| rules.needs_approval())
    }
}
