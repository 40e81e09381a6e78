"""Rates, durations, sizes and fractions as people write them.

Letter case and spaces do not matter. A bare number is refused unless it is zero, since `50` could
be seconds or milliseconds.
"""

import re
from collections.abc import Mapping
from decimal import Decimal

from maelstrom.errors import MaelstromError

_QUANTITY = re.compile(r"(\d+\.?\d*(?:e-?\d{1,2})?|\.\d+)\s*(\D*)")
_DECIMAL = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_BINARY = {"ki": 2**10, "mi": 2**20, "gi": 2**30}

_RATES = {
    prefix + unit: scale
    for prefix, scale in _DECIMAL.items()
    for unit in ("", "bit", "bit/s", "bits/s", "bps", "b/s")
    if prefix + unit
}
_SIZES = {
    prefix + unit: scale
    for prefix, scale in (_DECIMAL | _BINARY).items()
    for unit in ("", "b", "byte", "bytes")
    if prefix + unit
}
_MICROSECONDS = {
    "us": 1,
    "\N{GREEK SMALL LETTER MU}s": 1,
    "ms": 10**3,
    "s": 10**6,
    "min": 6 * 10**7,
    "h": 36 * 10**8,
}


def _parse(text: str, units: Mapping[str, int], what: str, examples: str) -> Decimal:
    found = _QUANTITY.fullmatch(text.strip().casefold())
    if found:
        number, unit = Decimal(found[1]), found[2].replace(" ", "")
        if unit in units:
            return number * units[unit]
        if not unit and not number:
            return number
        if not unit:
            raise MaelstromError(f"{text!r} has no unit: write {what} like {examples}")
    raise MaelstromError(f"{text!r} is not {what}: write it like {examples}")


def parse_rate(text: str) -> int:
    """Return bits a second."""
    if re.search(r"\d\s*[kKMG]?B(/s|ps)$", text.strip()):
        raise MaelstromError(f"{text!r} may mean bytes a second: write bits, like 100Mbit/s")
    return round(_parse(text, _RATES, "a rate", "100M or 512kbit/s"))


def parse_duration(text: str) -> float:
    """Return seconds."""
    return float(_parse(text, _MICROSECONDS, "a duration", "50ms or 2s") / 10**6)


def parse_size(text: str) -> int:
    """Return bytes."""
    return round(_parse(text, _SIZES, "a size", "120kB or 32MB"))


def parse_fraction(text: str) -> float:
    """Return a number from 0 to 1."""
    percent = _parse(text, {"%": 1}, "a percentage", "1% or 0.1%")
    if percent > 100:
        raise MaelstromError(f"{text!r} is more than 100%")
    return float(percent / 100)
