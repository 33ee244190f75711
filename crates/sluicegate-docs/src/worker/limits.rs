//! Confines a worker, holds it to its memory limit, and ends it with its server.

use std::io;
use std::sync::mpsc;
use std::time::Duration;

/// What a worker may hold besides its document. An allocator keeps the rest long after it is freed.
const MAX_IDLE_BYTES: u64 = 160 << 20;

/// Measures this process's resident memory.
pub(super) struct MemoryGauge {
    /// Opened early, since a confined process can open nothing.
    #[cfg(target_os = "linux")]
    status: std::fs::File,
}

impl MemoryGauge {
    fn new() -> io::Result<Self> {
        Ok(Self {
            #[cfg(target_os = "linux")]
            status: std::fs::File::open("/proc/self/status")?,
        })
    }

    #[cfg(target_os = "linux")]
    fn resident(&self) -> Option<u64> {
        let mut buffer = [0; 4096];
        let length = std::os::unix::fs::FileExt::read_at(&self.status, &mut buffer, 0).ok()?;
        let status = String::from_utf8_lossy(&buffer[..length]);
        let kibibytes = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
        Some(kibibytes.parse::<u64>().ok()? << 10)
    }

    #[cfg(not(target_os = "linux"))]
    fn resident(&self) -> Option<u64> {
        Some(memory_stats::memory_stats()?.physical_mem as u64)
    }

    pub(super) fn is_bloated(&self, document_bytes: u64) -> bool {
        self.resident() > Some(MAX_IDLE_BYTES + 2 * document_bytes)
    }
}

pub(super) fn confine(memory: u64) -> io::Result<MemoryGauge> {
    let gauge = MemoryGauge::new()?;
    // Only Linux counts every allocation against a limit. Elsewhere the worker watches itself.
    if !cfg!(target_os = "linux") {
        let gauge = MemoryGauge::new()?;
        exit_when(Duration::from_millis(20), move || gauge.resident() > Some(memory))?;
    }
    // Landlock binds only this thread and those that it starts later, so it comes before them.
    #[cfg(target_os = "linux")]
    super::sandbox::deny_files_and_ports()?;
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getppid};
        lower_limit(Resource::Core, 0)?;
        lower_limit(Resource::Fsize, 0)?;
        if cfg!(target_os = "linux") {
            lower_limit(Resource::Data, memory)?;
        }
        // If the server is killed while a parse hangs, no one else is left to stop it.
        let server = getppid();
        exit_when(Duration::from_secs(2), move || getppid() != server)?;
    }
    #[cfg(target_os = "linux")]
    super::sandbox::deny_system_calls()?;
    Ok(gauge)
}

#[cfg(unix)]
fn lower_limit(resource: rustix::process::Resource, limit: u64) -> io::Result<()> {
    use rustix::process::{Rlimit, getrlimit, setrlimit};
    let limit = Some(getrlimit(resource).maximum.map_or(limit, |maximum| maximum.min(limit)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}

/// Returns once the watching thread runs, as starting it needs system calls that are denied later.
fn exit_when(period: Duration, is_due: impl Fn() -> bool + Send + 'static) -> io::Result<()> {
    let (started, has_started) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        _ = started.send(());
        while !is_due() {
            std::thread::sleep(period);
        }
        std::process::exit(1)
    })?;
    has_started.recv().map_err(io::Error::other)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::{ErrorKind, Write};
    use std::net::{TcpListener, TcpStream, UdpSocket};
    use std::os::unix::net::{UnixListener, UnixStream};
    use std::path::Path;
    use std::process::Command;
    use std::{env, fs};

    /// Tries to reach the test's own files and listeners, and names each attempt that worked.
    fn reachable(folder: &Path, address: &str) -> Vec<&'static str> {
        let attempts = [
            ("read", fs::read(folder.join("secret")).is_ok()),
            ("list", fs::read_dir(folder).is_ok()),
            ("create", fs::File::create(folder.join("new")).is_ok()),
            ("remove", fs::remove_file(folder.join("spare")).is_ok()),
            ("tcp", TcpStream::connect(address).is_ok()),
            ("udp", UdpSocket::bind("127.0.0.1:0").is_ok()),
            ("unix", UnixStream::connect(folder.join("socket")).is_ok()),
            ("run", Command::new("/bin/sh").args(["-c", ":"]).status().is_ok()),
        ];
        attempts.into_iter().filter(|(_, worked)| *worked).map(|(name, _)| name).collect()
    }

    /// Confinement cannot be undone, so the test starts itself again and confines that process.
    #[test]
    fn a_confined_process_opens_no_file_socket_or_program() {
        if let (Ok(folder), Ok(address)) = (env::var("PROBE_FOLDER"), env::var("PROBE_ADDRESS")) {
            super::confine(1 << 30).unwrap();
            let report = format!("reached {:?}", reachable(folder.as_ref(), &address));
            std::io::stderr().write_all(report.as_bytes()).unwrap();
            std::process::exit(0);
        }
        let folder = tempfile::tempdir().unwrap();
        for name in ["secret", "spare"] {
            fs::write(folder.path().join(name), "text").unwrap();
        }
        let _unix = UnixListener::bind(folder.path().join("socket")).unwrap();
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        tcp.set_nonblocking(true).unwrap();
        let address = tcp.local_addr().unwrap().to_string();

        let confined = Command::new(env::current_exe().unwrap())
            .arg("a_confined_process_opens_no_file_socket_or_program")
            .env("PROBE_FOLDER", folder.path())
            .env("PROBE_ADDRESS", &address)
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&confined.stderr), "reached []");
        assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        assert_eq!(reachable(folder.path(), &address).len(), 8, "all work without confinement");
    }
}
