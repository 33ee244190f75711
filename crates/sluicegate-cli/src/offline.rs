//! A gateway's file as `explain` and `pin` run it: with its sources, but no users and no store.

use sluicegate::upstream::{LinkSettings, LinkedAccount, Linker};
use sluicegate::{Context, Result, Secret, async_trait};
use sluicegate_client::auth::{FileStore, OAuth};
use sluicegate_gateway::{Config, Host};
use std::path::Path;
use std::sync::Arc;

pub(crate) struct Offline {
    pub(crate) config: Config,
    pub(crate) host: Host,
    pub(crate) has_sign_in: bool,
}

impl Offline {
    pub(crate) async fn open(file: &Path) -> Result<Self> {
        let (serving, config) = (crate::serve::serving_of(file)?, Config::read(file)?);
        let has_sign_in = serving.stay_offline();
        let mut host = Host::new(serving.flags.clone());
        host.api = crate::api::host(&serving).await?;
        if has_sign_in {
            host.api.linker = Some(Arc::new(OperatorsAccounts));
        }
        host.oauth = FileStore::in_home().map(OAuth::stored);
        host.rules = serving.rules;
        Ok(Self { config, host, has_sign_in })
    }
}

/// Stands in for users' linked accounts, with tokens from the environment.
struct OperatorsAccounts;

struct TokenVariable(String);

impl Linker for OperatorsAccounts {
    fn account(
        &self,
        id: &str,
        _: &str,
        _: &str,
        _: &LinkSettings,
    ) -> Result<Arc<dyn LinkedAccount>> {
        let source = id.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        Ok(Arc::new(TokenVariable(format!("SLUICEGATE_LINK_{source}"))))
    }
}

#[async_trait]
impl LinkedAccount for TokenVariable {
    async fn stored(&self, _: &Context, _: Option<&Secret>) -> Result<Option<Secret>> {
        Ok(Secret::from_env(&self.0).ok())
    }

    async fn ask(&self, _: &Context, _: Option<&Secret>) -> Result<Secret> {
        Secret::from_env(&self.0)
    }
}
