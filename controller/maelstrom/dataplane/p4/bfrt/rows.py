"""Turns plain entries into the rows of a pipeline's tables, and back."""

from typing import Any

from maelstrom.dataplane.p4.bfrt.schema import Program, Row
from maelstrom.dataplane.p4.client import Entry

_PRIORITY = "$MATCH_PRIORITY"
# In BF Runtime the lowest number wins, and it has 24 bits.
_LAST = 2**24 - 1


def encode(entry: Entry, program: Program) -> Row:
    """Raises ValueError if the pipeline has no place for it."""
    if not (table := program.tables.get(entry.table)):
        raise ValueError(f"the pipeline has no table {entry.table}")
    fields = table.keys.by_name
    key: dict[str, Any] = {name: (0, 0) for name, known in fields.items() if known.is_ternary}
    for name, value in entry.match.items():
        known = table.keys[name]
        if isinstance(value, tuple) and not known.is_ternary:
            raise ValueError(f"{name} in {entry.table} takes no mask")
        whole = known.is_ternary and isinstance(value, int)
        key[name] = (value, 2**known.bits - 1) if whole else value
        known.as_key(key[name])
    if _PRIORITY in fields:
        key[_PRIORITY] = _LAST - entry.priority

    named = [name for name in table.action_ids if f".{name}".endswith(f".{entry.action}")]
    if len(named) != 1:
        raise ValueError(f"{entry.table} has no action {entry.action}")
    params = table.data[named[0]]
    for name, number in entry.params.items():
        params[name].packed(number)
    if missing := (fields.keys() - key.keys()) | (params.by_name.keys() - entry.params.keys()):
        raise ValueError(f"an entry of {entry.table} lacks {', '.join(sorted(missing))}")
    return Row(table, key, entry.params, named[0])


def decode(row: Row, alias: str) -> Entry:
    match: dict[str, int | tuple[int, int]] = {}
    for name, value in row.key.items():
        if not isinstance(value, tuple):
            match[name] = value
        elif mask := value[1]:
            match[name] = (value[0] & mask, mask)
    priority = _LAST - row.key[_PRIORITY] if match.pop(_PRIORITY, None) is not None else 0
    return Entry(alias, match, row.action.rpartition(".")[2], dict(row.data), priority)
