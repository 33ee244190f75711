//! A request body: the media types on offer, and which of them suits a call.

use super::offer::{BodyArguments, Offer, may_hold_files};
use super::{Argument, CONTENT_TYPE, FIELDS, Location, NULLS};
use crate::description::{Dialect, Resolved, Walk};
use crate::media::{BINARY, FORM, Format, JSON, MULTIPART, essence};
use crate::schema::{FILE_KEYS, Merged};
use crate::tree::Tree;
use http::Method;
use serde_json::json;
use std::collections::HashSet;
use wildmatch::WildMatch;

const JSON_PATCH: &str = "application/json-patch+json";
const MAX_OFFERS: usize = 32;

pub(crate) struct Body {
    /// The best first. There is at least one.
    pub(crate) offers: Vec<Offer>,
}

impl Body {
    pub(super) fn plan<'a>(
        walk: &Walk<'a>,
        method: &Method,
        operation: &'a Tree,
        parameters: &[Resolved<'a>],
        omits_credential: bool,
    ) -> Result<Option<Self>, String> {
        let placed = |place: &'static str| {
            parameters.iter().filter(move |parameter| parameter.target["in"].str() == place)
        };
        let owner =
            placed("body").next().cloned().map_or_else(|| walk.open(&operation["requestBody"]), Ok);
        if method.is_safe() {
            // OpenAPI 3.0 says to ignore such a body, while the others allow it.
            let is_required = owner.is_ok_and(|owner| owner.target["required"].is_true());
            if is_required && walk.description.dialect != Dialect::OpenApi30 {
                return Err(format!("it needs a body, which is never sent with {method}"));
            }
            return Ok(None);
        }
        let owner = owner?;
        let consumes = operation.get("consumes").unwrap_or(&walk.description.root["consumes"]);
        walk.spend_on(consumes)?;
        let consumes: Vec<_> = consumes.items().iter().filter_map(Tree::as_str).collect();
        let fields: Vec<_> = placed("formData").map(|field| field.target).collect();
        let form;
        let content = match &consumes[..] {
            _ if !fields.is_empty() => {
                form = form_data(&fields);
                vec![(form_type(walk, &fields, &consumes)?, &form)]
            }
            _ if owner.target["in"].str() != "body" => owner.target["content"].members().collect(),
            [] => vec![(JSON, owner.target)],
            several => several.iter().map(|&media_type| (media_type, owner.target)).collect(),
        };
        let mut offers = Vec::new();
        for &(range, media) in content.iter().take(MAX_OFFERS) {
            let is_binary = Merged::of(walk, std::slice::from_ref(&media["schema"]))?.is_binary();
            let format = if is_binary { Format::Bytes } else { Format::of(range) };
            let media_type = match format {
                _ if !range.contains('*') => range,
                Format::Json => JSON,
                Format::Text => "text/plain",
                _ => BINARY,
            };
            offers.push(Offer {
                format,
                media_type: media_type.into(),
                range: range.into(),
                schema: media["schema"].clone(),
                encoding: media["encoding"].clone(),
                required: owner.target["required"].clone(),
                description: owner.nearest("description").clone(),
                is_form_data: !fields.is_empty(),
                is_json_patch: false,
                omits_credential,
            });
        }
        offers.sort_by_cached_key(rank);
        let Some(best) = offers.first() else { return Ok(None) };
        walk.follow(&best.schema)?;
        if method == Method::PATCH {
            correct_json_patch(walk, &mut offers)?;
        }
        Ok(Some(Self { offers }))
    }

    /// Sends this type in place of the best offer that has its format.
    pub(super) fn prefer(&mut self, media_type: String) {
        let format = Format::of(&media_type);
        if self.offers.iter().all(|offer| offer.range != media_type)
            && format != Format::Multipart
            && let Some(offer) = self.offers.iter_mut().find(|offer| offer.format == format)
        {
            offer.range.clone_from(&media_type);
            offer.media_type = media_type;
        }
    }

    /// The offers that a call's arguments choose among: the best of each kind. JSON stands in for
    /// a form, and a JSON Patch is a kind of its own.
    pub(crate) fn defaults(&self) -> impl Iterator<Item = &Offer> {
        let mut seen = Vec::new();
        self.offers.iter().filter(move |offer| {
            let format = if offer.format == Format::Form { Format::Json } else { offer.format };
            let kind = (format, offer.is_json_patch);
            let is_first = !seen.contains(&kind);
            seen.push(kind);
            is_first
        })
    }

    /// The offer that the call names, or else the best one that its arguments suit.
    pub(crate) fn choose(
        &self,
        walk: &Walk<'_>,
        parameters: &[Argument],
        given: &Tree,
    ) -> Result<(Offer, BodyArguments), String> {
        if let Some(named) = given[CONTENT_TYPE].as_str().filter(|named| !named.is_empty()) {
            let offer = self.named(named)?;
            let arguments = offer.arguments(walk, parameters, given)?;
            return Ok((offer, arguments));
        }
        let mut candidates = Vec::new();
        for offer in self.defaults() {
            candidates.push((offer.clone(), offer.arguments(walk, parameters, given)?));
        }
        let mut best = 0;
        if candidates.len() > 1 {
            let misfits = candidates
                .iter()
                .map(|(_, body)| Misfit::of(walk, parameters, &body.arguments, given));
            best =
                misfits.enumerate().min_by_key(|&(_, misfit)| misfit).map_or(0, |(index, _)| index);
        }
        Ok(candidates.swap_remove(best))
    }

    fn named(&self, named: &str) -> Result<Offer, String> {
        let wanted = essence(named);
        let exact = self.offers.iter().find(|offer| offer.range == named);
        let alike = || self.offers.iter().find(|offer| essence(&offer.range) == wanted);
        let covering = || {
            self.offers.iter().find(|offer| WildMatch::new(&essence(&offer.range)).matches(&wanted))
        };
        let Some(offer) = exact.or_else(alike).or_else(covering).filter(|_| !named.contains('*'))
        else {
            let offered: Vec<_> = self.offers.iter().map(|offer| &*offer.range).collect();
            return Err(format!("`{CONTENT_TYPE}` must be one of: {:.1000}", offered.join(", ")));
        };
        let mut offer = offer.clone();
        if offer.range.contains('*') && offer.format != Format::Bytes {
            offer.format = Format::of(named);
            if wanted == JSON_PATCH {
                offer.schema = json_patch_schema();
            }
        }
        if named.contains(';') || offer.range.contains('*') {
            offer.media_type = named.into();
        }
        Ok(offer)
    }
}

