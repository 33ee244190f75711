//! The program as it runs between the gateway and a sandboxed command.

use super::settings::SandboxSettings;
use super::{confine, grants, namespace};
use serde::{Deserialize, Serialize};
use sluicegate::{Error, Explain, Result};
use std::convert::Infallible;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Holds the [`Launch`], as JSON. The launcher's arguments are the command.
pub(super) const LAUNCH_VARIABLE: &str = "SLUICEGATE_LAUNCH";

/// Whether starting this program again would give a launcher.
pub(super) static CAN_LAUNCH: AtomicBool = AtomicBool::new(false);

/// What the gateway tells its launcher.
#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub(super) settings: SandboxSettings,
    /// The socket at which the gateway waits for the launcher.
    pub(super) control: PathBuf,
}

/// Call this first in `main`, before any thread starts, in a program whose sources may have a
/// sandbox. If the process was started to launch one, it never returns.
pub fn become_launcher_if_asked() {
    let Ok(json) = std::env::var(LAUNCH_VARIABLE) else {
        return CAN_LAUNCH.store(true, Relaxed);
    };
    let Err(error) = launch(&json);
    eprintln!("it was not started in its sandbox: {error:?}");
    std::process::exit(126);
}

fn launch(json: &str) -> Result<Infallible> {
    let Launch { mut settings, control } = serde_json::from_str(json)?;
    let mut words = std::env::args_os().skip(1);
    let name = words.next().explain("there is no command")?;
    let program = grants::locate(name.as_ref()).explain(format!("cannot find {}", name.display()))?;
    for path in settings.read.iter().chain(&settings.write) {
        if path.canonicalize().is_ok_and(|target| target != *path) {
            return Err(Error::new(format!("{} has become a link", path.display())));
        }
    }
    let needed = grants::needed_by(&program, &settings);
    settings.read.extend(needed);
    let mut command = Command::new(&program);
    command.args(words).env_remove(LAUNCH_VARIABLE);

    // The gateway learns from this connection which process it is to watch.
    let gateway = UnixStream::connect(control).explain("cannot reach the gateway")?;
    let has_network = !settings.network.is_empty();
    if has_network {
        namespace::enter(&gateway).explain(
            "this kernel allows no user and network namespace, which naming hosts in network needs",
        )?;
    }
    confine::drop_capabilities().explain("cannot drop its capabilities")?;
    confine::limit_files(&settings.read, &settings.write)
        .explain("this kernel cannot limit files, which needs Landlock as of Linux 6.2")?;
    confine::limit_system_calls(has_network).explain("this kernel cannot filter system calls")?;
    let error = command.exec();
    let hint = match settings.may_replace(&program) {
        true => "; it is in a folder that it may write, so name its interpreter's folder in read",
        false => "",
    };
    Err(Error::new(format!("cannot run {}{hint}", program.display())).because(error))
}
