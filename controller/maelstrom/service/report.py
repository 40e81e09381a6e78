"""Joins what the helper and the switch count into one status."""

from dataclasses import dataclass, field

from maelstrom.helper import schema
from maelstrom.model.codes import AUTO, COUNT, spell
from maelstrom.model.json import Json
from maelstrom.model.site import Peer
from maelstrom.model.state import State

# A peer that the helper has not told of.
_UNSEEN = schema.PEER | {"sent": schema.PEER["sent"] | {"epoch": None}}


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


def _channel_state(state: State, peer: Peer, seen: Json) -> str:
    if not peer.code:
        return "held" if state.peer(peer.name).code else "off"
    if state.bypass:
        return "in bypass"
    if seen["report"] and seen["report"]["bypass"]:
        return "peer in bypass"
    # Heartbeats still count its loss.
    if not (seen["encoding"] or (peer.crowded_out and seen["alive"])):
        return "held"
    is_observed = seen["report"] and seen["report"]["observes"]
    measures = seen["tuning"]["measures"] if seen["tuning"] else peer.code == COUNT
    return "measuring" if measures or is_observed else "protecting"


def lasting_code(peer: Json) -> str:
    """The code in use, without the figures that `auto` changes from second to second."""
    code: str = peer["code_in_use"]
    return "slide" if peer["code"] == AUTO and code.startswith("slide:") else code


def _delays(seen: Json) -> Json:
    report, inward = seen["report"], seen["counts"]["link"]
    found = {
        "round_trip": seen["round_trip_us"],
        "jitter": seen["jitter_us"],
        "sent_queue": report and report["delay_us"],
        "received_queue": report and inward and inward["queue_us"],
    }
    return {key: None if time is None else time / 1e6 for key, time in found.items()}


def _sums(one: Json, other: Json) -> Json:
    return {key: (one.get(key) or 0) + (other.get(key) or 0) for key in one | other}


def compose(state: State, health: Health, switch: Json, troubles: list[str]) -> Json:
    site, helper = state.in_force, health.helper or {}
    peers = {}
    for peer in site.peers:
        told = helper.get("peers", {}).get(peer.name, {})
        seen = _UNSEEN | told
        seen["encoding"] = bool(seen.pop("sending") and seen["next_hop"])
        del seen["cookie"]
        theirs = switch.get("peers", {}).get(peer.name, {"encoding": False})
        encoder = seen | theirs if site.switch_encodes(peer) else seen
        sent = _sums(seen["sent"], theirs.get("sent", {})) | {"epoch": encoder["sent"]["epoch"]}
        seen |= {"encoding": encoder["encoding"], "sent": sent}
        # The helper's may be of a configuration that has just been replaced.
        tuning = seen["tuning"] = seen["tuning"] if site.tunes(peer) else None
        chosen = tuning["code"] if tuning and not site.switch_encodes(peer) else spell(peer.code)
        loss = tuning and tuning["loss_ppm"]
        peers[peer.name] = {
            "address": str(
                state.addresses.get(peer.host, peer.host) if peer.host else peer.address
            ),
            "channel": peer.channel,
            "shards": peer.shards,
            "code": "auto" if peer.auto else spell(state.peer(peer.name).code),
            "code_in_use": chosen,
            "state": _channel_state(state, peer, seen),
            "tuned_for": None if loss is None else loss / 1e6,
            "beyond_cap": bool(tuning and tuning["beyond_cap"]),
            "congested": bool(seen["report"] and seen["report"]["congested"]),
            "protecting": seen["encoding"],
            "causes": [],
            "path_mtu": seen["path"]["mtu"] or None,
            "delays": _delays(seen),
            "last_heard": None if seen["silent_ms"] is None else seen["silent_ms"] / 1000,
            "is_known": bool(told),
            **seen,
        }
    return {
        "site": site.name,
        "target": site.target.name,
        "version": state.version,
        "mode": site.mode,
        "bypass": state.bypass,
        "ready": health.ready,
        "problems": list(troubles),
        "helper": {"up": health.helper is not None, "workers": helper.get("workers", [])},
        "switch": {"up": health.switch_up},
        "stranger": helper.get("stranger"),
        "unprotected": _sums(switch.get("unprotected", {}), helper.get("unprotected", {})),
        "encapsulated": switch.get("encapsulated", 0) + helper.get("encapsulated", 0),
        "dropped": _sums(helper.get("dropped", {}), switch.get("dropped", {})),
        **{role: helper.get(role) for role in ("titrator", "split", "cache")},
        "peers": peers,
    }
