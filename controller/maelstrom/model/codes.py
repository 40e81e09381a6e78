"""A channel's code, as the site file and the command line spell it."""

import re
from dataclasses import dataclass

from maelstrom.model.errors import MaelstromError

MAX_R = 64
MAX_LAYERS = 4
# A recipe holds 16 bits of each sequence number, so a bin may span only half of that range.
MAX_SPAN = 32768
MAX_N, MAX_M = 255, 64
SPELLINGS = "xor:R:I1,I2,..., rs:N:M, rlnc:N:M, auto or off"


@dataclass(frozen=True)
class Code:
    """Layered interleaving has one XOR of every `r` packets in each layer.

    A block code, `rs` or `rlnc`, has one layer, and `m` repairs for every `r` packets.
    """

    r: int
    interleaves: tuple[int, ...]
    family: str = "xor"
    m: int = 1

    @property
    def is_block(self) -> bool:
        return self.family != "xor"

    @property
    def repairs(self) -> int:
        """For every `r` packets."""
        return self.m * len(self.interleaves)

    def __str__(self) -> str:
        if self.is_block:
            spread = "" if self.interleaves == (1,) else f":{self.interleaves[0]}"
            return f"{self.family}:{self.r}:{self.m}{spread}"
        return f"xor:{self.r}:{','.join(map(str, self.interleaves))}"


DEFAULT_CODE = Code(8, (1, 19, 41))
AUTO = "auto"
# What `auto` uses until the peer has reported.
START_CODE = Code(32, (1, 7, 8))
# And behind a titrator, where a repair that is not needed costs nothing.
TITRATED_CODE = Code(60, (1,), "rs", 30)


def is_auto(text: str) -> bool:
    return text.strip().casefold() == AUTO


def _checked_block(code: Code) -> Code:
    if not 2 <= code.r <= MAX_N:
        raise MaelstromError(f"{code}: N must be 2 to {MAX_N}")
    if not 1 <= code.m <= min(code.r, MAX_M):
        raise MaelstromError(f"{code}: at this N, M must be 1 to {min(code.r, MAX_M)}")
    if code.family == "rs" and code.r + code.m > 256:
        raise MaelstromError(f"{code}: N and M of rs must add up to at most 256")
    if not 1 <= code.interleaves[0] <= MAX_SPAN // code.r:
        raise MaelstromError(f"{code}: at this N, the interleave must be 1 to {MAX_SPAN // code.r}")
    return code


def parse_code(text: str) -> Code | None:
    """Read `xor:R:I1,I2,...`, `rs:N:M[:I]`, `rlnc:N:M[:I]`, or `off`, which gives None."""
    spelled = re.sub(r" ?([:,]) ?", r"\1", " ".join(text.casefold().split()))
    if spelled == "off":
        return None
    if found := re.fullmatch(r"(rs|rlnc):(\d{1,9}):(\d{1,9})(?::(\d{1,9}))?", spelled):
        return _checked_block(Code(int(found[2]), (int(found[4] or 1),), found[1], int(found[3])))
    found = re.fullmatch(r"xor:(\d{1,9}):(\d{1,9}(?:,\d{1,9})*)", spelled)
    if not found:
        raise MaelstromError(
            f"{text!r} is not a code: write xor:R:I1,I2,... (such as {DEFAULT_CODE}), "
            "rs:N:M, rlnc:N:M, auto or off"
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
