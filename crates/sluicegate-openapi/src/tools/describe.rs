//! `describe_operation`: an operation's text, its arguments and its reply, or one part of them in depth.

use super::{Service, runner, summary};
use crate::description::Walk;
use crate::operation::{Operation, ShownSchema, fit_detail};
use crate::reply::summary_fields;
use crate::schema::{Direction, Field, Merged, fields_within, find_field, outline};
use crate::tree::Tree;
use sluicegate::prelude::*;
use sluicegate::rules::{ItemRules, Requester};
use sluicegate::truncate;
use std::sync::Arc;

pub(crate) const DESCRIBE: &str = "describe_operation";
const SCHEMA_BYTES: usize = 12_000;
const DETAILS_BYTES: usize = 4_000;
const OUTLINE_BYTES: usize = 1_500;

pub(crate) fn describe_arguments() -> [Arg; 3] {
    let part = |name: &str, about: &str| Arg::new(name).description(about).max_length(1_000);
    [
        Arg::new("name"),
        part("field", "Look deeper into one argument, such as spec.template"),
        part("reply_field", "Look deeper into one field of the reply, or . for all"),
    ]
}

impl Service {
    pub(super) fn describe_tool(self: &Arc<Self>) -> Tool {
        let service = self.clone();
        let describe = move |name: String, field, reply_field, context: Context| {
            service.described(&name, [field, reply_field], &context).map(Json)
        };
        Tool::new(DESCRIBE, describe)
            .description("Get the arguments of an operation, and the fields of its reply.")
            .args(describe_arguments())
            .read_only()
            .open_world(false)
    }

    /// `parts` are the paths of an argument and of a reply's field, of which one may be looked into.
    pub(crate) fn described(
        &self,
        name: &str,
        parts: [Option<String>; 2],
        context: &Context,
    ) -> Result<Value> {
        let operation = self.named(name)?;
        if let Some(rules) = &operation.rules {
            rules.admit(Requester::of(context))?;
        }
        match parts.map(|path| path.filter(|path| !path.is_empty())) {
            [None, None] => Ok(self.describe(operation)),
            [Some(path), None] => self.describe_field(operation, &path, Direction::Request),
            [None, Some(path)] => self.describe_field(operation, &path, Direction::Reply),
            _ => Err(Error::arguments("give `field` or `reply_field`, not both")),
        }
    }

    fn schema_budget(&self) -> usize {
        SCHEMA_BYTES.min(self.replies.budget / 2)
    }

    fn describe(&self, operation: &Operation) -> Value {
        let budget = self.replies.budget / 8;
        let mut described = summary(operation);
        described["description"] =
            truncate(operation.details.str().trim(), DETAILS_BYTES.min(budget)).into();
        described["tool"] = runner(operation.writes).into();
        if operation.is_deprecated {
            described["deprecated"] = true.into();
        }
        let walk = Walk::for_one_call(&self.description);
        let fields = outline(&walk, &operation.reply, OUTLINE_BYTES.min(budget));
        if !fields.is_empty() {
            let is_list = Merged::of(&walk, std::slice::from_ref(&operation.reply))
                .is_ok_and(|reply| reply.is_list());
            described["reply"] =
                format!("{}{{{fields}}}", if is_list { "a list of " } else { "" }).into();
        }
        let shown = operation.shown_schema(
            &self.description,
            self.schema_budget(),
            &self.example_fields(operation),
        );
        add_schema(&mut described, "inputSchema", shown, "field");
        described
    }

    fn describe_field(
        &self,
        operation: &Operation,
        path: &str,
        direction: Direction,
    ) -> Result<Value> {
        let walk = Walk::for_one_call(&self.description);
        let path = path.trim_matches('.');
        let schemas = match direction {
            Direction::Reply => find_field(&walk, vec![operation.reply.clone()], path, direction),
            Direction::Request => {
                let (name, rest) = path.split_once('.').unwrap_or((path, ""));
                let bodies = operation.shown_bodies(&self.description);
                let all = operation.parameters.iter().chain(bodies.iter().flatten());
                let arguments: Vec<_> = all.filter(|it| !operation.is_fixed(it)).collect();
                match arguments.iter().find(|argument| argument.name == name.trim_end_matches("[]"))
                {
                    Some(argument) => find_field(&walk, argument.schemas.clone(), rest, direction),
                    None => {
                        let names: Vec<_> =
                            arguments.iter().map(|argument| &*argument.name).collect();
                        Err(format!(
                            "there is no `{name:.100}` among the arguments: {:.1500}",
                            names.join(", ")
                        ))
                    }
                }
            }
        };
        let schemas = schemas.map_err(Error::arguments)?;
        let shown = fit_detail(&self.description, self.schema_budget(), 1, |translator| {
            translator.direction = direction;
            translator.translate(&schemas, &[], 0)
        });
        let argument = if direction == Direction::Request { "field" } else { "reply_field" };
        let mut described = json!({ "name": operation.name, argument: path });
        add_schema(&mut described, "schema", shown, argument);
        Ok(described)
    }

    /// Fields of the reply's records that make a good first `_fields`.
    pub(super) fn example_fields(&self, operation: &Operation) -> Vec<String> {
        let walk = Walk::new(&self.description, 256 << 10);
        let within = |schemas: &[Tree]| fields_within(&walk, schemas, Direction::Reply);
        let is_object = |schemas: &[Tree]| {
            Merged::of(&walk, schemas).is_ok_and(|schema| schema.has("properties"))
        };
        let summary = |prefix: &str, fields: &[Field]| {
            let names = |fields: &[Field]| {
                let plain = fields.iter().filter(|field| !is_object(&field.schemas));
                plain.map(|field| field.name.to_string()).collect()
            };
            summary_fields(prefix, |member| {
                let Some(member) = member else { return names(fields) };
                let wrapper = fields.iter().find(|field| *field.name == *member);
                wrapper.map_or_else(Vec::new, |wrapper| names(&within(&wrapper.schemas)))
            })
        };
        let is_list =
            |schemas: &[Tree]| Merged::of(&walk, schemas).is_ok_and(|schema| schema.is_list());
        let reply = std::slice::from_ref(&operation.reply);
        let top = within(reply);
        let own = summary("", &top);
        if own.len() > 1 || is_list(reply) {
            return own;
        }
        let lists = top.iter().filter(|field| is_list(&field.schemas)).take(4);
        let mut summaries =
            lists.map(|list| summary(&format!("{}.", list.name), &within(&list.schemas)));
        summaries.find(|fields| !fields.is_empty()).unwrap_or(own)
    }
}

fn add_schema(described: &mut Value, key: &str, shown: ShownSchema, argument: &str) {
    described[key] = shown.schema;
    if !shown.is_whole {
        described["note"] = format!("Some objects are shown without their fields. Give `{argument}` the dotted path of one to see them.").into();
    }
}
