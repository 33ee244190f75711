//! The typed questions.

use super::form;
use super::interview::Interview;
use super::sampling::{Sampled, Sampling};
use crate::call::{Context, FromContext, Setup};
use crate::error::{Error, Result};
use crate::schema::Checker;
use crate::wire::RpcError;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;

/// Asks the client for something in the middle of a call. Take it as a parameter.
///
/// Each question has a key, which must be unique within the call. Code before a question may run
/// again for each round, so put anything costly or changing in [`memo`](Self::memo), and make
/// writes after the last question.
///
/// ```
/// # use sluicegate::prelude::*;
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Confirm { sure: bool }
///
/// /// Empty the bin.
/// #[tool(destructive)]
/// async fn empty_bin(ask: Ask) -> Result<&'static str> {
///     match ask.form("confirm", "Empty the bin?").await? {
///         Answer::Accepted(Confirm { sure: true }) => Ok("Emptied."),
///         _ => Ok("Left as it was."),
///     }
/// }
/// ```
#[derive(Clone)]
pub struct Ask {
    context: Context,
    interview: Arc<Interview>,
}

/// What the person did with a form or a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer<T> {
    /// They submitted it.
    Accepted(T),
    /// They said no.
    Declined,
    /// They dismissed it without choosing.
    Cancelled,
}

impl<T> Answer<T> {
    /// The value, or else a tool error that says what the person did.
    pub fn accepted(self) -> Result<T> {
        match self {
            Self::Accepted(value) => Ok(value),
            Self::Declined => Err(Error::new("The user declined.")),
            Self::Cancelled => Err(Error::new("The user dismissed the question.")),
        }
    }

    fn try_map<U>(self, map: impl FnOnce(T) -> Result<U>) -> Result<Answer<U>> {
        Ok(match self {
            Self::Accepted(value) => Answer::Accepted(map(value)?),
            Self::Declined => Answer::Declined,
            Self::Cancelled => Answer::Cancelled,
        })
    }
}

/// A folder or file that the client has in scope.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Root {
    /// A `file://` URI.
    pub uri: String,
    /// A name for people.
    pub name: Option<String>,
}

