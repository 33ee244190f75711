//! The three kinds of handler parameter: a named argument, all the arguments, or an extractor.
//!
//! The marker in `Param<Marker>` lets the compiler choose among them, so parameters may come in
//! any order and need no attribute.

use super::context::Context;
use super::extract::{AsyncFromContext, FromContext, Setup};
use crate::error::Result;
use crate::schema::{AddValidator, Checker};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use sluicegate_wire::json::{Node, Tape};
use std::any::TypeId;
use std::collections::BTreeMap;
use std::future::ready;

/// A type that a handler can take. It is implemented for you.
///
/// Arguments are decoded while the request is at hand. Extractors run later, inside the middleware.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a handler's parameter",
    note = "an argument must be an owned type that derives `Deserialize` and `JsonSchema`",
    note = "anything else must be an extractor, such as `State<T>`, `Context` or `Upstream`"
)]
pub trait Param<Marker>: Sized + Send + 'static {
    #[doc(hidden)]
    type Decoded: Send + 'static;

    #[doc(hidden)]
    fn kind() -> ParamKind;

    /// `None` if the arguments do not fit. [`ArgumentType::find_fault`] then works out why.
    #[doc(hidden)]
    fn decode(input: &Input<'_>, position: usize) -> Option<Self::Decoded>;

    #[doc(hidden)]
    fn finish(decoded: Self::Decoded) -> impl Future<Output = Result<Self>> + Send;
}

#[doc(hidden)]
pub enum ParamKind {
    Named(ArgumentType),
    Whole(ArgumentType),
    Extractor(fn(&mut Setup<'_>) -> Result),
}

/// What is known of an argument's Rust type, once that is erased.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct ArgumentType {
    pub(super) schema: fn(&mut SchemaGenerator) -> Schema,
    /// Why a value does not decode; `None` if it does.
    pub(super) find_fault: fn(Node<'_>) -> Option<DecodeFault>,
    /// `None` if decoding enforces the whole schema.
    pub(super) validator: Option<AddValidator>,
}

pub(super) struct DecodeFault {
    /// Where it is inside the value, or `.` for the value itself.
    pub(super) path: String,
    pub(super) problem: String,
}

impl ArgumentType {
    fn of<T: DeserializeOwned + JsonSchema + 'static>() -> Self {
        let validator = (!is_plain::<T>()).then_some(Checker::with_validator as AddValidator);
        Self { validator, ..Self::unvalidated::<T>() }
    }

    fn unvalidated<T: DeserializeOwned + JsonSchema>() -> Self {
        Self {
            schema: SchemaGenerator::subschema_for::<T>,
            find_fault: |value| {
                let error = serde_path_to_error::deserialize::<_, T>(value).err()?;
                Some(DecodeFault {
                    path: error.path().to_string(),
                    problem: error.into_inner().to_string(),
                })
            },
            validator: None,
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
    is_made_of!(
        String,
        bool,
        i8,
        i16,
        i32,
        i64,
        u8,
        u16,
        u32,
        u64,
        usize,
        f32,
        f64,
        Value,
        Box<RawValue>
    )
}

/// A named argument, as a call needs it.
pub(super) struct NamedArgument {
    pub(super) name: String,
    /// What it is when it is left out: its default, or else null.
    pub(super) fallback: Value,
}

impl NamedArgument {
    /// Lends its value to `read`. A null that was sent stays null.
    pub(super) fn read<T>(&self, arguments: Node<'_>, read: impl FnOnce(Node<'_>) -> T) -> T {
        match arguments.get(&self.name) {
            Some(sent) => read(sent),
            None => read(Tape::new().hold(&self.fallback)),
        }
    }
}

#[doc(hidden)]
pub struct Input<'a> {
    pub(super) arguments: Node<'a>,
    /// By position; `None` for a parameter that is not a named argument.
    pub(super) named: &'a [Option<NamedArgument>],
    /// Is there whenever the handler takes an extractor.
    pub(super) context: Option<&'a Context>,
}

#[doc(hidden)]
pub enum Named {}
#[doc(hidden)]
pub enum Whole {}
#[doc(hidden)]
pub enum Extracted {}
#[doc(hidden)]
pub enum ExtractedLater {}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Param<Named> for T {
    type Decoded = Self;

    fn kind() -> ParamKind {
        ParamKind::Named(ArgumentType::of::<T>())
    }

    fn decode(input: &Input<'_>, position: usize) -> Option<Self> {
        input.named[position].as_ref()?.read(input.arguments, |value| T::deserialize(value).ok())
    }

    fn finish(decoded: Self) -> impl Future<Output = Result<Self>> + Send {
        ready(Ok(decoded))
    }
}

#[diagnostic::do_not_recommend]
impl<T: FromContext> Param<Extracted> for T {
    type Decoded = Context;

    fn kind() -> ParamKind {
        ParamKind::Extractor(T::prepare)
    }

    fn decode(input: &Input<'_>, _: usize) -> Option<Context> {
        input.context.cloned()
    }

    fn finish(context: Context) -> impl Future<Output = Result<Self>> + Send {
        ready(T::from_context(&context))
    }
}

#[diagnostic::do_not_recommend]
impl<T: AsyncFromContext> Param<ExtractedLater> for T {
    type Decoded = Context;

    fn kind() -> ParamKind {
        ParamKind::Extractor(T::prepare)
    }

    fn decode(input: &Input<'_>, _: usize) -> Option<Context> {
        input.context.cloned()
    }

    async fn finish(context: Context) -> Result<Self> {
        T::from_context(&context).await
    }
}

/// All the arguments as one value: a struct, or beside a schema made at run time, `serde_json::Value`
/// or `Box<RawValue>`. The last keeps every digit of every number.
#[derive(Clone, Debug)]
pub struct Args<T>(pub T);

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Param<Whole> for Args<T> {
    type Decoded = T;

    fn kind() -> ParamKind {
        ParamKind::Whole(ArgumentType::of::<T>())
    }

    fn decode(input: &Input<'_>, _: usize) -> Option<T> {
        T::deserialize(input.arguments).ok()
    }

    fn finish(decoded: T) -> impl Future<Output = Result<Self>> + Send {
        ready(Ok(Self(decoded)))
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
    type Decoded = Self;

    fn kind() -> ParamKind {
        ParamKind::Whole(ArgumentType::unvalidated::<PartialFields>())
    }

    fn decode(input: &Input<'_>, _: usize) -> Option<Self> {
        let PartialFields { value, arguments } = input.arguments.decode().ok()?;
        Some(Self { value, arguments })
    }

    fn finish(decoded: Self) -> impl Future<Output = Result<Self>> + Send {
        ready(Ok(decoded))
    }
}
