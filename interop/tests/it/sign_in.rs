//! Sign-in and linked accounts, in Chromium, with a real provider and a real Gitea.

use crate::gitea::Gitea;
use crate::people::{Browser, Person, Provider};
use crate::support::*;
use futures_util::future::join_all;

const TOKEN_SECONDS: u64 = 8;
const KEYS: &str = "a-key-that-the-replicas-of-this-test-share";
const WIKI_KEY: &str = "a-personal-key-for-the-wiki";
const REPOSITORIES: &str = "git_userCurrentListRepos";
const NONE: [&str; 0] = [];

/// A running Gitea, in which each user has one private repository.
pub(crate) struct Git {
    pub(crate) site: String,
    token: String,
    _daemon: Daemon,
    _files: Gitea,
}

impl Git {
    pub(crate) async fn start() -> Self {
        let (files, port, site) = Gitea::with_users().await;
        let tokens = [files.token("one", "setup").await, files.token("two", "setup").await];
        let daemon = Daemon::start(&mut files.command("web"), port).await;
        let mut git = Self { site, token: String::new(), _daemon: daemon, _files: files };
        for (token, name) in tokens.into_iter().zip(["plans-of-one", "plans-of-two"]) {
            git.token = token;
            git.post("user/repos", json!({ "name": name, "private": true })).await;
        }
        git
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Value {
        let endpoint = Endpoint::new(&format!("{}/api/v1/{path}", self.site)).unwrap();
        let endpoint = endpoint.header("authorization", &format!("token {}", self.token));
        let mut reply = endpoint.post(body).await.unwrap();
        assert_eq!(reply.status, 201);
        reply.text().await.unwrap().parse().unwrap()
    }

    /// Registers an OAuth client, and returns its id and secret.
    pub(crate) async fn application(&self, redirect_uri: String) -> [String; 2] {
        let body = json!({ "name": "Sluicegate", "redirect_uris": [redirect_uri], "confidential_client": true });
        let made = self.post("user/applications/oauth2", body).await;
        ["client_id", "client_secret"].map(|name| made[name].as_str().unwrap().to_owned())
    }
}

/// A gateway's folder, and all that it talks to.
pub(crate) struct Company {
    folder: tempfile::TempDir,
    origin: String,
    pub(crate) url: String,
    provider: Provider,
    pub(crate) git: Git,
    pub(crate) browser: Browser,
}

impl Company {
    /// `source` is the start of the source `git`, given Gitea's URL.
    pub(crate) async fn start(
        port: u16,
        settings: &str,
        source: impl AsyncFnOnce(&str) -> String,
    ) -> Self {
        let (folder, origin) = (tempfile::tempdir().unwrap(), format!("http://127.0.0.1:{port}"));
        let (browser, url) = (Browser::start(), format!("{origin}/mcp"));
        let (provider, git) = tokio::join!(Provider::start(&origin), Git::start());
        let [id, secret] = git.application(format!("{origin}/oauth/link/git")).await;
        std::fs::write(folder.path().join("git.secret"), secret).unwrap();
        let file = format!(
            r#"public_url = "{url}"
sign_in = "{}"
client_id = "sluicegate"
client_secret = {{ env = "OIDC_SECRET" }}
token_lifetime = {TOKEN_SECONDS}
{settings}

[sources.git]
link = {{ issuer = "{}", client_id = "{id}", client_secret = {{ file = "git.secret" }} }}
{}"#,
            provider.url,
            git.site,
            source(&git.site).await
        );
        std::fs::write(folder.path().join("sluicegate.toml"), file).unwrap();
        Self { folder, origin, url, provider, git, browser }
    }

    /// Its home is the folder, so the default storage is there too.
    pub(crate) fn sluicegate(&self, arguments: &[&str]) -> Command {
        let mut command = command(built("sluicegate"), arguments);
        command.current_dir(&self.folder).env("HOME", self.folder.path());
        command.env("OIDC_SECRET", Provider::SECRET).env("KEYS", KEYS);
        command
    }

    async fn serve(&self, port: u16) -> Process {
        let mut command = self.sluicegate(&["serve", "sluicegate.toml", "--log", "json"]);
        serve(&mut command, &format!("127.0.0.1:{port}")).await.0
    }

    /// An API has no tools until its description has loaded.
    pub(crate) async fn serve_api(&self, port: u16) -> Process {
        let server = self.serve(port).await;
        server.stderr_line("operations served").await.unwrap();
        server
    }

    /// Lists the person's repositories, and returns the pages that they had to open.
    async fn expect_own_repository(&self, person: &Person) -> Vec<String> {
        let call = json!({ "name": REPOSITORIES, "arguments": { "_fields": ["name"] } });
        let ended = person.call(&self.browser, &call).await;
        assert_has(&ended.text, &format!("plans-of-{}", person.name));
        assert_eq!(ended.text.matches("plans-of-").count(), 1, "{}", ended.text);
        ended.opened
    }

