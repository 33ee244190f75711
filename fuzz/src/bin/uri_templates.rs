//! A template on the first line, and then a URI to read.
#![no_main]

use sluicegate::prelude::*;
use sluicegate_fuzz::{post, send};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some((template, uri)) = text.split_once('\n') else { return };
    let resource = Resource::new(template, |Args(variables): Args<Value>| {
        for value in variables.as_object().into_iter().flat_map(|all| all.values()) {
            let value = value.as_str().expect("a variable is text");
            assert!(!value.contains('\0') && value.split(['/', '\\']).all(|part| part != ".."));
        }
        "found"
    });
    let Ok(service) = Server::new("fuzz").resource(resource).into_service() else { return };
    let read =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "resources/read", "params": { "uri": uri } });
    send(&service, post(), read.to_string().as_bytes());
});
