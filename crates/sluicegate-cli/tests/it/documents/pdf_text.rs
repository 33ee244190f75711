//! What a person would read on a PDF's page.

use crate::pdf;
use crate::support::*;
use base64::prelude::*;

fn page(content: &str) -> Vec<u8> {
    pdf::of_pages([pdf::stream("", content.as_bytes())].into_iter())
}

fn text_at(x: u32, y: u32, text: &str) -> String {
    format!("BT /F 10 Tf {x} {y} Td ({text}) Tj ET\n")
}

/// What `sluicegate extract` prints, without the first page's marker.
fn read(file: &[u8], format: &str) -> String {
    let folder = Folder::with(&[("a.pdf", file)]);
    let (code, said) =
        run(&mut sluicegate(&["extract", &folder.path("a.pdf"), "--format", format]));
    assert_eq!(code, 0, "{said}");
    said.trim_start_matches("--- page 1 ---\n").trim_end().to_owned()
}

#[tokio::test]
async fn text_after_a_compressed_inline_image_is_read_and_rendered() {
    let image =
        b"q 9 0 0 9 9 9 cm BI /CS/G /W 4 /H 1 /BPC 8 /F/Fl ID x\x9cc`d`\x04\0\0\x08\0\x03\nEI Q\n";
    let with = |text: &str| [&image[..], text_at(72, 700, text).as_bytes()].concat();
    let in_form = |content: &[u8]| {
        let file = pdf::of_pages(
            [pdf::stream("", b"/X Do"), pdf::stream("/Subtype/Form/BBox[0 0 612 792]", content)]
                .into_iter(),
        );
        // The second page's content doubles as the form. The file's offsets are then rebuilt.
        let at = file.windows(12).position(|window| window == b"/Resources<<").unwrap() + 12;
        [&file[..at], b"/XObject<</X 7 0 R>>", &file[at..]].concat()
    };
    let on_page = |content: &[u8]| pdf::of_pages([pdf::stream("", content)].into_iter());
    for is_in_form in [false, true] {
        let make = |content: &[u8]| if is_in_form { in_form(content) } else { on_page(content) };
        let (worded, blank) = (make(&with("After")), make(&with("")));
        assert!(read(&worded, "text").starts_with("After"));
        let folder = Folder::with(&[("worded.pdf", &worded), ("blank.pdf", &blank)]);
        let client = folder.docs(&[]).await;
        let mut sizes = Vec::new();
        for path in ["worded.pdf", "blank.pdf"] {
            let result =
                client.call_json("render", json!({ "path": path, "page": 1 })).await.unwrap();
            sizes.push(
                BASE64_STANDARD
                    .decode(result["content"][0]["data"].as_str().unwrap())
                    .unwrap()
                    .len(),
            );
            assert!(!result.to_string().contains("missing"));
        }
        assert!(sizes[0] > sizes[1], "the word is drawn");
    }
    let endless = text_at(72, 700, "Before") + "BI /W 4 /H 1 /F/Fl ID xyz";
    assert_has(&read(&page(&endless), "text"), &["Before", "Could not be read in full: page 1"]);
}

#[test]
fn raised_and_lowered_text_stays_apart_in_every_format() {
    let file = page(
        "BT /F 12 Tf 72 700 Td (10) Tj /F 7 Tf 5 Ts (6) Tj 0 Ts /F 12 Tf ( l of H) Tj \
         /F 7 Tf -2 Ts (2) Tj 0 Ts /F 12 Tf (O) Tj ET",
    );
    for format in ["text", "markdown", "layout", "json"] {
        assert_has(&read(&file, format), &["10^6 l of H_{2}O"]);
    }
}

#[test]
fn a_hyphen_stays_unless_it_only_breaks_a_word() {
    let lines = [
        "3\\25514 or 10-",
        "15 of AB-",
        "1234 is well-",
        "known main-",
        "tenance, pre-",
        "and post",
    ];
    let content: String =
        (0..).zip(lines).map(|(row, line)| text_at(72, 700 - 12 * row, line)).collect();
    let read = |format| read(&page(&content), format).replace('\n', " ");
    assert_eq!(read("text"), "3-14 or 10-15 of AB-1234 is well-known maintenance, pre- and post");
    assert_eq!(read("layout"), lines.join(" ").replace("\\255", "-"));
}

#[test]
fn rows_stay_whole_however_a_table_is_drawn() {
    let cells =
        [["Gate", "Wide", "Deep"], ["North", "", "0"], ["South", "0", "0"], ["West", "12", "3"]];
    let draw = |(row, column): (u32, u32)| {
        text_at(72 + 60 * column, 700 - 12 * row, cells[row as usize][column as usize])
    };
    let by_rows: String = (0..12).map(|at| draw((at / 3, at % 3))).collect();
    let by_columns: String = (0..12).map(|at| draw((at % 4, at / 4))).collect();
    let backwards: String = (0..12).map(|at| draw((at / 3, 2 - at % 3))).collect();
    for content in [&by_rows, &by_columns, &backwards] {
        assert_eq!(read(&page(content), "text"), cells.map(|row| row.join("\t")).join("\n"));
    }
    assert_has(&read(&page(&by_rows), "markdown"), &["| North |  | 0 |"]);

    let wrapped = text_at(72, 700, "North") + &text_at(72, 688, "gate") + &text_at(150, 700, "4");
    assert_eq!(read(&page(&wrapped), "text"), "North gate\t4");
    assert_eq!(read(&page("BT /F 10 Tf 40 Tc 72 700 Td (00) Tj ET"), "text"), "0\t0");
}