/// How badly a call suits an offer. The worst fault comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Misfit {
    unknown_names: usize,
    /// This media type takes none of the call's files, so one that does is preferred.
    takes_no_file: bool,
    has_wrong_type: bool,
}

impl Misfit {
    fn of(walk: &Walk<'_>, parameters: &[Argument], arguments: &[Argument], given: &Tree) -> Self {
        let names = parameters.iter().chain(arguments).map(|argument| &*argument.name);
        let known: HashSet<_> = names.chain([FIELDS, CONTENT_TYPE, NULLS]).collect();
        let unknown =
            given.members().filter(|(name, value)| !known.contains(name) && !value.is_null());
        let whole = arguments.iter().find(|argument| argument.location == Location::Body);
        Self {
            unknown_names: unknown.count(),
            takes_no_file: !arguments
                .iter()
                .any(|argument| is_given_files(argument, &given[&argument.name])),
            has_wrong_type: whole
                .is_some_and(|whole| !has_type_for(walk, whole, &given[&whole.name])),
        }
    }
}

fn is_given_files(argument: &Argument, value: &Tree) -> bool {
    // `{"text": "..."}` could well be a whole JSON body, so it does not count there.
    let is_plainly_one = |value: &Tree| {
        is_file_object(value) && value.get("base64").or(value.get("filename")).is_some()
    };
    match (argument.location, argument.file_depth) {
        (_, None) => false,
        (Location::Body, Some(0)) => is_plainly_one(value),
        (Location::Body, _) => {
            value.members().flat_map(|(_, field)| field.one_or_many()).any(is_plainly_one)
        }
        _ => value.one_or_many().iter().any(is_file_object),
    }
}

