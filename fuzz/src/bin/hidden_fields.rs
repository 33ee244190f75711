//! A source's text, from which a field is to be removed.
#![no_main]

use serde_json::Value;
use sluicegate::rules::ItemRules;
use sluicegate_rules::{AppliedRules, RuleSettings};
use std::sync::{Arc, LazyLock};

static RULES: LazyLock<Arc<AppliedRules>> = LazyLock::new(|| {
    let settings: RuleSettings = "hidden_fields = ['key']".parse().expect("they are valid");
    settings.build().expect("they are valid").apply_to_source()
});

fn has_field(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.contains_key("key") || members.values().any(has_field),
        Value::Array(items) => items.iter().any(has_field),
        Value::String(text) => text.parse().is_ok_and(|inner| has_field(&inner)),
        _ => false,
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    for text in [text.to_owned(), format!(r#"{{"a":{text},"key":1}}"#)] {
        let shown = RULES.conceal_text(&text).unwrap_or(text);
        assert!(!shown.parse().is_ok_and(|value| has_field(&value)), "{shown}");
    }
});
