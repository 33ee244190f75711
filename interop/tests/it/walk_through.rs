//! Runs the commands and the file of docs/walk-through.md, as they stand there.

use crate::people::{Browser, Provider};
use crate::sign_in::Git;
use crate::support::*;
use std::path::Path;

/// The contents of each fenced block in one language.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn shell(folder: &Path, line: &str) -> Command {
    let path = format!("{}:{}", built("").display(), std::env::var("PATH").unwrap());
    let mut command = command("sh", &["-c", &format!("exec {line}")]);
    command.current_dir(folder).env("HOME", folder).env("PATH", path);
    command
}

/// What a command prints, which must fail.
async fn failure(command: Command) -> String {
    let output = tokio::process::Command::from(command).output().await.unwrap();
    assert!(!output.status.success(), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[tokio::test]
async fn the_walk_through_ends_with_a_team_that_signs_in() {
    let (folder, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", free_port()));
    let (folder, origin, browser) = (folder.path(), format!("http://{address}"), Browser::start());
    let (provider, git) = tokio::join!(Provider::start(&origin), Git::start());
    let [id, secret] = git.application(format!("{origin}/oauth/link/gitea")).await;
    let page = std::fs::read_to_string(format!("{ROOT}/docs/walk-through.md"))
        .unwrap()
        .replace("https://mcp.example.com", &origin)
        .replace("https://id.example.com", &provider.url)
        .replace("https://git.example.com", &git.site)
        .replace("127.0.0.1:8017", &address)
        .replace("GITEA_CLIENT_ID", &id)
        .replace("ada@example.com", "one@example.test");
    let mut lines = blocks(&page, "sh").flat_map(str::lines);
    let mut next = || lines.next().unwrap();
    let run = async |line: &str| output(shell(folder, line)).await;

    std::fs::create_dir(folder.join("handbook")).unwrap();
    std::fs::copy(format!("{ROOT}/samples/sluice.pdf"), folder.join("handbook/sluice.pdf"))
        .unwrap();
    run(next()).await;
    assert_has(run(next()).await, "ok   source gitea");
    assert_has(run(next()).await, "--- page 2");
    assert_has(run(next()).await, "sluicegate.toml");

    std::fs::write(folder.join("oidc.secret"), Provider::SECRET).unwrap();
    std::fs::write(folder.join("gitea.secret"), secret).unwrap();
    std::fs::write(folder.join("sluicegate.toml"), blocks(&page, "toml").next().unwrap()).unwrap();
    assert_has(run(next()).await, "ok   source gitea");
    let gateway =
        Process::spawn(&mut shell(folder, next())).unwrap().timeout(Duration::from_mins(1));
    gateway.url().await.unwrap();
    gateway.stderr_line("operations served").await.unwrap();

    assert_has(run(next()).await, &format!(r#""url": "{origin}/mcp""#));
    let login = Process::spawn(&mut shell(folder, &format!("{} --no-browser", next()))).unwrap();
    let login = login.timeout(Duration::from_mins(1));
    let line = login.stderr_line("Sign in at: ").await.unwrap();
    browser.visit("one", line.rsplit(' ').next().unwrap()).await;
    login.stderr_line("Signed in").await.unwrap();

    let call = next();
    let refusal = failure(shell(folder, call)).await;
    let link = refusal.split_whitespace().find(|word| word.contains("/account/link/gitea"));
    browser.visit("one", link.expect(&refusal).trim_end_matches(['.', ','])).await;
    assert_has(run(call).await, r#""login":"one""#);

    assert_has(run(next()).await, "handbook  ready");
    assert_has(run(next()).await, "one@example.test");
    run(next()).await;
    assert_eq!(lines.next(), None, "the page has a command that this test does not run");
    // Every replica notices within two seconds.
    sleep(Duration::from_secs(3)).await;
    assert!(!failure(shell(folder, call)).await.contains(r#""login""#));
}
