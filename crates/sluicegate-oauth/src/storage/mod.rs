//! What is kept about each user, encrypted, in one record.

mod admin;
mod folder;
mod record;
mod users;

pub use admin::{Reencrypted, UserSummary};
pub(crate) use record::{
    Grant, GrantedClient, PendingCode, Presented, StoredLink, Tokens, User, UserId,
};
pub use users::Users;
