//! The questions and answers of one call, over however many rounds it takes.

use super::seal::KeyRing;
use crate::call::{Context, Frame, Question, Rounds};
use crate::error::{Error, Result};
use crate::wire::{Body, Request, RpcError, json};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::Instant;

pub(crate) struct Interview {
    keys: KeyRing,
    binding: Binding,
    patience: Duration,
    has_session: bool,
    is_later_round: bool,
    state: Mutex<State>,
}

/// Who and what sealed state is for. State that was sealed for anything else does not open.
pub(crate) struct Binding {
    pub(crate) caller: Vec<u8>,
    pub(crate) method: String,
    pub(crate) subject: String,
    pub(crate) arguments: Value,
}

#[derive(Default)]
struct State {
    carried: Carried,
    /// Answers that came with no state. No question was shown for them to be held to.
    volunteered: Map<String, Value>,
    open: Map<String, Value>,
}

/// What goes to the client and back.
#[derive(Default, Serialize, Deserialize)]
struct Carried {
    expires_ms: i64,
    questions: BTreeMap<String, Asked>,
    memos: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Asked {
    /// Of the question as it was shown. If the handler now asks something else, the answer is void.
    digest: String,
    answer: Option<Value>,
}

impl Binding {
    fn digest(&self) -> String {
        digest(json::to_vec(&(&self.caller, &self.method, &self.subject)), &self.arguments)
    }
}

fn digest(mut prefix: Vec<u8>, value: &Value) -> String {
    json::write_value(&mut prefix, value);
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(prefix))
}

impl Interview {
    pub(crate) fn resume(
        request: &Request<'_>,
        mut binding: Binding,
        keys: &KeyRing,
        patience: Duration,
        has_session: bool,
    ) -> Result<Self, RpcError> {
        // Clients may reorder keys between rounds.
        binding.arguments.sort_all_objects();
        let answers = request
            .params
            .given("inputResponses")
            .map(Map::<String, Value>::deserialize)
            .transpose();
        let answers =
            answers.map_err(|_| RpcError::invalid_params("inputResponses must be an object"))?;
        let is_later_round = answers.is_some() || request.params.given("requestState").is_some();
        let mut state = State::default();
        match request.params.given("requestState") {
            None => state.volunteered = answers.unwrap_or_default(),
            Some(sealed) => {
                let plain = sealed
                    .as_str()
                    .and_then(|sealed| keys.open(sealed, binding.digest().as_bytes()));
                let carried =
                    plain.and_then(|plain| serde_json::from_slice::<Carried>(&plain).ok());
                let carried = carried
                    .filter(|carried| carried.expires_ms > Timestamp::now().as_millisecond());
                state.carried = carried.ok_or_else(|| {
                    RpcError::invalid_params("requestState has expired or is not for this request. Call again without it.")
                })?;
                for (key, answer) in answers.into_iter().flatten() {
                    if let Some(asked) = state.carried.questions.get_mut(&key) {
                        asked.answer.get_or_insert(answer);
                    }
                }
            }
        }
        Ok(Self {
            keys: keys.clone(),
            binding,
            patience,
            has_session,
            is_later_round,
            state: Mutex::new(state),
        })
    }

    pub(super) async fn ask(
        &self,
        context: &Context,
        key: &str,
        method: &'static str,
        params: Value,
    ) -> Result<Value> {
        if self.has_session || context.0.is_task.load(Relaxed) {
            return self.ask_and_wait(context, key, method, params).await;
        }
        let question = Value::from_iter([("method", method.into()), ("params", params)]);
        if let Some(answer) = self.recall(key, question)? {
            return Ok(answer);
        }
        // Lets the other branches of a `try_join!` ask too, so that they share this round.
        tokio::task::yield_now().await;
        Err(Error::new("The client has not answered yet."))
    }

    /// The answer from an earlier round. Without one, the question stays open.
    fn recall(&self, key: &str, mut question: Value) -> Result<Option<Value>> {
        question.sort_all_objects();
        let digest = digest(Vec::new(), &question);
        let mut state = self.state.lock();
        if state.open.get(key).is_some_and(|open| *open != question) {
            return Err(RpcError::internal(format!(
                "The handler asked two questions under the key {key:?}"
            ))
            .into());
        }
        let earlier = state.carried.questions.remove(key).filter(|asked| asked.digest == digest);
        let answer =
            earlier.and_then(|asked| asked.answer).or_else(|| state.volunteered.remove(key));
        state.carried.questions.insert(key.to_owned(), Asked { digest, answer: answer.clone() });
        if answer.is_none() {
            state.open.insert(key.to_owned(), question);
        }
        Ok(answer)
    }

    async fn ask_and_wait(
        &self,
        context: &Context,
        key: &str,
        method: &'static str,
        params: Value,
    ) -> Result<Value> {
        let (answer, answered) = oneshot::channel();
        let asked = Instant::now();
        context.move_deadline(|extra| extra.saturating_add(self.patience));
        context.0.outbox.push(Frame::Question(Box::new(Question {
            key: key.to_owned(),
            method,
            params,
            answer,
        })));
        let outcome = tokio::time::timeout(self.patience, answered).await;
        context.move_deadline(|extra| {
            extra.saturating_sub(self.patience.saturating_sub(asked.elapsed()))
        });
        match outcome {
            Ok(Ok(Ok(answer))) => Ok(answer),
            Ok(Ok(Err(refusal))) => Err(Error::new(format!(
                "The client failed to answer {method}: {:.400}",
                refusal.message
            ))),
            Ok(Err(_)) => {
                Err(Error::new(format!("The client cannot be sent {method} on this connection.")))
            }
            Err(_) => Err(Error::new(format!(
                "The client did not answer {method} within {:?}.",
                self.patience
            ))),
        }
    }

    pub(super) fn has_open_questions(&self) -> bool {
        !self.state.lock().open.is_empty()
    }

    pub(super) fn memo(&self, key: &str) -> Option<Value> {
        self.state.lock().carried.memos.get(key).cloned()
    }

    pub(super) fn remember(&self, key: &str, value: Value) {
        self.state.lock().carried.memos.insert(key.to_owned(), value);
    }
}

impl Rounds for Interview {
    fn is_later_round(&self) -> bool {
        self.is_later_round
    }

    fn unfinished(&self) -> Option<Body> {
        let mut state = self.state.lock();
        if state.open.is_empty() {
            return None;
        }
        let patience = i64::try_from(self.patience.as_millis()).unwrap_or(i64::MAX);
        state.carried.expires_ms = Timestamp::now().as_millisecond().saturating_add(patience);
        let sealed =
            self.keys.seal(&json::to_vec(&state.carried), self.binding.digest().as_bytes());
        let open = Value::Object(std::mem::take(&mut state.open));
        let members = [("inputRequests", open), ("requestState", sealed.into())];
        Some(Body::Interim("input_required", Value::from_iter(members)))
    }
}
