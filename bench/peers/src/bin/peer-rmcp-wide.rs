//! One handler for each feature on rmcp: `peer-rmcp-wide http PORT | sessions PORT`.

use axum::http::request::Parts;
use base64::Engine;
use base64::engine::{Simd, general_purpose::PAD};
use rmcp::handler::server::router::prompt::PromptRouter;
use rmcp::handler::server::tool::{Extension, InputResponses, ToolRouter};
use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::{RoleServer, ServerHandler};
use std::sync::LazyLock;
use work::{Order, Signature};

/// rmcp takes a tool's arguments as one struct.
macro_rules! arguments {
    ($($Name:ident { $field:ident: $Type:ty })*) => {$(
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        struct $Name {
            $field: $Type,
        }
    )*};
}

arguments! {
    Bill { order: Order }
    Code { code: String }
    Items { items: u32 }
    Length { bytes: usize }
    Steps { steps: u32 }
    Text { text: String }
}

#[derive(Clone)]
struct Peer;

static TOOLS: LazyLock<ToolRouter<Peer>> = LazyLock::new(Peer::tool_router);
static PROMPTS: LazyLock<PromptRouter<Peer>> = LazyLock::new(Peer::prompt_router);
static BASE64: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD));
static FORM: LazyLock<ElicitationSchema> =
    LazyLock::new(|| ElicitationSchema::from_type::<Signature>().expect("a flat form"));
static UPSTREAM: LazyLock<(reqwest::Client, String)> = LazyLock::new(|| {
    let client = reqwest::Client::builder().no_proxy().build().expect("a client");
    (client, std::env::var("BENCH_UPSTREAM").expect("an upstream"))
});

#[rmcp::tool_router]
impl Peer {
    #[rmcp::tool(description = "Adds up an order")]
    async fn bill(&self, Parameters(Bill { order }): Parameters<Bill>) -> String {
        order.bill()
    }

    #[rmcp::tool(description = "Returns an order")]
    async fn order(&self, Parameters(Items { items }): Parameters<Items>) -> Json<Order> {
        Json(Order::sample(items))
    }

    #[rmcp::tool(description = "Returns an image")]
    async fn picture(&self, Parameters(Length { bytes }): Parameters<Length>) -> ContentBlock {
        ContentBlock::image(BASE64.encode(work::picture(bytes)), "image/png")
    }

    #[rmcp::tool(description = "Fails in these words")]
    async fn fail(&self, Parameters(Text { text }): Parameters<Text>) -> Result<String, String> {
        Err(text)
    }

    #[rmcp::tool(description = "Reports progress")]
    async fn progress(
        &self,
        Parameters(Steps { steps }): Parameters<Steps>,
        call: RequestContext<RoleServer>,
    ) -> String {
        let token = call.meta.get_progress_token().expect("a token");
        for step in 1..=steps {
            let progress = ProgressNotificationParam::new(token.clone(), step.into());
            _ = call.peer.notify_progress(progress.with_total(steps.into())).await;
        }
        "done".into()
    }

    #[rmcp::tool(description = "Asks the user to sign a text")]
    async fn sign(
        &self,
        Parameters(Text { text }): Parameters<Text>,
        InputResponses(answers): InputResponses,
        call: RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let question = || ElicitRequestParams::FormElicitationParams {
            meta: None,
            message: text,
            requested_schema: FORM.clone(),
        };
        let content = match answers.and_then(|mut answers| answers.remove("signature")) {
            Some(mut answer) => answer["content"].take(),
            None if call.protocol_version() < Some(ProtocolVersion::V_2026_07_28) => {
                let answer = call.peer.create_elicitation(question()).await;
                answer.expect("an answer").content.unwrap_or_default()
            }
            None => {
                let question = InputRequest::Elicitation(ElicitRequest::new(question()));
                let questions = [("signature".into(), question)].into();
                return InputRequiredResult::from_input_requests(questions).into();
            }
        };
        let Signature { name } = serde_json::from_value(content).expect("a signature");
        CallToolResult::success(vec![ContentBlock::text(name)]).into()
    }

    #[rmcp::tool(description = "Asks the upstream, as the caller")]
    async fn forward(
        &self,
        Parameters(Length { bytes }): Parameters<Length>,
        Extension(parts): Extension<Parts>,
    ) -> String {
        let (client, base) = &*UPSTREAM;
        let request = client.get(format!("{base}/text/{bytes}"));
        let reply = request.header("x-key", &parts.headers["x-key"]).send().await;
        reply.expect("a reply").text().await.expect("a body")
    }
}

#[rmcp::prompt_router]
impl Peer {
    #[rmcp::prompt(description = "Asks for a review")]
    async fn review(&self, Parameters(Code { code }): Parameters<Code>) -> Vec<PromptMessage> {
        vec![PromptMessage::new_text(Role::User, work::review(&code))]
    }
}

#[rmcp::tool_handler(router = TOOLS)]
#[rmcp::prompt_handler(router = PROMPTS)]
impl ServerHandler for Peer {
    fn get_info(&self) -> ServerConfig {
        let offers = ServerCapabilities::builder().enable_tools().enable_prompts();
        ServerConfig::new(offers.enable_resources().build())
    }

    /// rmcp leaves the matching of templates to the author.
    async fn read_resource(
        &self,
        ReadResourceRequestParams { uri, .. }: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let text = uri
            .strip_prefix("notes://")
            .and_then(|path| path.split_once('/'))
            .and_then(|(topic, lines)| Some(work::note(topic, lines.parse().ok()?)))
            .ok_or_else(|| ErrorData::resource_not_found("no such note", None))?;
        Ok(ReadResourceResult::new(vec![ResourceContents::text(text, uri)]).into())
    }
}

#[tokio::main]
async fn main() -> peers::Outcome {
    peers::serve_rmcp(Peer).await
}
