//! Opens subscriptions, in both eras. A caller may watch only a resource that they can read.

use super::deferred::{OwnedContext, Route};
use super::request::RequestContext;
use crate::call::{Event, Outbox, RunningCall, Started};
use crate::subscriber::Subscriber;
use crate::subscriptions::Filter;
use crate::tasks::require_extension;
use serde::Deserialize;
use serde_json::json;
use sluicegate_wire::{ErrorClass, Output, Payload, RpcError, outgoing};

/// Reads a resource as this caller, through its gate, the middleware and its handler.
///
/// Only the handler knows who may read what, such as one tenant's documents.
async fn check_readable(context: &OwnedContext, uri: &str, route: Route) -> Result<(), RpcError> {
    let read = context.start("resources/read", &json!({ "uri": uri }).to_string(), None, route);
    match read.finish(drop).await.result? {
        Payload::InputRequired { .. } => {
            Err(RpcError::invalid_params("A resource that asks questions cannot be watched"))
        }
        _ => Ok(()),
    }
}

/// `resources/subscribe`, in a session.
pub(super) fn subscribe(context: &RequestContext<'_>, route: Route) -> Result<Started, RpcError> {
    let session = context.session.cloned().ok_or_else(|| {
        RpcError::invalid_request("Subscriptions need a session. Send initialize first.")
    })?;
    let uri = context.request.required_subject()?.to_owned();
    let owned = OwnedContext::new(&RequestContext { is_subscribing: true, ..*context }, uri.len())?;
    Ok(Started::from_future(async move {
        check_readable(&owned, &uri, route).await?;
        let added = session.update(|record| {
            record.filter.resource_subscriptions.insert(uri.clone());
            Ok(record.filter.check_size()?)
        });
        added
            .await
            .map(|()| Payload::empty())
            .map_err(|error| error.into_protocol("updating a session"))
    }))
}

/// `subscriptions/listen`, which lasts until the client or the server ends it.
pub(super) fn listen(context: &RequestContext<'_>, route: Route) -> Result<Started, RpcError> {
    #[derive(Deserialize)]
    struct Params {
        notifications: Filter,
    }
    let request = context.request;
    let Params { notifications: wanted } = request.decode_params()?;
    wanted.check_size()?;
    if request
        .params
        .get("notifications")
        .is_some_and(|wanted| wanted.get_non_null("taskIds").is_some())
    {
        require_extension(request.meta.capabilities)?;
    }
    let mut filter = if context.server.is_dynamic { wanted } else { Filter::default() };
    let caller = context.caller.key(&context.snapshot.forwarded);
    let subscriber =
        Subscriber::new(context.session.map(|session| &*session.id), caller, context.share);
    let mut watcher = context.server.subscriptions.watch(context.share, subscriber)?;
    let uris = std::mem::take(&mut filter.resource_subscriptions);
    let subscribing = RequestContext { is_subscribing: true, ..*context };
    let owned = OwnedContext::new(&subscribing, request.params.decoded_size())?;
    let listener = context.caller.clone();

    let outbox = Outbox::new(context.memory());
    Ok(Started::Running(RunningCall::new(Some(outbox.clone()), async move {
        for uri in uris {
            match Box::pin(check_readable(&owned, &uri, route)).await {
                Ok(()) => _ = filter.resource_subscriptions.insert(uri),
                // The acknowledgement shows that it was left out.
                Err(error) if *error.class() == ErrorClass::InBand => {}
                Err(error) => return Err(error).into(),
            }
        }
        // A listener must not keep alive what a reload has replaced.
        let (id, _memory) = owned.into_id();
        let id = &id;
        let agreed = json!({ "notifications": filter });
        outbox.push(Event::Notice(outgoing::notification(
            "notifications/subscriptions/acknowledged",
            &agreed,
            Some(id),
        )));
        while let Some(update) = watcher.next().await
            && !listener.is_revoked().await
        {
            for json in filter.notifications(update, Some(id)) {
                outbox.push(Event::Notice(json));
            }
        }
        // Over HTTP the end of the stream says this.
        if listener.http().is_none() {
            outbox.push(Event::Notice(outgoing::cancelled(id)));
        }
        let members = [("_meta".to_owned(), outgoing::subscription_meta(id))];
        Ok(Payload::Output(Output::Method(members.into_iter().collect()))).into()
    })))
}
