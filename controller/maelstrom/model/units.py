"""Rates, durations, sizes and fractions as people write them.

Spaces do not matter, nor does letter case, except where it tells bits from bytes. A bare number is
refused unless it is zero, since `50` could be seconds or milliseconds.
"""

import re
from collections.abc import Mapping
from decimal import Decimal

from maelstrom.model.errors import Ambiguous, MaelstromError

_NUMBER = r"\d{1,30}(?:\.\d{0,30})?(?:[eE]-?\d{1,2})?|\.\d{1,30}"
_QUANTITY = re.compile(rf"({_NUMBER})(\D{{0,40}})")
_BYTE_RATE = re.compile(rf"({_NUMBER})([kKmMgG]?)B(?:/|[pP])[sS]")
# All in lower case, as in `32mb`, the b tells nothing.
_BIT_SIZE = re.compile(rf"({_NUMBER})([KMG][iI]?)b")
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
        number, unit = Decimal(found[1]), "".join(found[2].split())
        if unit in units:
            return number * units[unit]
        if not unit and not number:
            return number
        if not unit:
            raise MaelstromError(f"{text!r} has no unit: write {what} like {examples}")
    shown = repr(text[:40]) + "..." * (len(text) > 40)
    raise MaelstromError(f"{shown} is not {what}: write it like {examples}")


def is_ambiguous(text: str) -> bool:
    """Whether only its letter case sets it apart from a clear rate or size."""
    return any(each.fullmatch("".join(text.split())) for each in (_BYTE_RATE, _BIT_SIZE))


def parse_rate(text: str) -> int:
    """Return bits a second."""
    if found := _BYTE_RATE.fullmatch("".join(text.split())):
        unit = found[2].upper().replace("K", "k") + "bit/s"
        bits, eightfold = f"{found[1]}{unit}", f"{8 * Decimal(found[1]):f}{unit}"
        raise Ambiguous(text, f"bytes a second ({eightfold})", f"bits ({bits})", saved_as=bits)
    return round(_parse(text, _RATES, "a rate", "100M or 512kbit/s"))


def parse_duration(text: str) -> float:
    """Return seconds."""
    return float(_parse(text, _MICROSECONDS, "a duration", "50ms or 2s") / 10**6)


def parse_size(text: str) -> int:
    """Return bytes."""
    if found := _BIT_SIZE.fullmatch("".join(text.split())):
        whole, eighth = f"{found[1]}{found[2]}B", f"{Decimal(found[1]) / 8:f}{found[2]}B"
        raise Ambiguous(text, f"bits ({eighth})", f"bytes ({whole})", saved_as=whole)
    return round(_parse(text, _SIZES, "a size", "120kB or 32MB"))


def parse_fraction(text: str) -> float:
    """Return a number from 0 to 1."""
    percent = _parse(text, {"%": 1}, "a percentage", "1% or 0.1%")
    if percent > 100:
        raise MaelstromError(f"{text!r} is more than 100%")
    return float(percent / 100)
