//! Calls that wait for their user's approval on a page, because the client cannot ask.

use crate::codec::digest;
use crate::shared::Shared;
use crate::storage::UserId;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sluicegate::rules::{ApprovalPage, PageAnswer};
use sluicegate::store::Table;
use sluicegate::{Context, Error, FromContext, Identity, Result, async_trait};
use std::sync::Arc;
use std::time::Duration;

const APPROVALS: Table = Table::new("approval");
const LIFETIME: Duration = Duration::from_mins(15);
/// What one user may have put in the store within one lifetime. Each record counts for `MIN_BYTES` at least.
const MAX_BYTES_PER_USER: u64 = 4 << 20;
const MIN_BYTES: usize = 4 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(crate) user: UserId,
    pub(crate) client_name: String,
    pub(crate) text: String,
    pub(crate) is_approved: Option<bool>,
}

pub(crate) struct Approvals(pub(crate) Arc<Shared>);

#[async_trait]
impl ApprovalPage for Approvals {
    async fn ask(&self, context: &Context, text: &str) -> Result<PageAnswer> {
        let (shared, caller) = (&*self.0, Identity::from_context(context)?);
        let (users, user) = (&shared.users, shared.caller(context)?);
        let key = digest(&json!([user, caller.client_id(), text]).to_string());
        let pending = PageAnswer::Pending(shared.site.url(&format!("/account/approve/{key}")));
        if let Some(stored) = users.store().get(APPROVALS, &key, None).await? {
            if users.decrypt::<Approval>(APPROVALS, &key, &stored)?.is_approved.is_none() {
                return Ok(pending);
            }
            // Of several calls that race, only the one that takes the record has the answer.
            if let Some(taken) = users.store().take(APPROVALS, &key).await? {
                match users.decrypt::<Approval>(APPROVALS, &key, &taken)?.is_approved {
                    Some(true) => return Ok(PageAnswer::Approved),
                    Some(false) => return Ok(PageAnswer::Declined),
                    None => {}
                }
            }
        }
        let (counter, bytes) = (format!("approvals:{}", user.0), text.len().max(MIN_BYTES) as u64);
        if users.store().add(&counter, bytes, LIFETIME).await? > MAX_BYTES_PER_USER {
            return Err(Error::new(
                "Too much has been put up for this user's approval. Try again in 15 minutes.",
            ));
        }
        let client_name = caller.json()["client_name"].as_str().unwrap_or_default().to_owned();
        let approval = Approval { user, client_name, text: text.to_owned(), is_approved: None };
        let stored = users.encrypt(APPROVALS, &key, &approval);
        users.store().create(APPROVALS, &key, stored, Some(LIFETIME)).await?;
        Ok(pending)
    }
}

/// This user's approval with this key. If it has no answer yet, `answer` becomes its answer.
pub(crate) async fn find(
    shared: &Shared,
    user: &UserId,
    key: &str,
    answer: Option<bool>,
) -> Result<Option<Approval>> {
    let users = &shared.users;
    while let Some(old) = users.store().get(APPROVALS, key, None).await? {
        let mut approval: Approval = users.decrypt(APPROVALS, key, &old)?;
        if approval.user != *user {
            break;
        }
        if answer.is_none() || approval.is_approved.is_some() {
            return Ok(Some(approval));
        }
        approval.is_approved = answer;
        if users
            .store()
            .swap(APPROVALS, key, &old, users.encrypt(APPROVALS, key, &approval))
            .await?
        {
            return Ok(Some(approval));
        }
    }
    Ok(None)
}
