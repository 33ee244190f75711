//! HTTP+SSE, from revision 2024-11-05: one stream from the server, and a URL to post messages to.

use super::arrival::{Arrival, Reader, Sink};
use super::event_stream::{Cursor, EventStream};
use super::http::{Http, IDLE};
use crate::auth::Attempts;
use crate::error::{Error, Result};
use crate::options::Options;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method};
use sluicegate_egress::Url;
use std::sync::Arc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub(crate) const FOREIGN_ENDPOINT: &str = "the server named an endpoint at another origin";

pub(crate) struct Sse {
    pub(super) http: Arc<Http>,
    endpoint: Url,
}

impl Sse {
    pub(super) async fn open(
        http: &Arc<Http>,
        options: &Options,
        stop: CancellationToken,
    ) -> Result<(Self, Reader)> {
        let mut attempts = Attempts::default();
        let (mut events, endpoint) = loop {
            let opening = open_stream(http, http.credential().await?, options);
            let opened = timeout(options.timeout, opening)
                .await
                .unwrap_or_else(|_| Err(Error::timeout(options.timeout)));
            match (opened, &http.auth) {
                (Err(error), Some(auth)) => auth.recover(error, &mut attempts).await?,
                (opened, _) => break opened?,
            }
        };
        let reading = move |sink: Sink| async move {
            let error = loop {
                match events.next_message(&mut Cursor::default()).await {
                    Ok(Some(message)) => sink(Arrival::Frame(message)),
                    Ok(None) => break Error::closed("the server ended its stream"),
                    Err(error) => break error,
                }
            };
            sink(Arrival::Failure(error));
        };
        let reader = |sink| _ = tokio::spawn(stop.run_until_cancelled_owned(reading(sink)));
        Ok((Self { http: http.clone(), endpoint }, Box::new(reader)))
    }

    pub(super) async fn post(
        &self,
        message: Vec<u8>,
        own: &HeaderMap,
        credential: Option<HeaderValue>,
    ) -> Result {
        let headers = self.http.headers(&Method::POST, own, credential);
        let mut accepted =
            self.http.send(Method::POST, &self.endpoint, headers, message.into(), IDLE).await?;
        // Reading the body to its end lets the connection be used again.
        _ = accepted.bytes(4 << 10).await;
        Ok(())
    }
}

async fn open_stream(
    http: &Http,
    credential: Option<HeaderValue>,
    options: &Options,
) -> Result<(EventStream, Url)> {
    let headers = http.headers(&Method::GET, &HeaderMap::new(), credential);
    let response =
        http.send(Method::GET, &http.url, headers, Bytes::new(), IDLE.max(options.timeout)).await?;
    if !response.is_event_stream() {
        return Err(Error::malformed("the server did not answer with an event stream"));
    }
    let mut events = EventStream::new(response, http.max_message_bytes);
    while let Some(event) = events.next_event().await? {
        if let (Some("endpoint"), Some(data)) = (event.name.as_deref(), &event.data) {
            let endpoint = http.url.join(&String::from_utf8_lossy(data)).ok();
            // Each message carries the credential, which is for this origin alone.
            let endpoint = endpoint.filter(|endpoint| endpoint.origin() == http.url.origin());
            return Ok((events, endpoint.ok_or_else(|| Error::malformed(FOREIGN_ENDPOINT))?));
        }
    }
    Err(Error::closed("the server's stream ended before it named an endpoint"))
}
