//! The questions of one run of a handler, and the answers that earlier rounds brought.

use super::digest::of_question;
use crate::call::{Event, PendingQuestion};
use crate::error::{Error, Result};
use crate::handler::Context;
use hashlink::DefaultHashBuilder;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sluicegate_wire::{RawJson, json};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;
use tokio::sync::oneshot;

/// The client's answers, by the keys of their questions.
pub(super) type Answers = BTreeMap<String, Box<RawValue>>;

pub(crate) struct Questions {
    /// How long the client has to answer.
    answer_timeout: Duration,
    question_keys: Mutex<UniqueKeys>,
    memo_keys: Mutex<UniqueKeys>,
    /// Is there if the handler may run again, and must then find its answers.
    history: Mutex<Option<History>>,
}

/// What a handler that runs again needs from its earlier rounds. The client carries it, sealed.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct History {
    pub(super) expires_ms: i64,
    questions: BTreeMap<String, ShownQuestion>,
    memos: BTreeMap<String, Box<RawValue>>,
    /// Answers that came with no state, and so with no question to hold them to.
    #[serde(skip)]
    volunteered: Answers,
}

#[derive(Serialize, Deserialize)]
struct ShownQuestion {
    /// If the handler now asks something else under the same key, the answer is void.
    digest: String,
    answer: Option<Box<RawValue>>,
}

/// Numbers the repeats of a key, so that each question in a loop is asked.
#[derive(Default)]
struct UniqueKeys {
    taken: HashSet<String, DefaultHashBuilder>,
    repeats: HashMap<String, usize, DefaultHashBuilder>,
}

impl UniqueKeys {
    fn next(&mut self, key: &str) -> String {
        let mut unique = key.to_owned();
        while !self.taken.insert(unique.clone()) {
            let repeats = self.repeats.entry(key.to_owned()).or_insert(1);
            *repeats += 1;
            unique = format!("{key}#{repeats}");
        }
        unique
    }
}

impl History {
    pub(super) fn volunteered(answers: Answers) -> Self {
        Self { volunteered: answers, ..Self::default() }
    }

    /// Takes the answers to questions that were shown and are still open.
    pub(super) fn accept(&mut self, answers: Answers) {
        for (key, answer) in answers {
            if let Some(question) = self.questions.get_mut(&key) {
                question.answer.get_or_insert(answer);
            }
        }
    }

    /// The answer from an earlier round. Either way, the question now counts as shown.
    fn recall(&mut self, key: &str, question: &RawJson) -> Option<Box<RawValue>> {
        let digest = of_question(question.as_bytes());
        let earlier = self.questions.remove(key).filter(|shown| shown.digest == digest);
        let answer =
            earlier.and_then(|shown| shown.answer).or_else(|| self.volunteered.remove(key));
        self.questions.insert(key.to_owned(), ShownQuestion { digest, answer: answer.clone() });
        answer
    }
}

impl Questions {
    /// For a handler that runs only once.
    pub(crate) fn new(answer_timeout: Duration) -> Self {
        Self {
            answer_timeout,
            question_keys: Mutex::default(),
            memo_keys: Mutex::default(),
            history: Mutex::default(),
        }
    }

    pub(super) fn with_history(answer_timeout: Duration, history: History) -> Self {
        Self { history: Mutex::new(Some(history)), ..Self::new(answer_timeout) }
    }

    /// What the next round must bring back; `None` if the handler may not run again.
    pub(super) fn take_history(&self) -> Option<History> {
        self.history.lock().as_mut().map(std::mem::take)
    }

    pub(super) fn forbid_rerun(&self) {
        *self.history.lock() = None;
    }

    pub(super) async fn ask(
        &self,
        context: &Context,
        key: &str,
        method: &'static str,
        params: RawJson,
    ) -> Result<Box<RawValue>> {
        let (answer, answered) = oneshot::channel();
        let question =
            PendingQuestion { key: self.question_keys.lock().next(key), method, params, answer };
        if let Some(history) = &mut *self.history.lock()
            && let Some(answer) = history.recall(&question.key, &question.as_input_request())
        {
            return Ok(answer);
        }
        let _no_writes = context.0.writes.open_question();
        let _no_deadline = context.0.deadline.pause();
        context.0.outbox.push(Event::Question(Box::new(question)));
        Err(Error::new(match tokio::time::timeout(self.answer_timeout, answered).await {
            Ok(Ok(Ok(answer))) => return Ok(answer),
            Ok(Ok(Err(refusal))) => {
                format!("The client failed to answer {method}: {:.400}", refusal.message)
            }
            Ok(Err(_)) => format!("The client cannot be sent {method} on this connection."),
            Err(_) => {
                format!("The client did not answer {method} within {:?}.", self.answer_timeout)
            }
        }))
    }

    /// The key to keep a memo under, and what an earlier round kept there.
    pub(super) fn memo(&self, key: &str) -> (String, Option<Box<RawValue>>) {
        let key = self.memo_keys.lock().next(key);
        let kept =
            self.history.lock().as_ref().and_then(|history| history.memos.get(&key).cloned());
        (key, kept)
    }

    pub(super) fn keep_memo(&self, key: String, value: &impl Serialize) -> Result {
        if let Some(history) = &mut *self.history.lock() {
            history.memos.insert(key, json::to_raw(value)?);
        }
        Ok(())
    }
}
