"""What the stand-in is made from: the compiler's schema, and the SDE's for the driver's tables."""

import json
import os
import shutil
from functools import cache
from pathlib import Path

from maelstrom.dataplane.p4 import compiler, tofino
from maelstrom.system import paths

COMPILED = paths.ROOT / "targets/tofino"


@cache
def fixed_tables(chip):
    folder = Path(os.environ["SDE_INSTALL"], "share/bf_rt_shared")
    files = sorted(folder.glob(f"bf_rt_*_tf{2 if chip == 'tofino2' else 1}.json"))
    return [table for file in files for table in json.loads(file.read_text())["tables"]]


def pipeline(folder, chip="tofino", binary="B"):
    """A compiled folder with the real schemas. No stand-in runs a binary, so those are made up."""
    for pipe in tofino.PIPES:
        (folder / pipe).mkdir(parents=True, exist_ok=True)
        (folder / pipe / "context.json").write_text("C")
        (folder / pipe / f"{chip}.bin").write_text(binary)
    for name in (compiler.P4INFO, tofino.PROGRAM):
        shutil.copy(COMPILED / name, folder)
    return folder
