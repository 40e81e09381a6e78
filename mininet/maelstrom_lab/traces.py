"""Traces: a link's rate, delay and loss over time, read from CSV."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from maelstrom.model import units
from maelstrom.model.errors import MaelstromError

MAX_ROWS, MAX_BYTES = 10_000, 2_000_000
_COLUMNS = {
    "time": units.parse_duration,
    "rate": units.parse_rate,
    "delay": units.parse_duration,
    "loss": units.parse_fraction,
}
# As in `Rate (Mbit/s)`.
_HEADING = re.compile(r"\s*(\w+)\s*(?:[(\[](.*)[)\]])?\s*")


class Step(NamedTuple):
    seconds: float
    rate: int
    delay: float
    loss: float


Trace = tuple[Step, ...]


def read(file: Path) -> Trace:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise MaelstromError(f"a trace must be at most {MAX_BYTES // 10**6} MB")
        return _parse(data.decode("utf-8-sig"))
    except OSError as error:
        raise MaelstromError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise MaelstromError(f"{file} is not UTF-8: save it as CSV in UTF-8") from None
    except (MaelstromError, csv.Error) as error:
        raise MaelstromError(f"{file}: {error}") from None


def _parse(text: str) -> Trace:
    rows: list[list[float]] = []
    for line, row in _rows(text):
        if len(rows) == MAX_ROWS:
            raise MaelstromError(f"a trace must have at most {MAX_ROWS:,} rows")
        if rows and row[0] <= rows[-1][0]:
            raise MaelstromError(f"line {line}: the time must be later than the row before")
        if not row[1]:
            # A measured 0 means an outage, and `--rate 0` means no limit.
            raise MaelstromError(f"line {line}: the rate is 0; write an outage as 100% loss")
        rows.append(row)
    if not rows:
        raise MaelstromError("it has no rows: write them like 0s,80M,20ms,0.5% under a heading")
    lengths = [later[0] - row[0] for row, later in pairwise(rows)] or [1.0]
    return tuple(
        Step(seconds, int(rate), delay, loss)
        for seconds, (_, rate, delay, loss) in zip([*lengths, lengths[-1]], rows, strict=False)
    )


def _rows(text: str) -> Iterator[tuple[int, list[float]]]:
    """Each row's line, and its values in the order of `_COLUMNS`."""
    lines = ["" if line.startswith("#") else line for line in io.StringIO(text, newline=None)]
    delimiter = max(",;\t", key=next((line for line in lines if line.strip()), "").count)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    filled = (cells for cells in reader if "".join(cells).strip())
    places = _places(next(filled, list(_COLUMNS)))
    for cells in filled:
        values = []
        for name, parse in _COLUMNS.items():
            place, unit = places[name]
            cell = "".join(cells[place : place + 1]).strip()
            # Spreadsheets that write a decimal comma part the cells by something else.
            cell = cell if delimiter == "," else cell.replace(",", ".")
            try:
                values.append(parse(cell + unit if cell[-1:].isdigit() else cell))
            except MaelstromError as error:
                raise MaelstromError(f"line {reader.line_num}, {name}: {error}") from None
        yield reader.line_num, values


def _places(headings: list[str]) -> dict[str, tuple[int, str]]:
    """By column, its position and the unit of its bare numbers."""
    places: dict[str, tuple[int, str]] = {}
    for place, heading in enumerate(headings):
        if (found := _HEADING.fullmatch(heading)) and (name := found[1].casefold()) in _COLUMNS:
            if name in places:
                raise MaelstromError(f"its heading has {name} twice")
            places[name] = place, found[2] or ""
    if missing := [name for name in _COLUMNS if name not in places]:
        raise MaelstromError(
            f"its heading lacks {', '.join(missing)}: begin with {','.join(_COLUMNS)}"
        )
    return places
