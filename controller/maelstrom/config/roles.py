"""Finishes the site file's sections for the active roles, and checks that they go together."""

from dataclasses import replace

from maelstrom.config.document import Section, Value
from maelstrom.model import scalars
from maelstrom.model.site import Machine, Site, Split, Titration

# By default the shock absorber holds this much of the link's time, within these sizes.
_SHOCK, _SHOCK_BYTES = 0.06, (30_000, 8_000_000)
# These roles need no key, so a section without any says neither on nor off.
SWITCHED = ("split", "cache")
NO_KEYS = "with no keys this may mean on, with the defaults, or off: write `on` or `off`"
# A relayed connection has four buffers of at least 16 KiB.
_CONNECTION_BYTES = 65_536
# A switch's steering table holds twice this, since new entries go in before old ones come out.
_STEERING_ENTRIES = 256


def unless_off(value: Value) -> Value | None:
    """A role's section, which may also be just `on` or `off`."""
    if value.is_scalar:
        return value.emptied() if value.parse(scalars.boolean) else None
    if not value.is_empty and not value.entries():
        value.doubt(NO_KEYS, "it is still off")
    return value if value.entries() else None


def with_rate(value: Value) -> Value | None:
    if value.is_scalar and value.parse(scalars.boolean):
        value.fail("give the link's `rate`")
    return None if value.is_scalar or not value.entries() else value


def titration(section: Section) -> Titration:
    least, most = _SHOCK_BYTES
    shock = min(most, max(least, round(_SHOCK * section.given["rate"] / 8)))
    return Titration(**{"shock_absorber": shock, **section.given})


def split(section: Section) -> Split:
    if section.given.get("ports") == ():
        section["ports"].doubt(
            "an empty list may mean all ports or none: leave `ports` out for all, as in "
            "`split: on`, or write `split: off` for none",
            "it still means all ports",
        )
    chosen = Split(**section.given)
    if chosen.memory < (least := chosen.connections * _CONNECTION_BYTES):
        needed = -(-least // 10**6)
        section.parent.fail(f"{chosen.connections} connections need a memory of {needed}MB")
    return replace(chosen, ports=tuple(sorted(set(chosen.ports))))


def check_together(site: Site, top: Section) -> None:
    if site.cache and site.cache.port == site.repairs.port:
        top["cache"].fail(f"port {site.cache.port} is already repairs.port")
    by_peer = any(peer.has_parcels or peer.rate_control for peer in site.peers)
    has_role = site.titration or site.split or site.cache or by_peer
    if isinstance(site.attachment, Machine) and (has_role or site.rack):
        top["attach"].fail(
            "a router or a host only masks loss: titration, split, cache, rate_control, aggregate, "
            "groups and rack need `attach: wire`"
        )
    if site.rack and has_role:
        top["rack"].fail(
            "a rack only masks loss: titration, split, cache, rate_control, aggregate and "
            "groups need a single helper"
        )
    if site.target.has_switch and site.diverts:
        for_split = 2 * max(1, 2 * len(site.split.ports)) if site.split else 0
        each = (2 + p.aggregate + len(p.groups) + for_split for p in site.coded_peers)
        if (needed := 7 + sum(each)) > _STEERING_ENTRIES:
            top["peers"].fail(
                f"these roles need {needed} of the switch's {_STEERING_ENTRIES} steering entries: "
                "name fewer split.ports or groups"
            )
