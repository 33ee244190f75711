//! What the operating system allows this process.

/// The memory of the container or machine, or any lower limit on this process, if it can be found.
#[cfg(target_os = "linux")]
pub(crate) fn available_memory() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};
    use std::fs::read_to_string;
    use std::path::Path;

    let machine = rustix::system::sysinfo();
    #[allow(clippy::useless_conversion, reason = "it has 32 bits on some targets")]
    let mut limits = vec![u64::from(machine.totalram).saturating_mul(machine.mem_unit.into())];
    limits.extend([Resource::As, Resource::Data].map(|it| getrlimit(it).current).iter().flatten());

    // Any control group above this process may set a limit. The last file is that of version 1.
    let membership = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = membership.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let root = Path::new("/sys/fs/cgroup");
    let files = Path::new(own).ancestors().map(|group| root.join(group).join("memory.max"));
    for file in files.chain([root.join("memory/memory.limit_in_bytes")]) {
        limits.extend(read_to_string(file).ok().and_then(|limit| limit.trim().parse::<u64>().ok()));
    }
    limits.into_iter().min()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn available_memory() -> Option<u64> {
    None
}

/// Raises the soft limit on open files towards `wanted`, and returns the limit that then holds.
#[cfg(all(unix, feature = "hyper"))]
pub(crate) fn raise_file_limit(wanted: u64) -> Option<u64> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let limit = getrlimit(Resource::Nofile);
    let raised = limit.maximum.unwrap_or(u64::MAX).min(wanted);
    if limit.current? < raised {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit });
    }
    getrlimit(Resource::Nofile).current
}

#[cfg(all(not(unix), feature = "hyper"))]
pub(crate) fn raise_file_limit(_wanted: u64) -> Option<u64> {
    None
}
