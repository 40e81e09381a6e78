"""The lab's command-line options, and how their values are read."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from maelstrom.model import scalars, units
from maelstrom.model.codes import AUTO, SPELLINGS, is_auto, parse_code, spell
from maelstrom.model.errors import MaelstromError
from maelstrom_lab import edges, traces

_Command = Callable[..., Any]
_Decorator = Callable[[_Command], _Command]


def _parsed(name: str, parse: Callable[[str], Any], text: str, **extra: Any) -> _Decorator:
    def read(_context: click.Context, _option: click.Parameter, value: str | None) -> Any:
        try:
            return None if value is None else parse(value)
        except MaelstromError as error:
            raise click.BadParameter(str(error)) from None

    return click.option(name, callback=read, help=text, **extra)


def _parse_targets(text: str) -> tuple[str, ...]:
    names = tuple(name.strip().casefold() for name in text.split(","))
    for name in names:
        if name not in edges.EDGES:
            raise MaelstromError(f"{name!r} is not a target: choose from {', '.join(edges.EDGES)}")
    return names


def targets_for(sites: int, named: tuple[str, ...] | None) -> tuple[str, ...]:
    named = named or (edges.default_target(),)
    if len(named) not in (1, sites):
        raise MaelstromError(
            f"--target names {len(named)} targets for {sites} sites: give one, or one for each"
        )
    return named * (sites // len(named))


def _parse_attachments(text: str) -> tuple[str, ...]:
    try:
        return tuple(scalars.attachment(name.strip()) for name in text.split(","))
    except ValueError as error:
        raise MaelstromError(str(error)) from None


def attachments_for(sites: int, named: tuple[str, ...] | None, nat: bool) -> tuple[str, ...]:
    named = named or ("router" if nat else "wire",)
    if len(named) not in (1, sites):
        raise MaelstromError(f"--attach names {len(named)} ways: give one, or one for each site")
    return named * (sites // len(named))


def _parse_helpers(text: str) -> tuple[int, ...]:
    counts = [count.strip() for count in text.split(",")]
    if len(counts) > 2 or not all(count.isdecimal() and 1 <= int(count) <= 8 for count in counts):
        raise MaelstromError(f"{text!r} is not 1 to 8 helpers for site b, or for a and b as in 2,3")
    return (0, *map(int, counts))[-2:]


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
target = _parsed(
    "--target",
    _parse_targets,
    "One for all edges, or one for each. By default the first installed of bmv2, dpdk and linux.",
    metavar="T[,T]",
)
attach = _parsed(
    "--attach",
    _parse_attachments,
    "wire, router or host: one for all edges, or one for each. The last two imply linux.",
    metavar="A[,A]",
)
compared = _parsed(
    "--target", _parse_targets, "By default all that are installed.", metavar="T[,T]"
)
code = _parsed(
    "--code",
    lambda text: AUTO if is_auto(text) else spell(parse_code(text)),
    f"{SPELLINGS}.",
    metavar="CODE",
)
helper_io = click.option(
    "--helper-io",
    type=click.Choice(scalars.HELPER_IOS, case_sensitive=False),
    default="rings",
    help="How a helper beside a switch gets its frames.",
)
helpers = _parsed(
    "--helpers", _parse_helpers, "Make site b a rack of so many, or both sites.", metavar="[N,]N"
)
_MTU = click.IntRange(1280, 9216)
wan_mtu = click.option("--wan-mtu", type=_MTU, metavar="1500", help="The long link's MTU.")
lan_mtu = click.option("--lan-mtu", type=_MTU, metavar="1500", help="The hosts' MTU.")

# Named after the fields of LinkSettings.
_LINK = (
    _parsed("--rate", units.parse_rate, "Each way; 0 is unlimited.", metavar="100M"),
    _parsed("--delay", units.parse_duration, "One way.", metavar="50ms"),
    _parsed("--jitter", units.parse_duration, "How far the delay varies each side.", metavar="0"),
    _parsed("--second-path", units.parse_duration, "Delays half of the frames more.", metavar="0"),
    _parsed("--queue", units.parse_size, "By default one round trip's bytes.", metavar="SIZE"),
    _parsed("--policer", units.parse_rate, "Drops what exceeds it; 0 is none.", metavar="0"),
    _parsed("--bucket", units.parse_size, "The burst that idle time earns.", metavar="0"),
    _parsed("--loss", units.parse_fraction, "The share of all frames that is lost.", metavar="1%"),
    click.option(
        "--burst", type=click.IntRange(1, 10**6), metavar="1", help="Frames lost in a row."
    ),
    click.option(
        "--loss-model",
        type=click.Choice(["fixed", "gilbert-elliott"], case_sensitive=False),
        help="Bursts are of fixed length, or of --burst on average.",
    ),
    _parsed("--good-loss", units.parse_fraction, "In Gilbert-Elliott's good state.", metavar="0%"),
    _parsed("--bad-loss", units.parse_fraction, "In its bad state.", metavar="100%"),
    click.option(
        "--seed", type=click.IntRange(0, 2**64 - 1), metavar="1", help="For loss and jitter."
    ),
    _parsed(
        "--trace",
        lambda text: () if text == "off" else traces.read(Path(text)),
        "CSV of time, rate, delay and loss to follow over and over, or off.",
        metavar="FILE",
    ),
)


def link(command: _Command) -> _Command:
    for option in reversed(_LINK):
        command = option(command)
    return command
