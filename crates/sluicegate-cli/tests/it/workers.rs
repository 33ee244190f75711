//! The life of the parser processes, watched through `/proc`.

use crate::pdf;
use crate::support::*;

/// The ids of the server's living children.
fn parsers(client: &Client) -> Vec<String> {
    let server = client.process().unwrap().id().to_string();
    let child = |entry: std::fs::DirEntry| {
        let status = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let mut fields = status.rsplit_once(") ")?.1.split(' ');
        (fields.next()? != "Z" && fields.next()? == server)
            .then(|| entry.file_name().into_string().unwrap())
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(child).collect()
}

async fn read_small(client: &Client) {
    assert_has(&client.expect_text("extract", json!({ "path": "small.pdf" })).await, &["fine"]);
}

#[tokio::test]
async fn a_parser_that_has_grown_serves_only_its_own_document() {
    let huge = pdf::packed(&[pdf::line("huge").as_bytes(), &vec![b' '; 150 << 20]].concat());
    let folder = Folder::with(&[
        ("huge.pdf", &pdf::of_pages([huge].into_iter())),
        ("small.pdf", &pdf::of_lines(&["fine"])),
    ]);
    let client = folder.docs(&["--parser-timeout", "600"]).await;
    read_small(&client).await;
    let first = parsers(&client);
    read_small(&client).await;
    assert_eq!(parsers(&client), first);
    assert_has(&client.expect_text("extract", json!({ "path": "huge.pdf" })).await, &["huge"]);
    assert_has(&client.expect_text("extract", json!({ "path": "huge.pdf" })).await, &["huge"]);
    assert_eq!(parsers(&client), first);
    read_small(&client).await;
    assert_eq!(parsers(&client).len(), 2);
}

#[tokio::test]
async fn a_parser_is_confined_by_default() {
    let folder = Folder::with(&[("small.pdf", &pdf::of_lines(&["fine"]))]);
    let client = folder.docs(&[]).await;
    read_small(&client).await;
    let filters = |task: std::path::PathBuf| {
        let status = std::fs::read_to_string(task.join("status")).unwrap();
        let count = status.split_once("Seccomp_filters:").unwrap().1.split_whitespace().next();
        count.unwrap().parse::<u32>().unwrap()
    };
    let inherited = filters("/proc/self".into());
    for thread in std::fs::read_dir(format!("/proc/{}/task", parsers(&client)[0])).unwrap() {
        assert_eq!(filters(thread.unwrap().path()), inherited + 1);
    }
}

#[tokio::test]
async fn a_long_search_reports_progress_and_a_cancel_ends_its_parser() {
    let page = pdf::packed((pdf::line("words") + "\n").repeat(500).as_bytes());
    let long = pdf::of_pages(std::iter::repeat_n(page, 5_000));
    let folder = Folder::with(&[("long.pdf", &long), ("small.pdf", &pdf::of_lines(&["fine"]))]);
    let client = folder.docs(&[]).await;
    let server = client.process().unwrap();
    let arguments = json!({ "path": "long.pdf", "pattern": "absent" });
    let search = client.message("tools/call", json!({ "name": "search", "arguments": arguments }));
    server.send(&search);
    let progress = server.receive().await.unwrap();
    assert_eq!(progress["method"], "notifications/progress");
    assert_eq!(progress["params"]["total"].as_f64(), Some(5_000.0));

    let [busy] = &parsers(&client)[..] else { panic!("one parser should be at work") };
    client.notify("notifications/cancelled", json!({ "requestId": search["id"] })).await.unwrap();
    for _ in 0..200 {
        read_small(&client).await;
        if !parsers(&client).contains(busy) {
            return;
        }
    }
    panic!("the parser outlived its call");
}
