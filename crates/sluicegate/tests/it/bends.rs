//! Generated types and values, sent with the bends that clients and models are known to make.

use crate::support::*;
use proptest::prelude::*;
use proptest::{collection, sample};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A value with its type.
#[derive(Clone, Debug)]
enum Typed {
    Integer(i64),
    Float(f64),
    Boolean(bool),
    Text(String),
    /// That many copies of the item.
    List(Box<Typed>, usize),
    /// Each member is optional, and is there if its flag is set.
    Object(Vec<(Typed, bool)>),
}

const NAMES: [&str; 6] =
    ["order_id", "unit_price", "is_urgent", "note_text", "tag_list", "ship_to"];

fn texts() -> impl Strategy<Value = String> {
    prop_oneof!["(?s).{0,8}", "-?[1-9][0-9]{0,8}", "|null|true|007|\\[1\\]|\\{\\}|\"a\"| "]
}

fn floats() -> impl Strategy<Value = f64> {
    any::<f64>().prop_filter("JSON has no such number", |float| float.is_finite())
}

fn objects() -> impl Strategy<Value = Typed> {
    let scalars = prop_oneof![
        prop_oneof![any::<i64>(), -9..9i64].prop_map(Typed::Integer),
        floats().prop_map(Typed::Float),
        any::<bool>().prop_map(Typed::Boolean),
        texts().prop_map(Typed::Text),
    ];
    let object = |inner: BoxedStrategy<Typed>| {
        collection::vec((inner, proptest::bool::weighted(0.8)), 1..5).prop_map(Typed::Object)
    };
    let any_type = scalars.prop_recursive(3, 16, 4, move |inner| {
        let list = (inner.clone(), 0..3usize).prop_map(|(item, n)| Typed::List(item.into(), n));
        prop_oneof![list, object(inner)]
    });
    object(any_type.boxed())
}

impl Typed {
    fn schema(&self) -> Value {
        match self {
            Self::Integer(_) => json!({ "type": "integer" }),
            Self::Float(_) => json!({ "type": "number" }),
            Self::Boolean(_) => json!({ "type": "boolean" }),
            Self::Text(_) => json!({ "type": "string" }),
            Self::List(item, _) => json!({ "type": "array", "items": item.schema() }),
            Self::Object(members) => {
                let schemas = members.iter().map(|(member, _)| member.schema());
                let properties = Value::from_iter(NAMES.into_iter().zip(schemas));
                json!({ "type": "object", "properties": properties })
            }
        }
    }

    /// The value as a client that makes these bends sends it.
    fn sent(&self, bends: &mut dyn Iterator<Item = Bend>, is_root: bool) -> Value {
        let bend = bends.next().unwrap_or(Bend::None);
        let value = match (self, bend) {
            (Self::Integer(n), Bend::OtherNumberType) if n.unsigned_abs() < 1 << 53 => {
                json!(*n as f64)
            }
            (Self::Integer(n), _) => json!(n),
            (Self::Float(n), _) => json!(n),
            (Self::Boolean(flag), _) => json!(flag),
            (Self::Text(text), Bend::OtherNumberType) => match text.parse::<i64>() {
                Ok(n) if n.to_string() == *text => json!(n),
                _ => json!(text),
            },
            (Self::Text(text), _) => return json!(text),
            (Self::List(item, count), _) => (0..*count).map(|_| item.sent(bends, false)).collect(),
            (Self::Object(members), _) => {
                let mut object = serde_json::Map::new();
                for (name, (member, is_there)) in NAMES.into_iter().zip(members) {
                    let is_text = matches!(member, Self::Text(_));
                    let (name, value) = match (is_there, bends.next().unwrap_or(Bend::None)) {
                        (true, Bend::Misspelt) => {
                            (name.replace('_', ""), member.sent(bends, false))
                        }
                        (true, _) => (name.to_owned(), member.sent(bends, false)),
                        (false, Bend::Blank(text)) if !is_text => (name.to_owned(), json!(text)),
                        (false, Bend::Null) => (name.to_owned(), Value::Null),
                        (false, _) => continue,
                    };
                    object.insert(name, value);
                }
                object.into()
            }
        };
        if bend == Bend::InString && !is_root { value.to_string().into() } else { value }
    }

    fn meant(&self) -> Value {
        self.sent(&mut std::iter::empty(), true)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bend {
    None,
    /// The value's JSON, inside a string.
    InString,
    /// `3.0` for an integer, or `3` for a string.
    OtherNumberType,
    /// For a member that is absent.
    Null,
    Blank(&'static str),
    Misspelt,
}

fn bends() -> impl Strategy<Value = Vec<Bend>> {
    use Bend::*;
    let harmless = [None, None, InString, InString, OtherNumberType, OtherNumberType, Null];
    let all = [&harmless[..], &[Blank(""), Blank("null"), Misspelt]].concat();
    collection::vec(sample::select(all), 0..24)
}

/// Spellings must be repaired. Any other bend may be refused, and must not change the value.
fn assert_exact_or_refused(tool: Tool, typed: &Typed, bends: Vec<Bend>, only_reads: bool) {
    let may_refuse = bends.iter().any(|bend| match bend {
        Bend::Misspelt => true,
        Bend::Blank(_) | Bend::Null => !only_reads,
        Bend::None | Bend::InString | Bend::OtherNumberType => false,
    });
    let tool = if only_reads { tool.read_only() } else { tool.writes() };
    let sent = typed.sent(&mut bends.into_iter(), true);
    let server = endpoint(Server::new("s").writable(true).tool(tool));
    let response = post(&server, call(1, "t", sent.clone())).wait().1;
    if response["result"]["isError"] == true {
        assert!(may_refuse && text_of(&response).contains('`'), "{sent} got {response}");
    } else {
        assert_eq!(text_of(&response).parse::<Value>().unwrap(), typed.meant(), "{sent}");
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Order {
    #[serde(skip_serializing_if = "Option::is_none")]
    order_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit_price: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_urgent: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note_text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tag_list: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ship_to: Option<Box<Order>>,
}

fn orders() -> impl Strategy<Value = Typed> {
    let members = || {
        let parts = (any::<(i64, bool, [bool; 5])>(), floats(), texts(), texts(), 0..3usize);
        parts.prop_map(|((id, flag, are_there), price, note, tag, tags)| {
            use Typed::*;
            let all = [
                Integer(id),
                Float(price),
                Boolean(flag),
                Text(note),
                List(Text(tag).into(), tags),
            ];
            Vec::from_iter(all.into_iter().zip(are_there))
        })
    };
    (members(), members(), any::<bool>()).prop_map(|(mut outer, inner, is_there)| {
        outer.push((Typed::Object(inner), is_there));
        Typed::Object(outer)
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_schema_made_at_run_time_gives_the_value_meant(typed in objects(), bends in bends(), only_reads: bool) {
        let tool = Tool::new("t", |Args(arguments): Args<Value>| arguments.to_string());
        assert_exact_or_refused(tool.input_schema(typed.schema()), &typed, bends, only_reads);
    }

    #[test]
    fn a_rust_type_gets_the_value_meant(typed in orders(), bends in bends(), only_reads: bool) {
        let tool = Tool::new("t", |Args(order): Args<Order>| json!(order).to_string());
        assert_exact_or_refused(tool, &typed, bends, only_reads);
    }
}
