"""Counters over a stretch of time."""

from collections.abc import Mapping
from typing import Any


def growth(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """How much each whole number has grown, at any depth. Other values are left out."""
    return {
        key: growth(before[key], value) if isinstance(value, Mapping) else value - before[key]
        for key, value in after.items()
        if key in before and (type(value) is int or isinstance(value, Mapping))
        if type(value) is type(before[key])
    }
