"""A site's configuration, with the site file's keys. docs/site-file.md describes each."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from ipaddress import ip_network
from pathlib import Path
from typing import cast

from maelstrom.model import scalars, units
from maelstrom.model.codes import AUTO, SPELLINGS, Code, parse_choice
from maelstrom.model.errors import Conflict
from maelstrom.model.keys import derived, key, listed, optional, required
from maelstrom.model.ports import Line, on_panel
from maelstrom.model.prefixes import UNROUTED, covers
from maelstrom.model.scalars import PROTOCOLS as PROTOCOLS
from maelstrom.model.scalars import Address as Address
from maelstrom.model.scalars import Prefix as Prefix
from maelstrom.model.scalars import Range, boolean, duration, integer, power_of_two, size
from maelstrom.model.targets import PORTS_A_PIPE, Target

PROTOCOLS_WITH_PORTS = tuple(PROTOCOLS[name] for name in ("tcp", "udp", "sctp"))
BFD_PORTS = (3784, 3785, 4784, 6784)
LARGEST_MTU = 9216
# Among the owners of prefixes, the site itself. The others are channels.
OWN = 0
_WAIT, _QUEUE = duration("1ms", "2s"), size("1kB", "128MB")


@dataclass(frozen=True)
class Edge:
    address: Address = required(scalars.address, "The peers must be able to reach it.")
    mac: str = derived(scalars.mac, "By default derived from the address.")
    gateway: Address | None = optional(scalars.address, "The router on the WAN side.")
    vlan: int | None = optional(integer(1, 4094), "The tag on the edge's own frames.")
    wan_mtu: int = key(integer(1280, LARGEST_MTU), "1500", "Longer packets pass unprotected.")


def derive_mac(address: Address) -> str:
    """A locally administered MAC that stays the same across restarts."""
    tail = address.packed if address.version == 4 else hashlib.sha256(address.packed).digest()[:4]
    return (b"\x02\x6d" + tail).hex(":")


@dataclass(frozen=True)
class Interfaces:
    """The two ports of a `linux` edge that is a bump in the wire."""

    lan: str
    wan: str


@dataclass(frozen=True)
class Machine:
    """A `linux` edge on a router or a host, and its interface towards the peers."""

    wan: str
    is_router: bool


@dataclass(frozen=True)
class Tls:
    cert: Path
    key: Path
    ca: Path | None = None


@dataclass(frozen=True)
class Api:
    listen: tuple[str, int] | None = key(scalars.listen, "127.0.0.1:9235", "An address, or off.")
    token: str | None = field(default=None, repr=False)
    tls: Tls | None = None
    # Whether the site file says any of this.
    chosen: bool = False


def _switch_protocol(text: str) -> str:
    if text.casefold() not in ("p4runtime", "bfrt"):
        raise ValueError(f"{text!r} is neither p4runtime nor bfrt")
    return text.casefold()


@dataclass(frozen=True)
class Switch:
    helper_interface: str
    lan: int = 1
    wan: int = 2
    helper: int = 3
    helper_io: str = "rings"
    address: str = key(scalars.endpoint, "127.0.0.1:9559", "Its server. For bfrt, port 50052.")
    protocol: str = key(_switch_protocol, "p4runtime", "Or bfrt, which is the default on tofino2.")
    device_id: int = key(integer(0, 2**64 - 1), "1", "For bfrt, 0.")
    pipeline: Path | None = optional(Path, "A folder with the compiled pipeline.")
    tls: Tls | None = None
    # For the walk: the coder pipe's loopback ports, and the one that finished repairs return by.
    loopbacks: tuple[int, ...] = (8, 9, 10)
    return_port: int = 4
    pipes: int = key(integer(2, 4), "2", "Only on a Tofino.")
    # The rest is only for a Tofino, whose ports may also be named: see `model.ports`.
    lines: tuple[Line, Line, Line] = (Line(), Line(), Line())  # lan, wan and helper
    # In Gbit/s.
    loopback_speed: int = 100
    # Whether the LAN and WAN ports go down together.
    follows_carrier: bool = False

    @property
    def front(self) -> list[int]:
        return [self.lan, self.wan, self.helper, self.return_port]

    def with_ports(self, numbers: Iterable[int]) -> "Switch":
        """They are in the order of `front`, and then come the loopbacks."""
        lan, wan, helper, back, *lanes = numbers
        return replace(
            self, lan=lan, wan=wan, helper=helper, return_port=back, loopbacks=tuple(lanes)
        )


Attachment = Interfaces | Machine | Switch


@dataclass(frozen=True)
class Rack:
    etcd: tuple[str, ...] = listed(scalars.etcd_url, "URLs, tried in turn.", required=True)
    prefix: str = key(lambda text: text.rstrip("/"), "/maelstrom", "Of its keys in etcd.")
    lease: float = key(duration("2s", "60s"), "3s", "How long a dead leader is waited for.")
    user: str | None = optional(str, "In etcd.")
    ca: Path | None = optional(Path, "For TLS to etcd, and between controllers and helpers.")
    cert: Path | None = optional(Path)
    key: Path | None = optional(Path)
    password: str | None = field(default=None, repr=False)

    @property
    def files(self) -> list[Path]:
        return [file for file in (self.ca, self.cert, self.key) if file]


@dataclass(frozen=True)
class Recovery:
    window: int = key(size("1MB", "4GB"), "32MB", "Memory for originals, by default each worker's.")
    reorder: float = key(duration("0", "1s"), "6ms", "The wait for an original that is only late.")
    jitter: float = key(duration("0", "1s"), "1ms", "That wait, on a path that keeps order.")
    injection_rate: int = key(
        integer(1, 10**7), "100000", "Most rebuilt packets a second, by default each worker's."
    )
    workers: int = key(power_of_two(64), "1", "Packet threads.")


@dataclass(frozen=True)
class Repairs:
    port: int = key(scalars.port, "6235", "UDP; the same at every site.")
    dscp: int = key(scalars.dscp, "0", "A number, or a name such as EF.")
    source_ports: int = key(power_of_two(256), "1", "To spread repairs over link aggregates.")
    max_wait: float = key(_WAIT, "100ms", "A switch drops a repair that has waited longer.")


@dataclass(frozen=True)
class Titration:
    rate: int = required(Range(units.parse_rate, "10kbit/s", "100Gbit/s"), "The link's.")
    shock_absorber: int = derived(_QUEUE, "The originals' queue. By default 60 ms of the rate.")
    overhead: int = key(integer(-18, 1000), "0", "Bytes that the link adds to each frame.")
    redundancy: int = key(_QUEUE, "2MB", "The repairs' queue.")
    residual: int = key(_QUEUE, "10kB", "The queue behind the shock absorber.")
    max_age: float = key(_WAIT, "500ms", "After this a repair is stale.")
    margin: int = key(integer(0, 64), "0", "Surplus repairs, or layers, that are kept.")
    express: tuple[int, ...] = listed(scalars.dscp, "DSCPs that skip the shock absorber.")


@dataclass(frozen=True)
class Split:
    ports: tuple[int, ...] = listed(scalars.port, "At either end. By default all.")
    connections: int = key(integer(1, 100_000), "4096", "The most at once.")
    buffer: int = key(size("64kB", "1GB"), "16MB", "For one connection, each way.")
    memory: int = key(size("1MB", "1000GB"), "1GB", "For all connections together.")
    congestion: str | None = optional(scalars.name, "On the WAN, such as cubic or bbr.")


@dataclass(frozen=True)
class Cache:
    port: int = key(scalars.port, "6237", "For queries.")
    size: int = key(scalars.size("100kB", "4GB"), "8MB")
    max_age: float = key(duration("1ms", "60s"), "2s")
    query_rate: int = key(integer(10, 100_000), "1000", "The most a second from each host.")


@dataclass(frozen=True)
class Exclusion:
    prefix: Prefix | None = optional(scalars.prefix, "At either end.")
    protocol: int | None = optional(scalars.protocol, "A number, or a name such as udp.")
    port: int | None = optional(scalars.port, "At either end.")
    dscp: int | None = optional(scalars.dscp, "A number, or a name such as EF.")


# A peer's other keys are those of the channel to it.
OF_THE_PEER = ("address", "prefixes", "key_file")


@dataclass(frozen=True)
class Peer:
    name: str
    channel: int
    address: Address = cast(
        Address, required(scalars.address_or_name, "The peer's edge.address, or a DNS name for it.")
    )
    prefixes: tuple[Prefix, ...] = listed(scalars.prefix, "The peer's own.", required=True)
    code: Code | None = key(parse_choice, AUTO, f"{SPELLINGS}.")
    max_overhead: float = key(Range(units.parse_fraction, "1%", "100%"), "25%", "The cap for auto.")
    delayed: bool = key(boolean, "off", "Delayed XORs.")
    by_size: bool = key(boolean, "off", "Bins for each size of packet.")
    one_way: bool = key(boolean, "off", "Send even to a silent peer.")
    flush_age: float = key(duration("1ms", "10s"), "10ms", "The age at which a bin is flushed.")
    budget: int = key(
        Range(units.parse_rate, "0", "10Gbit/s"), "1Mbit/s", "For flushes; the cap's floor."
    )
    shards: int = key(power_of_two(64), "1", "Parts by address pair; alike at both edges.")
    block_codes: bool = key(boolean, "off", "Let auto choose slide. By default on linux.")
    in_order: bool | None = optional(boolean, "Keep order. By default while loss is being masked.")
    hold: float | None = optional(_WAIT, "How long its packets may wait for that.")
    rate_control: str | None = key(scalars.scheme, "off", "rounds, asynch, proactive or off.")
    aggregate: bool = key(boolean, "off", "Pack small packets together.")
    aggregate_below: int = key(size("41B", "1200B"), "512B", "From this length they travel alone.")
    aggregate_delay: float = key(duration("0.1ms", "100ms"), "2ms", "The longest that they wait.")
    groups: tuple[Prefix, ...] = listed(scalars.group, "Multicast groups to carry.")
    key_file: Path | None = optional(Path, "Holds a shared key, on the controller's machine.")
    key: str | None = field(default=None, repr=False)
    # With `auto`, `code` is only the one to start with.
    auto: bool = False
    # A switch's channels for the shards after the first, and which one `each_shard` means.
    more_channels: tuple[int, ...] = ()
    shard: int = 0
    # The tuner's: a switch sends no repairs, or does not even encode.
    muted: bool = False
    crowded_out: bool = False
    # Its DNS name. `address` is then one that leads nowhere, except in a state's `in_force`.
    host: str | None = None

    @property
    def is_member(self) -> bool:
        """Whether the traffic of the edge's own address is protected too."""
        return ip_network(self.address) in self.prefixes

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
    attachment: Attachment
    edge: Edge
    prefixes: tuple[Prefix, ...] = listed(scalars.prefix, "The site's own.", required=True)
    peers: tuple[Peer, ...] = ()
    recovery: Recovery = Recovery()
    repairs: Repairs = Repairs()
    exclude: tuple[Exclusion, ...] = ()
    protect_bfd: bool = key(boolean, "off", "Otherwise BFD is excluded, to see the real link.")
    mode: str = key(scalars.mode, "protect", "With observe, loss is only measured.")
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

    @property
    def owners(self) -> dict[Prefix, int | None]:
        """OWN, a channel, or None where nothing is protected. The longest prefix wins."""
        found: dict[Prefix, int | None] = dict.fromkeys(self.prefixes, OWN)
        for peer in self.coded_peers:
            found |= dict.fromkeys(peer.prefixes, peer.channel)
        off = (prefix for peer in self.peers if not peer.code for prefix in peer.prefixes)
        holes = (hole for hole in (*UNROUTED, *off) if any(covers(wide, hole) for wide in found))
        return dict.fromkeys(holes) | found

    def helper_encodes(self, peer: Peer) -> bool:
        """Whether a switch would have to leave this channel to the helper."""
        has_role = self.titration or self.split or peer.has_parcels
        slides = peer.auto and peer.block_codes
        return bool(peer.code and (not peer.code.is_xor or slides or has_role))

    def switch_encodes(self, peer: Peer) -> bool:
        return self.target.has_switch and not self.helper_encodes(peer)

    def tunes(self, peer: Peer) -> bool:
        """Behind a titrator `auto` is one fixed code."""
        return peer.auto and not self.titration

    def tunes_switch(self, peer: Peer) -> bool:
        return self.tunes(peer) and self.switch_encodes(peer)

    @property
    def sets_up_interfaces(self) -> bool:
        return not isinstance(self.attachment, Switch) or bool(self.carrier)

    def helper_port(self, asked: int | None) -> int | None:
        """The switch's port for one of a rack's helpers. None without a switch."""
        switch, target = self.attachment, self.target
        if not isinstance(switch, Switch):
            return None
        port = switch.helper if asked is None else asked
        walk = (switch.return_port, *switch.loopbacks) if target.walks else ()
        if port in (switch.lan, switch.wan, *walk):
            fault = f"the switch's port {port} has another use"
        elif on_panel(port):
            # The rack keeps track of its helpers by their device ports.
            fault = "ports.helper is a name, and a rack's helper needs its device port"
        elif on_panel(switch.lan):
            # Only the switch knows that pipe, so the driver asks again.
            return port
        elif target.is_chip and port // PORTS_A_PIPE != switch.lan // PORTS_A_PIPE:
            fault = f"port {port} is not in the LAN's pipe"
        elif not target.is_chip and port > target.max_port:
            fault = f"ports go up to {target.max_port}"
        else:
            return port
        raise Conflict(f"{fault}; give it another --port")

    @property
    def ordered_peers(self) -> tuple[Peer, ...]:
        """Those whose packets are kept in order, or may come to be."""
        return tuple(peer for peer in self.coded_peers if peer.in_order is not False)

    @property
    def diverts(self) -> bool:
        """Whether any traffic may pass through the helper."""
        by_peer = any(peer.has_parcels or self.split for peer in self.coded_peers)
        return bool(self.titration or by_peer or self.ordered_peers)

    @property
    def claimed(self) -> tuple[Address | None, str | None]:
        """The address and MAC whose frames end at the edge. With every code off, none do."""
        return (self.edge.address, self.edge.mac) if self.coded_peers else (None, None)
