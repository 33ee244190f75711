//! The resource server and token exchange, against a real oidc-provider.

use crate::support::*;
use base64::prelude::*;
use sluicegate_test::MockUpstream;

struct Issuer {
    url: String,
    _process: Process,
}

impl Issuer {
    async fn start(port: u16) -> Self {
        let process = Process::spawn(&mut script("node", &["issuer.ts", &port.to_string()]))
            .unwrap()
            .timeout(Duration::from_mins(1));
        process.stderr_line("issuer is at").await.unwrap();
        Self { url: format!("http://127.0.0.1:{port}"), _process: process }
    }

    async fn token(&self, resource: &str, scope: &str) -> String {
        let endpoint = Endpoint::new(&format!("{}/token", self.url))
            .unwrap()
            .header("content-type", "application/x-www-form-urlencoded");
        let endpoint = endpoint.header(
            "authorization",
            &format!("Basic {}", BASE64_STANDARD.encode("agent:agent-secret")),
        );
        let mut reply = endpoint
            .post(format!("grant_type=client_credentials&resource={resource}&scope={scope}"))
            .await
            .unwrap();
        let grant: Value = reply.text().await.unwrap().parse().unwrap();
        grant["access_token"].as_str().unwrap_or_else(|| panic!("{grant}")).to_owned()
    }
}

async fn status(url: &str, token: &str) -> u16 {
    let endpoint = Endpoint::new(url).unwrap().header("authorization", &format!("Bearer {token}"));
    endpoint.post(json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "list" } })).await.unwrap().status
}

#[tokio::test]
async fn a_client_signs_in_and_each_bad_token_gets_its_status() {
    let (port, upstream) = (free_port(), MockUpstream::answering(200, json!(["a note"])).await);
    let (issuer, stranger) = tokio::join!(Issuer::start(port), Issuer::start(free_port()));
    let description = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &description,
        json!({ "openapi": "3.1.0", "paths": { "/notes": { "get": { "operationId": "list" } } } })
            .to_string(),
    )
    .unwrap();
    let start = async || {
        let address = format!("127.0.0.1:{}", free_port());
        let url = format!("http://{address}/mcp");
        let flags = format!(
            "--base-url {} --issuer http://127.0.0.1:{port} --public-url {url} --audience {url} --audience {url}/opaque --require-scope read --client-id server --exchange-audience notes",
            upstream.url()
        );
        let mut server = command(built("sluicegate"), &["api"]);
        serve(
            server
                .arg(description.path())
                .args(flags.split(' '))
                .env("SLUICEGATE_CLIENT_SECRET", "server-secret"),
            &address,
        )
        .await
    };
    let (_server, url) = start().await;
    let brief = issuer.token(&url, "read+brief").await;
    // It lives for a second.
    let expiry = sleep(Duration::from_secs(2));

    for era in ["legacy", "modern"] {
        let auth = json!({ "clientId": "agent", "clientSecret": "agent-secret" });
        let report = official(json!({ "sdk": "v2", "era": era, "url": url, "auth": auth, "calls": [{ "name": "list" }] })).await;
        assert_has(&report["results"][0], "a note");
    }
    let claims = |token: &str| token.split('.').nth(1).unwrap().to_owned();
    let exchanged = BASE64_URL_SAFE_NO_PAD
        .decode(claims(upstream.received().await[0].headers["authorization"].to_str().unwrap()))
        .unwrap();
    assert_has(&serde_json::from_slice::<Value>(&exchanged).unwrap()["aud"], "notes");

    // This issuer exchanges only JWTs, so an opaque token gets as far as the list.
    let list = async |token: &str| {
        Client::http(&url)
            .header("authorization", &format!("Bearer {token}"))
            .connect()
            .await?
            .tools()
            .await
    };
    let opaque = issuer.token(&format!("{url}/opaque"), "read").await;
    assert_eq!(list(&opaque).await.unwrap().names(), ["list", "read_more"]);
    assert_eq!(list(&opaque[1..]).await.err().unwrap().status(), Some(401));

    let good = issuer.token(&url, "read").await;
    let cases = [
        ("too narrow", issuer.token(&url, "write").await, 403),
        ("wrong audience", issuer.token("https://other.test/", "read").await, 401),
        ("wrong issuer", stranger.token(&url, "read").await, 401),
        (
            "unsigned",
            format!("{}.{}.", BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#), claims(&good)),
            401,
        ),
    ];
    for (case, token, expected) in cases {
        assert_eq!(status(&url, &token).await, expected, "{case}");
    }
    expiry.await;
    assert_eq!(status(&url, &brief).await, 401);

    let (_fresh, fresh_url) = start().await;
    let unverifiable = issuer.token(&fresh_url, "read").await;
    drop(issuer);
    assert_eq!(status(&fresh_url, &unverifiable).await, 503);
    // Each start makes new keys.
    let rotated = Issuer::start(port).await;
    assert_eq!(status(&url, &rotated.token(&url, "read").await).await, 200);
    assert_eq!(status(&url, &good).await, 401);
}
