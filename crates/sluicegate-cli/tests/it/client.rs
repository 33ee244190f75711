//! `list`, `call` and `check`.

use crate::api::api;
use crate::pdf;
use crate::support::*;

#[tokio::test]
async fn list_call_and_check_take_a_command_or_a_url() {
    let folder = Folder::with(&[("a.pdf", &pdf::of_lines(&["hello"]))]);
    let root = folder.path("");
    let (_server, url) = serve(&mut sluicegate(&["docs", "--root", &root])).await;
    for target in [&[&*url][..], &["--", PROGRAM, "docs", "--root", &root]] {
        let expect = |arguments: &[&str], code, part| {
            let outcome = run(sluicegate(arguments).args(target).current_dir(&root));
            assert_eq!(outcome.0, code, "{}", outcome.1);
            assert_has(&outcome.1, &[part]);
        };
        expect(&["list"], 0, "extract");
        expect(&["list", "--json"], 0, "inputSchema");
        expect(&["call", "extract", "path=a.pdf", "pages=1"], 0, "hello");
        expect(&["call", "extract", "path=absent.pdf"], 1, "no such file");
        expect(&["call", "render", "path=a.pdf", "page=1"], 0, ".png");
        expect(&["check", "--json"], 0, "\"findings\": []");
    }
    let is_image =
        |entry: &std::fs::DirEntry| std::fs::read(entry.path()).unwrap().starts_with(b"\x89PNG");
    assert_eq!(std::fs::read_dir(&root).unwrap().flatten().filter(is_image).count(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn exit_codes_tell_failures_apart_and_control_characters_stay_out() {
    let upstream =
        MockUpstream::with(ResponseTemplate::new(200).set_body_string("a\x1b[2J\u{9b}b")).await;
    let folder = Folder::with(&[]);
    let (_server, url) =
        serve(&mut api(&folder, &upstream, &["--forward-header", "authorization"])).await;
    assert_eq!(run(&mut sluicegate(&["call", "listNotes", &url])).0, 4);
    for style in [&[][..], &["--json"]] {
        let (code, said) =
            run(sluicegate(&["call", "listNotes", "--header", "Authorization: Bearer t", &url])
                .args(style));
        assert!(
            code == 0 && said.contains("[2J") && !said.contains(['\x1b', '\u{9b}']),
            "{said:?}"
        );
    }
    assert_eq!(run(&mut sluicegate(&["check", &url])).0, 0);
    assert_eq!(run(&mut sluicegate(&["check", "--call", "listNotes={}", &url])).0, 4);
    assert_eq!(run(&mut sluicegate(&["list", "--", &folder.path("absent")])).0, 3);
    let noisy = format!("echo hello; exec '{PROGRAM}' docs");
    let (code, said) = run(&mut sluicegate(&["check", "--", "sh", "-c", &noisy]));
    assert_eq!(code, 1);
    assert_has(&said, &["stdout-pollution", "fix:"]);
    assert_has(&run(&mut sluicegate(&["completions", "bash"])).1, &["--forward-header"]);
}
