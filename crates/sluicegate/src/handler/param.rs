//! The three kinds of handler parameter: a named argument, all the arguments, or an extractor.
//!
//! The marker in `Param<Marker>` lets the compiler choose among them, so parameters may come in
//! any order and need no attribute.

use super::arg::Arg;
use crate::call::{Context, FromContext, Setup};
use crate::error::{Error, Result};
use crate::schema::{Checker, Compile};
use crate::wire::Node;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::any::TypeId;
use std::collections::BTreeMap;

/// A type that a handler can take. It is implemented for you.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a handler's parameter",
    note = "an argument must be an owned type that derives `Deserialize` and `JsonSchema`",
    note = "anything else must be an extractor, such as `State<T>`, `Context` or `Upstream`"
)]
pub trait Param<Marker>: Sized + Send + 'static {
    #[doc(hidden)]
    fn source() -> Source;

    #[doc(hidden)]
    fn supply(input: &Input<'_>, position: usize) -> Result<Self, Fault>;
}

#[doc(hidden)]
pub enum Source {
    Named(Shape),
    Whole(Shape),
    Extracted(fn(&mut Setup<'_>) -> Result),
}

#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Shape {
    pub(super) schema: fn(&mut SchemaGenerator) -> Schema,
    /// Why a value does not decode, with the path to the fault; `None` if it does.
    pub(super) objection: fn(Node<'_>) -> Option<(String, String)>,
    /// None if decoding enforces the whole schema.
    pub(super) check: Option<Compile>,
}

impl Shape {
    fn of<T: DeserializeOwned + JsonSchema + 'static>() -> Self {
        Self { check: (!is_plain::<T>()).then_some(Checker::new), ..Self::unchecked::<T>() }
    }

    fn unchecked<T: DeserializeOwned + JsonSchema>() -> Self {
        Self {
            schema: SchemaGenerator::subschema_for::<T>,
            objection: |value| {
                let error = serde_path_to_error::deserialize::<_, T>(value).err()?;
                Some((error.path().to_string(), error.into_inner().to_string()))
            },
            check: None,
        }
    }
}

/// An author's own type is never plain: its schema may promise what its decoding does not check.
/// This folds to a constant, which is what lets the linker drop the validator.
#[inline(always)]
fn is_plain<T: 'static>() -> bool {
    macro_rules! is_any {
        ($($Type:ty),*) => { $(TypeId::of::<T>() == TypeId::of::<$Type>())||* };
    }
    macro_rules! is_made_of {
        ($($Type:ty),*) => { is_any!($($Type, Option<$Type>, Vec<$Type>, Option<Vec<$Type>>),*) };
    }
    is_made_of!(String, bool, i8, i16, i32, i64, u8, u16, u32, u64, usize, f32, f64, Value)
}

#[doc(hidden)]
pub struct Input<'a> {
    pub(super) arguments: Node<'a>,
    /// By position; `None` for a parameter that is not a named argument.
    pub(super) args: &'a [Option<Arg>],
    pub(super) context: Option<&'a Context>,
}

#[doc(hidden)]
pub enum Fault {
    /// The arguments did not decode. The slow path works out why.
    Arguments,
    Extractor(Error),
}

#[doc(hidden)]
pub enum Named {}
#[doc(hidden)]
pub enum Whole {}
#[doc(hidden)]
pub enum Extracted {}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Param<Named> for T {
    fn source() -> Source {
        Source::Named(Shape::of::<T>())
    }

    fn supply(input: &Input<'_>, position: usize) -> Result<Self, Fault> {
        let arg = input.args[position].as_ref().expect("every argument is named at start-up");
        arg.with_value(input.arguments, |value| T::deserialize(value)).map_err(|_| Fault::Arguments)
    }
}

#[diagnostic::do_not_recommend]
impl<T: FromContext> Param<Extracted> for T {
    fn source() -> Source {
        Source::Extracted(T::prepare)
    }

    fn supply(input: &Input<'_>, _: usize) -> Result<Self, Fault> {
        let context =
            input.context.expect("dispatch makes a context for any handler with an extractor");
        T::from_context(context).map_err(Fault::Extractor)
    }
}

/// All the arguments as one value: a struct, or `serde_json::Value` beside a schema made at run time.
#[derive(Clone, Debug)]
pub struct Args<T>(pub T);

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Param<Whole> for Args<T> {
    fn source() -> Source {
        Source::Whole(Shape::of::<T>())
    }

    fn supply(input: &Input<'_>, _: usize) -> Result<Self, Fault> {
        T::deserialize(input.arguments).map(Self).map_err(|_| Fault::Arguments)
    }
}

/// What a completion handler is asked to complete.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Partial {
    /// What the user has typed so far.
    pub value: String,
    /// The other arguments that they have filled in.
    pub arguments: BTreeMap<String, String>,
}

#[derive(serde::Deserialize, JsonSchema)]
struct PartialFields {
    value: String,
    arguments: BTreeMap<String, String>,
}

#[diagnostic::do_not_recommend]
impl Param<Whole> for Partial {
    fn source() -> Source {
        Source::Whole(Shape::unchecked::<PartialFields>())
    }

    fn supply(input: &Input<'_>, position: usize) -> Result<Self, Fault> {
        let Args(PartialFields { value, arguments }) = Args::supply(input, position)?;
        Ok(Self { value, arguments })
    }
}
