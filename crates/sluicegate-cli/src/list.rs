//! `sluicegate list`.

use crate::outcome::Outcome;
use crate::target::Target;
use crate::terminal;
use serde_json::{Value, json};
use sluicegate_client::{Client, ListKind, RawJson, RawObject};
use sluicegate_wire::codes;
use std::process::ExitCode;

/// Each list, with its capability and the member that names an item of it.
const LISTS: [(ListKind, &str, &str); 4] = [
    (ListKind::Tools, "tools", "name"),
    (ListKind::Prompts, "prompts", "name"),
    (ListKind::Resources, "resources", "uri"),
    (ListKind::Templates, "resources", "uriTemplate"),
];

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sluicegate list http://127.0.0.1:8017/mcp\n  sluicegate list --json -- python server.py"
)]
pub(crate) struct Options {
    /// The server's URL
    url: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl Options {
    pub(crate) async fn run(self) -> Outcome {
        let client = self.target.client(self.url.as_deref())?;
        let listed = self.target.with(client, async |client| Ok(list_all(client).await?)).await?;
        if self.target.json {
            terminal::print_raw_json(&listed);
        } else {
            terminal::print(&describe(&listed.parse()?));
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn list_all(client: &Client) -> sluicegate_client::Result<RawJson> {
    let (server, mut listed) = (client.server(), RawObject::default());
    listed.insert("server", server.implementation());
    listed.insert("revision", json!(server.revision()));
    for (kind, ..) in LISTS.into_iter().filter(|(_, capability, _)| server.offers(capability)) {
        match client.list(kind).await {
            // Many servers that have resources have no method for templates.
            Err(error) if error.code() == Some(codes::UNKNOWN_METHOD) => {}
            items => listed.insert(
                kind.member(),
                RawJson::from_iter(items?.iter().map(|item| item.json().clone())),
            ),
        }
    }
    Ok(listed.into())
}

fn describe(listed: &Value) -> String {
    let line = |value: &Value| {
        value.as_str().unwrap_or_default().trim().lines().next().unwrap_or_default().to_owned()
    };
    let mut text = format!(
        "{} {} (revision {})",
        line(&listed["server"]["name"]),
        line(&listed["server"]["version"]),
        line(&listed["revision"])
    );
    for (kind, _, name) in LISTS {
        let key = kind.member();
        let Some(items) = listed[key].as_array().filter(|items| !items.is_empty()) else {
            continue;
        };
        text += &format!("\n\n{key} ({}):", items.len());
        for item in items {
            let effect = item["annotations"]["readOnlyHint"]
                .as_bool()
                .map_or("", |reads| if reads { "  [reads]" } else { "  [writes]" });
            text += &format!("\n  {}{}{effect}", line(&item[name]), signature(item));
            let description = line(&item["description"]);
            if !description.is_empty() {
                text += &format!("\n      {description}");
            }
        }
    }
    text
}

/// As in `(path, pages?)`.
fn signature(item: &Value) -> String {
    let (schema, required) = (&item["inputSchema"], item["inputSchema"]["required"].as_array());
    let properties = schema["properties"].as_object().into_iter().flatten();
    let of_tool = properties.map(|(name, _)| {
        (&**name, required.is_some_and(|required| required.contains(&json!(name))))
    });
    let of_prompt = item["arguments"].as_array().into_iter().flatten().map(|argument| {
        (argument["name"].as_str().unwrap_or_default(), argument["required"] == true)
    });
    let mut arguments: Vec<_> = of_tool.chain(of_prompt).collect();
    arguments.sort_by_key(|(_, is_required)| !is_required);
    let names: Vec<_> = arguments
        .iter()
        .map(|(name, is_required)| {
            format!("{}{}", name.escape_debug(), if *is_required { "" } else { "?" })
        })
        .collect();
    if names.is_empty() { String::new() } else { format!("({})", names.join(", ")) }
}
