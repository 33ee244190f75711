//! A handler with its types erased, and the schema that guards it.

use super::arg::Arg;
use super::function::Handler;
use super::param::{Fault, Input, Shape, Source};
use crate::call::{Context, Needs, Setup};
use crate::error::{Error, Result};
use crate::schema::{Audience, Checker, Compile, Generator, give_types_to_wildcards};
use crate::wire::{Node, Output, Tape};
use futures_util::future::BoxFuture;
use http::Extensions;
use serde_json::{Map, Value, json};

pub(crate) type Work = BoxFuture<'static, Result<Output>>;

type Start = Box<dyn Fn(&Input<'_>) -> Result<Work, Fault> + Send + Sync>;

/// A handler as its author gave it.
pub(super) struct Function {
    start: Start,
    sources: Vec<Source>,
    pub(super) args: Vec<Arg>,
    pub(super) schema: Option<(Value, Compile)>,
}

pub(crate) struct Endpoint {
    start: Start,
    sources: Vec<Source>,
    args: Vec<Option<Arg>>,
    checker: Checker,
    pub(crate) needs: Needs,
}

impl Function {
    pub(super) fn new<R, M, H: Handler<R, M>>(handler: H) -> Self {
        Self {
            start: Box::new(move |input| handler.start(input)),
            sources: H::sources(),
            args: Vec::new(),
            schema: None,
        }
    }

    pub(super) fn compile(self, shared: &Extensions) -> Result<Endpoint> {
        let Self { start, sources, args, schema } = self;
        let mut setup = Setup { shared, needs: Needs::default() };
        for source in &sources {
            if let Source::Extracted(prepare) = source {
                setup.needs.context = true;
                prepare(&mut setup)?;
            }
        }
        let mut args = assign_names(&sources, args)?;
        let (mut schema, compile) = match schema {
            Some((mut given, compile)) => {
                give_types_to_wildcards(&mut given);
                (given, compile)
            }
            None => (derive_schema(&sources, &args)?, strictest_check(&sources, &args)),
        };
        args.iter_mut().flatten().for_each(Arg::keep_only_default);
        require_plain_object(&mut schema)?;
        Ok(Endpoint { start, sources, args, checker: compile(schema)?, needs: setup.needs })
    }
}

/// A macro cannot tell arguments from extractors and names them all; a person names the arguments.
fn assign_names(sources: &[Source], args: Vec<Arg>) -> Result<Vec<Option<Arg>>> {
    let is_named = |source: &Source| matches!(source, Source::Named(_));
    let named = sources.iter().filter(|source| is_named(source)).count();
    if args.len() == sources.len() {
        return Ok(sources
            .iter()
            .zip(args)
            .map(|(source, arg)| is_named(source).then_some(arg))
            .collect());
    }
    if args.len() != named {
        let given = args.len();
        return Err(Error::new(format!(
            "its function takes {named} arguments but {given} are named; name each with .args([..])"
        )));
    }
    let mut args = args.into_iter();
    Ok(sources.iter().map(|source| if is_named(source) { args.next() } else { None }).collect())
}

fn derive_schema(sources: &[Source], args: &[Option<Arg>]) -> Result<Value> {
    let mut generator = Generator::new(Audience::Input);
    let (mut properties, mut required, mut whole) = (Map::new(), Vec::new(), Vec::new());
    for (source, arg) in sources.iter().zip(args) {
        match (source, arg) {
            (Source::Named(_), Some(arg)) if arg.name.is_empty() => {
                return Err(Error::new(
                    "an argument has no name; give its parameter a plain one, or take Args<T>",
                ));
            }
            (Source::Named(shape), Some(arg)) => {
                let mut property = (shape.schema)(&mut generator.inner);
                property.ensure_object().extend(arg.keywords.clone());
                if properties.insert(arg.name.clone(), property.to_value()).is_some() {
                    return Err(Error::new(format!(
                        "two of its arguments are named `{}`",
                        arg.name
                    )));
                }
                required.extend(is_required(shape, arg)?.then_some(&*arg.name));
            }
            (Source::Whole(shape), _) => {
                whole.push((shape.schema)(&mut generator.inner).to_value())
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
        (None, _) => {
            let required = (!required.is_empty()).then(|| ("required", required.into()));
            let members = [("type", "object".into()), ("properties", Value::Object(properties))];
            members.into_iter().chain(required).collect()
        }
    };
    Ok(generator.finish(root))
}

fn strictest_check(sources: &[Source], args: &[Option<Arg>]) -> Compile {
    let of_types = sources.iter().filter_map(|source| match source {
        Source::Named(shape) | Source::Whole(shape) => shape.check,
        Source::Extracted(_) => None,
    });
    let of_keywords = args.iter().flatten().filter_map(|arg| arg.check);
    of_types.chain(of_keywords).next().unwrap_or(Checker::left_to_types)
}

fn is_required(shape: &Shape, arg: &Arg) -> Result<bool> {
    let Some(default) = arg.keywords.get("default") else {
        return Ok((shape.objection)(Node::NULL).is_some());
    };
    match (shape.objection)(Tape::new().hold(default)) {
        Some((_, why)) => {
            Err(Error::new(format!("the default of `{}` does not fit its type: {why}", arg.name)))
        }
        None => Ok(false),
    }
}

/// Model APIs refuse a whole request over one tool whose root is anything else.
fn require_plain_object(schema: &mut Value) -> Result {
    let root = schema.as_object_mut().filter(|root| {
        root.get("type").is_some_and(|kind| kind == "object")
            && !root.contains_key("oneOf")
            && !root.contains_key("anyOf")
    });
    let root = root.ok_or_else(|| {
        Error::new("its arguments must be one object with \"type\": \"object\"; put an enum or a union in a named field")
    })?;
    root.entry("properties").or_insert(json!({}));
    Ok(())
}

impl Endpoint {
    pub(crate) fn schema(&self) -> &Value {
        self.checker.schema()
    }

    /// Checks and decodes the arguments, and returns them too if they had to be repaired. The
    /// handler runs when the work is polled.
    pub(crate) fn start(
        &self,
        arguments: Node<'_>,
        context: Option<&Context>,
    ) -> (Result<Work>, Option<Value>) {
        let attempt = |arguments: Node<'_>| {
            let input =
                arguments.is_object().then_some(Input { arguments, args: &self.args, context })?;
            match (self.start)(&input) {
                Ok(work) => Some(Ok(work)),
                Err(Fault::Extractor(error)) => Some(Err(error)),
                Err(Fault::Arguments) => None,
            }
        };
        if let Some(started) = self.checker.accepts(arguments).then(|| attempt(arguments)).flatten()
        {
            return (started, None);
        }
        let repaired = match self.checker.repaired(arguments.to_value()) {
            Ok(repaired) => repaired,
            Err(why) => return (Err(Error::arguments(why)), None),
        };
        let mut tape = Tape::new();
        let arguments = tape.hold(&repaired);
        let started =
            attempt(arguments).unwrap_or_else(|| Err(Error::arguments(self.objection(arguments))));
        (started, Some(repaired))
    }

    /// The arguments as the handler would get them, or as they are if it would not run.
    pub(crate) fn arguments_as_served(&self, arguments: Node<'_>) -> Value {
        let fits = self.checker.accepts(arguments) && self.objection(arguments).is_empty();
        let repaired = (!fits).then(|| self.checker.repaired(arguments.to_value()).ok());
        repaired.flatten().unwrap_or_else(|| arguments.to_value())
    }

    /// Why the arguments do not fit the Rust types.
    fn objection(&self, arguments: Node<'_>) -> String {
        if !arguments.is_object() {
            return "they must be an object".into();
        }
        let objections =
            self.sources.iter().zip(&self.args).filter_map(|parameter| match parameter {
                (Source::Named(shape), Some(arg)) => {
                    let (path, why) = arg.with_value(arguments, shape.objection)?;
                    Some(match arguments.get(&arg.name) {
                        Some(_) => (format!("{}.{path}", arg.name).replace(".[", "["), why),
                        None => (arg.name.clone(), "it is required".into()),
                    })
                }
                (Source::Whole(shape), _) => (shape.objection)(arguments),
                _ => None,
            });
        let lines =
            objections.map(|(path, why)| format!("`{:.100}`: {why}", path.trim_end_matches('.')));
        lines.collect::<Vec<_>>().join("; ")
    }
}
