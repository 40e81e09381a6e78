"""YAML whose values remember their line, so that every complaint can name it.

Scalars stay text until a reader gives them a type. YAML's own guesses would turn `off` into false
and `12:30` into a number.
"""

import codecs
import difflib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from maelstrom.errors import MaelstromError

T = TypeVar("T")
Readers = Mapping[str, Callable[[str], Any]]
MAX_BYTES = 1_000_000


def spell_key(written: str) -> str:
    return written.strip().casefold().replace("-", "_")


def _line(node: Node) -> int:
    return int(node.start_mark.line + 1) if node.start_mark else 0


@dataclass(frozen=True)
class Value:
    file: Path
    # 0 for what was set through the API.
    line: int
    path: str
    node: Node

    def fail(self, cause: str) -> NoReturn:
        where = f"{self.path}: " if self.path else ""
        place = f"{self.file}, line {self.line}: " if self.line else ""
        raise MaelstromError(f"{place}{where}{cause}")

    @property
    def is_empty(self) -> bool:
        return isinstance(self.node, ScalarNode) and str(self.node.tag).endswith(":null")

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
            return reader(self.node.value.strip())
        except (MaelstromError, ValueError) as error:
            self.fail(str(error))

    def items(self) -> list["Value"]:
        """The entries of a list. A lone value counts as a list of one."""
        if not isinstance(self.node, SequenceNode):
            return [] if self.is_empty else [self]
        return [Value(self.file, _line(node), self.path, node) for node in self.node.value]

    def entries(self, spell: Callable[[str], str] = str) -> dict[str, "Value"]:
        if self.is_empty:
            return {}
        if not isinstance(self.node, MappingNode):
            self.fail("expected keys with values, each written `key: value`")
        found: dict[str, Value] = {}
        for key, node in self.node.value:
            line = _line(key)
            if not isinstance(key, ScalarNode):
                Value(self.file, line, self.path, key).fail("a key must be a plain word")
            name = spell(key.value)
            value = Value(self.file, line, f"{self.path}.{name}".lstrip("."), node)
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

    def __getitem__(self, name: str) -> Value:
        """An absent key reads as an empty value on the section's own line."""
        if name in self.found:
            return self.found[name]
        return replace(self.parent.emptied(), path=f"{self.parent.path}.{name}".lstrip("."))

    def read(self, readers: Readers) -> dict[str, Any]:
        """Parse those of the keys that are present, so that the others keep their defaults."""
        return {
            name: self[name].parse(read) for name, read in readers.items() if name in self.found
        }


def _decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        # Every key and value is ASCII, so a legacy encoding can differ only in comments.
        return data.decode("cp1252", errors="replace")


def read(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise MaelstromError(f"cannot read {file}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise MaelstromError(f"{file} is longer than {MAX_BYTES} bytes")
    return _decode(data)


def parse(file: Path, content: str) -> Value:
    lines = content.replace("\N{NO-BREAK SPACE}", " ").splitlines()
    text = "".join(line.rstrip() + "\n" for line in lines)
    try:
        node = YAML(typ="safe", pure=True).compose(text)
    except MarkedYAMLError as error:
        line = min((error.problem_mark or error.context_mark).line + 1, len(lines))
        cause = error.problem
        if "\t" in lines[line - 1]:
            cause = "YAML does not allow a tab here: use spaces"
        elif error.context and error.context_mark:
            cause = f"{cause}, {error.context} from line {error.context_mark.line + 1}"
        raise MaelstromError(f"{file}, line {line}: {cause}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise MaelstromError(f"{file}, line {line}: a control character; is this text?") from None
    except RecursionError:
        raise MaelstromError(f"{file} is nested too deeply") from None
    if node is None:
        raise MaelstromError(f"{file} is empty")
    return Value(file, _line(node), "", node)
