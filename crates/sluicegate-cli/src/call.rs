//! `sluicegate call`.

use crate::target::{Failure, Outcome, Target};
use crate::terminal;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sluicegate::{Explain, Result};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(
    override_usage = "sluicegate call [OPTIONS] <TOOL> [KEY=VALUE]... <URL | -- COMMAND...>",
    after_help = "\
A value is text if the tool's schema takes text there, and JSON otherwise. KEY:=VALUE is always JSON.

Examples:
  sluicegate call extract path=report.pdf pages=1-3 http://127.0.0.1:8017/mcp
  sluicegate call read name=userGetCurrent -H \"Authorization: Bearer $TOKEN\" https://mcp.example.com/mcp
  sluicegate call add a=2 b=3 -- python server.py"
)]
pub(crate) struct Options {
    /// The tool's name
    tool: String,
    /// Its arguments, and then the server's URL
    #[arg(value_name = "KEY=VALUE")]
    words: Vec<String>,
    /// Where images and other files in the result are saved
    #[arg(long, value_name = "DIR", default_value = ".")]
    save_to: PathBuf,
    #[command(flatten)]
    target: Target,
}

impl Options {
    pub(crate) async fn run(mut self) -> Outcome {
        let url = if self.target.has_command() { None } else { self.words.pop() };
        let pairs = self.words.iter().map(|word| {
            word.split_once('=')
                .ok_or_else(|| Failure::Usage(format!("write the argument {word:?} as KEY=VALUE, and put the tool first and the URL last")))
        });
        let pairs = pairs.collect::<Result<Vec<_>, _>>()?;
        if let Some((key, _)) = pairs.iter().find(|(key, value)| {
            key.ends_with(':') && serde_json::from_str::<Value>(value).is_err()
        }) {
            return Err(Failure::Usage(format!("the value after {key}= is not JSON")));
        }
        let client = self.target.client(url.as_deref())?.tasks().on_notification(show_progress);
        let result = self.target.with(client, async |client| {
            let tools = client.tools().await?;
            let properties = tools
                .named(&self.tool)
                .map_or(&Value::Null, |tool| &tool["inputSchema"]["properties"]);
            let arguments = pairs.iter().map(|(key, text)| {
                (key.trim_end_matches(':'), value(text, key.ends_with(':'), &properties[key]))
            });
            client.call_json(&self.tool, arguments.collect()).await
        });
        let result = result.await?;
        if self.target.json {
            terminal::print_json(&result);
        } else {
            self.show(&result).map_err(Failure::Local)?;
        }
        Ok(if result["isError"] == true { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn show(&self, result: &Value) -> Result {
        let blocks = result["content"].as_array().map_or(&[][..], Vec::as_slice);
        for block in blocks {
            let body = block.get("resource").unwrap_or(block);
            terminal::print(&match (
                body["text"].as_str(),
                body["data"].as_str().or(body["blob"].as_str()),
            ) {
                (Some(text), _) => text.to_owned(),
                (None, Some(data)) => format!(
                    "saved {}",
                    self.save(data, body["mimeType"].as_str().unwrap_or_default())?.display()
                ),
                (None, None) => body["uri"]
                    .as_str()
                    .map_or_else(|| block.to_string(), |uri| format!("link: {uri}")),
            });
        }
        result
            .get("structuredContent")
            .filter(|_| blocks.is_empty())
            .into_iter()
            .for_each(terminal::print_json);
        Ok(())
    }

    /// The name is made here, so that a server can neither choose it nor overwrite a file.
    fn save(&self, data: &str, media_type: &str) -> Result<PathBuf> {
        let known = ["png", "jpeg", "gif", "webp", "wav", "ogg", "pdf", "zip"];
        let extension = known
            .into_iter()
            .find(|known| media_type.ends_with(&format!("/{known}")))
            .unwrap_or("bin");
        let bytes =
            BASE64_STANDARD.decode(data).explain("the result holds data that is not base64")?;
        let (prefix, suffix) = (
            self.tool.replace(|c: char| !c.is_ascii_alphanumeric(), "_") + "-",
            format!(".{extension}"),
        );
        let file =
            tempfile::Builder::new().prefix(&prefix).suffix(&suffix).tempfile_in(&self.save_to);
        let mut file = file.explain(format!("cannot save a file in {}", self.save_to.display()))?;
        file.write_all(&bytes)?;
        Ok(file.keep()?.1)
    }
}

fn value(text: &str, is_json: bool, schema: &Value) -> Value {
    let branches = ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
    let takes_text = branches.chain([schema]).any(|schema| match &schema["type"] {
        // A list that allows objects too is a wildcard, where JSON is more likely meant.
        Value::Array(kinds) => {
            kinds.contains(&json!("string")) && !kinds.contains(&json!("object"))
        }
        kind => kind == "string",
    });
    serde_json::from_str(text)
        .ok()
        .filter(|_| is_json || !takes_text)
        .unwrap_or_else(|| text.into())
}

fn show_progress(notification: &Value) {
    let (params, text) = (&notification["params"], |value: &Value| {
        value.as_str().map_or_else(|| value.to_string(), str::to_owned)
    });
    let detail = |key: &str, before: &str| {
        params.get(key).map(|value| format!("{before}{}", text(value))).unwrap_or_default()
    };
    match notification["method"].as_str() {
        Some("notifications/progress") => terminal::note(
            &[detail("progress", "progress "), detail("total", "/"), detail("message", " ")]
                .concat(),
        ),
        Some("notifications/tasks") => {
            terminal::note(&[detail("status", "task "), detail("statusMessage", ": ")].concat())
        }
        Some("notifications/message") => {
            terminal::note(&[detail("level", ""), detail("data", ": ")].concat())
        }
        _ => {}
    }
}
