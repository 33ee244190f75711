//! A client behind a load balancer that says yes to every question, and retries as real ones do.

use crate::support::*;
use sluicegate_test::HttpReply;
use std::cell::Cell;

const RETRY_PAUSE: Duration = Duration::from_millis(300);

/// What the network does to one of the client's messages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mishap {
    /// The connection is cut while the message is being answered, or just after it arrived.
    Disconnect,
    /// The answer is lost, so the message is sent again.
    Resend,
}

pub(crate) struct RetryingClient<'a> {
    pub(crate) replicas: &'a [Endpoint],
    pub(crate) era: Revision,
    /// Chooses the replica for each request.
    pub(crate) random: Cell<u64>,
    /// Strikes the exchange with this number, and is then cleared.
    pub(crate) mishap: Cell<Option<(Mishap, usize)>>,
    pub(crate) wants_tasks: bool,
}

/// The next of a seeded series of numbers below `bound`.
pub(crate) fn draw(random: &Cell<u64>, bound: u64) -> u64 {
    random.set(random.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    (random.get() >> 33) % bound
}

impl RetryingClient<'_> {
    /// Calls a tool once, and returns the last response. It is an error if the stream was lost.
    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Result<Value, String> {
        let params = json!({ "name": tool, "arguments": arguments });
        match self.era {
            MODERN => Ok(self.call_in_rounds(params).await),
            _ => self.call_in_session(params).await,
        }
    }

    fn next_mishap(&self) -> Option<Mishap> {
        let (mishap, countdown) = self.mishap.take()?;
        self.mishap.set(countdown.checked_sub(1).map(|countdown| (mishap, countdown)));
        (countdown == 0).then_some(mishap)
    }

    /// Sends a request, or with no body a GET, until its status stops inviting a retry.
    async fn send(&self, headers: &[(&str, &str)], body: Option<&Value>) -> HttpReply {
        for _ in 0..2_000 {
            let replica = &self.replicas[draw(&self.random, self.replicas.len() as u64) as usize];
            let replica =
                headers.iter().fold(replica.clone(), |it, (name, text)| it.header(name, text));
            let replica = replica.timeout(Duration::from_hours(1));
            let reply = match body {
                Some(body) => replica.post(body).await.unwrap(),
                None => replica.get().await.unwrap(),
            };
            if !matches!(reply.status, 401 | 429 | 503) {
                return reply;
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        panic!("{body:?} was never served");
    }

    async fn exchange(&self, method: &str, mut params: Value) -> Value {
        let mut capabilities = json!({ "elicitation": {} });
        if self.wants_tasks {
            capabilities["extensions"] = json!({ "io.modelcontextprotocol/tasks": {} });
        }
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        });
        let name = params["name"].as_str().or(params["taskId"].as_str()).unwrap().to_owned();
        let headers =
            [("mcp-protocol-version", "2026-07-28"), ("mcp-method", method), ("mcp-name", &name)];
        let message = request(1, method, params);
        let exchange = async || self.send(&headers, Some(&message)).await.response().await.unwrap();
        match self.next_mishap() {
            Some(Mishap::Disconnect) => {
                let delay = Duration::from_millis(draw(&self.random, 4));
                _ = tokio::time::timeout(delay, exchange()).await;
            }
            Some(Mishap::Resend) => _ = exchange().await,
            None => {}
        }
        exchange().await
    }

    async fn call_in_rounds(&self, mut params: Value) -> Value {
        loop {
            let response = self.exchange("tools/call", params.clone()).await;
            let result = &response["result"];
            match result["resultType"].as_str() {
                Some("task") => return self.await_task(&result["taskId"]).await,
                Some("input_required") => {
                    params["inputResponses"] = accept_all(&result["inputRequests"]);
                    params["requestState"] = result["requestState"].clone();
                }
                _ => return response,
            }
        }
    }

    async fn await_task(&self, id: &Value) -> Value {
        loop {
            let response = self.exchange("tasks/get", json!({ "taskId": id })).await;
            let task = &response["result"];
            match task["status"].as_str() {
                Some("working") => {}
                Some("input_required") => {
                    let answers = accept_all(&task["inputRequests"]);
                    self.exchange(
                        "tasks/update",
                        json!({ "taskId": id, "inputResponses": answers }),
                    )
                    .await;
                }
                Some(_) => return task.clone(),
                None => return response,
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn call_in_session(&self, params: Value) -> Result<Value, String> {
        let hello =
            json!({ "protocolVersion": "2025-11-25", "capabilities": { "elicitation": {} } });
        let greeted = self.send(&[], Some(&request(0, "initialize", hello))).await;
        let session = ("mcp-session-id", greeted.header("mcp-session-id").unwrap());
        let mut reply = self.send(&[session], Some(&request(1, "tools/call", params))).await;
        let mut last_id = None;
        while reply.is_stream() {
            let event = reply.event().await.unwrap();
            let message = event.as_ref().and_then(|it| it.data.as_ref()?.parse::<Value>().ok());
            let mishap = message.as_ref().and_then(|_| self.next_mishap());
            last_id = event.as_ref().and_then(|event| event.id.clone()).or(last_id);
            if let Some(message) = message {
                if message.get("method").is_none() {
                    return Ok(message);
                }
                let answer = json!({ "jsonrpc": "2.0", "id": message["id"], "result": { "action": "accept" } });
                for _ in 0..if mishap == Some(Mishap::Resend) { 2 } else { 1 } {
                    assert_eq!(self.send(&[session], Some(&answer)).await.status, 202);
                }
            }
            if event.is_none() || mishap == Some(Mishap::Disconnect) {
                drop(reply);
                tokio::time::sleep(RETRY_PAUSE).await;
                let position = ("last-event-id", last_id.as_deref().ok_or("the stream had no id")?);
                reply = self.send(&[session, position], None).await;
                if reply.status != 200 {
                    return Err(reply.text().await.unwrap());
                }
            }
        }
        Ok(reply.response().await.unwrap())
    }
}

fn accept_all(questions: &Value) -> Value {
    questions.as_object().unwrap().keys().map(|key| (key, json!({ "action": "accept" }))).collect()
}
