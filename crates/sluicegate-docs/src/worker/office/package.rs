//! The ZIP archive that holds a document's parts, unpacked within a limit.

use super::DAMAGED;
use crate::normalize::one_line;
use percent_encoding::percent_decode_str;
use roxmltree::{Document, Node, ParsingOptions};
use serde_json::{Map, Value};
use sluicegate::egress::text::decode;
use std::collections::HashMap;
use std::io::{Cursor, Read, Write};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

const MAX_UNPACKED_BYTES: u64 = 256 << 20;

pub(super) struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    /// Each part's index, by its name in lower case. Programs disagree on case and slashes.
    indices: HashMap<String, usize>,
    bytes_left: u64,
}

/// One entry of a part's `.rels` file.
pub(super) struct Relationship {
    pub(super) id: String,
    /// The last segment of its type, such as `worksheet`.
    pub(super) kind: String,
    pub(super) part: String,
}

impl<'a> Package<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self, String> {
        let archive = ZipArchive::new(Cursor::new(bytes)).map_err(|_| DAMAGED)?;
        let entry = |index| Some((key(archive.name_for_index(index)?), index));
        let indices = (0..archive.len()).filter_map(entry).collect();
        Ok(Self { archive, indices, bytes_left: MAX_UNPACKED_BYTES })
    }

    fn unpack(&mut self, index: usize) -> Result<Vec<u8>, String> {
        let too_large = || {
            format!(
                "The document unpacks to more than the limit of {} MiB.",
                MAX_UNPACKED_BYTES >> 20
            )
        };
        let file = self.archive.by_index(index).map_err(|_| DAMAGED)?;
        let size = file.size();
        self.bytes_left = self.bytes_left.checked_sub(size).ok_or_else(too_large)?;
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(size + 1).read_to_end(&mut bytes).map_err(|_| DAMAGED)?;
        if bytes.len() as u64 == size { Ok(bytes) } else { Err(DAMAGED.into()) }
    }

    /// `None` if there is no such part.
    pub(super) fn bytes(&mut self, part: &str) -> Result<Option<Vec<u8>>, String> {
        self.indices.get(&key(part)).copied().map(|index| self.unpack(index)).transpose()
    }

    pub(super) fn text(&mut self, part: &str) -> Result<Option<String>, String> {
        Ok(self.bytes(part)?.map(|bytes| decode(&bytes, None).text.into_owned()))
    }

    pub(super) fn required(&mut self, part: &str) -> Result<String, String> {
        self.text(part)?.ok_or_else(|| DAMAGED.into())
    }

    pub(super) fn parts_ending_in(&self, ending: &str) -> Vec<String> {
        let mut parts: Vec<_> =
            self.indices.keys().filter(|it| it.ends_with(ending)).cloned().collect();
        parts.sort();
        parts
    }

    /// The relationships of a part, or of the package itself if the name is empty.
    pub(super) fn relationships(&mut self, part: &str) -> Result<Vec<Relationship>, String> {
        let (folder, name) = part.rsplit_once('/').unwrap_or(("", part));
        let Some(xml) = self.text(&format!("{folder}/_rels/{name}.rels"))? else {
            return Ok(Vec::new());
        };
        let relationship = |node: Node<'_, '_>| {
            Some(Relationship {
                id: node.attribute("Id")?.to_owned(),
                kind: node.attribute("Type")?.rsplit('/').next()?.to_owned(),
                part: join(part, node.attribute("Target")?),
            })
        };
        Ok(parse(&xml)?.descendants().filter_map(relationship).collect())
    }

    pub(super) fn main_part(&mut self) -> Option<String> {
        let relationships = self.relationships("").ok()?;
        relationships.into_iter().find(|it| it.kind == "officeDocument").map(|it| it.part)
    }

    /// The title, author and so on. All three families use Dublin Core's names.
    pub(super) fn metadata(&mut self) -> Map<String, Value> {
        let mut metadata = Map::new();
        for part in
            [self.parts_ending_in(".opf"), vec!["docProps/core.xml".into(), "meta.xml".into()]]
                .concat()
        {
            let Ok(Some(xml)) = self.text(&part) else { continue };
            let Ok(document) = parse(&xml) else { continue };
            for node in document.descendants() {
                let name = match node.tag_name().name() {
                    "creator" | "initial-creator" => "author",
                    "creation-date" => "created",
                    name @ ("title" | "subject" | "keywords" | "created" | "modified") => name,
                    _ => continue,
                };
                if let Some(value) = node.text().map(one_line).filter(|value| !value.is_empty()) {
                    metadata.entry(name).or_insert(value.into());
                }
            }
        }
        metadata
    }

    /// A new archive with some parts replaced. Pictures are emptied, which saves unpacking them.
    pub(super) fn repack(
        &mut self,
        replaced: &HashMap<String, impl AsRef<[u8]>>,
    ) -> Result<Vec<u8>, String> {
        let replaced: HashMap<_, _> =
            replaced.iter().map(|(part, content)| (key(part), content.as_ref())).collect();
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        for index in 0..self.archive.len() {
            let file = self.archive.by_index_raw(index).map_err(|_| DAMAGED)?;
            let (name, key) = (file.name().to_owned(), key(file.name()));
            let is_media = key
                .split('/')
                .any(|it| matches!(it, "media" | "pictures" | "embeddings" | "fonts"));
            let content = match replaced.get(&key).copied() {
                // It is in UTF-8 now, whatever its declaration says.
                Some(xml) if xml.starts_with(b"<?xml") => {
                    &xml[memchr::memmem::find(xml, b"?>").map_or(xml.len(), |at| at + 2)..]
                }
                Some(content) => content,
                None if is_media => &[],
                None => {
                    writer.raw_copy_file(file).map_err(|_| DAMAGED)?;
                    continue;
                }
            };
            writer.start_file(name, stored).map_err(|_| DAMAGED)?;
            writer.write_all(content).map_err(|_| DAMAGED)?;
        }
        Ok(writer.finish().map_err(|_| DAMAGED)?.into_inner())
    }
}

fn key(part: &str) -> String {
    let part = percent_decode_str(part).decode_utf8_lossy().replace('\\', "/");
    part.trim_start_matches('/').to_lowercase()
}

/// The part that `target` names, as seen from `part`.
pub(super) fn join(part: &str, target: &str) -> String {
    let mut segments: Vec<_> =
        if target.starts_with('/') { Vec::new() } else { part.split('/').collect() };
    segments.pop();
    for segment in target.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            name => segments.push(name),
        }
    }
    segments.join("/")
}

pub(super) fn parse(xml: &str) -> Result<Document<'_>, String> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    Document::parse_with_options(xml, options).map_err(|_| DAMAGED.into())
}

/// Looks names up without their namespace, which differs between a format's dialects.
pub(super) trait XmlExt<'a>: Copy {
    fn name(self) -> &'a str;
    fn attr(self, name: &str) -> Option<&'a str>;
    fn child(self, name: &str) -> Option<Self>;
}

impl<'a> XmlExt<'a> for Node<'a, 'a> {
    fn name(self) -> &'a str {
        self.tag_name().name()
    }

    /// Of `id` and `r:id`, it is the one with a namespace.
    fn attr(self, name: &str) -> Option<&'a str> {
        let named = self.attributes().filter(|attribute| attribute.name() == name);
        named.max_by_key(|attribute| attribute.namespace().is_some()).map(|it| it.value())
    }

    fn child(self, name: &str) -> Option<Self> {
        self.children().find(|child| child.name() == name)
    }
}
