"""Starts and steers `maelstrom-link`."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from maelstrom.model.errors import MaelstromError, Unreachable
from maelstrom.model.json import Json
from maelstrom.system import lines, paths
from maelstrom_lab import layout
from maelstrom_lab.parts import Process
from maelstrom_lab.settings import LinkSettings
from maelstrom_lab.traces import Step, Trace

DIRECTIONS = ("a-b", "b-a")
# Any shared machine delays a few frames.
_LATE_SHARE = 0.01


def socket_path() -> Path:
    return layout.lab_dir() / "link.sock"


def _spell(link: LinkSettings) -> dict[str, Any]:
    return {
        "rate_bps": link.rate,
        "delay_us": round(link.delay * 1e6),
        "jitter_us": round(link.jitter * 1e6),
        "second_path_us": round(link.second_path * 1e6),
        "queue_bytes": link.queue,
        "policer_bps": link.policer,
        "bucket_bytes": link.bucket,
        "loss": {
            "model": link.loss_model,
            "fraction": link.loss,
            "burst": link.burst,
            "in_good": link.good_loss,
            "in_bad": link.bad_loss,
        },
        "seed": link.seed,
    }


def _read(spelled: Mapping[str, Any]) -> LinkSettings:
    loss = spelled["loss"]
    return LinkSettings(
        rate=spelled["rate_bps"],
        delay=spelled["delay_us"] / 1e6,
        jitter=spelled["jitter_us"] / 1e6,
        second_path=spelled["second_path_us"] / 1e6,
        queue=spelled["queue_bytes"],
        policer=spelled["policer_bps"],
        bucket=spelled["bucket_bytes"],
        loss=loss["fraction"],
        burst=loss["burst"],
        loss_model=loss["model"],
        good_loss=loss["in_good"],
        bad_loss=loss["in_bad"],
        seed=spelled["seed"],
    )


def _spell_trace(trace: Trace) -> list[Json]:
    return [
        {
            "lasts_us": round(seconds * 1e6),
            "rate_bps": rate,
            "delay_us": round(delay * 1e6),
            "loss": loss,
        }
        for seconds, rate, delay, loss in trace
    ]


def _read_trace(steps: list[Json]) -> Trace:
    return tuple(
        Step(step["lasts_us"] / 1e6, step["rate_bps"], step["delay_us"] / 1e6, step["loss"])
        for step in steps
    )


def check(link: LinkSettings) -> None:
    command = [str(paths.binary("maelstrom-link")), "check", "--trace", json.dumps(_spell(link))]
    trace = json.dumps(_spell_trace(link.trace))
    done = subprocess.run(command, input=trace, capture_output=True, text=True)
    if done.returncode:
        raise MaelstromError(done.stderr.strip())


def process(node_pid: int, link: LinkSettings) -> Process:
    command: list[str | Path] = [
        # It stands for hardware, so it should not queue for a core behind the traffic's source.
        *("nice", "-n", "-10", paths.binary("maelstrom-link"), "run", "side-a", "side-b"),
        *("--socket", socket_path(), "--settings", json.dumps(_spell(link))),
    ]
    return Process("link", node_pid, command, lambda: lines.listens(socket_path()))


def _call(request: Json, key: str = "directions") -> dict[str, Any]:
    try:
        directions = lines.ask(socket_path(), request, 10)[key]
    except Unreachable:
        raise MaelstromError(
            f"the link emulator does not answer: see {layout.log_file('link')}, "
            "and start the lab afresh"
        ) from None
    return dict(zip(DIRECTIONS, directions, strict=True))


def settings() -> dict[str, LinkSettings]:
    traces = _call({"op": "traces"}, "traces")
    return {
        name: replace(_read(lane["settings"]), trace=_read_trace(traces[name]))
        for name, lane in _call({"op": "status"}).items()
    }


def apply(directions: Mapping[str, LinkSettings]) -> None:
    links = [directions[name] for name in DIRECTIONS]
    traces = [_spell_trace(link.trace) for link in links]
    _call({"op": "set", "directions": [_spell(link) for link in links], "traces": traces})


def status() -> dict[str, dict[str, Any]]:
    """By direction, the counts and the settings of the moment."""

    def shown(spelled: Json) -> Json:
        return {key: value for key, value in vars(_read(spelled)).items() if key != "trace"}

    return {
        name: lane | {"settings": shown(lane["settings"])}
        for name, lane in _call({"op": "status"}).items()
    }


def counts() -> dict[str, dict[str, int]]:
    """By direction, what only ever adds up."""
    others = ("settings", "queue_bytes", "trace_us", "max_late_us")
    return {
        name: {key: value for key, value in lane.items() if key not in others}
        for name, lane in status().items()
    }


def shortfalls(counts: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Where the emulator itself, and not the link that it models, dropped or delayed frames."""

    def total(*keys: str) -> int:
        return sum(lane[key] for lane in counts.values() for key in keys)

    found = []
    if dropped := total("ring_drops", "memory_drops", "interface_drops"):
        found.append(f"it dropped {dropped:,} frames by itself")
    if total("late") > max(10, _LATE_SHARE * total("delivered")):
        found.append(f"{total('late') / total('delivered'):.1%} of the frames left over 2 ms late")
    return [f"the emulator did not keep up: {text}" for text in found]
