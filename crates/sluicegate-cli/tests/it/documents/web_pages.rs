//! What a person would read on a web page.

use crate::support::*;

const PROSE: &str = "<p>The keeper writes down the level of the river each morning, and the notes are \
    copied into the ledger, which the board reads at the end of every month.</p>";

fn read(html: &str, format: &str) -> String {
    let folder = Folder::with(&[("a.html", html.as_bytes())]);
    let (code, said) =
        run(&mut sluicegate(&["extract", &folder.path("a.html"), "--format", format]));
    assert_eq!(code, 0, "{said}");
    said
}

/// An article with `middle` in it, between a menu and a sidebar that are each longer than it.
fn article(middle: &str) -> String {
    let menu = "<a href=/t>Another topic from the river</a> ".repeat(80);
    let sidebar =
        "<p>Our sponsor sells ropes, paint and lamps for every kind of barge.</p>".repeat(20);
    format!(
        "<style>.old {{ text-decoration: line-through }} .gone {{ display: none }}</style>\
         <div class=menu>{menu}</div><article><h1>Lock notes</h1>{PROSE}{PROSE}{middle}{PROSE}{PROSE}</article>\
         <div class=sidebar>{sidebar}</div>"
    )
}

#[test]
fn the_main_content_comes_without_what_surrounds_it() {
    let table = "<table><tr><th rowspan=2>Gate<th colspan=2>Size<tr><td>4<td>a|b</table>";
    for (middle, expected) in [
        ("", "# Lock notes"),
        (table, "| Gate | Size |  |\n| --- | --- | --- |\n|  | 4 | a\\|b |"),
        ("<pre class=language-sh>if a\n\n  b ```</pre>", "````sh\nif a\n\n  b ```\n````"),
    ] {
        let said = read(&article(middle), "markdown");
        assert_has(&said, &[expected, "end of every month"]);
        assert!(!said.contains("topic") && !said.contains("sponsor"), "{said}");
    }
    assert_has(&read(&article(""), "full"), &["topic", "sponsor"]);
}

#[test]
fn markup_that_changes_the_meaning_is_kept_in_every_format() {
    let page = article(
        "<p>It holds 10<sup>6</sup> litres of H<sub>2</sub>O.</p>\
         <p>Toll: <s>80</s> <b style='text-decoration:line-through'>70</b> <i class=old>60</i> 50.</p>\
         <p>Take <math><msqrt><mi>a</mi><mo>+</mo><mn>9</mn></msqrt></math> and <span class=katex><math>\
         <semantics><mi>x</mi><annotation encoding=application/x-tex>x^3</annotation></semantics></math>\
         <span class=katex-html>x3</span></span> there.</p>\
         <ol start=5><li><p>Shut.<li>Wait.<ul><li><input type=checkbox checked> Greased</ul></ol>",
    );
    for format in ["markdown", "full", "text"] {
        assert_has(
            &read(&page, format),
            &[
                "10^6 litres of H_{2}O.",
                "Toll: ~~80~~ ~~70~~ ~~60~~ 50.",
                "Take $\\sqrt{a+9}$ and $x^3$ there.",
                "5. Shut.\n6. Wait.\n   - [x] Greased",
            ],
        );
    }
}

#[test]
fn hidden_text_is_left_out_and_that_is_said() {
    let unseen = "unseen ".repeat(20);
    let page = article(&format!(
        "<p>Shown<b hidden>{unseen}</b><b class=gone>{unseen}</b><b style='DISPLAY: none'>{unseen}</b> here.</p>"
    ));
    for format in ["markdown", "full", "text"] {
        let said = read(&page, format);
        assert_has(&said, &["Shown here.", "Hidden text is left out"]);
        assert!(!said.contains("unseen"), "{said}");
    }
}

#[test]
fn a_table_that_lays_out_a_page_is_not_data() {
    let page = format!(
        "<table><tr><td><a href=/>Home</a><td><h2>First</h2>{PROSE}<h2>Second</h2>{PROSE}</table>"
    );
    assert_has(&read(&page, "markdown"), &["## First\n\nThe keeper", "## Second\n\nThe keeper"]);
}

