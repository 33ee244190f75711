"""Gathers the licence of every crate that is linked into `sluicegate` into one file."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LICENCE_NAME = re.compile(
    r"(un)?licen[cs]e|copying|copyright|notice|.*[-_.]licen[cs]e", re.IGNORECASE
)
CODE_SUFFIXES = {".rs", ".py", ".c", ".h", ".sh", ".go", ".cmake"}
NOT_LINKED = {"tests", "benches", "examples", "fuzz", ".github"}
RULE = "=" * 100
INTRODUCTION = """\
The sluicegate binary links the Rust standard library (MIT OR Apache-2.0, by the Rust Project's
contributors) and the crates below. Each text follows the crates that it came from. The source of
each crate is on crates.io, at that version."""


def cargo(*words: str) -> str:
    command = ["cargo", *words, "--locked"]
    return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")


def linked_crates() -> list[dict[str, Any]]:
    """What this platform's binary links. Macros and build tools leave no code of their own in it."""
    edges = "--edges=normal,no-proc-macro"
    tree = cargo("tree", "--package=sluicegate-cli", edges, "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    crates = json.loads(cargo("metadata", "--format-version=1"))["packages"]
    return [
        crate
        for crate in crates
        if crate["source"] and (crate["name"], "v" + crate["version"]) in linked
    ]


def licence_files(folder: Path) -> list[Path]:
    """At any depth, since a crate that bundles C code keeps that code's licence beside it."""
    found = []
    for file in sorted(folder.rglob("*")):
        parts = file.relative_to(folder).parts
        if (
            file.is_file()
            and file.suffix not in CODE_SUFFIXES
            and NOT_LINKED.isdisjoint(parts)
            and any(LICENCE_NAME.match(part) for part in parts)
        ):
            found.append(file)
    return found


def standard_text(crate: dict[str, Any], crates: list[dict[str, Any]]) -> str:
    """For a crate that names its licence and ships no copy of it."""
    choices = re.split(r" OR |/", crate["license"] or "")
    if "Apache-2.0" in choices:
        return (ROOT / "LICENSE-APACHE").read_text(encoding="utf-8")
    if "MIT" in choices:
        holders = ", ".join(crate["authors"]) or f"The authors of {crate['name']}"
        ours = (ROOT / "LICENSE-MIT").read_text(encoding="utf-8")
        return f"Copyright (c) {holders}\n\n{ours[ours.index('Permission is') :]}"
    # The MPL names no holder, so another crate's copy serves.
    for other in crates:
        copy = Path(other["manifest_path"]).with_name("LICENSE")
        if crate["license"] == other["license"] == "MPL-2.0" and copy.is_file():
            return copy.read_text(encoding="utf-8")
    sys.exit(f"{crate['name']} is under {crate['license']}, and has no licence file")


def write(output: Path) -> None:
    sources: dict[str, list[str]] = defaultdict(list)
    crates = linked_crates()
    for crate in crates:
        folder = Path(crate["manifest_path"]).parent
        label = f"{crate['name']} {crate['version']} ({crate['license']})"
        files = licence_files(folder)
        for file in files:
            text = file.read_text(encoding="utf-8", errors="replace").strip()
            sources[text].append(f"{label}: {file.relative_to(folder).as_posix()}")
        # A nested file covers only what is beside it.
        tops = [file.relative_to(folder).parts[0] for file in files]
        if not any(LICENCE_NAME.match(top) for top in tops):
            sources[standard_text(crate, crates).strip()].append(
                f"{label}: the standard text"
            )
    sections = [
        "\n".join([RULE, *labels, RULE, text]) for text, labels in sources.items()
    ]
    output.write_text("\n\n".join([INTRODUCTION, *sections]) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
