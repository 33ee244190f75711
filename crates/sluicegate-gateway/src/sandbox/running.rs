//! The gateway's side of one sandboxed process.

use super::launcher::{CAN_LAUNCH, LAUNCH_VARIABLE, Launch};
use super::proxy::Proxy;
use super::settings::SandboxSettings;
use super::{memory, namespace};
use crate::host::log;
use sluicegate::egress::ClientBuilder;
use sluicegate::{Error, Explain, Result};
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::Ordering::Relaxed;
use tempfile::TempDir;
use tokio::io::Interest;
use tokio::net::{TcpListener, UnixListener};
use tokio_util::task::AbortOnDropHandle;

const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];

/// Dropping it closes the command's connections, and removes its home folder.
pub(crate) struct Sandbox {
    environment: Vec<(&'static str, OsString)>,
    _attendant: AbortOnDropHandle<()>,
    _folder: TempDir,
}

impl Sandbox {
    /// This program, even if an upgrade has since replaced its file.
    pub(crate) const LAUNCHER: &str = "/proc/self/exe";

    pub(crate) fn open(source: &str, settings: &SandboxSettings, guard: ClientBuilder) -> Result<Self> {
        if !CAN_LAUNCH.load(Relaxed) {
            return Err(Error::new("a sandbox needs main to call become_launcher_if_asked"));
        }
        let folder = (tempfile::Builder::new().prefix("sluicegate-"))
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()
            .explain("cannot make its sandbox's home folder")?;
        let (home, control) = (folder.path().join("home"), folder.path().join("control"));
        std::fs::create_dir(&home)?;
        let listener = UnixListener::bind(&control).explain("cannot listen for its launcher")?;
        let mut launch = Launch { settings: settings.clone(), control };
        launch.settings.write.push(home.canonicalize()?);

        let mut environment = vec![
            (LAUNCH_VARIABLE, serde_json::to_string(&launch)?.into()),
            ("HOME", home.clone().into()),
            ("TMPDIR", home.into()),
        ];
        let mut proxy = None;
        if !settings.network.is_empty() {
            proxy = Some(Proxy::new(source, settings.hosts()?, guard)?);
            let url = format!("http://{}", namespace::PROXY_ADDRESS);
            environment.extend(PROXY_VARIABLES.map(|name| (name, url.clone().into())));
            environment.extend([("NO_PROXY", "".into()), ("no_proxy", "".into())]);
            environment.push(("NODE_USE_ENV_PROXY", "1".into()));
        }
        let (source, memory) = (source.to_owned(), settings.memory);
        // If this fails, the launcher has failed first, and has said why.
        let attendant = async move { _ = attend(&source, listener, proxy, memory).await };
        Ok(Self { environment, _attendant: AbortOnDropHandle::new(tokio::spawn(attendant)), _folder: folder })
    }

    /// The variables that the launcher and the command need.
    pub(crate) fn environment(&self) -> Vec<(&'static str, OsString)> {
        self.environment.clone()
    }
}

/// Waits for the launcher, and then serves the command's connections and watches its memory.
async fn attend(source: &str, control: UnixListener, proxy: Option<Proxy>, memory: Option<u32>) -> Result {
    let (launcher, _) = control.accept().await?;
    let process = launcher.peer_cred()?.pid().explain("the launcher has no process id")?;
    let group = memory::group_of(format!("/proc/{process}").as_ref()).explain("it has ended")?;
    let serving = async {
        let Some(proxy) = proxy else { return Ok(()) };
        let received = launcher.async_io(Interest::READABLE, || namespace::receive_listener(&launcher));
        let listener = received.await?;
        listener.set_nonblocking(true)?;
        proxy.serve(TcpListener::from_std(listener)?).await;
        Ok::<_, Error>(())
    };
    let watching = async {
        if let Some(limit) = memory {
            memory::watch(group, limit).await;
            log(source, format_args!("it passed its sandbox's {limit} MiB of memory, and was ended"));
        }
    };
    tokio::join!(serving, watching).0
}
