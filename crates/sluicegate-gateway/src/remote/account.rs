//! A source at which each caller links their own account.

use super::dial::Dialer;
use super::listing::Listing;
use crate::config::Address;
use hashlink::LruCache;
use parking_lot::Mutex;
use sluicegate::auth::Identity;
use sluicegate::upstream::LinkedAccount;
use sluicegate::{
    Ask, CallerKey, Context, Error, Explain, FromContext, Group, Handle, ListKind, Relayed, Result,
    Secret, Tool,
};
use std::sync::Arc;

pub(super) struct Account {
    tokens: Arc<dyn LinkedAccount>,
    name: String,
    link_tool: String,
    handle: Handle,
    /// What each caller was last offered. A call to one of those tools can then ask for a new link.
    last_listings: Mutex<LruCache<CallerKey, Arc<Listing>>>,
}

/// The user whose token a process or session holds.
#[derive(Clone)]
pub(super) struct AccountHolder {
    user: Identity,
    linked_at: Option<u64>,
}

pub(super) enum CallerListing {
    Listing(Arc<Listing>),
    /// The source lists nothing without a token, so one tool stands in for all of its own.
    LinkTool(Group),
}

impl Account {
    /// `None` if the source has no link.
    pub(super) fn of(dialer: &Dialer) -> Result<Option<Self>> {
        let Dialer { name, settings, shared, .. } = dialer;
        let Some(mut link) = settings.link.as_ref().map(|link| link.settings.clone()) else {
            return Ok(None);
        };
        let linker = shared.host.api.linker.as_ref();
        let linker = linker.explain(format!("the link of {name} needs --sign-in"))?;
        let place = match &settings.address {
            Address::Url { url, .. } => {
                // MCP has clients name the server that a token is for. A query may hold a secret.
                let path = url.path().trim_end_matches('/');
                link.resource.get_or_insert(url.origin().ascii_serialization() + path);
                url.to_string()
            }
            // The first word is mostly `npx` or the like, and says nothing of who gets the token.
            Address::Command { words, .. } => format!("{words:?}"),
        };
        Ok(Some(Self {
            tokens: linker.account(name, name, &place, &link)?,
            name: name.clone(),
            link_tool: dialer
                .prefix
                .as_ref()
                .map_or("link_account".into(), |it| format!("{it}_link_account")),
            handle: shared.handle.clone(),
            last_listings: LruCache::new(settings.max_callers.max(1)).into(),
        }))
    }

    /// The caller's token, for their connection. It asks them nothing.
    pub(super) async fn token(&self, context: &Context) -> Result<String> {
        let token = self.tokens.stored(context, None).await?;
        Ok(token.explain(format!("Your {} account is not linked.", self.name))?.expose().to_owned())
    }

    pub(super) async fn holder(&self, context: &Context) -> Result<AccountHolder> {
        let user = Identity::from_context(context)?;
        Ok(AccountHolder { linked_at: self.tokens.linked_at(&user).await?, user })
    }

    /// Whether the link that they had is gone or replaced. A store that is down unlinks nothing.
    pub(super) async fn is_unlinked(&self, holder: &AccountHolder) -> bool {
        let linked_at = self.tokens.linked_at(&holder.user).await;
        linked_at.is_ok_and(|linked_at| linked_at.is_none() || linked_at != holder.linked_at)
    }

    /// What the caller has of this source. `list` fetches it with their stored token.
    pub(super) async fn offer<F: Future<Output = Result<Arc<Listing>>>>(
        &self,
        context: &Context,
        list: impl Fn() -> F,
    ) -> Result<CallerListing> {
        let (subject, mut refused) = (context.subject(), None);
        while let Some(token) = self.tokens.stored(context, refused.as_ref()).await? {
            match list().await {
                Err(error) if is_refusal(&error) && refused.is_none() => refused = Some(token),
                Err(error) if is_refusal(&error) => return Err(self.still_refused()),
                // The call that led the user to link it comes back for its result.
                Ok(listing)
                    if subject == self.link_tool
                        && listing.items.iter().all(|it| it.key != subject) =>
                {
                    break;
                }
                listing => {
                    let listing = listing?;
                    self.last_listings.lock().insert(context.caller_key(), listing.clone());
                    return Ok(CallerListing::Listing(listing));
                }
            }
        }
        if subject.is_empty() || subject == self.link_tool {
            return Ok(CallerListing::LinkTool(self.link_tool(refused)));
        }
        let last = self.last_listings.lock().get(&context.caller_key()).cloned();
        match last {
            Some(listing) => Ok(CallerListing::Listing(listing)),
            // Only a running tool can put a question, so here `ask` fails with the plain link.
            None => self.tokens.ask(context, refused.as_ref()).await.and(Err(self.still_refused())),
        }
    }

    /// Runs `send` with a token, and once more with a new one if the source refuses that.
    pub(super) async fn send<F: Future<Output = Result<Relayed>>>(
        &self,
        context: &Context,
        send: impl Fn() -> F,
    ) -> Result<Relayed> {
        let token = self.tokens.token(context, None).await?;
        let mut outcome = send().await;
        if outcome.as_ref().is_err_and(is_refusal) {
            // If asking for a link made the call run again, it would replay the refused round.
            if let Ok(ask) = Ask::from_context(context) {
                ask.run_once();
            }
            self.tokens.token(context, Some(&token)).await?;
            outcome = send().await;
        }
        match outcome {
            Err(error) if is_refusal(&error) => Err(self.still_refused()),
            outcome => outcome,
        }
    }

    fn link_tool(&self, refused: Option<Secret>) -> Group {
        let (tokens, handle, name) = (self.tokens.clone(), self.handle.clone(), self.name.clone());
        let link = move |context: Context, _: Ask| {
            let (tokens, handle, refused) = (tokens.clone(), handle.clone(), refused.clone());
            let done =
                format!("The account is linked. List the tools again to see those of {name}.");
            async move {
                tokens.token(&context, refused.as_ref()).await?;
                for list in [ListKind::Tools, ListKind::Prompts, ListKind::Resources] {
                    handle.list_changed(list);
                }
                Ok::<_, Error>(done)
            }
        };
        let description = format!(
            "Have the user link their {0} account. The tools of {0} appear after that.",
            self.name
        );
        Group::new().tool(Tool::new(&self.link_tool, link).description(&description).read_only())
    }

    /// As a 401 this would send the client to sign in to the gateway, which would not help.
    fn still_refused(&self) -> Error {
        Error::new(format!(
            "{} refuses the token of your linked account, even a new one. Tell the operator.",
            self.name
        ))
    }
}

fn is_refusal(error: &Error) -> bool {
    error.rejection().is_some_and(|rejection| rejection.status() == 401)
}
