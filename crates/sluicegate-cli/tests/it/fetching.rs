//! `sluicegate docs` on URLs, all served on loopback.

use crate::pdf;
use crate::support::*;
use sluicegate_test::Tripwire;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

async fn fetched(body: &[u8], media: &str, format: Option<&str>) -> String {
    let site = MockUpstream::with(ResponseTemplate::new(200).set_body_raw(body, media)).await;
    docs(&["--allow-origin", &site.url()])
        .await
        .expect_text("extract", json!({ "path": site.url(), "format": format }))
        .await
}

#[tokio::test]
async fn a_refused_url_and_a_redirect_to_one_connect_to_nothing() {
    let wire = Tripwire::new().unwrap();
    let refused = format!("https://{}/a.pdf", wire.address());
    let site =
        MockUpstream::with(ResponseTemplate::new(302).insert_header("location", &*refused)).await;
    let client = docs(&["--allow-origin", &site.url()]).await;
    for url in [refused, site.url()] {
        assert_eq!(
            client.call("extract", json!({ "path": url })).await.unwrap_err().data_code(),
            Some("SSRF_BLOCKED")
        );
    }
    assert_eq!((site.received().await.len(), wire.connections()), (1, 0));
}

#[tokio::test]
async fn an_allowed_origin_is_read_over_tls() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let settings = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_no_client_auth()
    .with_single_cert(vec![made.cert.der().clone()], key);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let session = rustls::ServerConnection::new(Arc::new(settings.unwrap())).unwrap();
        let (mut stream, body) = (
            rustls::StreamOwned::new(session, listener.accept().unwrap().0),
            pdf::of_lines(&["sealed"]),
        );
        assert_ne!(stream.read(&mut [0; 4096]).unwrap(), 0);
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
        stream.write_all(&body).unwrap();
    });
    let folder = Folder::with(&[("ca.pem", made.cert.pem().as_bytes())]);
    let client = docs(&["--allow-origin", &url, "--ca-file", &folder.path("ca.pem")]).await;
    assert_has(&client.expect_text("extract", json!({ "path": url })).await, &["sealed"]);
}

#[tokio::test]
async fn an_endless_download_ends_at_the_limit() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        assert_ne!(stream.read(&mut [0; 4096]).unwrap(), 0);
        std::io::copy(&mut b"HTTP/1.1 200 OK\r\n\r\n".chain(std::io::repeat(b'a')), &mut stream)
    });
    let client = docs(&["--allow-origin", &url, "--max-document", "4"]).await;
    assert_has(&client.expect_error("extract", json!({ "path": url })).await, &["too large"]);
}

#[tokio::test]
async fn pages_are_read_as_a_browser_would() {
    assert_has(
        &fetched(b"<meta charset=shift_jis><p>\x93\xfa\x96\x7b\x8c\xea", "text/html", None).await,
        &["日本語"],
    );
    assert_has(
        &fetched(&pdf::of_lines(&["sniffed"]), "application/octet-stream", None).await,
        &["sniffed"],
    );
    let prose = "The article goes on, at some length, about the sluice. ".repeat(30);
    let hidden = format!("<p>Loading</p><div hidden><p>{prose}</p></div>");
    assert_has(
        &fetched(hidden.as_bytes(), "text/html", None).await,
        &["about the sluice", "hidden until a script"],
    );
    assert_has(&fetched(hidden.as_bytes(), "text/html", Some("raw")).await, &["<div hidden>"]);

    let rich = "<a href=/next>next</a></p><table><tr><th>Gate<th>Width<tr><td>North<td>4</table><pre><code>open()</code></pre>";
    let said = fetched(
        format!("<nav><a href=/>Menu</a></nav><article><p>{prose}{rich}</article>").as_bytes(),
        "text/html",
        None,
    )
    .await;
    assert_has(&said, &["[next](http://127.0.0.1", "| North", "```", "<untrusted-web-page"]);
    assert!(!said.contains("Menu"), "{said}");
}
