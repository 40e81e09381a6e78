"""The tables of a bfrt.json, and how their rows are written in messages."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from maelstrom.model.json import Json


@dataclass(frozen=True)
class Row:
    """A ternary key is a value and a mask. For reading, `data` names the fields that are wanted."""

    table: "Table"
    key: Mapping[str, Any] = field(default_factory=dict)
    data: Mapping[str, Any] = field(default_factory=dict)
    action: str = ""


@dataclass(frozen=True)
class Field:
    id: int
    name: str
    kind: str
    bits: int
    repeated: bool
    choices: tuple[str, ...]
    is_ternary: bool

    @classmethod
    def read(cls, described: Json) -> Self:
        own = described.get("singleton", described)
        of = own.get("type", {})
        kind = of.get("type", "container")
        bits = int(kind[4:]) if kind.startswith("uint") else of.get("width", 0)
        choices, is_ternary = tuple(of.get("choices", ())), own.get("match_type") == "Ternary"
        repeated = own.get("repeated", False)
        return cls(own["id"], own["name"], kind, bits, repeated, choices, is_ternary)

    def packed(self, value: int | str) -> bytes:
        """The driver takes a number only at its field's full length."""
        if isinstance(value, str):
            if self.choices and value not in self.choices:
                raise ValueError(f"{self.name} cannot be {value}, only {', '.join(self.choices)}")
            return value.encode()
        if not 0 <= value < 1 << self.bits:
            raise ValueError(f"{value} does not fit the {self.bits} bits of {self.name}")
        return value.to_bytes(-(-self.bits // 8))

    def as_key(self, value: Any) -> Json:
        if self.is_ternary:
            return {"ternary": {"value": self.packed(value[0]), "mask": self.packed(value[1])}}
        return {"exact": {"value": self.packed(value)}}

    def from_key(self, message: Any) -> Any:
        if self.is_ternary:
            return int.from_bytes(message.ternary.value), int.from_bytes(message.ternary.mask)
        value = message.exact.value
        return value.decode() if self.kind == "string" else int.from_bytes(value)

    def as_data(self, value: Any) -> Json:
        if self.repeated:
            return {"bool_arr_val" if self.kind == "bool" else "int_arr_val": {"val": value}}
        if self.kind == "bool":
            return {"bool_val": value}
        packed = self.packed(value)
        return {"str_val": value} if self.kind == "string" else {"stream": packed}

    def from_data(self, message: Any) -> Any:
        if not (kind := message.WhichOneof("value")):
            return [] if self.repeated else None
        value = getattr(message, kind)
        if kind == "stream":
            return int.from_bytes(value)
        return list(value.val) if kind in ("int_arr_val", "bool_arr_val") else value


class Fields:
    def __init__(self, owner: str, described: Iterable[Json]) -> None:
        self._owner = owner
        self.by_id = {each.id: each for each in map(Field.read, described)}
        self.by_name = {each.name: each for each in self.by_id.values()}

    def __getitem__(self, name: str) -> Field:
        if name not in self.by_name:
            raise ValueError(f"{self._owner} has no field {name}")
        return self.by_name[name]


class Table:
    def __init__(self, described: Json) -> None:
        self.id: int = described["id"]
        self.name: str = described["name"]
        self.keys = Fields(self.name, described["key"])
        common = [each for each in described.get("data", ()) if "singleton" in each]
        actions = described.get("action_specs", ())
        self.action_ids: dict[str, int] = {"": 0} | {each["name"]: each["id"] for each in actions}
        self._actions = {number: name for name, number in self.action_ids.items()}
        # By action, which is "" in a table that has none.
        self.data = {"": Fields(self.name, common)} | {
            each["name"]: Fields(each["name"], [*common, *each["data"]]) for each in actions
        }

    def encode(self, row: Row) -> Json:
        """The fields of a TableEntry."""
        # A table without keys has only its default entry.
        entry: Json = {"table_id": self.id, "is_default_entry": not self.keys.by_id}
        if row.key:
            keys = ((self.keys[name], value) for name, value in row.key.items())
            entry["key"] = {"fields": [{"field_id": k.id, **k.as_key(v)} for k, v in keys]}
        if row.data or row.action:
            data = ((self.data[row.action][name], value) for name, value in row.data.items())
            fields = [{"field_id": f.id, **({} if v is None else f.as_data(v))} for f, v in data]
            entry["data"] = {"action_id": self.action_ids[row.action], "fields": fields}
        return entry

    def decode(self, entry: Any) -> Row:
        action = self._actions[entry.data.action_id]
        keys = ((self.keys.by_id[each.field_id], each) for each in entry.key.fields)
        data = ((self.data[action].by_id[each.field_id], each) for each in entry.data.fields)
        return Row(
            self,
            {known.name: known.from_key(each) for known, each in keys},
            {known.name: known.from_data(each) for known, each in data},
            action,
        )


def _aliases(names: list[str]) -> dict[str, str]:
    """As in a P4Info, the shortest ending of each name that no other has."""

    def alias(name: str) -> str:
        parts = name.split(".")
        endings = (".".join(parts[start:]) for start in reversed(range(len(parts))))
        return next(
            (e for e in endings if sum(f".{n}".endswith(f".{e}") for n in names) == 1), name
        )

    return {name: alias(name) for name in names}


class Program:
    """What the controller writes and reads of a compiled pipeline, by the names that it uses."""

    def __init__(self, text: bytes) -> None:
        described = json.loads(text)["tables"]

        def of_kind(kind: str) -> dict[str, Table]:
            chosen = [each for each in described if each["table_type"] == kind]
            aliases = _aliases([each["name"] for each in chosen])
            open_ones = (each for each in chosen if "ConstTable" not in each["attributes"])
            return {aliases[each["name"]]: Table(each) for each in open_ones}

        self.tables, self.counters = of_kind("MatchAction_Direct"), of_kind("Counter")


class Fixed:
    """The driver's own tables, by their names without the chip's."""

    def __init__(self, text: bytes) -> None:
        self._described = {each["name"]: each for each in json.loads(text)["tables"]}
        self._tables: dict[str, Table] = {}
        # tf1 or tf2.
        self.family = next((n[:3] for n in self._described if n.endswith(".tm.pool.cfg")), "")

    def __getitem__(self, name: str) -> Table:
        if name not in self._tables:
            if not (
                found := self._described.get(name, self._described.get(f"{self.family}.{name}"))
            ):
                raise ValueError(f"its driver has no table {name}")
            self._tables[name] = Table(found)
        return self._tables[name]
