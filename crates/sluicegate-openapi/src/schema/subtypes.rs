//! Folds the fields of a discriminator's subtypes into their base.

use super::merged::{Direction, Field, Merged};
use crate::description::{STEP, Walk};
use crate::tree::Tree;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

/// With more subtypes than this, one's fields appear only once a value names it.
const MAX_FOLDED: usize = 64;
const MAX_TAGS_NAMED: usize = 6;

struct Subtype {
    /// The value of the discriminator that picks it.
    tag: String,
    schema: Tree,
}

/// What several subtypes say of one field that their base lacks.
#[derive(Default)]
struct Variants<'t> {
    tags: Vec<&'t str>,
    schemas: Vec<Tree>,
}

impl Merged {
    /// The property that picks a subtype. Beside a union, the branches already say everything.
    pub(crate) fn discriminator(&self) -> Option<&str> {
        let discriminator = self.get("discriminator");
        let name = discriminator.as_str().or(discriminator["propertyName"].as_str());
        name.filter(|_| self.branches().is_empty())
    }

    /// Its properties, with those of the subtypes that `tags` pick, or of all if a tag is unknown
    /// or there is none.
    pub(crate) fn fields(
        &self,
        walk: &Walk<'_>,
        direction: Direction,
        tags: &[&str],
    ) -> Result<Vec<Field>, String> {
        let mut fields = self.own_fields(walk, direction)?;
        let Some(property) = self.discriminator() else {
            return Ok(fields.into_values().collect());
        };
        let mut subtypes = self.subtypes(walk)?;
        let known: Vec<_> = subtypes.iter().map(|subtype| &*subtype.tag).collect();
        let note = (!known.is_empty())
            .then(|| format!("(picks the subtype: {})", list(&known, MAX_FOLDED)));
        let tags: HashSet<_> = tags.iter().collect();
        let picked = known.iter().filter(|tag| tags.contains(tag)).count();
        if picked > 0 && (picked == tags.len() || subtypes.len() > MAX_FOLDED) {
            subtypes.retain(|subtype| tags.contains(&&*subtype.tag));
        } else if subtypes.len() > MAX_FOLDED {
            subtypes.clear();
        }
        if let ([only], 1, 1) = (&subtypes[..], picked, tags.len()) {
            let own =
                Self::of(walk, std::slice::from_ref(&only.schema))?.own_fields(walk, direction)?;
            fields.extend(own);
        } else {
            fold(walk, &mut fields, &subtypes, property, direction)?;
        }
        Field::entry(&mut fields, &property.into()).note = note;
        Ok(fields.into_values().collect())
    }

    /// Those that the mapping names, and every named schema that extends the base.
    fn subtypes(&self, walk: &Walk<'_>) -> Result<Vec<Subtype>, String> {
        let description = walk.description;
        let mut extensions = Vec::new();
        let mut seen = HashSet::new();
        let mut queue: Vec<&Tree> = self.base.iter().collect();
        while let Some(base) = queue.pop() {
            for (name, schema) in description.extensions_of(base) {
                walk.spend(STEP)?;
                if seen.insert(schema.address()) {
                    extensions.push((name, schema));
                    queue.push(schema);
                }
            }
        }
        // A subtype inherits its base's mapping, which names its siblings too.
        let owns_mapping = self.base.as_ref().is_none_or(|base| {
            base["allOf"]
                .items()
                .iter()
                .chain([base])
                .any(|part| part.get("discriminator").is_some())
        });
        let mut subtypes = Vec::new();
        let mut mapped = HashSet::new();
        for (tag, target) in self.get("discriminator")["mapping"].members() {
            walk.spend(STEP + tag.len() + target.str().len())?;
            let schema = description.named_schemas().get(target.str());
            let Some(schema) = schema.or_else(|| description.find(target.str()).ok()) else {
                continue;
            };
            if owns_mapping || seen.contains(&schema.address()) {
                mapped.insert(schema.address());
                subtypes.push(Subtype { tag: tag.into(), schema: schema.clone() });
            }
        }
        for (name, schema) in extensions {
            if !mapped.contains(&schema.address()) {
                let tag = schema["x-ms-discriminator-value"].as_str().unwrap_or(name);
                subtypes.push(Subtype { tag: tag.into(), schema: schema.clone() });
            }
        }
        Ok(subtypes)
    }
}

/// Adds each subtype's own fields as optional ones, with a note on when they apply.
fn fold(
    walk: &Walk<'_>,
    fields: &mut BTreeMap<Arc<str>, Field>,
    subtypes: &[Subtype],
    property: &str,
    direction: Direction,
) -> Result<(), String> {
    let mut added = BTreeMap::<_, Variants<'_>>::new();
    for subtype in subtypes {
        let merged = Merged::of(walk, std::slice::from_ref(&subtype.schema))?;
        for (name, field) in merged.own_fields(walk, direction)? {
            if !fields.contains_key(&name) && !field.is_excluded {
                let variants = added.entry(name).or_default();
                variants.tags.push(&subtype.tag);
                let schema = Tree::object([("allOf", Tree::from_iter(field.schemas))]);
                if !variants.schemas.contains(&schema) {
                    variants.schemas.push(schema);
                }
            }
        }
    }
    for (name, variants) in added {
        let field = Field::entry(fields, &name);
        field.note =
            Some(format!("(when {property:.60} is {})", list(&variants.tags, MAX_TAGS_NAMED)));
        field.schemas = match variants.schemas.len() {
            1 => variants.schemas,
            _ => vec![Tree::object([("anyOf", Tree::from_iter(variants.schemas))])],
        };
    }
    Ok(())
}

fn list(tags: &[&str], limit: usize) -> String {
    let named: Vec<_> = tags.iter().take(limit).map(|tag| format!("{tag:.80}")).collect();
    named.join(", ") + if tags.len() > limit { ", ..." } else { "" }
}
