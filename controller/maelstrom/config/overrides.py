"""Changes made through the API, kept apart from the site file and laid over it.

Each remembers what the file said when it was made. So a later edit of the same key in the file is
seen as a conflict, and neither is dropped unless the operator says which.
"""

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from maelstrom.config import roles, syntax
from maelstrom.config.document import Value, spell_key
from maelstrom.model import units
from maelstrom.model.errors import MaelstromError

# A document as dictionaries, lists and text. None is a key that is absent.
Plain = Any
Path = tuple[str, ...]
_TAG = "tag:yaml.org,2002:"
# Twice what it takes to set every key of every peer.
_MAX_PATCH = 5000


@dataclass(frozen=True)
class Override:
    path: Path
    value: Plain
    # The file's own value when the change was made.
    was: Plain

    @property
    def key(self) -> str:
        return ".".join(self.path)

    def as_difference(self) -> dict[str, Plain]:
        return {"key": self.key, "old": self.was, "new": self.value}


def _key(parent: Path, written: str) -> str:
    return written if parent == ("peers",) else spell_key(written)


def plain(value: Value, path: Path = (), strict: bool = False) -> Plain:
    """A key without a value counts as absent, or with `strict` as a mistake."""
    if isinstance(value.node, SequenceNode):
        return [plain(item, (*path, ""), strict) for item in value.items()]
    if isinstance(value.node, MappingNode):
        entries = value.entries(lambda key: _key(path, key)).items()
        return {k: plain(v, (*path, k), strict) for k, v in entries if strict or not v.is_empty}
    return None if value.is_empty and not strict else value.parse(str)


def _check_patch(patch: Any, path: Path, seen: Iterator[int], listed: bool = False) -> None:
    def fail(cause: str) -> None:
        raise MaelstromError(f"{'.'.join(path) or 'the change'}: {cause}")

    if len(path) > syntax.MAX_DEPTH:
        fail(syntax.TOO_DEEP)
    if next(seen) > _MAX_PATCH:
        fail(f"there are too many values: a change holds at most {_MAX_PATCH:,}")
    if isinstance(patch, list):
        for at, item in enumerate(patch):
            _check_patch(item, (*path, str(at)), seen, True)
    elif isinstance(patch, Mapping):
        for key, value in patch.items():
            if cause := syntax.flaw(key):
                fail(cause)
            _check_patch(value, (*path, key), seen, listed)
    elif patch is None and listed:
        # A list is replaced whole. Dropping the key would widen an exclusion rule.
        fail("the value is missing")
    elif cause := syntax.flaw(str(patch)):
        fail(cause)


def merged(document: Plain, patch: Any) -> Plain:
    """The document after a JSON merge patch (RFC 7386)."""
    _check_patch(patch, (), itertools.count())
    return _merged(document, patch, ())


def _merged(document: Plain, patch: Any, path: Path) -> Plain:
    if isinstance(patch, list):
        return [_merged(None, item, (*path, "")) for item in patch]
    if not isinstance(patch, Mapping):
        return str(patch).lower() if isinstance(patch, bool) else str(patch)
    result = dict(document) if isinstance(document, dict) else {}
    for written, value in patch.items():
        key = _key(path, written)
        if value is None:
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), value, (*path, key))
    return result


def _alike(one: Plain, other: Plain) -> bool:
    def normal(value: Plain) -> Plain:
        if isinstance(value, dict):
            return {key: normal(each) for key, each in value.items()}
        if isinstance(value, list):
            return normal(value[0]) if len(value) == 1 else [normal(each) for each in value]
        if not value or "/" in value or units.is_ambiguous(value):
            return value
        return value.casefold().replace(" ", "")

    return bool(normal(one) == normal(other))


def differences(old: Plain, new: Plain, path: Path = ()) -> Iterator[Override]:
    # A section that is absent is as good as an empty one, but a peer is not.
    if len(path) == 1 and isinstance(new if old is None else old, dict):
        old, new = ({} if each is None else each for each in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key), new.get(key), (*path, key))
    elif not _alike(old, new):
        yield Override(path, new, old)


def _at(document: Plain, path: Path) -> Plain:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _is_orphan(override: Override, file: Plain) -> bool:
    """It changes a peer that the file no longer has."""
    return len(override.path) > 2 and _at(file, override.path[:2]) is None


def pending(overrides: Iterable[Override], file: Plain) -> tuple[Override, ...]:
    """Those that the file has not taken over."""
    return tuple(each for each in overrides if not _alike(_at(file, each.path), each.value))


def conflicts(overrides: Iterable[Override], file: Plain) -> list[Override]:
    return [o for o in overrides if _is_orphan(o, file) or not _alike(_at(file, o.path), o.was)]


def describe(conflict: Override, file: Plain) -> str:
    def said(value: Plain) -> str:
        return "removes it" if value is None else f"says {value}"

    return (
        f"{conflict.key}: the API {said(conflict.value)}, the file {said(_at(file, conflict.path))}"
    )


def confirmed(overrides: Iterable[Override], file: Plain) -> tuple[Override, ...]:
    """The same, as if made on this version of the file."""
    return tuple(replace(o, was=_at(file, o.path)) for o in overrides if not _is_orphan(o, file))


def renewed(old: Iterable[Override], file: Plain, wanted: Plain) -> tuple[Override, ...]:
    """What turns the file into `wanted`. A conflict that is not touched stays one."""
    before = {each.path: each for each in old}
    new = (
        kept if (kept := before.get(each.path)) and kept.value == each.value else each
        for each in differences(file, wanted)
    )
    return (*new, *(each for each in before.values() if _is_orphan(each, file)))


def _node(value: Plain) -> Node:
    if isinstance(value, dict):
        return MappingNode(f"{_TAG}map", [(_node(k), _node(v)) for k, v in value.items()])
    if isinstance(value, list):
        return SequenceNode(f"{_TAG}seq", [_node(item) for item in value])
    return ScalarNode(f"{_TAG}str", value)


def _set(node: Node | None, done: Path, rest: Path, value: Plain) -> Node:
    # A copy, since YAML's aliases let two keys share a node.
    mapping = copy.copy(node) if isinstance(node, MappingNode) else _node({})
    pairs = {_key(done, key.value): (key, each) for key, each in mapping.value}
    key, inner = pairs.get(rest[0], (_node(rest[0]), None))
    if rest[1:]:
        pairs[rest[0]] = (key, _set(inner, (*done, rest[0]), rest[1:], value))
    elif value is None:
        pairs.pop(rest[0], None)
    else:
        pairs[rest[0]] = (_node(rest[0]), _node(value))
    if not done and rest[0] in roles.SWITCHED and rest[1:] and not pairs[rest[0]][1].value:
        # That is how the removal of a role is recorded: key by key.
        del pairs[rest[0]]
    mapping.value = list(pairs.values())
    return mapping


def applied(root: Value, overrides: Iterable[Override]) -> Value:
    """What comes from the file keeps its line."""
    file, node = plain(root), root.node
    for each in overrides:
        if not _is_orphan(each, file):
            node = _set(node, (), each.path, each.value)
    return replace(root, node=node)
