//! Ends a sandboxed command whose processes together hold too much memory.
//!
//! A cgroup would need a privilege. An rlimit counts what is only reserved, so Node cannot start
//! under one of 512 MiB.

use rustix::process::{Pid, Signal, kill_process_group};
use std::path::Path;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(250);

/// Returns once it has had to end the group.
pub(super) async fn watch(group: Pid, mebibytes: u32) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let used = tokio::task::spawn_blocking(move || kibibytes_of(group)).await;
        if used.is_ok_and(|used| used > u64::from(mebibytes) << 10) {
            _ = kill_process_group(group, Signal::KILL);
            return;
        }
    }
}

/// Mapped files are left out, since the kernel can drop their pages at any time.
fn kibibytes_of(group: Pid) -> u64 {
    let mut total = 0;
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let is_process = entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
        if !is_process || group_of(&entry.path()) != Some(group) {
            continue;
        }
        for line in read(&entry.path().join("status")).lines() {
            if let Some(("RssAnon" | "RssShmem" | "VmSwap", amount)) = line.split_once(':') {
                total += amount.trim_end_matches("kB").trim().parse().unwrap_or(0);
            }
        }
    }
    total
}

/// The process group of the process with this folder in `/proc`. Kernel threads have none.
pub(super) fn group_of(process: &Path) -> Option<Pid> {
    // A process chooses its own name, which ends at the last bracket.
    let stat = read(&process.join("stat"));
    Pid::from_raw(stat.rsplit_once(')')?.1.split_whitespace().nth(2)?.parse().ok()?)
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}
