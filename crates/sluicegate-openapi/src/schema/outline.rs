//! The fields of a schema by name alone, as `_fields` addresses them: through lists and unions.

use super::merged::{Direction, Field, Merged};
use crate::description::Walk;
use crate::tree::Tree;

/// How many lists and unions within one another are looked through.
const MAX_WRAPPERS: usize = 4;
const MAX_OUTLINE_DEPTH: usize = 3;

/// The fields of an object, of a list's items, or of any branch of a union.
pub(crate) fn fields_within(walk: &Walk<'_>, schemas: &[Tree], direction: Direction) -> Vec<Field> {
    let mut fields = Vec::new();
    // A walk that is spent leaves the fields that it found.
    _ = collect(walk, schemas, direction, MAX_WRAPPERS, &mut fields);
    fields.retain(|field| !field.is_excluded && !field.schemas.is_empty());
    fields.sort_by(|a, b| a.name.cmp(&b.name));
    fields.dedup_by(|a, b| a.name == b.name);
    fields
}

fn collect(
    walk: &Walk<'_>,
    schemas: &[Tree],
    direction: Direction,
    wrappers: usize,
    fields: &mut Vec<Field>,
) -> Result<(), String> {
    let merged = Merged::of(walk, schemas)?;
    fields.extend(merged.fields(walk, direction, &[])?);
    if wrappers > 0 {
        for inner in merged.all("items").chain(merged.branches()) {
            collect(walk, std::slice::from_ref(inner), direction, wrappers - 1, fields)?;
        }
    }
    Ok(())
}

/// The schemas of the field at a dotted path. The error lists the names where the path goes wrong.
pub(crate) fn find_field(
    walk: &Walk<'_>,
    mut schemas: Vec<Tree>,
    mut path: &str,
    direction: Direction,
) -> Result<Vec<Tree>, String> {
    while !path.is_empty() {
        let fields = fields_within(walk, &schemas, direction);
        // A name may hold dots itself.
        let found = fields.iter().rev().find_map(|field| {
            let rest = path.strip_prefix(&*field.name)?.trim_start_matches("[]");
            Some((field, if rest.is_empty() { rest } else { rest.strip_prefix('.')? }))
        });
        let Some((field, rest)) = found else {
            let names: Vec<_> = fields.iter().map(|field| &*field.name).collect();
            return Err(format!(
                "there is no `{path:.100}` among the fields: {:.1500}",
                names.join(", ")
            ));
        };
        (schemas, path) = (field.schemas.clone(), rest);
    }
    Ok(schemas)
}

/// A reply's fields, as in `id, user{id, login}`, to the greatest depth that fits the budget.
pub(crate) fn outline(walk: &Walk<'_>, schema: &Tree, budget: usize) -> String {
    let mut best = String::new();
    for depth in 1..=MAX_OUTLINE_DEPTH {
        let mut text = String::new();
        write_outline(walk, std::slice::from_ref(schema), depth, budget, &mut text);
        if text.len() > budget {
            return if depth == 1 { format!("{text}, ...") } else { best };
        }
        best = text;
    }
    best
}

fn write_outline(
    walk: &Walk<'_>,
    schemas: &[Tree],
    depth: usize,
    budget: usize,
    text: &mut String,
) {
    for (index, field) in fields_within(walk, schemas, Direction::Reply).iter().enumerate() {
        if text.len() > budget {
            return;
        }
        *text += &format!("{}{:.100}", if index > 0 { ", " } else { "" }, field.name);
        if fields_within(walk, &field.schemas, Direction::Reply).is_empty() {
            continue;
        }
        text.push('{');
        match depth {
            1 => *text += "...",
            _ => write_outline(walk, &field.schemas, depth - 1, budget, text),
        }
        text.push('}');
    }
}
