"""What a code and a mix of packet sizes ask of a Tofino's loopback ports, and of the far helpers.

The model counts the passes of p4src/tna/coder/steps.p4. Flushes are left out: they happen only
when the link is nearly idle.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from maelstrom.model import cells
from maelstrom.model.codes import Code, parse_code
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Peer
from maelstrom.model.targets import MAX_LOOPBACKS, TARGETS
from maelstrom.planning import simulator

# IP lengths and their shares.
Mix = Mapping[int, float]
IMIX = "40:7,576:4,1500:1"

ETHERNET = 14
SHORTEST_FRAME = 60
# Check sequence, preamble and the gap between frames.
ON_THE_WIRE = 24
WALK_HEADER = 60
ROW, HALF_ROW, UNIT, ENTRY = 256, 128, 32, 12
# IPv4, UDP and repair headers.
ENVELOPE = 62
# What a segment has in front of its frame on the return port.
RETURN_NOTE = 26
# A pipe takes one packet a clock cycle. This is Tofino 1's; Tofino 2 is faster.
PIPE_PASSES = 1.22e9
# Originals and segments a second on one core: beside a switch, and through the kernel on `linux`.
# docs/performance.md says where they are from.
HELPER_PPS, KERNEL_PPS = 2_040_000, 100_000


def parse_mix(text: str) -> Mix:
    """Read `1500`, `40:7,576:4,1500:1` (lengths and their weights) or `imix`."""
    weights: dict[int, float] = {}
    for part in (IMIX if text.strip().casefold() == "imix" else text).split(","):
        found = re.fullmatch(r"(\d{1,9})(?:\s*:\s*(\d{1,9}(?:\.\d{1,30})?))?", part.strip())
        if not found or not float(found[2] or 1):
            raise MaelstromError(f"{text!r} is not a mix of sizes: write 1500, {IMIX} or imix")
        if not 20 <= (length := int(found[1])) <= TARGETS["tofino"].max_length:
            raise MaelstromError(f"plans take IP lengths of 20 to 1500, not {length}")
        weights[length] = weights.get(length, 0) + float(found[2] or 1)
    return {length: weight / sum(weights.values()) for length, weight in weights.items()}


@dataclass
class Work:
    """Passes over the coder pipe's ports, and the segments that come of them."""

    passes: float = 0
    pass_bytes: float = 0
    segments: float = 0
    segment_bytes: float = 0
    # These take a pipe's time, but no port's.
    resubmissions: float = 0

    def add_passes(self, share: float, payloads: Iterator[int]) -> None:
        for payload in payloads:
            self.passes += share
            self.pass_bytes += share * (WALK_HEADER + payload)


def _trailer(length: int) -> int:
    return max(0, SHORTEST_FRAME - ETHERNET - length)


def _mean_frame(mix: Mix) -> float:
    return sum(share * (ETHERNET + length + _trailer(length)) for length, share in mix.items())


def _walk(length: int) -> Iterator[int]:
    """What is behind the header in each ABSORB pass and in RECORD."""
    for rows in range(math.ceil(length / ROW), -1, -1):
        yield rows * ROW + _trailer(length)


def _bites(left: int) -> Iterator[int]:
    while left:
        yield left
        left -= min(left & -left, UNIT)


def _segments(longest: int, r: int, wan_mtu: int) -> list[tuple[int, int]]:
    """XOR bytes and recipe entries of each."""
    xor, whole = math.ceil(longest / UNIT) * UNIT, wan_mtu - ENVELOPE - ENTRY * r
    cut = whole - whole % ROW
    return [(xor, r)] if xor <= whole else [(cut, r), (xor - cut, 0)]


def _read_out(xor: int, entries: int) -> Iterator[int]:
    # A segment without a recipe has one PEEK instead.
    yield from range(0, max(1, entries) * ENTRY, ENTRY)
    yield from range(entries * ENTRY, entries * ENTRY + xor, HALF_ROW)


