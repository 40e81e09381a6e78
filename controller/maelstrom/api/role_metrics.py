"""The metrics of the active roles. A role that is off has none."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from maelstrom.lines import Json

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
