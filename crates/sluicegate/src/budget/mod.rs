//! The totals that all callers draw on, and each caller's share of them.

mod ledger;
mod pool;

pub(crate) use ledger::RecordLedger;
pub(crate) use pool::{Permit, Pool};

use crate::limits::Limits;
use sluicegate_wire::RpcError;
use std::sync::Arc;

/// A request, reply or result up to this size is not counted against the memory budget. The limits
/// on calls and connections bound their sum, and a small call then takes no lock.
pub(crate) const UNCOUNTED_BYTES: usize = 16 << 10;

pub(crate) struct Budget {
    /// Calls and tasks that are waiting on something.
    pub(crate) calls: Arc<Pool>,
    pub(crate) subscriptions: Arc<Pool>,
    /// Bytes in flight: connections, bodies, arguments, upstream replies and results.
    pub(crate) memory: Arc<Pool>,
}

impl Budget {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            calls: Pool::new(limits.calls),
            subscriptions: Pool::new(limits.subscriptions),
            memory: Pool::new(limits.memory),
        }
    }
}

pub(crate) fn out_of_memory() -> RpcError {
    RpcError::unavailable(
        "The server has no memory to spare for this, or your share of it is in use. Try again shortly.",
    )
}
