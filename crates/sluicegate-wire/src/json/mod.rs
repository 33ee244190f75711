//! JSON that is read once, and whose numbers keep their digits.

mod ambiguity;
mod decimal;
mod decode;
mod finite;
mod spans;
mod tape;
mod write;

pub use ambiguity::ambiguous_name;
pub use decimal::Decimal;
pub use decode::{DecodeError, from_slice};
pub use finite::to_raw;
pub(crate) use spans::children;
pub use spans::has_more_values_than;
pub use tape::{Items, Members, Node, Tape, View};
pub use write::{ObjectWriter, flatten_lines, to_vec, write, write_array, write_text, write_value};
