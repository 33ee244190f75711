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

#[test]
fn json_keeps_its_key_order_and_digits_in_both_directions() {
    const ODD: &str = r#"{"z":12345678901234567890123,"a":1.10}"#;
    // Each result repeats its request, and the tool's definition holds the odd JSON.
    let script = format!(
        r#"while read -r line; do id=${{line#*\"id\":}}
        printf '{{"jsonrpc":"2.0","id":%s,"result":{{"tools":[{{"name":"t","x":{ODD}}}],"supportedVersions":["2026-07-28"],"capabilities":{{"tools":{{}}}},"asked":%s}}}}\n' "${{id%%,*}}" "$line"
        done"#
    );
    let server = ["--json", "--", "sh", "-c", &script];
    let definition = format!(r#""tools":[{{"name":"t","x":{ODD}}}]"#);
    assert_has(&run(sluicegate(&["list"]).args(server)).1, &[&definition]);
    let (code, printed) =
        run(sluicegate(&["call", "t", &format!("b={ODD}"), "a=1e2"]).args(server));
    assert_eq!(code, 0, "{printed}");
    assert!(printed.starts_with(&format!("{{{definition},")), "{printed}");
    assert_has(&printed, &[&format!(r#""arguments":{{"b":{ODD},"a":1e2}}"#)]);
}
