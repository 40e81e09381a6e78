"""Compiles and assembles the Tofino pipeline, and reads what it takes of the chip."""

import json
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json

ARCHITECTURES = {"tofino": "tna", "tofino2": "t2na"}
PIPES = ("front", "coder")
PROGRAM = "bfrt.json"
# What the switch knows it by.
NAME = "maelstrom"
# How a parser's `select` on packet bytes looks in assembly. Both pipes have some.
_SELECT = re.compile(r"^ +match: \[ (byte|half)", re.MULTILINE)


@dataclass(frozen=True)
class Image:
    """What a switch is given, from a compiled folder."""

    schema: bytes
    # By pipe, its context and its binary.
    pipes: dict[str, tuple[bytes, bytes]]

    @classmethod
    def read(cls, folder: Path) -> Self:
        pipes = {}
        for name in PIPES:
            binaries = sorted((folder / name).glob("tofino*.bin"))
            context = folder / name / "context.json"
            if not binaries or not context.is_file():
                raise MaelstromError(
                    f"{folder / name} lacks its binary or context: run `make tofino`"
                )
            pipes[name] = (context.read_bytes(), binaries[0].read_bytes())
        return cls((folder / PROGRAM).read_bytes(), pipes)

    def profiles(self, scopes: Mapping[str, list[int]]) -> list[Json]:
        """With the fields that Stratum and BF Runtime both have."""
        return [
            {"profile_name": name, "context": context, "binary": binary, "pipe_scope": scopes[name]}
            for name, (context, binary) in self.pipes.items()
        ]


def switchd_conf(target: str) -> Json:
    """For a folder that is copied to share/maelstrom of the SDE's installation."""
    # The driver refuses a pipe that the chip lacks, and every chip has these two.
    pipelines = [
        {
            "p4_pipeline_name": name,
            "context": f"share/{NAME}/{name}/context.json",
            "config": f"share/{NAME}/{name}/{target}.bin",
            "pipe_scope": [pipe],
        }
        for pipe, name in enumerate(PIPES)
    ]
    program = {
        "program-name": NAME,
        "bfrt-config": f"share/{NAME}/{PROGRAM}",
        "p4_pipelines": pipelines,
    }
    return {
        "chip_list": [{"chip_family": target.capitalize(), "instance": 0}],
        "p4_devices": [{"device-id": 0, "agent0": "lib/libpltfm_mgr.so", "p4_programs": [program]}],
    }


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
    (out / f"{NAME}.conf").write_text(json.dumps(switchd_conf(target), indent=2) + "\n")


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
