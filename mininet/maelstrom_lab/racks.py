"""A site of the lab as a rack: several helpers, two controllers and an etcd."""

import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruamel.yaml import YAML

from maelstrom.system import lines, paths
from maelstrom_lab import namespaces
from maelstrom_lab.parts import MAELSTROM, Part, Process

if TYPE_CHECKING:
    from maelstrom_lab.edges import Edge
    from maelstrom_lab.lab import Lab

CONTROLLERS = 2
SHARDS = 16
FIRST_PORT = 3
_ETCD_PORT = 2379


def find_etcd() -> str | None:
    return shutil.which("etcd") or shutil.which(paths.ROOT / "build/tools/bin/etcd")


def _way_to_etcd(controller: int) -> str:
    """Each controller has an address of its own, so that it can be cut off alone."""
    return f"127.0.0.{10 + controller}"


def _etcd(edge: "Edge") -> Part:
    def answers() -> bool:
        with namespaces.entered(edge.pid), socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", _ETCD_PORT)) == 0

    data = paths.passing_state_dir(edge.site.name).with_name("etcd")
    command = [find_etcd() or "etcd", f"--data-dir={data}", "--logger=zap", "--log-level=warn"]
    # The namespace has no address but loopback's.
    command.append(f"--listen-client-urls=http://0.0.0.0:{_ETCD_PORT}")
    command.append(f"--advertise-client-urls=http://127.0.0.1:{_ETCD_PORT}")
    return Process(edge.site.own("etcd"), edge.pid, command, answers)


def build(edge: "Edge", site_file: dict[str, Any]) -> dict[str, Part]:
    """Write a site file for the helpers and one for each controller, and return the parts."""
    site = edge.site

    def write(file: Path, etcd: str, api_port: int) -> Path:
        own = {
            "rack": {"etcd": [f"http://{etcd}:{_ETCD_PORT}"]},
            "api": {"listen": f"127.0.0.1:{api_port}"},
        }
        YAML(typ="rt").dump(site_file | own, file)
        return file

    def member(kind: str, number: int, words: list[str | Path], path: Path) -> dict[str, Part]:
        part = f"{site.own(kind)}{number}"
        command = [*MAELSTROM, *words, "--name", f"{site.letter}{number}"]
        return {part: Process(part, edge.pid, command, lambda: lines.listens(path))}

    parts = {site.own("etcd"): _etcd(edge)}
    write(site.file, "127.0.0.1", 9235)
    for number in range(1, edge.helpers + 1):
        wiring = ["--port", str(FIRST_PORT + number - 1), "--interface", f"helper{number - 1}"]
        path = paths.helper_socket(site.name, f"{site.letter}{number}").with_suffix(".rack")
        parts |= member("helper", number, ["rack", "helper", site.file, *wiring], path)
    for number in range(1, CONTROLLERS + 1):
        file = site.file.with_stem(f"{site.name}{number}")
        write(file, _way_to_etcd(number), 9234 + number)
        path = paths.controller_socket(site.name, f"{site.letter}{number}")
        parts |= member("controller", number, ["run", file], path)
    return parts


@contextmanager
def cut_off(lab: "Lab", controller: str) -> Iterator[None]:
    """A controller such as `b1` cannot reach etcd. It still reaches the switch and the helpers."""
    node = f"edge-{controller[0]}"
    rule = f"type filter hook output priority 0; ip daddr {_way_to_etcd(int(controller[1:]))} drop;"
    lab.run(node, "nft", f"table ip lab-cut {{ chain cut {{ {rule} }}; }}")
    try:
        yield
    finally:
        lab.run(node, "nft", "delete table ip lab-cut")
