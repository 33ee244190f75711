//! The schema of an operation's arguments: the one that a model sees, and the one that is enforced.

use super::{Argument, Body, CONTENT_TYPE, FIELDS, Location, NULLS, Need, Operation};
use crate::description::{Description, Walk};
use crate::media::Format;
use crate::naming::brief;
use crate::schema::{Detail, Translator, add_description};
use crate::tree::Tree;
use http::Method;
use serde_json::{Map, Value, json};

/// From the most detail to the least.
const DETAILS: [Detail; 9] = [
    Detail { depth: 8, words: 600 },
    Detail { depth: 8, words: 240 },
    Detail { depth: 4, words: 160 },
    Detail { depth: 3, words: 100 },
    Detail { depth: 2, words: 100 },
    Detail { depth: 1, words: 100 },
    Detail { depth: 0, words: 100 },
    Detail { depth: 0, words: 40 },
    Detail { depth: 0, words: 0 },
];
/// Every key of a reply is compared with each of `_fields`.
const MAX_PATHS: usize = 200;

pub(crate) struct ShownSchema {
    pub(crate) schema: Value,
    /// Whether it lists every nested field.
    pub(crate) is_whole: bool,
}

/// The most detailed translation that fits `budget` bytes, or else the least detailed. It lists
/// properties at least `min_depth` objects deep.
pub(crate) fn fit_detail(
    description: &Description,
    budget: usize,
    min_depth: usize,
    translate: impl Fn(&mut Translator<'_>) -> Value,
) -> ShownSchema {
    let attempt = |detail: Detail, budget| {
        let detail = Detail { depth: detail.depth.max(min_depth), ..detail };
        let mut translator = Translator::shown(description, detail, budget);
        let schema = translate(&mut translator);
        let fits = !translator.is_exhausted() && schema.to_string().len() <= budget;
        (fits, ShownSchema { schema, is_whole: !translator.left_out_fields })
    };
    if let (true, shown) = attempt(DETAILS[0], budget) {
        return shown;
    }
    let mut best = None;
    // Going up from the least, only the last attempt is wasted, and it stops at the budget.
    for &detail in DETAILS[1..DETAILS.len() - 1].iter().rev() {
        match attempt(detail, budget) {
            (true, shown) => best = Some((detail, shown)),
            (false, _) => break,
        }
    }
    let Some((detail, shown)) = best else {
        return attempt(DETAILS[DETAILS.len() - 1], usize::MAX).1;
    };
    // What another level could not fill may still hold longer descriptions.
    match attempt(Detail { words: 3 * detail.words, ..detail }, budget) {
        (true, wordier) => wordier,
        (false, _) => shown,
    }
}

impl Operation {
    /// The body's arguments under each offer that a model is shown, the best first.
    pub(crate) fn shown_bodies(&self, description: &Description) -> Vec<Vec<Argument>> {
        let Some(body) = &self.body else { return Vec::new() };
        let walk = Walk::for_one_call(description);
        let best = &body.offers[0];
        // XML beside JSON says the same thing in a form that is harder to get right.
        let shown = body.defaults().filter(|offer| {
            offer.format == best.format
                || offer.format != Format::Text
                || (offer.schema != best.schema && !offer.media_type.contains("xml"))
        });
        let bodies =
            shown.filter_map(|offer| offer.arguments(&walk, &self.parameters, &Tree::Null).ok());
        bodies.map(|body| body.arguments).collect()
    }

    /// `example_fields` are fields of the reply to suggest for `_fields`.
    pub(crate) fn shown_schema(
        &self,
        description: &Description,
        budget: usize,
        example_fields: &[String],
    ) -> ShownSchema {
        let bodies = self.shown_bodies(description);
        let is_always_needed = |argument: &&Argument| {
            let needs_it = |body: &Vec<Argument>| {
                body.iter().any(|other| other.name == argument.name && other.need == Need::Always)
            };
            argument.need == Need::Always
                && (!argument.is_in_body() || bodies.iter().skip(1).all(needs_it))
        };
        let arguments = self.parameters.iter().chain(bodies.iter().take(1).flatten());
        let required: Vec<_> =
            arguments.filter(|it| !self.is_fixed(it)).filter(is_always_needed).collect();
        fit_detail(description, budget, 0, |translator| {
            let mut properties = Map::new();
            for argument in self.parameters.iter().chain(bodies.iter().flatten()) {
                if self.is_fixed(argument) {
                    continue;
                }
                let is_new = !properties.contains_key(&argument.name);
                if !is_new && argument.location == Location::Field && argument.file_depth.is_none()
                {
                    continue;
                }
                let mut schema = shown_argument(translator, argument);
                if let (Some(fixed), Location::Body) = (&self.fixed_body, argument.location) {
                    fixed.hide(&mut schema);
                }
                match properties.get_mut(&argument.name) {
                    Some(earlier) if argument.location == Location::Body => {
                        add_branch(earlier, schema)
                    }
                    _ => _ = properties.insert(argument.name.clone(), schema),
                }
            }
            properties.insert(FIELDS.into(), fields_schema(example_fields));
            if let Some(body) = &self.body {
                self.add_body_controls(body, &mut properties);
            }
            closed_object(properties, &required)
        })
    }

    fn add_body_controls(&self, body: &Body, properties: &mut Map<String, Value>) {
        if body.offers.len() > 1 {
            let defaults: Vec<_> = body.defaults().map(|offer| &*offer.media_type).collect();
            let about = format!(
                "The body's media type. By default, whichever suits it of {}",
                defaults.join(", ")
            );
            let mut schema = json!({ "type": "string", "description": about });
            if body.offers.iter().all(|offer| !offer.range.contains('*')) {
                schema["enum"] = body.offers.iter().map(|offer| &*offer.range).collect();
            }
            properties.insert(CONTENT_TYPE.into(), schema);
        }
        // Clearing a field is the point of null. Other operations mention `_null` when it is wanted.
        let best = &body.offers[0];
        if matches!(self.method, Method::PATCH | Method::PUT)
            && best.format == Format::Json
            && !best.is_merge_patch()
        {
            let mut schema = list_of_strings();
            schema["description"] =
                "Fields to send as null even though they are not nullable".into();
            properties.insert(NULLS.into(), schema);
        }
    }

    /// The schema that checks the call whose arguments are `given`, and whose body has these.
    pub(crate) fn enforced_schema(
        &self,
        description: &Description,
        body: &[Argument],
        given: &Tree,
        keeps_patterns: bool,
    ) -> Value {
        let mut translator = Translator::enforced(description, keeps_patterns);
        let mut properties = Map::new();
        for argument in self.parameters.iter().chain(body) {
            translator.file_depth = argument.file_depth;
            let schema = match given.get(&argument.name) {
                Some(value) => {
                    translator.translate(&argument.schemas, std::slice::from_ref(value), 0)
                }
                None => json!({}),
            };
            properties.insert(argument.name.clone(), schema);
        }
        let mut paths = list_of_strings();
        paths["maxItems"] = MAX_PATHS.into();
        if self.body.is_some() {
            properties.insert(CONTENT_TYPE.into(), json!({ "type": "string" }));
            properties.insert(NULLS.into(), paths.clone());
        }
        properties.insert(FIELDS.into(), paths);
        let required: Vec<_> = self
            .parameters
            .iter()
            .chain(body)
            .filter(|argument| argument.need == Need::Always)
            .collect();
        closed_object(properties, &required)
    }
}

fn shown_argument(translator: &mut Translator<'_>, argument: &Argument) -> Value {
    translator.file_depth = argument.file_depth;
    let mut translated = translator.translate(&argument.schemas, &[], 0);
    let Value::Object(schema) = &mut translated else { return translated };
    if !argument.is_in_body() {
        // Only a body can say null. Anywhere else it means that there is no value.
        schema.remove("nullable");
    }
    if let (Some(own), words @ 1..) = (argument.description.as_str(), translator.words()) {
        schema.insert("description".into(), brief(own, words).into());
    }
    if let Some(note) = &argument.note {
        add_description(schema, note);
    }
    if argument.need == Need::WithBody && translator.words() > 0 {
        add_description(schema, "(required with any other body field)");
    }
    translated
}

fn add_branch(schema: &mut Value, branch: Value) {
    let mut branches = schema
        .get("anyOf")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_else(|| vec![schema.clone()]);
    if !branches.contains(&branch) {
        branches.push(branch);
        *schema = json!({ "anyOf": branches });
    }
}

fn list_of_strings() -> Value {
    json!({ "type": "array", "items": { "type": "string" } })
}

fn fields_schema(examples: &[String]) -> Value {
    let examples =
        if examples.is_empty() { "id or user.login".into() } else { json!(examples).to_string() };
    let mut schema = list_of_strings();
    schema["description"] =
        format!("Keep only these fields of the reply, such as {examples}").into();
    schema
}

/// A misspelt filter that was ignored would give a wrong answer, so no other name is allowed.
fn closed_object(properties: Map<String, Value>, required: &[&Argument]) -> Value {
    let mut schema = json!({ "type": "object", "additionalProperties": false });
    schema["properties"] = properties.into();
    if !required.is_empty() {
        schema["required"] = required.iter().map(|argument| &*argument.name).collect();
    }
    schema
}
