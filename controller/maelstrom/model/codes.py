"""A channel's code, as the site file and the command line spell it."""

import re
from dataclasses import dataclass

from maelstrom.model.errors import MaelstromError

MAX_R = 64
MAX_LAYERS = 4
# A recipe holds 16 bits of each sequence number, so a bin may span only half of that range.
MAX_SPAN = 32768
MAX_N, MAX_M = 255, 64
SPELLINGS = "slide:WINDOW:SHARE:EXTRA, xor:R:I1,I2,..., rs:N:M, rlnc:N:M, count, auto or off"


@dataclass(frozen=True)
class Code:
    """Layered interleaving has one XOR of every `r` packets in each layer.

    A block code, `rs` or `rlnc`, has one layer, and `m` repairs for every `r` packets.

    A sliding window is `r` milliseconds long. It has `m` rows, and `per_mille` more for every 1,000
    frames' worth of packets in it. `count` repairs nothing.
    """

    r: int
    interleaves: tuple[int, ...]
    family: str = "xor"
    m: int = 1
    per_mille: int = 0

    @property
    def is_xor(self) -> bool:
        """Only these can a switch compute."""
        return self.family == "xor"

    @property
    def is_block(self) -> bool:
        return self.family in ("rs", "rlnc")

    @property
    def repairs(self) -> int:
        """For every `r` packets."""
        return self.m * len(self.interleaves)

    def __str__(self) -> str:
        if self.family == "count":
            return self.family
        if self.family == "slide":
            return f"slide:{self.r}ms:{self.per_mille / 10:g}%:{self.m}"
        if self.is_block:
            spread = "" if self.interleaves == (1,) else f":{self.interleaves[0]}"
            return f"{self.family}:{self.r}:{self.m}{spread}"
        return f"xor:{self.r}:{','.join(map(str, self.interleaves))}"


DEFAULT_CODE = Code(8, (1, 19, 41))
AUTO = "auto"
COUNT = Code(1, (1,), "count", 0)
# What a switch uses for `auto` until the helper has chosen.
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


def sliding(window_ms: int, per_mille: int, extra: int) -> Code:
    code = Code(window_ms, (1,), "slide", extra, per_mille)
    if not 10 <= window_ms <= 1000:
        raise MaelstromError(f"{code}: the window must be 10ms to 1000ms")
    if per_mille > 1000:
        raise MaelstromError(f"{code}: the share of rows must be at most 100%")
    if not 1 <= extra <= 255:
        raise MaelstromError(f"{code}: the extra rows must be 1 to 255")
    return code


def parse_code(text: str) -> Code | None:
    """Read any of the spellings but `auto`. `off` gives None."""
    spelled = re.sub(r" ?([:,]) ?", r"\1", " ".join(text.casefold().split()))
    if spelled == "off":
        return None
    if spelled == str(COUNT):
        return COUNT
    if found := re.fullmatch(r"slide:(\d{1,9}) ?ms:(\d{1,6})(?:\.(\d))? ?%:(\d{1,9})", spelled):
        return sliding(int(found[1]), int(found[2] + (found[3] or "0")), int(found[4]))
    if found := re.fullmatch(r"(rs|rlnc):(\d{1,9}):(\d{1,9})(?::(\d{1,9}))?", spelled):
        return _checked_block(Code(int(found[2]), (int(found[4] or 1),), found[1], int(found[3])))
    found = re.fullmatch(r"xor:(\d{1,9}):(\d{1,9}(?:,\d{1,9})*)", spelled)
    if not found:
        raise MaelstromError(
            f"{text!r} is not a code: write xor:R:I1,I2,... (such as {DEFAULT_CODE}), "
            "slide:WINDOW:SHARE:EXTRA (such as slide:100ms:1.5%:8), rs:N:M, rlnc:N:M, count, "
            "auto or off"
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
