//! Holds the server's JSON reader to serde_json. The fuzzer and a property test both use it.

use serde::de::{Deserialize, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use sluicegate::engine::{Body, HttpService};
use sluicegate::prelude::*;
use sluicegate::{Limits, Output};
use std::collections::HashSet;

/// Answers with the arguments twice: as the handler got them, and as middleware saw them.
pub(crate) fn mirror() -> HttpService {
    let show = Tool::new("show", |Args(arguments): Args<Value>| arguments.to_string());
    let server = Server::new("mirror").tool(show).wrap(|call, next| async move {
        let mut output = next.run().await?;
        if let Output::Tool(result) = &mut output {
            result.content.push(Content::text(&*call.arguments));
        }
        Ok(output)
    });
    server.into_service().expect("the server is valid")
}

/// Sends `json` as an argument. The server must refuse it or read it, just as serde_json does.
pub(crate) async fn assert_agreement(mirror: &HttpService, json: &[u8]) {
    let start = br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"show","arguments":{"v":"#;
    let message = [start, json, b"}}}"].concat();
    let request = http::Request::post("/mcp").body(Body::Whole(message.clone().into()));
    let Body::Whole(reply) = mirror.handle(request.expect("it is valid")).await.into_body() else {
        panic!("the reply is a stream");
    };
    let (reply, shown) = (read(&reply), String::from_utf8_lossy(json));
    let depth = serde_json::from_slice(&message).map(|Unambiguous(depth)| depth);
    if !depth.is_ok_and(|depth| depth <= Limits::default().depth) {
        let code = reply["error"]["code"].as_i64();
        return assert!(matches!(code, Some(-32700 | -32600)), "{shown} got {reply}");
    }
    // Anything else has closed the argument early, and made another request.
    if let Ok(value) = serde_json::from_slice::<Value>(json) {
        if reply["result"]["isError"] == true {
            let why = reply["result"]["content"][0]["text"].as_str().unwrap_or_default();
            return assert!(
                why.contains("not rounded") && has_float(&value),
                "{shown} got {reply}"
            );
        }
        for view in [0, 1] {
            let seen = reply["result"]["content"][view]["text"].as_str();
            let seen = read(seen.unwrap_or_else(|| panic!("{shown} got {reply}")).as_bytes());
            assert!(is_same(&seen["v"], &value), "{shown} was read as {seen}");
        }
    }
}

fn read(json: &[u8]) -> Value {
    serde_json::from_slice(json).expect("the server writes JSON")
}

/// serde_json rounds a number that no float holds, where the server refuses it.
fn has_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_float),
        Value::Object(members) => members.values().any(has_float),
        _ => value.is_f64(),
    }
}

/// serde_json reads `-0` as a float, and the server as the integer.
fn is_same(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.keys().eq(theirs.keys()) && ours.iter().all(|(key, a)| is_same(a, &theirs[key]))
        }
        _ => ours == theirs || (ours == 0 && theirs.as_f64() == Some(0.0)),
    }
}

/// The depth of JSON in which no name is repeated or reserved.
struct Unambiguous(usize);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(0))
    }
}

macro_rules! scalars {
    ($($method:ident($($Type:ty)?))*) => {
        $(fn $method<E>(self $(, _: $Type)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Unambiguous {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_unit() visit_bool(bool) visit_u64(u64) visit_i64(i64) visit_f64(f64) visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Self(depth)) = items.next_element()? {
            self.0 = self.0.max(depth);
        }
        Ok(Self(self.0 + 1))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        let mut names = HashSet::new();
        while let Some((name, Self(depth))) = members.next_entry::<String, _>()? {
            if name.starts_with("$serde_json::private::") || !names.insert(name) {
                return Err(A::Error::custom("an ambiguous name"));
            }
            self.0 = self.0.max(depth);
        }
        Ok(Self(self.0 + 1))
    }
}
