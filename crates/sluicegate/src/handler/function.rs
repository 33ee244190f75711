//! Makes a handler of any sync or async function whose parameters and result fit.

use super::output::IntoResult;
use super::param::{Input, Param, ParamKind};
use crate::error::{Error, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use sluicegate_wire::Output;

/// A handler that has its arguments, and runs when it is polled.
pub(crate) type HandlerFuture = BoxFuture<'static, Result<Output>>;

/// A function that can serve an item whose result is `R`. It is implemented for you.
#[diagnostic::on_unimplemented(
    message = "this function cannot be a handler",
    note = "each parameter must be an owned type that derives `Deserialize` and `JsonSchema`, or an extractor",
    note = "it may take up to 12, and must return a `String`, `Json<T>` or `{R}`, or a `Result` of one",
    note = "a closure must be `Clone`, and an async function's future must be `Send`"
)]
pub trait Handler<R, Marker>: Send + Sync + 'static {
    #[doc(hidden)]
    fn params() -> Vec<ParamKind>;

    #[doc(hidden)]
    fn output_schema() -> Option<Value>;

    /// Decodes the arguments; `None` if they do not fit.
    #[doc(hidden)]
    fn start(&self, input: &Input<'_>) -> Option<HandlerFuture>;
}

/// What a handler of an item whose result is `R` may return: an [`IntoResult`], or a `Result` of one
/// whose error is `anyhow::Error` or a boxed error. It is implemented for you.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    note = "to return a struct as structured output, derive `Serialize` and `JsonSchema`, and wrap it in `Json`",
    note = "otherwise return a `String` or `{R}`, or a `Result` of one of these"
)]
pub trait HandlerOutput<R, Marker>: Send + 'static {
    #[doc(hidden)]
    type Success: IntoResult<R>;

    #[doc(hidden)]
    fn into_success(self) -> Result<Self::Success>;
}

#[doc(hidden)]
pub enum Direct {}
#[doc(hidden)]
pub enum Erased {}

#[diagnostic::do_not_recommend]
impl<R, T: IntoResult<R> + Send + 'static> HandlerOutput<R, Direct> for T {
    type Success = T;

    fn into_success(self) -> Result<T> {
        Ok(self)
    }
}

type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[diagnostic::do_not_recommend]
impl<R, T: IntoResult<R> + Send + 'static> HandlerOutput<R, Erased> for Result<T, BoxError> {
    type Success = T;

    fn into_success(self) -> Result<T> {
        self.map_err(Error::from_cause)
    }
}

#[cfg(feature = "anyhow")]
#[diagnostic::do_not_recommend]
impl<R, T: IntoResult<R> + Send + 'static> HandlerOutput<R, Erased> for anyhow::Result<T> {
    type Success = T;

    fn into_success(self) -> Result<T> {
        // The usual conversion would hide the outermost error's type.
        self.map_err(|error| {
            Error::from_cause(error.reallocate_into_boxed_dyn_error_without_backtrace())
        })
    }
}

/// What a function returns: its output, or a future of it.
#[doc(hidden)]
pub trait Returned<R, Marker>: Send + 'static {
    type Success: IntoResult<R>;

    fn resolve(self) -> impl Future<Output = Result<Self::Success>> + Send;
}

#[doc(hidden)]
pub enum Now {}
#[doc(hidden)]
pub enum Later {}

impl<R, M, T: HandlerOutput<R, M>> Returned<R, (Now, M)> for T {
    type Success = T::Success;

    async fn resolve(self) -> Result<T::Success> {
        self.into_success()
    }
}

impl<R, M, F: Future<Output: HandlerOutput<R, M>> + Send + 'static> Returned<R, (Later, M)> for F {
    type Success = <F::Output as HandlerOutput<R, M>>::Success;

    // An async function would hold the handler's future twice.
    fn resolve(self) -> impl Future<Output = Result<Self::Success>> + Send {
        self.map(HandlerOutput::into_success)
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
            fn params() -> Vec<ParamKind> {
                vec![$($Param::kind()),*]
            }

            fn output_schema() -> Option<Value> {
                T::Success::output_schema()
            }

            fn start(&self, _input: &Input<'_>) -> Option<HandlerFuture> {
                $(let $value = $Param::decode(_input, $position)?;)*
                let function = self.clone();
                Some(Box::pin(async move {
                    $(let $value = $Param::finish($value).await?;)*
                    function($($value),*).resolve().await?.into_result().map(Into::into)
                }))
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
