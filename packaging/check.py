"""Installs each package of target/dist outside the checkout, and serves a document with it."""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from build import DIST, PLATFORM, PROGRAM, THIRD_PARTY, VERSION, run, run_chosen
from licences import ROOT

IS_WINDOWS = sys.platform == "win32"


def serve_a_document(program: Path, folder: Path) -> None:
    """Writes a gateway's file and reads a PDF through that gateway, with no Rust on the PATH."""
    folders = os.environ["PATH"].split(os.pathsep)
    path = os.pathsep.join(it for it in folders if not shutil.which("cargo", path=it))

    def sluicegate(*words: str | Path) -> str:
        environment = {**os.environ, "PATH": path}
        return subprocess.check_output(
            [program, *words], cwd=folder, env=environment, encoding="utf-8", timeout=60
        )

    (folder / "papers").mkdir()
    shutil.copy(ROOT / "samples" / "sluice.pdf", folder / "papers")
    sluicegate("init", "papers")
    text = sluicegate(
        "call", "papers_extract", "path=sluice.pdf", "--", program, "serve"
    )
    assert (
        "--- page 2" in text and "sluice" in text.partition("--- page 1")[2].lower()
    ), text
    print(f"ok: {program.relative_to(folder)}")


def has_licences(folder: Path) -> None:
    [file] = folder.rglob(THIRD_PARTY.name)
    # AWS-LC is C code, whose licence lies below its crate's folder.
    assert "aws-lc/LICENSE" in file.read_text(encoding="utf-8")
    for name in "LICENSE-APACHE", "LICENSE-MIT", "NOTICE.md":
        assert file.with_name(name).is_file(), name


def wheel() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        venv.create(folder / "venv", with_pip=True)
        scripts = folder / "venv" / ("Scripts" if IS_WINDOWS else "bin")
        run(
            str(scripts / "pip"),
            "install",
            "--quiet",
            "--no-index",
            "--find-links",
            DIST,
            f"sluicegate=={VERSION}",
        )
        has_licences(folder)
        serve_a_document(scripts / PROGRAM, folder)


def npm() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "package.json").write_text("{}")
        packages = [
            DIST / f"sluicegate{it}-{VERSION}.tgz" for it in ("", f"-{PLATFORM}")
        ]
        run(
            "npm",
            "install",
            "--offline",
            "--no-audit",
            "--no-fund",
            *packages,
            folder=folder,
        )
        has_licences(folder)
        name = "sluicegate.cmd" if IS_WINDOWS else "sluicegate"
        serve_a_document(folder / "node_modules" / ".bin" / name, folder)


def archive() -> None:
    name = f"sluicegate-{VERSION}-{PLATFORM}"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.unpack_archive(
            DIST / (name + (".zip" if IS_WINDOWS else ".tar.gz")), folder
        )
        has_licences(folder)
        serve_a_document(folder / name / PROGRAM, folder)


def crates() -> None:
    """The unpacked crates stand in for the registry's. It is a whole debug build."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        patches = []
        for crate in DIST.glob(f"*-{VERSION}.crate"):
            shutil.unpack_archive(crate, folder, "gztar")
            name = crate.stem.removesuffix(f"-{VERSION}")
            patches.append(
                f"--config=patch.crates-io.{name}.path='{folder / crate.stem}'"
            )
        cli = folder / f"sluicegate-cli-{VERSION}"
        run(
            "cargo",
            "install",
            "--debug",
            "--path",
            cli,
            "--root",
            folder,
            *patches,
            folder=folder,
        )
        serve_a_document(folder / "bin" / PROGRAM, folder)


if __name__ == "__main__":
    run_chosen(__doc__, [wheel, npm, archive, crates])
