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
    /// Set if callers must sign in.
    pub(crate) sign_in: Option<sluicegate_oauth::Settings>,
}

impl Offline {
    pub(crate) async fn open(file: &Path) -> Result<Self> {
        let (serving, config) = (crate::serve::serving_of(file)?, Config::read(file)?);
        serving.stay_offline();
        let mut host = Host::new(serving.flags.clone());
        host.api = crate::api::host(&serving).await?;
        let sign_in = Some(serving.sign_in).filter(|settings| settings.sign_in.is_some());
        if sign_in.is_some() {
            host.api.linker = Some(Arc::new(OperatorsAccounts));
        }
        host.oauth = FileStore::in_home().map(OAuth::stored);
        host.rules = serving.rules;
        Ok(Self { config, host, sign_in })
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
        Ok(Arc::new(TokenVariable(sluicegate_gateway::variable_name("LINK", id))))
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
