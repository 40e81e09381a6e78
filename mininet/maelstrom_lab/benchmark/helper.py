"""The whole receiving helper beside a switch, fed at saturation through a port in shared memory."""

from collections.abc import Iterator
from pathlib import Path

from maelstrom.config import document, sitefile
from maelstrom.helper.control import configuration
from maelstrom.model.codes import DEFAULT_CODE
from maelstrom.model.json import Json
from maelstrom.model.state import State
from maelstrom_lab.benchmark import timing
from maelstrom_lab.benchmark.rows import Row

_SITE = """
version: 1
site: site-{own}
target: linux
ports: {{lan: lan, wan: wan}}
edge: {{address: 10.{own}.0.253}}
prefixes: [10.{own}.0.0/24]
peers:
  other: {{address: 10.{other}.0.253, prefixes: [10.{other}.0.0/24], code: "{code}"{more}}}
"""


def _settings(own: int, in_order: bool) -> Json:
    """All that the file leaves out has its default."""
    more = "" if in_order else ", in_order: false"
    text = _SITE.format(own=own, other=3 - own, code=DEFAULT_CODE, more=more)
    settings = configuration(State(sitefile.read(document.parse(Path("bench"), text))))
    settings["peers"][0]["by_helper"] = own == 1
    return {key: value for key, value in settings.items() if key != "attach"}


def _time(
    rounds: int, length: int = 1500, tcp: bool = True, in_order: bool = True, workers: int = 1
) -> dict[str, float]:
    case = {"tcp": tcp, "length": length, "workers": workers, "rounds": rounds}
    sites = [_settings(own, in_order) for own in (1, 2)]
    return timing.run("helper", "the helper", case | {"sites": sites})


def rows(rounds: int) -> Iterator[Row]:
    def row(work: str, found: dict[str, float], goal: float | None = None) -> Row:
        made = timing.row(f"helper, {work}", found["receive"], "memcpy", found["memcpy"], goal)
        if found["in_order"] < 0.9 and "in_order" not in work:
            made.warnings.append(
                "it stopped keeping order, as it does when it is kept from the CPU"
            )
        return made

    usual = _time(rounds)
    yield row("1500 B of TCP", usual, 0.1)
    yield row("1500 B of UDP, which is held", _time(rounds, tcp=False))
    yield row("1500 B, in_order: false", _time(rounds, in_order=False))
    short, both = _time(rounds, length=64), _time(rounds, workers=2)
    yield timing.row("helper, 64 B of TCP", short["receive"], "1500 B", usual["receive"], 5)
    yield timing.row("helper, two workers", both["receive"], "one", usual["receive"], 1.8)
