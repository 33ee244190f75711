//! The gateway's own file: serving settings at the top, and a table for each source.

use super::hints::with_hint;
use super::mcp::{McpSettings, Text};
use super::{Config, ControlSettings, LocalKind, LocalSource, Source, hints, in_file, read_bytes};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_json::{Value, json};
use sluicegate::egress::text::decode;
use sluicegate::{Error, Result};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const SOURCES: &str = "sources";
/// The file's name for what `docs` calls `root`.
const DOCUMENTS: &str = "documents";

/// Reads the serving settings at the top of a TOML file.
///
/// # Errors
///
/// For a key that `T` does not have, or a value that does not fit. The error names the line.
pub fn file_settings<T: DeserializeOwned + JsonSchema>(path: &Path) -> Result<T> {
    let bytes = read_bytes(path)?;
    File(&decode(&bytes, None).text).serving().map_err(|error| in_file(path, &error))
}

/// The JSON Schema of a TOML file whose serving settings are `T`.
pub fn file_schema<T: JsonSchema>() -> Value {
    let mut generator = SchemaGenerator::default();
    let prefix = json!({ "type": "boolean", "default": true, "description": "Whether names begin with the source's name" });
    let mut kind = |schema: fn(&mut SchemaGenerator) -> schemars::Schema, key: &str| {
        let mut schema = schema(&mut generator).to_value();
        schema["required"] = json!([key]);
        schema["properties"]["prefix"] = prefix.clone();
        let controls = ControlSettings::json_schema(&mut generator).to_value();
        for (key, setting) in controls["properties"].as_object().into_iter().flatten() {
            schema["properties"][key] = setting.clone();
        }
        schema
    };
    let kinds = [
        kind(McpSettings::json_schema, "command"),
        kind(McpSettings::json_schema, "url"),
        kind(sluicegate_openapi::Settings::json_schema, "openapi"),
        #[cfg(feature = "docs")]
        with_root_renamed(kind(sluicegate_docs::Docs::json_schema, DOCUMENTS)),
    ];
    let mut schema = generator.into_root_schema_for::<T>().to_value();
    schema["title"] = json!("sluicegate.toml");
    schema["description"] = json!("The settings of `sluicegate serve`");
    schema["properties"][SOURCES] =
        json!({ "type": "object", "additionalProperties": { "oneOf": kinds } });
    schema["required"] = json!([SOURCES]);
    schema["additionalProperties"] = json!(false);
    schema
}

#[cfg(feature = "docs")]
fn with_root_renamed(mut schema: Value) -> Value {
    if let Some(keys) = schema["properties"].as_object_mut()
        && let Some(root) = keys.remove("root")
    {
        keys.insert(DOCUMENTS.into(), root);
    }
    schema
}

pub(super) fn parse(text: &str) -> Result<Config> {
    let file = File(text);
    let mut top = file.table()?;
    let mut config = Config::of(BTreeMap::new());
    if let Some(sources) = top.get_mut().remove(SOURCES) {
        for (name, table) in file.as_table(sources)?.into_inner() {
            let mut table = file.as_table(table)?;
            config
                .controls
                .insert(name.get_ref().to_string(), file.controls(name.span(), &mut table)?);
            config.sources.insert(name.get_ref().to_string(), file.source(name.span(), table)?);
        }
    }
    config.serving = file.decode(top)?;
    Ok(config)
}

/// The schema of each key.
fn keys_of<T: JsonSchema>() -> serde_json::Map<String, Value> {
    let schema = SchemaGenerator::default().into_root_schema_for::<T>().to_value();
    schema["properties"].as_object().cloned().unwrap_or_default()
}

/// The text of a file, for errors that point into it.
#[derive(Clone, Copy)]
struct File<'a>(&'a str);

