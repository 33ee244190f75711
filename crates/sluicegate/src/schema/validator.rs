//! Runs the jsonschema crate, and words each breach so that a model can mend it.

use super::document::SchemaDocument;
use super::on_tape::{Checked, OnTape};
use crate::error::{Error, Result};
use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde_json::Value;
use sluicegate_wire::json::Node;
use std::sync::OnceLock;

const MAX_PROBLEMS: usize = 5;
const MAX_BRANCHES: usize = 20;
/// Listing every breach of a value with more tokens would cost far more than the value itself.
const MAX_LISTED_TOKENS: usize = 4_096;

type Compiled = Result<jsonschema::Validator<OnTape>, String>;

/// Compiled at its first use, so that a server with thousands of tools starts quickly. Each method
/// takes the schema that it was made for.
pub(super) struct Validator {
    /// A pointer, so that a program which makes no validator links no compiler.
    compile: fn(&Value) -> Compiled,
    compiled: OnceLock<Box<Compiled>>,
}

impl Validator {
    /// Finds any mistake in the schema now.
    pub(super) fn new(schema: &Value) -> Result<Self> {
        let compile = |schema: &Value| {
            let options = jsonschema::options_for::<OnTape>().offline();
            options.should_validate_formats(true).build(schema).map_err(describe_mistake)
        };
        let compiled = match is_plainly_valid(schema) {
            true => OnceLock::new(),
            false => Box::new(Ok(compile(schema).map_err(Error::new)?)).into(),
        };
        Ok(Self { compile, compiled })
    }

    fn compiled(&self, schema: &SchemaDocument) -> &Compiled {
        self.compiled.get_or_init(|| (self.compile)(schema.tree()).into())
    }

    pub(super) fn accepts(&self, schema: &SchemaDocument, value: Node<'_>) -> bool {
        self.compiled(schema).as_ref().is_ok_and(|validator| validator.is_valid(Checked(value)))
    }

    pub(super) fn check(&self, schema: &SchemaDocument, value: Node<'_>) -> Result<(), String> {
        let validator = self.compiled(schema).as_ref()?;
        let Err(first) = validator.validate(Checked(value)) else { return Ok(()) };
        if value.token_count() > MAX_LISTED_TOKENS {
            return Err(describe(&first));
        }
        let problems =
            validator.iter_errors(Checked(value)).take(MAX_PROBLEMS).map(|error| describe(&error));
        Err(problems.collect::<Vec<_>>().join("; "))
    }
}

/// Whether it has only the everyday keywords, each well formed. Any other schema must be compiled to tell.
fn is_plainly_valid(schema: &Value) -> bool {
    const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
    let Value::Object(keywords) = schema else { return schema.is_boolean() };
    let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
    keywords.iter().all(|(keyword, value)| match (&**keyword, value) {
        ("type", Value::Array(names)) => {
            matches!(&names[..], [one, two] if one != two && is_type(one) && is_type(two))
        }
        ("type", name) => is_type(name),
        ("description" | "title" | "format", Value::String(_)) => true,
        ("default" | "const", _) | ("enum" | "examples", Value::Array(_)) => true,
        ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", Value::Number(_)) => true,
        ("minLength" | "maxLength" | "minItems" | "maxItems", count) => count.is_u64(),
        ("deprecated" | "readOnly" | "writeOnly" | "uniqueItems", Value::Bool(_)) => true,
        ("required", Value::Array(names)) => {
            let is_new = |at: usize| names[at].is_string() && !names[..at].contains(&names[at]);
            names.len() <= 100 && (0..names.len()).all(is_new)
        }
        ("properties", Value::Object(schemas)) => schemas.values().all(is_plainly_valid),
        ("items" | "additionalProperties", inner) => is_plainly_valid(inner),
        ("allOf" | "anyOf" | "oneOf", Value::Array(schemas)) => {
            !schemas.is_empty() && schemas.iter().all(is_plainly_valid)
        }
        (other, _) => other.starts_with("x-"),
    })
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
