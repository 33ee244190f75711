//! The typed questions.

use super::form::FormSchema;
use super::questions::Questions;
use super::sampling::{Sampled, Sampling};
use crate::error::{Error, Result};
use crate::handler::{Context, FromContext, Setup};
use crate::schema::MAX_DEPTH;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sluicegate_wire::json::{Node, Tape};
use sluicegate_wire::{RawJson, RawObject, RpcError};
use std::marker::PhantomData;
use std::sync::Arc;

/// Asks the client for something in the middle of a call. Take it as a parameter.
///
/// Each question has a key, which names it to the client; a repeated key is numbered. A tool that
/// is not `read_only` runs once, however many questions it asks. Any other handler may run again
/// for each round, so it can put what is costly or changing in [`memo`](Self::memo).
///
/// # Errors
///
/// Every question fails if the client lacks the capability, refuses, or does not answer in time.
///
/// ```
/// # use sluicegate::prelude::*;
/// /// Empty the bin.
/// #[tool(destructive)]
/// async fn empty_bin(ask: Ask) -> Result<&'static str> {
///     Ok(if ask.confirm("Empty the bin?").await? { "Emptied." } else { "Left as it was." })
/// }
/// ```
#[derive(Clone)]
pub struct Ask {
    context: Context,
    pub(super) questions: Arc<Questions>,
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

/// # Questions
impl Ask {
    /// Whether the person agrees. They only accept or decline, and fill nothing in.
    pub async fn confirm(&self, message: &str) -> Result<bool> {
        let params = json!({ "message": message, "requestedSchema": { "type": "object", "properties": {} } });
        Ok(self.elicit("confirm", "form", params.into(), |_| Ok(())).await? == Answer::Accepted(()))
    }

    /// Shows a form for `T`: a struct of strings, numbers, booleans and enums. Never ask for a
    /// secret this way; use [`url`](Self::url). Take [`Form<T>`] to have `T` checked at start-up.
    pub async fn form<T: DeserializeOwned + JsonSchema + 'static>(
        &self,
        key: &str,
        message: &str,
    ) -> Result<Answer<T>> {
        self.show(key, message, &*FormSchema::of::<T>().map_err(unusable_form)?).await
    }

    /// Shows a form for a schema made at run time. The answer has been checked against it.
    pub async fn form_with_schema(
        &self,
        key: &str,
        message: &str,
        schema: Value,
    ) -> Result<Answer<Value>> {
        self.show(key, message, &FormSchema::new(schema).map_err(unusable_form)?).await
    }

    async fn show<T: DeserializeOwned>(
        &self,
        key: &str,
        message: &str,
        form: &FormSchema,
    ) -> Result<Answer<T>> {
        let shown = form.shown(self.context.revision()).map_err(unusable_form)?;
        let mut params = RawObject::default();
        params.insert("message", RawJson::string(message));
        params.insert("requestedSchema", shown);
        self.elicit(key, "form", params.into(), |content| form.read(content)).await
    }

    /// Sends the person to a page, for what must not pass through the client, such as a payment.
    /// Acceptance means only that they agreed to open it.
    pub async fn url(&self, key: &str, message: &str, url: &str) -> Result<Answer<()>> {
        let params = json!({ "mode": "url", "message": message, "url": url });
        self.elicit(key, "url", params.into(), |_| Ok(())).await
    }

    /// Has the client's model write something.
    pub async fn sample(&self, key: &str, request: impl Into<Sampling>) -> Result<Sampled> {
        decode(key, &self.relay(key, "sampling/createMessage", request.into().0).await?)
    }

    /// The folders that the client has in scope.
    pub async fn roots(&self, key: &str) -> Result<Vec<Root>> {
        #[derive(Deserialize)]
        struct Listed {
            roots: Vec<Root>,
        }
        Ok(decode::<Listed>(key, &self.relay(key, "roots/list", json!({})).await?)?.roots)
    }

    /// Sends `elicitation/create`, `sampling/createMessage` or `roots/list` with these params, and
    /// returns the result unchecked.
    pub async fn raw(&self, key: &str, method: &str, params: Value) -> Result<Value> {
        decode(key, &self.relay(key, method, params).await?)
    }

    /// Like [`raw`](Self::raw), for another server's question: the params and the result keep their bytes.
    pub async fn relay(
        &self,
        key: &str,
        method: &str,
        params: impl Into<RawJson>,
    ) -> Result<Box<RawValue>> {
        let params = params.into();
        let members = params.object().unwrap_or_default();
        let (method, capability, feature) = match method {
            "elicitation/create" if members.has_string("mode", "url") => {
                ("elicitation/create", "elicitation", Some("url"))
            }
            "elicitation/create" => ("elicitation/create", "elicitation", Some("form")),
            "sampling/createMessage" => {
                ("sampling/createMessage", "sampling", members.get("tools").map(|_| "tools"))
            }
            "roots/list" => ("roots/list", "roots", None),
            _ => {
                return Err(RpcError::internal(format!("A client cannot be asked {method}")).into());
            }
        };
        self.require(capability, feature)?;
        self.questions.ask(&self.context, key, method, params).await
    }

