//! The schema of a handler's arguments: given by its author, or derived from its parameters.

use super::arg::Arg;
use super::param::{ArgumentType, ParamKind};
use crate::error::{Error, Result};
use crate::schema::{
    AddValidator, Audience, Checker, Generator, SchemaDocument, check_keyword_applies,
    give_types_to_wildcards, without_needless_nulls,
};
use serde_json::{Map, Value, json};
use sluicegate_wire::headers::MirroredArgument;
use sluicegate_wire::json::{Node, Tape};

/// The schema is searched for mistakes as soon as it is made, so that only its text need be kept.
/// They are reported when the server starts.
pub(super) struct InputSchema {
    pub(super) checker: Checker,
    /// What clients see, if that is not what the checker enforces.
    listed: Option<Box<SchemaDocument>>,
    /// Why no item can have this schema.
    pub(super) mistake: Option<Error>,
    /// The arguments that headers repeat, or why a tool cannot have this schema.
    pub(super) mirrored: Result<Vec<MirroredArgument>, String>,
}

impl InputSchema {
    pub(super) fn given(mut schema: Value) -> Self {
        give_types_to_wildcards(&mut schema);
        let root = require_plain_object(&mut schema);
        let mut checker = Checker::unvalidated(schema, false);
        let mistake = root.and_then(|()| checker.add_validator()).err();
        Self { mistake, ..Self::new(checker, None) }
    }

    pub(super) fn derived(params: &[ParamKind], args: &[Option<Arg>]) -> Result<Self> {
        let mut derived = derive_schema(params, args)?;
        require_plain_object(&mut derived)?;
        let listed = Some(without_needless_nulls(derived.clone())).filter(|it| *it != derived);
        let add_validator = needed_validator(params, args).unwrap_or(Ok);
        Ok(Self::new(add_validator(Checker::unvalidated(derived, true))?, listed))
    }

    fn new(mut checker: Checker, listed: Option<Value>) -> Self {
        let mirrored = check_for_tool(listed.as_ref().unwrap_or(checker.schema.tree()));
        let mut listed = listed.map(SchemaDocument::new).map(Box::new);
        checker.schema.shrink();
        if let Some(listed) = &mut listed {
            listed.shrink();
        }
        Self { checker, listed, mistake: None, mirrored }
    }

    /// The schema as clients see it.
    pub(super) fn listed(&self) -> &SchemaDocument {
        self.listed.as_deref().unwrap_or(&self.checker.schema)
    }
}

fn check_for_tool(schema: &Value) -> Result<Vec<MirroredArgument>, String> {
    for (name, _) in schema["properties"].as_object().into_iter().flatten() {
        check_portable("argument", name)?;
    }
    MirroredArgument::find_all(schema)
}

/// `noun` says what `name` is, for the error.
pub(super) fn check_portable(noun: &str, name: &str) -> Result<(), String> {
    const RULE: &str =
        "must be 1 to 64 ASCII letters, digits, `_`, `-` or `.`, or clients will refuse it";
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    if (1..=64).contains(&name.len()) && name.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(format!("the {noun} {name:?} {RULE}"))
}

pub(super) fn derive_schema(params: &[ParamKind], args: &[Option<Arg>]) -> Result<Value> {
    let mut generator = Generator::new(Audience::Input);
    let (mut properties, mut required, mut whole) = (Map::new(), Vec::new(), Vec::new());
    for (param, arg) in params.iter().zip(args) {
        match (param, arg) {
            (ParamKind::Named(_), Some(arg)) if arg.name.is_empty() => {
                return Err(Error::new(
                    "an argument has no name; give its parameter a plain one, or take Args<T>",
                ));
            }
            (ParamKind::Named(rust_type), Some(arg)) => {
                let property = constrained((rust_type.schema)(&mut generator.inner), arg)?;
                if properties.insert(arg.name.clone(), property).is_some() {
                    return Err(Error::new(format!(
                        "two of its arguments are named `{}`",
                        arg.name
                    )));
                }
                if is_required(rust_type, arg)? {
                    required.push(&*arg.name);
                }
            }
            (ParamKind::Whole(rust_type), _) => {
                whole.push((rust_type.schema)(&mut generator.inner).to_value())
            }
            _ => {}
        }
    }
    let root = match (whole.pop(), whole.is_empty() && properties.is_empty()) {
        (Some(Value::Bool(true)), true) => json!({ "type": "object" }),
        (Some(root), true) => root,
        (Some(_), false) => {
            return Err(Error::new("Args<T> holds all the arguments, so move the others into T"));
        }
        (None, _) if required.is_empty() => json!({ "type": "object", "properties": properties }),
        (None, _) => json!({ "type": "object", "properties": properties, "required": required }),
    };
    Ok(generator.finish(root))
}

/// The schema of an argument's type, with the keywords that the author added.
fn constrained(mut schema: schemars::Schema, arg: &Arg) -> Result<Value> {
    let is_nullable = schema
        .get("type")
        .and_then(Value::as_array)
        .is_some_and(|kinds| kinds.contains(&json!("null")));
    for keyword in arg.keywords.keys().filter(|_| arg.validator.is_some()) {
        check_keyword_applies(keyword, schema.as_value())
            .map_err(|why| Error::new(format!("`{}` has {keyword}, which {why}", arg.name)))?;
    }
    let keywords = schema.ensure_object();
    keywords.extend(arg.keywords.clone());
    // An `Option` takes null, whichever other values it is held to.
    if let Some(Value::Array(values)) = keywords.get_mut("enum")
        && is_nullable
        && !values.contains(&Value::Null)
    {
        values.push(Value::Null);
    }
    Ok(schema.to_value())
}

fn needed_validator(params: &[ParamKind], args: &[Option<Arg>]) -> Option<AddValidator> {
    let for_a_type = params.iter().find_map(|param| match param {
        ParamKind::Named(rust_type) | ParamKind::Whole(rust_type) => rust_type.validator,
        ParamKind::Extractor(_) => None,
    });
    for_a_type.or_else(|| args.iter().flatten().find_map(|arg| arg.validator))
}

fn is_required(rust_type: &ArgumentType, arg: &Arg) -> Result<bool> {
    let Some(default) = arg.keywords.get("default") else {
        return Ok((rust_type.find_fault)(Node::NULL).is_some());
    };
    match (rust_type.find_fault)(Tape::new().hold(default)) {
        Some(fault) => Err(Error::new(format!(
            "the default of `{}` does not fit its type: {}",
            arg.name, fault.problem
        ))),
        None => Ok(false),
    }
}

/// Model APIs refuse a whole request over one tool whose root is anything else.
fn require_plain_object(schema: &mut Value) -> Result {
    let is_union = schema.get("oneOf").or(schema.get("anyOf")).is_some();
    if schema["type"] != "object" || is_union {
        return Err(Error::new(
            "its arguments must be one object with \"type\": \"object\"; put an enum or a union in a named field",
        ));
    }
    if schema.get("properties").is_none() {
        schema["properties"] = json!({});
    }
    Ok(())
}
