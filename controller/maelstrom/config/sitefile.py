"""Reads a site file, and refuses it whole at the first mistake."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from maelstrom.config import (
    addressing,
    attachment,
    document,
    inherited,
    rack,
    roles,
    scalars,
    security,
)
from maelstrom.config.document import Readers, Section, Value
from maelstrom.config.scalars import integer, within
from maelstrom.model import numbering, units
from maelstrom.model.codes import AUTO, START_CODE, Code, is_auto, parse_choice
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import (
    PROTOCOLS_WITH_PORTS,
    Edge,
    Exclusion,
    Interfaces,
    Peer,
    Prefix,
    Rack,
    Recovery,
    Repairs,
    Site,
    codes_of,
    derive_mac,
)
from maelstrom.system import reading

FORMAT = 1
# A switch's tables hold twice this, since new entries go in before old ones come out.
MAX_PREFIXES = 400
MAX_EXCLUSIONS = 32


_EDGE: Readers = {
    "address": scalars.address,
    "gateway": scalars.address,
    "mac": scalars.mac,
    "vlan": integer(1, 4094),
    "wan_mtu": integer(1280, 9216),
}
_RECOVERY: Readers = {
    "window": within(units.parse_size, 10**6, 4 * 10**9, "1MB to 4GB"),
    "reorder": within(units.parse_duration, 0.0, 1.0, "0 to 1s"),
    "jitter": within(units.parse_duration, 0.0, 1.0, "0 to 1s"),
    "injection_rate": integer(1, 10**7),
    "workers": scalars.power_of_two(64),
}
_REPAIRS: Readers = {
    "port": integer(1, 65535),
    "dscp": scalars.dscp,
    "source_ports": scalars.power_of_two(256),
    "max_wait": within(units.parse_duration, 0.001, 2.0, "1ms to 2s"),
}
_PEER: Readers = {
    "address": scalars.address,
    "delayed": scalars.boolean,
    "one_way": scalars.boolean,
    "flush_age": within(units.parse_duration, 0.001, 10.0, "1ms to 10s"),
    "budget": within(units.parse_rate, 0, 10**10, "0 to 10Gbit/s"),
    "by_size": scalars.boolean,
    "max_overhead": within(units.parse_fraction, 0.01, 1.0, "1% to 100%"),
    "block_codes": scalars.boolean,
    "shards": scalars.power_of_two(64),
    **roles.PEER,
}
_EXCLUSION: Readers = {
    "prefix": scalars.prefix,
    "protocol": scalars.protocol,
    "port": integer(1, 65535),
    "dscp": scalars.dscp,
}


class _Prefixes:
    """Hands out each prefix once, so that no address belongs to two sites."""

    def __init__(self) -> None:
        self.taken: list[tuple[Prefix, Value]] = []

    def take(self, listed: Value) -> tuple[Prefix, ...]:
        if not listed.items():
            listed.fail("list at least one prefix")
        first = len(self.taken)
        for value in listed.items():
            prefix = value.parse(scalars.prefix)
            if len(self.taken) == MAX_PREFIXES:
                value.fail(f"a site file holds at most {MAX_PREFIXES} prefixes in all")
            for other, where in self.taken:
                if other.version == prefix.version and other.overlaps(prefix):
                    line = f", line {where.line}" if where.line else ""
                    value.fail(f"{prefix} overlaps {other} ({where.path}{line})")
            self.taken.append((prefix, value))
        return tuple(prefix for prefix, _ in self.taken[first:])


def _edge(section: Section) -> Edge:
    fields = section.read(_EDGE)
    edge = Edge(**{"mac": derive_mac(fields["address"]), **fields})
    if edge.address.is_link_local:
        section["address"].fail("peers cannot reach a link-local address")
    if edge.gateway and edge.gateway.version != edge.address.version:
        section["gateway"].fail(f"must be IPv{edge.address.version}, like the edge's address")
    if edge.gateway == edge.address:
        section["gateway"].fail("is the edge's own address")
    return edge


def _peers(listed: Value, site: Site, prefixes: _Prefixes) -> tuple[Peer, ...]:
    def read_code(text: str) -> Code | None:
        code = parse_choice(text)
        site.target.check_code(code)
        return code

    peers = []
    owners = {site.edge.address: "this edge"}
    for channel, (name, value) in enumerate(listed.entries().items(), 1):
        if channel > site.target.max_peers:
            value.fail(f"the {site.target.name} target takes at most {site.target.max_peers} peers")
        try:
            scalars.name(name)
        except ValueError as error:
            value.fail(str(error))
        section = value.section(["address", "prefixes"], [*_PEER, "code", "key_file", "groups"])
        auto = is_auto(section.read({"code": str}).get("code", AUTO))
        fields: dict[str, Any] = {
            "code": START_CODE,
            "auto": auto,
            "by_size": auto and not site.target.has_switch,
            "block_codes": not site.target.has_switch,
        }
        fields |= section.read({**_PEER, "code": read_code})
        if fields["by_size"] and site.target.has_switch:
            section["by_size"].fail("only the linux target keeps bins by size")
        fields["groups"] = tuple(each.parse(roles.group) for each in section["groups"].items())
        if "key_file" in section.found:
            fields |= security.key(section["key_file"])
        peer = Peer(name, channel, prefixes=prefixes.take(section["prefixes"]), **fields)
        if peer.address.version != site.edge.address.version:
            section["address"].fail(f"must be IPv{site.edge.address.version}, like edge.address")
        if peer.address in owners:
            section["address"].fail(f"{peer.address} already belongs to {owners[peer.address]}")
        owners[peer.address] = f"peer {name}"
        peers.append(peer)
        if site.target.has_switch and (count := len(codes_of(peers))) > site.target.max_peers:
            section["shards"].fail(
                f"the peers up to here have {count} shards, and the switch has "
                f"{site.target.max_peers} channels"
            )
        try:
            site.target.check_together(codes_of(peers))
        except MaelstromError as error:
            section["code"].fail(str(error))
    return tuple(peers)


def _exclusions(listed: Value) -> tuple[Exclusion, ...]:
    rules: list[Exclusion] = []
    for value in listed.items():
        if len(rules) == MAX_EXCLUSIONS:
            value.fail(f"at most {MAX_EXCLUSIONS} rules")
        rule = Exclusion(**value.section(optional=_EXCLUSION).read(_EXCLUSION))
        if rule == Exclusion():
            value.fail(f"an empty rule would exclude everything: give {', '.join(_EXCLUSION)}")
        if rule.port and rule.protocol not in (None, *PROTOCOLS_WITH_PORTS):
            value.fail("only tcp, udp and sctp have ports")
        rules.append(rule)
    return tuple(rules)


def load(file: Path) -> Site:
    return read(document.parse(file, reading.read(file, or_pipe=True)))


def is_sound(file: Path) -> bool:
    try:
        load(file)
    except MaelstromError:
        return False
    return True


def site_name(file: Path) -> str:
    root = inherited.root(file)
    found = root.entries(document.spell_key).get("site")
    return found.parse(scalars.name) if found else read(root).name


def rack_settings(file: Path) -> Rack | None:
    """These alone, since a helper's machine need not have the files that other keys name."""
    found = inherited.root(file).entries(document.spell_key).get("rack")
    return rack.read(found) if found else None


