"""Starting the `dpdk` target's switch, and what it takes on its control socket."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Tls
from maelstrom.system import lines, paths

PROGRAM = "maelstrom-dpdk"
_TIMEOUT = 5


def missing_tools() -> list[str]:
    try:
        program = paths.binary(PROGRAM)
    except MaelstromError:
        return [PROGRAM]
    # A wheel's program is linked to the DPDK of the machine that built it.
    if paths.INSTALLED and subprocess.run([program, "--version"], capture_output=True).returncode:
        return [f"the DPDK libraries that {program} was built with"]
    return []


def switch_command(
    interfaces: Mapping[int, str],
    address: str | None = None,
    control: Path | None = None,
    tls: Tls | None = None,
) -> list[str]:
    command = [str(paths.binary(PROGRAM))]
    command += (f"--interface={port}@{name}" for port, name in interfaces.items())
    if address:
        command.append(f"--listen={address}")
    if control:
        command.append(f"--control={control}")
    if tls:
        command += [f"--tls-cert={tls.cert}", f"--tls-key={tls.key}", f"--tls-ca={tls.ca}"]
    return command


def limit_port(control: Path, port: int, bits_per_second: int) -> None:
    """A rate of 0 lifts the limit."""
    request = {"op": "limit", "port": port, "bits_per_second": bits_per_second}
    lines.ask(control, request, _TIMEOUT)


def drops(control: Path) -> dict[str, int]:
    """Frames that the switch dropped outside its pipeline, by reason."""
    return dict(lines.ask(control, {"op": "status"}, _TIMEOUT)["dropped"])
