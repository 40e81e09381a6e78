"""Builds the Rust programs for a wheel, and puts them in it with the files needed at run time."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUNDLED = ("p4src", "targets", "deploy/systemd", "deploy/alerts.yaml", "deploy/site.yaml.template")
PROGRAMS = ("bench", "helper", "link", "pcap", "simulator")
WITHOUT_DPDK = ("--exclude", "maelstrom-dpdk", "--exclude", "maelstrom-swx")


class Bundle(BuildHookInterface[Any]):
    @property
    def _is_set_up(self) -> bool:
        return Path(self.root, ".venv/bin/python").exists()

    def dependencies(self) -> list[str]:
        """The dpdk switch takes P4Runtime's definitions from finsy, by default the checkout's."""
        return [] if self._is_set_up else ["finsy>=0.30,<0.31"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        if not shutil.which("cargo"):
            raise SystemExit("Building Maelstrom needs cargo, from Rust 1.89 or later, on PATH.")
        if not self._is_set_up:
            os.environ.setdefault("MAELSTROM_PYTHON", sys.executable)
        target = Path(self.root, "helper/target")
        build = ["cargo", "build", "--release", "--locked", "--workspace", f"--target-dir={target}"]

        def succeeds(*command: str) -> bool:
            found = shutil.which(command[0])
            return bool(found) and not subprocess.run(command, cwd=target.parent).returncode

        programs = list(PROGRAMS)
        if succeeds("pkg-config", "--atleast-version=22.11", "libdpdk") and succeeds(*build):
            programs.append("dpdk")
        elif not succeeds(*build, *WITHOUT_DPDK):
            raise SystemExit("cargo could not build Maelstrom's programs.")

        included = {f"helper/target/release/maelstrom-{p}": f"bin/maelstrom-{p}" for p in programs}
        for source, place in (included | {name: name for name in BUNDLED}).items():
            build_data["force_include"][source] = f"maelstrom/bundle/{place}"
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
