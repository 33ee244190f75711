//! Reads and changes users' records.

use super::folder;
use super::record::{User, UserId};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sluicegate::ask::KeyRing;
use sluicegate::auth::TokenCache;
use sluicegate::store::{Store, Table};
use sluicegate::{Error, Explain, Result};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

pub(super) const USERS: Table = Table::new("user");
/// A store cannot list its keys, so this holds those of `USERS`, by their first character.
const INDEX: Table = Table::new("userindex");
const SHARDS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const FORMAT: u32 = 1;
/// How long a change by another process can go unnoticed.
const CACHE_TIME: Duration = Duration::from_secs(2);
const USERS_CACHED: usize = 10_000;
/// How often a change may lose the race with other writers.
const MAX_ATTEMPTS: usize = 200;

/// The users who have signed in to any server that shares one storage.
#[derive(Clone)]
pub struct Users {
    store: Arc<dyn Store>,
    keys: KeyRing,
    cache: Arc<TokenCache<Option<Arc<User>>>>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u32,
    data: T,
}

impl Users {
    /// Opens `store`, or else the SQLite file in the state folder, which is `~/.sluicegate` by default.
    ///
    /// # Errors
    ///
    /// If a store is given with no keys, or may evict its records.
    pub async fn open(
        state_dir: Option<&Path>,
        store: Option<Arc<dyn Store>>,
        keys: Option<KeyRing>,
    ) -> Result<Self> {
        let (store, keys) = match store {
            Some(store) => {
                let advice = "sign-in with a store needs keys that every replica shares. Give each \
                              the same SLUICEGATE_SEALING_KEYS (try `openssl rand -hex 32`)";
                (store, keys.explain(advice)?)
            }
            None => {
                let (store, keys) = folder::open(state_dir, keys).await?;
                (Arc::new(store) as Arc<dyn Store>, keys)
            }
        };
        store.check_keeps_records().await?;
        Ok(Self { store, keys, cache: TokenCache::new(USERS_CACHED).into() })
    }

    pub(crate) fn keys(&self) -> &KeyRing {
        &self.keys
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// The record as it was a moment ago, for the path of every call.
    pub(crate) async fn cached(&self, id: &UserId) -> Result<Option<Arc<User>>> {
        let fetch = async {
            let expires = Instant::now() + CACHE_TIME;
            Ok((Box::pin(self.get(id)).await?.map(Arc::new), expires))
        };
        self.cache.get_or_fetch(&id.0, fetch).await
    }

    /// The record as it is now. The cache forgets the older one.
    pub(crate) async fn reload(&self, id: &UserId) -> Result<Option<Arc<User>>> {
        let user = self.get(id).await?;
        self.cache.remove(&id.0);
        Ok(user.map(Arc::new))
    }

    pub(crate) async fn get(&self, id: &UserId) -> Result<Option<User>> {
        let stored = self.store.get(USERS, &id.0, None).await?;
        stored.map(|bytes| self.decrypt(USERS, &id.0, &bytes)).transpose()
    }

    /// Stores a user who is not known yet.
    pub(crate) async fn create(&self, id: &UserId, user: &User) -> Result {
        if self.store.get(USERS, &id.0, None).await?.is_none() {
            // The index comes first, so that the operator can find every record.
            self.add_to_index(id).await?;
            self.store.create(USERS, &id.0, self.encrypt(USERS, &id.0, user), None).await?;
        }
        Ok(())
    }

    /// Changes a record without losing another writer's change. `None` if there is no such user.
    pub(crate) async fn update<T>(
        &self,
        id: &UserId,
        mut change: impl FnMut(&mut User) -> T,
    ) -> Result<Option<T>> {
        for _ in 0..MAX_ATTEMPTS {
            let Some(old) = self.store.get(USERS, &id.0, None).await? else { return Ok(None) };
            let mut user = self.decrypt(USERS, &id.0, &old)?;
            let before = serde_json::to_vec(&user)?;
            let outcome = change(&mut user);
            if serde_json::to_vec(&user)? == before
                || self.store.swap(USERS, &id.0, &old, self.encrypt(USERS, &id.0, &user)).await?
            {
                self.cache.remove(&id.0);
                return Ok(Some(outcome));
            }
        }
        Err(contended())
    }

    /// The table and key are bound in, so a record that is copied to another key does not open.
    pub(crate) fn encrypt(&self, table: Table, key: &str, data: &impl Serialize) -> Bytes {
        let json = serde_json::to_vec(&Versioned { v: FORMAT, data }).expect("it is plain data");
        self.keys.encrypt(&format!("{} {key}", table.name()), &json).into()
    }

    pub(crate) fn decrypt<T: DeserializeOwned>(
        &self,
        table: Table,
        key: &str,
        stored: &[u8],
    ) -> Result<T> {
        let json = self.plain_text(table, key, stored);
        read(&json.ok_or_else(|| unreadable("no sealing key of this server opens it"))?)
    }

    pub(super) fn plain_text(&self, table: Table, key: &str, stored: &[u8]) -> Option<Vec<u8>> {
        self.keys.decrypt(&format!("{} {key}", table.name()), str::from_utf8(stored).ok()?)
    }

    pub(super) async fn ids(&self) -> Result<Vec<UserId>> {
        let mut ids = Vec::new();
        for shard in SHARDS.chars() {
            if let Some(stored) = self.store.get(INDEX, &shard.to_string(), None).await? {
                ids.extend(read::<Vec<UserId>>(&stored)?);
            }
        }
        Ok(ids)
    }

    async fn add_to_index(&self, id: &UserId) -> Result {
        let shard = &id.0[..1];
        for _ in 0..MAX_ATTEMPTS {
            let old = self.store.get(INDEX, shard, None).await?;
            let mut data: BTreeSet<String> =
                old.as_deref().map(read).transpose()?.unwrap_or_default();
            data.insert(id.0.clone());
            let new = serde_json::to_vec(&Versioned { v: FORMAT, data })?.into();
            let is_stored = match old {
                Some(old) => self.store.swap(INDEX, shard, &old, new).await?,
                None => self.store.create(INDEX, shard, new, None).await?,
            };
            if is_stored {
                return Ok(());
            }
        }
        Err(contended())
    }
}

/// The parser's own message could quote a token.
fn read<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    match serde_json::from_slice::<Versioned<Value>>(json) {
        Ok(Versioned { v: FORMAT, data }) => {
            T::deserialize(data).map_err(|_| unreadable("it is damaged"))
        }
        Ok(Versioned { v, .. }) => Err(unreadable(&format!("its format is {v}, not {FORMAT}"))),
        Err(_) => Err(unreadable("it is damaged")),
    }
}

fn unreadable(why: &str) -> Error {
    Error::unavailable("This server cannot read a user's record. Tell its operator.").because(why)
}

fn contended() -> Error {
    Error::unavailable("Too many requests are changing the same record. Try again.")
}
