//! `sluicegate call`.

use crate::outcome::{Failure, Outcome};
use crate::target::Target;
use crate::terminal::{self, Progress};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sluicegate::{Explain, Result, RpcError};
use sluicegate_client::{Notification, Question, RawJson, RawObject};
use sluicegate_test::Error;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;

#[derive(clap::Args)]
#[command(
    override_usage = "sluicegate call [OPTIONS] <TOOL> [KEY=VALUE]... <URL | -- COMMAND...>",
    after_help = "\
A value is text if the tool's schema takes text there, and JSON otherwise. KEY:=VALUE is always JSON.

Examples:
  sluicegate call extract path=report.pdf pages=1-3 http://127.0.0.1:8017/mcp
  sluicegate call whoami -H \"Authorization: Bearer $TOKEN\" https://example.com/mcp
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
    /// The answer to the tool's next question: accept, decline, or a form's fields as JSON
    #[arg(long, value_parser = Answer::parse)]
    answer: Vec<Answer>,
    #[command(flatten)]
    target: Target,
}

impl Options {
    pub(crate) async fn run(mut self) -> Outcome {
        let url = if self.target.has_command() { None } else { self.words.pop() };
        let pairs =
            self.words.iter().map(|word| Pair::parse(word)).collect::<Result<Vec<_>, _>>()?;
        let mut client = self.target.client(url.as_deref())?.tasks();
        if !self.answer.is_empty() {
            let answers = Mutex::new(self.answer.clone().into_iter());
            client = client.on_question(move |question| {
                let next = answers.lock().ok().and_then(|mut answers| answers.next());
                std::future::ready(Answer::give(next, &question))
            });
        }
        let result = self.target.with(client, async |client| {
            let tools = client.tools().await?;
            let schema = tools
                .iter()
                .find(|tool| tool.name() == self.tool)
                .and_then(|tool| tool.get("inputSchema"));
            let schema: Value = schema.and_then(|schema| schema.parse().ok()).unwrap_or_default();
            let mut arguments = RawObject::default();
            for pair in &pairs {
                arguments.insert(pair.key.to_owned(), pair.value(&schema["properties"][pair.key]));
            }
            let result =
                client.call(&self.tool, arguments).raw().on_notification(show_progress).await?;
            Error::late_rejection(&result).map_or(Ok(result), Err)
        });
        let result = result.await?;
        if self.target.json {
            terminal::print_raw_json(&result);
        } else {
            self.show(&result)?;
        }
        let is_error = result.get("isError").is_some_and(|flag| flag.as_bytes() == b"true");
        Ok(if is_error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn show(&self, result: &RawJson) -> Result {
        let blocks: Vec<Value> =
            result.get("content").map(|blocks| blocks.parse()).transpose()?.unwrap_or_default();
        for block in &blocks {
            let body = block.get("resource").unwrap_or(block);
            if let Some(text) = body["text"].as_str() {
                terminal::print(text);
            } else if let Some(data) = body["data"].as_str().or(body["blob"].as_str()) {
                let path = self.save(data, body["mimeType"].as_str().unwrap_or_default())?;
                terminal::print(&format!("saved {}", path.display()));
            } else if let Some(uri) = body["uri"].as_str() {
                terminal::print(&format!("link: {uri}"));
            } else {
                terminal::print(&block.to_string());
            }
        }
        if let Some(content) = result.get("structuredContent").filter(|_| blocks.is_empty()) {
            terminal::print_raw_json(&content);
        }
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

/// Reads words as the arguments of a tool. With no schema, only `KEY:=VALUE` is JSON.
pub(crate) fn arguments_for(
    words: &[String],
    schema: Option<&Value>,
) -> Result<RawObject, Failure> {
    let (mut arguments, text) = (RawObject::default(), json!({ "type": "string" }));
    for word in words {
        let pair = Pair::parse(word)?;
        let schema = schema.map_or(&text, |schema| &schema["properties"][pair.key]);
        arguments.insert(pair.key.to_owned(), pair.value(schema));
    }
    Ok(arguments)
}

#[derive(Clone)]
enum Answer {
    Accept(RawJson),
    Decline,
}

impl Answer {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text {
            "accept" => Ok(Self::Accept(RawJson::EMPTY)),
            "decline" => Ok(Self::Decline),
            _ => {
                let fields = RawJson::new(text.to_owned()).ok().filter(RawJson::is_object);
                fields.map(Self::Accept).ok_or("write accept, decline, or a JSON object")
            }
        }
    }

    fn give(answer: Option<Self>, question: &Question) -> Result<RawJson, RpcError> {
        let message = question.params.get("message").and_then(|text| text.parse::<String>().ok());
        terminal::note(&format!("asked: {}", message.as_ref().unwrap_or(&question.method)));
        match answer {
            Some(Self::Accept(fields)) => Ok(question.accept(fields)),
            Some(Self::Decline) => Ok(question.decline()),
            None => Err(RpcError::internal("give another --answer")),
        }
    }
}

/// One `KEY=VALUE` or `KEY:=VALUE`.
struct Pair<'a> {
    key: &'a str,
    text: &'a str,
    /// The text as JSON, with the digits that were typed.
    json: Option<RawJson>,
    is_forced: bool,
}

impl<'a> Pair<'a> {
    fn parse(word: &'a str) -> Result<Self, Failure> {
        let Some((key, text)) = word.split_once('=') else {
            return Err(Failure::Usage(format!(
                "write the argument {word:?} as KEY=VALUE, and put the tool first and the URL last"
            )));
        };
        let (json, is_forced) = (RawJson::new(text.to_owned()).ok(), key.ends_with(':'));
        if is_forced && json.is_none() {
            return Err(Failure::Usage(format!("the value after {key}= is not JSON")));
        }
        Ok(Self { key: key.trim_end_matches(':'), text, json, is_forced })
    }

    fn value(&self, schema: &Value) -> RawJson {
        match &self.json {
            Some(json) if self.is_forced || !takes_text(schema) => json.clone(),
            _ => json!(self.text).into(),
        }
    }
}

fn takes_text(schema: &Value) -> bool {
    let branches = ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
    branches.chain([schema]).any(|schema| match &schema["type"] {
        // A list that allows objects too is a wildcard, where JSON is more likely meant.
        Value::Array(kinds) => {
            kinds.contains(&json!("string")) && !kinds.contains(&json!("object"))
        }
        kind => kind == "string",
    })
}

fn show_progress(notification: &Notification) {
    let params: Value = notification.params.parse().unwrap_or_default();
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let detail = |key: &str, before: &str| {
        params.get(key).map(|value| format!("{before}{}", text(value))).unwrap_or_default()
    };
    let parts = match &*notification.method {
        "notifications/progress" => {
            vec![detail("progress", "progress "), detail("total", "/"), detail("message", " ")]
        }
        "notifications/tasks" => vec![detail("status", "task "), detail("statusMessage", ": ")],
        "notifications/message" => vec![detail("level", ""), detail("data", ": ")],
        _ => return,
    };
    let is_log = notification.method == "notifications/message";
    if is_log || !Progress::say(&parts.concat()) {
        terminal::note(&parts.concat());
    }
}
