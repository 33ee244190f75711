//! One client on HTTP, which carries a job through its flow and checks every message.

use crate::Result;
use crate::client::{self, Call, Connection, STATELESS, messages};
use crate::gateways;
use crate::job::{Flow, PROGRESS_TOKEN, SIGNER, wrong};
use crate::load::Script;
use crate::server::Server;
use crate::sign_in::{User, sign_in};
use http::Method;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::ops::Range;

pub(crate) struct Caller<'a> {
    script: &'a Script<'a>,
    connection: Connection,
    /// In a session, the call holds the first connection while its question is answered.
    answering: Option<Connection>,
    server_id: u32,
    port: u16,
    user: Option<User>,
}

impl<'a> Caller<'a> {
    pub(crate) async fn open(server: &Server, script: &'a Script<'a>) -> Result<Self> {
        let (mut connection, mut answering) = (Connection::open(server).await?, None);
        if script.workload.has_session {
            connection.initialize().await?;
            if matches!(script.workload.job.flow, Flow::Question { .. }) {
                answering.insert(Connection::open(server).await?).headers =
                    connection.headers.clone();
            }
        }
        Ok(Self {
            script,
            connection,
            answering,
            server_id: server.id,
            port: server.port,
            user: None,
        })
    }

    pub(crate) async fn do_job(&mut self) -> Result {
        if let Some((name, value)) = self.script.next_credential() {
            self.connection.headers.insert(name, value);
        }
        match &self.script.workload.job.flow {
            Flow::Reply => self.call(&self.script.call).await.map(drop),
            Flow::Progress { steps } => self.watch_progress(*steps).await,
            Flow::Batch { calls } => self.batch(*calls).await,
            Flow::Question { message } => match self.answering {
                Some(_) => self.answer_in_session(message).await,
                None => self.answer_in_second_round(message).await,
            },
            Flow::Listing { tools } => self.list(*tools).await,
            Flow::Reload => self.reload().await,
            Flow::Refresh if let Some(user) = &mut self.user => user.refresh().await,
            Flow::SignIn | Flow::Refresh => {
                self.user = Some(sign_in(self.port).await?);
                Ok(())
            }
            Flow::Handshake => self.open_and_end_session().await,
        }
    }

    /// Returns the messages in the reply, unchecked, and the request's id.
    async fn send(&mut self, call: &Call) -> Result<(Vec<Value>, Range<u64>)> {
        let id = self.script.next_ids(1);
        Ok((messages(self.connection.send(call, Some(id.start)).await?).await?, id))
    }

    /// Returns the checked result.
    async fn call(&mut self, call: &Call) -> Result<Value> {
        let (mut replies, id) = self.send(call).await?;
        self.script.workload.job.check(&replies, id)?;
        Ok(replies[0]["result"].take())
    }

    /// The job's request, with more parameters.
    fn follow_up(&self, more: impl FnOnce(&mut Value)) -> Result<Call> {
        let job = &self.script.workload.job;
        let mut params = job.params.clone();
        more(&mut params);
        Call::new(job.method, params, STATELESS)
    }

    async fn watch_progress(&mut self, steps: usize) -> Result {
        let (messages, id) = self.send(&self.script.call).await?;
        let (events, replies) = messages.split_at_checked(steps).ok_or("too few events")?;
        for (event, step) in events.iter().zip(1_u32..) {
            let report = &event["params"];
            if report["progressToken"] != PROGRESS_TOKEN
                || report["progress"] != f64::from(step)
                || report["total"] != steps as f64
            {
                return Err(wrong("event", event));
            }
        }
        self.script.workload.job.check(replies, id)
    }

    async fn batch(&mut self, calls: usize) -> Result {
        let (call, ids) = (&self.script.call, self.script.next_ids(calls));
        let members = Vec::from_iter(ids.clone().map(|id| call.line(Some(id))));
        let body = format!("[{}]", members.join(","));
        let reply = self.connection.request(Method::POST, call.headers.clone(), body).await?;
        self.script.workload.job.check(&messages(reply).await?, ids)
    }

    async fn answer_in_second_round(&mut self, message: &str) -> Result {
        let (replies, _) = self.send(&self.script.call).await?;
        let round = &replies.first().ok_or("an empty reply")?["result"];
        let answer = answer(&round["inputRequests"]["signature"], message)?;
        let again = self.follow_up(|params| {
            params["inputResponses"] = json!({ "signature": answer });
            if let Some(state) = round.get("requestState") {
                params["requestState"] = state.clone();
            }
        })?;
        self.call(&again).await.map(drop)
    }

    async fn answer_in_session(&mut self, message: &str) -> Result {
        let id = self.script.next_ids(1);
        let mut reply = self.connection.send(&self.script.call, Some(id.start)).await?;
        let question = client::question(reply.body_mut()).await?;
        let response = json!({ "jsonrpc": "2.0", "id": question["id"], "result": answer(&question, message)? });
        let answering = self.answering.as_mut().ok_or("no second connection")?;
        answering.tell(Method::POST, response.to_string()).await?;
        self.script.workload.job.check(&messages(reply).await?, id)
    }

    async fn list(&mut self, tools: usize) -> Result {
        let (mut page, mut names) = (self.call(&self.script.call).await?, HashSet::new());
        loop {
            let listed = page["tools"].as_array_mut().into_iter().flatten();
            names.extend(listed.map(|tool| tool["name"].take()));
            let cursor = page["nextCursor"].take();
            if cursor.is_null() {
                break;
            }
            page = self.call(&self.follow_up(|params| params["cursor"] = cursor)?).await?;
        }
        // A gateway may add a few tools of its own.
        names.retain(|name| name.as_str().is_some_and(|name| !name.starts_with("proxy_")));
        if names.len() == tools { Ok(()) } else { Err(format!("{} tools", names.len()).into()) }
    }

    async fn reload(&mut self) -> Result {
        let source = format!("b{}", self.script.next_ids(1).start);
        gateways::rename_source(&source, self.server_id).await?;
        let tool = format!("{source}_{}", work::Collection(0).name());
        let call = self.follow_up(|params| params["name"] = tool.into())?;
        while self.call(&call).await.is_err() {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        Ok(())
    }

    async fn open_and_end_session(&mut self) -> Result {
        self.script.workload.job.check(&self.connection.initialize().await?, 0..1)?;
        self.connection.tell(Method::DELETE, String::new()).await
    }
}

/// Fills in the form, if it is the right one.
fn answer(question: &Value, message: &str) -> Result<Value> {
    let form = &question["params"];
    if question["method"] != "elicitation/create"
        || form["message"] != message
        || form["requestedSchema"]["properties"]["name"]["type"] != "string"
    {
        return Err(wrong("question", question));
    }
    Ok(json!({ "action": "accept", "content": { "name": SIGNER } }))
}
