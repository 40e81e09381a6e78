"""A status, for people."""

from rich.console import Console
from rich.table import Table

from maelstrom.lines import Json


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.2%}" if whole else "-"


def _state(peer: Json) -> str:
    if peer["code"] == "off":
        return "off"
    return "protecting" if peer["protecting"] else "held"


def show(status: Json) -> None:
    console = Console(highlight=False, markup=False)
    parts = ", ".join(
        f"{part} {'up' if status[part]['up'] else 'down'}" for part in ("switch", "helper")
    )
    console.print(f"site {status['site']} on {status['target']}: {parts}", style="bold")

    table = Table(box=None, pad_edge=False)
    for heading in ("peer", "code", "state"):
        table.add_column(heading, overflow="fold")
    for heading in ("sent", "overhead", "received", "lost", "rebuilt"):
        table.add_column(heading, justify="right", overflow="fold")
    for name, peer in status["peers"].items():
        sent, received = peer["sent"], peer["received"]
        table.add_row(
            *(name, peer["code"], _state(peer)),
            *(f"{sent['packets']:,}", _share(sent["repair_bytes"], sent["bytes"])),
            *(f"{received[key]:,}" for key in ("packets", "lost", "recovered")),
        )
    console.print(table)

    for group in ("unprotected", "dropped"):
        if counts := [f"{reason} {n:,}" for reason, n in status[group].items() if n]:
            console.print(f"{group}: {', '.join(counts)}")
    for problem in status["problems"]:
        console.print(problem, style="yellow", soft_wrap=True)
