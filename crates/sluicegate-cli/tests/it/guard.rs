//! The document tools and the outbound guard, on a network that cannot open a socket.

use crate::support::{Client, assert_has, json};
use sluicegate::Server;
use sluicegate_test::Recorder;

#[tokio::test]
async fn extract_refuses_private_urls_without_dialling() {
    // No download can succeed, so no worker is ever started.
    sluicegate_docs::become_worker_if_asked();
    let network = Recorder::new()
        .name("intranet.test", &["10.0.0.7"])
        .name("public.test", &["93.184.215.14"]);
    let server = Server::new("offline-docs")
        .egress(|settings| settings.network(network.clone()))
        .merge(sluicegate_docs::Docs::new().build().unwrap().tools());
    let client = Client::in_process(server).connect().await.unwrap();
    let cases = [
        ("https://127.0.0.1/a.pdf", "loopback"),
        ("https://0.0.0.0/a.pdf", "wildcard"),
        ("https://169.254.169.254/latest", "metadata"),
        ("https://10.0.0.1/a.pdf", "private"),
        ("https://172.16.0.1/a.pdf", "private"),
        ("https://192.168.0.1/a.pdf", "private"),
        ("https://[::1]/a.pdf", "loopback"),
        ("http://public.test/a.pdf", "https"),
        ("https://intranet.test/a.pdf", "intranet.test"),
        ("https://user:word@public.test/a.pdf", "password"),
    ];
    for (url, cause) in cases {
        let error = client.call("extract", json!({ "path": url })).await.unwrap_err();
        assert_eq!(error.data_code(), Some("SSRF_BLOCKED"), "{url}: {error}");
        assert_has(error.message(), &[cause]);
        assert!(!error.message().contains("10.0.0.7"));
    }
    assert_eq!(network.attempts(), []);
    client.expect_error("extract", json!({ "path": "https://public.test/a.pdf" })).await;
    assert_eq!(network.attempts(), ["93.184.215.14:443".parse().unwrap()]);
}
