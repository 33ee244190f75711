//! Writes small PDFs.

use std::io::Write;

pub(crate) const PICTURE: &str = "q 200 0 0 200 72 500 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q";

pub(crate) fn line(text: &str) -> String {
    format!("BT /F 12 Tf 72 700 Td ({text}) Tj ET")
}

pub(crate) fn of_lines(lines: &[&str]) -> Vec<u8> {
    of_pages(lines.iter().map(|text| stream("", line(text).as_bytes())))
}

pub(crate) fn stream(entries: &str, data: &[u8]) -> Vec<u8> {
    [format!("<</Length {} {entries}>>stream\n", data.len()).as_bytes(), data, b"\nendstream"]
        .concat()
}

pub(crate) fn packed(data: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(data).unwrap();
    stream("/Filter/FlateDecode", &packer.finish().unwrap())
}

/// The font `F` is sound, and `Odd` maps a character to a single byte.
pub(crate) fn of_pages(contents: impl ExactSizeIterator<Item = Vec<u8>>) -> Vec<u8> {
    let kids: String = (0..contents.len()).map(|page| format!("{} 0 R ", 4 + 2 * page)).collect();
    let font = "/Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding";
    let resources = format!("/Resources<</Font<</F<<{font}>>/Odd<<{font}/ToUnicode 3 0 R>>>>>>");
    let mut objects = vec![
        b"<</Type/Catalog/Pages 2 0 R>>".to_vec(),
        format!(
            "<</Type/Pages/Kids[{kids}]/Count {}/MediaBox[0 0 612 792]{resources}>>",
            contents.len()
        )
        .into(),
        stream("", b"begincmap 1 beginbfchar <41> <41> endbfchar endcmap"),
    ];
    for content in contents {
        objects.extend([
            format!("<</Type/Page/Parent 2 0 R/Contents {} 0 R>>", objects.len() + 2).into(),
            content,
        ]);
    }
    let (mut file, count) = (b"%PDF-1.4\n".to_vec(), objects.len() + 1);
    let mut table = format!("xref\n0 {count}\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file.extend([format!("{number} 0 obj\n").as_bytes(), &object, b"\nendobj\n"].concat());
    }
    file.extend(
        format!("{table}trailer<</Size {count}/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", file.len())
            .bytes(),
    );
    file
}
