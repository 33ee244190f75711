//! Tools, prompts, resources and raw methods: arguments and extractors in, results out.
//!
//! An author builds an [`Item`] from a plain function. At start-up it is checked and compiled into
//! an `Entry`, which holds its listed definition and an endpoint with the types erased.

mod arg;
mod endpoint;
mod entry;
mod function;
mod item;
mod mirrored;
mod output;
mod param;
mod prompt;
mod resource;
#[cfg_attr(not(feature = "validation"), path = "no_template.rs")]
mod template;
mod tool;

pub use arg::Arg;
pub(crate) use endpoint::{Endpoint, Work};
pub(crate) use entry::{Entry, TaskSupport};
pub use function::Handler;
pub(crate) use item::Draft;
pub use item::{IntoItem, Item, Method};
pub use output::{IntoResult, Json};
pub use param::{Args, Param, Partial};
pub use prompt::Prompt;
pub use resource::Resource;
pub use tool::Tool;
