"""What a lab is asked to be."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from maelstrom.model.codes import DEFAULT_CODE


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

    def lossless(self) -> Self:
        return replace(self, loss=0.0)


# The satellite links of "Network coding over satellite links: scheduling redundancy for better
# goodput". It gives no delay for MEO, so that is the usual one at 8,000 km.
PRESETS = {
    "geo": LinkSettings(rate=16_000_000, delay=0.25, queue=120_000, loss=0),
    "meo": LinkSettings(rate=64_000_000, delay=0.0625, queue=400_000, loss=0),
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
        typed: dict[str, Any] = {
            "targets": tuple(data["targets"]),
            "helpers": tuple(data["helpers"]),
            "link": LinkSettings(**data["link"]),
        }
        return cls(**data | typed)
