"""Reads whole documents from `sluicegate docs`, for the benchmarks of its speed and accuracy."""

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from measure import Server, serve

FENCED = re.compile(r"<(untrusted-[\w-]+)[^>]*>\n(.*)\n</\1>", re.DOTALL)
PAGE_MARK = re.compile(r"^--- page \d+.* ---$", re.MULTILINE)


@dataclass
class Reading:
    """A document's text, with a form feed before each page, and the server's notes."""

    text: str = ""
    notes: list[str] = field(default_factory=list)
    failed: bool = False


def docs(binary: Path, files: list[Path]) -> AbstractContextManager[Server]:
    roots = [f"--root={folder}" for folder in sorted({file.parent for file in files})]
    return serve([binary, "docs", "--no-fetch", *roots])


def extract(server: Server, file: Path, **options: str) -> Reading:
    reading, parts = Reading(), []
    while True:
        try:
            result = server.call("extract", path=str(file), **options)
        except RuntimeError as error:
            return Reading(notes=[str(error)], failed=True)
        said = result["content"][0]["text"]
        lines = said.partition("<untrusted-")[0].splitlines()[1:]
        reading.notes += [line for line in lines if not line.startswith("More remains")]
        if fenced := FENCED.search(said):
            parts.append(PAGE_MARK.sub("\f", fenced[2]))
        if not (cursor := result.get("_meta", {}).get("sluicegate/cursor")):
            reading.text = "\n".join(parts)
            return reading
        options["cursor"] = cursor


def resolved(path: str) -> Path:
    return Path(path).resolve()
