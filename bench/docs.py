"""Measures the CPU of `sluicegate docs` beside pdftotext, markitdown and trafilatura.

Needs pdftotext and the packages in requirements.txt.
"""

import argparse
import resource
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import trafilatura  # type: ignore[import-not-found]
from docs_client import docs, extract, resolved
from markitdown import MarkItDown  # type: ignore[import-not-found]
from measure import cpu_seconds, print_table, result_of

STARTS = 5


def pdftotext(file: Path, *flags: str) -> str:
    command = ["pdftotext", "-q", *flags, str(file), "-"]
    output = subprocess.run(command, capture_output=True, check=False).stdout
    return output.decode(errors="replace")


def own_cpu() -> float:
    """The seconds that this process and its finished children have used."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def our_cpu(binary: Path, files: list[Path]) -> float:
    """The seconds that a new server and its parsers use to read all of the files."""
    with docs(binary, files) as server:
        for file in files:
            assert not extract(server, file).failed, file
        return cpu_seconds(server.pid)


def beside(
    binary: Path, files: list[Path], peer: Callable[[Path], object]
) -> list[float]:
    """Our milliseconds, the peer's, and the ratio, on the files that both can read."""
    with docs(binary, files) as server:
        files = [file for file in files if not extract(server, file).failed]
    peer(files[0])  # A library's start-up is not counted.
    read, theirs = [], 0.0
    for file in files:
        start = own_cpu()
        try:
            peer(file)
        except Exception as error:  # noqa: BLE001
            print(f"The peer cannot read {file.name}: {type(error).__name__}")
            continue
        theirs += own_cpu() - start
        read.append(file)
    ours = our_cpu(binary, read)
    return [len(read), ours * 1e3, theirs * 1e3, ours / theirs]


def one_page(binary: Path, file: Path, page: int) -> None:
    cases = {"cold": page, "warm, the next page": page + 1}
    times: dict[str, list[tuple[float, float]]] = {case: [] for case in cases}
    for _ in range(STARTS):
        with docs(binary, [file]) as server:
            result_of(server.request("tools/list"))
            for case, number in cases.items():
                start = time.perf_counter()
                assert extract(server, file, pages=str(number)).text.strip()
                middle = time.perf_counter()
                assert pdftotext(file, "-f", str(number), "-l", str(number))
                times[case].append((middle - start, time.perf_counter() - middle))
    medians = {case: map(median, zip(*pairs)) for case, pairs in times.items()}
    print_table(
        [f"One page of {file.name}", "Sluicegate (ms)", "pdftotext (ms)", "Ratio"],
        ([case, a * 1e3, b * 1e3, a / b] for case, (a, b) in medians.items()),
    )


def growth(binary: Path, pairs: list[list[Path]]) -> None:
    """What it costs to read a large document part by part, beside a small one like it."""
    rows: list[list[object]] = []
    for small, large in pairs:
        a, b = (
            median(our_cpu(binary, [file]) for _ in range(3)) for file in (small, large)
        )
        rows.append([large.name, a * 1e3, b * 1e3, b / a])
    print_table(["Document", "Small (ms)", "Large (ms)", "Ratio"], rows)


def article(file: Path) -> object:
    return trafilatura.extract(file.read_bytes(), output_format="markdown")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=resolved)
    for kind in "--pdfs", "--office", "--html":
        parser.add_argument(kind, type=resolved, nargs="+")
    parser.add_argument("--manual", type=resolved, help="a PDF to read one page of")
    parser.add_argument("--page", type=int, default=1200)
    parser.add_argument(
        "--growth", type=resolved, nargs=2, action="append", metavar=("SMALL", "LARGE")
    )
    args = parser.parse_args()
    peers: list[tuple[str, list[Path], Callable[[Path], object]]] = [
        ("pdftotext", args.pdfs, pdftotext),
        ("markitdown", args.office, MarkItDown().convert),
        ("trafilatura", args.html, article),
    ]
    rows = [
        [name, *beside(args.binary, files, peer)]
        for name, files, peer in peers
        if files
    ]
    print_table(
        ["Peer", "Files", "Sluicegate CPU (ms)", "Peer CPU (ms)", "Ratio"], rows
    )
    if args.manual:
        one_page(args.binary, args.manual, args.page)
    if args.growth:
        growth(args.binary, args.growth)


if __name__ == "__main__":
    main()
