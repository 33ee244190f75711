"""Lists the functions that the binary runs as a server, for the linker to put side by side.

    python bench/link_order.py target/release

It runs some of the benchmark's rows with the binary under callgrind. `cargo xtask link-order`
builds what that needs.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

LIST = Path(__file__).parent.parent / "crates/sluicegate-cli/link-order.txt"
ROWS = (
    "gateway, to + with 10 sources + fastmcp, 400 b + linked account, 400 b + with cel"
)
# A function that is called less often than this serves only to start, or to open a connection.
HOT_CALLS = 300
# Functions in C and in Rust. The linker's script matches whatever the compiler adds after a dot.
FUNCTION = re.compile(r"_ZN[\w$.]+?17h[0-9a-f]{16}E|_R\w+|_?mi_\w+")


def record(built: Path, folder: Path) -> None:
    programs = folder / "programs"
    programs.mkdir()
    for program in built.iterdir():
        if program.name != "sluicegate":
            (programs / program.name).symlink_to(program)
    # The benchmark kills its servers, so the counts are written as they go.
    command = [
        *[
            "valgrind",
            "--quiet",
            "--tool=callgrind",
            "--demangle=no",
            "--dump-every-bb=2000000",
        ],
        f"--callgrind-out-file={folder}/counts.%p",
        str(built / "sluicegate"),
    ]
    (programs / "sluicegate").write_text(
        f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'
    )
    (programs / "sluicegate").chmod(0o755)
    environment = {**os.environ, "BENCH_BINARIES": str(programs)}
    subprocess.run([built / "sluicegate-bench", ROWS], env=environment, check=True)


def count_calls(dump: Path, calls: Counter[str]) -> None:
    """A dump spells each name once, and refers to it by number after that."""
    names: dict[str, str] = {}
    callee = ""
    for line in dump.read_text(errors="replace").splitlines():
        if named := re.match(r"c?fn=\((\d+)\) ?(.*)", line):
            callee = names.setdefault(named[1], named[2])
        elif line.startswith("calls=") and (function := FUNCTION.match(callee)):
            calls[function[0]] += int(line.removeprefix("calls=").split()[0])


def main() -> None:
    calls: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        record(Path(sys.argv[1]).resolve(), Path(folder))
        for dump in Path(folder).glob("counts.*"):
            count_calls(dump, calls)
    hot = sorted(name for name, count in calls.items() if count >= HOT_CALLS)
    others = sorted(calls.keys() - hot)
    if not hot or not others:
        sys.exit("callgrind counted no calls")
    LIST.write_text("\n".join([*hot, "", *others, ""]))


if __name__ == "__main__":
    main()
