//! Makes a handler of any sync or async function whose parameters and result fit.

use super::endpoint::Work;
use super::output::IntoResult;
use super::param::{Fault, Input, Param, Source};
use crate::error::Result;
use crate::wire::Output;
use serde_json::Value;

/// A function that can serve an item whose result is `R`. It is implemented for you.
#[diagnostic::on_unimplemented(
    message = "this function cannot be a handler",
    note = "each parameter must be an owned type that derives `Deserialize` and `JsonSchema`, or an extractor",
    note = "it may take up to 12, and must return a `String`, `Json<T>` or `{R}`, or a `Result` of one",
    note = "a closure must be `Clone`, and an async function's future must be `Send`"
)]
pub trait Handler<R, Marker>: Send + Sync + 'static {
    #[doc(hidden)]
    fn sources() -> Vec<Source>;

    #[doc(hidden)]
    fn output_schema() -> Option<Value>;

    /// Decodes the parameters. The function itself runs when the work is first polled.
    #[doc(hidden)]
    fn start(&self, input: &Input<'_>) -> Result<Work, Fault>;
}

/// What a function returns: its result, or a future of it.
#[doc(hidden)]
pub trait Returned<R, Marker>: Send + 'static {
    type Value: IntoResult<R>;

    fn settle(self) -> impl Future<Output = Self::Value> + Send;
}

#[doc(hidden)]
pub enum Now {}
#[doc(hidden)]
pub enum Later {}

impl<R, T: IntoResult<R> + Send + 'static> Returned<R, Now> for T {
    type Value = T;

    fn settle(self) -> impl Future<Output = T> + Send {
        std::future::ready(self)
    }
}

impl<R, F: Future<Output: IntoResult<R>> + Send + 'static> Returned<R, Later> for F {
    type Value = F::Output;

    fn settle(self) -> impl Future<Output = F::Output> + Send {
        self
    }
}

macro_rules! handler {
    ($(($position:tt $value:ident $Param:ident $Marker:ident))*) => {
        #[diagnostic::do_not_recommend]
        impl<F, R, T, When, $($Param, $Marker),*> Handler<R, (When, $($Param, $Marker),*)> for F
        where
            F: FnOnce($($Param),*) -> T + Clone + Send + Sync + 'static,
            R: Into<Output>,
            T: Returned<R, When>,
            $($Param: Param<$Marker>,)*
        {
            fn sources() -> Vec<Source> {
                vec![$($Param::source()),*]
            }

            fn output_schema() -> Option<Value> {
                T::Value::output_schema()
            }

            fn start(&self, _input: &Input<'_>) -> Result<Work, Fault> {
                $(let $value = $Param::supply(_input, $position)?;)*
                let function = self.clone();
                Ok(Box::pin(async move { function($($value),*).settle().await.into_result().map(Into::into) }))
            }
        }
    };
}

/// Implements the traits for the parameters in brackets, and then moves one more in.
macro_rules! handlers {
    ([$($done:tt)*]) => {
        handler!($($done)*);
    };
    ([$($done:tt)*] $next:tt $($rest:tt)*) => {
        handler!($($done)*);
        handlers!([$($done)* $next] $($rest)*);
    };
}

handlers!([]
    (0 v0 P0 M0) (1 v1 P1 M1) (2 v2 P2 M2) (3 v3 P3 M3) (4 v4 P4 M4) (5 v5 P5 M5)
    (6 v6 P6 M6) (7 v7 P7 M7) (8 v8 P8 M8) (9 v9 P9 M9) (10 v10 P10 M10) (11 v11 P11 M11)
);
