"""Builds Sluicegate's packages for this platform into target/dist. It publishes nothing.

The wheel, the npm package and the archive need maturin, and all hold the one binary that it builds.
"""

import argparse
import json
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import licences
from licences import ROOT

DIST = ROOT / "target" / "dist"
THIRD_PARTY = ROOT / "THIRD-PARTY-LICENSES.txt"
OWN_LICENCES = ["LICENSE-APACHE", "LICENSE-MIT"]
DOCUMENTS = [*OWN_LICENCES, "NOTICE.md", "README.md", THIRD_PARTY.name]
MAX_WHEEL_BYTES = 25_000_000

# Platforms have Node's names, since npm chooses a binary by them.
PLATFORMS = ["darwin-arm64", "darwin-x64", "linux-arm64", "linux-x64", "win32-x64"]
CPU = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "arm64": "arm64"}[
    platform.machine().lower()
]
PLATFORM = f"{sys.platform}-{CPU}"
PROGRAM = "sluicegate.exe" if sys.platform == "win32" else "sluicegate"


def read_toml(name: str) -> dict[str, dict[str, dict[str, str]]]:
    return tomllib.loads((ROOT / name).read_text(encoding="utf-8"))


VERSION = read_toml("Cargo.toml")["workspace"]["package"]["version"]


def run(program: str, *words: str | Path, folder: Path = ROOT) -> None:
    # On Windows npm is a script, which is found only by its full name.
    found = shutil.which(program) or sys.exit(f"{program} is not installed")
    subprocess.run([found, *words], cwd=folder, check=True)


@cache
def wheel() -> Path:
    licences.write(THIRD_PARTY)
    with tempfile.TemporaryDirectory() as scratch:
        # Rust links with LLD there, which can fold the copies of generic code into one.
        folding = ["--", "-Clink-arg=-Wl,--icf=all"] if PLATFORM == "linux-x64" else []
        options = ["--release", "--compression-level=9", "--out", scratch]
        run("maturin", "build", *options, *folding)
        [built] = Path(scratch).glob("*.whl")
        if (size := built.stat().st_size) > MAX_WHEEL_BYTES:
            sys.exit(f"{built.name} has {size} bytes, over {MAX_WHEEL_BYTES}")
        return Path(shutil.copy(built, DIST))


def fill(folder: Path) -> None:
    """Puts the wheel's binary and its licences into a new folder."""
    folder.mkdir()
    with zipfile.ZipFile(wheel()) as packed:
        [name] = [it for it in packed.namelist() if it.endswith(f"scripts/{PROGRAM}")]
        (folder / PROGRAM).write_bytes(packed.read(name))
    (folder / PROGRAM).chmod(0o755)
    for name in DOCUMENTS:
        shutil.copy(ROOT / name, folder)


def archive() -> None:
    name = f"sluicegate-{VERSION}-{PLATFORM}"
    with tempfile.TemporaryDirectory() as scratch:
        fill(Path(scratch, name))
        kind = "zip" if sys.platform == "win32" else "gztar"
        shutil.make_archive(str(DIST / name), kind, scratch, name)


def npm() -> None:
    """A launcher, and this platform's binary as a package that the launcher depends on."""

    def pack(folder: Path, name: str, **fields: object) -> None:
        manifest = {
            "name": name,
            "version": VERSION,
            "description": read_toml("pyproject.toml")["project"]["description"],
            "license": "(MIT OR Apache-2.0)",
            **fields,
        }
        (folder / "package.json").write_text(json.dumps(manifest, indent=2))
        run("npm", "pack", "--silent", "--pack-destination", DIST, folder=folder)

    with tempfile.TemporaryDirectory() as scratch:
        binary, launcher = Path(scratch, "binary"), Path(scratch, "launcher")
        fill(binary)
        libc = {"libc": ["glibc"]} if sys.platform == "linux" else {}
        pack(binary, f"sluicegate-{PLATFORM}", os=[sys.platform], cpu=[CPU], **libc)

        shutil.copytree(ROOT / "packaging" / "npm", launcher)
        for name in [*OWN_LICENCES, "README.md"]:
            shutil.copy(ROOT / name, launcher)
        pack(
            launcher,
            "sluicegate",
            bin={"sluicegate": "sluicegate.mjs"},
            engines={"node": ">=18"},
            optionalDependencies={f"sluicegate-{it}": VERSION for it in PLATFORMS},
        )


def crates() -> None:
    """Cargo's own check would build each crate from nothing, so `check.py crates` builds them once."""
    names = sorted(folder.name for folder in (ROOT / "crates").iterdir())
    chosen = [f"--package={name}" for name in names]
    run("cargo", "package", "--no-verify", "--allow-dirty", *chosen)
    for name in names:
        crate = ROOT / "target" / "package" / f"{name}-{VERSION}.crate"
        with tarfile.open(crate) as packed:
            files = {Path(file).name for file in packed.getnames()}
        if not files.issuperset(OWN_LICENCES):
            sys.exit(f"{name} lacks links to {' and '.join(OWN_LICENCES)}")
        shutil.copy(crate, DIST)


def run_chosen(description: str | None, jobs: list[Callable[[], object]]) -> None:
    """Runs the jobs that the command line names, or all of them."""
    by_name = {job.__name__: job for job in jobs}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("kinds", nargs="*", help=f"any of {', '.join(by_name)}")
    kinds = parser.parse_args().kinds or list(by_name)
    if unknown := set(kinds) - set(by_name):
        parser.error(f"there is no package called {unknown.pop()}")
    for kind in kinds:
        by_name[kind]()


if __name__ == "__main__":
    DIST.mkdir(parents=True, exist_ok=True)
    run_chosen(__doc__, [wheel, npm, archive, crates])
