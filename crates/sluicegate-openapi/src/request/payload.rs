//! The bytes of a request's body.

use crate::media::{BINARY, Format, JSON};
use crate::naming::hex;
use crate::operation::{Argument, BodyArguments, Location, Offer, is_file_object};
use crate::style::Layout;
use crate::tree::Tree;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use sha2::{Digest, Sha256};
use sluicegate::{Error, Result};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) struct Payload {
    pub(super) content_type: String,
    pub(super) bytes: Vec<u8>,
}

impl Payload {
    /// `None` if an optional body has nothing in it.
    pub(super) fn new(
        offer: &Offer,
        body: &BodyArguments,
        given: &[(&Argument, &Tree)],
    ) -> Result<Option<Self>> {
        let at = |location| given.iter().filter(move |(argument, _)| argument.location == location);
        let whole = at(Location::Body).next().map(|&(_, value)| value);
        let fields: Vec<_> = match whole {
            Some(whole) => whole.members().collect(),
            None => {
                at(Location::Field).map(|&(argument, value)| (&*argument.wire, value)).collect()
            }
        };
        let bytes = match (offer.format, whole) {
            (Format::Json, Some(value)) => value.to_string().into(),
            (Format::Text, Some(value)) => value.text().into_owned().into(),
            (Format::Bytes, Some(file)) => {
                let declared = Some(&*offer.media_type).filter(|&media_type| media_type != BINARY);
                let content_type = file_type(file, declared).to_owned();
                return Ok(Some(Self { content_type, bytes: contents("body", file)? }));
            }
            (_, None) if fields.is_empty() && !offer.is_required() => return Ok(None),
            (Format::Form, Some(Tree::String(form))) => form.as_bytes().to_vec(),
            (_, Some(value)) if !value.is_object() => {
                return Err(Error::arguments("the body must be an object of the form's fields"));
            }
            (Format::Multipart, _) => return multipart(offer, body, &fields).map(Some),
            (Format::Form, _) => {
                let pairs =
                    fields.iter().flat_map(|&(name, value)| offer.style(name).pairs(name, value));
                pairs.collect::<Vec<_>>().join("&").into()
            }
            _ => Tree::object(fields.iter().map(|&(name, value)| (name, value.clone())))
                .to_string()
                .into(),
        };
        Ok(Some(Self { content_type: offer.media_type.clone(), bytes }))
    }
}

fn multipart(offer: &Offer, body: &BodyArguments, fields: &[(&str, &Tree)]) -> Result<Payload> {
    let mut parts = Vec::new();
    for &(name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        parts.extend(parts_of(offer, name, value, body.holds_files.get(name).copied())?);
    }
    // No content can hold its own digest, so no content can forge this boundary.
    let digest = parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    let boundary = hex(&digest[..20]);
    let mut bytes = Vec::new();
    for part in &parts {
        bytes.extend([b"--", boundary.as_bytes(), b"\r\n", part, b"\r\n"].concat());
    }
    bytes.extend(format!("--{boundary}--\r\n").bytes());
    Ok(Payload { content_type: format!("multipart/form-data; boundary={boundary}"), bytes })
}

/// `holds_files` is `None` for a field that the schema does not name.
fn parts_of(
    offer: &Offer,
    name: &str,
    value: &Tree,
    holds_files: Option<bool>,
) -> Result<Vec<Vec<u8>>> {
    let is_upload = |item: &Tree| {
        is_file_object(item)
            && holds_files.unwrap_or(item.get("base64").or(item.get("filename")).is_some())
    };
    let declared = offer.part_type(name);
    let layout = offer.style(name).layout;
    let items =
        if layout == Layout::Json { std::slice::from_ref(value) } else { value.one_or_many() };
    if !matches!(layout, Layout::Plain | Layout::Json) && !items.iter().any(is_upload) {
        let texts = layout.spread(name, value, str::to_owned);
        return Ok(texts
            .iter()
            .map(|(name, text)| part(name, None, None, text.as_bytes()))
            .collect());
    }
    let mut parts = Vec::new();
    for item in items {
        parts.push(if is_upload(item) {
            let filename = item["filename"].as_str().unwrap_or(name);
            part(name, Some(filename), Some(file_type(item, declared)), &contents(name, item)?)
        } else {
            let media_type = declared.or((item.is_object() || item.is_array()).then_some(JSON));
            part(name, None, media_type, item.text().as_bytes())
        });
    }
    Ok(parts)
}

fn part(name: &str, filename: Option<&str>, media_type: Option<&str>, bytes: &[u8]) -> Vec<u8> {
    let quoted = |text: &str| text.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
    let mut head = format!("Content-Disposition: form-data; name=\"{}\"", quoted(name));
    if let Some(filename) = filename {
        head += &format!("; filename=\"{}\"", quoted(filename));
    }
    if let Some(media_type) = media_type {
        head += &format!("\r\nContent-Type: {}", media_type.replace(['\r', '\n'], ""));
    }
    [head.as_bytes(), b"\r\n\r\n", bytes].concat()
}

fn file_type<'a>(file: &'a Tree, declared: Option<&'a str>) -> &'a str {
    let guessed = || mime_guess::from_path(file["filename"].as_str()?).first_raw();
    file["content_type"].as_str().or(declared).or_else(guessed).unwrap_or(BINARY)
}

fn contents(name: &str, file: &Tree) -> Result<Vec<u8>> {
    match (file["base64"].as_str(), file["text"].as_str()) {
        (Some(encoded), None) => BASE64
            .decode(encoded.replace(char::is_whitespace, ""))
            .map_err(|_| Error::arguments(format!("`{name}.base64` is not valid base64"))),
        (None, Some(text)) => Ok(text.into()),
        _ => Err(Error::arguments(format!("`{name}` needs either `base64` or `text`"))),
    }
}
