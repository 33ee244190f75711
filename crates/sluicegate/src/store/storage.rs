//! One server's typed, versioned view of a store.

use super::backend::{Store, Table};
use crate::error::{Error, Result};
use bytes::Bytes;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use sluicegate_wire::json;
use std::sync::Arc;
use std::time::Duration;

/// The version of every record and bus message that this release writes.
const FORMAT: u32 = 1;
/// How often an update may lose the race with other writers.
const MAX_ATTEMPTS: usize = 1_000;

#[derive(Serialize, Deserialize)]
struct Envelope<Name, Data> {
    v: u32,
    /// The server that wrote it. Any server may read one that names none.
    server: Option<Name>,
    data: Data,
}

#[derive(Clone)]
pub(crate) struct Storage {
    store: Arc<dyn Store>,
    /// The same on all replicas of a server. It keeps two servers that share a store apart.
    server: Arc<str>,
}

impl Storage {
    pub(crate) fn new(store: Arc<dyn Store>, server: &str) -> Self {
        Self { store, server: server.into() }
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &*self.store
    }

    pub(crate) fn server(&self) -> &str {
        &self.server
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    pub(crate) fn encode(&self, data: &impl Serialize) -> Bytes {
        let envelope = Envelope { v: FORMAT, server: Some(&*self.server), data };
        json::to_vec(&envelope).into_boxed_slice().into()
    }

    /// `None` if another server wrote it.
    pub(crate) fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<Option<T>> {
        decode(&self.server, bytes)
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        table: Table,
        key: &str,
        renew: Option<Duration>,
    ) -> Result<Option<T>> {
        match self.store.get(table, key, renew).await? {
            Some(bytes) => self.decode(&bytes),
            None => Ok(None),
        }
    }

    /// Changes a record without losing another writer's change. `None` if there is no such record.
    pub(crate) async fn update<T: Serialize + DeserializeOwned, R>(
        &self,
        table: Table,
        key: &str,
        mut change: impl FnMut(&mut T) -> Result<R>,
    ) -> Result<Option<R>> {
        for _ in 0..MAX_ATTEMPTS {
            let Some(old) = self.store.get(table, key, None).await? else { return Ok(None) };
            let Some(mut record) = self.decode(&old)? else { return Ok(None) };
            let outcome = change(&mut record)?;
            let new = self.encode(&record);
            if new == old || self.store.swap(table, key, &old, new).await? {
                return Ok(Some(outcome));
            }
        }
        Err(Error::unavailable("Too many requests are changing the same record"))
    }

    pub(crate) async fn remove_all(&self, table: Table, keys: &[Arc<str>]) -> Result {
        for key in keys {
            self.store.take(table, key).await?;
        }
        Ok(())
    }

    pub(crate) async fn publish(&self, message: &impl Serialize) -> Result {
        self.store.publish(self.encode(message)).await
    }

    /// Calls `receive` with each message that a replica of this server publishes.
    pub(crate) fn subscribe<T: DeserializeOwned>(
        &self,
        receive: impl Fn(T) + Send + Sync + 'static,
    ) {
        let server = self.server.clone();
        self.store.subscribe(Box::new(move |message| match decode(&server, message) {
            Ok(Some(message)) => receive(message),
            Ok(None) => {}
            Err(error) => crate::log::warn(format_args!("{error:?}")),
        }));
    }
}

fn decode<T: DeserializeOwned>(server: &str, bytes: &[u8]) -> Result<Option<T>> {
    let is_foreign =
        |writer: &Option<String>| writer.as_ref().is_some_and(|writer| writer != server);
    let cause = match serde_json::from_slice(bytes) {
        Ok(Envelope { server, .. }) if is_foreign(&server) => return Ok(None),
        Ok(Envelope { v: FORMAT, data, .. }) => return Ok(Some(data)),
        Ok(Envelope { v, .. }) => format!("its format is {v}, not {FORMAT}"),
        Err(error) => error.to_string(),
    };
    match serde_json::from_slice::<Envelope<String, IgnoredAny>>(bytes) {
        Ok(envelope) if is_foreign(&envelope.server) => Ok(None),
        _ => Err(Error::unavailable("This replica cannot read a record that another one stored")
            .because(cause)),
    }
}
