"""A rack's metrics."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from maelstrom.model.json import Json


def collect(site: str, rack: Json) -> Iterator[Metric]:
    for name, value, meaning in (
        ("leader", rack["leads"], "Whether this controller leads"),
        ("etcd_up", rack["etcd"], "Whether etcd answers this controller"),
        ("controllers", len(rack["controllers"]), "The leader and those that stand by"),
    ):
        gauge = GaugeMetricFamily(f"maelstrom_rack_{name}", meaning, labels=["site", "controller"])
        gauge.add_metric([site, rack["controller"]], value)
        yield gauge

    meanings = {
        "up": "Whether the helper holds its lease and answers",
        "drained": "Whether it is kept free of shards",
        "shards": "The shards that it serves",
        "packets_per_second": "The originals that it has handled of late",
    }
    gauges = [
        GaugeMetricFamily(f"maelstrom_rack_helper_{name}", meaning, labels=["site", "helper"])
        for name, meaning in meanings.items()
    ]
    for name, helper in rack["helpers"].items() if rack["leads"] else ():
        state, shards = helper["state"], sum(map(len, helper["shards"].values()))
        values = (state != "down", state == "drained", shards, helper["packets_a_second"])
        for gauge, value in zip(gauges, values, strict=True):
            gauge.add_metric([site, name], value)
    yield from gauges
