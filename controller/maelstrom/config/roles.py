"""Reads the site file's sections for the active roles."""

from ipaddress import ip_network
from typing import Any

from maelstrom.config import scalars
from maelstrom.config.document import Readers, Section, Value
from maelstrom.config.scalars import integer, within
from maelstrom.model import units
from maelstrom.model.site import Cache, Prefix, Site, Split, Titration

_QUEUE = within(units.parse_size, 1000, 128 * 10**6, "1kB to 128MB")
_TITRATION: Readers = {
    "rate": within(units.parse_rate, 10**4, 10**11, "10kbit/s to 100Gbit/s"),
    "overhead": integer(-18, 1000),
    "shock_absorber": _QUEUE,
    "redundancy": _QUEUE,
    "residual": _QUEUE,
    "max_age": within(units.parse_duration, 0.001, 2.0, "1ms to 2s"),
    "margin": integer(0, 64),
}
# By default the shock absorber holds this much of the link's time, within these sizes.
_SHOCK, _SHOCK_BYTES = 0.06, (30_000, 8_000_000)
_SPLIT: Readers = {
    "connections": integer(1, 100_000),
    "buffer": within(units.parse_size, 64_000, 10**9, "64kB to 1GB"),
    "memory": within(units.parse_size, 10**6, 10**12, "1MB to 1000GB"),
    "congestion": scalars.name,
}
_CACHE: Readers = {
    "port": integer(1, 65535),
    "size": within(units.parse_size, 100_000, 4 * 10**9, "100kB to 4GB"),
    "max_age": within(units.parse_duration, 0.001, 60.0, "1ms to 60s"),
    "query_rate": integer(10, 100_000),
}
# These roles need no key, so a section without any says neither on nor off.
SWITCHED = ("split", "cache")
NO_KEYS = "with no keys this may mean on, with the defaults, or off: write `on` or `off`"
SCHEMES = ("rounds", "asynch", "proactive")
# A relayed connection has four buffers of at least 16 KiB.
_CONNECTION_BYTES = 65_536
_LINK_LOCAL_GROUPS = ip_network("224.0.0.0/24")
# A switch's steering table holds twice this, since new entries go in before old ones come out.
_STEERING_ENTRIES = 256


def scheme(text: str) -> str | None:
    if text.casefold() not in (*SCHEMES, "off"):
        raise ValueError(f"{text!r} is not a scheme: choose from {', '.join(SCHEMES)} and off")
    return None if text.casefold() == "off" else text.casefold()


PEER: Readers = {
    "in_order": scalars.boolean,
    "hold": within(units.parse_duration, 0.001, 2.0, "1ms to 2s"),
    "rate_control": scheme,
    "aggregate": scalars.boolean,
    "aggregate_below": within(units.parse_size, 41, 1200, "41B to 1200B"),
    "aggregate_delay": within(units.parse_duration, 0.0001, 0.1, "0.1ms to 100ms"),
}


def group(text: str) -> Prefix:
    prefix = scalars.prefix(text)
    if not prefix.is_multicast:
        raise ValueError(f"{text} is not a multicast group such as 239.1.2.3 or ff3e::/32")
    if prefix.version == 4:
        is_local = prefix.overlaps(_LINK_LOCAL_GROUPS)
    else:
        is_local = prefix.prefixlen < 16 or prefix.network_address.packed[1] & 15 <= 2
    if is_local:
        raise ValueError(f"{text} has groups that must stay on their own link")
    return prefix


def _switched(value: Value, keys: list[str]) -> Section | None:
    """A role's section, which may also be just `on` or `off`."""
    if value.is_scalar:
        return value.emptied().section() if value.parse(scalars.boolean) else None
    if not value.is_empty and not value.entries():
        value.doubt(NO_KEYS, "it is still off")
    return value.section(optional=keys) if value.entries() else None


def split(value: Value) -> Split | None:
    if not (section := _switched(value, [*_SPLIT, "ports"])):
        return None
    if "ports" in section.found and not section["ports"].items():
        section["ports"].doubt(
            "an empty list may mean all ports or none: leave `ports` out for all, as in "
            "`split: on`, or write `split: off` for none",
            "it still means all ports",
        )
    ports = {each.parse(integer(1, 65535)) for each in section["ports"].items()}
    chosen = Split(tuple(sorted(ports)), **section.read(_SPLIT))
    if chosen.memory < (least := chosen.connections * _CONNECTION_BYTES):
        value.fail(f"{chosen.connections} connections need a memory of {-(-least // 10**6)}MB")
    return chosen


def cache(value: Value) -> Cache | None:
    section = _switched(value, list(_CACHE))
    return Cache(**section.read(_CACHE)) if section else None


def check_together(site: Site, top: Section) -> None:
    if site.cache and site.cache.port == site.repairs.port:
        top["cache"].fail(f"port {site.cache.port} is already repairs.port")
    by_peer = any(peer.has_parcels or peer.rate_control for peer in site.peers)
    ordered = any(peer.in_order for peer in site.peers)
    if site.rack and (site.titration or site.split or site.cache or by_peer or ordered):
        top["rack"].fail(
            "a rack only masks loss: titration, split, cache, in_order, rate_control, aggregate "
            "and groups need a single helper"
        )
    if site.recovery.workers > 1 and (site.split or site.cache or by_peer):
        top["helper"].fail("split, cache, rate_control, aggregate and groups need `workers: 1`")
    if site.target.has_switch and site.diverts:
        for_split = 2 * max(1, 2 * len(site.split.ports)) if site.split else 0
        each = (2 + p.in_order + p.aggregate + len(p.groups) + for_split for p in site.coded_peers)
        if (needed := 7 + sum(each)) > _STEERING_ENTRIES:
            top["peers"].fail(
                f"these roles need {needed} of the switch's {_STEERING_ENTRIES} steering entries: "
                "name fewer split.ports or groups"
            )


def titration(value: Value) -> Titration | None:
    if value.is_scalar and value.parse(scalars.boolean):
        value.fail("give the link's `rate`")
    if value.is_scalar or not value.entries():
        return None
    section = value.section(["rate"], [*_TITRATION, "express"])
    fields: dict[str, Any] = section.read(_TITRATION)
    least, most = _SHOCK_BYTES
    fields.setdefault("shock_absorber", min(most, max(least, round(_SHOCK * fields["rate"] / 8))))
    express = tuple(each.parse(scalars.dscp) for each in section["express"].items())
    return Titration(**fields, express=express)