    async fn expect_revoked_link_is_asked_for_again(&self, person: &Person) {
        self.browser.step(person.name, json!({ "revokeAt": self.git.site })).await;
        assert_eq!(self.expect_own_repository(person).await, ["/account/link/git"]);
    }

    /// The two users, each signed in and linked by their first call.
    async fn people(&self, eras: [&str; 2]) -> [Person; 2] {
        let people = [
            Person::new("one", "typescript", eras[0], &self.url),
            Person::new("two", "python", eras[1], &self.url),
        ];
        for person in &people {
            assert_eq!(self.expect_own_repository(person).await[1..], ["/account/link/git"]);
        }
        people
    }
}

async fn as_api(site: &str) -> String {
    format!("openapi = \"{site}/swagger.v1.json\"\npath = [\"/user/repos\"]\nconfirm_writes = true")
}

/// Gitea's tokens are JWTs, and the provider's would be quoted by these names.
fn assert_holds_no_token(text: &str) {
    for part in ["eyJhbGci", "sga1_", "sgr1_", "access_token", WIKI_KEY] {
        assert!(!text.contains(part), "{part} is in {text}");
    }
}

#[tokio::test]
async fn two_users_keep_their_own_accounts_through_a_restart_and_a_crash() {
    let port = free_port();
    let company = Company::start(port, "writable = true", as_api).await;
    let (browser, first) = (&company.browser, company.serve_api(port).await);
    let people = company.people(["modern", "legacy"]).await;
    let [one, two] = &people;

    // Neither client can show a form, so a write is approved on a page.
    let create = json!({ "name": "git_createCurrentUserRepo", "arguments": { "name": "notes" } });
    let created = one.call(browser, &create).await;
    assert_has(&created.opened[0], "/account/approve/");
    assert_has(created.text, "one/notes");

    first.terminate();
    first.exit().await.unwrap();
    let second = company.serve_api(port).await;
    for person in &people {
        assert_eq!(company.expect_own_repository(person).await, NONE);
    }

    // The server dies while it holds the lease on a refresh.
    sleep(Duration::from_secs(TOKEN_SECONDS)).await;
    company.provider.script.ask(json!({ "hang": true })).await;
    two.client.send(json!({ "name": REPOSITORIES })).await;
    assert_eq!(company.provider.script.receive().await["hanging"], true);
    second.kill();
    second.exit().await.unwrap();
    assert!(two.client.receive().await["error"].is_object());
    let third = company.serve_api(port).await;
    // The Python client waits this long after a refresh has failed.
    sleep(Duration::from_secs(5)).await;
    for person in &people {
        assert_eq!(company.expect_own_repository(person).await, NONE);
    }

    company.expect_revoked_link_is_asked_for_again(one).await;
    let account = format!("{}/account", company.origin);
    assert_has(&browser.visit("one", &account).await["text"], "TypeScript client");
    assert_has(&browser.step("one", json!({ "click": "Unlink" })).await["text"], "Not linked");
    assert_has(&browser.step("one", json!({ "click": "Remove" })).await["text"], "None.");
    assert_eq!(company.expect_own_repository(one).await, ["/oauth/authorize", "/account/link/git"]);

    assert_has(
        output(company.sluicegate(&["users", "cut-off", "one@example.test"])).await,
        "cut off",
    );
    sleep(Duration::from_secs(2)).await;
    one.client.send(json!({ "name": REPOSITORIES })).await;
    let sign_in = one.client.receive().await;
    let end = browser.visit("one", sign_in["open"].as_str().unwrap()).await;
    assert_has(&end["text"], "You do not have access");

    company.provider.script.ask(json!({ "remove": "two" })).await;
    sleep(Duration::from_secs(TOKEN_SECONDS)).await;
    two.client.send(json!({ "name": REPOSITORIES })).await;
    assert!(two.client.receive().await["open"].is_string());
    assert_holds_no_token(&[first, second, third].map(|server| server.stderr()).concat());
}

#[tokio::test]
async fn three_replicas_link_accounts_at_mcp_servers() {
    let [front, store, wiki_port, ports @ ..] = [(); 6].map(|()| free_port());
    let mut docs = command(built("sluicegate"), &["docs", "--root", ROOT]);
    let _wiki =
        serve(docs.env("SLUICEGATE_BEARER_TOKEN", WIKI_KEY), &format!("127.0.0.1:{wiki_port}"))
            .await;
    let everything = built("../programs/scripts/node_modules/.bin/mcp-server-everything");
    let scratch = tempfile::tempdir().unwrap();
    let process_file = scratch.path().join("process");
    let settings = format!(
        r#"store = "redis://127.0.0.1:{store}"
sealing_keys = {{ env = "KEYS" }}

[sources.wiki]
url = "http://127.0.0.1:{wiki_port}/mcp"
link = {{ key = true, help = "Make one in the wiki, under Settings." }}

[sources.local]
command = ["sh", "-c", 'echo $$ > "$0"; exec node "$1"', {process_file:?}, {everything:?}]
link = {{ key = true, place = "env:OWN_KEY" }}"#
    );
    let mut behind = None;
    let company = Company::start(front, &settings, async |site: &str| {
        let description = format!("{site}/swagger.v1.json");
        let api = ["api", &description, "--path", "/user", "--forward-header", "authorization"];
        let (server, url) = serve(&mut command(built("sluicegate"), &api), ANY_PORT).await;
        behind = Some(server);
        format!("url = \"{url}\"")
    })
    .await;
    let (folder, browser) = (&company.folder, &company.browser);

    let evicting = Daemon::valkey(folder, store, "--maxmemory-policy allkeys-lru").await;
    let refused = company.sluicegate(&["serve", "sluicegate.toml", "--http", ANY_PORT]).output();
    assert_has(String::from_utf8_lossy(&refused.unwrap().stderr), "maxmemory-policy to noeviction");
    drop(evicting);
    let valkey = Daemon::valkey(folder, store, "").await;
    let _nginx = Daemon::nginx(folder, front, ports).await;
    let replicas = join_all(ports.map(|port| company.serve(port))).await;

    let mut people = [
        Person::new("one", "typescript", "legacy", &company.url),
        Person::new("two", "python", "modern", &company.url),
    ];
    for person in &people {
        let ended = person.call(browser, &json!({ "name": "git_link_account" })).await;
        assert_has(ended.text, "The account is linked");
        assert_eq!(company.expect_own_repository(person).await, NONE);
    }
    // Both kinds of token are then refreshed, and Gitea takes each refresh token once.
    sleep(Duration::from_secs(TOKEN_SECONDS)).await;
    for person in people.iter().cycle().take(6) {
        assert_eq!(company.expect_own_repository(person).await, NONE);
    }
    company.expect_revoked_link_is_asked_for_again(&people[0]).await;

    let extract = json!({ "name": "wiki_extract", "arguments": { "path": "samples/sluice.pdf" } });
    assert_has(people[1].call(browser, &extract).await.text, "/account/link/wiki");
    for key in ["a-key-that-is-wrong", WIKI_KEY] {
        people[1].key = key;
        let ended = people[1].call(browser, &json!({ "name": "wiki_link_account" })).await;
        assert_eq!(ended.opened, ["/account/link/wiki"], "{}", ended.text);
    }
    assert_has(people[1].call(browser, &extract).await.text, "Raise the gate");
    assert_has(people[0].call(browser, &extract).await.text, "is not linked");

    people[1].call(browser, &json!({ "name": "local_link_account" })).await;
    let environment = people[1].call(browser, &json!({ "name": "local_get-env" })).await.text;
    assert_has(&environment, r#"OWN_KEY\": \"[credential]"#);

    let users = company.sluicegate(&["users", "re-encrypt", "--file", "sluicegate.toml"]);
    assert_has(output(users).await, "re-encrypted: 2;");

    let process = std::fs::read_to_string(&process_file).unwrap();
    let is_running = || std::fs::exists(format!("/proc/{}", process.trim())).unwrap();
    assert!(is_running());
    output(company.sluicegate(&["users", "cut-off", "two", "--file", "sluicegate.toml"])).await;
    let ended = async {
        while is_running() {
            sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), ended).await.expect("it holds the user's key");
    assert_holds_no_token(&String::from_iter(replicas.iter().map(Process::stderr)));
    drop(valkey);
    let dump = std::fs::read(folder.path().join("dump.rdb")).unwrap();
    assert_has(String::from_utf8_lossy(&dump), "sluicegate:1:user:");
    assert_holds_no_token(&String::from_utf8_lossy(&dump));
}

#[tokio::test]
async fn gitea_is_a_provider_and_the_official_suite_passes() {
    let (browser, git, folder) =
        (Browser::start(), Git::start().await, tempfile::tempdir().unwrap());
    let [port, callback_port] = [(); 2].map(|()| free_port());
    let (address, site) = (format!("127.0.0.1:{port}"), &git.site);
    let origin = format!("http://{address}");
    let [id, secret] = git.application(format!("{origin}/oauth/callback")).await;
    git.post("orgs", json!({ "username": "acme" })).await;
    let start = async |more: &str| {
        let line = format!(
            "docs --root {ROOT} --sign-in {site} --client-id {id} --admit group:acme --state-dir . \
             --token-lifetime {TOKEN_SECONDS} --allow-client suite=http://127.0.0.1/callback {more}"
        );
        let mut command = command(built("sluicegate"), &Vec::from_iter(line.split_whitespace()));
        serve(command.env("SLUICEGATE_CLIENT_SECRET", &secret).current_dir(&folder), &address).await
    };
    let (server, url) = start("").await;
    assert_has(
        &browser.visit("one", &format!("{origin}/account")).await["text"],
        "do not have access",
    );
    let two = Person::new("two", "typescript", "modern", &url);
    let extract = json!({ "name": "extract", "arguments": { "path": "samples/sluice.pdf" } });
    assert_has(two.call(&browser, &extract).await.text, "Raise the gate");

    let suite = format!(
        "node node_modules/.bin/conformance authorization --url {origin} --client-id suite \
         --resource {url} -p {callback_port} -o {}/results >&2",
        folder.path().display()
    );
    let suite =
        Process::spawn(&mut script("sh", &["-c", &suite])).unwrap().timeout(Duration::from_mins(1));
    browser.visit("two", suite.stderr_line("/oauth/authorize?").await.unwrap().trim()).await;
    assert!(suite.exit().await.unwrap().success(), "{}", suite.stderr());
    let mut scenarios = 0;
    for scenario in std::fs::read_dir(folder.path().join("results")).unwrap() {
        let checks = std::fs::read(scenario.unwrap().path().join("checks.json")).unwrap();
        let checks: Vec<Value> = serde_json::from_slice(&checks).unwrap();
        assert!(
            !checks.is_empty() && checks.iter().all(|it| it["status"] == "SUCCESS"),
            "{checks:#?}"
        );
        println!("authorization: {} checks passed", checks.len());
        scenarios += 1;
    }
    assert_eq!(scenarios, 2);
    server.stop();

    // The same Gitea, as a provider that has only plain OAuth.
    let (_server, url) = start(&format!(
        "--authorization-endpoint {site}/login/oauth/authorize --token-endpoint {site}/login/oauth/access_token \
         --user-endpoint {site}/api/v1/user --groups-endpoint {site}/api/v1/user/orgs \
         --provider-scope openid,profile,email,groups"
    ))
    .await;
    let two = Person::new("two", "python", "modern", &url);
    assert_has(two.call(&browser, &extract).await.text, "Raise the gate");
    sleep(Duration::from_secs(TOKEN_SECONDS)).await;
    let ended = two.call(&browser, &extract).await;
    assert_has(ended.text, "Raise the gate");
    assert_eq!(ended.opened, NONE);
}

#[tokio::test]
async fn each_page_that_refuses_says_what_to_do() {
    let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
    let (browser, origin) = (Browser::start(), format!("http://127.0.0.1:{port}"));
    let provider = Provider::start(&origin).await;
    let line = format!(
        "serve {origin}/unused --link-key --state-dir . --sign-in {} --client-id sluicegate",
        provider.url
    );
    let mut command = command(built("sluicegate"), &Vec::from_iter(line.split(' ')));
    command.env("SLUICEGATE_CLIENT_SECRET", Provider::SECRET).current_dir(&folder);
    let _server = serve(&mut command, &format!("127.0.0.1:{port}")).await;
    let expect =
        async |step: Value, text: &str| assert_has(&browser.step("one", step).await["text"], text);
    let open = |path: &str| json!({ "open": format!("{origin}{path}"), "stop": true });

    let metadata =
        json!({ "client_name": "Team chat", "redirect_uris": ["https://chat.example.test/back"] });
    let mut reply =
        Endpoint::new(&format!("{origin}/oauth/register")).unwrap().post(metadata).await.unwrap();
    let client: Value = reply.text().await.unwrap().parse().unwrap();
    let authorize = format!(
        "/oauth/authorize?response_type=code&code_challenge_method=S256&code_challenge={}&client_id={}",
        "A".repeat(43),
        client["client_id"].as_str().unwrap()
    );
    expect(open(&authorize), "If someone sent you this page").await;
    expect(json!({ "click": "Deny" }), "Tell the client, at chat.example.test").await;
    expect(open("/oauth/authorize?client_id=nobody"), "add it again").await;
    expect(open("/oauth/callback?state=old&code=old"), "start again").await;
    expect(open("/account/nothing"), "Check the address").await;
    let theirs = format!("{origin}/account/link/127.0.0.1?for=another");
    assert_has(&browser.visit("one", &theirs).await["text"], "This page is for another user");
    expect(json!({ "click": "Sign in as someone else", "stop": true }), "Name").await;
    expect(
        json!({ "open": format!("{origin}/account/link/127.0.0.1"), "key": "é" }),
        "Copy it again",
    )
    .await;
    browser.visit("one", &format!("{origin}/account")).await;
    expect(json!({ "click": "Sign out" }), "go on working").await;
}
