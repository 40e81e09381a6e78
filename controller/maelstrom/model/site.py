"""A site's configuration. docs/site-file.md describes each field."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import Path

from maelstrom.model.codes import DEFAULT_CODE, Code
from maelstrom.model.targets import Target

Address = IPv4Address | IPv6Address
Prefix = IPv4Network | IPv6Network

PROTOCOLS = {"icmp": 1, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "icmpv6": 58, "sctp": 132}
PROTOCOLS_WITH_PORTS = tuple(PROTOCOLS[name] for name in ("tcp", "udp", "sctp"))
BFD_PORTS = (3784, 3785, 4784, 6784)


@dataclass(frozen=True)
class Edge:
    address: Address
    mac: str
    gateway: Address | None = None
    vlan: int | None = None
    wan_mtu: int = 1500


def derive_mac(address: Address) -> str:
    """A locally administered MAC that stays the same across restarts."""
    tail = address.packed if address.version == 4 else hashlib.sha256(address.packed).digest()[:4]
    return (b"\x02\x6d" + tail).hex(":")


@dataclass(frozen=True)
class Interfaces:
    """The two ports of a `linux` edge."""

    lan: str
    wan: str


@dataclass(frozen=True)
class Tls:
    cert: Path
    key: Path
    ca: Path | None = None


@dataclass(frozen=True)
class Api:
    listen: tuple[str, int] | None = ("127.0.0.1", 9235)
    token: str | None = field(default=None, repr=False)
    tls: Tls | None = None
    # Whether the site file says any of this.
    chosen: bool = False


@dataclass(frozen=True)
class Switch:
    helper_interface: str
    lan: int = 1
    wan: int = 2
    helper: int = 3
    address: str = "127.0.0.1:9559"
    device_id: int = 1
    pipeline: Path | None = None
    tls: Tls | None = None
    # For the walk: the coder pipe's loopback ports, and the one that finished repairs return by.
    loopbacks: tuple[int, ...] = (8, 9, 10)
    return_port: int = 4
    pipes: int = 2


@dataclass(frozen=True)
class Rack:
    etcd: tuple[str, ...]
    prefix: str = "/maelstrom"
    lease: float = 3.0
    # For etcd, and between controllers and helpers.
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)

    @property
    def files(self) -> list[Path]:
        return [file for file in (self.ca, self.cert, self.key) if file]


@dataclass(frozen=True)
class Recovery:
    window: int = 32_000_000
    reorder: float = 0.006
    injection_rate: int = 100_000
    workers: int = 1
    jitter: float = 0.001


@dataclass(frozen=True)
class Repairs:
    port: int = 6235
    dscp: int = 0
    source_ports: int = 1
    max_wait: float = 0.1


@dataclass(frozen=True)
class Titration:
    rate: int
    shock_absorber: int
    overhead: int = 0
    redundancy: int = 2_000_000
    residual: int = 10_000
    max_age: float = 0.5
    margin: int = 0
    express: tuple[int, ...] = ()


@dataclass(frozen=True)
class Split:
    # At either end; none stands for all.
    ports: tuple[int, ...] = ()
    connections: int = 4096
    buffer: int = 16_000_000
    memory: int = 1_000_000_000
    congestion: str | None = None


@dataclass(frozen=True)
class Cache:
    port: int = 6237
    size: int = 8_000_000
    max_age: float = 2.0
    query_rate: int = 1000


@dataclass(frozen=True)
class Exclusion:
    prefix: Prefix | None = None
    protocol: int | None = None
    port: int | None = None
    dscp: int | None = None


@dataclass(frozen=True)
class Peer:
    name: str
    channel: int
    address: Address
    prefixes: tuple[Prefix, ...]
    code: Code | None = DEFAULT_CODE
    delayed: bool = False
    one_way: bool = False
    flush_age: float = 0.01
    budget: int = 1_000_000
    by_size: bool = False
    key_file: Path | None = None
    key: str | None = field(default=None, repr=False)
    # With `auto`, `code` is only the one to start with.
    auto: bool = False
    max_overhead: float = 0.25
    block_codes: bool = False
    # Whether its packets are released in order, and how long they may be held for that.
    in_order: bool = False
    hold: float = 0.05
    shards: int = 1
    # A switch's channels for the shards after the first, and which one `each_shard` means.
    more_channels: tuple[int, ...] = ()
    shard: int = 0
    rate_control: str | None = None
    aggregate: bool = False
    aggregate_below: int = 512
    aggregate_delay: float = 0.002
    groups: tuple[Prefix, ...] = ()
    # These two are the tuner's: no repairs are sent, and the peer is asked to inject nothing.
    muted: bool = False
    yields: bool = False

    @property
    def has_parcels(self) -> bool:
        return bool(self.aggregate or self.groups)

    @property
    def each_shard(self) -> list["Peer"]:
        """To a switch each shard is a peer, with its own channel and its part of the budget."""
        budget = -(-self.budget // self.shards)
        return [
            replace(self, channel=channel, shard=shard, budget=budget, more_channels=())
            for shard, channel in enumerate((self.channel, *self.more_channels))
        ]


def codes_of(peers: Iterable[Peer]) -> list[Code | None]:
    """Once for each shard."""
    return [peer.code for peer in peers for _ in range(peer.shards)]


@dataclass(frozen=True)
class Site:
    name: str
    target: Target
    attachment: Interfaces | Switch
    edge: Edge
    prefixes: tuple[Prefix, ...]
    peers: tuple[Peer, ...] = ()
    recovery: Recovery = Recovery()
    repairs: Repairs = Repairs()
    exclude: tuple[Exclusion, ...] = ()
    protect_bfd: bool = False
    mode: str = "protect"
    api: Api = Api()
    # Two interfaces, each of which goes down when the other loses its carrier.
    carrier: tuple[str, str] | None = None
    titration: Titration | None = None
    split: Split | None = None
    cache: Cache | None = None
    rack: Rack | None = None
    # What only a saved state may hold, each as a problem to report.
    doubts: tuple[str, ...] = field(default=(), compare=False)

    @property
    def fixed_at_start(self) -> object:
        return self.name, self.target, self.attachment, self.api, self.carrier, self.rack

    @property
    def files(self) -> list[Path]:
        """Those that it names."""
        switch = self.attachment if isinstance(self.attachment, Switch) else Switch("")
        certificates = (vars(tls).values() for tls in (switch.tls, self.api.tls) if tls)
        named = [switch.pipeline, *(peer.key_file for peer in self.peers)]
        named += self.rack.files if self.rack else ()
        return [file for files in (named, *certificates) for file in files if file]

    @property
    def exclusions(self) -> tuple[Exclusion, ...]:
        """The operator's rules and the built-in ones."""
        ports = () if self.protect_bfd else BFD_PORTS
        return (*self.exclude, *(Exclusion(protocol=PROTOCOLS["udp"], port=port) for port in ports))

    @property
    def coded_peers(self) -> tuple[Peer, ...]:
        return tuple(peer for peer in self.peers if peer.code)

    def helper_encodes(self, peer: Peer) -> bool:
        """Whether a switch would have to leave this channel to the helper."""
        has_role = self.titration or self.split or peer.has_parcels
        return bool(peer.code and (peer.code.is_block or has_role))

    @property
    def ordered_peers(self) -> tuple[Peer, ...]:
        return tuple(peer for peer in self.coded_peers if peer.in_order)

    @property
    def diverts(self) -> bool:
        """Whether any traffic passes through the helper."""
        by_peer = any(peer.in_order or peer.has_parcels or self.split for peer in self.coded_peers)
        return bool(self.titration or by_peer)

    @property
    def claimed(self) -> tuple[Address | None, str | None]:
        """The address and MAC whose frames end at the edge. With every code off, none do."""
        return (self.edge.address, self.edge.mac) if self.coded_peers else (None, None)
