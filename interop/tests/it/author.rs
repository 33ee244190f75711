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
fn unmarked(text: String) {}
fn main() { _ = Server::new("s").tool(unmarked); }
"#;

#[test]
fn each_mistake_gets_an_error_that_says_what_to_do() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = format!(
        "package = {{ name = 'mistakes', edition = '2024' }}\n\
         bin = [{{ name = 'mistakes', path = 'main.rs' }}]\n\
         dependencies.sluicegate = {{ path = '{ROOT}/crates/sluicegate', default-features = false }}"
    );
    std::fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
    std::fs::write(folder.path().join("main.rs"), MISTAKES).unwrap();
    std::fs::copy(format!("{ROOT}/Cargo.lock"), folder.path().join("Cargo.lock")).unwrap();
    let mut check = command(env!("CARGO"), &["check", "--offline", "--quiet"]);
    let output = check.current_dir(&folder).env("CARGO_TARGET_DIR", built("..")).output().unwrap();
    for advice in [
        "must be owned, such as `String` for `&str`",
        "a handler cannot be generic",
        "`Opaque` cannot be a handler's parameter",
        "derives `Deserialize` and `JsonSchema`",
        "must return a `String`, `Json<T>` or `ToolResult`",
        "`read_only`",
        "a resource needs a URI",
        "mark the function with `#[tool]`",
    ] {
        assert_has(String::from_utf8_lossy(&output.stderr), advice);
    }
}
