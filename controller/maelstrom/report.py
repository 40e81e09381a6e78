"""Joins what the helper and the switch count into one status."""

from dataclasses import dataclass, field

from maelstrom.codes import spell
from maelstrom.lines import Json
from maelstrom.site import Peer
from maelstrom.state import State

SENT = ("packets", "bytes", "repair_segments", "repair_bytes", "flushes")
RECEIVED = (
    *("packets", "bytes", "repair_segments", "repair_bytes"),
    *("members", "lost", "recovered", "unrecovered", "bursts", "longest_burst"),
)


@dataclass
class Health:
    """What one step of the reconciler found."""

    ready: bool = False
    switch_up: bool = False
    # The helper's own status, if it answered.
    helper: Json | None = None
    down: list[str] = field(default_factory=list)
    refusal: str | None = None

    @property
    def problems(self) -> list[str]:
        return [*self.down, self.refusal] if self.refusal else self.down


def _peer_problem(peer: Peer, seen: Json) -> str | None:
    if not peer.code or not seen:
        return None
    if not seen["next_hop"]:
        return f"peer {peer.name}: no next hop yet; check edge.gateway and edge.vlan"
    if not seen["alive"] and not peer.one_way:
        return f"peer {peer.name} is silent: no heartbeat from {peer.address}, so no repairs to it"
    if seen["alive"] and not seen["hears_us"]:
        return f"peer {peer.name} does not hear this edge: check its site file and any filters"
    return None


def compose(state: State, health: Health, switch: Json) -> Json:
    site, helper = state.site, health.helper or {}
    problems = list(health.problems)
    peers = {}
    for peer in site.peers:
        seen = helper.get("peers", {}).get(peer.name, {})
        alive = seen.get("alive", False)
        encoding = peer.code and seen.get("next_hop") and (alive or peer.one_way)
        peers[peer.name] = {
            "address": str(peer.address),
            "channel": peer.channel,
            "code": spell(peer.code),
            "protecting": bool(encoding) and not site.target.has_switch,
            "alive": alive,
            "sent": {"epoch": None, **dict.fromkeys(SENT, 0)},
            "received": dict.fromkeys(RECEIVED, 0),
            **seen,
            **switch.get("peers", {}).get(peer.name, {}),
        }
        if problem := _peer_problem(peer, seen):
            problems.append(problem)
    return {
        "site": site.name,
        "target": site.target.name,
        "version": state.version,
        "ready": health.ready,
        "problems": problems,
        "helper": {"up": health.helper is not None},
        "switch": {"up": health.switch_up},
        "unprotected": switch.get("unprotected", helper.get("unprotected", {})),
        "dropped": helper.get("dropped", {}) | switch.get("dropped", {}),
        "peers": peers,
    }
