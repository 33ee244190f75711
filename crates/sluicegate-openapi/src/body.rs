//! Request bodies: which of the offered kinds to send, and the arguments that fill it.

use crate::description::Dialect;
use crate::merged::Merged;
use crate::operation::{ARGUMENT_COST, Argument, Location, Need, Site};
use crate::style::{Layout, Style};
use crate::walk::{Linked, STEP, Walk, items, members};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Arc;

pub(crate) const BINARY: &str = "application/octet-stream";
pub(crate) const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

pub(crate) struct Body {
    pub(crate) kind: Kind,
    pub(crate) media_type: String,
    pub(crate) is_required: bool,
    /// OpenAPI's `encoding`: how each field of a form is written.
    pub(crate) encoding: Arc<Value>,
    /// For each declared field of a multipart body, whether it may hold files.
    pub(crate) holds_files: HashMap<String, bool>,
}

/// In order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Json,
    Form,
    Multipart,
    Text,
    Bytes,
}

impl Kind {
    pub(crate) fn of(media_type: &str) -> Self {
        let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let ends = |ends: &[&str]| ends.iter().any(|end| essence.ends_with(end));
        match &*essence {
            FORM => Self::Form,
            MULTIPART => Self::Multipart,
            _ if ends(&["/json", "+json", "*/*"]) => Self::Json,
            text if text.starts_with("text/") || ends(&["xml", "yaml", "ndjson"]) => Self::Text,
            _ => Self::Bytes,
        }
    }
}

impl Body {
    /// Adds the body's arguments: its fields if it is a plain object, and otherwise one, `body`.
    pub(crate) fn plan<'a>(
        site: &Site<'_, 'a>,
        parameters: &[Linked<'a>],
        arguments: &mut Vec<Argument>,
    ) -> Result<Option<Self>, String> {
        let walk = &site.planner.walk;
        let placed = |place: &'static str| {
            parameters.iter().filter(move |parameter| parameter.end["in"] == place)
        };
        let owner = placed("body")
            .next()
            .cloned()
            .map_or_else(|| walk.open(&site.operation["requestBody"]), Ok);
        if site.method.is_safe() {
            // OpenAPI 3.0 says to ignore such a body, while the others allow it.
            let is_needed = walk.description.dialect != Dialect::OpenApi30
                && owner.is_ok_and(|owner| Need::of(owner.end) == Need::Always);
            return if is_needed {
                Err(format!("it needs a body, which is never sent with {}", site.method))
            } else {
                Ok(None)
            };
        }
        let consumes = site.operation.get("consumes").unwrap_or(&walk.description.root["consumes"]);
        walk.spend_on(consumes)?;
        let consumes: Vec<_> = items(consumes).iter().filter_map(Value::as_str).collect();
        let (owner, fields) = (owner?, Vec::from_iter(placed("formData")));
        if !fields.is_empty() {
            return Self::of_form_data(site, &fields, &consumes, arguments).map(Some);
        }
        let offers = match &consumes[..] {
            _ if owner.end["in"] != "body" => members(&owner.end["content"]).collect(),
            [] => vec![(JSON, owner.end)],
            several => several.iter().map(|&media_type| (media_type, owner.end)).collect(),
        };
        let Some((kind, media_type, media)) = choose(walk, offers)? else { return Ok(None) };
        let mut body = Self {
            kind,
            media_type: media_type.into(),
            is_required: Need::of(owner.end) == Need::Always,
            encoding: walk.share(&media["encoding"]),
            holds_files: HashMap::new(),
        };
        walk.follow(&media["schema"])?;
        arguments.extend(body.arguments(walk, &owner, &media["schema"])?);
        Ok(Some(body))
    }

    /// Swagger 2.0 lists a form's fields as parameters.
    fn of_form_data<'a>(
        site: &Site<'_, 'a>,
        fields: &[&Linked<'a>],
        consumes: &[&str],
        arguments: &mut Vec<Argument>,
    ) -> Result<Self, String> {
        let mut holds_files = HashMap::new();
        for field in fields {
            let argument = site.described(field, Location::Field)?;
            holds_files.insert(
                argument.wire.clone(),
                may_hold_files(&site.planner.walk, &[field.end], 0)?,
            );
            arguments.push(argument);
        }
        let offers = |kind| consumes.iter().any(|media_type| Kind::of(media_type) == kind);
        let is_multipart = holds_files.values().any(|&holds| holds)
            || (offers(Kind::Multipart) && !offers(Kind::Form));
        let media_type = if is_multipart { MULTIPART } else { FORM };
        Ok(Self {
            kind: Kind::of(media_type),
            media_type: media_type.into(),
            is_required: false,
            encoding: Arc::default(),
            holds_files,
        })
    }

    fn arguments<'a>(
        &mut self,
        walk: &Walk<'a>,
        owner: &Linked<'a>,
        schema: &'a Value,
    ) -> Result<Vec<Argument>, String> {
        let merged = Merged::of(walk, &[schema])?;
        let (is_record, mut arguments) =
            (self.kind <= Kind::Multipart && merged.is_record(), Vec::new());
        for field in merged.fields(walk)? {
            walk.spend(ARGUMENT_COST)?;
            let style = self.style(field.name);
            if self.kind == Kind::Multipart {
                let holds =
                    style.layout != Layout::Json && may_hold_files(walk, &field.schemas, 0)?;
                self.holds_files.insert(field.name.into(), holds);
            }
            // Authors seldom mark the body itself as required, so only `false` makes its fields optional.
            let need = match (field.is_required, owner.end["required"] == false) {
                (true, false) => Need::Always,
                (true, true) => Need::WithBody,
                (false, _) => Need::Optional,
            };
            if is_record {
                let schemas = field.schemas.iter().map(|schema| walk.share(schema)).collect();
                arguments.push(Argument {
                    style,
                    need,
                    ..Argument::new(field.name, Location::Field, schemas)
                });
            }
        }
        if is_record {
            return Ok(arguments);
        }
        let schema = match self.kind {
            Kind::Text => json!({ "type": "string" }).into(),
            Kind::Bytes => json!({ "type": "file" }).into(),
            _ => walk.share(schema),
        };
        // A required body that may be `{}` is sent as that when none is given.
        let may_be_empty = self.kind <= Kind::Multipart && merged.is_bare_object();
        Ok(vec![Argument {
            need: if may_be_empty { Need::Optional } else { Need::of(owner.end) },
            description: Some(walk.share(owner.nearest("description"))),
            ..Argument::new("body", Location::Body, vec![schema])
        }])
    }

    /// A stated style overrides the field's content type.
    pub(crate) fn style(&self, field: &str) -> Style {
        let encoding = &self.encoding[field];
        if ["style", "explode", "allowReserved"].iter().any(|key| encoding.get(key).is_some()) {
            return Style::of(encoding, Location::Field);
        }
        let is_json = |media_type: &str| {
            !media_type.contains([',', '*']) && Kind::of(media_type) == Kind::Json
        };
        if encoding["contentType"].as_str().is_some_and(is_json) {
            Layout::Json
        } else {
            Layout::Plain
        }
        .into()
    }

    /// How many objects deep in an argument a file can be. Anywhere else `binary` is just a string.
    pub(crate) fn file_depth(&self, argument: &Argument) -> Option<usize> {
        match (self.kind, argument.location) {
            (Kind::Bytes, Location::Body) => Some(0),
            (Kind::Multipart, Location::Body) => Some(1),
            (Kind::Multipart, Location::Field)
                if self.holds_files.get(&argument.wire) == Some(&true) =>
            {
                Some(0)
            }
            _ => None,
        }
    }
}

