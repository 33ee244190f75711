//! What an operator does to the stored users.

use super::record::{User, UserId};
use super::users::{USERS, Users};
use crate::codec::now;
use sluicegate::{Error, Result};

/// One user of one server. It holds no secret.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct UserSummary {
    /// The server's public URL.
    pub server: String,
    /// The provider's id for them.
    pub subject: String,
    /// Their address or user name.
    pub name: String,
    /// Whether the operator has cut them off.
    pub is_cut_off: bool,
    /// The names of the clients that they have authorized.
    pub clients: Vec<String>,
    /// The upstreams at which they have linked an account.
    pub links: Vec<String>,
}

/// What [`Users::reencrypt`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reencrypted {
    /// The records that are now under the first key.
    pub records: usize,
    /// The records that no key opens.
    pub unreadable: usize,
}

impl Users {
    /// Every user whose record these keys open.
    pub async fn list(&self) -> Result<Vec<UserSummary>> {
        let mut users = Vec::from_iter(self.all().await?.iter().map(|(_, user)| summary(user)));
        users.sort_by(|one, other| (&one.server, &one.name).cmp(&(&other.server, &other.name)));
        Ok(users)
    }

    /// Ends a user's grants, sessions and links, and refuses them until they are restored. Running
    /// servers notice within two seconds. `who` is a subject, or a name as [`list`](Self::list) gives it.
    ///
    /// # Errors
    ///
    /// If `who` is nobody, or more than one person.
    pub async fn cut_off(&self, who: &str) -> Result<Vec<UserSummary>> {
        self.change(who, |user| {
            user.is_cut_off = true;
            user.sign_out_everywhere();
            user.links.clear();
        })
        .await
    }

    /// Lets a user who was cut off sign in again.
    pub async fn restore(&self, who: &str) -> Result<Vec<UserSummary>> {
        self.change(who, |user| {
            // The record is empty now, so it may pass to a new holder of the same subject.
            if user.is_cut_off
                && let Some(claims) = user.claims.as_object_mut()
            {
                claims.remove("sub");
            }
            user.is_cut_off = false;
        })
        .await
    }

    /// Encrypts every record under the first key, so that the others can be dropped. Servers may go
    /// on running. A record that no key opens is left, as it may be another server's.
    pub async fn reencrypt(&self) -> Result<Reencrypted> {
        let mut done = Reencrypted::default();
        for UserId(key) in self.ids().await? {
            while let Some(old) = self.store().get(USERS, &key, None).await? {
                if self.plain_text(USERS, &key, &old).is_none() {
                    done.unreadable += 1;
                    break;
                }
                let record: serde_json::Value = self.decrypt(USERS, &key, &old)?;
                if self.store().swap(USERS, &key, &old, self.encrypt(USERS, &key, &record)).await? {
                    done.records += 1;
                    break;
                }
            }
        }
        Ok(done)
    }

    async fn all(&self) -> Result<Vec<(UserId, User)>> {
        let mut users = Vec::new();
        for id in self.ids().await? {
            // Another server, with keys of its own, may share the store.
            if let Some(stored) = self.store().get(USERS, &id.0, None).await?
                && self.plain_text(USERS, &id.0, &stored).is_some()
            {
                let user = self.decrypt(USERS, &id.0, &stored)?;
                users.push((id, user));
            }
        }
        Ok(users)
    }

    /// Changes one person's record at each server that they have signed in to.
    async fn change(&self, who: &str, change: impl Fn(&mut User)) -> Result<Vec<UserSummary>> {
        let mut users = self.all().await?;
        // A user can choose their name, but not their subject.
        if users.iter().any(|(_, user)| user.subject == who) {
            users.retain(|(_, user)| user.subject == who);
        } else {
            users.retain(|(_, user)| user.display_name().eq_ignore_ascii_case(who));
        }
        let Some((_, first)) = users.first() else {
            return Err(Error::new(format!(
                "nobody with the subject or name {who:?} has signed in"
            )));
        };
        let is_another =
            |user: &User| user.subject != first.subject || user.provider != first.provider;
        if users.iter().any(|(_, user)| is_another(user)) {
            let all = users.iter().map(|(_, it)| format!("{:?} of {}", it.subject, it.provider));
            let all = Vec::from_iter(all).join(", ");
            return Err(Error::new(format!("{who:?} is more than one person: {all}")));
        }
        let mut changed = Vec::new();
        for (id, _) in &users {
            let update = self.update(id, |user| {
                change(user);
                summary(user)
            });
            changed.extend(update.await?);
        }
        Ok(changed)
    }
}

fn summary(user: &User) -> UserSummary {
    let grants = user.grants.iter().filter(|grant| grant.is_active(now()));
    UserSummary {
        server: user.server.clone(),
        subject: user.subject.clone(),
        name: user.display_name().to_owned(),
        is_cut_off: user.is_cut_off,
        clients: grants.map(|grant| grant.client.name.clone()).collect(),
        links: user.links.keys().cloned().collect(),
    }
}
