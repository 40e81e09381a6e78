"""The helper's status, by the schema that `maelstrom-helper schema` prints."""

import itertools
import json
from pathlib import Path
from typing import Any

from maelstrom.model.json import Json

_STATUS: Json = json.loads(Path(__file__).with_suffix(".json").read_text())["status"]
_BLANKS = {"boolean": False, "integer": 0, "string": "", "array": []}


def _resolved(shape: Json) -> tuple[str, Json]:
    """The name and definition of a type, or of the one that it makes optional."""
    name = shape.get("anyOf", [shape])[0].get("$ref", "").rpartition("/")[2]
    return name, _STATUS["$defs"].get(name, shape)


def blank(shape: Json) -> Any:
    """What a helper says before it has seen anything."""
    if "anyOf" in shape or "null" in shape.get("type", ""):
        return None
    _, shape = _resolved(shape)
    if shape["type"] == "object":
        return {key: blank(each) for key, each in shape.get("properties", {}).items()}
    return _BLANKS[shape["type"]]


PEER: Json = blank(_STATUS["properties"]["peers"]["additionalProperties"])
READING: Json = blank(_STATUS["$defs"]["Reading"])


def rise(before: int | None, now: int) -> int:
    """A count that fell was started afresh."""
    return now - before if before is not None and before <= now else now


def added(total: Any, before: Any, now: Any, is_first: bool, shape: Json = _STATUS) -> Any:
    """Adds one helper's news to a rack's total, by the rules with which workers' are merged.

    Counts grow by their rise, so that they outlast a helper. `is_first` begins a round of all.
    """
    name, shape = _resolved(shape)
    if name == "Peak":
        return max(total or 0, now)
    if name == "Any":
        return now or (bool(total) and not is_first)
    if isinstance(now, dict):
        total, before, each = total or {}, before or {}, shape.get("additionalProperties")
        shapes = dict.fromkeys(now, each) | shape.get("properties", {})
        news = {
            k: added(total.get(k), before.get(k), now[k], is_first, shapes[k] or {}) for k in now
        }
        # A reason may be known to one helper only, whereas a peer may be removed.
        return total | news if each and each.get("type") == "integer" else news
    if isinstance(now, list):
        rows = list(itertools.zip_longest(total or (), before or (), now))[: len(now)]
        return [added(*row, is_first, shape.get("items", {})) for row in rows]
    return (total or 0) + rise(before, now) if shape.get("format") == "uint64" else now
