//! Runs the jsonschema crate, and words each breach so that a model can mend it.

use super::on_tape::{Checked, OnTape};
use crate::error::{Error, Result};
use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde_json::Value;
use sluicegate_wire::json::Node;
use std::sync::{Arc, LazyLock};

const MAX_PROBLEMS: usize = 5;
const MAX_BRANCHES: usize = 20;
/// Listing every breach of a value with more tokens would cost far more than the value itself.
const MAX_LISTED_TOKENS: usize = 4_096;

type Compiled = Result<jsonschema::Validator<OnTape>, String>;

/// Compiled at its first use, so that a server with thousands of tools starts quickly.
pub(super) struct Validator(LazyLock<Compiled, Box<dyn FnOnce() -> Compiled + Send>>);

impl Validator {
    /// Finds any mistake in the schema now.
    pub(super) fn new(schema: &Arc<Value>) -> Result<Self> {
        let kept = schema.clone();
        let validator = Self(LazyLock::new(Box::new(move || {
            let options = jsonschema::options_for::<OnTape>().offline();
            options.should_validate_formats(true).build(&kept).map_err(describe_mistake)
        })));
        let checked = if can_fail_to_compile(schema) {
            validator.0.as_ref().map(drop).map_err(Clone::clone)
        } else {
            jsonschema::meta::validate(schema).map_err(describe_mistake)
        };
        checked.map(|()| validator).map_err(Error::new)
    }

    pub(super) fn accepts(&self, value: Node<'_>) -> bool {
        self.0.as_ref().is_ok_and(|validator| validator.is_valid(Checked(value)))
    }

    pub(super) fn check(&self, value: Node<'_>) -> Result<(), String> {
        let validator = self.0.as_ref()?;
        let Err(first) = validator.validate(Checked(value)) else { return Ok(()) };
        if value.token_count() > MAX_LISTED_TOKENS {
            return Err(describe(&first));
        }
        let problems =
            validator.iter_errors(Checked(value)).take(MAX_PROBLEMS).map(|error| describe(&error));
        Err(problems.collect::<Vec<_>>().join("; "))
    }
}

/// References, dialects and patterns can be wrong in ways that the meta-schema does not see.
fn can_fail_to_compile(schema: &Value) -> bool {
    match schema {
        Value::Object(members) => members.iter().any(|(keyword, value)| {
            keyword.starts_with('$') || keyword.starts_with("pattern") || can_fail_to_compile(value)
        }),
        Value::Array(items) => items.iter().any(can_fail_to_compile),
        _ => false,
    }
}

fn describe_mistake(error: ValidationError<'_>) -> String {
    format!("its schema is not valid at \"{}\": {error}", error.instance_path())
}

/// Names the field, and leaves out the value, which may be huge or secret.
fn describe(error: &ValidationError<'_>) -> String {
    let path = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
    let problem = match error.kind() {
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            return describe_union(error, context);
        }
        ValidationErrorKind::Enum { options } => format!("value is not one of {options}"),
        _ => error.masked().to_string(),
    };
    if path.is_empty() {
        format!("{problem:.400}")
    } else {
        format!("`{path:.100}`: {problem:.400}")
    }
}

/// Describes the branch that the value was meant for, or else what each branch wanted of it.
fn describe_union(
    union: &ValidationError<'_>,
    branches: &[Vec<ValidationError<'static>>],
) -> String {
    let depth = |error: &ValidationError<'_>| error.instance_path().as_str().matches('/').count();
    // The wrong type, or the wrong tag, shows that the value was meant for another branch.
    let rules_out = |error: &&ValidationError<'_>| match error.kind() {
        ValidationErrorKind::Type { .. } => depth(error) == depth(union),
        ValidationErrorKind::Constant { .. } | ValidationErrorKind::Enum { .. } => {
            depth(error) <= depth(union) + 1
        }
        _ => false,
    };
    let candidates = branches.iter().filter(|errors| !errors.iter().any(|error| rules_out(&error)));
    let (errors, separator): (Vec<_>, _) = match candidates.min_by_key(|errors| errors.len()) {
        Some(nearest) => (nearest.iter().take(MAX_PROBLEMS).collect(), "; "),
        None => (
            branches
                .iter()
                .filter_map(|errors| errors.iter().find(rules_out))
                .take(MAX_BRANCHES)
                .collect(),
            ", or ",
        ),
    };
    let mut problems: Vec<_> = errors.into_iter().map(describe).collect();
    problems.dedup();
    problems.join(separator)
}
