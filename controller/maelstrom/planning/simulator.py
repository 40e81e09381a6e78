"""Runs `maelstrom-simulator`."""

import json
import subprocess

from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json
from maelstrom.system import paths


def run(trial: Json, *words: str) -> Json:
    command = [str(paths.binary("maelstrom-simulator")), *words]
    done = subprocess.run(command, input=json.dumps(trial), capture_output=True, text=True)
    if done.returncode:
        raise MaelstromError(f"the simulation failed: {done.stderr.strip()}")
    found: Json = json.loads(done.stdout)
    return found
