//! Finds a book's chapters, in reading order.

use super::package::{Package, XmlExt, join, parse};
use super::{Body, DAMAGED, Section};
use crate::worker::html::Html;
use crate::worker::page::Gap;
use std::collections::HashMap;

const PROTECTED: &str = "The book is protected by DRM, so its text cannot be read.";
/// Every chapter applies the book's stylesheets, so together they are cut to this size.
const MAX_CSS_BYTES: usize = 64 << 10;

pub(super) fn chapters(package: &mut Package<'_>) -> Result<Vec<Section>, String> {
    let container = package.required("META-INF/container.xml")?;
    let container = parse(&container)?;
    let root = container.descendants().find_map(|node| node.attr("full-path")).ok_or(DAMAGED)?;
    let book = package.required(root)?;
    let book = parse(&book)?;
    let items = book.descendants().filter_map(|item| item.attr("id").zip(item.attr("href")));
    let items: HashMap<_, _> = items.collect();
    // Fonts are often encrypted in a book that is free to read.
    let encrypted = package.text("META-INF/encryption.xml")?.unwrap_or_default();
    let mut css = String::new();
    for part in package.parts_ending_in(".css") {
        css += &package.text(&part)?.unwrap_or_default();
    }
    css.truncate(css.floor_char_boundary(MAX_CSS_BYTES));

    let mut chapters = Vec::new();
    for id in
        book.descendants().filter(|it| it.name() == "itemref").filter_map(|it| it.attr("idref"))
    {
        let part = join(root, items.get(id).ok_or(DAMAGED)?);
        if encrypted.contains(&part) {
            return Err(PROTECTED.into());
        }
        let Some(source) = package.text(&part)? else {
            chapters.push(Section { gaps: vec![Gap::Missing], ..Section::default() });
            continue;
        };
        // A chapter is XML even if it does not say so.
        let source = if source.starts_with("<?xml") { source } else { format!("<?xml?>{source}") };
        let mut html = Html::parse(source, None)?;
        html.add_stylesheet(&css);
        let title = html.headings().next().map_or_else(|| html.title(), |(_, heading)| heading);
        chapters.push(Section {
            title: Some(title),
            body: Body::Html(Box::new(html)),
            gaps: Vec::new(),
        });
    }
    Ok(chapters)
}