fn has_type_for(walk: &Walk<'_>, argument: &Argument, value: &Tree) -> bool {
    let Ok(schema) = Merged::of(walk, &argument.schemas) else { return true };
    let is_untyped = !schema.has("type") && !schema.has("properties") && !schema.has("items");
    match value {
        Tree::Array(_) => is_untyped || schema.is_list(),
        Tree::Object(_) => {
            is_untyped
                || schema.has_type("object")
                || schema.has("properties")
                || schema.is_binary()
        }
        Tree::String(_) => is_untyped || schema.has_type("string"),
        _ => true,
    }
}

/// Whether it has the form in which a model gives a file.
pub(crate) fn is_file_object(value: &Tree) -> bool {
    value.is_object() && value.members().all(|(key, _)| FILE_KEYS.contains(&key))
}

/// Orders offers by how well they suit a model.
fn rank(offer: &Offer) -> impl Ord + use<> {
    let named = Format::of(&offer.range);
    let essence = essence(&offer.range);
    let among_json = match &*essence {
        JSON => 0,
        // Unlike a plain merge patch, it keeps the items of a list that it does not mention.
        "application/strategic-merge-patch+json" => 1,
        "application/merge-patch+json" => 2,
        JSON_PATCH => 5,
        other if other.contains('+') => 4,
        _ => 3,
    };
    // JSON cannot carry a file, whatever a description offers.
    (offer.format != named, essence.contains('*'), named, among_json, offer.range.clone())
}

/// A JSON Patch is a list of steps, though descriptions often give it their merge patch's schema.
/// Alone, or with named fields, the type is more likely a mislabelled plain body.
fn correct_json_patch(walk: &Walk<'_>, offers: &mut [Offer]) -> Result<(), String> {
    let has_merge_patch = offers.iter().any(Offer::is_merge_patch);
    let has_others = offers.len() > 1;
    for offer in offers.iter_mut().filter(|offer| essence(&offer.range) == JSON_PATCH) {
        let schema = Merged::of(walk, std::slice::from_ref(&offer.schema))?;
        if !schema.is_list() && (has_merge_patch || (has_others && !schema.is_record())) {
            offer.schema = json_patch_schema();
            offer.is_json_patch = true;
        }
        offer.is_json_patch |= schema.is_list();
    }
    Ok(())
}

fn json_patch_schema() -> Tree {
    let text = json!({ "type": "string" });
    let verbs = json!({ "enum": ["add", "remove", "replace", "move", "copy", "test"] });
    let properties = json!({ "op": verbs, "path": text, "from": text, "value": {} });
    let step = json!({ "required": ["op", "path"], "properties": properties });
    json!({ "type": "array", "description": "A JSON Patch", "items": step }).into()
}

/// Swagger 2.0 lists a form's fields as parameters, each of which is its own schema.
fn form_data(fields: &[&Tree]) -> Tree {
    let properties = Tree::object(fields.iter().map(|&field| (field["name"].str(), field.clone())));
    let required = fields
        .iter()
        .filter(|field| field["required"].is_true())
        .map(|field| field["name"].clone());
    let schema = Tree::object([("properties", properties), ("required", required.collect())]);
    Tree::object([("schema", schema)])
}

fn form_type(walk: &Walk<'_>, fields: &[&Tree], consumes: &[&str]) -> Result<&'static str, String> {
    let offers = |format| consumes.iter().any(|media_type| Format::of(media_type) == format);
    let mut is_multipart = offers(Format::Multipart) && !offers(Format::Form);
    for &field in fields {
        is_multipart |= may_hold_files(walk, std::slice::from_ref(field), 1)?;
    }
    Ok(if is_multipart { MULTIPART } else { FORM })
}
