//! One handler for each feature on neva: `peer-neva-wide http PORT | jwt PORT`.

use neva::auth::{Algorithm, DecodingKey};
use neva::prelude::*;
use work::{Order, Signature};

#[tool(descr = "Echo text")]
async fn echo(text: String) -> String {
    text
}

#[tool(descr = "Adds up an order")]
async fn bill(order: Json<Order>) -> String {
    order.bill()
}

#[tool(descr = "Returns an order")]
async fn order(items: u32) -> Json<Order> {
    Json(Order::sample(items))
}

#[tool(descr = "Returns an image")]
async fn picture(bytes: usize) -> Vec<ImageContent> {
    vec![ImageContent::new(work::picture(bytes)).with_mime("image/png")]
}

#[tool(descr = "Fails in these words")]
async fn fail(text: String) -> Result<String, Error> {
    Err(Error::new(ErrorCode::InternalError, text))
}

#[tool(descr = "Asks the user to sign a text")]
async fn sign(text: String, context: Context) -> Result<String, Error> {
    let question = ElicitRequestParams::form(text).with_required("name", "string");
    context.elicit("signature", question.into()).await?.map(|Signature { name }| name)
}

#[resource(uri = "notes://{topic}/{lines}", descr = "A note")]
async fn note(uri: Uri, topic: String, lines: usize) -> ResourceContents {
    ResourceContents::new(uri).with_mime("text/plain").with_text(work::note(&topic, lines))
}

#[prompt(descr = "Asks for a review")]
async fn review(code: String) -> PromptMessage {
    PromptMessage::user().with(work::review(&code))
}

fn app_with_tokens() -> App {
    let variable = |name| std::env::var(name).expect("the load sets it");
    let key = DecodingKey::from_jwk(&variable("BENCH_JWK")).expect("a public key");
    let verify = |auth: AuthConfig| {
        auth.with_decoding_key(key)
            .with_alg(Algorithm::EdDSA)
            .with_iss([variable("BENCH_UPSTREAM")])
            .with_aud(["bench"])
    };
    let address = peers::address().expect("a port");
    App::new()
        .with_options(|options| options.with_http(|http| http.bind(address).with_auth(verify)))
}

#[tokio::main]
async fn main() -> peers::Outcome {
    let app = if peers::is_mode("jwt") { app_with_tokens() } else { peers::neva_app() };
    peers::serve_neva(app).await
}