    /// Runs `work` in the first round that reaches it, and gives its result again in later ones.
    pub async fn memo<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (key, kept) = self.questions.memo(key);
        if let Some(kept) = kept {
            return Ok(serde_json::from_str(kept.get())?);
        }
        let value = work.await?;
        self.questions.keep_memo(key, &value)?;
        Ok(value)
    }

    /// Keeps this run of the handler alive between rounds, as for a tool that writes. Call it before
    /// asking, if the handler holds something that it could not get again.
    pub fn run_once(&self) {
        self.questions.forbid_rerun();
    }

    /// Whether another branch of the handler is waiting for an answer.
    pub fn has_open_questions(&self) -> bool {
        self.context.0.writes.has_open_questions()
    }
}

/// # What the client can do
impl Ask {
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
        let mut tape = Tape::new();
        let all = tape.read(self.context.0.client.capabilities.as_bytes(), MAX_DEPTH).ok();
        let Some(features) = all.and_then(|all| all.get(capability)).filter(|it| it.is_object())
        else {
            return false;
        };
        let has = |feature| features.get(feature).is_some();
        match feature {
            // Before there were modes, an empty object meant forms.
            Some("form") => has("form") || !has("url"),
            Some(feature) => has(feature),
            None => true,
        }
    }

    fn require(&self, capability: &str, feature: Option<&str>) -> Result {
        if self.declares(capability, feature) {
            return Ok(());
        }
        let features = feature.map_or(json!({}), |feature| json!({ feature: {} }));
        Err(RpcError::missing_capability(capability, json!({ capability: features })).into())
    }

    /// `read` gets the content of an accepted answer, which is `{}` if the client left it out.
    async fn elicit<T>(
        &self,
        key: &str,
        mode: &str,
        params: RawJson,
        read: impl FnOnce(Node<'_>) -> Result<T, String>,
    ) -> Result<Answer<T>> {
        #[derive(Deserialize)]
        struct Elicited<'a> {
            action: &'a str,
        }
        self.require("elicitation", Some(mode))?;
        let answer = self.questions.ask(&self.context, key, "elicitation/create", params).await?;
        let mut tape = Tape::new();
        let answer = tape.read(answer.get().as_bytes(), MAX_DEPTH);
        let answer = answer.map_err(|error| invalid_answer(key, error))?;
        if !answer.is_object() {
            return Err(invalid_answer(
                key,
                r#"it must be an object such as {"action": "accept"}"#,
            ));
        }
        let Elicited { action } = answer.decode().map_err(|why| invalid_answer(key, why))?;
        let content = answer.get_non_null("content").unwrap_or(Node::EMPTY);
        match action {
            "accept" => read(content).map(Answer::Accepted).map_err(|why| invalid_answer(key, why)),
            "decline" => Ok(Answer::Declined),
            "cancel" => Ok(Answer::Cancelled),
            _ => Err(invalid_answer(key, "its action must be accept, decline or cancel")),
        }
    }
}

fn decode<T: DeserializeOwned>(key: &str, answer: &RawValue) -> Result<T> {
    sluicegate_wire::json::from_slice(answer.get().as_bytes())
        .map_err(|error| invalid_answer(key, error))
}

fn invalid_answer(key: &str, why: impl ToString) -> Error {
    let why = why.to_string();
    RpcError::invalid_params(format!("The answer to {key:?} is not valid: {why:.400}")).into()
}

/// It is the author's mistake, so the operator's log gets it too.
fn unusable_form(error: Error) -> Error {
    let why = format!("The form cannot be shown: {error}");
    crate::log::warn(format_args!("{why}"));
    RpcError::internal(why).into()
}

impl FromContext for Ask {
    fn from_context(context: &Context) -> Result<Self> {
        let questions = context.0.locals.get().cloned().ok_or_else(|| {
            RpcError::internal("Only tools, prompts and resources that take Ask can ask")
        })?;
        Ok(Self { context: context.clone(), questions })
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        setup.needs.questions = true;
        Ok(())
    }
}

/// A form for `T`. Take it as a parameter, and the server will not start if no client could show it.
///
/// ```
/// # use sluicegate::{ask::Form, prelude::*};
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Opening { centimetres: u32 }
///
/// /// Set the gate.
/// #[tool(writes)]
/// async fn set_gate(form: Form<Opening>) -> Result<u32> {
///     Ok(form.show("opening", "How far?").await?.accepted()?.centimetres)
/// }
/// ```
pub struct Form<T>(Ask, PhantomData<fn() -> T>);

impl<T: DeserializeOwned + JsonSchema + 'static> Form<T> {
    /// See [`Ask::form`].
    pub async fn show(&self, key: &str, message: &str) -> Result<Answer<T>> {
        self.0.form(key, message).await
    }
}

impl<T: JsonSchema + 'static> FromContext for Form<T> {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(Self(Ask::from_context(context)?, PhantomData))
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        FormSchema::of::<T>()?;
        Ask::prepare(setup)
    }
}
