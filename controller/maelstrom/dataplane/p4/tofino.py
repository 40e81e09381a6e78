"""Compiles and assembles the Tofino pipeline, and reads what it takes of the chip."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json

ARCHITECTURES = {"tofino": "tna", "tofino2": "t2na"}
PIPES = ("front", "coder")
PROGRAM = "bfrt.json"
# How a parser's `select` on packet bytes looks in assembly. Both pipes have some.
_SELECT = re.compile(r"^ +match: \[ (byte|half)", re.MULTILINE)


def _find(*names: str) -> str:
    for name in names:
        if found := shutil.which(name):
            return found
    raise MaelstromError(f"{' or '.join(names)} is not on PATH: see targets/tofino/README.md")


def _run(command: list[str | Path], folder: Path) -> None:
    result = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if result.returncode:
        raise MaelstromError(f"{command[0]} failed:\n{result.stdout}")


def build(target: str, top: Path, p4info: Path, out: Path) -> None:
    # The vendor's driver first: a p4c beside it is seldom built with the Tofino back end.
    compiler, assembler = _find("bf-p4c", "p4c"), _find("bfas")
    command: list[str | Path] = [compiler, "--target", target, "--arch", ARCHITECTURES[target]]
    # Stratum knows P4Runtime's own counters and registers, not the chip's. `-g` writes the reports.
    command += ["--p4runtime-files", p4info, "--p4runtime-force-std-externs", "-g"]
    # The open driver fails on its way to the assembler, so `-S` stops it short of that.
    _run([*command, "-S", "-o", out, top.name], top.parent)
    for offset, pipe in enumerate(PIPES):
        if not _SELECT.search((out / pipe / f"{top.stem}.bfa").read_text()):
            raise MaelstromError(
                f"{compiler} has dropped the parsers' selects, so its output would not work: "
                "see targets/tofino/README.md"
            )
        options = ["--target", target, f"--table-handle-offset{offset}", "-o", pipe]
        _run([assembler, *options, f"{pipe}/{top.stem}.bfa"], out)


def _pipe_usage(logs: Path) -> dict[str, tuple[int, int]]:
    mau = json.loads((logs / "resources.json").read_text())["resources"]["mau"]
    stages, first = mau["nStages"], mau["mau_stages"][0]

    def used(kind: str, units: str) -> int:
        return sum(len(stage[kind][units]) for stage in mau["mau_stages"])

    def grid(kind: str, across: str) -> int:
        return int(stages * first[kind]["nRows"] * first[kind][across])

    # Each attempt at allocation leaves a summary, and the last is the one that stood.
    summary = max(
        logs.glob("phv_allocation_summary_*.log"), key=lambda log: int(log.stem.split("_")[-1])
    )
    overall = next(line for line in summary.read_text().splitlines() if "Overall PHV" in line)
    numbers = [int(cell) for cell in re.findall(r"\|\s*(\d+)", overall)]
    return {
        "stages": (
            sum(bool(stage["logical_tables"]["ids"]) for stage in mau["mau_stages"]),
            stages,
        ),
        "phv_bits": (numbers[1], numbers[-1]),
        "sram_blocks": (used("rams", "srams"), grid("rams", "nColumns")),
        "tcam_blocks": (used("tcams", "tcams"), grid("tcams", "nColumns")),
        "stateful_alus": (used("meter_alus", "meters"), stages * first["meter_alus"]["nAlus"]),
    }


def usage(folder: Path) -> Json:
    """By pipe and resource, what is used and what there is, from the compiler's own reports."""
    try:
        return {pipe: _pipe_usage(folder / pipe / "logs") for pipe in PIPES}
    except (OSError, KeyError, ValueError, StopIteration) as error:
        raise MaelstromError(f"cannot read the compiler's reports in {folder}: {error!r}") from None
