//! One handler for each feature.

use sluicegate::prelude::*;
use std::time::Duration;
use work::{Order, Signature};

pub(crate) fn all(may_write: bool) -> Group {
    let signing = if may_write { Group::new().tool(sign_once) } else { Group::new().tool(sign) };
    signing
        .tool(echo)
        .tool(bill)
        .tool(order)
        .tool(picture)
        .tool(fail)
        .tool(progress)
        .tool(forward)
        .tool(slow)
        .resource(note)
        .prompt(review)
}

/// Echo text
#[tool]
async fn echo(text: String) -> String {
    text
}

/// Adds up an order
#[tool]
async fn bill(order: Order) -> String {
    order.bill()
}

/// Returns an order
#[tool]
async fn order(items: u32) -> Json<Order> {
    Json(Order::sample(items))
}

/// Returns an image
#[tool]
async fn picture(bytes: usize) -> Content {
    Content::image(work::picture(bytes), "image/png")
}

/// Fails in these words
#[tool]
async fn fail(text: String) -> Result<String> {
    Err(Error::new(text))
}

/// Reports progress
#[tool]
async fn progress(steps: u32, context: Context) -> &'static str {
    (1..=steps).for_each(|step| context.progress(step, steps));
    "done"
}

/// Asks the user to sign a text
#[tool(read_only)]
async fn sign(text: String, ask: Ask) -> Result<String> {
    Ok(ask.form::<Signature>("signature", &text).await?.accepted()?.name)
}

/// Asks the same, in a tool that is not read-only, and so is kept alive between rounds
#[tool(name = "sign")]
async fn sign_once(text: String, ask: Ask) -> Result<String> {
    Ok(ask.form::<Signature>("signature", &text).await?.accepted()?.name)
}

/// Asks the upstream, as the caller
#[tool]
async fn forward(bytes: usize, upstream: Upstream) -> Result<String> {
    upstream.get(["text", &bytes.to_string()]).send().await?.text().await
}

/// Sleeps
#[tool]
async fn slow(text: String) -> String {
    tokio::time::sleep(Duration::from_secs(1)).await;
    text
}

/// A note
#[resource("notes://{topic}/{lines}", mime_type = "text/plain")]
async fn note(topic: String, lines: usize) -> String {
    work::note(&topic, lines)
}

/// Asks for a review
#[prompt]
async fn review(code: String) -> String {
    work::review(&code)
}
