//! What callers see of an item under rules: its definition, and its results.

use crate::hidden::HiddenFields;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use sluicegate::rules::root_parts;
use sluicegate::{Block, Content, Output, Relayed, ResourceContents, ToolResult};
use sluicegate_wire::{RawJson, RawObject};

/// The definition without its fixed arguments and hidden fields. The rest keeps its bytes.
pub(crate) fn listed(
    definition: &RawJson,
    is_fixed: impl Fn(&str) -> bool,
    hidden: Option<&HiddenFields>,
) -> Option<RawJson> {
    let mut members = definition.object()?;
    let is_open = |name: Option<String>| !name.is_some_and(|name| is_fixed(&name));
    if let Some(schema) = members.get("inputSchema") {
        members.insert("inputSchema", without_properties(schema, &is_fixed));
    }
    retain_items(&mut members, "arguments", |argument| {
        is_open(argument.object().and_then(|argument| argument.parse("name")))
    });
    // Clients check each result against this.
    if let Some((hidden, mut schema)) = hidden.zip(members.parse::<Value>("outputSchema")) {
        prune(&mut schema, hidden);
        members.insert("outputSchema", schema);
    }
    Some(members.into())
}

/// The schema of an object, without some of that object's own properties.
pub(crate) fn without_properties(schema: &RawJson, is_left_out: &dyn Fn(&str) -> bool) -> RawJson {
    let remove = |part: &mut RawObject| {
        if let Some(properties) = part.get("properties").and_then(RawJson::object) {
            let mut kept = RawObject::default();
            for (name, property) in properties.iter().filter(|(name, _)| !is_left_out(name)) {
                kept.insert(name.to_owned(), property.clone());
            }
            part.insert("properties", kept);
        }
        retain_items(part, "required", |name| {
            !name.parse().is_ok_and(|name: String| is_left_out(&name))
        });
    };
    let mut edited = schema.clone();
    for pointer in root_parts(&schema.parse().unwrap_or_default()) {
        let keys = pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"));
        edited = edit_at(&edited, &Vec::from_iter(keys), &remove).unwrap_or(edited);
    }
    edited
}

/// A copy in which the object at `path` is edited. It is `None` if there is no object there.
fn edit_at(json: &RawJson, path: &[String], edit: &dyn Fn(&mut RawObject)) -> Option<RawJson> {
    if let (Some(mut items), [index, rest @ ..]) = (json.array(), path) {
        let item = items.get_mut(index.parse::<usize>().ok()?)?;
        *item = edit_at(item, rest, edit)?;
        return Some(RawJson::from_iter(items));
    }
    let mut object = json.object()?;
    match path {
        [] => edit(&mut object),
        [key, rest @ ..] => object.insert(key.clone(), edit_at(object.get(key)?, rest, edit)?),
    }
    Some(object.into())
}

fn retain_items(object: &mut RawObject, name: &'static str, keeps: impl Fn(&RawJson) -> bool) {
    if let Some(items) = object.get(name).and_then(RawJson::array) {
        object.insert(name, RawJson::from_iter(items.into_iter().filter(keeps)));
    }
}

fn prune(schema: &mut Value, hidden: &HiddenFields) {
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| !name.as_str().is_some_and(|name| hidden.may_hide(name)));
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|name, _| !hidden.always_hides(name));
    }
    let inner: Vec<&mut Value> = match schema {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        _ => return,
    };
    for schema in inner {
        prune(schema, hidden);
    }
}

/// The result without its hidden fields.
pub(crate) fn conceal(hidden: &HiddenFields, mut output: Output) -> Output {
    match clean(hidden, &mut output) {
        Ok(()) => output,
        Err(notice) => ToolResult::error(notice).into(),
    }
}

fn clean(hidden: &HiddenFields, output: &mut Output) -> Result<(), &'static str> {
    match output {
        Output::Tool(result) => {
            for content in &mut result.content {
                clean_content(hidden, content);
            }
            clean_members(hidden, &mut result.meta);
            if let Some(json) = &result.structured_content
                && let Some(cleaned) = hidden.in_json(json.get(), false)?
            {
                result.structured_content = RawValue::from_string(cleaned).ok();
            }
        }
        Output::Prompt(prompt) => {
            for message in &mut prompt.messages {
                clean_content(hidden, &mut message.content);
            }
        }
        Output::Resource(resource) => {
            for contents in &mut resource.contents {
                clean_contents(hidden, contents);
            }
        }
        Output::Completion(completion) => {
            completion.values.retain(|value| hidden.in_text(value).is_none());
        }
        Output::Method(members) => clean_members(hidden, members),
        Output::Relayed(relayed) => {
            if let Some(cleaned) = hidden.in_json(relayed.json(), true)? {
                *relayed = Relayed::parse(&cleaned, relayed.revision()).ok_or(UNREADABLE)?;
            }
        }
        _ => return Err(UNREADABLE),
    }
    Ok(())
}

const UNREADABLE: &str =
    "The result is withheld, since it could not be searched for hidden fields.";

fn clean_content(hidden: &HiddenFields, content: &mut Content) {
    clean_members(hidden, &mut content.meta);
    match &mut content.block {
        Block::Text { text } | Block::ResourceLink { description: Some(text), .. } => {
            clean_text(hidden, text)
        }
        Block::Resource { resource } => clean_contents(hidden, resource),
        _ => {}
    }
}

fn clean_contents(hidden: &HiddenFields, contents: &mut ResourceContents) {
    clean_members(hidden, &mut contents.meta);
    if let Some(text) = &mut contents.text {
        clean_text(hidden, text);
    }
    if let Some(cleaned) = contents.blob.as_ref().and_then(|blob| hidden.in_blob(blob)) {
        contents.blob = Some(cleaned);
    }
}

fn clean_members(hidden: &HiddenFields, members: &mut Map<String, Value>) {
    let json = serde_json::to_string(members).unwrap_or_default();
    if let Some(cleaned) = hidden.in_text(&json) {
        *members = serde_json::from_str(&cleaned).unwrap_or_default();
    }
}

fn clean_text(hidden: &HiddenFields, text: &mut String) {
    if let Some(cleaned) = hidden.in_text(text) {
        *text = cleaned;
    }
}
