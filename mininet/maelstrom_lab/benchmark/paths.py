"""Whole paths, in labs: throughput, the tail of latency, the emulator, and the helper's memory."""

import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from maelstrom.model.codes import DEFAULT_CODE
from maelstrom_lab import emulator, latency, lifecycle
from maelstrom_lab.benchmark import targets
from maelstrom_lab.benchmark.rows import Row
from maelstrom_lab.lab import Lab
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import IMIX, Flow, Stream

_LINUX = ("linux", "linux")
_GOALS = {"linux": 0.6, "dpdk": 0.5, "bmv2": 0.15}
_THIN_CODE, _BESIDE, _TAIL_GOAL = "xor:4:1,5", 10_000_000, 0.015
_GIGABIT = LinkSettings(rate=10**9, delay=0, queue=2_000_000, loss=0)
_MEMORY_GOAL = 64


def throughput(names: Sequence[str], seconds: int, rounds: int) -> Iterator[Row]:
    for name in names:
        cases = {code: (name, code) for code in (str(DEFAULT_CODE), "off")}
        ours, bare = targets.compare(cases, seconds, rounds, lambda *_: None).values()
        yield Row(
            f"one TCP flow, {name}",
            ours["goodput_bps"] / 1e6,
            "Mbit/s",
            "the code off",
            bare["goodput_bps"] / 1e6,
            goal=_GOALS.get(name),
            warnings=sorted({*ours["warnings"], *bare["warnings"]})[-1:],
        )


def tail(seconds: int) -> Iterator[Row]:
    """The 99.9th percentile of delivery times, above the one-way delay."""
    found, link = [], LinkSettings()
    for code, senders in ((_THIN_CODE, ["cubic"]), ("off", ["cubic", "bbr"])):
        with lifecycle.running(LabSettings(_LINUX, code, link)) as lab:
            times = latency.measure(lab, senders, _BESIDE, 3, seconds)
        found += [each["p999"] - link.delay for each in times]
    ours, *bare = found
    for name, other in zip(("bare CUBIC", "bare BBR"), bare, strict=True):
        work = "thin stream's 99.9th percentile (goal: 15 ms)"
        yield Row(work, 1000 * ours, "ms late", name, 1000 * other, met=ours <= _TAIL_GOAL)


def gigabit(seconds: int) -> Iterator[Row]:
    with lifecycle.running(LabSettings(_LINUX, "off", _GIGABIT)) as lab:
        found = targets.measure(lab, seconds)
    full = _GIGABIT.rate * 1448 / 1514 / 1e6
    goodput, warnings = found["goodput_bps"] / 1e6, found["warnings"]
    yield Row("the emulator at 1 Gbit/s", goodput, "Mbit/s", "a full link", full, warnings=warnings)


def megabytes(lab: Lab) -> float:
    """The larger helper's resident memory, its packet rings included."""
    texts = (Path(f"/proc/{lab.part_pid(f'helper-{site}')}/status").read_text() for site in "ab")
    sizes = (int(size) for text in texts for size in re.findall(r"VmRSS:\s*(\d+)", text))
    return max(sizes) * 1024 / 1e6


def soak(seconds: int) -> Iterator[Row]:
    settings = LabSettings(_LINUX, "auto", LinkSettings(rate=20_000_000))
    with (
        lifecycle.running(settings) as lab,
        Flow(lab, "a1", "b1") as flow,
        Stream(lab, "a2", "b2", 500, IMIX),
        Stream(lab, "b2", "a2", 500, IMIX),
    ):
        sizes = []
        for _ in range(20):
            time.sleep(seconds / 20)
            sizes.append(megabytes(lab))
        warnings = emulator.shortfalls(emulator.counts()) + ["bytes were garbled"] * (
            not flow.intact
        )
    yield Row(
        f"helper's most memory in {seconds / 60:g} min (goal: {_MEMORY_GOAL} MB)",
        max(sizes),
        "MB",
        "after a quarter of that",
        sizes[4],
        met=max(sizes) <= _MEMORY_GOAL,
        warnings=warnings,
    )
