//! Writes MathML as TeX.

use super::dom::{Node, NodeExt};

pub(super) fn to_tex(math: Node<'_>) -> String {
    let is_tex = |node: &Node<'_>| {
        node.tag() == "annotation" && node.attr("encoding").is_some_and(|name| name.contains("tex"))
    };
    let source = math.descendants().find(is_tex).map(NodeExt::text);
    source.or_else(|| math.attr("alttext").map(str::to_owned)).unwrap_or_else(|| convert(math))
}

fn convert(node: Node<'_>) -> String {
    let parts: Vec<_> =
        node.children().filter(|child| !child.tag().is_empty()).map(convert).collect();
    let part = |index: usize| parts.get(index).map_or("", String::as_str);
    let group = |index: usize| match part(index) {
        single if single.chars().count() == 1 => single.to_owned(),
        several => format!("{{{several}}}"),
    };
    match node.tag() {
        "annotation" | "annotation-xml" | "mphantom" => String::new(),
        "mspace" => " ".to_owned(),
        "mtext" => format!("\\text{{{}}}", node.text()),
        "mfrac"
            if node.attr("linethickness").is_some_and(|it| it.trim_end_matches("px") == "0") =>
        {
            format!("{{{} \\atop {}}}", part(0), part(1))
        }
        "mfrac" => format!("\\frac{{{}}}{{{}}}", part(0), part(1)),
        "msqrt" => format!("\\sqrt{{{}}}", parts.concat()),
        "mroot" => format!("\\sqrt[{}]{{{}}}", part(1), part(0)),
        "msup" | "mover" => format!("{}^{}", group(0), group(1)),
        "msub" | "munder" => format!("{}_{}", group(0), group(1)),
        "msubsup" | "munderover" => format!("{}_{}^{}", group(0), group(1), group(2)),
        "mmultiscripts" => {
            let before = node.children().filter(|child| !child.tag().is_empty());
            let split = before.take_while(|child| child.tag() != "mprescripts").count();
            let scripts = |from: usize, to: usize| -> String {
                (from..to)
                    .step_by(2)
                    .map(|at| format!("_{}^{}", group(at), group(at + 1)))
                    .collect()
            };
            format!("{{}}{}{}{}", scripts(split + 1, parts.len()), group(0), scripts(1, split))
        }
        "mfenced" => {
            let (open, close) =
                (node.attr("open").unwrap_or("("), node.attr("close").unwrap_or(")"));
            format!("{open}{}{close}", parts.join(node.attr("separators").unwrap_or(",")))
        }
        "mtable" => format!("\\begin{{matrix}}{}\\end{{matrix}}", parts.join(" \\\\ ")),
        "mtr" | "mlabeledtr" => parts.join(" & "),
        // The invisible operators mean "times" and "applied to".
        _ if parts.is_empty() => {
            node.text().trim().replace(['\u{2061}', '\u{2062}', '\u{2063}'], " ")
        }
        _ => parts.iter().fold(String::new(), |row, part| {
            let would_merge = row.ends_with(char::is_numeric) && part.starts_with(char::is_numeric);
            row + if would_merge { " " } else { "" } + part
        }),
    }
}
