"""What a lab is asked to be."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from maelstrom.model.codes import DEFAULT_CODE
from maelstrom_lab.layout import SITES, Site
from maelstrom_lab.traces import Step, Trace


@dataclass(frozen=True)
class LinkSettings:
    """One direction of the emulated link, in bit/s, seconds, bytes and fractions."""

    rate: int = 100_000_000
    delay: float = 0.05
    jitter: float = 0.0
    # Half of the frames take a second path, which is this much longer.
    second_path: float = 0.0
    # None is one round trip's bytes.
    queue: int | None = None
    # A token bucket in front of the queue; 0 is none.
    policer: int = 0
    # What idle time may earn, as in a token bucket.
    bucket: int = 0
    loss: float = 0.01
    burst: int = 1
    loss_model: str = "fixed"
    good_loss: float = 0.0
    bad_loss: float = 1.0
    seed: int = 1
    # It takes the place of the rate, the delay and the loss.
    trace: Trace = ()

    def changed(self, **changes: Any) -> Self:
        """A rate, delay or loss that is given holds for the whole of a trace."""
        link = replace(self, **changes)
        if not link.trace:
            return link
        fixed = {name: changes[name] for name in Step._fields if name in changes}
        trace = tuple(step._replace(**fixed) for step in link.trace)
        # The hosts' buffers and the titrator are sized by these.
        widest = max(trace, key=lambda step: step.rate * step.delay)
        return replace(link, trace=trace, rate=widest.rate, delay=widest.delay, loss=widest.loss)

    def lossless(self) -> Self:
        return self.changed(loss=0.0)


# Starlink's path changes every 15 s, and its rate and delay with it ("A Multifaceted Look at
# Starlink Performance"). Round trips go from 30 to 80 ms, and are 30 ms longer at a change ("A
# Transport Protocol's View of Starlink"), where up to half of the packets are lost ("A Browser-side
# View of Starlink Connectivity"). The rates are scaled to what a small machine carries, and the
# loss between the changes and the length of a change are assumed.
_LEO = tuple(
    step
    for rate, delay, loss in (
        (80_000_000, 0.02, 0.004),
        (50_000_000, 0.04, 0.01),
        (100_000_000, 0.015, 0.002),
        (65_000_000, 0.03, 0.006),
    )
    for step in (Step(0.1, rate, delay + 0.015, 0.25), Step(14.9, rate, delay, loss))
)


# GEO and MEO are those of "Network coding over satellite links: scheduling redundancy for better
# goodput". It gives no delay for MEO, so that is the usual one at 8,000 km.
PRESETS = {
    "geo": LinkSettings(rate=16_000_000, delay=0.25, queue=120_000, loss=0),
    "meo": LinkSettings(rate=64_000_000, delay=0.0625, queue=400_000, loss=0),
    "leo": LinkSettings(jitter=0.003, queue=500_000).changed(trace=_LEO),
}


@dataclass(frozen=True)
class LabSettings:
    # One for each site, from `a` on.
    targets: tuple[str, ...]
    code: str = str(DEFAULT_CODE)
    link: LinkSettings = field(default_factory=LinkSettings)
    wan_mtu: int = 1500
    lan_mtu: int = 1500
    edge_ip_version: int = 4
    titrate: bool = False
    # For each site from `a` on, how many helpers its rack has; 0 is an edge that is no rack.
    helpers: tuple[int, ...] = ()
    # Further keys for every site file, and for each peer in it.
    site_keys: dict[str, Any] = field(default_factory=dict)
    peer_keys: dict[str, Any] = field(default_factory=dict)
    # For each site from `a` on; by default a wire.
    attach: tuple[str, ...] = ()
    # Site a is behind NAT, and the edges are on a tunnel.
    nat: bool = False
    # Interfaces keep the offloads that the kernel gives them.
    offloads: bool = False
    # As `helper.io`, at each edge that has a switch.
    helper_io: str = "rings"

    def attachment(self, site: Site) -> str:
        return dict(zip(SITES, self.attach, strict=False)).get(site, "wire")

    @property
    def edge_mtu(self) -> int:
        """From a site's LAN to its router, both the hosts' packets and the repairs must fit."""
        return max(self.lan_mtu, self.wan_mtu)

    @property
    def titration(self) -> dict[str, Any]:
        """The link's queue, moved into the edge."""
        link, residual = self.link, 10_000
        queue = link.queue or max(64_000, round(link.rate * link.delay / 4))
        longest_round_trip = 2 * link.delay + 8 * queue / link.rate
        return {
            "rate": f"{link.rate}bit/s",
            "shock_absorber": f"{max(1000, queue - residual)}B",
            "max_age": f"{min(2000, max(1, round(1000 * longest_round_trip)))}ms",
        }

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        trace = tuple(Step(*step) for step in data["link"].get("trace", ()))
        typed: dict[str, Any] = {
            "targets": tuple(data["targets"]),
            "helpers": tuple(data["helpers"]),
            "attach": tuple(data["attach"]),
            "link": LinkSettings(**data["link"] | {"trace": trace}),
        }
        return cls(**data | typed)
