"""A status as Prometheus metrics."""

import itertools
from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from maelstrom.api import rack_metrics, role_metrics
from maelstrom.model.json import Json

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
    "duplicates": ("received", "duplicates", "Rebuilt packets whose original came after all"),
    "late_originals": ("received", "late_originals", "Packets that came after the wait for them"),
}
_HISTOGRAMS = {
    "burst_length": ("burst_lengths", 1, "Packets from the peer that were lost in a row"),
    "recovery_latency_seconds": ("latency_us", 1e6, "From when a packet was due to its injection"),
}


class _Snapshot(Collector):
    def __init__(self, status: Json) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        if rack := self._status["rack"]:
            yield from rack_metrics.collect(self._status["site"], rack)
            if not rack["leads"]:
                return
        yield from self._site()
        yield from self._peers()
        yield from role_metrics.collect(self._status)

    def _site(self) -> Iterator[Metric]:
        status, site = self._status, self._status["site"]
        for name, value, meaning in (
            ("ready", status["ready"], "Whether the switch and the helper are configured"),
            ("helper_up", status["helper"]["up"], "Whether the helper answers"),
            ("switch_up", status["switch"]["up"], "Whether the switch answers"),
            ("bypass", status["bypass"], "Whether bypass is on"),
            ("observe", status["mode"] == "observe", "Whether the edge only measures loss"),
            ("problems", len(status["problems"]), "Problems that the status lists"),
            ("config_version", status["version"], "Rises with each change by an operator"),
        ):
            gauge = GaugeMetricFamily(f"maelstrom_{name}", meaning, labels=["site"])
            gauge.add_metric([site], value)
            yield gauge
        for name, meaning in (
            ("unprotected", "Frames from the LAN that passed without protection"),
            ("dropped", "What the switch or the helper discarded or declined to do"),
        ):
            counter = CounterMetricFamily(f"maelstrom_{name}", meaning, labels=["site", "reason"])
            for reason, count in status[name].items():
                counter.add_metric([site, reason], count)
            yield counter
        labels = ["site", "peer", "check", "degrades"]
        gauge = GaugeMetricFamily("maelstrom_finding", "What the doctor has found", labels=labels)
        found = {
            (f["peer"] or "", f["check"], str(f["degrades"]).lower()) for f in status["findings"]
        }
        for values in sorted(found):
            gauge.add_metric([site, *values], 1)
        yield gauge

    def _peers(self) -> Iterator[Metric]:
        labels = ["site", "peer"]
        peers = [([self._status["site"], n], peer) for n, peer in self._status["peers"].items()]
        info = InfoMetricFamily("maelstrom_channel", "The channel to the peer", labels=labels)
        for values, peer in peers:
            info.add_metric(values, {key: peer[key] for key in ("code", "code_in_use", "state")})
        yield info

        coded = [(values, peer) for values, peer in peers if peer["code"] != "off"]
        for name, key, meaning in (
            ("peer_alive", "alive", "Whether a heartbeat came in the last 10 s"),
            ("protecting", "protecting", "Whether the channel encodes, and is not degraded"),
            ("congested", "congested", "Whether loss to the peer has looked like congestion"),
        ):
            gauge = GaugeMetricFamily(f"maelstrom_{name}", meaning, labels=labels)
            for values, peer in coded:
                gauge.add_metric(values, peer[key])
            yield gauge

        # The zeros of a part that is down would make its return look like growth.
        switch, helper = self._status["switch"]["up"], self._status["helper"]["up"]
        known = {"sent": helper and switch, "received": helper}
        for name, (way, key, meaning) in _COUNTERS.items():
            counter = CounterMetricFamily(f"maelstrom_{name}", meaning, labels=labels)
            for values, peer in coded if known[way] else []:
                counter.add_metric(values, peer[way][key])
            yield counter
        for name, (key, scale, meaning) in _HISTOGRAMS.items():
            histogram = HistogramMetricFamily(f"maelstrom_{name}", meaning, labels=labels)
            for values, peer in coded:
                if (found := peer["received"][key])["counts"]:
                    bounds = [*(str(bound / scale) for bound in found["bounds"]), "+Inf"]
                    buckets = zip(bounds, itertools.accumulate(found["counts"]), strict=True)
                    histogram.add_metric(values, list(buckets), found["sum"] / scale)
            yield histogram


def render(status: Json) -> bytes:
    return generate_latest(_Snapshot(status))
