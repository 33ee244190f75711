//! Any bytes as an argument: the server and serde_json must agree on them.
#![no_main]

#[path = "../agreement.rs"]
mod agreement;

use sluicegate::engine::HttpService;
use std::sync::LazyLock;

static MIRROR: LazyLock<HttpService> = LazyLock::new(agreement::mirror);

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    sluicegate_fuzz::RUNTIME.block_on(agreement::assert_agreement(&MIRROR, json));
});
