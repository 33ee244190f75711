//! What a handler may return.

use crate::error::{Error, Result};
use crate::schema::{Audience, Generator};
use crate::untrusted::Untrusted;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};
use sluicegate_wire::{
    Completion, Content, PromptMessage, PromptResult, ResourceContents, ResourceResult, ToolResult,
    json,
};

/// A value that converts to the result `R` of a tool, prompt, resource, completion or raw method.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}` here",
    note = "return a `String`, `Json<T>`, or `{R}` itself, or a `Result` of one of them"
)]
pub trait IntoResult<R> {
    /// Converts it.
    fn into_result(self) -> Result<R>;

    /// The schema of a tool's structured output.
    fn output_schema() -> Option<Value> {
        None
    }
}

impl<R, T: IntoResult<R>, E: Into<Error>> IntoResult<R> for Result<T, E> {
    fn into_result(self) -> Result<R> {
        self.map_err(Into::into)?.into_result()
    }

    fn output_schema() -> Option<Value> {
        T::output_schema()
    }
}

/// A result as JSON. From a tool it is structured output, with a schema derived from `T`.
#[derive(Clone, Debug)]
pub struct Json<T>(pub T);

impl<T: Serialize + JsonSchema> IntoResult<ToolResult> for Json<T> {
    fn into_result(self) -> Result<ToolResult> {
        Ok(ToolResult::structured(&self.0)?)
    }

    fn output_schema() -> Option<Value> {
        // A type such as `Value` promises nothing, so it gets no schema.
        let promises =
            T::json_schema(&mut schemars::SchemaGenerator::default()).as_bool().is_none();
        promises.then(|| Generator::schema_of::<T>(Audience::Output))
    }
}

impl<T: Serialize> IntoResult<ResourceResult> for Json<T> {
    fn into_result(self) -> Result<ResourceResult> {
        ResourceContents::text("", json::to_raw(&self.0)?.get())
            .mime_type("application/json")
            .into_result()
    }
}

/// `None` is a resource that does not exist.
impl<T: IntoResult<ResourceResult>> IntoResult<ResourceResult> for Option<T> {
    fn into_result(self) -> Result<ResourceResult> {
        self.map_or(Ok(ResourceResult::default()), T::into_result)
    }
}

impl<T: Serialize> IntoResult<Map<String, Value>> for Json<T> {
    fn into_result(self) -> Result<Map<String, Value>> {
        json::from_slice::<Value>(json::to_raw(&self.0)?.get().as_bytes())?.into_result()
    }
}

impl IntoResult<Map<String, Value>> for Value {
    fn into_result(self) -> Result<Map<String, Value>> {
        match self {
            Self::Object(members) => Ok(members),
            _ => Err(Error::new("The method's result is not a JSON object, which MCP requires")),
        }
    }
}

/// Declares a kind of result, and the types that always convert to it.
macro_rules! result {
    ($Result:ty { $($($Type:ty),+ => |$value:pat_param| $convert:expr;)* }) => {
        impl IntoResult<$Result> for $Result {
            fn into_result(self) -> Result<$Result> {
                Ok(self)
            }
        }

        $($(impl IntoResult<$Result> for $Type {
            fn into_result(self) -> Result<$Result> {
                let $value = self;
                Ok($convert)
            }
        })+)*
    };
}

result!(ToolResult {
    () => |()| ToolResult::default();
    String, &'static str, Untrusted => |text| ToolResult::new([text.into()]);
    bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => |plain| ToolResult::new([Content::text(plain.to_string())]);
    f32, f64 => |number| match number.is_finite() {
        true => ToolResult::new([Content::text(number.to_string())]),
        false => return Err(Error::new(format!("The result is {number}, which is no number."))),
    };
    Content => |content| ToolResult::new([content]);
    Vec<Content> => |content| ToolResult::new(content);
});

result!(PromptResult {
    String, &'static str, Untrusted, Content => |said| PromptResult { description: None, messages: vec![PromptMessage::user(said)] };
    Vec<PromptMessage> => |messages| PromptResult { description: None, messages };
});

result!(ResourceResult {
    String, &'static str => |text| ResourceResult { contents: vec![ResourceContents::text("", text)] };
    Untrusted => |text| ResourceResult { contents: vec![ResourceContents::text("", text.to_string())] };
    Vec<u8>, &'static [u8] => |bytes| ResourceResult { contents: vec![ResourceContents::bytes("", bytes)] };
    ResourceContents => |contents| ResourceResult { contents: vec![contents] };
    Vec<ResourceContents> => |contents| ResourceResult { contents };
});

result!(Completion {
    Vec<String> => |values| Completion { values };
    Vec<&'static str> => |values| Completion { values: values.into_iter().map(Into::into).collect() };
});

result!(Map<String, Value> {
    () => |()| Map::new();
});
