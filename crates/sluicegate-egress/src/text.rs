//! Turns bytes into text, whatever encoding they were saved or sent in.

use crate::{Error, Response};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, ISO_2022_JP, REPLACEMENT, UTF_8, UTF_16BE, UTF_16LE};
use memchr::memmem;
use std::borrow::Cow;

/// How much of a text is examined for a declaration, or for a guess.
const SAMPLE_BYTES: usize = 64 << 10;

/// Text, and how it was read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Decoded<'a> {
    /// The text, without a byte-order mark. It borrows from bytes that were already UTF-8.
    pub text: Cow<'a, str>,
    /// The encoding's standard name, such as `windows-1252`.
    pub encoding: &'static str,
    /// Whether the encoding is a statistical guess, which can be wrong for a short text.
    pub is_guess: bool,
    /// Whether some bytes were not valid in that encoding, and became U+FFFD.
    pub has_errors: bool,
}

/// Decodes `bytes`, given the `Content-Type` that came with them, if any.
///
/// The first of these that applies decides the encoding:
///
/// 1. A byte-order mark, or the zero bytes of UTF-16.
/// 2. The `charset` of `content_type`, unless it names UTF-8 and the bytes plainly are not.
/// 3. UTF-8, if the bytes are that or nearly so. An editor that saves as UTF-8 leaves an older
///    declaration in place.
/// 4. An XML declaration or an HTML `<meta>`.
/// 5. A guess from the bytes, as a browser makes.
///
/// ```
/// use sluicegate_egress::text::decode;
///
/// assert_eq!(decode(b"caf\xe9", Some("text/csv; charset=latin1")).text, "café");
/// assert_eq!(decode(b"\xef\xbb\xbfplain", None).text, "plain");
/// ```
pub fn decode<'a>(bytes: &'a [u8], content_type: Option<&str>) -> Decoded<'a> {
    let known = known_encoding(bytes, content_type);
    let (text, encoding, has_errors) = known.unwrap_or_else(|| guess(bytes)).decode(bytes);
    Decoded { text, encoding: encoding.name(), is_guess: known.is_none(), has_errors }
}

impl Response {
    /// The whole body as text, read by [`decode`].
    pub async fn text(self) -> Result<String, Error> {
        let content_type = self.header("content-type").map(str::to_owned);
        let bytes = self.bytes().await?;
        Ok(decode(&bytes, content_type.as_deref()).text.into_owned())
    }
}

fn known_encoding(bytes: &[u8], content_type: Option<&str>) -> Option<&'static Encoding> {
    if let Some((encoding, _)) = Encoding::for_bom(bytes) {
        return Some(encoding);
    }
    if let Some(encoding) = unmarked_utf16(bytes) {
        return Some(encoding);
    }
    if let Some(header) = content_type.filter(|header| header.contains('='))
        && let Some(encoding) = named_after("charset", header.to_ascii_lowercase().as_bytes())
        && encoding != UTF_8
    {
        return Some(encoding);
    }
    if is_mostly_utf8(bytes) {
        // ISO-2022-JP is all ASCII, so only its escape sequence tells it apart.
        let mut escapes = memchr::memchr_iter(0x1b, bytes);
        let is_jis = escapes.any(|at| bytes[at..].starts_with(b"\x1b$B")) && bytes.is_ascii();
        return Some(if is_jis { ISO_2022_JP } else { UTF_8 });
    }
    // A declaration that could be read as ASCII is not in UTF-16.
    declared_in_markup(bytes).filter(|encoding| encoding.output_encoding() != UTF_8)
}

/// Spaces, digits and Latin letters in UTF-16 have a zero byte, always on the same side.
fn unmarked_utf16(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = &bytes[..bytes.len().min(1024)];
    memchr::memchr(0, start)?;
    let (units, _) = start.as_chunks::<2>();
    let zeros = |side: usize| units.iter().filter(|unit| unit[side] == 0).count();
    let is_usual = |many: usize, few: usize| many > 1 && many * 10 > units.len() && few * 8 < many;
    match (zeros(0), zeros(1)) {
        (first, second) if is_usual(second, first) => Some(UTF_16LE),
        (first, second) if is_usual(first, second) => Some(UTF_16BE),
        _ => None,
    }
}

/// One stray byte, or a cut in the last character, must not garble the rest of a UTF-8 text.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    if Encoding::utf8_valid_up_to(bytes) == bytes.len() {
        return true;
    }
    let (mut valid, mut invalid) = (0, 0);
    let mut last_invalid: &[u8] = &[];
    for chunk in bytes.utf8_chunks() {
        valid += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        last_invalid = chunk.invalid();
        invalid += usize::from(!last_invalid.is_empty());
    }
    let is_only_cut = invalid == 1 && !last_invalid.is_empty() && valid + last_invalid.len() > 1;
    is_only_cut || valid >= 2 * invalid
}

