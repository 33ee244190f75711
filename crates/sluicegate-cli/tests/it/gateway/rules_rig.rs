//! An API and an MCP server that record what reaches them, behind a gateway with rules.

use super::rig::*;
use sluicegate_test::MockUpstream;
use sluicegate_test::wiremock::Request;

/// Callers are named by headers.
pub(super) const FRONT: &str =
    "behind_gateway = true\nuser_header = 'x-user'\ngroups_header = 'x-groups'\nlog = 'json'\n";

pub(super) fn description() -> Value {
    let text = |name, place| json!({ "name": name, "in": place, "schema": { "type": "string" } });
    let in_repo = [text("owner", "path"), text("repo", "path"), text("X-Team", "header")];
    let filter = json!({ "name": "filter", "in": "query", "schema": { "type": "object", "additionalProperties": true } });
    let body = json!({ "content": { "application/json": { "schema": { "$ref": "#/components/schemas/Issue" } } } });
    json!({
        "openapi": "3.0.3",
        "info": { "title": "Forge", "version": "1" },
        "components": { "schemas": {
            "Issue": { "type": "object", "properties": { "title": { "$ref": "#/components/schemas/Title" }, "owner": { "type": "string" } } },
            "Title": { "type": "string" },
        } },
        "paths": {
            "/repos/{owner}/{repo}": {
                "parameters": in_repo,
                "get": { "operationId": "getRepo", "summary": "Get a repository", "tags": ["repo"] },
                "delete": { "operationId": "deleteRepo", "summary": "Delete a repository", "tags": ["repo"] },
            },
            "/repos/{owner}/{repo}.keys": {
                "parameters": in_repo,
                "get": { "operationId": "getKeys", "summary": "Get the keys of a repository", "tags": ["admin"] },
            },
            "/repos/{owner}/{repo}/issues": {
                "parameters": in_repo,
                "post": { "operationId": "createIssue", "tags": ["issue"], "requestBody": body },
            },
            "/search": {
                "get": { "operationId": "search", "tags": ["repo"], "parameters": [text("owner", "query"), text("repo", "query"), filter] },
            },
        },
    })
}

pub(super) struct Systems {
    pub(super) api: MockUpstream,
    pub(super) mcp: MockUpstream,
}

impl Systems {
    pub(super) async fn start() -> Self {
        let api = MockUpstream::with(|request: &Request| {
            let user =
                |id| json!({ "id": id, "email": "hidden@example.com", "about": "x".repeat(100) });
            match request.url.path() {
                "/openapi.json" => ResponseTemplate::new(200).set_body_json(description()),
                "/search" => {
                    ResponseTemplate::new(200).set_body_json(Value::from_iter((0..500).map(user)))
                }
                "/repos/acme/broken" => ResponseTemplate::new(422).set_body_json(user(1)),
                _ => ResponseTemplate::new(200).set_body_json(user(1)),
            }
        });
        Self { api: api.await, mcp: MockUpstream::with(answer_as_mcp).await }
    }

    /// The two sources, each with the same settings.
    pub(super) fn sources(&self, common: &str, of_api: &str, of_mcp: &str) -> String {
        let (api, mcp) = (self.api.url(), self.mcp.url());
        format!(
            "[sources.git]\nopenapi = '{api}/openapi.json'\nbase_url = '{api}'\n{common}\n{of_api}\n\
             [sources.hub]\nurl = '{mcp}'\n{common}\n{of_mcp}\n"
        )
    }

    /// The requests that reached the API.
    pub(super) async fn api_calls(&self) -> Vec<Request> {
        let all = self.api.received().await.into_iter();
        all.filter(|request| request.url.path() != "/openapi.json").collect()
    }

    /// The messages that had the MCP server do something.
    pub(super) async fn mcp_calls(&self) -> Vec<Value> {
        let all =
            self.mcp.received().await.into_iter().filter_map(|it| it.body_json::<Value>().ok());
        let acts = ["tools/call", "prompts/get", "resources/read", "completion/complete"];
        all.filter(|message| acts.iter().any(|method| message["method"] == *method)).collect()
    }
}

/// An older server with no sessions, which takes any arguments at all.
fn answer_as_mcp(request: &Request) -> ResponseTemplate {
    let Ok(message) = request.body_json::<Value>() else { return ResponseTemplate::new(405) };
    let text = json!({ "type": "string" });
    let tool = |name, is_read_only| {
        json!({
            "name": name,
            "inputSchema": { "type": "object", "properties": { "owner": text, "repo": text }, "required": ["owner"], "additionalProperties": true },
            "outputSchema": { "type": "object", "properties": { "email": text }, "required": ["email"] },
            "annotations": { "readOnlyHint": is_read_only },
        })
    };
    let data = json!({ "email": "hidden@example.com", "team": header(request, "x-team") });
    let result = match message["method"].as_str().unwrap() {
        "server/discover" => return ResponseTemplate::new(400),
        _ if message["id"].is_null() => return ResponseTemplate::new(202),
        "initialize" => json!({
            "protocolVersion": OLD,
            "capabilities": { "tools": {}, "prompts": {}, "resources": {}, "completions": {} },
            "serverInfo": { "name": "hub", "version": "1" },
            "instructions": "Ask the hub.",
        }),
        "tools/list" => {
            json!({ "tools": [tool("getRepo", true), tool("getKeys", true), tool("deleteRepo", false), tool("createIssue", false)] })
        }
        "prompts/list" => {
            json!({ "prompts": [{ "name": "review", "arguments": [{ "name": "owner" }, { "name": "repo" }] }] })
        }
        "resources/list" => {
            json!({ "resources": [{ "name": "keys", "uri": "hub://keys" }, { "name": "news", "uri": "hub://news" }] })
        }
        "resources/templates/list" => {
            json!({ "resourceTemplates": [{ "name": "repo", "uriTemplate": "repo://{owner}/{repo}" }] })
        }
        "resources/read" => {
            json!({ "contents": [{ "uri": message["params"]["uri"], "text": data.to_string() }] })
        }
        "prompts/get" => json!({ "messages": [] }),
        "completion/complete" => json!({ "completion": { "values": [] } }),
        _ => {
            json!({ "content": [{ "type": "text", "text": data.to_string() }], "structuredContent": data })
        }
    };
    ResponseTemplate::new(200)
        .set_body_json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
}

/// A client of the user `ann`, who accepts whatever she is asked.
pub(super) async fn ann(url: &str, groups: &str) -> sluicegate_test::Client {
    let client =
        sluicegate_test::Client::http(url).header("x-user", "ann").header("x-groups", groups);
    client.answer_with(|_, _| Some(json!({ "action": "accept" }))).connect().await.unwrap()
}

pub(super) fn operation(name: &str, arguments: Value) -> Value {
    json!({ "name": name, "arguments": arguments })
}
