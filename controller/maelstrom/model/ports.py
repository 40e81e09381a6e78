"""A Tofino's ports: their two spellings, and how each is lit.

A port is a number throughout. One that is named as on the front panel has a number above every
device port's, which stands for it until the switch has said which device port it is.
"""

import re
from dataclasses import dataclass

from maelstrom.model import scalars
from maelstrom.model.targets import PORTS_A_PIPE

_PANEL = 1 << 16
_CHANNELS = 8
# In Gbit/s, each with the kinds of FEC that it has. The first is the default.
_FECS = {
    1: ("none",),
    10: ("none", "fc"),
    25: ("rs", "fc", "none"),
    40: ("none", "fc"),
    50: ("rs", "fc", "none"),
    100: ("rs", "none"),
    200: ("rs",),
    400: ("rs",),
}


@dataclass(frozen=True)
class Line:
    """None leaves the choice to the chip's driver."""

    # In Gbit/s.
    speed: int = 100
    fec: str = "rs"
    autoneg: bool | None = None
    lanes: int | None = None


def port(text: str) -> int:
    if "/" not in text:
        return scalars.integer(0, 4 * PORTS_A_PIPE - 1)(text)
    if not (found := re.fullmatch(r"([1-9][0-9]{0,2})/([0-7])", text)):
        raise ValueError(f"{text!r} is not a connector and a channel from 0 to 7, such as 9/0")
    return _PANEL + int(found[1]) * _CHANNELS + int(found[2])


def on_panel(number: int) -> tuple[int, int] | None:
    """Its connector and channel, unless it is a device port."""
    return divmod(number - _PANEL, _CHANNELS) if number >= _PANEL else None


def spell(number: int) -> str:
    return "{}/{}".format(*place) if (place := on_panel(number)) else str(number)


def speed(text: str) -> int:
    names = {f"{each}G": each for each in _FECS}
    if text.upper() not in names:
        raise ValueError(f"{text!r} is not a port's speed: choose from {', '.join(names)}")
    return names[text.upper()]


def fec(text: str | None, speed: int) -> str:
    kinds = _FECS[speed]
    chosen = (text or kinds[0]).casefold()
    if chosen not in kinds:
        raise ValueError(f"{text!r} is no FEC of a {speed}G port: choose from {', '.join(kinds)}")
    return chosen


def misplaced(front: list[int], loopbacks: list[int], pipes: int) -> tuple[int, str] | None:
    """The first port that cannot be where it is: its place in the two lists, and why.

    Registers belong to a pipe, so the ports that share state must share one.
    """
    numbers = [*front, *loopbacks]
    pipe_of: dict[bool, int] = {}
    for at, number in enumerate(numbers):
        pipe, loops = number // PORTS_A_PIPE, at >= len(front)
        if number in numbers[:at]:
            return at, "is already in use"
        if on_panel(number):
            continue
        if pipe >= pipes:
            return at, f"is in pipe {pipe}, but switch.pipes is {pipes}"
        if loops not in pipe_of and pipe in pipe_of.values():
            return at, "is in the LAN's pipe: loopbacks need one of their own"
        if pipe != pipe_of.setdefault(loops, pipe):
            return at, f"is in pipe {pipe}, but must be in pipe {pipe_of[loops]}"
    return None
