//! Records and counters, as plain keys.

use crate::connection::milliseconds;
use crate::{PREFIX, RedisStore};
use bytes::Bytes;
use redis::{FromRedisValue, Value, cmd};
use sluicegate::store::{Records, Table, async_trait};
use sluicegate::{Error, Result};
use std::time::Duration;

const SWAP: &str = "
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'KEEPTTL')
return 1";

const ADD: &str = "
redis.call('SET', KEYS[1], 0, 'NX', 'PX', ARGV[2])
return redis.call('INCRBY', KEYS[1], ARGV[1])";

const CREATE: &str = "
if not redis.call('SET', KEYS[1], ARGV[1], 'NX') then return 0 end
if ARGV[2] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return 1";

fn name(table: Table, key: &str) -> String {
    format!("{PREFIX}:{}:{{{key}}}", table.name())
}

#[async_trait]
impl Records for RedisStore {
    async fn create(
        &self,
        table: Table,
        key: &str,
        value: Bytes,
        lifetime: Option<Duration>,
    ) -> Result<bool> {
        let mut create = self.connection.script_once(CREATE, &[name(table, key)])?;
        self.connection.run(create.arg(&*value).arg(lifetime.map(milliseconds))).await
    }

    async fn get(&self, table: Table, key: &str, renew: Option<Duration>) -> Result<Option<Bytes>> {
        let renewal = renew.map(|lifetime| ("PX", milliseconds(lifetime)));
        let value: Option<Vec<u8>> =
            self.connection.read(cmd("GETEX").arg(name(table, key)).arg(renewal)).await?;
        Ok(value.map(Bytes::from))
    }

    async fn swap(&self, table: Table, key: &str, old: &[u8], new: Bytes) -> Result<bool> {
        let mut swap = self.connection.script_once(SWAP, &[name(table, key)])?;
        self.connection.run(swap.arg(old).arg(&*new)).await
    }

    async fn take(&self, table: Table, key: &str) -> Result<Option<Bytes>> {
        let value: Option<Vec<u8>> =
            self.connection.run(cmd("GETDEL").arg(name(table, key))).await?;
        Ok(value.map(Bytes::from))
    }

    async fn add(&self, counter: &str, amount: u64, lifetime: Duration) -> Result<u64> {
        let mut add =
            self.connection.script_once(ADD, &[format!("{PREFIX}:rate:{{{counter}}}")])?;
        self.connection.run(add.arg(amount).arg(milliseconds(lifetime))).await
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn check_keeps_records(&self) -> Result {
        // A cluster answers for each of its nodes. The `volatile` policies spare what has no expiry.
        let info: Value = self.connection.read(cmd("INFO").arg("memory")).await?;
        let reports = match info {
            Value::Map(nodes) => nodes.into_iter().map(|(_, report)| report).collect(),
            report => vec![report],
        };
        for report in reports {
            if String::from_redis_value(report)?.contains("maxmemory_policy:allkeys") {
                return Err(Error::new(
                    "the store may evict any key, and with it a user's sign-ins, links and cut-off. \
                     Set its maxmemory-policy to noeviction",
                ));
            }
        }
        Ok(())
    }
}
