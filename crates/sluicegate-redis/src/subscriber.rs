//! The bus: one subscription for the process, which reconnects by itself.

use crate::connection::outage;
use crate::{RedisStore, TIMEOUT};
use bytes::Bytes;
use futures_util::StreamExt;
use parking_lot::{Mutex, RwLock};
use redis::aio::PubSub;
use redis::{Client, cmd};
use sluicegate::Result;
use sluicegate::store::{Bus, Receiver, async_trait};
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::{Notify, futures::Notified};
use tokio::time::{sleep, timeout};

pub(crate) const WAKE_CHANNEL: &str = "sluicegate:1:wake";
const PING_AFTER: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(200);

pub(crate) struct Subscriber {
    /// Channels span databases, so the name keeps servers that use different ones apart.
    channel: String,
    receivers: RwLock<Vec<Receiver>>,
    readers: Mutex<HashMap<String, Arc<Notify>>>,
}

/// A reader that waits for one log.
pub(crate) struct WaitingReader<'a> {
    subscriber: &'a Subscriber,
    log: &'a str,
    notify: Arc<Notify>,
}

impl Subscriber {
    /// Returns once the subscription is in place, so that no later message is missed.
    pub(crate) async fn start(nodes: Vec<Client>) -> Result<Arc<Self>> {
        let channel = format!(
            "{}:bus:{}",
            crate::PREFIX,
            nodes[0].get_connection_info().redis_settings().db()
        );
        let first = subscribe(&nodes[0], &channel).await?;
        let subscriber = Arc::new(Self {
            channel: channel.clone(),
            receivers: RwLock::default(),
            readers: Mutex::default(),
        });
        let weak = Arc::downgrade(&subscriber);
        tokio::spawn(stay_subscribed(first, nodes, channel, weak));
        Ok(subscriber)
    }

    fn deliver(&self, message: &redis::Msg) {
        let payload = message.get_payload_bytes();
        if message.get_channel_name() != WAKE_CHANNEL {
            for receiver in &*self.receivers.read() {
                receiver(payload);
            }
        } else if let Some(notify) = self.readers.lock().get(&*String::from_utf8_lossy(payload)) {
            notify.notify_waiters();
        }
    }

    pub(crate) fn wait_for<'a>(&'a self, log: &'a str) -> WaitingReader<'a> {
        WaitingReader {
            subscriber: self,
            log,
            notify: self.readers.lock().entry(log.to_owned()).or_default().clone(),
        }
    }
}

/// Moves from node to node whenever the subscription is lost, until the store is dropped.
async fn stay_subscribed(
    first: PubSub,
    nodes: Vec<Client>,
    channel: String,
    subscriber: Weak<Subscriber>,
) {
    listen(first, &subscriber).await;
    let mut failures = 0;
    for node in nodes.iter().cycle().take_while(|_| subscriber.strong_count() > 0) {
        match subscribe(node, &channel).await {
            Ok(subscription) => {
                failures = 0;
                listen(subscription, &subscriber).await;
            }
            Err(error) => {
                failures += 1;
                // Each node's cause is logged once in an outage.
                if failures <= nodes.len() {
                    let address = node.get_connection_info().addr();
                    error.log(&format!("listening for other replicas at {address}"));
                }
                sleep(RETRY_AFTER).await;
            }
        }
    }
}

async fn subscribe(node: &Client, channel: &str) -> Result<PubSub> {
    let subscribed = async {
        let mut subscription = node.get_async_pubsub().await?;
        subscription.subscribe(channel).await?;
        subscription.subscribe(WAKE_CHANNEL).await.map(|()| subscription)
    };
    timeout(TIMEOUT, subscribed).await.map_err(outage)?.map_err(outage)
}

/// Returns when the connection is lost, or the store is dropped.
async fn listen(subscription: PubSub, subscriber: &Weak<Subscriber>) {
    let (mut commands, mut messages) = subscription.split();
    loop {
        let message = timeout(PING_AFTER, messages.next()).await;
        let Some(subscriber) = subscriber.upgrade() else { return };
        match message {
            Ok(Some(message)) => subscriber.deliver(&message),
            Ok(None) => return,
            // A connection that died in silence looks the same as a quiet one.
            Err(_quiet) => {
                let pong = timeout(TIMEOUT, commands.ping::<redis::Value>()).await;
                if !matches!(pong, Ok(Ok(_))) {
                    return;
                }
            }
        }
    }
}

impl WaitingReader<'_> {
    /// Hears any wake-up from now on, even before it is awaited.
    pub(crate) fn woken(&self) -> Notified<'_> {
        self.notify.notified()
    }
}

impl Drop for WaitingReader<'_> {
    fn drop(&mut self) {
        let mut readers = self.subscriber.readers.lock();
        // The count is taken and changed under the lock, so the last one out always sees it.
        self.notify = Arc::default();
        if readers.get(self.log).is_some_and(|notify| Arc::strong_count(notify) == 1) {
            readers.remove(self.log);
        }
    }
}

#[async_trait]
impl Bus for RedisStore {
    async fn publish(&self, message: Bytes) -> Result {
        self.connection.run(cmd("PUBLISH").arg(&self.subscriber.channel).arg(&*message)).await
    }

    fn subscribe(&self, receiver: Receiver) {
        self.subscriber.receivers.write().push(receiver);
    }
}