fn declared_in_markup(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = bytes[..bytes.len().min(SAMPLE_BYTES)].trim_ascii_start().to_ascii_lowercase();
    if !start.starts_with(b"<") {
        return None;
    }
    start.split(|&byte| byte == b'<').find_map(|rest| {
        let tag = rest.split(|&byte| byte == b'>').next()?;
        if tag.starts_with(b"?xml") {
            named_after("encoding", tag)
        } else {
            named_after("charset", tag.strip_prefix(b"meta")?)
        }
    })
}

/// The encoding in `key=name` or `key="name"`.
fn named_after(key: &str, text: &[u8]) -> Option<&'static Encoding> {
    let rest = &text[memmem::find(text, key.as_bytes())? + key.len()..];
    let rest = rest.trim_ascii_start().strip_prefix(b"=")?;
    let label = rest.split(|byte| b"\"'; /?".contains(byte)).find(|label| !label.is_empty())?;
    match label {
        // Windows and Python use these names, which the web's list lacks.
        b"cp932" => Some(encoding_rs::SHIFT_JIS),
        b"cp936" => Some(encoding_rs::GBK),
        b"cp949" => Some(encoding_rs::EUC_KR),
        b"cp950" => Some(encoding_rs::BIG5),
        // Servers send this as a default, and it says nothing about other bytes.
        b"us-ascii" | b"ascii" => None,
        _ => Encoding::for_label(label).filter(|&encoding| encoding != REPLACEMENT),
    }
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    // Lines of plain ASCII tell the detector nothing, and may be nearly all of a large file.
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let mut room = SAMPLE_BYTES;
    for line in bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.is_ascii()) {
        let start = Encoding::ascii_valid_up_to(line).saturating_sub(16);
        let sample = &line[start..line.len().min(start + room)];
        detector.feed(sample, false);
        room -= sample.len();
        if room == 0 {
            break;
        }
    }
    detector.feed(&[], room > 0);
    detector.guess(None, Utf8Detection::Deny)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_is_obeyed() {
        let late = [b"<html>", &[b' '; 2_000][..], b"<META CHARSET='koi8-r'>\xc4\xc1"].concat();
        for (bytes, content_type, end) in [
            (&b"\xe4\xe0"[..], Some("text/csv; Charset=\"Windows-1251\""), "да"),
            (b"\xef\xbb\xbfcaf\xc3\xa9", Some("text/plain; charset=latin1"), "café"),
            (b"<?xml version='1.0' encoding='ISO-8859-15'?>\xa4", Some("text/xml"), ">€"),
            (b"\x90\x85", Some("text/plain;charset=cp932"), "水"),
            (&late, None, ">да"),
        ] {
            let decoded = decode(bytes, content_type);
            assert!(decoded.text.ends_with(end), "{decoded:?}");
            assert!(!decoded.is_guess && !decoded.has_errors, "{decoded:?}");
        }
    }

    #[test]
    fn a_declaration_that_the_bytes_contradict_is_not() {
        assert_eq!(
            decode("<meta charset=latin1>é".as_bytes(), None).text,
            "<meta charset=latin1>é"
        );
        assert_eq!(
            decode(b"Gr\xfc\xdfe f\xfcr", Some("text/xml; charset=utf-8")).text,
            "Grüße für"
        );
        assert_eq!(decode("é".as_bytes(), Some("text/plain; charset=us-ascii")).text, "é");
    }

    #[test]
    fn legacy_encodings_are_guessed_and_marked() {
        for (text, encoding) in [
            ("item;price\ncafé “noir”;€3\n", encoding_rs::WINDOWS_1252),
            ("品名,数\n水門,3\n", encoding_rs::SHIFT_JIS),
            ("имя;город\nИван;Москва\n", encoding_rs::WINDOWS_1251),
        ] {
            let long = "1,2\n".repeat(SAMPLE_BYTES) + text;
            let (bytes, ..) = encoding.encode(&long);
            let decoded = decode(&bytes, None);
            assert!(decoded.text == long && decoded.is_guess, "{}", decoded.encoding);
        }
    }

    #[test]
    fn utf16_needs_no_mark() {
        for text in ["café au lait\r\n", "\u{feff}水門", "имя; город\r\n"] {
            for order in [u16::to_le_bytes, u16::to_be_bytes] {
                let bytes: Vec<u8> = text.encode_utf16().flat_map(order).collect();
                assert_eq!(decode(&bytes, None).text, text.trim_start_matches('\u{feff}'));
            }
        }
    }

    #[test]
    fn damage_to_utf8_stays_where_it_is() {
        let stray = decode(b"\xc3\xa9t\xc3\xa9 \xff!", None);
        assert_eq!((&*stray.text, stray.has_errors), ("été \u{fffd}!", true));
        assert_eq!(decode(&"é水".as_bytes()[..3], None).text, "é\u{fffd}");
    }
}
