//! Replay logs: a Stream of events, and a hash that says how far it goes.
//!
//! A waiting reader holds no connection. It leaves a mark, and the next append wakes it over the bus.

use crate::connection::{milliseconds, script};
use crate::subscriber::WAKE_CHANNEL;
use crate::{PREFIX, RedisStore};
use bytes::Bytes;
use sluicegate::Result;
use sluicegate::store::{LogKey, Logs, Replay, async_trait};
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// What one log keeps, besides its newest event.
const MAX_BYTES: usize = 4 << 20;

const OPEN: &str = "
redis.call('HSET', KEYS[1], 'last', 0, 'bytes', 0)
redis.call('PEXPIRE', KEYS[1], ARGV[1])";

/// The arguments are the lifetime, whether it ends, the cap, the channel, and then the events.
const APPEND: &str = "
local state = redis.call('HMGET', KEYS[1], 'last', 'bytes', 'awaited')
if not state[1] then return end
local last, bytes = tonumber(state[1]), tonumber(state[2])
for i = 5, #ARGV do
  while bytes > tonumber(ARGV[3]) do
    local oldest = redis.call('XRANGE', KEYS[2], '-', '+', 'COUNT', 1)[1]
    if not oldest then bytes = 0 break end
    redis.call('XDEL', KEYS[2], oldest[1])
    bytes = bytes - #oldest[2][2]
  end
  last, bytes = last + 1, bytes + #ARGV[i]
  redis.call('XADD', KEYS[2], last .. '-0', 'e', ARGV[i])
end
redis.call('HSET', KEYS[1], 'last', last, 'bytes', bytes, 'ended', ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[1])
redis.call('PEXPIRE', KEYS[2], ARGV[1])
if state[3] and (#ARGV > 4 or ARGV[2] == '1') then
  redis.call('HDEL', KEYS[1], 'awaited')
  redis.call('PUBLISH', ARGV[4], KEYS[1])
end";

/// Returns nothing if the next event is gone, and otherwise whether the log ends, and the events.
const READ: &str = "
local state, after = redis.call('HMGET', KEYS[1], 'last', 'ended'), tonumber(ARGV[1])
if not state[1] or after > tonumber(state[1]) then return false end
local first, events = (after + 1) .. '-0', {}
local entries = redis.call('XRANGE', KEYS[2], first, '+', 'COUNT', 256)
if after < tonumber(state[1]) and (not entries[1] or entries[1][1] ~= first) then return false end
for i, entry in ipairs(entries) do events[i] = entry[2][2] end
local ended = state[2] == '1' and after + #events == tonumber(state[1])
if #events == 0 and not ended then redis.call('HSET', KEYS[1], 'awaited', 1) end
return { ended and 1 or 0, events }";

/// The braces put both keys on one node of a cluster.
fn keys(log: LogKey<'_>) -> [String; 2] {
    ["log", "events"].map(|part| format!("{PREFIX}:{part}:{{{}:{:x}}}", log.session, log.stream))
}

#[async_trait]
impl Logs for RedisStore {
    async fn open(&self, log: LogKey<'_>, lifetime: Duration) -> Result {
        self.connection.run(script(OPEN, &keys(log)).arg(milliseconds(lifetime))).await
    }

    async fn append(
        &self,
        log: LogKey<'_>,
        events: &[Bytes],
        ends: bool,
        lifetime: Duration,
    ) -> Result {
        let mut append = self.connection.script_once(APPEND, &keys(log))?;
        append.arg(milliseconds(lifetime)).arg(ends).arg(MAX_BYTES).arg(WAKE_CHANNEL);
        for event in events {
            append.arg(&**event);
        }
        self.connection.run(&append).await
    }

    async fn read(&self, log: LogKey<'_>, after: u64, wait: Duration) -> Result<Replay> {
        let (keys, deadline) = (keys(log), Instant::now() + wait);
        let reader = self.subscriber.wait_for(&keys[0]);
        loop {
            let woken = reader.woken();
            match self
                .connection
                .read::<Option<(bool, Vec<Vec<u8>>)>>(script(READ, &keys).arg(after))
                .await?
            {
                None => return Ok(Replay::Lost),
                Some((false, events)) if events.is_empty() => {}
                Some((ended, events)) => {
                    return Ok(Replay::Events {
                        events: events.into_iter().map(Bytes::from).collect(),
                        ended,
                    });
                }
            }
            if wait.is_zero() || timeout_at(deadline, woken).await.is_err() {
                return Ok(Replay::Quiet);
            }
        }
    }
}
