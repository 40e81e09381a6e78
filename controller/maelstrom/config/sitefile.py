"""Reads a site file, and refuses it whole at the first mistake."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from maelstrom.config import addressing, attachment, document, inherited, roles, security
from maelstrom.config.document import Section, Value
from maelstrom.model import numbering, scalars
from maelstrom.model import site as model
from maelstrom.model.codes import is_auto
from maelstrom.model.errors import MaelstromError
from maelstrom.model.keys import keys_of
from maelstrom.model.site import (
    Edge,
    Exclusion,
    Interfaces,
    Machine,
    Peer,
    Prefix,
    Rack,
    Recovery,
    Site,
)
from maelstrom.system import reading

FORMAT = 1
# A switch's tables hold twice this, since new entries go in before old ones come out.
MAX_PREFIXES = 400
MAX_EXCLUSIONS = 32

_Taken = list[tuple[Prefix, Value]]


def _take_prefixes(section: Section, taken: _Taken) -> None:
    """Each is handed out once. One may lie within another, and then takes its addresses."""
    if not section.given["prefixes"]:
        section["prefixes"].fail("list at least one prefix")
    for prefix, value in section.each("prefixes"):
        if len(taken) == MAX_PREFIXES:
            value.fail(f"a site file holds at most {MAX_PREFIXES} prefixes in all")
        for other, where in taken:
            if other == prefix:
                line = f", line {where.line}" if where.line else ""
                value.fail(f"{prefix} is listed twice ({where.path}{line})")
        taken.append((prefix, value))


def _edge(section: Section, attached: model.Attachment) -> Edge:
    usual: dict[str, Any] = {"mac": model.derive_mac(section.given["address"])}
    if isinstance(attached, Machine):
        for key in section.found.keys() & {"mac", "gateway", "vlan"}:
            section[key].fail("a router or a host uses the machine's own: remove this key")
        # The helper keeps to the interface's.
        usual["wan_mtu"] = model.LARGEST_MTU
    edge = Edge(**usual | section.given)
    if edge.address.is_link_local:
        section["address"].fail("peers cannot reach a link-local address")
    if edge.gateway and edge.gateway.version != edge.address.version:
        section["gateway"].fail(f"must be IPv{edge.address.version}, like the edge's address")
    if edge.gateway == edge.address:
        section["gateway"].fail("is the edge's own address")
    return edge


def _peers(listed: dict[str, Section], site: Site, taken: _Taken) -> tuple[Peer, ...]:
    peers, target = [], site.target
    owners: dict[model.Address | str, str] = {site.edge.address: "this edge"}
    for channel, (name, section) in enumerate(listed.items(), 1):
        if channel > target.max_peers:
            section.parent.fail(f"the {target.name} target takes at most {target.max_peers} peers")
        section.parent.check(scalars.name, name)
        auto = "code" not in section.found or section["code"].parse(is_auto)
        usual = {"block_codes": not target.has_switch}
        fields: dict[str, Any] = {**usual, **section.given}
        if isinstance(fields["address"], str):
            nowhere = ip_address("240.0.0.0" if site.edge.address.version == 4 else "100::")
            fields |= {"host": fields["address"], "address": nowhere + channel}
        peer = Peer(name, channel, auto=auto, key=security.key(section), **fields)
        section["code"].check(target.check_code, peer.code)
        if peer.by_size and target.has_switch:
            section["by_size"].fail("only the linux target keeps bins by size")
        _take_prefixes(section, taken)
        if peer.address.version != site.edge.address.version:
            section["address"].fail(f"must be IPv{site.edge.address.version}, like edge.address")
        if (where := peer.host or peer.address) in owners:
            section["address"].fail(f"{where} already belongs to {owners[where]}")
        owners[where] = f"peer {name}"
        peers.append(peer)
        if len(codes := model.codes_of(peers)) > target.max_peers and target.has_switch:
            section["shards"].fail(
                f"the peers up to here have {len(codes)} shards, and the switch has "
                f"{target.max_peers} channels"
            )
        section["code"].check(target.check_together, codes)
    return tuple(peers)


def _recovery(helper: Section) -> Recovery:
    """The workers divide both limits, and each may be as busy as a lone one."""
    given = {key: value for key, value in helper.given.items() if key in keys_of(Recovery)}
    workers = given.get("workers", Recovery.workers)
    limits = {key: workers * getattr(Recovery, key) for key in ("window", "injection_rate")}
    return Recovery(**limits | given)


def _exclusions(top: Section) -> Iterator[Exclusion]:
    for before, (section, value) in enumerate(top.each("exclude")):
        if before == MAX_EXCLUSIONS:
            value.fail(f"at most {MAX_EXCLUSIONS} rules")
        if not section.given:
            keys = ", ".join(keys_of(Exclusion))
            value.fail(f"an empty rule would exclude everything: give {keys}")
        rule = Exclusion(**section.given)
        if rule.port and rule.protocol not in (None, *model.PROTOCOLS_WITH_PORTS):
            value.fail("only tcp, udp and sctp have ports")
        yield rule


def load(file: Path, check_interface: Callable[[str], object] = str) -> Site:
    return read(document.parse(file, reading.read(file, or_pipe=True)), check_interface)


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


def uses_xdp(file: Path) -> bool:
    """This alone, for a helper to know which privileges to keep."""
    helper = inherited.root(file).entries(document.spell_key).get("helper")
    found = helper.entries(document.spell_key).get("io") if helper and helper.is_mapping else None
    return found is not None and found.parse(scalars.helper_io) == "xdp"


def rack_settings(file: Path) -> Rack | None:
    """These alone, since a helper's machine need not have the files that other keys name."""
    from maelstrom.config import schema

    found = inherited.root(file).entries(document.spell_key).get("rack")
    return schema.RACK.validate_python(found) if found else None


def interfaces(file: Path) -> Interfaces | Machine:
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
    # Not at the top, since the helper and the wire start without it, and sooner.
    from maelstrom.config import schema

    check_format(root)
    top = schema.FILE.validate_python(root)
    target, helper, peers = top.given["target"], top.part("helper"), top.given.get("peers", {})
    as_read = (*keys_of(Site), "target", "repairs", "api", "titration", "split", "cache", "rack")
    site = Site(
        name=top.given["site"],
        attachment=(attached := attachment.read(top, helper, target)),
        carrier=attachment.carrier(top, attached),
        edge=_edge(top.part("edge"), attached),
        recovery=_recovery(helper),
        exclude=tuple(_exclusions(top)),
        **{key: value for key, value in top.given.items() if key in as_read},
    )
    taken: _Taken = []
    _take_prefixes(top, taken)
    site = replace(site, peers=_peers(peers, site, taken))
    addressing.check(top.part("edge"), peers.values(), taken, attached)
    roles.check_together(site, top)
    # A rack's helpers may be on other machines.
    own = [] if site.rack else [helper["interface"]]
    named = own if target.has_switch else top["ports"].entries().values()
    for value in [*named, *(top["carrier"].items() if site.carrier else [])]:
        value.parse(check_interface)
    return numbering.numbered(site, {})
