"""A status as Prometheus metrics."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import itemgetter
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from maelstrom.model.json import Json
from maelstrom.service.report import lasting_code

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_TRAFFIC = {
    "packets": "Originals",
    "bytes": "Frame bytes of originals",
    "repair_segments": "Repair segments",
    "repair_bytes": "Frame bytes of repairs",
}
# Name, then where the status has it, and its meaning.
_COUNTERS = {
    **{f"sent_{k}": ("sent", k, f"{text} to the peer") for k, text in _TRAFFIC.items()},
    **{f"received_{k}": ("received", k, f"{text} from the peer") for k, text in _TRAFFIC.items()},
    "flushes": ("sent", "flushes", "Bins that fired before they were full"),
    "members": ("received", "members", "Packets from the peer that came or were lost"),
    "lost": ("received", "lost", "Packets from the peer that were lost, before repair"),
    "recovered": ("received", "recovered", "Lost packets that were rebuilt and injected"),
    "unrecovered": ("received", "unrecovered", "Packets that stayed lost, after repair"),
    "congestion_lost": ("received", "congestion_lost", "Losses left unrepaired on purpose"),
    "congestion_marked": ("received", "congestion_marked", "Rebuilt packets with an ECN mark"),
    "asks": ("received", "asks", "Requests to the peer for more rows"),
    "duplicates": ("received", "duplicates", "Rebuilt packets whose original came after all"),
    "late_originals": ("received", "late_originals", "Packets that came after the wait for them"),
}
# From the peer's heartbeats.
_REPORTED = {
    "members": "Packets to the peer that it says came or were lost",
    "lost": "Packets to the peer that it says were lost, before repair",
    "recovered": "Packets to the peer that it says it rebuilt",
}
_HISTOGRAMS = {
    "burst_length": ("burst_lengths", 1, "Packets from the peer that were lost in a row"),
    "recovery_latency_seconds": ("latency_us", 1e6, "From when a packet was due to its injection"),
}
_OF_A_HELPER: dict[str, tuple[Callable[[Json], float], str]] = {
    "up": (lambda h: h["state"] != "down", "Whether the helper holds its lease and answers"),
    "drained": (lambda h: h["state"] == "drained", "Whether it is kept free of shards"),
    "shards": (lambda h: sum(map(len, h["shards"].values())), "The shards that it serves"),
    "packets_per_second": (
        itemgetter("packets_a_second"),
        "The originals that it has handled of late",
    ),
}
_RELEASES = ("in_order", "at_deadline", "overflow", "too_late")


def _family(kind: Any, name: str, meaning: str, labels: str, samples: Mapping[Any, Any]) -> Any:
    """A sample's key has a value for each label but `site`, which `_Snapshot` adds."""
    metric = kind(f"maelstrom_{name}", meaning, labels=labels.split())
    for key, value in samples.items():
        metric.add_metric([key] if isinstance(key, str) else key, value)
    return metric


_counter, _gauge = partial(_family, CounterMetricFamily), partial(_family, GaugeMetricFamily)


def _rack(rack: Json) -> Iterator[Metric]:
    for name, value, meaning in (
        ("leader", rack["leads"], "Whether this controller leads"),
        ("etcd_up", rack["etcd"], "Whether etcd answers this controller"),
        ("controllers", len(rack["controllers"]), "The leader and those that stand by"),
    ):
        yield _gauge(f"rack_{name}", meaning, "controller", {rack["controller"]: value})
    helpers = rack["helpers"] if rack["leads"] else {}
    for name, (read, meaning) in _OF_A_HELPER.items():
        samples = {helper: read(each) for helper, each in helpers.items()}
        yield _gauge(f"rack_helper_{name}", meaning, "helper", samples)


def _site(status: Json) -> Iterator[Metric]:
    for name, value, meaning in (
        ("ready", status["ready"], "Whether the switch and the helper are configured"),
        ("helper_up", status["helper"]["up"], "Whether the helper answers"),
        ("switch_up", status["switch"]["up"], "Whether the switch answers"),
        ("bypass", status["bypass"], "Whether bypass is on"),
        ("observe", status["mode"] == "observe", "Whether the edge only measures loss"),
        ("problems", len(status["problems"]), "Problems that the status lists"),
        ("config_version", status["version"], "Rises with each change by an operator"),
    ):
        yield _gauge(name, meaning, "", {(): value})
    for name, meaning in (
        ("unprotected", "Frames from the LAN that passed without protection"),
        ("dropped", "What the switch or the helper discarded or declined to do"),
    ):
        yield _counter(name, meaning, "reason", status[name])
    found = ((f["peer"] or "", f["check"], str(f["degrades"]).lower()) for f in status["findings"])
    ones = dict.fromkeys(sorted(found), 1)
    yield _gauge("finding", "What the doctor has found", "peer check degrades", ones)