def per_packet(
    code: Code, mix: Mix, delayed: bool = False, wan_mtu: int = 1500, resubmits: bool = False
) -> Work:
    """The mean, if each packet's length is drawn from the mix independently."""
    work, layers = Work(), len(code.interleaves)
    bins, below = layers / code.r, 0.0
    for length, share in sorted(mix.items()):
        walk = list(_walk(length))
        # A Tofino 2 takes every second step by resubmission.
        trips = walk[::2] if resubmits else walk
        work.add_passes(share * layers, iter(trips))
        work.resubmissions += share * layers * (len(walk) - len(trips))
        # The packet that fires a bin becomes its repair.
        work.add_passes(share * bins * delayed, iter([_trailer(length)]))
        work.add_passes(share * bins, _bites(_trailer(length)))

        longest = bins * ((below + share) ** code.r - below**code.r)
        below += share
        for xor, entries in _segments(length, code.r, wan_mtu):
            work.add_passes(longest, _read_out(xor, entries))
            work.segments += longest
            work.segment_bytes += longest * (ETHERNET + ENVELOPE + xor + ENTRY * entries)
    return work


@dataclass(frozen=True)
class Plan:
    """Rates are of bits on the wire, as a port's speed is."""

    passes_per_packet: float
    recirculated_bytes_per_packet: float
    protected_gbit_per_loopback_port: float
    loopback_ports: int
    return_port_gbit: float
    wan_gbit: float
    pipe_load: float
    channels: int
    helpers: int


def plan(
    code: Code, mix: Mix, work: Work, rate: float, port_rate: float, helper_pps: float
) -> Plan:
    wire = _mean_frame(mix) + ON_THE_WIRE
    packets = rate / 8 / wire
    looped = work.pass_bytes + ON_THE_WIRE * work.passes
    repairs = work.segment_bytes + ON_THE_WIRE * work.segments
    return Plan(
        passes_per_packet=work.passes,
        recirculated_bytes_per_packet=work.pass_bytes,
        protected_gbit_per_loopback_port=port_rate * wire / looped / 1e9,
        loopback_ports=math.ceil(rate * looped / wire / port_rate),
        return_port_gbit=packets * 8 * (repairs + RETURN_NOTE * work.segments) / 1e9,
        wan_gbit=packets * 8 * (wire + repairs) / 1e9,
        pipe_load=packets * (work.passes + work.resubmissions) / PIPE_PASSES,
        channels=min(
            TARGETS["tofino"].max_peers, cells.CELLS // cells.needed([code], cells.DEPTHS[0])
        ),
        helpers=math.ceil(packets * (1 + work.segments) / helper_pps),
    )


@dataclass(frozen=True)
class Link:
    """What `auto` goes by, besides the traffic."""

    loss: float
    burst: int
    max_overhead: float
    # Without this there are as many as it takes.
    loopbacks: int | None
    resubmits: bool


@dataclass(frozen=True)
class Choice:
    code: Code
    delayed: bool
    # It is not meant to repair anything.
    measures: bool
    # The fewest with which `auto` takes it. That keeps a margin, and allows for any mix of sizes.
    ports: int


def autos_choice(link: Link, mix: Mix, rate: float, port_rate: float) -> Choice:
    """Where the helper's own tuner settles, for a site with one peer."""
    question = {
        "loss": link.loss,
        "burst": link.burst,
        "packets_a_second": rate / 8 / (_mean_frame(mix) + ON_THE_WIRE),
        "mean_frame": _mean_frame(mix),
        "max_overhead": link.max_overhead,
        "budget_bps": Peer.budget,
        "max_interleave": TARGETS["tofino"].max_interleave,
        "cells": cells.CELLS,
        "port_bps": port_rate,
        "ports": link.loopbacks,
        "resubmits": link.resubmits,
    }
    found = simulator.run(question, "auto")
    if not found["ports"]:
        raise MaelstromError("a pipe cannot carry that with any code: lower --rate")
    code = parse_code(found["code"])
    assert code is not None
    return Choice(code, found["delayed"], found["measures"], found["ports"])


def exceeded(found: Plan, port_rate: float, loopbacks: int | None = None) -> list[str]:
    limits = {
        f"it takes more loopback ports than {loopbacks}": bool(
            loopbacks and found.loopback_ports > loopbacks
        ),
        f"a pipe has only {MAX_LOOPBACKS} ports": found.loopback_ports > MAX_LOOPBACKS,
        "the repairs exceed the one return port": found.return_port_gbit > port_rate / 1e9,
        "the passes exceed a pipe's packet rate": found.pipe_load > 1,
    }
    return [text for text, is_exceeded in limits.items() if is_exceeded]
