//! `--doctor`.

use crate::api::api;
use crate::support::*;
use std::net::TcpListener;

/// A loopback port that hangs up on everyone. Holding it keeps any other program off it.
fn dead_address() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    address
}

#[test]
fn a_dead_store_is_named_without_its_password() {
    let address = dead_address();
    let (code, said) = run(&mut sluicegate(&[
        "docs",
        "--doctor",
        "--store",
        &format!("redis://:marked@{address}"),
    ]));
    assert!(code == 1 && !said.contains("marked"), "{said}");
    assert_has(&said, &["store", &address]);
}

#[test]
fn a_dead_issuer_fails_its_own_check_alone() {
    let issuer = format!("http://{}", dead_address());
    let (code, said) =
        run(&mut sluicegate(&["docs", "--doctor", "--issuer", &issuer, "--audience", "docs"]));
    assert_eq!(code, 1);
    assert_has(&said, &["FAIL authentication", "ok   store", "a check failed"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_doctor_checks_without_serving_and_prints_no_secret() {
    let (folder, upstream) = (Folder::with(&[]), MockUpstream::answering(200, json!([])).await);
    let (code, said) =
        run(api(&folder, &upstream, &["--credential-env", "KEY", "--doctor"]).env("KEY", "marked"));
    assert!(code == 0 && !said.contains("marked"), "{said}");
    assert_eq!(run(&mut sluicegate(&["docs", "--root", &folder.path("absent"), "--doctor"])).0, 1);
    let (code, said) =
        run(api(&folder, &upstream, &["--doctor"]).env("SLUICEGATE_WRITABLE", "maybe"));
    assert_eq!(code, 2);
    assert_has(&said, &["maybe"]);
}
