//! A sandboxed server reaches what it was given, and nothing else.

use super::rig::*;
use sluicegate::{Server, Tool};
use sluicegate_test::MockUpstream;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::process::Command;

/// Not a test: a server that does what it is told, and says how that went.
#[tokio::test]
#[ignore = "it serves stdio"]
async fn probe() {
    let attempt = |what: String, target: String| match attempt(&what, &target) {
        Ok(text) => format!("done {text}"),
        Err(error) => format!("failed {:?}", error.kind()),
    };
    println!();
    let tool = Tool::new("try", attempt).args(["what", "target"]).read_only();
    Server::new("probe").tool(tool).serve_stdio().await.unwrap();
    std::process::exit(0);
}

fn attempt(what: &str, target: &str) -> io::Result<String> {
    let mut text = String::new();
    match what {
        "read" => text = String::from_utf8_lossy(&std::fs::read(target)?).into(),
        "write" => std::fs::write(target.replace('~', &std::env::var("HOME").unwrap()), "written")?,
        "env" => text = std::env::var(target).map_err(|_| io::ErrorKind::NotFound)?,
        "tcp" => _ = TcpStream::connect(target)?,
        "udp" => _ = UdpSocket::bind("127.0.0.1:0")?.send_to(b"out", target)?,
        "unix" => _ = UnixStream::connect(target)?,
        "pair" => _ = UnixDatagram::pair()?,
        "shell" => {
            text = Command::new("sh").args(["-c", target]).output()?.status.success().to_string()
        }
        _ => {
            let proxy = std::env::var("HTTPS_PROXY").unwrap();
            let mut stream = TcpStream::connect(proxy.trim_start_matches("http://"))?;
            stream.write_all(target.as_bytes())?;
            stream.read_to_string(&mut text)?;
        }
    }
    Ok(text)
}

fn sandboxed(sandbox: &str) -> String {
    let program = std::env::current_exe().unwrap().display().to_string();
    let command = [&program, "--exact", "gateway::sandbox::probe", "--ignored", "--nocapture"];
    format!("[sources.s]\ncommand = {}\nsandbox = {sandbox}\n", json!(command))
}

async fn outcome(client: &Client, what: &str, target: impl ToString) -> String {
    text(client, "s_try", json!({ "what": what, "target": target.to_string() })).await
}

fn has_user_namespaces() -> bool {
    Command::new("unshare").args(["--map-root-user", "--net", "true"]).status().unwrap().success()
}

#[tokio::test]
async fn it_has_its_own_folders_and_neither_sockets_nor_the_gateways_secrets() {
    let toml = sandboxed("{ read = ['shown'], write = ['kept'], memory = 512 }");
    let folder = Folder::with(&[("gateway.toml", toml.as_bytes()), ("git.secret", b"secret")]);
    for name in ["shown", "kept"] {
        std::fs::create_dir(folder.path(name)).unwrap();
    }
    std::fs::write(folder.path("shown/note"), "note").unwrap();
    std::os::unix::fs::symlink("../git.secret", folder.path("shown/link")).unwrap();
    let (tcp, _unix) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        UnixListener::bind(folder.path("kept/socket")).unwrap(),
    );
    let mut command = sluicegate(&["serve", &folder.path("gateway.toml")]);
    let (process, url) = serve(command.env("OIDC_SECRET", "secret")).await;
    let client = Client::http(&url).connect().await.unwrap();

    assert_eq!(outcome(&client, "read", "shown/note").await, "done note");
    for (what, target) in [("write", "kept/new"), ("write", "~/new")] {
        assert_eq!(outcome(&client, what, target).await, "done ", "{what} {target}");
    }
    let (address, gateway) = (tcp.local_addr().unwrap().to_string(), process.id());
    for (what, target) in [
        ("read", "git.secret"),
        ("read", "gateway.toml"),
        ("read", "shown/link"),
        ("read", "shown/../git.secret"),
        ("read", &format!("/proc/{gateway}/environ")),
        ("read", &format!("/proc/{gateway}/cmdline")),
        ("read", &format!("/proc/{gateway}/cwd/git.secret")),
        ("write", "shown/note"),
        ("write", "gateway.toml"),
        ("tcp", &address),
        ("udp", &address),
        ("unix", "kept/socket"),
        ("pair", ""),
    ] {
        assert_eq!(
            outcome(&client, what, target).await,
            "failed PermissionDenied",
            "{what} {target}"
        );
    }
    assert_eq!(outcome(&client, "env", "OIDC_SECRET").await, "failed NotFound");
    for (script, works) in
        [("cat shown/note", true), ("cat git.secret", false), ("ln git.secret kept/hard", false)]
    {
        assert_eq!(outcome(&client, "shell", script).await, format!("done {works}"), "{script}");
    }

    let home = outcome(&client, "env", "HOME").await.replace("done ", "");
    process.terminate();
    process.exit().await.unwrap();
    assert!(!std::path::Path::new(&home).exists());
}

