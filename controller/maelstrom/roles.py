"""Reads the site file's sections for the active roles."""

from typing import Any

from maelstrom import scalars, units
from maelstrom.document import Readers, Value
from maelstrom.scalars import integer, within
from maelstrom.site import Titration

_QUEUE = within(units.parse_size, 1000, 128 * 10**6, "1kB to 128MB")
_TITRATION: Readers = {
    "rate": within(units.parse_rate, 10**4, 10**11, "10kbit/s to 100Gbit/s"),
    "overhead": integer(-18, 1000),
    "shock_absorber": _QUEUE,
    "redundancy": _QUEUE,
    "residual": _QUEUE,
    "max_age": within(units.parse_duration, 0.001, 2.0, "1ms to 2s"),
    "margin": integer(0, 64),
}
# By default the shock absorber holds this much of the link's time, within these sizes.
_SHOCK, _SHOCK_BYTES = 0.06, (30_000, 8_000_000)


def titration(value: Value) -> Titration | None:
    if not value.entries():
        return None
    section = value.section(["rate"], [*_TITRATION, "express"])
    fields: dict[str, Any] = section.read(_TITRATION)
    least, most = _SHOCK_BYTES
    fields.setdefault("shock_absorber", min(most, max(least, round(_SHOCK * fields["rate"] / 8))))
    express = tuple(each.parse(scalars.dscp) for each in section["express"].items())
    return Titration(**fields, express=express)
