"""A channel's code, as the site file and the command line spell it."""

import re
from dataclasses import dataclass

from maelstrom.errors import MaelstromError

MAX_R = 64
MAX_LAYERS = 4
# A recipe holds 16 bits of each sequence number, so a bin may span only half of that range.
MAX_SPAN = 32768


@dataclass(frozen=True)
class Code:
    """Layered interleaving: one XOR of every `r` packets in each layer."""

    r: int
    interleaves: tuple[int, ...]

    def __str__(self) -> str:
        return f"xor:{self.r}:{','.join(map(str, self.interleaves))}"


DEFAULT_CODE = Code(8, (1, 19, 41))
AUTO = "auto"
# What `auto` uses until the peer has reported.
START_CODE = Code(32, (1, 7, 8))


def is_auto(text: str) -> bool:
    return text.strip().casefold() == AUTO


def parse_code(text: str) -> Code | None:
    """Read `xor:R:I1,I2,...`, or `off`, for which the result is None."""
    spelled = re.sub(r"\s*([:,])\s*", r"\1", text.strip().casefold())
    if spelled == "off":
        return None
    found = re.fullmatch(r"xor:(\d{1,9}):(\d{1,9}(?:,\d{1,9})*)", spelled)
    if not found:
        raise MaelstromError(
            f"{text!r} is not a code: write xor:R:I1,I2,... (such as {DEFAULT_CODE}), auto or off"
        )
    code = Code(int(found[1]), tuple(map(int, found[2].split(","))))
    if not 2 <= code.r <= MAX_R:
        raise MaelstromError(f"{code}: r must be 2 to {MAX_R}")
    if len(code.interleaves) > MAX_LAYERS:
        raise MaelstromError(f"{code}: a code has at most {MAX_LAYERS} layers")
    if not all(1 <= interleave <= MAX_SPAN // code.r for interleave in code.interleaves):
        raise MaelstromError(f"{code}: at this r, an interleave must be 1 to {MAX_SPAN // code.r}")
    return code


def parse_choice(text: str) -> Code | None:
    """The same, and for `auto` the code that it starts with."""
    return START_CODE if is_auto(text) else parse_code(text)


def spell(code: Code | None) -> str:
    return "off" if code is None else str(code)