#[test]
fn a_refresh_names_its_target() {
    let page = "<meta http-equiv=Refresh content=\"0; URL='next.html?a=1'\">";
    assert_has(&read(page, "markdown"), &["[redirect] This page leads to next.html?a=1"]);
}

#[tokio::test]
async fn a_cursor_holds_while_the_text_is_the_same() {
    let version = async |token: &str, text: &str| {
        let page =
            format!("<meta name=csrf content={token}><main>{}{text}</main>", PROSE.repeat(20));
        MockUpstream::with(ResponseTemplate::new(200).set_body_raw(page, "text/html")).await
    };
    let sites =
        [version("a", "End.").await, version("b", "End.").await, version("a", "Other.").await];
    let origins = sites.each_ref().map(MockUpstream::url);
    let client = docs(&["--budget", "2000", "--allow-origin", &origins.join(",")]).await;
    let first =
        client.call("extract", json!({ "path": origins[0], "format": "full" })).await.unwrap();
    let next =
        |site: usize| json!({ "path": origins[site], "cursor": first.meta["sluicegate/cursor"] });
    assert_has(&client.expect_text("extract", next(1)).await, &["The keeper"]);
    assert_has(&client.expect_error("extract", next(2)).await, &["has changed"]);
}

#[tokio::test]
async fn with_a_root_only_named_origins_are_fetched() {
    let page =
        MockUpstream::with(ResponseTemplate::new(200).set_body_raw("plain", "text/plain")).await;
    // Loopback is a private address, so this is refused under any setting. The reason shows which.
    let wire = sluicegate_test::Tripwire::new().unwrap();
    let unnamed = json!({ "path": format!("https://localhost:{}/", wire.address().port()) });
    let folder = Folder::with(&[]);
    let client = folder.docs(&["--allow-origin", &page.url()]).await;
    assert_has(&client.expect_text("extract", json!({ "path": page.url() })).await, &["plain"]);
    let refusal = client.call("extract", unnamed.clone()).await.unwrap_err().to_string();
    assert_has(&refusal, &["only named origins", "fetch setting"]);
    let refusal =
        folder.docs(&["--fetch"]).await.call("extract", unnamed).await.unwrap_err().to_string();
    assert_has(&refusal, &["non-public address"]);
    assert_eq!(wire.connections(), 0);
}

#[test]
fn a_script_ends_where_a_browser_ends_it() {
    let page = "<p>one</p><script>if (a <b) c('</p>')</SCRIPT ><p>two</p>\
        <script><!-- <script></script> code --></script><p>three</p>\
        <script a='>'></script><!-- <script> --><p>four</p><script></script>\
        <svg><script/></svg><p>five</p><textarea><script>six</textarea><script>code</script>";
    let folder = Folder::with(&[("a.html", page.as_bytes())]);
    let (_, text) = run(&mut sluicegate(&["extract", &folder.path("a.html"), "--format", "text"]));
    let words = Vec::from_iter(text.split_whitespace());
    assert_eq!(words, ["one", "two", "three", "four", "five", "<script>six"]);
}

#[test]
fn the_index_of_a_manual_keeps_its_nested_entries() {
    let entry = |n| format!("<li><a href=a>entry {n}</a><ul><li><a href=b>below {n}</a></ul>");
    let entries: String = (0..40).map(entry).collect();
    let page = format!(
        "<script src=_static/documentation_options.js></script><h1>Index</h1>\
         <table><tr><td><ul>{entries}</ul><td><ul><li><a href=c>last</a></ul></table>"
    );
    let folder = Folder::with(&[("a.html", page.as_bytes())]);
    let (_, text) = run(&mut sluicegate(&["extract", &folder.path("a.html")]));
    assert_has(&text, &["entry 0", "below 0", "below 39", "last"]);
}
