"""One trial of each kind. Each has a lab of its own, so `auto` always starts from nothing."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any

from maelstrom.client import Client
from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json
from maelstrom_lab import latency, layout, lifecycle
from maelstrom_lab.lab import Lab
from maelstrom_lab.ping import Ping, percentiles
from maelstrom_lab.settings import PRESETS, LabSettings, LinkSettings
from maelstrom_lab.traffic import IMIX, Datagrams, Flow, Stream
from maelstrom_lab.tuning import sparse
from maelstrom_lab.tuning.watch import Transfer, Watch, each_second

LOSS_STEPS = (0.0, 0.01, 0.001, 0.0)
_IMIX_PPS = 5000
# A call's packet that is later than this has missed its turn to be played.
_PLAYOUT = 0.04
_DAY = 86_400


def _steady(lab: Lab, transfers: Sequence[Transfer], warm_up: int, seconds: int) -> Json:
    warming = each_second(lab, transfers, warm_up)["each_second"]
    watch = Watch(lab)
    flows = [each for each in transfers if isinstance(each, Flow)]
    resent = [flow.retransmits for flow in flows]
    with Ping(lab, "a1", "b1") as ping:
        found = each_second(lab, transfers, seconds) | watch.figures()
    if not all(flow.intact for flow in flows):
        raise MaelstromError("a host received bytes that were not sent")
    return found | {
        "warming_up": warming,
        "round_trip": ping.round_trip,
        "retransmits": [flow.retransmits - old for flow, old in zip(flows, resent, strict=True)],
    }


def _bulk(congestion: str) -> Callable[[Lab, int, int], Json]:
    def work(lab: Lab, warm_up: int, seconds: int) -> Json:
        with Flow(lab, "a1", "b1", congestion) as flow:
            return _steady(lab, [flow], warm_up, seconds)

    return work


def _shared(lab: Lab, warm_up: int, seconds: int) -> Json:
    """The second flow is not protected."""
    for site in (layout.A, layout.B):
        with Client(site=site.name) as client:
            client.patch_config({"exclude": [{"prefix": layout.host_address("a2")}]})
    with ExitStack() as stack:
        flows = [stack.enter_context(Flow(lab, f"a{n}", f"b{n}")) for n in (1, 2)]
        return _steady(lab, flows, warm_up, seconds)


def _settling(lab: Lab, warm_up: int, seconds: int) -> Json:
    steps = []
    with Flow(lab, "a1", "b1") as flow:
        time.sleep(warm_up)
        for _, loss in pairwise(LOSS_STEPS):
            lab.set_link(loss=loss)
            steps.append(_steady(lab, [flow], 0, seconds))
    return {"steps": steps}


def _imix(lab: Lab, warm_up: int, seconds: int) -> Json:
    with Stream(lab, "a1", "b1", _IMIX_PPS, IMIX):
        return _steady(lab, [], warm_up, seconds)


def _more_than_fits(lab: Lab, seconds: int) -> int:
    return (seconds + 5) * lab.settings.link.rate // 8


def _aioquic(lab: Lab, warm_up: int, seconds: int) -> Json:
    from maelstrom_lab.experiments import quic

    with quic.Download(lab, "a1", "b1", _more_than_fits(lab, warm_up + seconds)) as download:
        return _steady(lab, [download], warm_up, seconds) | {"taken_for_lost": download.lost}


def _ngtcp2(lab: Lab, warm_up: int, seconds: int) -> Json:
    from maelstrom_lab.experiments import ngtcp2

    with ngtcp2.Download(lab, "a1", "b1", _more_than_fits(lab, warm_up + seconds)) as download:
        return _steady(lab, [download], warm_up, seconds)


def _thin(lab: Lab, warm_up: int, seconds: int) -> Json:
    watch = Watch(lab)
    beside = latency.BESIDE * lab.settings.link.rate
    [times] = latency.measure(lab, ["cubic"], beside, warm_up, seconds)
    return watch.figures() | {"took": times}


def _missed(took: Sequence[float | None], deadline: float) -> Json:
    missed = {n: each for n, each in enumerate(took) if each is None or each > deadline}
    return {
        "count": len(took),
        "missed_share": len(missed) / len(took),
        "missed": list(missed.items()),
        "took": percentiles(each for each in took if each is not None),
    }


def _call(lab: Lab, _: int, seconds: int) -> Json:
    watch = Watch(lab)
    return _missed(sparse.call(lab, seconds), lab.settings.link.delay + _PLAYOUT) | watch.figures()


def _queries(lab: Lab, _: int, seconds: int) -> Json:
    watch = Watch(lab)
    return _missed(sparse.queries(lab, seconds), float("inf")) | watch.figures()


def _fetches(lab: Lab, _: int, seconds: int) -> Json:
    watch = Watch(lab)
    took = sparse.fetches(lab, seconds)
    return watch.figures() | {"took": percentiles(took), "each_fetch": took}


@contextmanager
def _losing(lab: Lab) -> Iterator[Callable[[int], float]]:
    """Gives a function that sends so many packets for the first router to drop.

    It returns the share that arrives all the same.
    """

    def lose(count: int) -> float:
        _, port = datagrams.receiver.getsockname()
        hook = "type filter hook forward priority 0"
        rule = f"ip daddr {layout.host_address('b1')} udp dport {port} drop"
        lab.run("router-a", "nft", f"table ip lose {{ chain lose {{ {hook}; {rule}; }}; }}")
        datagrams.send(count, 200, 200)
        time.sleep(2)
        return len(set(datagrams.arrived()) & set(datagrams.sent[-count:])) / count

    with Datagrams(lab, "a1", "b1") as datagrams:
        # An edge takes the loss of a flow that has never come through for a firewall's doing.
        datagrams.send(3, 200, 200)
        yield lose


def _counting(lab: Lab, warm_up: int, _: int) -> Json:
    """Whether a few losses are counted, on a link that has had none so far."""
    lost = 5
    with Stream(lab, "a2", "b2", 1000, [1500]), _losing(lab) as lose:
        time.sleep(warm_up)
        before, watch = lab.channel("a", "b")["code_in_use"], Watch(lab)
        lose(lost)
        time.sleep(1)
        found = watch.figures()
    return found | {"counted_share": found["received"]["lost"] / lost, "code_before": before}


def _idle(lab: Lab, warm_up: int, seconds: int) -> Json:
    with _losing(lab) as lose:
        time.sleep(warm_up)
        watch = Watch(lab)
        time.sleep(seconds)
        found: Json = watch.figures() | {"first_rebuilt": lose(1)}
    # The emulator counts the bytes of only those frames that it delivers.
    sent = sum(way["delivered_bytes"] for way in found["link"].values())
    sent /= 1 - lab.settings.link.loss
    return found | {"bytes_a_day": sent * _DAY * 1e9 / found["ns"]}


_WORK: dict[str, Callable[[Lab, int, int], Json]] = {
    "cubic": _bulk("cubic"),
    "bbr": _bulk("bbr"),
    "shared": _shared,
    "settling": _settling,
    "imix": _imix,
    "aioquic": _aioquic,
    "ngtcp2": _ngtcp2,
    "thin": _thin,
    "call": _call,
    "queries": _queries,
    "fetches": _fetches,
    "counting": _counting,
    "idle": _idle,
}


def measure(
    work: str, target: str, setting: str, over: Json, warm_up: int, seconds: int, seed: int
) -> Json:
    """`setting` is the code of the site files, and `over` a preset or the lab's options."""
    changes: dict[str, Any] = over | {"seed": seed}
    attach, nat = changes.pop("attach", "wire"), changes.pop("nat", False)
    site = {"attach": (attach, attach), "nat": nat, "offloads": changes.pop("offloads", False)}
    link = PRESETS.get(changes.pop("preset", ""), LinkSettings()).changed(**changes)
    with lifecycle.running(LabSettings((target, target), setting, link, **site)) as lab:
        return _WORK[work](lab, warm_up, seconds)
