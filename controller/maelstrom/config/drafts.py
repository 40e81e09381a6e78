"""The files that `maelstrom init` writes: a site file, and the one by which the peer joins."""

import json
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Self

from maelstrom.config import document, security
from maelstrom.config.document import Value
from maelstrom.model import scalars
from maelstrom.model.targets import TARGETS
from maelstrom.system import paths, reading

_CHIP = """\
# As on the front panel. The loopbacks need a pipe of their own, and the others must share one.
ports:
  lan: 9/0
  wan: 10/0
  helper: {{port: 11/0, speed: 100G, fec: rs}}
  # A device port: 128 times the LAN's pipe, plus this, is that pipe's own recirculation port.
"""
_WIRING = {
    "wire": "# The two ports of the wire. They must have no address.\n"
    "ports:\n  lan: {lan}\n  wan: {wan}",
    "machine": "# The edge is this machine, on its interface towards the peers.\n"
    "attach: {attach}\nports:\n  wan: {wan}",
    "switch": "# The switch's ports and its P4Runtime server.\n"
    "# ports: {{lan: 1, wan: 2, helper: 3}}\nswitch:\n  address: 127.0.0.1:9559\n"
    "  # tls: {{ca: ca.pem, cert: controller.pem, key: controller.key}}\n"
    "helper:\n  interface: helper0\n"
    "# Take each of these down when the other loses its carrier.\n# carrier: [{lan}, {wan}]",
    "tofino": _CHIP + "  return: 68\n  loopbacks: [1/0, 2/0, 3/0, 4/0]\n"
    "switch:\n  # p4runtime for Stratum, or bfrt for bf_switchd, whose port is 50052.\n"
    "  protocol: p4runtime\n  address: 127.0.0.1:9559\nhelper:\n  interface: helper0",
    "tofino2": _CHIP + "  return: 6\n  loopbacks: [1/0, 2/0, 3/0, 4/0]\n"
    "switch:\n  protocol: bfrt\n  address: 127.0.0.1:50052\nhelper:\n  interface: helper0",
}
_OWN_ADDRESS = """\
  # The edge's own address. The peers must be able to reach it. It may lie in the prefixes below.
  address: {address}
  # The router on the WAN side. Without it, the edge learns the way from traffic.
  {gateway}
  # wan_mtu: 1500
  # vlan: 7"""
_SHARED_ADDRESS = """\
  # The machine's, as the peers see it. Its own traffic is protected if `prefixes` lists it too.
  address: {address}"""
_ROLES = """\
# Active roles, each of which changes how originals travel. Read docs/roles.md first.
# titration: {rate: 16Mbit/s}
# split: {ports: [443]}
# cache: on

# For several helpers and controllers, see docs/racks.md.

"""


@dataclass(frozen=True)
class End:
    """One site, as both site files spell it."""

    name: str
    address: str
    prefixes: tuple[str, ...]

    @classmethod
    def read(cls, value: Value) -> Self:
        found = value.section(["name", "address", "prefixes"])
        prefixes = tuple(str(each.parse(scalars.prefix)) for each in found["prefixes"].items())
        return cls(
            found["name"].parse(scalars.name),
            str(found["address"].parse(scalars.address)),
            prefixes,
        )

    def __str__(self) -> str:
        keys = (f"{key}: {json.dumps(value)}" for key, value in vars(self).items())
        return "".join(f"\n  {line}" for line in keys)


@dataclass(frozen=True)
class Draft:
    own: End
    peer: End
    wan: str
    lan: str | None = None
    attach: str = "wire"
    target: str = "linux"
    gateway: str | None = None

    def text(self, key_file: str | None = None) -> str:
        target, is_wire = TARGETS[self.target], self.attach == "wire"
        kind = target.name if target.is_chip else "switch" if target.has_switch else "wire"
        gateway = f"gateway: {self.gateway}" if self.gateway else "# gateway: 10.1.0.254"
        edge = _OWN_ADDRESS if is_wire else _SHARED_ADDRESS
        key = (
            f"key_file: {json.dumps(key_file)}" if key_file else f"# key_file: {self.peer.name}.key"
        )
        return Template((paths.DEPLOY / "site.yaml.template").read_text()).substitute(
            site=self.own.name,
            target=self.target,
            wiring=_WIRING[kind if is_wire else "machine"].format(**vars(self)),
            edge=edge.format(address=self.own.address, gateway=gateway),
            prefixes=json.dumps(self.own.prefixes),
            peer=self.peer.name,
            peer_address=self.peer.address,
            peer_prefixes=json.dumps(self.peer.prefixes),
            key_file=key,
            roles=_ROLES * is_wire,
        )


@dataclass(frozen=True)
class Invitation:
    """`own` is the site that is to join."""

    own: End
    peer: End
    key: str

    @classmethod
    def load(cls, file: Path) -> Self:
        root = document.parse(file, reading.read(file, or_pipe=True))
        if "join" not in root.entries(document.spell_key):
            root.fail("this is not the file that `maelstrom init` wrote for this site to join by")
        top = root.section(["join", "site", "peer", "key"])
        top["join"].parse(scalars.integer(1, 1))
        if len(key := top["key"].parse(str)) < security.SHORTEST_SECRET:
            top["key"].fail("it is cut short: copy the file again")
        return cls(End.read(top["site"]), End.read(top["peer"]), key)

    def text(self) -> str:
        return (
            f"# For `maelstrom init --join` at site {self.own.name}. Keep it secret.\n"
            f"join: 1\nkey: {json.dumps(self.key)}\nsite:{self.own}\npeer:{self.peer}\n"
        )
