//! Tools, prompts, resources and raw methods: arguments and extractors in, results out.
//!
//! An author builds an [`Item`] from a plain function. At start-up it is checked and compiled into
//! an `Entry`, which holds its listed definition and an `ErasedHandler`: the function with its types erased.

mod arg;
mod context;
mod entry;
mod erased;
mod extract;
mod forwarded;
mod function;
mod input_schema;
mod item;
mod output;
mod param;
mod prompt;
mod record;
#[cfg(feature = "questions")]
mod relay;
mod resource;
pub mod rules;
#[cfg_attr(not(feature = "validation"), path = "no_template.rs")]
mod template;
mod tool;

pub use arg::Arg;
pub use context::Context;
pub(crate) use context::{CallState, ClientProfile, RelayedParts};
pub(crate) use entry::Entry;
pub(crate) use erased::ErasedHandler;
pub use extract::{AsyncFromContext, Extension, ExtraMeta, FromContext, RequestMeta, Setup, State};
pub use forwarded::Forwarded;
#[cfg(feature = "upstream")]
pub(crate) use forwarded::missing_credential;
pub(crate) use function::HandlerFuture;
pub use function::{Handler, HandlerOutput};
pub use item::{IntoItem, Item, Method};
pub(crate) use item::{ItemSpec, TaskSupport};
pub use output::{IntoResult, Json};
pub use param::{Args, Param, Partial};
pub use prompt::Prompt;
pub(crate) use prompt::compile_prompt;
pub use record::{CallRecord, Decision};
#[cfg(feature = "questions")]
pub(crate) use relay::compile_relayed;
#[cfg(feature = "questions")]
pub use relay::{Relay, RelayRequest};
pub use resource::Resource;
pub(crate) use resource::compile_resource;
pub use tool::Tool;
pub(crate) use tool::compile_tool;
