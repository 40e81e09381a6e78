"""The metrics of the active roles. A role that is off has none."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from maelstrom.model.json import Json

_Family = type[CounterMetricFamily] | type[GaugeMetricFamily]
_RELEASES = ("in_order", "at_deadline", "overflow", "too_late")


def collect(status: Json) -> Iterator[Metric]:
    def family(
        kind: _Family, name: str, meaning: str, labels: list[str], values: Mapping[str, float]
    ) -> Metric:
        """Each value's key holds its labels, with spaces between."""
        metric = kind(f"maelstrom_{name}", meaning, labels=["site", *labels])
        for key, value in values.items():
            metric.add_metric([status["site"], *key.split()], value)
        return metric

    counter, gauge = CounterMetricFamily, GaugeMetricFamily
    if titrator := status["titrator"]:
        rate, outcomes, queued = titrator["rate_bps"], titrator["outcomes"], titrator["queued"]
        yield family(gauge, "titrator_rate_bps", "The rate that the edge keeps to", [], {"": rate})
        yield family(counter, "titrator_frames", "What became of frames", ["outcome"], outcomes)
        yield family(gauge, "titrator_queued_bytes", "What waits", ["queue"], queued)
    if held := {n: peer["in_order"] for n, peer in status["peers"].items() if peer["in_order"]}:
        counts = {f"{name} {key}": each[key] for name, each in held.items() for key in _RELEASES}
        delays = {name: each["delay_us"] / 1e6 for name, each in held.items()}
        yield family(counter, "released", "How held packets left", ["peer", "outcome"], counts)
        yield family(counter, "held_seconds", "How long they were held, summed", ["peer"], delays)
    if split := status["split"]:
        ended = {key: count for key, count in split.items() if key != "open"}
        yield family(gauge, "split_open", "Connections being relayed", [], {"": split["open"]})
        yield family(counter, "split_connections", "How they ended", ["outcome"], ended)
    if cache := status["cache"]:
        queries = {key: count for key, count in cache.items() if key != "stored"}
        yield family(counter, "cache_stored", "Packets kept for hosts", [], {"": cache["stored"]})
        yield family(counter, "cache_queries", "What hosts asked for", ["outcome"], queries)
    for role, meaning in (
        ("rate_control", "The peer's reports of its load, and what they did to the rate"),
        ("parcels", "Parcels to and from the peer, and the packets in them"),
    ):
        peers = {name: peer[role] for name, peer in status["peers"].items() if peer[role]}
        if values := {
            f"{n} {kind}": count for n, each in peers.items() for kind, count in each.items()
        }:
            yield family(counter, role, meaning, ["peer", "kind"], values)
