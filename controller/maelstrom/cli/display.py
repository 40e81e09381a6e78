"""A status, for people."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from maelstrom.model.api import Rack, Status


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def _megabits(rate: float | None) -> str:
    return "-" if rate is None else f"{rate / 1e6:.1f}"


def _milliseconds(time: float | None) -> str:
    return "-" if time is None else f"{1000 * time:.1f} ms"


def _table(left: tuple[str, ...], right: tuple[str, ...]) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in (*left, *right):
        table.add_column(heading, justify="right" if heading in right else "left", overflow="fold")
    return table


def _rack(rack: Rack) -> list[RenderableType]:
    role = "leads" if rack.leads else f"stands by; the leader is {rack.leader or 'unknown'}"
    others = ", ".join(
        name for name in rack.controllers if name not in (rack.controller, rack.leader)
    )
    notes = [f"controller {rack.controller} {role}", *[f"standing by: {others}"] * bool(others)]
    table = _table(("helper", "state"), ("port", "shards", "packets/s"))
    for name, helper in rack.helpers.items():
        load = helper.packets_a_second
        table.add_row(
            *(name, helper.state + ", speaks" * helper.speaks, str(helper.port or "-")),
            *(str(sum(map(len, helper.shards.values()))), "-" if load is None else f"{load:,.0f}"),
        )
    return [Text(f"rack: {'; '.join(notes)}; etcd {'up' if rack.etcd else 'down'}"), table]


def render(status: Status) -> RenderableType:
    rack = _rack(status.rack) if status.rack else []
    problems = [Text(problem, "yellow") for problem in status.problems]
    if status.rack and not status.rack.leads:
        return Group(Text(f"site {status.site} on {status.target}", "bold"), *rack, *problems)
    notes = [
        f"switch {'up' if status.switch.up else 'down'}",
        f"helper {'up' if status.helper.up else 'down'}",
        *["IN BYPASS"] * status.bypass,
        *["observing, so nothing is injected"] * (status.mode == "observe"),
    ]
    to = _table(("to", "code", "state"), ("packets", "Mbit/s", "overhead", "loss", "after"))
    link = _table(("link",), ("round trip", "jitter", "queue to", "queue from", "last heard"))
    back = _table(
        ("from",),
        ("loss", "after", "burst", "latency", "lost", "rebuilt", "not rebuilt", "congestion"),
    )
    for name, peer in status.peers.items():
        recent, got = peer.recent, peer.received
        code = f"auto ({peer.code_in_use})" if peer.code == "auto" else peer.code
        sent = (f"{peer.sent.packets:,}", _megabits(recent.sent_bps), _percent(recent.overhead))
        lost = map(_percent, (recent.sent_loss, recent.sent_loss_after_repair))
        to.add_row(name, Text(code), peer.state, *sent, *lost)
        heard = "never" if peer.last_heard is None else f"{peer.last_heard:,.0f} s ago"
        link.add_row(name, *map(_milliseconds, peer.delays.model_dump().values()), heard)
        back.add_row(
            *(name, _percent(recent.loss), _percent(recent.loss_after_repair)),
            f"{recent.mean_burst:.1f}" if recent.mean_burst else "-",
            _milliseconds(recent.mean_latency),
            *(
                f"{count:,}"
                for count in (got.lost, got.recovered, got.unrecovered, got.congestion_lost)
            ),
        )

    head = Text(f"site {status.site} on {status.target}: {', '.join(notes)}", "bold")
    lines: list[RenderableType] = [head, link, to, back]
    lines.append(Text("Counts are totals; the rest is of the last 10 s.", "dim"))
    groups = {"unprotected": status.unprotected, "dropped": status.dropped}
    if titrator := status.titrator:
        groups[f"titrator at {_megabits(titrator.rate_bps)} Mbit/s"] = titrator.outcomes
    groups |= {"split connections": status.split or {}, "cache": status.cache or {}}
    for name, peer in status.peers.items():
        groups[f"rate control with {name}"] = peer.rate_control or {}
        groups[f"parcels with {name}"] = peer.parcels or {}
        if peer.in_order:
            groups[f"held from {name}"] = peer.in_order.model_dump(exclude={"delay_us"})
    for group, reasons in groups.items():
        if counts := [f"{reason} {count:,}" for reason, count in reasons.items() if count]:
            lines.append(Text(f"{group}: {', '.join(counts)}"))
    return Group(*lines, *rack, *problems)
