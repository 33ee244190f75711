//! Shows a cell's number as its spreadsheet does.

use super::font::Font;
use super::package::{XmlExt, parse};
use ssfmt::{DateSystem, FormatOptions, NumberFormat};
use std::collections::HashMap;

#[derive(Default)]
pub(super) struct CellStyles {
    /// By the index that a cell gives.
    styles: Vec<CellStyle>,
    options: FormatOptions,
}

struct CellStyle {
    /// `None` stands for General.
    format: Option<NumberFormat>,
    font: Font,
}

impl CellStyles {
    pub(super) fn new(xml: Option<&str>, counts_from_1904: bool) -> Result<Self, String> {
        let mut all = Self::default();
        if counts_from_1904 {
            all.options.date_system = DateSystem::Date1904;
        }
        let Some(document) = xml.map(parse).transpose()? else { return Ok(all) };
        let list = |name| {
            let list = document.root_element().child(name);
            list.into_iter().flat_map(|list| list.children()).filter(|item| item.is_element())
        };
        let custom: HashMap<_, _> = list("numFmts")
            .filter_map(|it| it.attr("numFmtId").zip(it.attr("formatCode")))
            .collect();
        let fonts: Vec<_> = list("fonts").map(Font::from_xlsx).collect();
        for style in list("cellXfs") {
            let id = style.attr("numFmtId").unwrap_or("0");
            let code = custom.get(id).copied().or_else(|| built_in(id.parse().ok()?));
            let code = code.filter(|code| !code.eq_ignore_ascii_case("general") && *code != "@");
            let font = style.attr("fontId").and_then(|id| fonts.get(id.parse::<usize>().ok()?));
            all.styles.push(CellStyle {
                format: code.and_then(|code| NumberFormat::parse(code).ok()),
                font: font.copied().unwrap_or_default(),
            });
        }
        Ok(all)
    }

    pub(super) fn font(&self, style: usize) -> Font {
        self.styles.get(style).map(|style| style.font).unwrap_or_default()
    }

    fn apply(&self, format: &NumberFormat, number: f64) -> Option<String> {
        // A spreadsheet rounds 1.005 up, although the nearest binary number is just below it.
        let is_nudged = number.fract() != 0.0 && number.abs() < 1e12 && !format.is_date_format();
        let number = if is_nudged { number * (1.0 + 2.0 * f64::EPSILON) } else { number };
        let shown = format.try_format(number, &self.options).ok()?;
        let is_zero = shown.contains('0') && !shown.contains(|c| matches!(c, '1'..='9'));
        let shown = if is_zero { shown.trim_start_matches('-') } else { &shown };
        Some(shown.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    pub(super) fn show(&self, stored: &str, style: usize) -> String {
        let Ok(number) = stored.trim().parse::<f64>() else { return stored.to_owned() };
        let format = self.styles.get(style).and_then(|style| style.format.as_ref());
        match format.and_then(|format| self.apply(format, number)) {
            Some(shown) => shown,
            None if stored.bytes().all(|byte| byte.is_ascii_digit()) => stored.to_owned(),
            None => general(number),
        }
    }
}

/// The fifteen digits that a spreadsheet keeps. It shows fewer only in a narrow column.
fn general(number: f64) -> String {
    let rounded: f64 = format!("{number:.14e}").parse().unwrap_or(number);
    if rounded == 0.0 || (1e-9..1e21).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:E}")
    }
}

/// Some formats follow the reader's country. Those show as ISO dates, and with no currency sign.
fn built_in(id: u32) -> Option<&'static str> {
    Some(match id {
        14 | 27..=31 | 36 | 50..=58 => "yyyy-mm-dd",
        22 => "yyyy-mm-dd h:mm",
        32 | 34 => "h:mm",
        33 | 35 => "h:mm:ss",
        47 => "mm:ss.0",
        5 | 6 | 41 | 42 => "#,##0;(#,##0)",
        7 | 8 | 43 | 44 => "#,##0.00;(#,##0.00)",
        _ => ssfmt::format_code_from_id(id)?,
    })
}
