//! Signing in to a source.

use super::rig::*;
use sluicegate::egress::Url;
use sluicegate_client::Command;
use sluicegate_test::MockUpstream;
use sluicegate_test::wiremock::Request;

/// A stateless server that is also its own issuer.
fn respond(request: &Request) -> ResponseTemplate {
    let origin = format!("http://{}", header(request, "host"));
    let body = match request.url.path() {
        "/" if header(request, "authorization") != "Bearer granted" => {
            return ResponseTemplate::new(401).insert_header("www-authenticate", "Bearer");
        }
        "/" => {
            let result = json!({ "supportedVersions": [NEW], "capabilities": { "tools": {} }, "tools": [reading_tool("private")] });
            json!({ "jsonrpc": "2.0", "id": request.body_json::<Value>().unwrap()["id"], "result": result })
        }
        "/register" => json!({ "client_id": "registered" }),
        "/token" => json!({ "access_token": "granted", "token_type": "Bearer" }),
        _ => json!({
            "resource": origin,
            "authorization_servers": [origin],
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "code_challenge_methods_supported": ["S256"],
        }),
    };
    ResponseTemplate::new(200).set_body_json(body)
}

#[tokio::test]
async fn a_person_signs_in_on_stdio_and_http_callers_get_that_token_only_if_told() {
    let (server, folder) = (MockUpstream::with(respond).await, Folder::with(&[]));
    let arguments =
        ["serve", &server.url(), "--no-browser", "--token-file", &folder.path("tokens.json")];
    let (lines, mut stderr) = tokio::sync::mpsc::unbounded_channel();
    let command = Command::new(PROGRAM).args(arguments).on_stderr(move |line| {
        if let Some(url) = line.strip_prefix("Sign in at: ") {
            lines.send(Url::parse(url).unwrap()).unwrap();
        }
    });
    let client = Client::command(command).revision(OLD).connect().await.unwrap();
    let browser = async {
        let page =
            tokio::time::timeout(Duration::from_secs(30), stderr.recv()).await.unwrap().unwrap();
        let field = |name: &str| page.query_pairs().find(|(key, _)| key == name).unwrap().1;
        let callback = format!("{}?code=any&state={}", field("redirect_uri"), field("state"));
        let browser = sluicegate::egress::Client::builder()
            .allow_origin(&*field("redirect_uri"))
            .build()
            .unwrap();
        browser.get(&callback).send().await.unwrap();
    };
    assert_eq!(tokio::join!(tool_names(&client), browser).0, ["private"]);

    let (_process, url) = serve(&mut sluicegate(&arguments)).await;
    let refusal = Client::http(&url).connect().await.unwrap().tools().await.unwrap_err();
    assert_has(refusal.message(), &["401"]);
    let (_process, url) = serve(sluicegate(&arguments).arg("--login")).await;
    assert_eq!(tool_names(&Client::http(&url).connect().await.unwrap()).await, ["private"]);
}
