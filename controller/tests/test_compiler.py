"""When the compiler is run. The PTF suite runs what the real one makes."""

import os
from concurrent.futures import ThreadPoolExecutor

from maelstrom.dataplane.p4 import compiler
from maelstrom.system import paths


def test_callers_that_come_together_share_one_run(tmp_path, monkeypatch):
    program = tmp_path / "p4c-bm2-ss"
    program.write_text(f'#!/bin/sh\necho run >>{tmp_path}/runs; sleep 0.3; touch "$2" "$4"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(paths, "pipeline_dir", lambda target: tmp_path / target)
    with ThreadPoolExecutor(3) as pool:
        [pipeline] = set(pool.map(compiler.ensure, ["bmv2"] * 3))
    assert pipeline.program.exists() and compiler.is_current("bmv2")
    assert (tmp_path / "runs").read_text() == "run\n"