impl Ask {
    /// Shows a form for `T`: a struct of strings, numbers, booleans and enums. Never ask for a
    /// secret this way; use [`url`](Self::url).
    pub async fn form<T: DeserializeOwned + JsonSchema + 'static>(
        &self,
        key: &str,
        message: &str,
    ) -> Result<Answer<T>> {
        let checker = form::checker_for::<T>()?;
        self.show(key, message, &checker).await?.try_map(|content| decode(key, content))
    }

    /// Shows a form for a schema made at run time. The answer has been checked against it.
    pub async fn form_with_schema(
        &self,
        key: &str,
        message: &str,
        schema: Value,
    ) -> Result<Answer<Value>> {
        self.show(key, message, &Checker::new(schema)?).await
    }

    async fn show(&self, key: &str, message: &str, form: &Checker) -> Result<Answer<Value>> {
        let shown = form::shown(form.schema(), self.context.revision())
            .map_err(|why| RpcError::internal(format!("The form {key:?} {why}")))?;
        let params = [("message", message.into()), ("requestedSchema", shown)];
        self.elicit(key, Value::from_iter(params)).await?.try_map(|content| {
            let content = if content.is_null() { json!({}) } else { content };
            form.repaired(content).map_err(|why| unfit(key, why))
        })
    }

    /// Sends the person to a page, for what must not pass through the client, such as a payment.
    /// Acceptance means only that they agreed to open it.
    pub async fn url(&self, key: &str, message: &str, url: &str) -> Result<Answer<()>> {
        self.elicit(key, json!({ "mode": "url", "message": message, "url": url }))
            .await?
            .try_map(|_| Ok(()))
    }

    /// Has the client's model write something.
    pub async fn sample(&self, key: &str, request: impl Into<Sampling>) -> Result<Sampled> {
        decode(key, self.raw(key, "sampling/createMessage", request.into().0).await?)
    }

    /// The folders that the client has in scope.
    pub async fn roots(&self, key: &str) -> Result<Vec<Root>> {
        let listed = self.raw(key, "roots/list", json!({})).await?;
        decode(key, listed["roots"].clone())
    }

    /// Sends `elicitation/create`, `sampling/createMessage` or `roots/list` with these params, and
    /// returns the result unchecked.
    pub async fn raw(&self, key: &str, method: &str, params: Value) -> Result<Value> {
        let (method, capability, feature) = match method {
            "elicitation/create" if params["mode"] == "url" => {
                ("elicitation/create", "elicitation", Some("url"))
            }
            "elicitation/create" => ("elicitation/create", "elicitation", Some("form")),
            "sampling/createMessage" => {
                ("sampling/createMessage", "sampling", params.get("tools").map(|_| "tools"))
            }
            "roots/list" => ("roots/list", "roots", None),
            _ => {
                return Err(RpcError::internal(format!("A client cannot be asked {method}")).into());
            }
        };
        if !self.declares(capability, feature) {
            let features = feature.map_or(json!({}), |feature| json!({ feature: {} }));
            return Err(
                RpcError::missing_capability(capability, json!({ capability: features })).into()
            );
        }
        self.interview.ask(&self.context, key, method, params).await
    }

    /// Runs `work` in the first round that reaches it, and gives its result again in later ones.
    ///
    /// A client can repeat an old round, so this saves work; it does not promise exactly once.
    pub async fn memo<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if let Some(kept) = self.interview.memo(key) {
            return Ok(serde_json::from_value(kept)?);
        }
        let value = work.await?;
        self.interview.remember(key, serde_json::to_value(&value)?);
        Ok(value)
    }

    /// Whether this round will end in questions, so that the handler may as well return.
    pub fn has_open_questions(&self) -> bool {
        self.interview.has_open_questions()
    }

    /// Whether the client can show a form.
    pub fn can_form(&self) -> bool {
        self.declares("elicitation", Some("form"))
    }

    /// Whether the client can open a URL.
    pub fn can_url(&self) -> bool {
        self.declares("elicitation", Some("url"))
    }

    /// Whether the client offers its model.
    pub fn can_sample(&self) -> bool {
        self.declares("sampling", None)
    }

    /// Whether the client has roots.
    pub fn can_list_roots(&self) -> bool {
        self.declares("roots", None)
    }

    fn declares(&self, capability: &str, feature: Option<&str>) -> bool {
        let capabilities = self.context.client_capabilities();
        capabilities[capability].as_object().is_some_and(|features| match feature {
            // Before there were modes, an empty object meant forms.
            Some("form") => features.contains_key("form") || !features.contains_key("url"),
            Some(feature) => features.contains_key(feature),
            None => true,
        })
    }

    async fn elicit(&self, key: &str, params: Value) -> Result<Answer<Value>> {
        let mut answer = self.raw(key, "elicitation/create", params).await?;
        match answer["action"].as_str() {
            Some("accept") => Ok(Answer::Accepted(answer["content"].take())),
            Some("decline") => Ok(Answer::Declined),
            Some("cancel") => Ok(Answer::Cancelled),
            _ => Err(unfit(key, "its action must be accept, decline or cancel")),
        }
    }
}

fn decode<T: DeserializeOwned>(key: &str, answer: Value) -> Result<T> {
    serde_path_to_error::deserialize(answer).map_err(|error| unfit(key, error))
}

fn unfit(key: &str, why: impl ToString) -> Error {
    RpcError::invalid_params(format!(
        "The answer to {key:?} is not valid: {:.400}",
        why.to_string()
    ))
    .into()
}

impl FromContext for Ask {
    fn from_context(context: &Context) -> Result<Self> {
        let interview = context.0.locals.get().cloned();
        let interview = interview.ok_or_else(|| {
            RpcError::internal("Only tools, prompts and resources that take Ask can ask")
        })?;
        Ok(Self { context: context.clone(), interview })
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        setup.needs.questions = true;
        Ok(())
    }
}
