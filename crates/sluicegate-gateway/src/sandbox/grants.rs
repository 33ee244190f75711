//! The files that a program needs in order to run at all. None of them is a usual place for a secret.

use super::settings::SandboxSettings;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The parts of an installation that hold code, and not data or settings.
const CODE: [&str; 7] = ["bin", "sbin", "lib", "lib32", "lib64", "libexec", "pyvenv.cfg"];
/// What Conda keeps in an installation, and a system in `/etc`.
const CONDA_SETTINGS: [&str; 4] =
    ["etc/gitconfig", "ssl/cacert.pem", "ssl/cert.pem", "ssl/openssl.cnf"];
const SYSTEM: &[&str] = &[
    "/dev/random",
    "/dev/urandom",
    "/dev/zero",
    "/etc/alternatives",
    "/etc/ca-certificates",
    "/etc/crypto-policies",
    "/etc/gitconfig",
    "/etc/group",
    "/etc/hosts",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/openssl.cnf",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/nix/store",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/self",
    "/proc/stat",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/usr/local/share",
    "/usr/share",
];
/// How many links and interpreters may lie between a command and the program that runs.
const MAX_STEPS: usize = 16;

/// A program by its path, or by its name on `PATH`.
pub(super) fn locate(name: &Path) -> Option<PathBuf> {
    if name.components().count() > 1 {
        return std::path::absolute(name).ok().filter(|path| path.is_file());
    }
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let found = std::env::split_paths(&std::env::var_os("PATH")?).map(|it| it.join(name)).find(is_program);
    std::path::absolute(found?).ok()
}

/// The system's files, and the installations of `program` and of its interpreter. Some do not exist.
///
/// Nothing is granted by way of a file that the command can change, or it could choose what it reads next time.
pub(super) fn needed_by(program: &Path, settings: &SandboxSettings) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(SYSTEM.iter().map(PathBuf::from));
    for prefix in ["/", "/usr", "/usr/local"] {
        paths.extend(CODE.map(|part| Path::new(prefix).join(part)));
    }
    let steps = std::iter::successors(Some(program.to_owned()), |path| next_step(path));
    for step in steps.take(MAX_STEPS).take_while(|step| !settings.may_replace(step)) {
        let Some(folder) = step.parent().and_then(|folder| folder.canonicalize().ok()) else { break };
        if let Some(modules) = folder.ancestors().filter(|it| it.ends_with("node_modules")).last() {
            paths.push(modules.to_owned());
        } else if let Some(prefix) = folder.parent().filter(|_| folder.ends_with("bin")) {
            let parts = CODE.iter().chain(&CONDA_SETTINGS).filter_map(|part| prefix.join(part).canonicalize().ok());
            paths.extend(parts.filter(|part| part.starts_with(prefix)));
        }
        paths.push(step);
    }
    paths
}

/// What a link points to, or the interpreter that a script names.
fn next_step(path: &Path) -> Option<PathBuf> {
    if let Ok(target) = path.read_link() {
        return Some(path.parent()?.join(target));
    }
    let mut start = Vec::new();
    File::open(path).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    let mut words = line.lines().next()?.split_whitespace();
    let interpreter = words.find(|word| !word.ends_with("/env") && !word.starts_with('-'))?;
    locate(interpreter.as_ref())
}
