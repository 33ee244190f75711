//! A condition in the Common Expression Language, on the caller and the arguments.

use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelNull, CelString, CelUInt,
};
use cel::common::value::Val;
use cel::{Env, ExecutionError, Program, RuntimeOptions};
use serde_json::{Map, Value};
use sluicegate::{Error, Identity, Result};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

/// Bounds what a caller's long list can cost in a condition that loops over it.
const MAX_ITERATIONS: u64 = 100_000;
const VARIABLES: [&str; 2] = ["caller", "arguments"];
const TYPES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

type CallerField = (&'static str, fn(&Identity) -> Value);
const CALLER_FIELDS: [CallerField; 7] = [
    ("subject", |caller| caller.subject().into()),
    ("issuer", |caller| caller.issuer().into()),
    ("roles", |caller| caller.roles().into()),
    ("groups", |caller| caller.groups().into()),
    ("scopes", |caller| caller.scopes().into()),
    ("permissions", |caller| caller.permissions().into()),
    ("claims", |caller| caller.json().clone()),
];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).expect("it is added once");
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

pub(crate) struct Condition {
    /// Where it is written, as in `when of rule 2`.
    label: String,
    /// The reason that the audit log gets when it is met.
    pub(crate) met: String,
    pub(crate) reads_arguments: bool,
    program: Program,
    /// Only the fields that the text names are converted for each call.
    caller_fields: Vec<CallerField>,
}

impl Condition {
    pub(crate) fn new(label: String, text: &str) -> Result<Self> {
        let invalid = |why: String| Error::new(format!("{label} is not a valid condition: {why}"));
        let program = ENV.compile(text).map_err(|error| invalid(error.to_string()))?;
        let references = program.references();
        let is_known = |name: &&str| VARIABLES.contains(name) || TYPES.contains(name);
        if let Some(name) = references.variables().into_iter().find(|name| !is_known(name)) {
            return Err(invalid(format!(
                "it names {name}, and there are only caller and arguments"
            )));
        }
        let is_missing =
            |name: &&str| name.starts_with(char::is_alphabetic) && ENV.function(name).is_none();
        if let Some(name) = references.functions().into_iter().find(is_missing) {
            return Err(invalid(format!("there is no function {name}")));
        }
        let reads_arguments = references.has_variable("arguments");
        let caller_fields = CALLER_FIELDS.into_iter().filter(|(name, _)| text.contains(name));
        Ok(Self {
            met: format!("{label} is met"),
            label,
            reads_arguments,
            caller_fields: caller_fields.collect(),
            program,
        })
    }

    /// The error is the reason for the audit log, so it quotes no value.
    pub(crate) fn check(&self, caller: Option<&Identity>, arguments: &Value) -> Result<(), String> {
        let mut context = cel::Context::with_env(ENV.clone());
        if let Some(caller) = caller {
            let fields = self.caller_fields.iter().map(|(name, get)| ((*name).into(), get(caller)));
            context.add_variable_as_val("caller", to_cel(&Map::from_iter(fields).into()));
        }
        context.add_variable_as_val("arguments", to_cel(arguments));
        let problem = match self.program.execute(&context) {
            Ok(cel::Value::Bool(true)) => return Ok(()),
            Ok(cel::Value::Bool(false)) => return Err(format!("{} is not met", self.label)),
            Ok(_) => "it gives neither true nor false".into(),
            Err(ExecutionError::UndeclaredReference(name)) if *name == "caller" => {
                "the caller has not signed in".into()
            }
            Err(ExecutionError::NoSuchKey(_)) => "it reads a field that is not there".into(),
            Err(
                error @ (ExecutionError::NoSuchOverload(_)
                | ExecutionError::IterationBudgetExceeded { .. }),
            ) => error.to_string(),
            Err(_) => "a value does not fit what is done with it".to_owned(),
        };
        Err(format!("{} cannot be evaluated: {problem}", self.label))
    }
}

/// A whole number is an `int` wherever it fits one, as a literal is.
fn to_cel(value: &Value) -> Box<dyn Val> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(integer), _) => Box::new(CelInt::from(integer)),
            (None, Some(integer)) => Box::new(CelUInt::from(integer)),
            (None, None) => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => Box::new(CelString::from(text.clone())),
        Value::Array(items) => Box::new(CelList::from(Vec::from_iter(items.iter().map(to_cel)))),
        Value::Object(members) => {
            let members =
                members.iter().map(|(name, member)| (name.clone().into(), to_cel(member)));
            Box::new(CelMap::from(HashMap::from_iter(members)))
        }
    }
}
