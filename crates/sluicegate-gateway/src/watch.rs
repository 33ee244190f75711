//! Says when a settings file should be read again.

use sluicegate::Result;
use std::path::PathBuf;
use std::time::Duration;

/// Comparing contents also sees a file that an editor or Kubernetes replaces, and one on a network disk.
const INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct FileWatcher {
    path: PathBuf,
    /// As it was when it was last reported.
    reported: Option<Vec<u8>>,
    /// As it was at the last look.
    seen: Option<Vec<u8>>,
    #[cfg(unix)]
    hangups: tokio::signal::unix::Signal,
}

impl FileWatcher {
    pub(crate) fn new(path: PathBuf, contents: Vec<u8>) -> Result<Self> {
        Ok(Self {
            path,
            reported: Some(contents),
            seen: None,
            #[cfg(unix)]
            hangups: tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?,
        })
    }

    /// Waits for SIGHUP, or for a change that has lasted, since a file may be half written.
    pub(crate) async fn changed(&mut self) -> PathBuf {
        loop {
            #[cfg(unix)]
            let is_asked = tokio::time::timeout(INTERVAL, self.hangups.recv()).await.is_ok();
            #[cfg(not(unix))]
            let is_asked =
                tokio::time::timeout(INTERVAL, std::future::pending::<()>()).await.is_ok();
            let before = std::mem::replace(&mut self.seen, std::fs::read(&self.path).ok());
            if is_asked || (self.seen == before && self.seen != self.reported) {
                self.reported.clone_from(&self.seen);
                return self.path.clone();
            }
        }
    }
}
