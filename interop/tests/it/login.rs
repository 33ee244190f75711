//! `sluicegate login` and `logout`, against a real oidc-provider.

use crate::support::*;
use futures_util::future::join_all;
use std::path::Path;

fn sluicegate(tokens: &Path, line: &str) -> Command {
    let mut command = command(built("sluicegate"), &Vec::from_iter(line.split(' ')));
    command.env("SLUICEGATE_TOKEN_FILE", tokens);
    command
}

#[tokio::test]
async fn a_login_serves_later_commands_until_the_logout() {
    let issuer = Process::spawn(&mut script("node", &["issuer.ts"])).unwrap();
    let announced = issuer.stderr_line("issuer is at").await.unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut server =
        command(built("sluicegate"), &["docs", "--root", ROOT, "--require-scope", "read"]);
    server.args(["--issuer", announced.rsplit(' ').next().unwrap()]);
    let (_server, url) =
        serve(server.args(["--public-url", &format!("http://{address}/mcp")]), &address).await;

    let folder = tempfile::tempdir().unwrap();
    let [tokens, copy, secret] =
        ["tokens.json", "copy.json", "secret"].map(|name| folder.path().join(name));
    let exit_code =
        |tokens: &Path| sluicegate(tokens, &format!("list {url}")).output().unwrap().status.code();
    assert_eq!(exit_code(&tokens), Some(4));

    let login = Process::spawn(&mut sluicegate(
        &tokens,
        &format!("login {url} --no-browser --scope brief"),
    ))
    .unwrap();
    let invitation = login.stderr_line("Sign in at").await.unwrap();
    output(script("node", &["browser.ts", invitation.rsplit(' ').next().unwrap()])).await;
    assert!(login.exit().await.unwrap().success(), "{}", login.stderr());

    // The token lives for a second. This issuer ends a grant whose refresh token is used twice.
    for _ in 0..2 {
        sleep(Duration::from_millis(1_500)).await;
        let lists = (0..4).map(|_| output(sluicegate(&tokens, &format!("list {url}"))));
        for listed in join_all(lists).await {
            assert_has(listed, "extract");
        }
    }

    std::fs::copy(&tokens, &copy).unwrap();
    output(sluicegate(&tokens, &format!("logout {url}"))).await;
    assert_eq!(exit_code(&tokens), Some(4));
    sleep(Duration::from_millis(1_500)).await;
    let stale = std::fs::read_to_string(&copy).unwrap();
    sluicegate(&copy, &format!("list {url}")).output().unwrap();
    let has_refresh_token = |text: &str| !text.contains(r#"\"refresh_token\":null"#);
    assert!(has_refresh_token(&stale));
    assert!(!has_refresh_token(&std::fs::read_to_string(&copy).unwrap()), "it was not revoked");

    std::fs::write(&secret, "agent-secret\n").unwrap();
    let mut login = sluicegate(
        &tokens,
        &format!("login {url} --client-credentials --client-id agent --client-secret-file"),
    );
    login.arg(&secret);
    output(login).await;
    let call = format!("call extract path=samples/sluice.pdf {url}");
    assert_has(output(sluicegate(&tokens, &call)).await, "Raise the gate");
    assert_has(output(sluicegate(&tokens, &format!("check {url}"))).await, "faults: 0");
}
