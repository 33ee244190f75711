//! Says when a settings file, or its lock file, should be read again.

use crate::lock::Lock;
use sluicegate::Result;
use std::path::PathBuf;
use std::time::Duration;

/// Comparing contents also sees a file that an editor or Kubernetes replaces, and one on a network disk.
const INTERVAL: Duration = Duration::from_millis(250);

/// The bytes of the settings file and of its lock file, where they exist.
pub(crate) type Contents = [Option<Vec<u8>>; 2];

pub(crate) struct FileWatcher {
    path: PathBuf,
    /// As it was when it was last reported.
    reported: Contents,
    /// As it was at the last look.
    seen: Contents,
    #[cfg(unix)]
    hangups: tokio::signal::unix::Signal,
}

impl FileWatcher {
    pub(crate) fn new(path: PathBuf, contents: Contents) -> Result<Self> {
        Ok(Self {
            path,
            seen: contents.clone(),
            reported: contents,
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
            let now = [&self.path, &Lock::path_for(&self.path)].map(|it| std::fs::read(it).ok());
            let before = std::mem::replace(&mut self.seen, now);
            if is_asked || (self.seen == before && self.seen != self.reported) {
                self.reported.clone_from(&self.seen);
                return self.path.clone();
            }
        }
    }
}
