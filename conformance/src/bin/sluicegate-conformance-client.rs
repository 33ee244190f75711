//! The client that the official suite runs, written on the public API alone.
//!
//! The suite gives a server's URL as the last argument, and describes the scenario in variables.

use sluicegate_client::auth::OAuth;
use sluicegate_client::egress::{self, Url};
use sluicegate_client::{Client, Question, RawJson, RawObject, RpcError, Value, json};
use std::env;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The suite expects this client id, and never fetches it.
const METADATA_DOCUMENT: &str = "https://conformance-test.local/client-metadata.json";

#[tokio::main]
async fn main() -> Result {
    let url = env::args().next_back().unwrap_or_default();
    let scenario = env::var("MCP_CONFORMANCE_SCENARIO")?;
    let context: Value =
        env::var("MCP_CONFORMANCE_CONTEXT").map_or(Ok(Value::Null), |json| json.parse())?;
    let client = Client::http(&url)
        .oauth(oauth(&scenario, &context)?)
        .on_question(answer)
        .capability("sampling", json!({}))
        .capability("roots", json!({}))
        .connect()
        .await?;

    // Some scenarios wait for a list although their server declares no tools.
    let tools = match client.tools().await {
        Err(_) if !client.server().offers("tools") => Vec::new(),
        tools => tools?,
    };
    match (&*scenario, context["toolCalls"].as_array()) {
        ("json-schema-ref-no-deref", _) => {}
        ("json-schema-2020-12-preservation", _) => {
            let tool = tools.iter().find(|tool| tool.name() == "json_schema_2020_12_tool");
            let schema =
                tool.and_then(|tool| tool.get("inputSchema")).ok_or("no schema was listed")?;
            let mut arguments = RawObject::default();
            arguments.insert("schema", schema.clone());
            client.call("json_schema_echo", arguments).await?;
        }
        (_, Some(calls)) => {
            for call in calls {
                client
                    .call(call["name"].as_str().ok_or("a call has no name")?, &call["arguments"])
                    .await?;
            }
        }
        _ => {
            for tool in &tools {
                let arguments = if tool.name() == "add_numbers" {
                    json!({ "a": 2, "b": 3 })
                } else {
                    json!({})
                };
                client.call(tool.name(), arguments).await?;
            }
        }
    }
    if scenario == "http-standard-headers" {
        for resource in client.resources().await? {
            client.read(&resource.uri().unwrap_or_default()).await?;
        }
        for prompt in client.prompts().await? {
            client.prompt(prompt.name(), json!({})).await?;
        }
    }
    // Several of the suite's servers have no answer to the DELETE that ends a session.
    _ = client.close().await;
    Ok(())
}

fn oauth(scenario: &str, context: &Value) -> Result<OAuth> {
    let mut oauth = match context["client_id"].as_str() {
        Some(id) if scenario.starts_with("auth/client-credentials") => {
            OAuth::client_credentials(id)
        }
        Some(id) => OAuth::loopback(browse).client_id(id),
        None => OAuth::loopback(browse).metadata_document(METADATA_DOCUMENT),
    };
    if let Some(secret) = context["client_secret"].as_str() {
        oauth = oauth.client_secret(secret);
    }
    if let Some(pem) = context["private_key_pem"].as_str() {
        oauth = oauth.private_key(
            context["signing_algorithm"].as_str().unwrap_or("ES256"),
            pem.as_bytes(),
        )?;
    }
    Ok(oauth)
}

/// Stands in for a browser. The suite's issuers redirect at once, with no page.
async fn browse(url: Url) -> std::io::Result<()> {
    let mut browser = egress::Client::builder().allow_origin(url.as_str());
    for (_, callback) in url.query_pairs().filter(|(name, _)| name == "redirect_uri") {
        browser = browser.allow_origin(callback);
    }
    let browser = browser.build().map_err(std::io::Error::other)?;
    browser.get(url.as_str()).send().await.map(drop).map_err(std::io::Error::other)
}

async fn answer(question: Question) -> std::result::Result<RawJson, RpcError> {
    match &*question.method {
        "roots/list" => Ok(json!({ "roots": [] }).into()),
        "elicitation/create" => Ok(question.accept(json!({ "confirmed": true }))),
        other => Err(RpcError::unknown_method(other)),
    }
}
