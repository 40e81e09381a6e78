"""Names what is wrong between two edges, and its cure. docs/operating.md lists the checks.

Anyone can send packets in a peer's name, so those that were refused count only beside a silence.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from maelstrom.model.json import Json
from maelstrom.model.site import Peer, Site
from maelstrom.service.history import SECONDS, History, Span

# Fewer packets than this prove nothing, and neither does a smaller share of them.
_PACKETS = 50
_SHARE = 0.05
# One frame that was merged stands for many packets.
_LONG_FRAMES, _LONG_SHARE = 10, 0.01
# How much more often than originals repairs may be lost, as they yield in queues.
_REPAIR_LOSS = 0.2
# The two edges' counts are of slightly different times, so a difference must last this long.
_PERSISTENCE = 2.0


@dataclass(frozen=True)
class Finding:
    check: str
    # It stays the same while the cause does. The evidence has the figures.
    cause: str
    cure: str
    peer: str | None = None
    evidence: str | None = None
    # The channel to that peer, or every channel, does not protect as it should.
    degrades: bool = False

    def describe(self) -> Json:
        found = f"{self.cause} ({self.evidence})" if self.evidence else self.cause
        told = {key: getattr(self, key) for key in ("check", "peer", "cure", "degrades")}
        return told | {"found": found}


def _edge(site: Site, status: Json, dropped: Json) -> Iterator[Finding]:
    silent = any(not status["peers"][peer.name]["alive"] for peer in site.coded_peers)
    if count := dropped.get("too_long"):
        yield Finding(
            "offloads",
            "frames that come in are too long to be read",
            "raise edge.wan_mtu to what the WAN takes; if it is there, turn off the port's "
            "offloads (ethtool -K PORT gro off lro off)",
            evidence=f"{count:,} frames",
        )
    if silent and dropped.get("unknown_peer") and status["stranger"]:
        yield Finding(
            "nat",
            "an edge's messages come from an address that is no peer's",
            "correct the peer's address; across NAT, attach both edges to a tunnel",
            evidence=status["stranger"],
        )
    if silent and (dropped.get("bad_seal") or dropped.get("unsealed")):
        yield Finding(
            "key",
            "messages from a peer's address do not have this edge's key",
            "give both sites the same key_file, or neither",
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
            "the helper has fallen behind",
            "give it more cores with helper.workers and shards, or exclude some traffic",
            evidence=f"it missed {count:,} frames",
        )


def _encoded(status: Json) -> int:
    return sum(peer["sent"]["packets"] for peer in status["peers"].values())


def _too_long(status: Json) -> int:
    return int(status["unprotected"].get("too_long", 0))


def _encapsulated(status: Json) -> int:
    return int(status["encapsulated"])


_FROM_LAN = (_encoded, _too_long, _encapsulated)


def _uncovered(site: Site, status: Json, span: Span) -> Iterator[Finding]:
    encoded, too_long, encapsulated = map(span.rise, _FROM_LAN)
    mtu = min(peer["path"]["mtu"] or site.edge.wan_mtu for peer in status["peers"].values())
    if too_long >= max(_LONG_FRAMES, _LONG_SHARE * encoded):
        longest = min(mtu, site.target.max_length)
        yield Finding(
            "offloads",
            f"packets of over {longest} bytes pass unprotected",
            "see that the hosts' MTU is within the path's and edge.wan_mtu"
            + ", and that no offloads merge packets in front of the switch"
            * site.target.has_switch,
            evidence=f"{too_long:,} beside {encoded:,} protected",
            degrades=True,
        )
    if encapsulated >= max(_PACKETS, encoded):
        yield Finding(
            "encapsulation",
            "most traffic is in PPPoE, QinQ or MPLS that this edge cannot protect",
            "put the edge where packets are plain IP, with one VLAN tag at most"
            + ", or use the linux target" * site.target.has_switch,
            evidence=f"{encapsulated:,} frames beside {encoded:,} protected",
            degrades=True,
        )


def _contact(site: Site, peer: Peer, seen: Json) -> Iterator[Finding]:
    """What the heartbeats show, or their absence."""

    def finding(check: str, cause: str, cure: str, degrades: bool = True) -> Finding:
        return Finding(check, cause, cure, peer.name, degrades=degrades)

    name, report = peer.name, seen["report"]
    reach = f"let UDP port {site.repairs.port} pass between {site.edge.address} and {peer.address}"
    if not seen["next_hop"]:
        cause = f"there is no next hop to peer {name} yet"
        yield finding("next_hop", cause, "check edge.gateway and edge.vlan")
    elif seen["outdated"]:
        cause = f"peer {name} runs an earlier release, without cookies, so nothing is protected"
        yield finding("release", cause, "upgrade it")
    elif seen["alive"]:
        if not seen["hears_us"]:
            cure = f"check this site's entry in its site file, and {reach}"
            yield finding("silent_peer", f"peer {name} does not hear this edge", cure)
    elif not peer.one_way:
        cause = f"peer {name} is silent, so it gets no repairs"
        yield finding("silent_peer", cause, f"start its helper, and {reach}")
    elif peer.key:
        cause = f"peer {name} cannot confirm that repairs arrive, since the channel is one-way"
        yield finding("one_way", cause, "read the loss at its site")
    else:
        cause = f"peer {name} is silent, and takes repairs only with a cookie or a key"
        yield finding("key", cause, "give both sites the same key_file, which one_way needs")
    if seen["path"]["prefixes_differ"]:
        yield finding(
            "prefixes",
            f"this site's file and {name}'s list different prefixes",
            "make each site's `prefixes` the same as its entry under the other's `peers`",
            degrades=False,
        )
    if seen["path"]["long_packets_vanish"]:
        cause = f"short packets reach {name}, but not those of 1280 bytes"
        yield finding("wan_mtu", cause, "raise the path's MTU to at least that")
    if report and report["shards"] != peer.shards:
        cause = f"{name} has {report['shards']} shards for this site, which has {peer.shards}"
        yield finding("shards", cause, "give the two sites the same `shards` for each other")


def _inbound(name: str, seen: Json, grown: Json) -> Iterator[Finding]:
    """Compares what the peer sent, and what its recipes name, with what came."""

    def finding(check: str, cause: str, cure: str, count: int) -> Finding:
        return Finding(check, cause, cure, name, f"{count:,} packets")

    path, counts = grown["path"], grown["counts"]
    enough = max(_PACKETS, _SHARE * counts["arrived"])
    surplus = path["came"] - path["sent"]
    matched = counts["members"] - counts["lost"] + counts["late"]
    absent = counts["named"] - matched - counts["excused"]
    # For each of these, one came that no recipe names.
    replaced = min(absent + min(0, surplus), counts["arrived"] - matched)
    if max(surplus, replaced) >= enough and path["fragments"] >= max(surplus, replaced) / 2:
        yield finding(
            "fragmentation",
            f"packets from {name} are fragmented between the edges, and cannot be matched",
            "lower the hosts' MTU, or the router's on the LAN side, to the path's",
            path["fragments"],
        )
    elif surplus >= enough:
        yield finding(
            "detour",
            f"packets from {name} come without having been encoded",
            f"route all of that traffic through {name}'s edge, and exclude the same at both sites",
            surplus,
        )
    elif replaced >= enough:
        yield finding(
            "proxy",
            f"packets from {name} are not as they left its edge",
            "move any proxy, NAT or firewall that rewrites packets out from between the edges",
            replaced,
        )
    elif absent >= max(_PACKETS, counts["named"] / 2) and counts["arrived"] < absent / 10:
        yield finding(
            "nat",
            f"repairs from {name} name packets that never come from its prefixes",
            "across NAT, attach both edges to a tunnel; or route that traffic through this edge",
            absent,
        )
    elif seen["path"]["detour"]:
        yield finding(
            "detour",
            f"{name}'s repairs all come while many originals do not, so none is rebuilt",
            "route all of that traffic through this edge; a filter between the edges looks alike",
            counts["lost"],
        )
    elif path["filtered"] >= enough:
        yield finding(
            "filter",
            f"some traffic from {name} never comes, as behind a firewall, and is not rebuilt",
            "exclude it at both sites, or route it through this edge if it goes round",
            path["filtered"],
        )
    if (late := counts["late"]) >= max(_PACKETS, counts["arrived"] / 100):
        yield finding(
            "reordering",
            f"originals from {name} come after the wait for them, and some are delivered twice",
            "raise helper.reorder above the difference in delay",
            late,
        )


def _outbound(site: Site, peer: Peer, seen: Json, span: Span) -> Iterator[Finding]:
    """Compares what was sent with what the peer confirms."""

    def finding(check: str, cause: str, cure: str, evidence: str) -> Finding:
        return Finding(check, cause, cure, peer.name, evidence, degrades=True)

    name, report, told = peer.name, seen["report"], span.reported(peer.name)
    segments, came = span.least_sent(name, "repair_segments"), told["segments"]
    loss = told["lost"] / max(1, told["members"])
    is_judged = not (seen["state"] == "measuring" or seen["congested"] or site.titration)
    # The peer learns of loss only from repairs that come.
    if segments >= (_PACKETS if came else 10) and came < segments * (1 - loss - _REPAIR_LOSS):
        by_switch = site.switch_encodes(peer)
        unsummed = ", also with a zero checksum" * (by_switch and peer.address.version == 6)
        yield finding(
            "repairs_lost",
            f"repairs to {name} are lost far more often than other packets",
            f"let UDP to port {site.repairs.port} pass{unsummed}, and leave the link room for it",
            f"{came:,} of {segments:,} came",
        )
    elif report["detour"] or 2 * (told["members"] - told["lost"]) < told["named"] - _PACKETS:
        yield finding(
            "mismatch",
            f"much of what repairs name does not reach {name} as it left here",
            "run the doctor at its site, which tells a detour from NAT and a proxy",
            f"it found {told['members'] - told['lost']:,} of {told['named']:,}",
        )
    elif seen["beyond_cap"]:
        yield finding(
            "max_overhead",
            f"the loss to {name} is more than max_overhead can repair, so it is only measured",
            "raise max_overhead, on a Tofino add loopback ports, or mend the link",
            f"{loss:.0%} is lost",
        )
    elif is_judged and told["lost"] >= max(_PACKETS, 2 * told["recovered"]):
        yield finding(
            "max_overhead" if peer.auto else "weak_code",
            f"most of what is lost on the way to {name} is not rebuilt",
            "raise max_overhead, or mend the link" if peer.auto else "use `code: auto`",
            f"{told['recovered']:,} of {told['lost']:,} were",
        )


def _from_traffic(site: Site, status: Json, history: History, now: float) -> Iterator[Finding]:
    def span(peer: str, part: str, count: str) -> Span:
        return history.span(now, status, lambda each: each["peers"][peer][part][count], peer)

    from_lan = history.span(now, status, lambda each: sum(count(each) for count in _FROM_LAN))
    yield from _uncovered(site, status, from_lan)
    for peer in site.coded_peers:
        name, seen = peer.name, status["peers"][peer.name]
        if not (report := seen["report"]) or report["bypass"]:
            continue
        # A titrator leaves out most recipes, so they are no evidence.
        if not report["titrates"]:
            yield from _inbound(name, seen, span(name, "path", "sent").grown(name))
        if peer.crowded_out:
            cause = f"the loopback ports carry no code at the rate of the traffic to {name}"
            cure = "add loopback ports; `maelstrom plan capacity` says how many"
            yield Finding("loopbacks", cause, cure, name, degrades=True)
        elif seen["encoding"]:
            yield from _outbound(site, peer, seen, span(name, "sent", "packets"))


class Doctor:
    def __init__(self) -> None:
        self._since: dict[tuple[str, str | None], float] = {}

    def examine(self, site: Site, status: Json, history: History, now: float) -> list[Finding]:
        """`site` has the codes that are in force."""
        since, self._since = self._since, {}
        if status["bypass"]:
            return [Finding("bypass", "bypass is on", "maelstrom bypass off")]
        if not (status["helper"]["up"] and site.coded_peers):
            return []
        findings = list(_edge(site, status, history.since(SECONDS, now, status)[1]["dropped"]))
        for peer in site.coded_peers:
            seen = status["peers"][peer.name]
            if seen["state"] == "peer in bypass":
                cause = f"{peer.name} is in bypass"
                findings.append(Finding("bypass", cause, "maelstrom bypass off, there", peer.name))
            elif seen["is_known"]:
                findings += _contact(site, peer, seen)
        for finding in _from_traffic(site, status, history, now):
            key = (finding.check, finding.peer)
            self._since[key] = since.get(key, now)
            if now >= self._since[key] + _PERSISTENCE:
                findings.append(finding)
        return findings


def attach(findings: list[Finding], status: Json) -> None:
    """Make the status tell of them."""
    status["findings"] = [each.describe() for each in findings]
    # The states show bypass, which is somebody's wish.
    status["problems"] += (f"{f.cause}: {f.cure}" for f in findings if f.check != "bypass")
    for name, peer in status["peers"].items():
        causes = [each.check for each in findings if each.degrades and each.peer in (name, None)]
        if causes and peer["state"] in ("protecting", "measuring"):
            peer |= {"state": "degraded", "protecting": False, "causes": causes}
