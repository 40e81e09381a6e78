"""The site file's schema. Most keys are declared with the fields of `model.site` that they fill.

Pydantic is given values that know their line. A reader's refusal passes through it as it is, so
the first mistake ends the reading.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, SkipValidation, TypeAdapter

from maelstrom.config import roles, security
from maelstrom.config.document import Section, Value
from maelstrom.model import scalars, site
from maelstrom.model.json import Json
from maelstrom.model.keys import Key, keys_of

_STRICT = pydantic.ConfigDict(extra="forbid")


def _list(item: Any) -> Any:
    written = list[item] | item | None
    return Annotated[tuple[item, ...], BeforeValidator(Value.items, json_schema_input_type=written)]


def _field(key: Key) -> Any:
    reader = pydantic.PlainValidator(lambda value: value.parse(key.read))
    one: Any = Annotated[Any, reader, pydantic.WithJsonSchema(scalars.json_schema(key.read))]
    about = Field(description=key.help or None, examples=key.examples)
    return Annotated[_list(one) if key.many else one, about]


def _section(
    name: str, keys: dict[str, Any], finish: Callable[[Section], Any] | None = None
) -> Any:
    """Each of `keys` is a Key or a section, of which only `edge` is required."""
    needed = [k for k, v in keys.items() if (v.required if isinstance(v, Key) else k == "edge")]
    fields: dict[str, Any] = {
        k: (
            _field(v) if isinstance(v, Key) else v,
            ... if k in needed else Field(default_factory=lambda: None),
        )
        for k, v in keys.items()
    }

    def read(value: Value, validate: Callable[[object], Any]) -> Section:
        section = value.section(needed, keys)
        model = validate(section.found)
        return replace(section, given={key: getattr(model, key) for key in section.found})

    model = pydantic.create_model(name, __config__=_STRICT, **fields)
    steps = [pydantic.WrapValidator(read), *([AfterValidator(finish)] if finish else [])]
    return Annotated[model, *steps]


def _of(settings: type, finish: Callable[[Section], Any] | None = None, **more: Any) -> Any:
    return _section(settings.__name__, keys_of(settings) | more, finish)


def _plain(settings: type) -> Any:
    return _of(settings, lambda section: settings(**section.given))


def _switched(section: Any, unless_off: Callable[[Value], Value | None], word: Any = None) -> Any:
    """`word` is what may stand in place of its keys."""
    written = section | word | None
    return Annotated[section | None, BeforeValidator(unless_off, json_schema_input_type=written)]


def _tls(name: str, *files: str) -> Any:
    return _section(name, dict.fromkeys(files, Key(Path, required=True)), security.tls)


_ON_OFF = _field(Key(scalars.boolean))
_PORT = Key(str, "An interface on linux, and else the switch's number for it.")
_LINE = {
    "port": Key(str, "A device port, or as on the front panel, such as 9/0.", required=True),
    "speed": Key(str, "From 1G to 400G.", "100G"),
    "fec": Key(str, "rs, fc or none. By default rs, but none at 1G, 10G and 40G."),
    "autoneg": Key(scalars.boolean, "By default as the chip's driver chooses."),
    "lanes": Key(scalars.power_of_two(8), "Where a Tofino 2 has a choice, as at 100G."),
}
_PORTS = {
    **dict.fromkeys(("lan", "wan", "helper"), _field(_PORT) | _section("TofinoPort", _LINE)),
    "return": _PORT,
    "loopbacks": Key(str, "Only on a Tofino.", many=True),
    "loopback_speed": Key(str, "Only on a Tofino.", "100G"),
}
_PEER: Any = _of(site.Peer)
_RACK = _switched(
    _of(site.Rack, security.rack, password_file=Key(Path, "Holds the user's password.")),
    lambda value: value if value.entries() else None,
)
_FILE = {
    "version": Key(scalars.integer(1, 1), "The file's format.", required=True),
    "site": Key(scalars.name, "Its name.", required=True),
    "target": Key(scalars.target, "What forwards and codes.", required=True),
    "attach": Key(
        scalars.attachment, "A bump in the wire, or on linux a router or a host.", "wire"
    ),
    "edge": _of(site.Edge),
    **keys_of(site.Site),
    # What these are depends on the target, so `attachment` reads them.
    "ports": Annotated[_section("Ports", _PORTS) | None, SkipValidation],
    "switch": _of(site.Switch, tls=_tls("SwitchTls", "cert", "key", "ca")) | None,
    "helper": _of(
        site.Recovery,
        interface=Key(scalars.interface, "Towards the switch."),
        io=Key(scalars.helper_io, "Packet rings or AF_XDP, on that interface.", "rings"),
    )
    | None,
    "repairs": _plain(site.Repairs) | None,
    "peers": Annotated[dict[str, _PEER] | None, BeforeValidator(lambda value: value.entries())],
    "exclude": _list(_of(site.Exclusion)),
    "api": _of(site.Api, security.api, token_file=Key(Path), tls=_tls("Tls", "cert", "key")) | None,
    "carrier": Key(scalars.interface, "Two interfaces that go down together, or off.", many=True),
    "titration": _switched(_of(site.Titration, roles.titration), roles.with_rate, _ON_OFF),
    "split": _switched(_of(site.Split, roles.split), roles.unless_off, _ON_OFF),
    "cache": _switched(_plain(site.Cache), roles.unless_off, _ON_OFF),
    "rack": _RACK,
}

FILE: TypeAdapter[Section] = TypeAdapter(_section("SiteFile", _FILE))
RACK: TypeAdapter[site.Rack | None] = TypeAdapter(_RACK)


def for_editors() -> Json:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **FILE.json_schema()}
