//! Holds a worker to its memory limit, and ends it with its server.

use std::io;
use std::time::Duration;

/// What a worker may hold besides its document. An allocator keeps the rest long after it is freed.
const MAX_IDLE_BYTES: u64 = 160 << 20;

fn resident() -> u64 {
    memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem as u64)
}

pub(super) fn is_bloated(document_bytes: u64) -> bool {
    resident() > MAX_IDLE_BYTES + 2 * document_bytes
}

pub(super) fn confine(memory: u64) -> io::Result<()> {
    // Only Linux counts every allocation against a limit. Elsewhere the worker watches itself.
    if !cfg!(target_os = "linux") {
        exit_when(Duration::from_millis(20), move || resident() > memory)?;
    }
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getppid, getrlimit, setrlimit};
        let data = cfg!(target_os = "linux").then_some((Resource::Data, memory));
        for (resource, limit) in [(Resource::Core, 0), (Resource::Fsize, 0)].into_iter().chain(data)
        {
            let limit =
                Some(getrlimit(resource).maximum.map_or(limit, |maximum| maximum.min(limit)));
            setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
        // If the server is killed while a parse hangs, no one else is left to stop it.
        let server = getppid();
        exit_when(Duration::from_secs(2), move || getppid() != server)?;
    }
    Ok(())
}

fn exit_when(period: Duration, is_due: impl Fn() -> bool + Send + 'static) -> io::Result<()> {
    let watch = move || {
        while !is_due() {
            std::thread::sleep(period);
        }
        std::process::exit(1)
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}
