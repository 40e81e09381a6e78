"""Joins what the helper and the switch count into one status."""

from dataclasses import dataclass, field

from maelstrom.codes import spell
from maelstrom.lines import Json
from maelstrom.site import Peer
from maelstrom.state import State

_TRAFFIC = ("packets", "bytes", "repair_segments", "repair_bytes")
_FATES = ("members", "lost", "recovered", "unrecovered", "late_originals", "bursts")
_NO_BUCKETS = {"bounds": [], "counts": [], "sum": 0}
# A peer that the helper has not told of.
_UNSEEN: Json = {
    "alive": False,
    "hears_us": False,
    "sending": False,
    "next_hop": None,
    "report": None,
    **dict.fromkeys(("in_order", "rate_control", "parcels")),
    "path": {
        **dict.fromkeys(("prefixes_differ", "long_packets_vanish", "detour"), False),
        **dict.fromkeys(("eligible", "fragments", "named", "spanned", "reach"), 0),
    },
    "sent": {"epoch": None, **dict.fromkeys((*_TRAFFIC, "flushes"), 0)},
    "received": {
        **dict.fromkeys((*_TRAFFIC, *_FATES, "longest_burst"), 0),
        **dict.fromkeys(("burst_lengths", "latency_us"), _NO_BUCKETS),
    },
}


@dataclass
class Health:
    """What one step of the reconciler found."""

    ready: bool = False
    switch_up: bool = False
    # The helper's own status, if it answered.
    helper: Json | None = None
    down: list[str] = field(default_factory=list)
    refusal: str | None = None
    # How it showed that another controller has taken over.
    deposed: str | None = None

    @property
    def problems(self) -> list[str]:
        found = [*self.down, self.refusal] if self.refusal else self.down
        if self.helper and self.helper["fault"]:
            return [*found, f"the helper waits, since {self.helper['fault']}"]
        return found


def _peer_problem(peer: Peer, seen: Json) -> str | None:
    if not seen["next_hop"]:
        return f"peer {peer.name}: no next hop yet; check edge.gateway and edge.vlan"
    if not seen["alive"] and not peer.one_way:
        return f"peer {peer.name} is silent: no heartbeat from {peer.address}, so no repairs to it"
    if seen["alive"] and not seen["hears_us"]:
        return f"peer {peer.name} does not hear this edge: check its site file and any filters"
    return None


def _channel_state(state: State, peer: Peer, seen: Json) -> str:
    if not peer.code:
        return "off"
    if state.bypass:
        return "in bypass"
    if seen["report"] and seen["report"]["bypass"]:
        return "peer in bypass"
    if not seen["protecting"]:
        return "held"
    return "measuring" if peer.yields else "protecting"


def _sums(one: Json, other: Json) -> Json:
    return {key: (one.get(key) or 0) + (other.get(key) or 0) for key in one | other}


def compose(state: State, health: Health, switch: Json, troubles: list[str]) -> Json:
    site, helper = state.in_force, health.helper or {}
    problems = list(troubles)
    peers = {}
    for peer in site.peers:
        told = helper.get("peers", {}).get(peer.name, {})
        seen = _UNSEEN | told
        seen["protecting"] = bool(seen.pop("sending") and seen["next_hop"])
        if site.target.has_switch:
            theirs = switch.get("peers", {}).get(peer.name, {"protecting": False})
            encoder = seen if site.helper_encodes(peer) else seen | theirs
            sent = _sums(seen["sent"], theirs.get("sent", {})) | {"epoch": encoder["sent"]["epoch"]}
            seen |= {"protecting": encoder["protecting"], "sent": sent}
        tuning = state.tunings.get(peer.name)
        peers[peer.name] = {
            "address": str(peer.address),
            "channel": peer.channel,
            "shards": peer.shards,
            "code": "auto" if peer.auto else spell(peer.code),
            "code_in_use": spell(peer.code),
            "state": _channel_state(state, peer, seen),
            "tuned_for": tuning and tuning.loss,
            **seen,
        }
        if peer.code and told and (problem := _peer_problem(peer, seen)):
            problems.append(problem)
    return {
        "site": site.name,
        "target": site.target.name,
        "version": state.version,
        "mode": site.mode,
        "bypass": state.bypass,
        "ready": health.ready,
        "problems": problems,
        "helper": {"up": health.helper is not None, "workers": helper.get("workers", [])},
        "switch": {"up": health.switch_up},
        "stranger": helper.get("stranger"),
        "unprotected": _sums(switch.get("unprotected", {}), helper.get("unprotected", {})),
        "dropped": _sums(helper.get("dropped", {}), switch.get("dropped", {})),
        **{role: helper.get(role) for role in ("titrator", "split", "cache")},
        "peers": peers,
    }
