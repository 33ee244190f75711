//! A child and its descendants, which end together, even if this process is killed.

use std::io;
use std::process::ExitStatus;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

#[cfg(unix)]
pub(super) use unix::ProcessGroup;
#[cfg(windows)]
pub(super) use windows::ProcessGroup;

type Pipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

#[cfg(unix)]
mod unix {
    use super::*;
    use rustix::process::{Pid, Signal, kill_process_group};
    use std::process::Stdio;
    use tokio::process::Child;

    /// Waits for its input to close, which the kernel does when this process dies.
    const WATCHDOG: &str = "trap '' TERM; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";

    pub(in crate::transport) struct ProcessGroup {
        child: Child,
        /// It leads the group, so the group's id cannot pass to another until it is reaped.
        watchdog: Child,
        id: Pid,
    }

    impl ProcessGroup {
        pub(in crate::transport) fn spawn(mut command: Command) -> io::Result<Self> {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", WATCHDOG]).env_clear().current_dir("/").process_group(0);
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            let watchdog = shell.spawn().map_err(|error| {
                io::Error::other(format!("/bin/sh, which watches over it, did not start: {error}"))
            })?;
            let id = watchdog.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
            let id = id.ok_or(io::ErrorKind::NotFound)?;
            let child = command.process_group(id.as_raw_pid()).spawn()?;
            Ok(Self { child, watchdog, id })
        }

        pub(in crate::transport) fn id(&self) -> Option<u32> {
            self.child.id()
        }

        pub(in crate::transport) fn take_pipes(&mut self) -> Pipes {
            (self.child.stdin.take(), self.child.stdout.take(), self.child.stderr.take())
        }

        pub(in crate::transport) async fn wait(&mut self) -> io::Result<ExitStatus> {
            self.child.wait().await
        }

        pub(in crate::transport) fn terminate(&mut self) {
            _ = kill_process_group(self.id, Signal::TERM);
        }

        pub(in crate::transport) async fn kill(mut self) -> io::Result<ExitStatus> {
            _ = kill_process_group(self.id, Signal::KILL);
            // The child may have left the group.
            _ = self.child.start_kill();
            self.watchdog.wait().await?;
            self.child.wait().await
        }
    }
}

/// A job object, which the system ends when its last handle closes.
#[cfg(windows)]
mod windows {
    use super::*;
    use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};

    pub(in crate::transport) struct ProcessGroup(Box<dyn ChildWrapper>);

    impl ProcessGroup {
        pub(in crate::transport) fn spawn(command: Command) -> io::Result<Self> {
            CommandWrap::from(command).wrap(KillOnDrop).wrap(JobObject).spawn().map(Self)
        }

        pub(in crate::transport) fn id(&self) -> Option<u32> {
            self.0.id()
        }

        pub(in crate::transport) fn take_pipes(&mut self) -> Pipes {
            (self.0.stdin().take(), self.0.stdout().take(), self.0.stderr().take())
        }

        /// Waits for the child alone, and not for the whole job.
        pub(in crate::transport) async fn wait(&mut self) -> io::Result<ExitStatus> {
            self.0.inner_mut().wait().await
        }

        pub(in crate::transport) fn terminate(&mut self) {
            _ = self.0.start_kill();
        }

        pub(in crate::transport) async fn kill(mut self) -> io::Result<ExitStatus> {
            self.terminate();
            self.wait().await
        }
    }
}