#[test]
fn columns_of_prose_are_read_one_after_the_other() {
    let line =
        |column: u32, row: u32| format!("line {row} of column {column} goes on for some words");
    let places = || (0..24).map(|at| (at / 12, at % 12));
    let content: String = places()
        .map(|(column, row)| text_at(72 + 230 * column, 700 - 12 * row, &line(column, row)))
        .collect();
    let expected: Vec<_> = places().map(|(column, row)| line(column, row)).collect();
    assert_eq!(read(&page(&content), "text"), expected.join("\n"));
}

#[test]
fn overprinting_and_drawing_order_do_not_change_the_words() {
    let bold =
        text_at(72, 700, "27 bells") + "1 0 0 1 0.24 0.24 cm " + &text_at(72, 700, "27 bells");
    assert_eq!(read(&page(&bold), "text"), "27 bells");
    let below = text_at(72, 700, "1141111111") + "1 0 0 1 0.24 0.24 cm ";
    assert!(
        read(&page(&(below + &text_at(72, 700, "26406576"))), "text").matches('4').count() == 2
    );
    let halves = text_at(92, 700, "half") + &text_at(72, 680, "below") + &text_at(72, 700, "first");
    assert_eq!(read(&page(&halves), "text"), "first half\nbelow");
    let turned =
        "0 1 -1 0 612 0 cm ".to_owned() + &text_at(72, 300, "one") + &text_at(72, 288, "two");
    assert_eq!(read(&page(&turned), "text"), "one\ntwo");
}

#[test]
fn right_to_left_text_keeps_its_numbers_and_ligatures() {
    let span = |hex: &str| format!("/Span<</ActualText <FEFF{hex}>>> BDC (x) Tj EMC ");
    let content = format!("BT /F 10 Tf 72 700 Td (125 ) Tj {}{}ET", span("06440627"), span("0648"));
    assert_eq!(read(&page(&content), "text"), "\u{648}\u{644}\u{627} 125");
}

#[test]
fn ticks_and_strokes_are_read() {
    let boxes = "72 698 10 10 re S 73 703 m 76 699 l 81 707 l S 72 678 10 10 re S\n".to_owned();
    let content = boxes + &text_at(86, 700, "Yes") + &text_at(86, 680, "No");
    assert_eq!(read(&page(&content), "text"), "☒ Yes\n☐ No");
    assert_eq!(
        read(&page(&(text_at(72, 700, "80 70") + "72 703 m 83 703 l S")), "text"),
        "~~80~~ 70"
    );
}

#[test]
fn notes_comments_and_links_are_read_and_marked() {
    let annotations = "/Annots[<</Subtype/FreeText/Rect[200 695 300 712]/Contents(950 crowns)>>\
        <</Subtype/Text/Rect[0 0 9 9]/T(Clerk)/Contents(Check this)>>\
        <</Subtype/Link/Rect[70 695 92 712]/A<</S/URI/URI(https://example.com/tolls)>>>>]/Contents ";
    let plain = String::from_utf8(page(&text_at(72, 700, "Toll due:"))).unwrap();
    assert_eq!(
        read(plain.replace("/Contents ", annotations).as_bytes(), "text"),
        "Toll due:\n[typed note] 950 crowns\n[comment by Clerk] Check this\n[link] Toll: https://example.com/tolls"
    );
}

#[test]
fn a_scan_with_a_typed_stamp_is_not_taken_for_read() {
    let scan = pdf::PICTURE.replace("200 0 0 200 72 500", "612 0 0 792 0 0")
        + " "
        + &text_at(72, 20, "Page 1");
    assert_has(&read(&page(&scan), "text"), &["Page 1", "Mostly pictures"]);
}

#[test]
fn two_decimals_that_touch_stay_two_and_one_drawn_in_pieces_stays_one() {
    // Each label is 19.46 points wide.
    let labels = "BT /F 10 Tf 72 700 Td (23.3) Tj ET BT /F 10 Tf 92 700 Td (23.3) Tj ET";
    assert_eq!(read(&page(labels), "text"), "23.3\t23.3");
    let address = "BT /F 10 Tf 72 700 Td (10.1) Tj 19.46 0 Td (0.0.1) Tj ET";
    assert_eq!(read(&page(address), "text"), "10.10.0.1");
}

#[test]
fn gaps_between_single_letters_are_spaces_unless_the_whole_line_is_spaced() {
    let tokens = "BT /F 10 Tf 72 700 Td [(C) -280 (C) -280 (L) -280 (C) -280 (C) -280 (NL)] TJ ET";
    assert_eq!(read(&page(tokens), "text"), "C C L C C NL");
    assert_eq!(read(&page("BT /F 10 Tf 2.8 Tc 72 700 Td (NOTICE) Tj ET"), "text"), "NOTICE");
}

#[test]
fn text_that_ocr_laid_over_a_scan_is_named_as_such() {
    let scan = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q\n";
    let with_mode =
        |mode| read(&page(&format!("{scan}{mode} Tr {}", text_at(72, 700, "ZOl5"))), "text");
    assert_has(&with_mode(3), &["ZOl5", "recognized from a scan"]);
    assert!(!with_mode(0).contains("recognized"));
}
