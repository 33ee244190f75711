//! OAuth, against a scripted server that is also its own issuer.

use crate::support::*;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use sluicegate_client::auth::{FileStore, MemoryStore, OAuth, TokenStore};
use sluicegate_client::egress::{self, Url};
use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

type Fields = HashMap<String, String>;

/// Tokens are numbered, and only the newest pair is good.
#[derive(Default)]
struct State {
    origin: String,
    generation: u32,
    is_access_revoked: bool,
    lifetime: Option<u64>,
    /// Replaces members of the resource's and the issuer's metadata.
    overrides: Value,
    grants: Vec<Fields>,
    revoked: Vec<String>,
}

struct Issuer {
    server: MockServer,
    state: Arc<Mutex<State>>,
}

impl Issuer {
    async fn start() -> Self {
        let server = MockServer::builder().start().await;
        let state = Arc::new(Mutex::new(State { origin: server.uri(), ..State::default() }));
        let shared = state.clone();
        let respond = move |request: &wiremock::Request| shared.lock().respond(request);
        Mock::given(matchers::any()).respond_with(respond).mount(&server).await;
        Self { server, state }
    }

    fn client(&self, oauth: OAuth) -> ClientBuilder {
        Client::http(&self.server.uri()).oauth(oauth)
    }

    fn grants(&self, kind: &str) -> Vec<Fields> {
        self.state
            .lock()
            .grants
            .iter()
            .filter(|grant| grant["grant_type"] == kind)
            .cloned()
            .collect()
    }
}

impl State {
    fn respond(&mut self, request: &wiremock::Request) -> ResponseTemplate {
        let origin = self.origin.clone();
        let form: Fields = url::form_urlencoded::parse(&request.body).into_owned().collect();
        let body = match request.url.path() {
            "/" => return self.serve(request),
            "/token" => return self.grant(form),
            "/register" => json!({ "client_id": "registered" }),
            "/revoke" => {
                self.revoked.push(form["token"].clone());
                Value::Null
            }
            _ => {
                let mut metadata = json!({
                    "resource": origin,
                    "authorization_servers": [origin],
                    "issuer": origin,
                    "authorization_endpoint": format!("{origin}/authorize"),
                    "token_endpoint": format!("{origin}/token"),
                    "registration_endpoint": format!("{origin}/register"),
                    "revocation_endpoint": format!("{origin}/revoke"),
                    "code_challenge_methods_supported": ["S256"],
                });
                metadata
                    .as_object_mut()
                    .unwrap()
                    .extend(self.overrides.as_object().cloned().unwrap_or_default());
                metadata
            }
        };
        ResponseTemplate::new(200).set_body_json(body)
    }

