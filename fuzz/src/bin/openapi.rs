//! An API description in JSON or YAML. Any tools that it gives must be fit to serve. None is called.
#![no_main]

use sluicegate::prelude::*;
use sluicegate_fuzz::{post, send, service};
use sluicegate_openapi::{Api, Description, Mode};
use std::sync::LazyLock;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().expect("a folder is made"));

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let path = FOLDER.path().join("api.yaml");
    std::fs::write(&path, text).expect("the folder is writable");
    let Ok(description) = Description::read(path) else { return };
    _ = (description.title(), description.stated_base_url(), description.vouched_base_url());
    let origin = Origin::new("api", "https://api.invalid").expect("it is valid");
    let Ok(tools) = Api::new(description, &origin).writable(true).mode(Mode::Each).build() else {
        return;
    };
    let server = service(Server::new("fuzz").writable(true).merge(tools.group));
    let listed = send(&server, post(), br#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#);
    assert!(listed.is_some_and(|reply| reply.body()[0]["result"]["tools"].is_array()));
});
