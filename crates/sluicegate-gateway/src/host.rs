//! What all the sources of one gateway share.

use sluicegate::{Handle, ServeArgs, Stderr};
use sluicegate_client::auth::OAuth;
use sluicegate_openapi::Mode;
use sluicegate_rules::RuleSettings;
use std::fmt::Display;
use std::io::Write;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// What a gateway takes from the program that runs it.
#[non_exhaustive]
pub struct Host {
    /// The flags with which the server is run. They are applied again at each reload.
    pub flags: ServeArgs,
    /// How to sign in to a source that asks for it.
    pub oauth: Option<OAuth>,
    /// What APIs are loaded with. Its budget is also the default for documents.
    pub api: sluicegate_openapi::Host,
    /// Whether every tool is listed, or a few that search them all. By default it depends on their number.
    pub tools: Option<Mode>,
    /// The rules of a single server, or those that hold for every source of a file.
    pub rules: RuleSettings,
    /// Whether the sources are started to be [pinned](crate::Gateway::pin), and so nothing is withheld.
    pub records_offers: bool,
}

impl Host {
    /// A host that signs in nowhere.
    pub fn new(flags: ServeArgs) -> Self {
        let mut api = sluicegate_openapi::Host::default();
        api.writable = flags.writable;
        Self {
            flags,
            oauth: None,
            api,
            tools: None,
            rules: RuleSettings::default(),
            records_offers: false,
        }
    }
}

pub(crate) struct Shared {
    pub(crate) host: Host,
    pub(crate) handle: Handle,
    /// Tells this gateway from every other.
    pub(crate) id: String,
    /// For the environment of children.
    pub(crate) ancestors: String,
    /// Is notified when a source's instructions or origin have changed, so the server must be built again.
    pub(crate) rebuild: Notify,
    pub(crate) stopping: CancellationToken,
    /// What a stopping gateway waits for, so that no child outlives it.
    pub(crate) tasks: TaskTracker,
}

impl Shared {
    /// On stdio there is one caller, who is also the operator.
    pub(crate) fn has_one_caller(&self) -> bool {
        self.host.flags.http.is_none()
    }
}

/// Writes a line for the operator. Sources are quoted in it, and must not forge lines.
pub(crate) fn log(subject: &str, message: impl Display) {
    let line = format!("{subject}: {message}").replace(char::is_control, " ");
    _ = Stderr.write(format!("{line}\n").as_bytes());
}