    fn serve(&self, request: &wiremock::Request) -> ResponseTemplate {
        let expected = format!("Bearer access-{}", self.generation);
        if self.is_access_revoked
            || request.headers.get("authorization").is_none_or(|given| *given != *expected)
        {
            return ResponseTemplate::new(401)
                .insert_header("www-authenticate", r#"Bearer scope="read""#);
        }
        let body: Value = request.body_json().unwrap();
        let is_allowed =
            self.grants.last().unwrap().get("code").is_some_and(|code| code.contains("write"));
        if body["params"]["name"] == "write" && !is_allowed {
            let challenge = r#"Bearer error="insufficient_scope", scope="write""#;
            return ResponseTemplate::new(403).insert_header("www-authenticate", challenge);
        }
        ResponseTemplate::new(200).set_body_json(result(&body, greeting()))
    }

    fn grant(&mut self, form: Fields) -> ResponseTemplate {
        let is_good = match &*form["grant_type"] {
            "refresh_token" => form["refresh_token"] == format!("refresh-{}", self.generation),
            _ => form["code"].starts_with(
                &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"])),
            ),
        };
        self.grants.push(form);
        if !is_good {
            return ResponseTemplate::new(400).set_body_json(json!({ "error": "invalid_grant" }));
        }
        (self.generation, self.is_access_revoked) = (self.generation + 1, false);
        let tokens = json!({
            "access_token": format!("access-{}", self.generation),
            "refresh_token": format!("refresh-{}", self.generation),
            "expires_in": self.lifetime.take(),
        });
        ResponseTemplate::new(200).set_body_json(tokens).set_delay(Duration::from_millis(100))
    }
}

/// Approves at once. The code is the PKCE challenge, followed by the scopes.
fn callback(url: &Url) -> Url {
    let query: Fields = url.query_pairs().into_owned().collect();
    let code = format!("{} {}", query["code_challenge"], query["scope"]);
    Url::parse_with_params(&query["redirect_uri"], [("code", &code), ("state", &query["state"])])
        .unwrap()
}

fn approving(visits: &Log<Url>) -> OAuth {
    let visits = visits.clone();
    OAuth::redirect("https://app.test/callback", move |url| {
        visits.push(url.clone());
        std::future::ready(Ok(callback(&url)))
    })
}

#[tokio::test]
async fn a_resource_and_an_issuer_stay_the_strings_that_were_received() {
    let (issuer, visits) = (Issuer::start().await, Log::new());
    issuer.state.lock().lifetime = Some(0);
    issuer.client(approving(&visits)).connect().await.unwrap();
    let origin = issuer.server.uri();
    assert!(
        visits.all()[0].query_pairs().any(|(name, value)| name == "resource" && value == origin)
    );
    for kind in ["authorization_code", "refresh_token"] {
        assert_eq!(issuer.grants(kind)[0]["resource"], origin);
    }
}

#[tokio::test]
async fn a_step_up_keeps_the_earlier_scopes_and_calls_share_one_sign_in() {
    let (issuer, visits) = (Issuer::start().await, Log::new());
    let client = issuer.client(approving(&visits)).connect().await.unwrap();
    let calls = (0..5).map(|_| client.call("write", json!({})).into_future());
    futures_util::future::try_join_all(calls).await.unwrap();
    assert_eq!(visits.all().len(), 2);
    assert!(issuer.grants("authorization_code")[1]["code"].ends_with(" read write"));
}

#[tokio::test]
async fn only_https_or_loopback_reaches_the_browser() {
    for endpoint in
        ["file:///etc/passwd", "javascript:alert(1)", "http://id.test/", "calc.exe", "ms-msdt:x"]
    {
        let (issuer, visits) = (Issuer::start().await, Log::new());
        issuer.state.lock().overrides = json!({ "authorization_endpoint": endpoint });
        let error = issuer.client(approving(&visits)).connect().await.unwrap_err();
        assert_has(error, "neither an https URL");
        assert_eq!(visits.all(), []);
    }
}

/// Records where a client tried to connect, and cannot open a socket.
struct NoNetwork(Log<SocketAddr>);

#[async_trait::async_trait]
impl egress::Network for NoNetwork {
    async fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        Ok(vec![[10, 0, 0, 7].into()])
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<tokio::net::TcpStream> {
        self.0.push(address);
        Err(io::ErrorKind::ConnectionRefused.into())
    }
}

#[tokio::test]
async fn discovery_cannot_be_led_into_a_private_network() {
    for place in [
        "https://intranet.test/m",
        "https://10.0.0.7/m",
        "https://169.254.169.254/m",
        "http://127.0.0.1:9/m",
    ] {
        let builder = Client::http_with("https://mcp.test/mcp", move |_| async move {
            let mut refusal = respond(401, "");
            let challenge = format!("Bearer resource_metadata=\"{place}\"");
            refusal.headers_mut().insert("www-authenticate", challenge.parse().unwrap());
            io::Result::Ok(refusal)
        });
        let attempts = Log::new();
        let builder =
            builder.egress(egress::Client::builder().network(NoNetwork(attempts.clone())));
        let error = builder.oauth(approving(&Log::new())).connect().await.unwrap_err();
        assert_has(error, "cannot sign in: refused");
        assert_eq!(attempts.all(), []);
    }
}

#[tokio::test]
async fn no_token_is_sent_over_plain_http_beyond_this_machine() {
    let builder =
        Client::http_with("http://mcp.test/mcp", async |_| io::Result::Ok(respond(200, "")));
    assert_has(
        builder.oauth(approving(&Log::new())).connect().await.unwrap_err(),
        "only over https",
    );
}

#[tokio::test]
async fn two_sign_ins_at_once_each_keep_their_own_verifier_and_port() {
    let (issuer, folder) = (Issuer::start().await, tempfile::tempdir().unwrap());
    let both_open = Arc::new(tokio::sync::Barrier::new(2));
    let log_in = || {
        let both_open = both_open.clone();
        let browser = OAuth::loopback(move |url| {
            let both_open = both_open.clone();
            async move {
                both_open.wait().await;
                let back = callback(&url);
                let browser =
                    egress::Client::builder().allow_origin(back.as_str()).build().unwrap();
                let forged = back.join("/callback?code=x&state=guessed").unwrap();
                assert_eq!(browser.get(forged.as_str()).send().await.unwrap().status(), 404);
                assert_eq!(browser.get(back.as_str()).send().await.unwrap().status(), 200);
                Ok(())
            }
        });
        issuer.client(browser.store(FileStore::new(folder.path().join("tokens.json")))).log_in()
    };
    tokio::try_join!(log_in(), log_in()).unwrap();
    assert_eq!(issuer.state.lock().generation, 2);
}

#[tokio::test]
async fn clients_that_share_a_file_spend_a_refresh_token_once() {
    for expires in [true, false] {
        let (issuer, folder) = (Issuer::start().await, tempfile::tempdir().unwrap());
        let path = folder.path().join("private").join("tokens.json");
        issuer.state.lock().lifetime = expires.then_some(0);
        issuer.client(approving(&Log::new()).store(FileStore::new(&path))).log_in().await.unwrap();
        issuer.state.lock().is_access_revoked = true;
        let connect = || issuer.client(OAuth::stored(FileStore::new(&path))).connect();
        futures_util::future::try_join_all((0..8).map(|_| connect())).await.unwrap();
        assert_eq!(issuer.grants("refresh_token").len(), 1);
        assert_has(std::fs::read_to_string(&path).unwrap(), "refresh-2");
        #[cfg(unix)]
        for (path, mode) in [(&*path, 0o600), (path.parent().unwrap(), 0o700)] {
            use std::os::unix::fs::PermissionsExt;
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
        }
    }
}

#[tokio::test]
async fn a_dropped_call_does_not_lose_the_token_that_it_was_refreshing() {
    let (issuer, store) = (Issuer::start().await, MemoryStore::default());
    issuer.state.lock().lifetime = Some(0);
    issuer.client(approving(&Log::new()).store(store.clone())).log_in().await.unwrap();
    let connect = || issuer.client(OAuth::stored(store.clone())).connect();
    tokio::select! {
        _ = connect() => panic!("the token endpoint answers slowly"),
        () = eventually(|| !issuer.grants("refresh_token").is_empty()) => {}
    }
    connect().await.unwrap();
    assert_eq!(issuer.grants("refresh_token").len(), 1);
}

#[tokio::test]
async fn a_dead_grant_leads_to_a_new_sign_in_or_else_to_the_servers_refusal() {
    let (issuer, store, visits) = (Issuer::start().await, MemoryStore::default(), Log::new());
    issuer.client(approving(&visits).store(store.clone())).log_in().await.unwrap();
    issuer.state.lock().generation += 1;
    let refusal = issuer.client(OAuth::stored(store.clone())).connect().await.unwrap_err();
    assert_eq!(refusal.status(), Some(401));
    issuer.client(approving(&visits).store(store)).connect().await.unwrap();
    assert_eq!((visits.all().len(), issuer.grants("refresh_token").len()), (2, 1));
}

#[tokio::test]
async fn logging_out_forgets_and_revokes() {
    let (issuer, store) = (Issuer::start().await, MemoryStore::default());
    issuer.client(approving(&Log::new()).store(store.clone())).log_in().await.unwrap();
    let stored = || issuer.client(OAuth::stored(store.clone()));
    assert!(stored().log_out().await.unwrap() && !stored().log_out().await.unwrap());
    assert_eq!(issuer.state.lock().revoked, ["refresh-1"]);
    assert_eq!(stored().connect().await.unwrap_err().status(), Some(401));
}

#[tokio::test]
async fn a_file_that_is_not_ours_is_neither_quoted_nor_overwritten() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let contents = r#"{"version":2,"entries":{"a":"secret"}}"#;
    std::fs::write(&file, contents).unwrap();
    let error =
        FileStore::new(file.path()).compare_and_swap("b", None, Some("c")).await.unwrap_err();
    assert!(!error.to_string().contains("secret"));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), contents);
}

#[tokio::test]
async fn a_person_who_refuses_is_asked_once_for_all_the_calls_that_waited() {
    let (issuer, visits) = (Issuer::start().await, Log::new());
    let log = visits.clone();
    let oauth = OAuth::redirect("https://app.test/callback", move |url| {
        let is_first = log.all().is_empty();
        log.push(());
        async move {
            sleep(Duration::from_millis(if is_first { 0 } else { 1_000 })).await;
            if is_first { Ok(callback(&url)) } else { Err(io::Error::other("not now")) }
        }
    });
    let client = issuer.client(oauth).connect().await.unwrap();
    let calls = (0..5).map(|_| client.call("write", json!({})).into_future());
    for outcome in futures_util::future::join_all(calls).await {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::SignIn);
    }
    assert_eq!(visits.all().len(), 2);
}
