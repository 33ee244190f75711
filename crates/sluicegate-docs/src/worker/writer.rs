//! Writes structured text as Markdown, or as plain text that keeps what changes its meaning.
//!
//! Bold and italic are not marked. They seldom carry meaning, and their signs would split quotations.

use crate::normalize::{END_SCRIPT, SUBSCRIPT, SUPERSCRIPT, normalize};

#[derive(Clone, PartialEq)]
pub(super) enum Span {
    Code,
    Struck,
    Superscript,
    Subscript,
    Link(String),
}

/// White space and markup are held back until text follows, so empty elements leave no trace.
#[derive(Default)]
pub(super) struct Writer {
    out: String,
    is_markdown: bool,
    /// Whether everything must stay on one line, as in a table's cell.
    is_cell: bool,
    /// What each line begins with, inside lists and quotes.
    indent: String,
    /// What the next line begins with in its place, if it is the first of an item or a heading.
    first_line: Option<String>,
    pending_newlines: usize,
    pending_space: bool,
    spans: Vec<Span>,
    /// How many of the spans have had their opening written.
    opened: usize,
    /// The span that was closed last, and the length of the text before and after its closing.
    last_closed: Option<(Span, usize, usize)>,
}

impl Writer {
    pub(super) fn new(is_markdown: bool) -> Self {
        Self { is_markdown, ..Self::default() }
    }

    pub(super) fn finish(self) -> String {
        normalize(&self.out)
    }

    pub(super) fn is_cell(&self) -> bool {
        self.is_cell
    }

    /// Writes text, with each run of white space as one space.
    pub(super) fn text(&mut self, text: &str) {
        for (index, word) in text.split([' ', '\n', '\t', '\r', '\u{a0}']).enumerate() {
            self.pending_space |= index > 0;
            if !word.is_empty() {
                self.verbatim(word);
            }
        }
    }

    fn verbatim(&mut self, text: &str) {
        if self.pending_newlines > 0 || self.first_line.is_some() || self.out.is_empty() {
            self.start_line();
        } else if self.pending_space {
            self.out.push(' ');
        }
        self.pending_space = false;
        while let Some(span) = self.spans.get(self.opened) {
            match self.last_closed.take() {
                // Two neighbours of one style become one.
                Some((last, before, after)) if last == *span && after == self.out.len() => {
                    self.out.truncate(before);
                }
                _ => write_opening(span, &mut self.out),
            }
            self.opened += 1;
        }
        self.out += text;
    }

    fn start_line(&mut self) {
        let newlines = std::mem::take(&mut self.pending_newlines);
        if !self.out.is_empty() {
            self.out += match (self.is_cell, self.is_markdown) {
                (true, true) => "<br>",
                (true, false) => " ",
                (false, _) if newlines > 1 => "\n\n",
                (false, _) => "\n",
            };
        }
        match self.first_line.take() {
            Some(prefix) => self.out += &prefix,
            None if self.is_cell => {}
            None => self.out += &self.indent,
        }
    }

    fn close_spans(&mut self, keep: usize) {
        while self.opened > keep {
            self.opened -= 1;
            let (span, before) = (&self.spans[self.opened], self.out.len());
            match span {
                Span::Link(target) => self.out.extend(["](", target, ")"]),
                Span::Superscript | Span::Subscript => self.out.push(END_SCRIPT),
                _ => write_opening(span, &mut self.out),
            }
            self.last_closed = Some((span.clone(), before, self.out.len()));
        }
    }

    fn newlines(&mut self, count: usize) {
        self.close_spans(0);
        if self.first_line.is_none() {
            self.pending_newlines = self.pending_newlines.max(count);
        }
    }

    pub(super) fn line_break(&mut self) {
        self.newlines(self.pending_newlines + 1);
    }

    pub(super) fn paragraph(&mut self, content: impl FnOnce(&mut Self)) {
        self.newlines(2);
        content(self);
        self.newlines(2);
    }

    pub(super) fn line(&mut self, content: impl FnOnce(&mut Self)) {
        self.newlines(1);
        content(self);
        self.newlines(1);
    }

    pub(super) fn span(&mut self, span: Span, content: impl FnOnce(&mut Self)) {
        let is_script = |span: &Span| matches!(span, Span::Superscript | Span::Subscript);
        let changes_meaning = span == Span::Struck || is_script(&span);
        if is_script(&span) && self.spans.iter().any(is_script) {
            self.verbatim(if span == Span::Superscript { "^" } else { "_" });
            return content(self);
        }
        let is_inert = self.spans.iter().any(|outer| *outer == span || *outer == Span::Code);
        if self.spans.contains(&span) || (!changes_meaning && (is_inert || !self.is_markdown)) {
            return content(self);
        }
        self.spans.push(span);
        content(self);
        self.close_spans(self.spans.len() - 1);
        self.spans.pop();
    }

