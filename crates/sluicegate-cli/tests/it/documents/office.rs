//! Office, OpenDocument and EPUB files.

use crate::support::*;
use std::io::{Cursor, Read, Write};

const OOXML: &str = "http://schemas.openxmlformats.org";

fn zip(parts: &[(&str, String)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(xml.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// Each relationship is a kind and a target, and its id is `r0`, `r1` and so on.
fn relationships(targets: &[(&str, &str)]) -> String {
    let entry = |(index, (kind, target)): (usize, &(&str, &str))| {
        format!(
            "<Relationship Id='r{index}' Type='{OOXML}/officeDocument/2006/relationships/{kind}' Target='{target}'/>"
        )
    };
    let entries: String = targets.iter().enumerate().map(entry).collect();
    format!("<Relationships xmlns='{OOXML}/package/2006/relationships'>{entries}</Relationships>")
}

fn ooxml(main: &str, parts: &[(&str, String)]) -> Vec<u8> {
    zip(&[&[("_rels/.rels", relationships(&[("officeDocument", main)]))], parts].concat())
}

fn docx(body: &str) -> Vec<u8> {
    let namespace = format!("xmlns:w='{OOXML}/wordprocessingml/2006/main'");
    ooxml(
        "word/document.xml",
        &[
            (
                "word/document.xml",
                format!("<w:document {namespace}><w:body>{body}</w:body></w:document>"),
            ),
            ("word/_rels/document.xml.rels", relationships(&[("header", "header1.xml")])),
            (
                "word/header1.xml",
                format!("<w:hdr {namespace}><w:p><w:r><w:t>Draft</w:t></w:r></w:p></w:hdr>"),
            ),
        ],
    )
}

fn odf(kind: &str, styles: &str, body: &str) -> Vec<u8> {
    let media_type = format!("application/vnd.oasis.opendocument.{kind}");
    let kind = kind.trim_end_matches("-web");
    let prefixes = [
        ("office", "office"),
        ("text", "text"),
        ("table", "table"),
        ("style", "style"),
        ("draw", "drawing"),
    ];
    let namespaces = prefixes.map(|(prefix, name)| {
        format!("xmlns:{prefix}='urn:oasis:names:tc:opendocument:xmlns:{name}:1.0'")
    });
    let content = format!(
        "<office:document-content {}><office:automatic-styles>{styles}</office:automatic-styles>\
         <office:body><office:{kind}>{body}</office:{kind}></office:body></office:document-content>",
        namespaces.join(" ")
    );
    zip(&[("mimetype", media_type), ("content.xml", content)])
}

async fn extract(name: &str, file: &[u8]) -> String {
    let folder = Folder::with(&[(name, file)]);
    folder.docs(&[]).await.expect_text("extract", json!({ "path": name })).await
}

#[tokio::test]
async fn a_word_document_keeps_scripts_hyphens_and_symbols_and_names_what_it_omits() {
    let file = docx(
        "<w:p><w:r><w:t>10</w:t></w:r><w:r><w:rPr><w:vertAlign w:val='superscript'/></w:rPr><w:t>6</w:t></w:r>\
         <w:r><w:t> in 1</w:t><w:noBreakHyphen/><w:t>12 </w:t><w:sym w:font='Symbol' w:char='F06D'/><w:t>g &amp; more</w:t></w:r>\
         <w:r><w:rPr><w:vanish/></w:rPr><w:t>unseen</w:t></w:r><w:del w:id='1'><w:r><w:delText>unseen</w:delText></w:r></w:del>\
         <w:r><w:commentReference w:id='0'/></w:r></w:p>",
    );
    let said = extract("A.DOCX", &file).await;
    assert_has(
        &said,
        &[
            "[header] Draft",
            "10^6 in 1-12 μg & more",
            "Comments are left out.",
            "Hidden text",
            "Tracked changes",
        ],
    );
    assert!(!said.contains("unseen"), "{said}");
}

#[tokio::test]
async fn cells_read_as_the_spreadsheet_shows_them() {
    let namespaces = format!(
        "xmlns='{OOXML}/spreadsheetml/2006/main' xmlns:r='{OOXML}/officeDocument/2006/relationships'"
    );
    let sheet =
        |rows: &str| format!("<worksheet {namespaces}><sheetData>{rows}</sheetData></worksheet>");
    let formats = [0, 20, 10, 17, 14, 164].map(|id| format!("<xf numFmtId='{id}'/>")).concat();
    let numbers = ["0.30000000000000004", "0.604166666666667", "0.01005", "45292", "45292", "42"];
    let cells: String = numbers
        .iter()
        .enumerate()
        .map(|(style, value)| format!("<c s='{style}'><v>{value}</v></c>"))
        .collect();
    let rows = format!(
        "<row>{cells}</row><row hidden='1'><c><v>77.7</v></c></row>\
         <row><c r='B3' t='s'><v>0</v></c><c><f>A1*2</f></c><c><v>4006381333931</v></c></row>"
    );
    let targets = [
        ("worksheet", "a.xml"),
        ("worksheet", "/xl/b.xml"),
        ("styles", "styles.xml"),
        ("sharedStrings", "strings.xml"),
    ];
    let file = ooxml(
        "xl/workbook.xml",
        &[
            ("xl/workbook.xml", format!("<workbook {namespaces}><sheets><sheet name='Tolls' r:id='r0'/><sheet name='Old' state='hidden' r:id='r1'/></sheets></workbook>")),
            ("xl/_rels/workbook.xml.rels", relationships(&targets)),
            ("xl/styles.xml", format!("<styleSheet><numFmts><numFmt numFmtId='164' formatCode='00000'/></numFmts><cellXfs>{formats}</cellXfs></styleSheet>")),
            ("xl/strings.xml", "<sst><si><r><t>R&amp;D m</t></r><r><rPr><vertAlign val='superscript'/></rPr><t>2</t></r></si></sst>".into()),
            ("xl/a.xml", sheet(&rows)),
            ("xl/b.xml", sheet("<row><c><v>77.7</v></c></row>")),
        ],
    );
    let said = extract("a.xlsx", &file).await;
    assert_has(
        &said,
        &[
            "--- page 1 (Tolls) ---\n| 0.3 | 14:30 | 1.01% | Jan-24 | 2024-01-01 | 00042 |",
            "|  | R&D m^2 | =A1*2 | 4006381333931 |",
            "--- page 2 (Old), hidden ---",
            "Hidden rows or columns are left out: page 1.",
        ],
    );
    assert!(!said.contains("77.7"), "{said}");
}

#[tokio::test]
async fn slides_are_pages_in_every_tool() {
    let namespaces = format!(
        "xmlns:p='{OOXML}/presentationml/2006/main' xmlns:a='{OOXML}/drawingml/2006/main' xmlns:r='{OOXML}/officeDocument/2006/relationships'"
    );
    let slide = |show: u8, runs: &str| {
        format!(
            "<p:sld {namespaces} show='{show}'><p:cSld><p:spTree><p:sp><p:txBody><a:p>{runs}</a:p></p:txBody></p:sp></p:spTree></p:cSld></p:sld>"
        )
    };
    let ids = [0, 1, 2].map(|index| format!("<p:sldId id='25{index}' r:id='r{index}'/>")).concat();
    let file = ooxml(
        "ppt/presentation.xml",
        &[
            (
                "ppt/presentation.xml",
                format!(
                    "<p:presentation {namespaces}><p:sldIdLst>{ids}</p:sldIdLst></p:presentation>"
                ),
            ),
            (
                "ppt/_rels/presentation.xml.rels",
                relationships(&[("slide", "c.xml"), ("slide", "b.xml"), ("slide", "a.xml")]),
            ),
            ("ppt/c.xml", slide(1, "")),
            ("ppt/b.xml", slide(0, "<a:r><a:t>weir</a:t></a:r>")),
            (
                "ppt/a.xml",
                slide(
                    1,
                    "<a:r><a:t>weir of CO</a:t></a:r><a:r><a:rPr baseline='-25000'/><a:t>2</a:t></a:r>",
                ),
            ),
        ],
    );
    let folder = Folder::with(&[("a.pptx", &file)]);
    let client = folder.docs(&[]).await;
    let said = client.expect_text("extract", json!({ "path": "a.pptx", "pages": "2-" })).await;
    assert_has(
        &said,
        &["pages 2-3 of 3", "Hidden, and left out: page 2.", "--- page 3 ---\nweir of CO_2"],
    );
    let hits = client.expect_text("search", json!({ "path": ".", "pattern": "co2" })).await;
    assert_has(&hits, &["text: 1.", "a.pptx: page 3: "]);
    assert_has(
        &client.expect_text("info", json!({ "path": "a.pptx" })).await,
        &["\"pages\":3", "pptx"],
    );
}

#[tokio::test]
async fn open_documents_are_read_alike() {
    let raised = "<style:style style:name='up'><style:text-properties style:text-position='super 58%'/></style:style>";
    let text = "<text:p>10<text:span text:style-name='up'>6</text:span><office:annotation><text:p>unseen</text:p></office:annotation></text:p>";
    let said = extract("a.odt", &odf("text", raised, text)).await;
    assert_has(&said, &["10^6", "Comments are left out."]);

    let row = format!(
        "<table:table-row><table:table-cell>{text}</table:table-cell><table:table-cell><text:p>b</text:p></table:table-cell></table:table-row>"
    );
    let sheets = format!(
        "<table:table table:name='Empty'/><table:table table:name='Full'>{row}</table:table>"
    );
    let said = extract("a.ods", &odf("spreadsheet", raised, &sheets)).await;
    assert_has(&said, &["--- page 2 (Full) ---\n| 10^6 | b |", "Comments are left out: page 2."]);

    let slides = format!(
        "<draw:page/><draw:page><draw:frame><draw:text-box>{text}</draw:text-box></draw:frame></draw:page>"
    );
    assert_has(
        &extract("a.odp", &odf("presentation", raised, &slides)).await,
        &["--- page 2 ---\n10^6"],
    );
}

#[tokio::test]
async fn a_book_is_read_by_chapters() {
    let items = "<item id='a' href='a%20b.xhtml'/><item id='b' href='../b.xhtml'/>";
    let file = zip(&[
        ("mimetype", "application/epub+zip".into()),
        ("META-INF/container.xml", "<container><rootfile full-path='text/book.opf'/></container>".into()),
        ("text/book.opf", format!("<package><manifest>{items}</manifest><spine><itemref idref='b'/><itemref idref='a'/></spine></package>")),
        ("text/a b.xhtml", "<html><head><title/></head><body><h1>Weirs</h1><p>m<span class='up'>3</span></p></body></html>".into()),
        ("b.xhtml", "<html><body><h1>Locks</h1></body></html>".into()),
        ("book.css", ".up { vertical-align: super }".into()),
    ]);
    assert_has(
        &extract("a.epub", &file).await,
        &["--- page 1 (Locks) ---", "--- page 2 (Weirs) ---\n# Weirs\n\nm^3"],
    );
}

#[tokio::test]
async fn a_file_that_is_not_what_it_seems_is_read_by_its_content_or_refused() {
    let whole = docx("<w:p><w:r><w:t>Sound</w:t></w:r></w:p>");
    let folder = Folder::with(&[
        ("renamed.doc", &whole),
        ("export.xls", b"<table><tr><td>a<td>1</table>"),
        ("old.rtf", br"{\rtf1 10{\super 6}}"),
        ("cut.docx", &whole[..whole.len() / 2]),
        ("archive.docx", &zip(&[("a.txt", "text".into())])),
    ]);
    let client = folder.docs(&[]).await;
    for (path, expected) in
        [("renamed.doc", "Sound"), ("export.xls", "| a | 1 |"), ("old.rtf", "10^6")]
    {
        assert_has(&client.expect_text("extract", json!({ "path": path })).await, &[expected]);
    }
    for (path, cause) in [("cut.docx", "truncated"), ("archive.docx", "not a document")] {
        assert_has(&client.expect_error("extract", json!({ "path": path })).await, &[cause]);
    }
}

#[tokio::test]
async fn a_web_page_that_libreoffice_saved_as_odt_is_read() {
    let file = odf("text-web", "", "<text:p>From the web</text:p>");
    assert_has(&extract("a.odt", &file).await, &["From the web"]);
}

/// The archive holds what LibreOffice 7.4 saved from the flat OpenDocument files that are also in it.
#[tokio::test]
async fn every_format_shows_scripts_and_symbols_and_leaves_out_hidden_and_deleted_text() {
    let mut archive = zip::ZipArchive::new(Cursor::new(include_bytes!("styles.zip"))).unwrap();
    let texts = ["Area in m^2", "Pay 20 now", "Shown again", "Hidden text", "Tracked changes"];
    for (extensions, expected) in [
        (["doc", "rtf", "docx", "odt"].as_slice(), texts.as_slice()),
        (&["ppt", "pptx", "odp"], &[]),
        (&["xls", "xlsx", "ods"], &["Second sheet"]),
    ] {
        for extension in extensions {
            let (name, mut file) = (format!("styles.{extension}"), Vec::new());
            archive.by_name(&name).unwrap().read_to_end(&mut file).unwrap();
            let said = extract(&name, &file).await;
            assert_has(&said, &["Bold italic 10^6 H_{2}O 5 μg"]);
            assert_has(&said, expected);
            assert!(!said.contains("unseen") && !said.contains("could not be read"), "{said}");
        }
    }
}

#[tokio::test]
async fn rich_text_keeps_its_scripts_and_symbols_however_they_are_written() {
    let file =
        br#"{\rtf1{\fonttbl{\f0 Arial;}{\f1\fcharset2{\*\panose 05}Symbol;}}\f0 \\b \{x\up6 2\up0 ,
 {\f1 m}g, {\f1\'6d}l, {\f1\u-3987\'6d}m, {\super 1\plain 2},
 {\field{\*\fldinst SYMBOL 163 \\f "Symbol" \\s 12}{\fldrslt\f1\fs24}}5}"#;
    assert_has(&extract("a.rtf", file).await, &[r"\b {x^2, μg, μl, μm, ^{1}2, ≤5"]);
}

#[tokio::test]
async fn the_start_of_a_cell_has_the_font_of_the_cell() {
    let namespaces = format!(
        "xmlns='{OOXML}/spreadsheetml/2006/main' xmlns:r='{OOXML}/officeDocument/2006/relationships'"
    );
    let fonts = "<fonts><font><vertAlign val='superscript'/></font></fonts><cellXfs><xf fontId='0'/></cellXfs>";
    let cell = "<c t='inlineStr'><is><r><t>1</t></r><r><rPr/><t>50%</t></r></is></c>";
    let file = ooxml(
        "xl/workbook.xml",
        &[
            (
                "xl/workbook.xml",
                format!(
                    "<workbook {namespaces}><sheets><sheet name='A' r:id='r0'/></sheets></workbook>"
                ),
            ),
            (
                "xl/_rels/workbook.xml.rels",
                relationships(&[("worksheet", "a.xml"), ("styles", "styles.xml")]),
            ),
            ("xl/styles.xml", format!("<styleSheet {namespaces}>{fonts}</styleSheet>")),
            (
                "xl/a.xml",
                format!(
                    "<worksheet {namespaces}><sheetData><row>{cell}</row></sheetData></worksheet>"
                ),
            ),
        ],
    );
    assert_has(&extract("a.xlsx", &file).await, &["^{1}50%"]);
}

#[tokio::test]
async fn a_table_in_an_old_presentation_keeps_its_rows_and_empty_cells() {
    let record = |options: u16, kind: u16, body: &[u8]| {
        [&options.to_le_bytes(), &kind.to_le_bytes()[..], &(body.len() as u32).to_le_bytes(), body]
            .concat()
    };
    let container = |kind, children: &[Vec<u8>]| record(0xf, kind, &children.concat());
    let cell = |left: i32, top: i32, text: &str| {
        let place = [left, top, left + 9, top + 9].map(i32::to_le_bytes).concat();
        let text = [record(0, 0x0f9f, &[4, 0, 0, 0]), record(0, 0x0fa8, text.as_bytes())];
        container(0xf004, &[record(0, 0xf00f, &place), container(0xf00d, &text)])
    };
    let is_table = container(0xf004, &[record(0x13, 0xf122, &[0x9f, 3, 1, 0, 0, 0])]);
    let shapes = [
        is_table,
        cell(0, 0, "Gate"),
        cell(9, 0, "Open"),
        cell(18, 0, "Shut"),
        cell(0, 9, "North"),
        cell(18, 9, "7"),
    ];
    let slide = container(0x03ee, &[container(0xf003, &shapes)]);
    let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
    file.create_stream("PowerPoint Document").unwrap().write_all(&slide).unwrap();
    let said = extract("a.ppt", file.into_inner().get_ref()).await;
    assert_has(&said, &["| Gate | Open | Shut |", "| North |  | 7 |"]);
}
