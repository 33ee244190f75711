//! `sluicegate settings`: the reference of every key, made from the structs that read them.

use crate::serving::Serving;
use clap::{Arg, Command};
use serde_json::Value;
use std::collections::BTreeSet;

const INTRODUCTION: &str = r#"# Settings

`sluicegate settings` prints this page from the code. Each key of `sluicegate.toml` that has a flag is spelt as that
flag, with underscores. For serving, a flag or its variable wins over the file. A *secret* is written `{ env = "NAME" }`
or `{ file = "PATH" }`. A boolean is false and a list is empty unless its row says otherwise."#;

/// The key that makes a source of each kind, its heading, and the command whose flags it shares.
const KINDS: [(&str, &str, &str); 3] = [
    ("command", "An MCP server: `command` or `url`", "serve"),
    ("openapi", "A REST API: `openapi`", "api"),
    ("documents", "Documents: `documents`", "docs"),
];

pub(crate) fn markdown(program: &Command) -> String {
    let schema = sluicegate_gateway::file_schema::<Serving>();
    let mut page =
        Page { definitions: &schema["$defs"], text: INTRODUCTION.into(), tables: BTreeSet::new() };
    page.text += "\n\n## Serving\n\nThese go at the top of the file. `serve`, `api` and `docs` all take the flags.\n";
    page.table(&schema, program.find_subcommand("serve"));
    let sources = schema["properties"]["sources"]["additionalProperties"]["oneOf"].as_array();
    for source in sources.into_iter().flatten() {
        if let Some((_, heading, command)) =
            KINDS.iter().find(|(key, ..)| source["required"][0] == *key)
        {
            page.text += &format!(
                "\n## {heading}\n\nThese go in a `[sources.NAME]` table. The flags and variables are for `sluicegate {command}` with no file.\n"
            );
            page.table(source, program.find_subcommand(command));
        }
    }
    let mut written = BTreeSet::new();
    while let Some(name) = page.tables.difference(&written).next().copied() {
        written.insert(name);
        page.text += &format!("\n## {name}\n");
        page.table(&schema["$defs"][name], None);
    }
    page.text.trim_end().to_owned()
}

struct Page<'a> {
    definitions: &'a Value,
    text: String,
    /// The types of the nested tables that some row has named.
    tables: BTreeSet<&'a str>,
}

impl<'a> Page<'a> {
    fn table(&mut self, schema: &'a Value, command: Option<&Command>) {
        self.text += match command {
            Some(_) => "\n| Key | Value | Meaning | Flag and variable |\n|---|---|---|---|\n",
            None => "\n| Key | Value | Meaning |\n|---|---|---|\n",
        };
        let flags = Vec::from_iter(command.into_iter().flat_map(Command::get_arguments));
        let position = |key: &str| {
            let id = if key == "documents" { "root" } else { key };
            flags.iter().position(|flag| flag.get_id() == id)
        };
        let keys = schema["properties"].as_object().into_iter().flatten();
        let mut keys = Vec::from_iter(keys.filter(|(key, _)| *key != "sources"));
        // The flags are declared by subject. A secret goes beside the flag that names its file.
        keys.sort_by_key(|(key, _)| position(key).or(position(&format!("{key}_file"))));
        for (key, value) in keys {
            let description = value["description"].as_str().unwrap_or_default();
            let mut meaning =
                description.trim_end_matches('.').replace('\n', " ").replace('|', "\\|");
            if value["default"].is_number() || value["default"] == true {
                meaning += &format!(" [default: {}]", value["default"]);
            }
            let mut kind = self.kind(value);
            let placeholders = position(key).and_then(|index| flags[index].get_value_names());
            match placeholders.and_then(<[_]>::first).map(|name| name.as_str()) {
                Some("SECONDS") => kind += ", in seconds",
                Some("MIB") => kind += ", in MiB",
                _ => {}
            }
            self.text += &format!("| `{key}` | {kind} | {meaning} |");
            if command.is_some() {
                let flag = position(key).map(|index| spelling(flags[index]));
                self.text += &format!(" {} |", flag.unwrap_or_default());
            }
            self.text.push('\n');
        }
    }

    fn kind(&mut self, schema: &'a Value) -> String {
        if let Some(name) = schema["$ref"].as_str().and_then(|it| it.strip_prefix("#/$defs/")) {
            let definition = &self.definitions[name];
            if name == "SecretSource" {
                return "secret".into();
            } else if definition["properties"].is_object() {
                self.tables.insert(name);
                return format!("[table](#{})", name.to_lowercase());
            }
            return self.kind(definition);
        }
        if let Some(branches) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            let branches = branches.iter().filter(|branch| branch["type"] != "null");
            return Vec::from_iter(branches.map(|branch| self.kind(branch))).join(" or ");
        }
        let constants = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
        let constants = Vec::from_iter(constants.map(|value| format!("`{value}`")));
        match schema["type"].as_str().or(schema["type"][0].as_str()) {
            _ if !constants.is_empty() => constants.join(" or "),
            Some("array") => format!("list of {}", self.kind(&schema["items"])),
            Some("object") if schema["additionalProperties"].is_object() => {
                format!("table of {}", self.kind(&schema["additionalProperties"]))
            }
            Some("object") => "table".into(),
            kind => kind.unwrap_or("any").into(),
        }
    }
}

fn spelling(flag: &Arg) -> String {
    let long = flag.get_long().map(|long| format!("`--{long}`"));
    let variable = flag.get_env().map(|name| format!("`{}`", name.display()));
    Vec::from_iter(long.into_iter().chain(variable)).join(", ")
}
