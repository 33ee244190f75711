//! Has the person accept one run of a call.

use crate::text::visible;
use serde_json::json;
use sluicegate::rules::{ApprovalPage, PageAnswer, Requester};
use sluicegate::{Answer, Ask, Context, Error, FromContext, Result};
use sluicegate_wire::json::Tape;
use std::time::Duration;

const MAX_DEPTH: usize = 256;
/// How often, and for how long, a call looks for the answer once its client has opened the page.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_POLLS: u32 = 240;

pub(crate) async fn obtain(context: &Context, name: &str, arguments: &str) -> Result {
    let (caller, text) = (Requester::of(context), question(name, arguments)?);
    let ask = Ask::from_context(context)?;
    // An answer must be to a question that was shown, and must start this one run and no other.
    ask.run_once();
    caller.record_approval("pending");
    let answer = match context.approval_page().filter(|_| caller.identity().is_some()) {
        _ if ask.can_form() => match ask.confirm(&text).await {
            Ok(true) => Ok(PageAnswer::Approved),
            Ok(false) => Ok(PageAnswer::Declined),
            Err(error) => Err(error),
        },
        Some(page) => on_page(page, context, &ask, &text).await,
        None => Err(Error::new(
            "The user must approve this call, and this client cannot ask them. Nothing was sent. Use a client that supports elicitation.",
        )),
    };
    let (approval, reason, error) = match answer {
        Ok(PageAnswer::Approved) => {
            caller.record_approval("accepted");
            return Ok(());
        }
        Ok(PageAnswer::Declined) => (
            "declined",
            "the user did not approve it",
            Error::new("The user did not approve this call, so nothing was sent."),
        ),
        Ok(PageAnswer::Pending(url)) => (
            "pending",
            "it waits for approval on the page",
            Error::new(format!(
                "Nothing was sent yet. Ask the user to open {url} and approve this call. Then call again with the same arguments."
            )),
        ),
        Err(error) => ("unavailable", "the user could not be asked for approval", error),
    };
    caller.record_approval(approval);
    caller.record_refused(reason);
    Err(error)
}

/// A client that can open a URL is sent there, and the call waits a while for the answer.
async fn on_page(
    page: &dyn ApprovalPage,
    context: &Context,
    ask: &Ask,
    text: &str,
) -> Result<PageAnswer> {
    let mut answer = page.ask(context, text).await?;
    let (PageAnswer::Pending(url), true) = (&answer, ask.can_url()) else { return Ok(answer) };
    if ask.url("approve", "Approve this call on the server's page.", url).await?
        != Answer::Accepted(())
    {
        return Ok(PageAnswer::Declined);
    }
    for _ in 0..MAX_POLLS {
        answer = page.ask(context, text).await?;
        if !matches!(answer, PageAnswer::Pending(_)) {
            break;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(answer)
}

/// One argument to a line, as JSON, so that no value can pass for another line.
fn question(name: &str, arguments: &str) -> Result<String> {
    let mut tape = Tape::new();
    let mut members = Vec::from_iter(tape.read(arguments.as_bytes(), MAX_DEPTH)?.members());
    // A page knows a call by this text, and a model may repeat the arguments in another order.
    members.sort_by_key(|(name, _)| *name);
    let mut text = format!("Allow this call?\n\n{}\n", name.replace('\n', " "));
    for (name, value) in members {
        text += &format!("\n{}: {}", json!(name), value.to_compact());
    }
    Ok(visible(text.trim_end()).into_owned())
}