#[tokio::test]
async fn a_link_in_a_folder_that_it_may_write_gives_it_nothing_at_its_next_start() {
    let folder = Folder::with(&[]);
    for name in ["app/bin", "private"] {
        std::fs::create_dir_all(folder.path(name)).unwrap();
    }
    std::fs::write(folder.path("private/secret"), "secret").unwrap();
    let program = std::env::current_exe().unwrap().display().to_string();
    std::os::unix::fs::symlink(&program, folder.path("app/bin/server")).unwrap();
    std::os::unix::fs::symlink("../private", folder.path("app/libexec")).unwrap();
    let settings = |read: &str| {
        let sandbox =
            format!("{{ write = [{:?}], read = ['PROGRAM', {read:?}] }}", folder.path("app"));
        sandboxed(&sandbox)
            .replace(&program, &folder.path("app/bin/server"))
            .replace("PROGRAM", &program)
    };
    let gateway = Gateway::of(&settings(&folder.path("app/bin"))).await;
    let read = outcome(&gateway.client(NEW).await, "read", folder.path("private/secret")).await;
    assert_eq!(read, "failed PermissionDenied");

    gateway.rewrite(&settings(&folder.path("app/libexec")));
    gateway.process.stderr_line("leads out of a folder that it may write").await.unwrap();
}

#[tokio::test]
async fn the_memory_limit_is_on_all_of_its_processes_together() {
    let gateway = Gateway::of(&sandboxed("{ memory = 100 }")).await;
    let hold = "dd if=/dev/zero bs=60M count=1 | sleep 20 >/dev/null";
    let script = format!("({hold}) >/dev/null 2>&1 & ({hold}) >/dev/null 2>&1 &");
    outcome(&gateway.client(NEW).await, "shell", script).await;
    eventually(async || gateway.process.stderr().contains("passed its sandbox's 100 MiB")).await;
}

#[tokio::test]
async fn it_reaches_named_hosts_through_the_guard_alone() {
    let page = || MockUpstream::with(ResponseTemplate::new(200).set_body_string("the page"));
    let (named, other) = (page().await, page().await);
    let [named_at, other_at] = [&named, &other].map(|server| server.url().replace("http://", ""));
    let other_port = other_at.rsplit(':').next().unwrap();
    let gateway =
        Gateway::of(&sandboxed(&format!("{{ network = ['{named_at}', '*:{other_port}'] }}"))).await;
    if !has_user_namespaces() {
        return eventually(async || {
            gateway.process.stderr().contains("allows no user and network")
        })
        .await;
    }
    let client = gateway.client(NEW).await;
    let tunnel = |to: &str| {
        format!(
            "CONNECT {to} HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nhost: {to}\r\nconnection: close\r\n\r\n"
        )
    };
    let plain = |to: &str| format!("GET http://{to}/a?b HTTP/1.1\r\nhost: {to}\r\n\r\n");
    for request in [tunnel(&named_at), plain(&named_at)] {
        assert_has(&outcome(&client, "proxy", request).await, &["200 OK", "the page"]);
    }
    for (request, why) in [
        (tunnel(&other_at), "loopback address"),
        (plain(&format!("localhost:{other_port}")), "resolves to a private"),
        (tunnel(&gateway.url.replace("http://", "").replace("/mcp", "")), "does not list"),
        ("nonsense\r\n\r\n".into(), "not one for an HTTP proxy"),
    ] {
        assert_has(&outcome(&client, "proxy", request).await, &["403", why]);
    }
    for address in [&named_at, &other_at] {
        assert_eq!(outcome(&client, "tcp", address).await, "failed ConnectionRefused");
    }
    assert_eq!((named.received().await.len(), other.received().await.len()), (2, 0));
}

#[tokio::test]
async fn what_cannot_be_enforced_is_not_started() {
    let toml = sandboxed("{ network = ['127.0.0.1:9'] }");
    let folder = Folder::with(&[
        ("gateway.toml", toml.as_bytes()),
        ("open.toml", sandboxed("{ write = ['.'] }").as_bytes()),
    ]);
    let mut doctor = sluicegate(&["serve", &folder.path("gateway.toml"), "--doctor"]);
    if has_user_namespaces() {
        // This limit holds only inside the test's own namespace.
        let forbid = r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$@""#;
        let mut limited = Command::new("unshare");
        limited
            .args(["--map-root-user", "sh", "-c", forbid, "sh", PROGRAM])
            .args(doctor.get_args());
        doctor = limited;
    }
    let (code, said) = run(&mut doctor);
    assert_has(&said, &["FAIL source s", "allows no user and network namespace"]);
    assert_eq!(code, 1);
    assert_has(
        &run(&mut sluicegate(&["serve", &folder.path("open.toml")])).1,
        &["the folder that holds this file"],
    );
}
