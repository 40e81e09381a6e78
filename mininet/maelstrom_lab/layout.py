"""The lab's sites: their names, addresses and files.

    a1, a2 - lan-a - edge-a - router-a - link - router-b - edge-b - lan-b - b1, b2
                                                                      |
                                c1, c2 - lan-c - edge-c - router-c ---+

Site c is optional. It lies behind b, so its traffic with a is in transit at b's edge.

As a router, the edge has the hosts' gateway address, and an uplink of its own to router-a. As a
host it is a1, and router-a is on the LAN.
"""

from dataclasses import dataclass
from pathlib import Path
from socket import AF_INET, AF_INET6

from maelstrom.system import paths

FAMILIES = {4: AF_INET, 6: AF_INET6}
IP_VERSIONS = tuple(FAMILIES)
# The last byte of an address within a site.
ROUTER, EDGE, TRANSIT_ROUTER = 254, 253, 252


def lab_dir() -> Path:
    return paths.run_dir() / "lab"


def keeper_socket() -> Path:
    return lab_dir() / "keeper.sock"


def log_file(part: str) -> Path:
    return lab_dir() / f"{part}.log"


@dataclass(frozen=True)
class Subnet:
    number: int

    def address(self, last: int, version: int) -> str:
        return f"10.{self.number}.0.{last}" if version == 4 else f"fd00:{self.number:x}::{last:x}"

    def interface(self, last: int, version: int) -> str:
        return f"{self.address(last, version)}/{24 if version == 4 else 64}"

    def prefix(self, version: int) -> str:
        return self.interface(0, version).replace("::0", "::")


@dataclass(frozen=True)
class Site:
    letter: str
    subnet: Subnet

    @property
    def name(self) -> str:
        return f"lab-{self.letter}"

    @property
    def file(self) -> Path:
        return lab_dir() / f"{self.name}.yaml"

    @property
    def uplink(self) -> Subnet:
        return Subnet(100 + self.subnet.number)

    @property
    def hosts(self) -> dict[str, int]:
        return {f"{self.letter}{number}": number for number in (1, 2)}

    def own(self, kind: str) -> str:
        """The name of its node or part of this kind."""
        return f"{kind}-{self.letter}"


A, B, C = SITES = Site("a", Subnet(1)), Site("b", Subnet(2)), Site("c", Subnet(3))
BACKBONE, TUNNEL = Subnet(255), Subnet(254)


def peers(site: Site, sites: tuple[Site, ...]) -> tuple[Site, ...]:
    """Traffic between b and c never meets b's edge, so those two are not peers."""
    return sites[1:] if site == A else (A,)


def host_address(host: str, version: int = 4) -> str:
    site = next(site for site in SITES if host in site.hosts)
    return site.subnet.address(site.hosts[host], version)
