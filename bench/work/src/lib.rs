//! What the benchmark's handlers do. Every server calls this, and the load checks replies by it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// An order from a shop: structs, lists, an enum and an optional value.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Order {
    customer: Customer,
    items: Vec<Item>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Customer {
    name: String,
    address: Address,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Address {
    street: String,
    city: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Item {
    product: String,
    quantity: u32,
    price: f64,
    size: Size,
    tags: Vec<String>,
    note: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Size {
    Small,
    Large,
}

impl Order {
    /// An order of this many different items.
    pub fn sample(items: u32) -> Self {
        let item = |number: u32| Item {
            product: format!("Gate valve {number}"),
            quantity: number + 1,
            price: f64::from(number) + 0.25,
            size: if number.is_multiple_of(2) { Size::Small } else { Size::Large },
            tags: vec!["brass".into(), "threaded".into()],
            note: number.is_multiple_of(3).then(|| "Pack it by itself.".into()),
        };
        let address = Address { street: "1 Weir Lane".into(), city: "Marlow".into() };
        Self {
            customer: Customer { name: "Ada".into(), address },
            items: (0..items).map(item).collect(),
        }
    }

    /// Who owes what.
    pub fn bill(&self) -> String {
        let total: f64 = self.items.iter().map(|item| item.price * f64::from(item.quantity)).sum();
        format!("{} of {} owes {total}", self.customer.name, self.customer.address.city)
    }
}

/// The form that a question asks the user to fill in.
#[derive(Deserialize, JsonSchema)]
pub struct Signature {
    /// Who agrees
    pub name: String,
}

/// The text of the resource `notes://{topic}/{lines}`.
pub fn note(topic: &str, lines: usize) -> String {
    format!("{topic}\n").repeat(lines)
}

/// Stands for an image file. Base64 costs the same whatever the bytes are.
pub fn picture(bytes: usize) -> Vec<u8> {
    vec![0x5a; bytes]
}

/// The text of the prompt `review`.
pub fn review(code: &str) -> String {
    format!("Review this:\n{code}")
}

/// One of the many tools of a large server, by its number. No two have the same schema.
#[derive(Clone, Copy)]
pub struct Collection(pub usize);

impl Collection {
    /// The tool's name.
    pub fn name(self) -> String {
        format!("search_{:04}", self.0)
    }

    /// The tool's description.
    pub fn description(self) -> String {
        format!("Search collection number {} and return the matching records as text", self.0)
    }

    /// The tool's input schema.
    pub fn schema(self) -> Map<String, Value> {
        let query = format!("Words to look for in collection {}", self.0);
        let properties = json!({
            "query": { "type": "string", "description": query },
            "limit": { "type": "integer", "minimum": 0, "description": "Most records to return" },
            "exact": { "type": "boolean", "description": "Match whole words only" },
        });
        Map::from_iter([
            ("type".into(), json!("object")),
            ("properties".into(), properties),
            ("required".into(), json!(["query", "limit", "exact"])),
        ])
    }

    /// The tool's result.
    pub fn search(self, query: &str, limit: u32, exact: bool) -> String {
        format!("{}:{query}:{limit}:{exact}", self.0)
    }
}
