//! Questions under revision 2026-07-28, where each set of them ends a request.

use super::binding::{Binding, OwnedBinding};
use super::parked::{ParkedState, Parking, RoundReader, RoundStep};
use super::questions::{Answers, History, Questions};
use super::seal::{KeyRing, StateFormat};
use crate::call::{Outbox, Outcome, RoundClaim, RunningCall};
use crate::handler::Context;
use crate::time::{unix_millis, unix_millis_after};
use serde::Serialize;
use sluicegate_wire::{Payload, Request, RpcError, json};
use std::sync::Arc;
use std::time::Duration;

/// What a server needs to end rounds and to begin the next.
pub(crate) struct Rounds {
    pub(crate) keys: KeyRing,
    pub(crate) answer_timeout: Duration,
    pub(crate) parking: Arc<Parking>,
}

/// What a request turns out to be.
pub(crate) enum Round {
    /// The handler runs, for the first time or again.
    Run {
        questions: Arc<Questions>,
        /// Is there if the request has sealed state, which a client can send twice.
        claim: Option<RoundClaim>,
        is_first: bool,
    },
    /// A parked call goes on with these answers.
    Resume(ParkedState, Answers),
}

impl Rounds {
    /// Reads a request's answers and sealed state.
    pub(crate) fn open<'a>(
        &self,
        request: &Request<'_>,
        binding: impl FnOnce() -> Binding<'a>,
        may_write: bool,
    ) -> Result<Round, RpcError> {
        let answers = request.params.get_non_null("inputResponses");
        if answers.is_some_and(|answers| !answers.is_object()) {
            return Err(RpcError::invalid_params("inputResponses must be an object"));
        }
        let is_first = answers.is_none();
        let members = answers.into_iter().flat_map(|answers| answers.members());
        let answers: Answers =
            members.map(|(key, answer)| (key.to_owned(), answer.to_raw())).collect();

        let Some(sealed) = request.params.get_non_null("requestState") else {
            // A write must wait for a question that was really shown.
            let questions = match may_write {
                true => Questions::new(self.answer_timeout),
                false => {
                    Questions::with_history(self.answer_timeout, History::volunteered(answers))
                }
            };
            return Ok(Round::Run { questions: questions.into(), claim: None, is_first });
        };
        let refused = || {
            RpcError::invalid_params(
                "requestState has expired or is not for this request. Call again without it.",
            )
        };
        let sealed = sealed.as_str().ok_or_else(refused)?;
        match self.keys.open(sealed, binding().digest().as_bytes()).ok_or_else(refused)? {
            (StateFormat::History, plain) => {
                let mut history: History = serde_json::from_slice(&plain).map_err(|_| refused())?;
                let remaining =
                    u64::try_from(history.expires_ms - unix_millis() - 1).map_err(|_| refused())?;
                history.accept(answers);
                let lifetime = Duration::from_millis(remaining) + Duration::from_mins(1);
                Ok(Round::Run {
                    questions: Questions::with_history(self.answer_timeout, history).into(),
                    claim: Some(RoundClaim::new(self.parking.storage.clone(), sealed, lifetime)),
                    is_first: false,
                })
            }
            (StateFormat::Parked, plain) => {
                Ok(Round::Resume(serde_json::from_slice(&plain).map_err(|_| refused())?, answers))
            }
        }
    }

    /// Passes a call's events on, until it finishes or its questions end the round.
    /// `on_park` gets the call if it is then kept alive.
    pub(crate) async fn run(
        self: Arc<Self>,
        call: RunningCall,
        outbox: Outbox,
        context: Context,
        binding: OwnedBinding,
        on_park: impl FnOnce(&mut RunningCall),
    ) -> Outcome {
        let mut reader = RoundReader::new(call);
        loop {
            match reader.next().await {
                RoundStep::Event(event) => outbox.push(event),
                RoundStep::Done(outcome) => return *outcome,
                RoundStep::Questions => break,
            }
        }
        let history =
            context.0.locals.get::<Arc<Questions>>().and_then(|questions| questions.take_history());
        let (questions, binding) = (reader.input_requests(), binding.into_digest());
        let state = match history.filter(|_| context.0.writes.close_if_unwritten()) {
            Some(mut history) => {
                history.expires_ms = unix_millis_after(self.answer_timeout);
                self.seal(StateFormat::History, &history, &binding)
            }
            None => {
                on_park(&mut reader.call);
                let rounds = self.clone();
                let seal =
                    move |state: &ParkedState| rounds.seal(StateFormat::Parked, state, &binding);
                self.parking.park(reader, context.revision(), self.answer_timeout, seal)
            }
        };
        Ok(Payload::InputRequired { questions, state }).into()
    }

    fn seal(&self, format: StateFormat, state: &impl Serialize, binding: &str) -> String {
        self.keys.seal(format, &json::to_vec(state), binding.as_bytes())
    }
}
