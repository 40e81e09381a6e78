"""The controller's side of the helper's control socket. docs/helper.md is the contract."""

import asyncio
import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Protocol

from maelstrom.model import cells
from maelstrom.model.codes import spell
from maelstrom.model.json import Json
from maelstrom.model.site import Cache, Interfaces, Machine, Peer, Site, Switch, Titration, codes_of
from maelstrom.model.state import State
from maelstrom.model.targets import divert_names
from maelstrom.system import lines, paths

_ORDERS = {None: "while_masking", True: "always", False: "never"}
# Where a site file asks for order, and does not say for how long.
_HOLD = 0.05
# A titrated generation has to span a burst of drops. A slow flow's ends after so many flush ages.
_PATIENCE = 4


def _loopback_rate(site: Site) -> int | None:
    """Of all loopback ports together. Those of a software switch have no speed of their own."""
    switch = site.attachment
    if isinstance(switch, Switch) and site.target.is_chip:
        return len(switch.loopbacks) * switch.loopback_speed * 10**9
    return None


def _auto(site: Site, peer: Peer) -> Json:
    """The cells that no fixed code takes are shared out evenly.

    The helper shares the loopback ports out itself, since that depends on the traffic.
    """
    tuned = [each for each in site.peers if site.tunes_switch(each)]
    fixed = (each for each in site.coded_peers if site.switch_encodes(each) and not each.auto)
    left = cells.CELLS - cells.needed(filter(None, codes_of(fixed)))
    return {
        "max_overhead_ppm": round(peer.max_overhead * 1e6),
        "slides": peer.block_codes,
        "max_interleave": site.target.max_interleave,
        "cells": left // len(codes_of(tuned)) if site.target.walks and peer in tuned else None,
        "loopback_bps": _loopback_rate(site) if peer in tuned else None,
        "resubmits": site.target.resubmits,
    }


def _hold(peer: Peer) -> int | None:
    hold = peer.hold or (peer.in_order and _HOLD)
    return round(hold * 1e6) if hold else None


def _titration(settings: Titration) -> Json:
    fields = asdict(settings)
    rate, max_age = fields.pop("rate"), fields.pop("max_age")
    return {"rate_bps": rate, "max_age_us": round(max_age * 1e6), **fields}


def _cache(settings: Cache) -> Json:
    return {
        "port": settings.port,
        "bytes": settings.size,
        "max_age_us": round(settings.max_age * 1e6),
        "queries_a_second": settings.query_rate,
    }


def _aggregation(peer: Peer) -> Json:
    return {"longest": peer.aggregate_below - 1, "delay_us": round(peer.aggregate_delay * 1e6)}


def configuration(state: State, interface: str | None = None, secret: str | None = None) -> Json:
    """`interface` is that of one of a rack's helpers, and `secret` the same for all of them."""
    site, attachment = state.in_force, state.site.attachment
    attach: Json
    if isinstance(attachment, Interfaces):
        ports = asdict(attachment)
        diverts = [divert_names(port)[1] for port in ports.values()]
        attach = {"mode": "tap", **ports, "sidings": diverts if site.diverts else None}
    elif isinstance(attachment, Machine):
        wan = attachment.wan
        attach = {"mode": "machine", "interface": wan, "return_port": divert_names(wan)[:2]}
    else:
        attach = {
            "mode": "switch",
            "interface": interface or attachment.helper_interface,
            "tick_bytes": site.target.tick_bytes,
            "io": attachment.helper_io,
        }
    config = {
        "attach": attach,
        "edge": asdict(site.edge),
        "repairs": {key: getattr(site.repairs, key) for key in ("port", "dscp", "source_ports")},
        "recovery": {
            "window_bytes": site.recovery.window,
            "reorder_us": round(site.recovery.reorder * 1e6),
            "jitter_us": round(site.recovery.jitter * 1e6),
            "injection_pps": site.recovery.injection_rate,
        },
        "workers": site.recovery.workers,
        "in_rack": bool(site.rack),
        "bypass": bool(site.rack) and state.bypass,
        "observe": site.mode == "observe",
        "secret": secret,
        "bypass_file": paths.bypass_file(site.name),
        "bypass_override": paths.bypass_override(site.name),
        "titration": site.titration and _titration(site.titration),
        "split": site.split and asdict(site.split),
        "cache": site.cache and _cache(site.cache),
        "prefixes": site.prefixes,
        "exclude": [asdict(rule) for rule in site.exclusions],
        "peers": [
            {
                "name": peer.name,
                "channel": peer.channel,
                "address": peer.address,
                "prefixes": peer.prefixes,
                "code": spell(peer.code),
                "delayed": peer.delayed,
                "one_way": peer.one_way,
                "flush_age_us": round(peer.flush_age * 1e6),
                "budget_bps": state.peer(peer.name).budget if site.tunes(peer) else peer.budget,
                "auto": _auto(site, peer) if site.tunes(peer) else None,
                "resets": state.resets.get(peer.name, 0),
                "by_size": peer.by_size,
                "key": peer.key,
                "shards": peer.shards,
                "more_channels": peer.more_channels,
                "rate_control": peer.rate_control,
                "aggregation": _aggregation(peer) if peer.aggregate else None,
                "groups": peer.groups,
                "by_helper": site.helper_encodes(peer),
                "patience_us": round(_PATIENCE * peer.flush_age * 1e6)
                if peer.auto and site.titration
                else None,
                "in_order": _ORDERS[peer.in_order if peer.code else False],
                "hold_us": _hold(peer),
            }
            for peer in site.peers
        ],
    }
    text = json.dumps(config, default=str)
    return {"digest": hashlib.sha256(text.encode()).hexdigest()[:16], **json.loads(text)}


class Helpers(Protocol):
    """An edge's one helper, or a rack's. Each call raises Unreachable if none answers."""

    async def check(self, state: State) -> None: ...

    async def prepare(self, state: State) -> tuple[Json, bool]:
        """Before the switch is written. Returns the status, and whether that is of this state."""

    async def finish(self, state: State, steered: bool) -> Json:
        """After it, if `steered` with success. Returns the status."""

    async def flush(self, peers: list[str]) -> None: ...

    async def report(self, counts: Json) -> None:
        """Add to the counts in the heartbeats to these peers."""


class Helper:
    def __init__(self, socket: Path) -> None:
        self._socket = socket
        self._status: Json = {}
        self._config: Json = {}

    async def _ask(self, timeout: float, **request: object) -> Json:
        return await asyncio.to_thread(lines.ask, self._socket, request, timeout)

    async def _look(self) -> bool:
        self._status = (await self._ask(1, op="status"))["status"]
        return bool(self._status["digest"] == self._config["digest"])

    async def check(self, state: State) -> None:
        await self._ask(10, op="check", config=configuration(state))

    async def prepare(self, state: State) -> tuple[Json, bool]:
        self._config = configuration(state)
        if not (current := await self._look()):
            await self._ask(10, op="announce", config=self._config)
        return self._status, current

    async def finish(self, state: State, steered: bool) -> Json:
        if self._status["digest"] != self._config["digest"]:
            await self._ask(10, op="configure", config=self._config)
            await self._look()
        return self._status

    async def flush(self, peers: list[str]) -> None:
        await self._ask(1, op="flush", peers=peers)

    async def report(self, counts: Json) -> None:
        await self._ask(1, op="report", counts=counts)
