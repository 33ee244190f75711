//! The two sides on which a forwarded request can fail.

use sluicegate::Error;

pub(super) enum ForwardError {
    Source(sluicegate_client::Error),
    Gateway(Error),
}

impl From<sluicegate_client::Error> for ForwardError {
    fn from(error: sluicegate_client::Error) -> Self {
        Self::Source(error)
    }
}

impl From<Error> for ForwardError {
    fn from(error: Error) -> Self {
        Self::Gateway(error)
    }
}
