"""The benchmark of `auto`: goodput beside bare BBR, overhead, settling, and harm to others."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from maelstrom.client import Client
from maelstrom.model.codes import AUTO
from maelstrom_lab import emulator, layout, lifecycle
from maelstrom_lab.counts import growth
from maelstrom_lab.lab import Lab
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import IMIX, Flow, Stream

Json = dict[str, Any]
LOSSES = (0.0, 0.001, 0.01)
_STREAM_PPS = 5000
_STEPS = (0.0, 0.01, 0.001, 0.0)
# A link of 100 Mbit/s whose queue overflows, and a faster one behind a policer.
BOTTLENECKS = {
    "queue": LinkSettings(loss=0, queue=600_000),
    "policer": LinkSettings(loss=0, rate=200_000_000, policer=50_000_000),
}


@dataclass(frozen=True)
class Bench:
    """Each measurement has a lab of its own, so `auto` always starts from nothing."""

    target: str
    warm_up: int
    seconds: int
    say: Callable[[str], None]

    @contextmanager
    def _lab(self, code: str, link: LinkSettings) -> Iterator[Lab]:
        with lifecycle.running(LabSettings((self.target,) * 2, code, link)) as lab:
            yield lab

    def _watch(self, lab: Lab, *flows: Flow) -> Json:
        def counts() -> Json:
            ways = {"data": lab.channel("a", "b")["sent"], "ack": lab.channel("b", "a")["sent"]}
            received = {str(number): flow.received for number, flow in enumerate(flows)}
            return ways | {"link": emulator.counts(), "flows": received, "ns": time.monotonic_ns()}

        time.sleep(self.warm_up)
        before, start = counts(), datetime.now(UTC)
        time.sleep(self.seconds)
        grown = growth(before, counts())
        return {
            "goodput_bps": [8e9 * count / grown["ns"] for count in grown["flows"].values()],
            "overhead": grown["data"]["repair_bytes"] / max(1, grown["data"]["bytes"]),
            "ack_overhead": grown["ack"]["repair_bytes"] / max(1, grown["ack"]["bytes"]),
            "code": lab.channel("a", "b")["code_in_use"],
            "changes": len(_changes(start)),
            "warnings": emulator.shortfalls(grown["link"]),
        }

    def goodput(self) -> Iterator[Json]:
        for loss in LOSSES:
            runs = {}
            for code, congestion in (("off", "bbr"), (AUTO, "cubic")):
                self.say(f"{congestion} at {loss:.1%} loss, code {code}")
                link = LinkSettings(loss=loss)
                with self._lab(code, link) as lab, Flow(lab, "a1", "b1", congestion) as flow:
                    runs[code] = self._watch(lab, flow)
            [ours], [bbr] = runs[AUTO]["goodput_bps"], runs["off"]["goodput_bps"]
            yield runs[AUTO] | {"loss": loss, "goodput_bps": ours, "bbr_bps": bbr}

    def imix(self) -> Iterator[Json]:
        for loss in LOSSES:
            self.say(f"IMIX at {loss:.1%} loss")
            link = LinkSettings(loss=loss)
            with self._lab(AUTO, link) as lab, Stream(lab, "a1", "b1", _STREAM_PPS, IMIX):
                yield replace(self, warm_up=6, seconds=10)._watch(lab) | {"loss": loss}

    def settling(self) -> Iterator[Json]:
        with self._lab(AUTO, LinkSettings(loss=0)) as lab, Flow(lab, "a1", "b1"):
            time.sleep(self.warm_up)
            for old, new in pairwise(_STEPS):
                self.say(f"a step from {old:.1%} to {new:.1%} loss")
                lab.set_link(loss=new)
                start = datetime.now(UTC)
                time.sleep(self.seconds)
                code = lab.channel("a", "b")["code_in_use"]
                yield {"from": old, "to": new, "changes_after": _changes(start), "code": code}

    def harm(self) -> Iterator[Json]:
        for name, link in BOTTLENECKS.items():
            for hosts in ("1", "12"):
                runs = {}
                for code in ("off", AUTO):
                    self.say(f"{len(hosts)} flow(s) behind a {name}, code {code}")
                    with self._lab(code, link) as lab, ExitStack() as stack:
                        _exclude("a2")
                        flows = [stack.enter_context(Flow(lab, f"a{n}", f"b{n}")) for n in hosts]
                        runs[code] = self._watch(lab, *flows)
                ours, bare = runs[AUTO]["goodput_bps"], runs["off"]["goodput_bps"]
                yield runs[AUTO] | {"bottleneck": name, "goodput_bps": ours, "off_bps": bare}


PARTS: dict[str, Callable[[Bench], Iterator[Json]]] = {
    "goodput": Bench.goodput,
    "imix": Bench.imix,
    "settling": Bench.settling,
    "harm": Bench.harm,
}


def _exclude(host: str) -> None:
    for site in (layout.A, layout.B):
        with Client(site=site.name) as client:
            client.patch_config({"exclude": [{"prefix": layout.host_address(host)}]})


def _changes(start: datetime) -> list[float]:
    """When edge a changed its code since then, in seconds."""
    with Client(site=layout.A.name) as client:
        times = (event.time for event in client.events() if event.kind == "code")
        return [(at - start).total_seconds() for at in times if at >= start]
