//! The bytes of a request's body.

use crate::body::{BINARY, Body, JSON, Kind};
use crate::operation::{Argument, Location};
use crate::style::{Layout, Style, plain};
use crate::walk::members;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use serde_json::Value;
use sha2::{Digest, Sha256};
use sluicegate::{Error, Result};

/// The members of the object by which a model gives a file.
pub(crate) const FILE_KEYS: [&str; 4] = ["base64", "text", "filename", "content_type"];
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

impl Body {
    /// The content type and the bytes, or `None` if an optional body has nothing in it.
    pub(crate) fn encode(
        &self,
        given: &[(&Argument, &Value)],
    ) -> Result<Option<(String, Vec<u8>)>> {
        let at = |location| given.iter().filter(move |(argument, _)| argument.location == location);
        let whole = at(Location::Body).next().map(|(_, value)| *value);
        let loose = whole
            .into_iter()
            .flat_map(members)
            .map(|(name, value)| (name, self.style(name), value));
        let fields: Vec<_> = at(Location::Field)
            .map(|(argument, value)| (&*argument.wire, argument.style, *value))
            .chain(loose)
            .collect();
        let bytes = match (self.kind, whole) {
            (Kind::Json, Some(value)) => value.to_string().into(),
            (Kind::Text, Some(value)) => plain(value).into(),
            (Kind::Bytes, Some(file)) => {
                let declared = Some(&*self.media_type).filter(|&media_type| media_type != BINARY);
                return Ok(Some((file_type(file, declared).to_owned(), contents("body", file)?)));
            }
            (_, None) if fields.is_empty() && !self.is_required => return Ok(None),
            (Kind::Multipart, _) => return self.multipart(&fields).map(Some),
            (Kind::Form, _) => {
                let pairs =
                    fields.iter().flat_map(|&(name, style, value)| style.pairs(name, value));
                Vec::from_iter(pairs).join("&").into()
            }
            _ => Value::from_iter(fields.iter().map(|&(name, _, value)| (name, value.clone())))
                .to_string()
                .into(),
        };
        Ok(Some((self.media_type.clone(), bytes)))
    }

    fn multipart(&self, fields: &[(&str, Style, &Value)]) -> Result<(String, Vec<u8>)> {
        let mut parts = Vec::new();
        for &(name, style, value) in fields.iter().filter(|(.., value)| !value.is_null()) {
            parts.extend(self.parts(name, style.layout, value)?);
        }
        // No content can hold its own digest, so no content can forge this boundary.
        let digest =
            parts.iter().fold(Sha256::new(), |digest, part| digest.chain_update(part)).finalize();
        let boundary: String = digest[..20].iter().map(|byte| format!("{byte:02x}")).collect();
        let mut bytes: Vec<u8> = parts
            .iter()
            .flat_map(|part| [b"--", boundary.as_bytes(), b"\r\n", part, b"\r\n"].concat())
            .collect();
        bytes.extend(format!("--{boundary}--\r\n").bytes());
        Ok((format!("multipart/form-data; boundary={boundary}"), bytes))
    }

    fn parts(&self, name: &str, layout: Layout, value: &Value) -> Result<Vec<Vec<u8>>> {
        let declared =
            self.encoding[name]["contentType"].as_str().filter(|name| !name.contains([',', '*']));
        let items = value
            .as_array()
            .filter(|_| layout != Layout::Json)
            .map_or(std::slice::from_ref(value), Vec::as_slice);
        if !matches!(layout, Layout::Plain | Layout::Json)
            && !items.iter().any(|item| self.is_upload(name, item))
        {
            let texts = layout.spread(name, value, str::to_owned);
            return Ok(texts
                .iter()
                .map(|(name, text)| part(name, None, None, text.as_bytes()))
                .collect());
        }
        let write = |item: &Value| {
            if self.is_upload(name, item) {
                let filename = item["filename"].as_str().unwrap_or(name);
                return Ok(part(
                    name,
                    Some(filename),
                    Some(file_type(item, declared)),
                    &contents(name, item)?,
                ));
            }
            let media_type = declared.or((item.is_object() || item.is_array()).then_some(JSON));
            Ok(part(name, None, media_type, plain(item).as_bytes()))
        };
        items.iter().map(write).collect()
    }

    /// A field that the schema does not name is a file only if it could hardly be anything else.
    fn is_upload(&self, field: &str, value: &Value) -> bool {
        let looks_like_one = || value.get("base64").or(value.get("filename")).is_some();
        value.is_object()
            && members(value).all(|(key, _)| FILE_KEYS.contains(&key))
            && self.holds_files.get(field).copied().unwrap_or_else(looks_like_one)
    }
}

fn part(name: &str, filename: Option<&str>, media_type: Option<&str>, bytes: &[u8]) -> Vec<u8> {
    let quoted = |text: &str| text.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
    let mut head = format!("Content-Disposition: form-data; name=\"{}\"", quoted(name));
    head.extend(filename.map(|filename| format!("; filename=\"{}\"", quoted(filename))));
    head.extend(
        media_type.map(|name| format!("\r\nContent-Type: {}", name.replace(['\r', '\n'], ""))),
    );
    [head.as_bytes(), b"\r\n\r\n", bytes].concat()
}

fn file_type<'a>(file: &'a Value, declared: Option<&'a str>) -> &'a str {
    let guessed = || mime_guess::from_path(file["filename"].as_str()?).first_raw();
    file["content_type"].as_str().or(declared).or_else(guessed).unwrap_or(BINARY)
}

fn contents(name: &str, file: &Value) -> Result<Vec<u8>> {
    match (file["base64"].as_str(), file["text"].as_str()) {
        (Some(encoded), None) => BASE64
            .decode(encoded.replace(char::is_whitespace, ""))
            .map_err(|_| Error::arguments(format!("`{name}.base64` is not valid base64"))),
        (None, Some(text)) => Ok(text.into()),
        _ => Err(Error::arguments(format!("`{name}` needs either `base64` or `text`"))),
    }
}
