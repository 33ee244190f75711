//! The questions in a result, as the client's side reads them.

use crate::raw::{RawJson, RawObject};
use serde::{Deserialize, Serialize};

/// A result that asks for another round of the same request.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InputRequired {
    input_requests: Option<RawJson>,
    request_state: Option<RawJson>,
}

/// One question of a round or a task.
pub struct InputRequest {
    /// The name that its answer goes under.
    pub key: String,
    /// `elicitation/create`, `sampling/createMessage` or `roots/list`.
    pub method: String,
    /// As the server wrote them.
    pub params: RawJson,
}

impl InputRequired {
    /// The most rounds that one call may take.
    pub const MAX_ROUNDS: usize = 100;

    /// Reads a result, if it is of this kind.
    pub fn of(result: &RawObject) -> Option<Self> {
        result.has_string("resultType", "input_required").then(|| Self {
            input_requests: result.get("inputRequests").cloned(),
            request_state: result.get("requestState").cloned(),
        })
    }

    /// Its questions. There are none if the server only wants to be called again.
    pub fn questions(&self) -> Vec<InputRequest> {
        InputRequest::all(self.input_requests.as_ref())
    }

    /// Turns a request's params into those of its next round.
    pub fn answer(self, answers: RawObject, params: &mut RawObject) {
        params.remove("inputResponses");
        params.remove("requestState");
        if self.input_requests.is_some() {
            params.insert("inputResponses", answers);
        }
        if let Some(state) = self.request_state {
            params.insert("requestState", state);
        }
    }
}

impl InputRequest {
    /// The questions in an `inputRequests` member, in the server's order.
    pub fn all(requests: Option<&RawJson>) -> Vec<Self> {
        let read = |(key, request): (&str, &RawJson)| {
            let request = request.object().unwrap_or_default();
            Self {
                key: key.to_owned(),
                method: request.parse("method").unwrap_or_default(),
                params: request.get("params").cloned().unwrap_or(RawJson::EMPTY),
            }
        };
        requests.and_then(RawJson::object).unwrap_or_default().iter().map(read).collect()
    }
}
