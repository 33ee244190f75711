//! What the compiler tells a new author, in a crate of their own.

use crate::support::*;

const MISTAKES: &str = r#"
use sluicegate::prelude::*;
struct Opaque;
#[tool] fn borrowed(text: &str) {}
#[tool] fn generic<T>(value: T) {}
#[tool] fn takes(fine: u8, odd: Opaque) {}
#[tool] fn gives() -> Opaque { Opaque }
#[tool(readonly)] fn misspelt() {}
#[resource] fn nowhere() {}
struct Report { total: u8 }
#[tool] fn bare() -> sluicegate::Result<Report> { Ok(Report { total: 1 }) }
fn unmarked(text: String) {}
fn main() { _ = Server::new("s").tool(unmarked); }
"#;

/// The compiler looks at this only once everything else is right.
const HELD_LOCK: &str = r#"
use sluicegate::prelude::*;
#[tool] async fn hold(count: State<std::sync::Mutex<u8>>) {
    let guard = count.lock();
    async {}.await;
    drop(guard);
}
fn main() { _ = Server::new("s").tool(hold); }
"#;

fn errors_in(source: &str) -> String {
    const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let folder = tempfile::tempdir().unwrap();
    let manifest = format!(
        "package = {{ name = 'mistakes', edition = '2024' }}\n\
         bin = [{{ name = 'mistakes', path = 'main.rs' }}]\n\
         dependencies.sluicegate = {{ path = '{ROOT}/crates/sluicegate', default-features = false }}"
    );
    std::fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
    std::fs::write(folder.path().join("main.rs"), source).unwrap();
    std::fs::copy(format!("{ROOT}/Cargo.lock"), folder.path().join("Cargo.lock")).unwrap();
    let output = std::process::Command::new(env!("CARGO"))
        .args(["check", "--offline", "--quiet"])
        .current_dir(&folder)
        .env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/mistakes"))
        .output();
    String::from_utf8(output.unwrap().stderr).unwrap()
}

#[test]
fn a_lock_held_across_an_await_is_named() {
    let errors = errors_in(HELD_LOCK);
    assert_has(&errors, "MutexGuard");
    assert_has(&errors, "await occurs here, with `guard` maybe used later");
}

#[test]
fn each_mistake_gets_an_error_that_says_what_to_do() {
    let errors = errors_in(MISTAKES);
    for advice in [
        "must be owned, such as `String` for `&str`",
        "a handler cannot be generic",
        "`Opaque` cannot be a handler's parameter",
        "derives `Deserialize` and `JsonSchema`",
        "a handler cannot return `Opaque`",
        "Report",
        "wrap it in `Json`",
        "`read_only`",
        "a resource needs a URI",
        "mark the function with `#[tool]`",
    ] {
        assert_has(&errors, advice);
    }
}