def _peers(status: Json) -> Iterator[Metric]:
    codes = {
        name: {"code": peer["code"], "code_in_use": lasting_code(peer), "state": peer["state"]}
        for name, peer in status["peers"].items()
    }
    yield _family(InfoMetricFamily, "channel", "The channel to the peer", "peer", codes)

    coded = {n: peer for n, peer in status["peers"].items() if peer["code"] != "off"}
    for name, key, meaning in (
        ("peer_alive", "alive", "Whether a heartbeat came in the last 10 s"),
        ("protecting", "protecting", "Whether the channel encodes, and is not degraded"),
        ("ordering", "ordering", "Whether packets from the peer are being kept in order"),
        ("congested", "congested", "Whether loss to the peer has looked like congestion"),
    ):
        yield _gauge(name, meaning, "peer", {n: peer[key] for n, peer in coded.items()})

    # The zeros of a part that is down would make its return look like growth.
    switch, helper = status["switch"]["up"], status["helper"]["up"]
    known = {"sent": helper and switch, "received": helper}
    for name, (way, key, meaning) in _COUNTERS.items():
        counts = {n: peer[way][key] for n, peer in coded.items() if known[way]}
        yield _counter(name, meaning, "peer", counts)
    for name, (key, scale, meaning) in _HISTOGRAMS.items():
        histogram = HistogramMetricFamily(f"maelstrom_{name}", meaning, labels=["peer"])
        for n, peer in coded.items():
            if (found := peer["received"][key])["counts"]:
                bounds = [*(str(bound / scale) for bound in found["bounds"]), "+Inf"]
                buckets = zip(bounds, itertools.accumulate(found["counts"]), strict=True)
                histogram.add_metric([n], list(buckets), found["sum"] / scale)
        yield histogram


def _links(status: Json) -> Iterator[Metric]:
    """What is not known has no sample."""

    def known(samples: Mapping[Any, float | None]) -> dict[Any, float]:
        return {key: value for key, value in samples.items() if value is not None}

    peers = status["peers"].items()
    for key, meaning in (
        ("round_trip", "The round trip to the peer"),
        ("jitter", "How the delay from the peer varies"),
    ):
        yield _gauge(
            f"{key}_seconds", meaning, "peer", known({n: p["delays"][key] for n, p in peers})
        )
    queues = {
        (n, way): p["delays"][f"{way}_queue"] for n, p in peers for way in ("sent", "received")
    }
    yield _gauge("queue_delay_seconds", "The queue that stands", "peer direction", known(queues))
    heard = known({n: p["last_heard"] for n, p in peers})
    yield _gauge("last_heard_seconds", "The time since the peer's last heartbeat", "peer", heard)
    for key, meaning in _REPORTED.items():
        counts = {n: p["report"] and p["report"][key] for n, p in peers}
        yield _counter(f"sent_{key}", meaning, "peer", known(counts))


def _roles(status: Json) -> Iterator[Metric]:
    """A role that is off has none."""
    if titrator := status["titrator"]:
        rate, outcomes, queued = titrator["rate_bps"], titrator["outcomes"], titrator["queued"]
        yield _gauge("titrator_rate_bps", "The rate that the edge keeps to", "", {(): rate})
        yield _counter("titrator_frames", "What became of frames", "outcome", outcomes)
        yield _gauge("titrator_queued_bytes", "What waits", "queue", queued)
    if held := {n: peer["in_order"] for n, peer in status["peers"].items() if peer["in_order"]}:
        counts = {(n, key): each[key] for n, each in held.items() for key in _RELEASES}
        delays = {n: each["delay_us"] / 1e6 for n, each in held.items()}
        yield _counter("released", "How held packets left", "peer outcome", counts)
        yield _counter("held_seconds", "How long they were held, summed", "peer", delays)
    if split := dict(status["split"] or {}):
        yield _gauge("split_open", "Connections being relayed", "", {(): split.pop("open")})
        yield _counter("split_connections", "How they ended", "outcome", split)
    if cache := dict(status["cache"] or {}):
        yield _counter("cache_stored", "Packets kept for hosts", "", {(): cache.pop("stored")})
        yield _counter("cache_queries", "What hosts asked for", "outcome", cache)
    for role, meaning in (
        ("rate_control", "The peer's reports of its load, and what they did to the rate"),
        ("parcels", "Parcels to and from the peer, and the packets in them"),
    ):
        peers = {n: peer[role] for n, peer in status["peers"].items() if peer[role]}
        if counts := {(n, k): count for n, each in peers.items() for k, count in each.items()}:
            yield _counter(role, meaning, "peer kind", counts)


class _Snapshot(Collector):
    def __init__(self, status: Json) -> None:
        self._status = status

    def collect(self) -> list[Metric]:
        status, rack = self._status, self._status["rack"]
        metrics = list(_rack(rack)) if rack else []
        if not rack or rack["leads"]:
            metrics += (*_site(status), *_peers(status), *_links(status), *_roles(status))
        for sample in (sample for metric in metrics for sample in metric.samples):
            sample.labels["site"] = status["site"]
        return metrics


def render(status: Json) -> bytes:
    return generate_latest(_Snapshot(status))
