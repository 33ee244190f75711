//! Where a description says that credentials go.

use crate::description::Description;
use crate::plan::METHODS;
use crate::walk::{Walk, items, members};
use serde_json::Value;
use sluicegate::upstream::Place;
use sluicegate::{Error, Origin, Result};
use std::collections::HashMap;

impl Description {
    /// Each security scheme's name and place, the most usual first.
    pub(crate) fn schemes(&self) -> Vec<(&str, Place)> {
        let walk = Walk::whole(self);
        let all = members(&self.root["components"]["securitySchemes"])
            .chain(members(&self.root["securityDefinitions"]));
        let mut schemes: Vec<_> = all
            .filter_map(|(name, scheme)| Some((name, place(walk.open(scheme).ok()?.end)?)))
            .collect();
        // With no choice to make, the operations need not be read.
        let uses = if schemes.len() > 1 { self.scheme_uses(&walk) } else { HashMap::new() };
        let most = uses.values().copied().max().unwrap_or_default();
        schemes.sort_by_key(|(name, place)| {
            let is_rare = uses.get(name).is_none_or(|&count| count * 2 < most);
            let rank = match place {
                Place::Bearer => 0,
                Place::Header(name) if name.eq_ignore_ascii_case("authorization") => 1,
                Place::Header(_) => 2,
                Place::Basic => 3,
                _ => 4,
            };
            (is_rare, rank)
        });
        schemes
    }

    /// How many operations accept each scheme. An operation's `security` replaces the description's.
    fn scheme_uses<'a>(&'a self, walk: &Walk<'a>) -> HashMap<&'a str, usize> {
        let (mut uses, mut inheriting) = (HashMap::new(), 0);
        let mut count = |security: &'a Value, operations: usize| {
            for (name, _) in items(security).iter().flat_map(members) {
                *uses.entry(name).or_default() += operations;
            }
        };
        for item in self.paths().filter_map(|(_, item)| walk.open(item).ok()) {
            for operation in METHODS.iter().filter_map(|(key, _)| walk.open(item.nearest(key)).ok())
            {
                match operation.end.get("security") {
                    Some(own) => count(own, 1),
                    None => inheriting += usize::from(operation.end.is_object()),
                }
            }
        }
        count(&self.root["security"], inheriting);
        uses
    }

    /// Where a credential goes: as the named security scheme says, or else the most usual one, or
    /// else as a bearer token.
    pub fn credential_place(&self, scheme: Option<&str>) -> Result<Place> {
        let schemes = self.schemes();
        let Some(wanted) = scheme else {
            return Ok(schemes.into_iter().next().map_or(Place::Bearer, |(_, place)| place));
        };
        schemes.iter().find(|(name, _)| *name == wanted).map(|(_, place)| place.clone()).ok_or_else(
            || {
                let names: Vec<_> = schemes.iter().map(|(name, _)| *name).collect();
                Error::new(format!(
                    "the description has no security scheme {wanted:?}; it has: {}",
                    if names.is_empty() { "none".into() } else { names.join(", ") }
                ))
            },
        )
    }

    /// Has `origin` forward this header of the caller's. MCP clients send their credential as
    /// `Authorization`, so for an API that takes none there, it moves to where the API wants it.
    pub fn forward(&self, origin: Origin, header: &str, scheme: Option<&str>) -> Result<Origin> {
        let is_authorization = header.eq_ignore_ascii_case("authorization");
        let fits = |place: &Place| match place {
            Place::Bearer | Place::Basic => is_authorization,
            Place::Header(name) => name.eq_ignore_ascii_case(header),
            _ => false,
        };
        let place = self.credential_place(scheme)?;
        let stays = fits(&place)
            || (scheme.is_none()
                && (!is_authorization || self.schemes().iter().any(|(_, place)| fits(place))));
        Ok(if stays { origin.forward(header) } else { origin.forward_to(header, place) })
    }
}

fn place(scheme: &Value) -> Option<Place> {
    let (text, name) = (
        |key: &str| scheme[key].as_str().unwrap_or_default().to_ascii_lowercase(),
        || scheme["name"].as_str().map(str::to_owned),
    );
    match (&*text("type"), &*text("scheme"), &*text("in")) {
        ("basic", ..) | ("http", "basic", _) => Some(Place::Basic),
        ("oauth2" | "openidconnect", ..) | ("http", "bearer", _) => Some(Place::Bearer),
        ("http", ..) => Some(Place::Header("authorization".into())),
        ("apikey", _, "header") => name().map(Place::Header),
        ("apikey", _, "query") => name().map(Place::Query),
        ("apikey", _, "cookie") => name().map(Place::Cookie),
        _ => None,
    }
}
