//! One media type in which an operation takes its body, and the arguments that fill it.

use super::argument::name_arguments;
use super::{Argument, Location, Need};
use crate::description::{STEP, Walk};
use crate::media::{Format, essence};
use crate::schema::{Direction, Merged};
use crate::style::{Layout, Style};
use crate::tree::Tree;
use serde_json::json;
use std::collections::HashMap;

/// How many lists and unions within one another may still hold a file.
const MAX_FILE_WRAPPERS: usize = 3;

#[derive(Clone)]
pub(crate) struct Offer {
    pub(crate) format: Format,
    /// Without a wildcard.
    pub(crate) media_type: String,
    /// As the description spells it, perhaps with a wildcard.
    pub(super) range: String,
    pub(super) schema: Tree,
    /// OpenAPI's `encoding`: how each field of a form is written.
    pub(crate) encoding: Tree,
    /// The request body's `required`, which may be absent.
    pub(super) required: Tree,
    pub(super) description: Tree,
    /// Whether its fields are Swagger 2.0 `formData` parameters.
    pub(super) is_form_data: bool,
    /// Whether it is a list of steps (RFC 6902).
    pub(super) is_json_patch: bool,
    /// Whether to leave out a field that only asks for the credential again.
    pub(super) omits_credential: bool,
}

#[derive(Default)]
pub(crate) struct BodyArguments {
    pub(crate) arguments: Vec<Argument>,
    /// For each declared field of a multipart body, whether it may hold files.
    pub(crate) holds_files: HashMap<String, bool>,
}

impl Offer {
    pub(crate) fn is_required(&self) -> bool {
        self.required.is_true()
    }

    /// Whether null in it always means "remove this" (RFC 7396).
    pub(crate) fn is_merge_patch(&self) -> bool {
        essence(&self.media_type).ends_with("merge-patch+json")
    }

    /// The body's fields if it is a plain object, and otherwise one argument, `body`. They are
    /// worked out when needed, since most operations of a large API are never called. If `given`
    /// names a subtype, they are that subtype's.
    pub(crate) fn arguments(
        &self,
        walk: &Walk<'_>,
        parameters: &[Argument],
        given: &Tree,
    ) -> Result<BodyArguments, String> {
        let merged = Merged::of(walk, std::slice::from_ref(&self.schema))?;
        let all = self.arguments_for(walk, &merged, parameters, &[])?;
        let discriminator = all.arguments.iter().find(|argument| {
            argument.location == Location::Field && merged.discriminator() == Some(&argument.wire)
        });
        match discriminator.and_then(|argument| given[&argument.name].as_str()) {
            Some(tag) => self.arguments_for(walk, &merged, parameters, &[tag]),
            None => Ok(all),
        }
    }

    fn arguments_for(
        &self,
        walk: &Walk<'_>,
        merged: &Merged,
        parameters: &[Argument],
        tags: &[&str],
    ) -> Result<BodyArguments, String> {
        let mut body = BodyArguments::default();
        let is_record = self.format.has_fields() && merged.is_record();
        let security = walk.description.security();
        let mut fields = Vec::new();
        if is_record || self.format == Format::Multipart {
            fields = merged.fields(walk, Direction::Request, tags)?;
        }
        for field in fields {
            if field.is_excluded
                || (self.omits_credential
                    && security.is_repeated_by(&field.name, field.description()))
            {
                continue;
            }
            let style = self.style(&field.name);
            let mut holds_files = false;
            if self.format == Format::Multipart && !field.schemas.is_empty() {
                holds_files = style.layout != Layout::Json
                    && may_hold_files(walk, &field.schemas, MAX_FILE_WRAPPERS)?;
                body.holds_files.insert(field.name.to_string(), holds_files);
            }
            // Authors seldom mark the body itself as required, so only `false` makes its fields optional.
            // A required name that no schema describes is most often a mistake.
            let need =
                match (field.is_required && !field.schemas.is_empty(), self.required.is_false()) {
                    (true, false) => Need::Always,
                    (true, true) => Need::WithBody,
                    (false, _) => Need::Optional,
                };
            body.arguments.push(Argument {
                style,
                need,
                note: field.note,
                file_depth: holds_files.then_some(0),
                ..Argument::new(&field.name, Location::Field, field.schemas)
            });
        }
        if !is_record {
            body.arguments = vec![self.whole_body(merged)];
        }
        name_arguments(&mut body.arguments, parameters);
        Ok(body)
    }

    fn whole_body(&self, merged: &Merged) -> Argument {
        let (schema, file_depth) = match self.format {
            // JSON is YAML too.
            Format::Text if essence(&self.media_type).ends_with("yaml") => {
                (json!({ "type": ["string", "object"] }).into(), None)
            }
            Format::Text => (json!({ "type": "string" }).into(), None),
            Format::Bytes => (json!({ "type": "file" }).into(), Some(0)),
            Format::Multipart => (self.schema.clone(), Some(1)),
            Format::Json | Format::Form => (self.schema.clone(), None),
        };
        // A required body that may be `{}` is sent as that when none is given.
        let may_be_empty = self.format.has_fields() && merged.is_bare_object();
        Argument {
            need: if self.is_required() && !may_be_empty { Need::Always } else { Need::Optional },
            description: self.description.clone(),
            file_depth,
            ..Argument::new("body", Location::Body, vec![schema])
        }
    }

    /// How a form's field is written. A stated style overrides the field's content type.
    pub(crate) fn style(&self, field: &str) -> Style {
        if self.is_form_data {
            return Style::of_swagger(&self.schema["properties"][field]);
        }
        let encoding = &self.encoding[field];
        if ["style", "explode", "allowReserved"].iter().any(|key| encoding.get(key).is_some()) {
            return Style::of(encoding);
        }
        let is_json =
            self.part_type(field).is_some_and(|media_type| Format::of(media_type) == Format::Json);
        Style::from(if is_json { Layout::Json } else { Layout::Plain })
    }

    /// The content type of a form's field, if the description names just one.
    pub(crate) fn part_type(&self, field: &str) -> Option<&str> {
        self.encoding[field]["contentType"]
            .as_str()
            .filter(|media_type| !media_type.contains([',', '*']))
    }
}

/// Whether it is a file, a list of them, or a union that allows either.
pub(super) fn may_hold_files(
    walk: &Walk<'_>,
    schemas: &[Tree],
    wrappers: usize,
) -> Result<bool, String> {
    let merged = Merged::of(walk, schemas)?;
    if wrappers > 0 {
        let items = Some(merged.get("items")).filter(|items| items.is_object());
        for inner in merged.branches().iter().chain(items) {
            walk.spend(STEP)?;
            if may_hold_files(walk, std::slice::from_ref(inner), wrappers - 1)? {
                return Ok(true);
            }
        }
    }
    Ok(merged.is_file(walk.description.dialect))
}
