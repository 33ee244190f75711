"""Compares what `sluicegate docs` reads with what other readers, or people's labels, say is there.

Needs pdftotext and the packages in requirements.txt.
"""

import argparse
import json
import re
import subprocess
import unicodedata
from collections import Counter
from pathlib import Path

import pypdfium2  # type: ignore[import-not-found]
from docs_client import docs, extract, resolved
from lxml import html  # type: ignore[import-untyped]
from measure import print_table

NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
LINK = re.compile(r"(?<!!)\[((?:[^\[\]]|\[[^\[\]]*\])*)\]\((?:[^\s()]|\([^\s()]*\))*\)")
IMAGE = re.compile(r"!\[[^\]]*\]\(\S*\)")


def words(text: str) -> Counter[str]:
    return Counter(
        re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())
    )


def numbers(text: str) -> Counter[str]:
    return Counter(NUMBER.findall(text))


def references(file: Path) -> tuple[str, str]:
    """The text according to pdftotext and to PDFium. It is empty where one fails."""
    command = ["pdftotext", "-q", str(file), "-"]
    poppler = subprocess.run(command, capture_output=True, check=False).stdout
    try:
        pages = [
            page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(file)
        ]
    except pypdfium2.PdfiumError:
        pages = []
    return poppler.decode(errors="replace"), "\f".join(pages).replace("\ufffe", "")


def pdfs(binary: Path, files: list[Path]) -> None:
    """Lists each file that loses words, and each number that neither reference has."""
    losses: list[list[object]] = []
    strangers: list[list[object]] = []
    kept_words = all_words = all_numbers = 0
    with docs(binary, files) as server:
        for file in files:
            reading = extract(server, file)
            poppler, pdfium = references(file)
            agreed = words(poppler) & words(pdfium)
            kept = (agreed & words(reading.text)).total()
            kept_words, all_words = kept_words + kept, all_words + agreed.total()
            if kept < 0.95 * agreed.total():
                notes = " ".join(reading.notes)[:100]
                losses.append([file.name, kept / agreed.total(), notes])
            # Neither reference reads links, comments or the values of fields.
            printed = re.sub(
                r"(?m)^\[(link|comment|form field|highlight).*", "", reading.text
            )
            ours = numbers(printed)
            all_numbers += ours.total()
            if only_ours := ours.keys() - numbers(poppler + " " + pdfium).keys():
                strangers.append(
                    [file.name, len(only_ours), " ".join(sorted(only_ours))]
                )
    print_table(["PDF", "Agreed words kept", "Notes"], losses)
    print_table(["PDF", "Numbers in neither reference", "Which"], strangers)
    print(
        f"{len(files)} files: {kept_words} of {all_words} agreed words, {all_numbers} numbers\n"
    )


def plain(markdown: str) -> str:
    text = LINK.sub(r"\1", IMAGE.sub("", markdown))
    return " ".join(re.sub(r"[*`]", "", text).split())


def articles(binary: Path, labels: Path) -> None:
    """Scores the pages of adbar/trafilatura, given its tests/evaldata.json."""
    cases = list(json.loads(labels.read_text()).values())
    folders = [labels.parent / "cache", labels.parent / "eval"]
    files = [
        next(p for f in folders if (p := f / case["file"]).exists()) for case in cases
    ]
    counts: dict[str, Counter[str]] = {
        "Markup removed": Counter(),
        "As returned": Counter(),
    }
    with docs(binary, files) as server:
        for file, case in zip(files, cases):
            markdown = extract(server, file).text
            for text, count in zip([plain(markdown), markdown], counts.values()):
                for kind in "with", "without":
                    count[kind] += sum(
                        " ".join(part.split()) in text for part in case[kind]
                    )
                count["wanted"] += len(case["with"])
    rows = []
    for name, count in counts.items():
        precision = count["with"] / (count["with"] + count["without"])
        recall = count["with"] / count["wanted"]
        rows.append(
            [name, precision, recall, 2 * precision * recall / (precision + recall)]
        )
    print_table([f"{len(files)} labelled pages", "Precision", "Recall", "F"], rows)


def manuals(binary: Path, files: list[Path]) -> None:
    """Looks for each table row within one line, and for each code block whole.

    A table of one row that holds lists or code only lays the page out, so it may take many lines.
    """
    layout = "count(../tr) = 1 and (.//ul or .//pre)"
    outside_menus = "[not(ancestor::nav or ancestor::*[@role='navigation' or starts-with(@class,'nav')])]"
    found: Counter[str] = Counter()
    total: Counter[str] = Counter()

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text))

    with docs(binary, files) as server:
        for file in files:
            text = extract(server, file).text
            lines = [
                letters(plain(line).replace("<br>", "")) for line in text.splitlines()
            ]
            whole = letters(text) + "".join(lines)
            page = html.parse(file)
            for kind, path, haystack in [
                (
                    "Table rows",
                    f"//tr[count(td|th) > 1][not({layout})]",
                    "\n".join(lines),
                ),
                (
                    "Rows that lay out a page",
                    f"//tr[count(td|th) > 1][{layout}]",
                    whole,
                ),
                ("Code blocks", "//pre", whole),
            ]:
                for element in page.xpath(path + outside_menus):
                    total[kind] += 1
                    if letters(element.text_content()) in haystack:
                        found[kind] += 1
                    else:
                        print(
                            "Missing from", file.name, repr(element.text_content()[:60])
                        )
    print_table(
        [f"{len(files)} pages", "Kept", "Of"],
        ([k, found[k], n] for k, n in total.items()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=resolved)
    parser.add_argument("--pdfs", type=resolved, nargs="+")
    parser.add_argument("--articles", type=resolved, metavar="EVALDATA")
    parser.add_argument("--manuals", type=resolved, nargs="+")
    args = parser.parse_args()
    if args.pdfs:
        pdfs(args.binary, args.pdfs)
    if args.articles:
        articles(args.binary, args.articles)
    if args.manuals:
        manuals(args.binary, args.manuals)


if __name__ == "__main__":
    main()
