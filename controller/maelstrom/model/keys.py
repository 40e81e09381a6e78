"""Makes a dataclass's field a key of the site file, and for a peer one of the API and the commands.

This does without pydantic, which takes longer to import than most commands take to run.
"""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, TypeVar, cast

from maelstrom.model.scalars import boolean

T = TypeVar("T")


@dataclass(frozen=True)
class Key:
    # It reads one value. A Path that it gives is relative to the site file.
    read: Callable[[str], Any]
    help: str = ""
    # As the site file would spell it.
    default: str | None = None
    required: bool = False
    many: bool = False

    @property
    def is_flag(self) -> bool:
        return self.read is boolean

    @property
    def examples(self) -> list[str] | None:
        return [self.default] if self.default and not self.is_flag else None

    def with_default(self, default: object) -> Any:
        return field(default=default, metadata={Key: self})


def key(read: Callable[[str], T], default: str, help: str = "") -> T:
    return cast(T, Key(read, help, default).with_default(read(default)))


def required(read: Callable[[str], T], help: str = "") -> T:
    return cast(T, Key(read, help, required=True).with_default(MISSING))


def optional(read: Callable[[str], T], help: str = "") -> T | None:
    return cast(T, Key(read, help).with_default(None))


def derived(read: Callable[[str], T], help: str) -> T:
    """Its default follows from other keys."""
    return cast(T, Key(read, help).with_default(MISSING))


def listed(read: Callable[[str], T], help: str, required: bool = False) -> tuple[T, ...]:
    declared = Key(read, help, required=required, many=True)
    return cast(tuple[T, ...], declared.with_default(MISSING if required else ()))


def keys_of(section: Any) -> dict[str, Key]:
    return {each.name: each.metadata[Key] for each in fields(section) if Key in each.metadata}
