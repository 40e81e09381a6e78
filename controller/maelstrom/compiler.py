"""Compiles the P4 sources, and finds the result."""

import hashlib
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from maelstrom import paths
from maelstrom.errors import MaelstromError

SOURCES = paths.CHECKOUT / "p4src"
P4INFO = "p4info.txtpb"
STAMP = "sources.sha256"


@dataclass(frozen=True)
class Build:
    compiler: str
    # Folders under p4src. The first has the top file.
    folders: tuple[str, ...]
    program: str


BUILDS = {"bmv2": Build("p4c-bm2-ss", ("v1model", "shared"), "maelstrom.json")}


@dataclass(frozen=True)
class Pipeline:
    p4info: Path
    program: Path


def digest(target: str) -> str:
    total = hashlib.sha256()
    for folder in BUILDS[target].folders:
        for file in sorted((SOURCES / folder).glob("*.p4")):
            total.update(f"{folder}/{file.name}\0{file.read_text()}\0".encode())
    return total.hexdigest()


def locate(target: str, folder: Path | None = None) -> Pipeline:
    folder = folder or paths.pipeline_dir(target)
    pipeline = Pipeline(folder / P4INFO, folder / BUILDS[target].program)
    for file in (pipeline.p4info, pipeline.program):
        if not file.is_file():
            raise MaelstromError(f"{file} is missing: run `maelstrom compile {target}`")
    return pipeline


def ensure(target: str) -> Pipeline:
    """Compile, unless the last result is of these very sources."""
    build, folder, wanted = BUILDS[target], paths.pipeline_dir(target), digest(target)
    stamp = folder / STAMP
    if stamp.exists() and stamp.read_text().strip() == wanted:
        return locate(target)
    if not shutil.which(build.compiler):
        raise MaelstromError(f"{build.compiler} is not on PATH: see targets/{target}/README.md")

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        command = [build.compiler, "--p4runtime-files", out / P4INFO, "-o", out / build.program]
        # A relative path keeps the checkout's place out of the program, and so out of its cookie.
        result = subprocess.run(
            [*map(str, command), f"{build.folders[0]}/maelstrom.p4"],
            cwd=SOURCES,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise MaelstromError(f"{build.compiler} failed:\n{result.stderr}")
        folder.mkdir(parents=True, exist_ok=True)
        for file in out.iterdir():
            shutil.copyfile(file, folder / file.name)
    stamp.write_text(wanted + "\n")
    return locate(target)