def interfaces(file: Path) -> Interfaces:
    """The linux target's ports alone, so that no mistake elsewhere keeps the link down."""
    root = inherited.root(file)
    top = root.section(["target"], root.entries(document.spell_key))
    if (target := top["target"].parse(scalars.target)).has_switch:
        top["target"].fail(f"on {target.name} the switch forwards, not the kernel")
    return attachment.interfaces(top)


def check_format(root: Value) -> None:
    """This comes before the keys, since a later format may have others."""
    if (version := root.entries(str.casefold).get("version")) and version.parse(str) != str(FORMAT):
        version.fail(f"this release reads format {FORMAT}, not {version.parse(str)}")


def read(root: Value, check_interface: Callable[[str], object] = str) -> Site:
    """`check_interface` may refuse a name that this machine does not have."""
    check_format(root)
    top = root.section(
        ["version", "site", "target", "edge", "prefixes"],
        [
            "ports",
            "switch",
            "helper",
            "repairs",
            "peers",
            "exclude",
            "protect_bfd",
            "mode",
            "api",
            "carrier",
            "titration",
            "split",
            "cache",
            "rack",
        ],
    )
    target = top["target"].parse(scalars.target)
    helper = top["helper"].section(optional=[*_RECOVERY, "interface"])
    edge, prefixes = top["edge"].section(["address"], _EDGE), _Prefixes()
    site = Site(
        name=top["site"].parse(scalars.name),
        target=target,
        attachment=attachment.read(top, helper, target),
        edge=_edge(edge),
        prefixes=prefixes.take(top["prefixes"]),
        recovery=Recovery(**helper.read(_RECOVERY)),
        repairs=Repairs(**top["repairs"].section(optional=_REPAIRS).read(_REPAIRS)),
        exclude=_exclusions(top["exclude"]),
        titration=roles.titration(top["titration"]),
        split=roles.split(top["split"]),
        cache=roles.cache(top["cache"]),
        rack=rack.read(top["rack"]),
        api=security.api(top["api"]),
        **top.read({"protect_bfd": scalars.boolean, "mode": scalars.mode}),
    )
    carrier = attachment.carrier(top["carrier"], site.attachment)
    site = replace(site, peers=_peers(top["peers"], site, prefixes), carrier=carrier)
    addressing.check(edge, top["peers"], prefixes.taken)
    roles.check_together(site, top)
    # A rack's helpers may be on other machines.
    own = [] if site.rack else [helper["interface"]]
    named = own if target.has_switch else top["ports"].entries().values()
    for value in [*named, *(top["carrier"].items() if carrier else [])]:
        value.parse(check_interface)
    return numbering.numbered(site, {})
