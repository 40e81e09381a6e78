"""YAML whose values remember their line, so that every complaint can name it.

Scalars stay text until a reader gives them a type. YAML's own guesses would turn `off` into false
and `12:30` into a number.
"""

import difflib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from maelstrom.config import syntax
from maelstrom.config.syntax import spell_key as spell_key
from maelstrom.model.errors import Ambiguous, MaelstromError

T = TypeVar("T")
# Keys, each with the text of one of its values.
Spellings = frozenset[tuple[str, str]]


@dataclass
class Doubts:
    """What would be refused as new, but is let pass because the edge already runs with it."""

    # None excuses all.
    excused: Spellings | None = frozenset()
    found: list[str] = field(default_factory=list)


def _line(node: Node) -> int:
    return int(node.start_mark.line + 1) if node.start_mark else 0


@dataclass(frozen=True)
class Value:
    file: Path
    # 0 for what was set through the API.
    line: int
    path: str
    node: Node
    doubts: Doubts = field(default_factory=Doubts, compare=False)

    def _placed(self, cause: str) -> str:
        where = f"{self.path}: " if self.path else ""
        place = f"{self.file}, line {self.line}: " if self.line else ""
        return f"{place}{where}{cause}"

    def fail(self, cause: str) -> NoReturn:
        raise MaelstromError(self._placed(cause))

    def doubt(self, cause: str, meaning: str, *others: "Value") -> None:
        """Fail, unless this and the `others` that make it wrong are all excused."""
        excused = self.doubts.excused
        if excused is not None and any(not v.spellings() <= excused for v in (self, *others)):
            self.fail(cause)
        self.doubts.found.append(self._placed(f"{cause}. As in the saved state, {meaning}"))

    def spellings(self) -> Spellings:
        if isinstance(self.node, ScalarNode) or not self.node.value:
            return frozenset([(spell_key(self.path), self.node.value if self.is_scalar else "")])
        inner = self.entries().values() if self.is_mapping else self.items()
        return frozenset().union(*(each.spellings() for each in inner))

    @property
    def is_empty(self) -> bool:
        return syntax.has_tag(self.node, "null")

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, MappingNode)

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.node, ScalarNode) and not self.is_empty

    def emptied(self) -> "Value":
        return replace(self, node=ScalarNode("tag:yaml.org,2002:null", ""))

    def parse(self, reader: Callable[[str], T]) -> T:
        if not isinstance(self.node, ScalarNode):
            self.fail("expected one value, not a list or keys")
        if self.is_empty:
            self.fail("the value is missing")
        try:
            found = reader(self.node.value.strip())
        except Ambiguous as error:
            self.doubt(str(error), f"it still means {error.saved_as}")
            return replace(self, node=ScalarNode(self.node.tag, error.saved_as)).parse(reader)
        except (MaelstromError, ValueError) as error:
            self.fail(str(error))
        return cast(T, self.file.absolute().parent / found) if isinstance(found, Path) else found

    def check(self, test: Callable[..., T], *arguments: object) -> T:
        """Blame this value if the test fails."""
        try:
            return test(*arguments)
        except (MaelstromError, ValueError) as error:
            self.fail(str(error))

    def items(self) -> list["Value"]:
        """The entries of a list. A lone value counts as a list of one."""
        if not isinstance(self.node, SequenceNode):
            return [] if self.is_empty else [self]
        return [replace(self, line=_line(node), node=node) for node in self.node.value]

    def entries(self, spell: Callable[[str], str] = str) -> dict[str, "Value"]:
        if self.is_empty:
            return {}
        if not isinstance(self.node, MappingNode):
            self.fail("expected keys with values, each written `key: value`")
        found: dict[str, Value] = {}
        for key, node in self.node.value:
            line = _line(key)
            if not isinstance(key, ScalarNode):
                replace(self, line=line).fail("a key must be a plain word")
            name = spell(key.value)
            value = replace(self, line=line, path=f"{self.path}.{name}".lstrip("."), node=node)
            if name in found:
                value.fail(f"repeats line {found[name].line}")
            found[name] = value
        return found

    def with_keys(self, names: Collection[str], source: "Value") -> "Value":
        """With these keys as `source` has them."""
        pairs = [
            pair
            for value in (self, source)
            for name, pair in zip(value.entries(spell_key), value.node.value, strict=True)
            if (name in names) == (value is source)
        ]
        return replace(self, node=MappingNode(self.node.tag, pairs, self.node.start_mark))

    def section(self, required: Collection[str] = (), optional: Collection[str] = ()) -> "Section":
        found = self.entries(spell_key)
        known = list(dict.fromkeys([*required, *optional]))
        for name, value in found.items():
            if name not in known:
                near = difflib.get_close_matches(name, known, n=1)
                hint = f"did you mean `{near[0]}`?" if near else f"known keys: {', '.join(known)}"
                value.fail(f"unknown key; {hint}")
        for name in required:
            if name not in found:
                self.fail(f"`{name}` is missing")
        return Section(self, found)


@dataclass(frozen=True)
class Section:
    parent: Value
    found: Mapping[str, Value]
    # The same keys, as the schema has read them.
    given: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Value:
        """An absent key reads as an empty value on the section's own line."""
        if name in self.found:
            return self.found[name]
        return replace(self.parent.emptied(), path=f"{self.parent.path}.{name}".lstrip("."))

    def part(self, name: str) -> "Section":
        """A section within this one. It is empty if it is absent."""
        return self.given.get(name) or self[name].section()

    def each(self, name: str) -> list[tuple[Any, Value]]:
        """A list's items, each with where it is written."""
        return list(zip(self.given.get(name, ()), self[name].items(), strict=True))


def parse(file: Path, content: str) -> Value:
    node = syntax.compose(file, content)
    return Value(file, _line(node), "", node)
