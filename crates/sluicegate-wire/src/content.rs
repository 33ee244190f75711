//! The blocks that results and messages are made of.

use crate::json::{self, ObjectWriter};
use crate::revision::Revision;
use base64::Engine;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One block of a tool's result or of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Content {
    /// What the block holds.
    #[serde(flatten)]
    pub block: Block,
    /// Hints on who the block is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Box<Annotations>>,
    /// The block's `_meta`.
    #[serde(rename = "_meta", default, skip_serializing_if = "Map::is_empty")]
    pub meta: Map<String, Value>,
}

/// The kinds of [`Content`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Block {
    /// Text.
    Text {
        /// The text.
        text: String,
    },
    /// An image.
    Image {
        /// The bytes, in base64.
        data: String,
        /// Such as `image/png`.
        mime_type: String,
    },
    /// A sound.
    Audio {
        /// The bytes, in base64.
        data: String,
        /// Such as `audio/wav`.
        mime_type: String,
    },
    /// A resource that the client can read if it wants to.
    ResourceLink {
        /// Where it is.
        uri: String,
        /// What it is called.
        name: String,
        /// What it holds.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        description: Option<String>,
        /// Its media type.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mime_type: Option<String>,
    },
    /// A resource, with its contents.
    Resource {
        /// The contents.
        resource: Box<ResourceContents>,
    },
}

impl Content {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Block::Text { text: text.into() }.into()
    }

    /// An image, from its encoded bytes.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Block::Image { data: base64(bytes.as_ref()), mime_type: mime_type.into() }.into()
    }

    /// A sound, from its encoded bytes.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Block::Audio { data: base64(bytes.as_ref()), mime_type: mime_type.into() }.into()
    }

    /// A link to a resource.
    pub fn link(uri: impl Into<String>, name: impl Into<String>) -> Self {
        Block::ResourceLink {
            uri: uri.into(),
            name: name.into(),
            description: None,
            mime_type: None,
        }
        .into()
    }

    /// A resource, embedded whole.
    pub fn resource(contents: ResourceContents) -> Self {
        Block::Resource { resource: Box::new(contents) }.into()
    }

    /// Attaches hints on who the block is for.
    #[must_use]
    pub fn annotated(mut self, annotations: Annotations) -> Self {
        self.annotations = Some(Box::new(annotations));
        self
    }

    /// The text, if this is a text block.
    pub fn as_text(&self) -> Option<&str> {
        match &self.block {
            Block::Text { text } => Some(text),
            _ => None,
        }
    }

    pub(crate) fn size(&self) -> usize {
        match &self.block {
            Block::Text { text } => text.len(),
            Block::Image { data, .. } | Block::Audio { data, .. } => data.len(),
            Block::ResourceLink { uri, .. } => uri.len(),
            Block::Resource { resource } => resource.size(),
        }
    }

    /// Writes the block. One that `revision` lacks would fail the whole result, so it becomes text.
    pub(crate) fn write(&self, out: &mut Vec<u8>, revision: Revision) {
        let mut media = |tag, data, mime_type| {
            self.write_with(out, tag, |block| {
                block.text("data", data);
                block.text("mimeType", mime_type);
            })
        };
        match &self.block {
            Block::Text { text } => {
                self.write_with(out, r#""type":"text""#, |block| block.text("text", text))
            }
            Block::Image { data, mime_type } => media(r#""type":"image""#, data, mime_type),
            Block::Audio { mime_type, .. } if revision < Revision::V2025_03_26 => {
                Self::text(format!("[{mime_type} audio, which this client cannot receive]"))
                    .write(out, revision);
            }
            Block::ResourceLink { uri, name, .. } if revision < Revision::V2025_06_18 => {
                Self::text(format!("{name}: {uri}")).write(out, revision);
            }
            Block::Audio { data, mime_type } => media(r#""type":"audio""#, data, mime_type),
            Block::Resource { resource } => self.write_with(out, r#""type":"resource""#, |block| {
                resource.write(block.key("resource"))
            }),
            Block::ResourceLink { .. } => json::write(out, self),
        }
    }

    fn write_with(
        &self,
        out: &mut Vec<u8>,
        tag: &str,
        members: impl FnOnce(&mut ObjectWriter<'_>),
    ) {
        ObjectWriter::write(out, |block| {
            block.splice(tag);
            members(block);
            block.optional("annotations", self.annotations.as_ref());
            block.optional("_meta", Some(&self.meta).filter(|meta| !meta.is_empty()));
        });
    }
}

fn base64(bytes: &[u8]) -> String {
    cfg_select! {
        any(target_arch = "x86_64", all(target_arch = "aarch64", target_feature = "neon")) => {
            base64::engine::Simd::standard(base64::engine::general_purpose::PAD).encode(bytes)
        }
        _ => base64::prelude::BASE64_STANDARD.encode(bytes),
    }
}

impl From<Block> for Content {
    fn from(block: Block) -> Self {
        Self { block, annotations: None, meta: Map::new() }
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

/// The text or bytes of a resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ResourceContents {
    /// Where it is. A resource's handler may leave this empty to mean the URI that was read.
    pub uri: String,
    /// Its media type. A resource's handler may leave this out to mean the declared one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
    /// The contents, if they are text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The contents in base64, if they are bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blob: Option<String>,
    /// The contents' `_meta`.
    #[serde(rename = "_meta", default, skip_serializing_if = "Map::is_empty")]
    pub meta: Map<String, Value>,
}

impl ResourceContents {
    /// Contents that are text.
    pub fn text(uri: impl Into<String>, text: impl Into<String>) -> Self {
        Self { uri: uri.into(), text: Some(text.into()), ..Self::default() }
    }

    /// Contents that are bytes.
    pub fn bytes(uri: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self { uri: uri.into(), blob: Some(base64(bytes.as_ref())), ..Self::default() }
    }

    /// Sets the media type.
    #[must_use]
    pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.mime_type = Some(mime_type.into());
        self
    }

    pub(crate) fn size(&self) -> usize {
        self.text.iter().chain(&self.blob).map(String::len).sum()
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        ObjectWriter::write(out, |contents| {
            contents.text("uri", &self.uri);
            for (key, value) in
                [("mimeType", &self.mime_type), ("text", &self.text), ("blob", &self.blob)]
            {
                if let Some(value) = value {
                    contents.text(key, value);
                }
            }
            contents.optional("_meta", Some(&self.meta).filter(|meta| !meta.is_empty()));
        });
    }
}

/// Hints that help a client decide what to show, and to whom.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Annotations {
    /// Who it is for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub audience: Vec<Role>,
    /// From 0, optional, to 1, essential.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<f64>,
    /// When it last changed, in ISO 8601.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_modified: Option<String>,
}

/// A side of a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The person.
    User,
    /// The model.
    Assistant,
}

/// A picture for a server, tool, prompt or resource. A `&str` converts to one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Icon {
    /// An `https` or `data` URI.
    pub src: String,
    /// Such as `image/png`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
    /// Such as `48x48`, or `any`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<String>,
    /// The background that it suits: `light` or `dark`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub theme: Option<String>,
}

impl From<&str> for Icon {
    fn from(src: &str) -> Self {
        Self { src: src.to_owned(), ..Self::default() }
    }
}