    /// Writes content whose first line begins with `first`, and whose others begin with `rest`.
    fn prefixed(&mut self, first: &str, rest: &str, content: impl FnOnce(&mut Self)) {
        let (outer_first, outer_indent) = (self.first_line.clone(), self.indent.len());
        self.first_line = Some(format!("{}{first}", outer_first.as_ref().unwrap_or(&self.indent)));
        self.indent += rest;
        content(self);
        self.indent.truncate(outer_indent);
        if self.first_line.is_some() {
            self.first_line = outer_first;
        }
    }

    pub(super) fn heading(&mut self, level: usize, content: impl FnOnce(&mut Self)) {
        if !self.is_markdown || self.is_cell {
            return self.paragraph(content);
        }
        let marker = "#".repeat(level.clamp(1, 6)) + " ";
        self.paragraph(|writer| writer.prefixed(&marker, "", content));
    }

    pub(super) fn quote(&mut self, content: impl FnOnce(&mut Self)) {
        self.paragraph(|writer| writer.prefixed("> ", "> ", content));
    }

    pub(super) fn list(&mut self, items: impl FnOnce(&mut Self)) {
        if self.indent.is_empty() {
            return self.paragraph(items);
        }
        self.pending_newlines = self.pending_newlines.min(1);
        self.line(items);
    }

    pub(super) fn item(&mut self, marker: &str, content: impl FnOnce(&mut Self)) {
        self.newlines(1);
        let (length, indent) = (self.out.len(), " ".repeat(marker.chars().count() + 1));
        self.prefixed(&format!("{marker} "), &indent, content);
        self.close_spans(0);
        if self.out.len() > length {
            self.pending_newlines = 1;
        }
    }

    pub(super) fn checkbox(&mut self, is_checked: bool) {
        self.text(if is_checked { " [x] " } else { " [ ] " });
    }

    pub(super) fn math(&mut self, tex: &str) {
        if !tex.trim().is_empty() {
            self.text(&format!("${}$", tex.trim()));
        }
    }

    pub(super) fn image(&mut self, description: &str, source: Option<&str>) {
        match (description.trim(), source) {
            ("", _) => {}
            (text, Some(source)) if self.is_markdown => self.text(&format!("![{text}]({source})")),
            (text, _) => self.text(&format!("[image: {text}]")),
        }
    }

    pub(super) fn code_block(&mut self, language: &str, code: &str) {
        let code = code.trim_matches('\n').trim_end();
        if code.is_empty() {
            return;
        }
        let mut fence = String::from(if self.is_markdown && !self.is_cell { "```" } else { "" });
        while !fence.is_empty() && code.contains(&fence) {
            fence.push('`');
        }
        let spans = self.suspend_spans();
        self.paragraph(|writer| {
            if !fence.is_empty() {
                writer.line(|writer| writer.verbatim(&format!("{fence}{language}")));
            }
            for line in code.lines() {
                writer.line(|writer| writer.verbatim(line));
            }
            writer.text(&fence);
        });
        self.spans = spans;
    }

    fn suspend_spans(&mut self) -> Vec<Span> {
        self.close_spans(0);
        std::mem::take(&mut self.spans)
    }

    /// The text of one cell, to pass to [`row`](Self::row). Striking out a row strikes its cells.
    pub(super) fn cell(&self, content: impl FnOnce(&mut Self)) -> String {
        let mut cell = Self { is_cell: true, ..Self::new(self.is_markdown) };
        cell.spans.extend(self.spans.iter().find(|span| **span == Span::Struck).cloned());
        content(&mut cell);
        cell.close_spans(0);
        cell.out
    }

    /// Writes a table, leaving out its empty rows.
    pub(super) fn table(&mut self, rows: &[Vec<String>]) {
        let length =
            |row: &[String]| row.iter().rposition(|cell| !cell.is_empty()).map(|at| at + 1);
        let width = rows.iter().filter_map(|row| length(row)).max().unwrap_or(0);
        let spans = self.suspend_spans();
        self.paragraph(|writer| {
            for (index, row) in rows.iter().filter(|row| length(row).is_some()).enumerate() {
                // Markdown pads short rows itself, so one very wide row does not widen the rest.
                let is_padded = index == 0 || width <= 32;
                writer.row(row, if is_padded { width } else { length(row).unwrap_or(0) });
                if index == 0 && writer.is_markdown && !writer.is_cell {
                    writer.row(&vec!["---".to_owned(); width], width);
                }
            }
        });
        self.spans = spans;
    }

    fn row(&mut self, cells: &[String], width: usize) {
        let mut line = String::from(if self.is_markdown { "| " } else { "" });
        for index in 0..width {
            let cell = cells.get(index).map_or("", String::as_str);
            if self.is_markdown {
                line.extend([&cell.replace('|', "\\|"), " | "]);
            } else {
                line.extend([cell, if self.is_cell { " | " } else { "\t" }]);
            }
        }
        self.line(|writer| writer.verbatim(line.trim_end()));
    }
}

fn write_opening(span: &Span, out: &mut String) {
    match span {
        Span::Code => out.push('`'),
        Span::Struck => *out += "~~",
        Span::Superscript => out.push(SUPERSCRIPT),
        Span::Subscript => out.push(SUBSCRIPT),
        Span::Link(_) => out.push('['),
    }
}
