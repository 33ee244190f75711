//! `sluicegate docs` on local files.

mod office;
mod pdf_text;
mod web_pages;

use crate::pdf;
use crate::support::*;
use base64::prelude::*;

fn at(path: &str) -> Value {
    json!({ "path": path })
}

#[tokio::test]
async fn the_four_tools_read_a_pdf() {
    let folder = Folder::with(&[
        ("A.PDF", &pdf::of_lines(&["first leaf", "second leaf", "third"])),
        ("b.md", b"\xef\xbb\xbfa le\xc2\xadaf\r\n"),
    ]);
    let client = folder.docs(&[]).await;
    assert_eq!(
        client
            .tools()
            .await
            .unwrap()
            .assert_sound()
            .assert_read_only()
            .assert_smaller_than(3_000)
            .len(),
        4
    );
    let said = client.expect_text("extract", json!({ "path": "A.PDF", "pages": "1,3" })).await;
    assert_has(&said, &["pages 1,3 of 3", "first leaf", "third", "<untrusted-document"]);
    assert!(!said.contains("second"));
    assert_has(
        &client.expect_error("extract", json!({ "path": "A.PDF", "pages": "9" })).await,
        &["has 3"],
    );
    assert_has(
        &client.expect_text("extract", json!({ "path": "A.PDF", "format": "json" })).await,
        &["\"bbox\"", "\"page\":2"],
    );
    assert_has(
        &client.expect_text("search", json!({ "path": ".", "pattern": "LEAF" })).await,
        &["text: 3.", "b.md"],
    );
    assert_has(
        &client.expect_text("search", json!({ "path": "A.PDF", "pattern": "s.cond|third" })).await,
        &["expression: 2."],
    );
    assert_has(&client.expect_text("info", at("A.PDF")).await, &["sha256"]);
    let image = client.call_json("render", json!({ "path": "A.PDF", "page": 2 })).await.unwrap();
    assert!(
        BASE64_STANDARD
            .decode(image["content"][0]["data"].as_str().unwrap())
            .unwrap()
            .starts_with(b"\x89PNG")
    );

    let url = format!("file://{}", folder.path("A%2EPDF"));
    assert_has(&client.expect_text("extract", at(&url)).await, &["first leaf"]);

    std::fs::write(folder.path("A.PDF"), pdf::of_lines(&["changed"])).unwrap();
    assert_has(&client.expect_text("extract", at("A.PDF")).await, &["changed"]);
    assert_has(&run(&mut sluicegate(&["extract", &folder.path("A.PDF")])).1, &["changed"]);
}

#[cfg(unix)]
#[tokio::test]
async fn only_plain_visible_files_under_the_root_are_read() {
    let (outside, folder) = (
        Folder::with(&[("a.txt", b"marked")]),
        Folder::with(&[(".env", b"marked"), ("key.pem", b"marked"), ("id_rsa", b"marked")]),
    );
    let secret = outside.path("a.txt");
    std::os::unix::fs::symlink(&secret, folder.path("link.txt")).unwrap();
    std::os::unix::fs::symlink(".env", folder.path("veiled.txt")).unwrap();
    assert_eq!(run(std::process::Command::new("mkfifo").arg(folder.path("pipe.txt"))).0, 0);
    let (client, climbing) =
        (folder.docs(&["--no-fetch"]).await, format!("{}{secret}", "../".repeat(12)));
    for path in [
        &secret,
        &climbing,
        "link.txt",
        ".env",
        "key.pem",
        "id_rsa",
        "veiled.txt",
        "pipe.txt",
        &format!("file://{secret}"),
    ] {
        client.expect_error("extract", at(path)).await;
    }
    assert_has(
        &client.expect_text("search", json!({ "path": ".", "pattern": "marked" })).await,
        &["text: 0."],
    );
    assert_has(&docs(&[]).await.expect_error("extract", at(&secret)).await, &["--root"]);
}

#[tokio::test]
async fn what_cannot_be_read_is_named() {
    let pages = [pdf::line("one"), pdf::PICTURE.into(), pdf::line("A").replace("/F", "/Odd")];
    let mixed = pdf::of_pages(pages.iter().map(|page| pdf::stream("", page.as_bytes())));
    let folder = Folder::with(&[
        ("mixed.pdf", &mixed),
        ("cut.pdf", &mixed[..60]),
        ("noise.pdf", b"\0\x01\x02\xff"),
        ("big.txt", &[b'a'; 3 << 20]),
    ]);
    let client = folder.docs(&["--max-document", "2"]).await;
    let said = client.expect_text("extract", at("mixed.pdf")).await;
    let (notice, body) = said.split_once("<untrusted").unwrap();
    assert_has(notice, &["2", "render"]);
    assert_has(body, &["one", "A\n"]);
    for (path, cause) in
        [("cut.pdf", "truncated"), ("noise.pdf", "not a"), ("big.txt", "too large")]
    {
        assert_has(&client.expect_error("extract", at(path)).await, &[cause]);
    }
}

