//! Has the linker put the functions that a server runs side by side.
//!
//! They are an eighth of the binary. Scattered, they bring most of the rest into memory with them,
//! and take more room in the processor's caches. `cargo xtask link-order` writes the list.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

const LIST: &str = "link-order.txt";
/// The hash that ends a mangled name: sixteen digits and an `E`.
const HASH_LENGTH: usize = 17;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}");
    let is_linux_release =
        setting("TARGET") == "x86_64-unknown-linux-gnu" && setting("PROFILE") == "release";
    if !is_linux_release || !uses_rusts_linker()? {
        return Ok(());
    }
    let list = fs::read_to_string(LIST)?.replace('\r', "");
    let mut groups = Vec::from_iter(list.split("\n\n").map(|group| sections(group.lines())));
    // Another compiler or set of features gives other hashes. The names alone give half the gain.
    let mangled = list.lines().filter(|name| name.starts_with("_ZN"));
    let names = BTreeSet::from_iter(mangled.map(|name| &name[..name.len() - HASH_LENGTH]));
    groups.push(sections(names.into_iter()));

    let script = PathBuf::from(setting("OUT_DIR")).join("link-order.ld");
    let groups = groups.concat();
    fs::write(
        &script,
        format!("SECTIONS {{ .text.used : {{\n{groups}}} }} INSERT BEFORE .text;\n"),
    )?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Some other linkers, such as gold and mold, cannot read the script.
fn uses_rusts_linker() -> io::Result<bool> {
    let flags = setting("CARGO_ENCODED_RUSTFLAGS");
    let is_replaced = ["RUSTC_LINKER", "MOLD_PATH"].iter().any(|name| !setting(name).is_empty())
        || ["link", "fuse-ld"].iter().any(|word| flags.contains(word));
    let printed = Command::new(setting("RUSTC")).args(["--print", "target-libdir"]).output()?;
    let libraries = PathBuf::from(String::from_utf8_lossy(&printed.stdout).trim());
    Ok(!is_replaced && libraries.with_file_name("bin").join("gcc-ld").exists())
}

/// Selects the sections of the functions whose names begin like these.
fn sections<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let patterns = String::from_iter(names.map(|it| format!(".text.{it}* .text.unlikely.{it}*\n")));
    if patterns.is_empty() { patterns } else { format!("*({patterns})\n") }
}
