//! A handler with its types erased, and the schema that guards it.

use super::arg::Arg;
use super::context::Context;
use super::extract::{Needs, Setup};
use super::function::{Handler, HandlerFuture};
use super::input_schema::{InputSchema, derive_schema};
use super::param::{Input, NamedArgument, ParamKind};
use crate::error::{Error, Result};
use crate::schema::SchemaDocument;
use http::Extensions;
use sluicegate_wire::json::Node;

type Start = Box<dyn Fn(&Input<'_>) -> Option<HandlerFuture> + Send + Sync>;

/// A handler as its author gave it.
pub(super) struct Function {
    start: Start,
    params: Vec<ParamKind>,
    pub(super) args: Vec<Arg>,
    /// A schema to use instead of the derived one.
    pub(super) schema: Option<InputSchema>,
}

/// A handler that is ready to be called.
pub(crate) struct ErasedHandler {
    start: Start,
    params: Vec<ParamKind>,
    named: Vec<Option<NamedArgument>>,
    pub(super) input: InputSchema,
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
            Some(given) => given.listed().parse(),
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
        let mut input = schema.map_or_else(|| InputSchema::derived(&params, &args), Ok)?;
        if let Some(mistake) = input.mistake {
            return Err(mistake);
        }
        if may_write {
            input.checker = input.checker.for_writes();
        }
        let named = args.into_iter().map(|arg| arg.map(named_argument)).collect();
        Ok(ErasedHandler { start, params, named, input, is_unchecked, needs: setup.needs })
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

impl ErasedHandler {
    /// The schema as clients see it.
    pub(crate) fn schema(&self) -> &SchemaDocument {
        self.input.listed()
    }

    /// Checks and decodes the arguments, with one repair if they need it, and shows `inspect` the
    /// arguments that were decoded. The handler runs when the work is polled.
    pub(crate) fn start<T>(
        &self,
        sent: Node<'_>,
        context: Option<&Context>,
        inspect: impl FnOnce(Node<'_>) -> T,
    ) -> Result<(HandlerFuture, T)> {
        let checker = &self.input.checker;
        let decode = |arguments: Node<'_>| {
            let input = Input { arguments, named: &self.named, context };
            arguments.is_object().then(|| (self.start)(&input))?
        };
        if (self.is_unchecked || checker.accepts(sent))
            && let Some(work) = decode(sent)
        {
            return Ok((work, inspect(sent)));
        }
        let started = checker.read_repaired(&checker.repair(sent), |repaired| {
            let work = decode(repaired).ok_or_else(|| self.describe_faults(repaired))?;
            Ok((work, inspect(repaired)))
        });
        started.map_err(Error::arguments)
    }

    /// Decoded arguments as JSON, with the defaults that the handler gets for what was left out.
    pub(crate) fn with_defaults(&self, arguments: Node<'_>) -> String {
        self.input.checker.with_defaults(arguments)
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
