"""Turns YAML text into nodes, with merge keys resolved and within bounds on the work."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer, ComposerError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from maelstrom.model.errors import MaelstromError

MAX_DEPTH, MAX_VALUES = 8, 20_000
# That of a path.
MAX_LENGTH = 4096
TOO_DEEP = "this is nested too deeply"
TOO_MANY = f"there are too many values: at most {MAX_VALUES:,}, counting what aliases stand for"
# Some programs end a line at these. YAML 1.2 does not.
_FALSE_BREAKS = "[\v\f\x1c-\x1e\x85\u2028\u2029]"
# The library knows versions 1.1 and 1.2. The others differ in nothing that a site file has.
_OTHER_VERSION = re.compile(r"^%YAML[ :]+1\.(?!1\b)[0-9]+", re.MULTILINE)


def spell_key(written: str) -> str:
    return written.strip().casefold().replace("-", "_")


def has_tag(node: Node, name: str) -> bool:
    return isinstance(node, ScalarNode) and str(node.tag).endswith(f":{name}")


def flaw(text: str) -> str | None:
    """Why no key or value can be this text."""
    if len(text) > MAX_LENGTH:
        return f"{text[:20]!r}... is too long: it has {len(text):,} characters, of {MAX_LENGTH:,}"
    if found := re.search("[\0\ud800-\udfff]", text):
        return f"{found[0]!r} is not a character of text"
    return None


def without_false_breaks(text: str) -> str:
    """At the start of a line they must not become indentation."""
    return re.sub(_FALSE_BREAKS, " ", re.sub(f"(?<![^\r\n]){_FALSE_BREAKS}+", "", text))


def _refuse(node: Any, cause: str) -> NoReturn:
    raise ComposerError(None, None, cause, node.start_mark)


def _check_commas(mapping: MappingNode) -> None:
    """In `{code: xor:8:1,19,41}`, YAML takes 19 and 41 for keys."""

    def is_stray(pair: tuple[Node, Node]) -> bool:
        key, value = pair
        is_number = isinstance(key, ScalarNode) and re.match("[0-9]|.*::", key.value)
        return bool(is_number) and has_tag(value, "null") and not value.value

    for at, ((key, value), following) in enumerate(itertools.pairwise(mapping.value)):
        if isinstance(key, ScalarNode) and isinstance(value, ScalarNode) and is_stray(following):
            rest = itertools.takewhile(is_stray, mapping.value[at + 1 :][:8])
            whole = ",".join([value.value, *(stray.value for stray, _ in rest)])
            is_code = spell_key(key.value) == "code"
            cure = f'quote it, as in "{whole}"' if is_code else f"write a list, as in [{whole}]"
            _refuse(value, f"{key.value}: inside {{ }} a comma ends the value: {cure}")


class _Composer(Composer):
    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False
        self._work, self._level = 0, 0

    def _spend(self, where: Any, work: int) -> None:
        self._work += work
        if self._work > MAX_VALUES:
            _refuse(where, TOO_MANY)

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        is_key = isinstance(parent, MappingNode) and index is None
        self._spend(event, not is_key)
        if self._level > MAX_DEPTH:
            _refuse(event, TOO_DEEP)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        return node

    def compose_scalar_node(self, anchor: Any) -> Any:
        node = super().compose_scalar_node(anchor)
        if cause := flaw(node.value):
            _refuse(node, cause)
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        if node.flow_style:
            _check_commas(node)
        merges = [value for key, value in node.value if has_tag(key, "merge")]
        node.value = [pair for pair in node.value if not has_tag(pair[0], "merge")]
        if len(merges) > 1:
            _refuse(node, "`<<` is repeated: merge several with one list, as in <<: [*a, *b]")
        for merge in merges:
            for source in merge.value if isinstance(merge, SequenceNode) else [merge]:
                self._merge(node, source)
        return node

    def _merge(self, node: MappingNode, source: Node) -> None:
        """The mapping's own keys win, and then those of the earlier source."""
        if not isinstance(source, MappingNode):
            _refuse(node, "`<<` takes keys with values, or an alias of such, or a list of those")
        self._spend(node, len(node.value) + len(source.value))
        for key, _ in (*node.value, *source.value):
            if not isinstance(key, ScalarNode):
                _refuse(key, "a key must be a plain word")
        taken = {spell_key(key.value) for key, _ in node.value}
        node.value += [pair for pair in source.value if spell_key(pair[0].value) not in taken]


def _check_size(node: Node, depth: int, seen: Iterator[int]) -> None:
    """Aliases can make a short file stand for a huge or an endless one."""
    if depth > MAX_DEPTH:
        _refuse(node, TOO_DEEP)
    if next(seen) > MAX_VALUES:
        _refuse(node, TOO_MANY)
    if not isinstance(node, ScalarNode):
        for each in node.value:
            _check_size(each[1] if isinstance(node, MappingNode) else each, depth + 1, seen)


def compose(file: Path, content: str) -> Node:
    lines = without_false_breaks(content).replace("\N{NO-BREAK SPACE}", " ").splitlines()
    text = _OTHER_VERSION.sub("%YAML 1.2", "".join(line.rstrip() + "\n" for line in lines))
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _Composer
    try:
        node: Node | None = yaml.compose(text)
        if node is None:
            raise MaelstromError(f"{file} is empty")
        _check_size(node, 0, itertools.count())
    except MarkedYAMLError as error:
        line = min((error.problem_mark or error.context_mark).line + 1, len(lines))
        cause = str(error.problem)[:300]
        if "\t" in lines[line - 1] and not isinstance(error, ComposerError):
            cause = "YAML does not allow a tab here: use spaces"
        elif error.context and error.context_mark:
            cause = f"{cause}, {error.context} from line {error.context_mark.line + 1}"
        raise MaelstromError(f"{file}, line {line}: {cause}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise MaelstromError(
            f"{file}, line {line}: a control character; is this text? Save it as UTF-8"
        ) from None
    # The library lets these through from an escape or a directive with a number out of range.
    except (ValueError, OverflowError, AssertionError) as error:
        raise MaelstromError(f"{file} is not YAML: {str(error)[:300]}") from None
    return node
