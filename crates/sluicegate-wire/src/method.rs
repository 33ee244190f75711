//! The one table of the requests that a server answers by itself.

use crate::listing::ListKind;
use crate::revision::Revision;

/// A method that the protocol, or its tasks extension, defines for clients to call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StandardMethod {
    /// `initialize`.
    Initialize,
    /// `server/discover`.
    Discover,
    /// `ping`.
    Ping,
    /// `logging/setLevel`.
    SetLogLevel,
    /// One of the four lists.
    List(ListKind),
    /// `tools/call`.
    CallTool,
    /// `prompts/get`.
    GetPrompt,
    /// `resources/read`.
    ReadResource,
    /// `completion/complete`.
    Complete,
    /// `resources/subscribe`.
    Subscribe,
    /// `resources/unsubscribe`.
    Unsubscribe,
    /// `subscriptions/listen`.
    Listen,
    /// `tasks/get`.
    GetTask,
    /// `tasks/update`.
    UpdateTask,
    /// `tasks/cancel`.
    CancelTask,
}

impl StandardMethod {
    /// The method with this name, in any revision.
    #[inline]
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "tools/call" => Self::CallTool,
            "initialize" => Self::Initialize,
            "server/discover" => Self::Discover,
            "ping" => Self::Ping,
            "logging/setLevel" => Self::SetLogLevel,
            "prompts/get" => Self::GetPrompt,
            "resources/read" => Self::ReadResource,
            "completion/complete" => Self::Complete,
            "resources/subscribe" => Self::Subscribe,
            "resources/unsubscribe" => Self::Unsubscribe,
            "subscriptions/listen" => Self::Listen,
            "tasks/get" => Self::GetTask,
            "tasks/update" => Self::UpdateTask,
            "tasks/cancel" => Self::CancelTask,
            _ => Self::List(ListKind::ALL.into_iter().find(|kind| kind.method() == name)?),
        })
    }

    /// Whether `revision` has it.
    #[inline]
    pub fn exists_in(self, revision: Revision) -> bool {
        match self {
            Self::Initialize
            | Self::Ping
            | Self::SetLogLevel
            | Self::Subscribe
            | Self::Unsubscribe => !revision.is_stateless(),
            Self::Discover | Self::Listen | Self::GetTask | Self::UpdateTask | Self::CancelTask => {
                revision.is_stateless()
            }
            Self::List(_)
            | Self::CallTool
            | Self::GetPrompt
            | Self::ReadResource
            | Self::Complete => true,
        }
    }
}