/// The offer that suits a model best, with a media type that has no wildcard.
fn choose<'a>(
    walk: &Walk<'a>,
    offers: Vec<(&'a str, &'a Value)>,
) -> Result<Option<(Kind, &'a str, &'a Value)>, String> {
    let mut ranked = Vec::new();
    for (name, media) in offers {
        let (is_binary, offered) =
            (Merged::of(walk, &[&media["schema"]])?.is_binary(), Kind::of(name));
        let kind = if is_binary { Kind::Bytes } else { offered };
        let media_type = match kind {
            _ if !name.contains('*') => name,
            Kind::Json => JSON,
            Kind::Text => "text/plain",
            _ => BINARY,
        };
        // JSON cannot carry a file, whatever a description offers.
        let rank = (
            kind != offered,
            name.contains('*'),
            offered,
            !name.starts_with(JSON),
            name.contains('+'),
        );
        ranked.push((rank, (kind, media_type, media)));
    }
    Ok(ranked.into_iter().min_by_key(|(rank, _)| *rank).map(|(_, offer)| offer))
}

/// Whether it is a file, a list of them, or a union that allows either.
fn may_hold_files<'a>(
    walk: &Walk<'a>,
    schemas: &[&'a Value],
    depth: usize,
) -> Result<bool, String> {
    let merged = Merged::of(walk, schemas)?;
    let list = Some(merged.get("items")).filter(|items| items.is_object());
    for inner in merged.branches().iter().chain(list).take_while(|_| depth < 3) {
        walk.spend(STEP)?;
        if may_hold_files(walk, &[inner], depth + 1)? {
            return Ok(true);
        }
    }
    Ok(merged.is_file(walk.description.dialect))
}
