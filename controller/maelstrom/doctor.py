"""Names what is wrong between two edges, and its cure. docs/operating.md lists the checks."""

from collections.abc import Iterator
from dataclasses import dataclass

from maelstrom.lines import Json
from maelstrom.site import Peer, Site

# Fewer packets than this prove nothing, and neither does a smaller share of them.
_PACKETS = 50
_SHARE = 0.05


@dataclass(frozen=True)
class Finding:
    check: str
    found: str
    cure: str
    peer: str | None = None


def _edge(site: Site, status: Json, grown: Json) -> Iterator[Finding]:
    dropped = grown["dropped"]
    if count := grown["unprotected"].get("too_long", 0) + dropped.get("too_long", 0):
        yield Finding(
            "offloads",
            f"{count:,} frames were too long to protect, as when offloads merge packets",
            "turn them off on the way to this edge (ethtool -K PORT tso off gso off gro off lro "
            f"off); if the WAN takes more than {site.edge.wan_mtu} bytes, raise edge.wan_mtu",
        )
    if dropped.get("unknown_peer") and status["stranger"]:
        yield Finding(
            "nat",
            f"an edge's messages come from {status['stranger']}, which is no peer's address",
            "move NAT out from between the edges, or correct the peer's address",
        )
    if count := dropped.get("mss_clamped"):
        yield Finding(
            "mss_clamping",
            f"{count:,} SYNs came with another MSS than they left the peer with",
            "clamp the MSS on the LAN side of the edges, not between them",
        )
    if count := dropped.get("too_big", 0) + dropped.get("fragment", 0):
        yield Finding(
            "wan_mtu",
            f"a router refused or fragmented {count:,} of the edges' own packets as too big",
            f"lower edge.wan_mtu from {site.edge.wan_mtu} to the path's MTU, at both sites",
        )
    if count := dropped.get("bad_seal", 0) + dropped.get("unsealed", 0):
        yield Finding(
            "key",
            f"{count:,} messages from a peer's address did not have this edge's key",
            "give both sites the same key_file, or neither",
        )
    if count := dropped.get("shards_differ"):
        yield Finding(
            "shards",
            f"{count:,} repairs were made for another number of shards than this site's file has",
            "give the two sites the same `shards` for each other",
        )
    if dropped.get("address_conflict"):
        yield Finding(
            "address_conflict",
            f"another host claims {site.edge.address}",
            "give edge.address an address that nothing else has",
        )
    if count := dropped.get("ring"):
        yield Finding(
            "overload",
            f"the helper fell behind and missed {count:,} frames",
            "give it more cores with helper.workers and shards, or exclude some traffic",
        )


def _path(name: str, path: Json, got: Json, reach: int) -> Iterator[Finding]:
    """Compares what the peer's recipes name with what came."""
    matched = got["members"] - got["lost"]
    absent = path["named"] - matched
    # What came and could be no recipe's, counting those that the peer has not sent, or not yet.
    strange = path["eligible"] - matched - max(0, path["spanned"] - path["named"]) - reach
    if strange < max(_PACKETS, _SHARE * path["eligible"]) or not got["repair_segments"]:
        if absent >= max(_PACKETS, path["named"] / 2) and path["eligible"] < absent / 10:
            yield Finding(
                "nat",
                f"repairs from {name} name {absent:,} packets that never came from its prefixes",
                "move NAT out from between the edges, or route that traffic through this edge",
                name,
            )
    elif absent < max(_PACKETS / 2, strange / 4):
        yield Finding(
            "detour",
            f"{strange:,} packets from {name} came without having been encoded",
            f"route all of that traffic through {name}'s edge, and exclude the same at both sites",
            name,
        )
    elif path["fragments"] >= strange / 2:
        yield Finding(
            "fragmentation",
            f"packets from {name} are fragmented between the edges, and cannot be matched",
            "lower the hosts' MTU, or the router's on the LAN side, to the path's",
            name,
        )
    else:
        yield Finding(
            "proxy",
            f"{strange:,} packets from {name} are not as they left its edge",
            "move any proxy, NAT or firewall that rewrites packets out from between the edges",
            name,
        )


def _peer(site: Site, peer: Peer, seen: Json, grown: Json) -> Iterator[Finding]:
    def finding(check: str, found: str, cure: str) -> Finding:
        return Finding(check, found, cure, peer.name)

    reach = f"let UDP port {site.repairs.port} pass between {site.edge.address} and {peer.address}"
    if not seen["next_hop"]:
        yield finding("next_hop", "the WAN's router is unknown", "check edge.gateway and edge.vlan")
    elif not seen["alive"] and not peer.one_way:
        yield finding("silent_peer", f"{peer.name} is silent", f"start its helper, and {reach}")
    elif seen["alive"] and not seen["hears_us"]:
        cure = f"check this site's entry in its site file, and {reach}"
        yield finding("silent_peer", f"{peer.name} does not hear this edge", cure)
    if seen["path"]["prefixes_differ"]:
        yield finding(
            "prefixes",
            f"this site's file and {peer.name}'s list different prefixes",
            "make each site's `prefixes` the same as its entry under the other's `peers`",
        )
    if seen["path"]["long_packets_vanish"]:
        yield finding(
            "wan_mtu",
            f"short packets reach {peer.name}, but those of {site.edge.wan_mtu} bytes do not",
            "lower edge.wan_mtu to the path's MTU, at both sites",
        )
    # A titrator leaves out most recipes, so they are no evidence.
    if seen["report"] and seen["report"]["titrates"]:
        symptoms = []
    else:
        symptoms = list(_path(peer.name, grown["path"], grown["received"], seen["path"]["reach"]))
    yield from symptoms
    if seen["path"]["detour"] and not symptoms:
        yield finding(
            "detour",
            f"{peer.name}'s repairs all come while many originals do not, so none is rebuilt",
            "route all of that traffic through this edge; a filter between the edges looks alike",
        )
    if not (peer.auto or site.titration) and seen["congested"] and grown["report"].get("recovered"):
        yield finding(
            "hidden_congestion",
            f"the fixed code to {peer.name} repairs loss that comes of congestion",
            "use `code: auto`, which lets the senders see that loss and slow down",
        )


def examine(site: Site, status: Json, grown: Json, troubles: list[str]) -> list[Finding]:
    """`grown` is how the status's counts have grown of late."""
    findings = [Finding("part", trouble, "see the controller's log") for trouble in troubles]
    if status["bypass"]:
        return [*findings, Finding("bypass", "bypass is on", "maelstrom bypass off")]
    if not status["helper"]["up"]:
        return findings
    findings += _edge(site, status, grown)
    for peer in site.coded_peers:
        seen = status["peers"][peer.name]
        if seen["state"] == "peer in bypass":
            found = f"{peer.name} is in bypass"
            findings.append(Finding("bypass", found, "maelstrom bypass off, there", peer.name))
        else:
            findings += _peer(site, peer, seen, {"report": {}} | grown["peers"][peer.name])
    return findings