impl<'a> File<'a> {
    fn table(self) -> Result<Spanned<DeTable<'a>>> {
        DeTable::parse(self.0).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            let before = self.0.get(..span.start).unwrap_or_default();
            let line = self.0.lines().nth(before.matches('\n').count()).unwrap_or_default();
            self.at(span, &with_hint(error.message(), hints::for_syntax(line)))
        })
    }

    fn as_table(self, value: Spanned<DeValue<'a>>) -> Result<Spanned<DeTable<'a>>> {
        let span = value.span();
        match value.into_inner() {
            DeValue::Table(table) => Ok(Spanned::new(span, table)),
            _ => Err(self.at(span, "write each source as a table, such as [sources.wiki]")),
        }
    }

    fn serving<T: DeserializeOwned + JsonSchema>(self) -> Result<T> {
        let mut top = self.table()?;
        top.get_mut().remove(SOURCES);
        self.settings(top)
    }

    /// Takes the keys that every kind of source has out of its table.
    fn controls(
        self,
        name: Range<usize>,
        table: &mut Spanned<DeTable<'a>>,
    ) -> Result<ControlSettings> {
        let known = keys_of::<ControlSettings>();
        let all = std::mem::take(table.get_mut()).into_iter();
        let (own, others) = all.partition(|(key, _)| known.contains_key(key.get_ref().as_ref()));
        *table.get_mut() = others;
        let controls: ControlSettings = self.settings(Spanned::new(table.span(), own))?;
        controls.rules.clone().build().map_err(|error| self.at(name, &format!("{error:?}")))?;
        Ok(controls)
    }

    fn source(self, name: Range<usize>, mut table: Spanned<DeTable<'a>>) -> Result<Source> {
        let keys = table.get_mut();
        let kinds = ["command", "url", "openapi", DOCUMENTS];
        let kind = match Vec::from_iter(kinds.into_iter().filter(|key| keys.contains_key(*key)))[..]
        {
            [kind] => kind,
            [] if let Some((key, hint)) = keys
                .keys()
                .find_map(|key| Some((key, hints::nearest(key.get_ref(), kinds.into_iter())?))) =>
            {
                return Err(
                    self.at(key.span(), &format!("there is no setting {}; {hint}", key.get_ref()))
                );
            }
            _ => {
                return Err(self.at(
                    name,
                    "a source needs exactly one of command, url, openapi and documents",
                ));
            }
        };
        if matches!(kind, "command" | "url") {
            let settings = self.settings::<McpSettings>(table)?;
            let texts =
                settings.env.values().chain(settings.headers.values()).chain(&settings.bearer);
            if texts
                .chain(&settings.url)
                .any(|text| matches!(text, Text::Plain(text) if hints::is_variable(text)))
            {
                return Err(
                    self.at(name, r#"${NAME} would be sent as it stands; write { env = "NAME" }"#)
                );
            }
            let source = settings.resolve();
            return Ok(Source::Mcp(
                source.map_err(|error| self.at(name, &format!("{error:?}")))?.into(),
            ));
        }
        let has_prefix = match keys.remove("prefix") {
            Some(flag) => flag
                .get_ref()
                .as_bool()
                .ok_or_else(|| self.at(flag.span(), "write true or false"))?,
            None => true,
        };
        if let Some(folders) = keys.remove(DOCUMENTS)
            && let Some(twice) = keys.insert(Spanned::new(folders.span(), "root".into()), folders)
        {
            return Err(self.at(twice.span(), "list every folder in documents"));
        }
        let written = self.decode(table.clone())?;
        let kind = match kind {
            #[cfg(feature = "docs")]
            DOCUMENTS => LocalKind::Documents(self.settings(table)?),
            #[cfg(not(feature = "docs"))]
            DOCUMENTS => return Err(self.at(name, "documents need a build with the docs feature")),
            _ => LocalKind::Api(self.settings::<sluicegate_openapi::Settings>(table)?.into()),
        };
        Ok(Source::Local(LocalSource { kind, has_prefix, written }.into()))
    }

    /// Tries each key alone first, since serde neither refuses nor locates those of a flattened struct.
    fn settings<T: DeserializeOwned + JsonSchema>(self, table: Spanned<DeTable<'a>>) -> Result<T> {
        let known = keys_of::<T>();
        for (key, value) in table.get_ref() {
            let name: &str = key.get_ref();
            if !known.contains_key(name) {
                let controls = keys_of::<ControlSettings>();
                let hint =
                    hints::for_key(name, known.keys().chain(controls.keys()).map(String::as_str));
                let message = with_hint(&format!("there is no setting {name}"), hint.as_deref());
                return Err(self.at(key.span(), &message));
            }
            let alone = DeTable::from_iter([(key.clone(), value.clone())]);
            match self.decode::<T>(Spanned::new(value.span(), alone)) {
                // The decoder's own message would quote the secret.
                Err(_) if known[name].to_string().contains("SecretSource") => {
                    return Err(
                        self.at(value.span(), r#"write { env = "NAME" } or { file = "PATH" }"#)
                    );
                }
                decoded => _ = decoded?,
            }
        }
        self.decode(table)
    }

    fn decode<T: Deserialize<'a>>(self, table: Spanned<DeTable<'a>>) -> Result<T> {
        let span = table.span();
        T::deserialize(table.into_deserializer()).map_err(|error| {
            let message = with_hint(error.message(), hints::for_type(error.message()));
            self.at(error.span().unwrap_or(span), &message)
        })
    }

    /// The line itself is not quoted, since it may hold a secret.
    fn at(self, span: Range<usize>, message: &str) -> Error {
        let before = self.0.get(..span.start).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Error::new(format!("line {line}, column {column}: {message}"))
    }
}
