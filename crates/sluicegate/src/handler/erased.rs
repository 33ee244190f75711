//! A handler with its types erased, and the schema that guards it.

use super::arg::Arg;
use super::context::Context;
use super::extract::{Needs, Setup};
use super::function::{Handler, HandlerFuture};
use super::param::{ArgumentType, Input, NamedArgument, ParamKind};
use crate::error::{Error, Result};
use crate::schema::{
    AddValidator, Audience, Checker, Generator, check_keyword_applies, give_types_to_wildcards,
    without_needless_nulls,
};
use http::Extensions;
use serde_json::{Map, Value, json};
use sluicegate_wire::json::{Node, Tape};
use std::sync::Arc;

type Start = Box<dyn Fn(&Input<'_>) -> Option<HandlerFuture> + Send + Sync>;

/// A handler as its author gave it.
pub(super) struct Function {
    start: Start,
    params: Vec<ParamKind>,
    pub(super) args: Vec<Arg>,
    /// A schema to use instead of the derived one.
    pub(super) schema: Option<(Value, AddValidator)>,
}

/// A handler that is ready to be called.
pub(crate) struct ErasedHandler {
    start: Start,
    params: Vec<ParamKind>,
    named: Vec<Option<NamedArgument>>,
    listed_schema: Arc<Value>,
    checker: Checker,
    /// Whether the arguments are another server's business, and go on as they came.
    is_unchecked: bool,
    pub(crate) needs: Needs,
}

impl Function {
    pub(super) fn new<R, M, H: Handler<R, M>>(handler: H) -> Self {
        Self {
            start: Box::new(move |input| handler.start(input)),
            params: H::params(),
            args: Vec::new(),
            schema: None,
        }
    }

    /// A handler that takes any arguments as they were sent.
    #[cfg(feature = "questions")]
    pub(super) fn relaying(
        start: impl Fn(&Input<'_>) -> Option<HandlerFuture> + Send + Sync + 'static,
        prepare: fn(&mut Setup<'_>) -> Result,
    ) -> Self {
        fn relays(setup: &mut Setup<'_>) -> Result {
            setup.needs.relays = true;
            Ok(())
        }
        let params = vec![ParamKind::Extractor(prepare), ParamKind::Extractor(relays)];
        Self { start: Box::new(start), params, args: Vec::new(), schema: None }
    }

    /// A mistake in the function gives none here, and is reported when it is compiled.
    pub(super) fn argument_names(&self) -> Vec<String> {
        let schema = match &self.schema {
            Some((schema, _)) => schema.clone(),
            None => assign_names(&self.params, self.args.clone())
                .and_then(|args| derive_schema(&self.params, &args))
                .unwrap_or_default(),
        };
        crate::schema::argument_names(&schema)
    }

    pub(super) fn compile(self, shared: &Extensions, may_write: bool) -> Result<ErasedHandler> {
        let Self { start, params, args, schema } = self;
        let mut setup = Setup { shared, needs: Needs::default() };
        for param in &params {
            if let ParamKind::Extractor(prepare) = param {
                setup.needs.context = true;
                prepare(&mut setup)?;
            }
        }
        let args = assign_names(&params, args)?;
        let is_unchecked = setup.needs.relays && schema.is_none();
        let (listed_schema, mut checker) = match schema {
            Some((mut given, add_validator)) => {
                give_types_to_wildcards(&mut given);
                let given = Arc::new(require_plain_object(given)?);
                (given.clone(), add_validator(Checker::unvalidated(given, false))?)
            }
            None => {
                let derived = Arc::new(require_plain_object(derive_schema(&params, &args)?)?);
                let listed = without_needless_nulls(Value::clone(&derived));
                let listed = if listed == *derived { derived.clone() } else { Arc::new(listed) };
                let add_validator = needed_validator(&params, &args).unwrap_or(Ok);
                (listed, add_validator(Checker::unvalidated(derived, true))?)
            }
        };
        if may_write {
            checker = checker.for_writes();
        }
        let named = args.into_iter().map(|arg| arg.map(named_argument)).collect();
        Ok(ErasedHandler {
            start,
            params,
            named,
            listed_schema,
            checker,
            is_unchecked,
            needs: setup.needs,
        })
    }
}

fn named_argument(mut arg: Arg) -> NamedArgument {
    NamedArgument { fallback: arg.keywords.remove("default").unwrap_or_default(), name: arg.name }
}

/// A macro cannot tell arguments from extractors and names them all; a person names the arguments.
fn assign_names(params: &[ParamKind], args: Vec<Arg>) -> Result<Vec<Option<Arg>>> {
    let is_named = |param: &ParamKind| matches!(param, ParamKind::Named(_));
    if args.len() == params.len() {
        return Ok(params
            .iter()
            .zip(args)
            .map(|(param, arg)| is_named(param).then_some(arg))
            .collect());
    }
    let (needed, given) = (params.iter().filter(|param| is_named(param)).count(), args.len());
    if given != needed {
        return Err(Error::new(format!(
            "its function takes {needed} arguments but {given} are named; name each with .args([..])"
        )));
    }
    let mut args = args.into_iter();
    Ok(params.iter().map(|param| if is_named(param) { args.next() } else { None }).collect())
}

fn derive_schema(params: &[ParamKind], args: &[Option<Arg>]) -> Result<Value> {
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
fn require_plain_object(mut schema: Value) -> Result<Value> {
    let is_union = schema.get("oneOf").or(schema.get("anyOf")).is_some();
    if schema["type"] != "object" || is_union {
        return Err(Error::new(
            "its arguments must be one object with \"type\": \"object\"; put an enum or a union in a named field",
        ));
    }
    if schema.get("properties").is_none() {
        schema["properties"] = json!({});
    }
    Ok(schema)
}

impl ErasedHandler {
    /// The schema as clients see it.
    pub(crate) fn schema(&self) -> &Value {
        &self.listed_schema
    }

    /// Checks and decodes the arguments, with one repair if they need it, and shows `inspect` the
    /// arguments that were decoded. The handler runs when the work is polled.
    pub(crate) fn start<T>(
        &self,
        sent: Node<'_>,
        context: Option<&Context>,
        inspect: impl FnOnce(Node<'_>) -> T,
    ) -> Result<(HandlerFuture, T)> {
        let decode = |arguments: Node<'_>| {
            let input = Input { arguments, named: &self.named, context };
            arguments.is_object().then(|| (self.start)(&input))?
        };
        if (self.is_unchecked || self.checker.accepts(sent))
            && let Some(work) = decode(sent)
        {
            return Ok((work, inspect(sent)));
        }
        let started = self.checker.read_repaired(&self.checker.repair(sent), |repaired| {
            let work = decode(repaired).ok_or_else(|| self.describe_faults(repaired))?;
            Ok((work, inspect(repaired)))
        });
        started.map_err(Error::arguments)
    }

    /// Decoded arguments as JSON, with the defaults that the handler gets for what was left out.
    pub(crate) fn with_defaults(&self, arguments: Node<'_>) -> String {
        self.checker.with_defaults(arguments)
    }

    /// Why the arguments do not fit the Rust types.
    fn describe_faults(&self, arguments: Node<'_>) -> String {
        if !arguments.is_object() {
            return "they must be an object".into();
        }
        let mut lines = Vec::new();
        for parameter in self.params.iter().zip(&self.named) {
            let (path, problem) = match parameter {
                (ParamKind::Named(rust_type), Some(named)) => match named
                    .read(arguments, rust_type.find_fault)
                {
                    Some(_) if arguments.get(&named.name).is_none() => {
                        (named.name.clone(), "it is required".into())
                    }
                    Some(fault) => {
                        (format!("{}.{}", named.name, fault.path).replace(".[", "["), fault.problem)
                    }
                    None => continue,
                },
                (ParamKind::Whole(rust_type), _) => match (rust_type.find_fault)(arguments) {
                    Some(fault) => (fault.path, fault.problem),
                    None => continue,
                },
                _ => continue,
            };
            lines.push(format!("`{:.100}`: {problem}", path.trim_end_matches('.')));
        }
        lines.join("; ")
    }
}