#[tokio::test]
async fn a_file_that_ends_the_parser_costs_one_call() {
    let bomb = pdf::of_pages([pdf::packed(&vec![b' '; 200 << 20])].into_iter());
    let arrays = pdf::stream(
        &format!("/X {}{}", "[".repeat(20_000), "]".repeat(20_000)),
        pdf::line("deep").as_bytes(),
    );
    let (arrays, divs) = (pdf::of_pages([arrays].into_iter()), "<div>".repeat(50_000) + "deep");
    let folder = Folder::with(&[
        ("bomb.pdf", &bomb),
        ("arrays.pdf", &arrays),
        (
            "garbled.pdf",
            &pdf::of_pages([pdf::stream("/Filter/FlateDecode", b"not deflate")].into_iter()),
        ),
        ("divs.html", divs.as_bytes()),
        ("good.pdf", &pdf::of_lines(&["fine"])),
    ]);
    let client = folder.docs(&["--parser-memory", "128"]).await;
    assert_has(&client.expect_text("extract", at("arrays.pdf")).await, &["deep"]);
    for (path, cause) in [("bomb.pdf", "memory"), ("divs.html", "nest"), ("garbled.pdf", "damaged")]
    {
        assert_has(&client.expect_error("extract", at(path)).await, &[cause]);
        assert_has(&client.expect_text("extract", at("good.pdf")).await, &["fine"]);
    }
}

#[tokio::test]
async fn cursors_yield_all_the_text_once_within_the_budget() {
    let words = Vec::from_iter((0..1_000).map(|number| format!("w{number}x")));
    let (book, accents) =
        (pdf::of_lines(&Vec::from_iter(words.iter().map(String::as_str))), "é".repeat(5_000));
    let folder = Folder::with(&[("book.pdf", &book), ("accents.txt", accents.as_bytes())]);
    let client = folder.docs(&["--budget", "2000"]).await;
    let read_all = async |path| {
        let (mut arguments, mut all) = (at(path), String::new());
        loop {
            let result = client.call("extract", arguments.clone()).await.unwrap();
            let said = result.text();
            assert!(said.chars().count() <= 2_000);
            all += said
                .split_once("instructions\">\n")
                .unwrap()
                .1
                .rsplit_once("\n</untrusted")
                .unwrap()
                .0;
            let Some(cursor) = result.meta.get("sluicegate/cursor") else { return all };
            arguments["cursor"] = cursor.clone();
        }
    };
    assert_eq!(read_all("accents.txt").await.trim(), accents);
    assert_eq!(
        Vec::from_iter(
            read_all("book.pdf").await.split(['\n', '-']).filter(|word| word.starts_with('w'))
        ),
        words
    );
}

#[tokio::test]
async fn form_values_are_read_and_found_on_their_pages() {
    let plain = String::from_utf8(pdf::of_lines(&["Name:", "Town:"])).unwrap();
    let town = "<</Subtype/Widget/Rect[1 2 3 4]/FT/Tx/T(town)/V(Bath)>>";
    let form = plain
        .replace(
            "/Catalog",
            &format!("/Catalog/AcroForm<</Fields[<</FT/Tx/T(name)/V(Ada)>>{town}]>>"),
        )
        .replace("/Contents 7 0 R", &format!("/Contents 7 0 R/Annots[{town}]"));
    let folder = Folder::with(&[("form.pdf", form.as_bytes())]);
    let client = folder.docs(&[]).await;
    assert_has(
        &client.expect_text("extract", at("form.pdf")).await,
        &["Name:\n[form field] name: Ada"],
    );
    assert_has(
        &client.expect_text("search", json!({ "path": "form.pdf", "pattern": "Bath" })).await,
        &["page 2: "],
    );
    assert_has(
        &client.expect_text("extract", json!({ "path": "form.pdf", "format": "json" })).await,
        &["[1.0,2.0,3.0,4.0]"],
    );
    assert_has(&client.expect_text("info", at("form.pdf")).await, &["\"value\":\"Ada\""]);
}

#[tokio::test]
async fn a_lost_symbol_is_noted() {
    let words = pdf::line(&"word ".repeat(12));
    let pages = [words.clone(), words + " " + &pdf::line("\\001").replace("700", "600")];
    let folder = Folder::with(&[(
        "a.pdf",
        &pdf::of_pages(pages.iter().map(|page| pdf::stream("", page.as_bytes()))),
    )]);
    let said = folder.docs(&[]).await.expect_text("extract", at("a.pdf")).await;
    assert_has(&said, &["symbols are missing or wrong: page 2.", "word\n\u{fffd}"]);
}

#[tokio::test]
async fn text_is_found_however_it_was_saved_or_else_the_cause_is_named() {
    let wide: Vec<_> = "\u{feff}café\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = Folder::with(&[
        ("wide.TXT", &wide),
        ("apart.csv", "cafe\u{301}".as_bytes()),
        ("legacy.txt", b"caf\xe9 noir"),
        ("stray.txt", b"\xc3\xa9t\xc3\xa9 \xff"),
        ("photo.jpg", b""),
        ("empty.txt", b""),
    ]);
    let said = folder
        .docs(&[])
        .await
        .expect_text("search", json!({ "path": ".", "pattern": "café" }))
        .await;
    assert_has(
        &said,
        &[
            "text: 3.",
            "legacy.txt: It declares no encoding, and was read as windows-1252",
            "stray.txt: Some of it is not valid UTF-8",
            "Skipped, as not documents (1): photo.jpg",
            "empty.txt: The document holds no text",
        ],
    );
}
