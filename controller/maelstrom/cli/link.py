"""`maelstrom link`: the link tester and its responder."""

import json
import os
import re
import socket
import subprocess
import sys

import click

from maelstrom.cli import common
from maelstrom.model import units
from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json
from maelstrom.system import paths

PORT = 6236
_ETHERNET = 14
_HEADERS = {socket.AF_INET: 28, socket.AF_INET6: 48}


@click.group()
def link() -> None:
    """Test whether a link has the rate, delay and buffer that it is said to have."""


def _resolve(text: str) -> tuple[socket.AddressFamily, str]:
    found = re.fullmatch(r"\[(.+)\](?::(\d{1,5}))?|([^:]+):(\d{1,5})", text.strip())
    host, port = (found[1] or found[3], found[2] or found[4]) if found else (text.strip(), None)
    if int(port or 0) > 65535:
        raise MaelstromError(f"{port} is not a port")
    try:
        family, *_, address = socket.getaddrinfo(host, port or PORT, type=socket.SOCK_DGRAM)[0]
    except (OSError, UnicodeError) as error:
        raise MaelstromError(f"{host!r} is not a known host or an address: {error}") from None
    return family, ("{}:{}" if family == socket.AF_INET else "[{}]:{}").format(*address)


@link.command(context_settings={"show_default": True})
@click.argument("address")
@click.option("--time", "lifetime", default="10min", help="It ends after this long.")
def respond(address: str, lifetime: str) -> None:
    """Answer the tester's probes at ADDRESS[:PORT], one of this host's own."""
    seconds = str(units.parse_duration(lifetime))
    words = ("maelstrom-link", "respond", _resolve(address)[1], "--seconds", seconds)
    os.execv(paths.binary(words[0]), words)


def _print(report: Json) -> None:
    def shown(value: float | None, scale: float, unit: str) -> str:
        return "unknown" if value is None else f"{value * scale:,.1f} {unit}"

    row = "{:<10}{:<8}{:>15}{:>12}{:>12}{:>12}{:>8}{:>10}".format
    click.echo(
        row("stage", "verdict", "rate", "round trip", "expected", "queued", "loss", "expected")
    )
    for stage in report["stages"]:
        click.echo(
            row(
                {"over": "10% over"}.get(stage["stage"], stage["stage"]),
                "pass" if stage["passed"] else "FAIL",
                shown(stage["rate_bps"], 1e-6, "Mbit/s"),
                *(shown(stage[key], 1e3, "ms") for key in ("round_trip", "expected_round_trip")),
                shown(stage["queued_bytes"], 1e-3, "kB"),
                *(f"{stage[key]:.1%}" for key in ("loss", "expected_loss")),
            )
        )
        for fault in stage["faults"]:
            click.echo(f"  {fault}")
    click.echo(
        f"\nThe link {'passes' if report['passed'] else 'fails'}. Measured: "
        f"rate {shown(report['rate_bps'], 1e-6, 'Mbit/s')}, "
        f"round trip {shown(report['round_trip'], 1e3, 'ms')}, "
        f"buffer {shown(report['buffer_bytes'], 1e-3, 'kB')}, loss {report['loss']:.2%}."
    )


@link.command(context_settings={"show_default": True})
@click.argument("address")
@click.option("--rate", required=True, help="The link's, as in 16M.")
@click.option("--delay", help="One way, as in 250ms. Without it, any delay passes.")
@click.option("--queue", "--buffer", help="As in 120kB. Without it, it is measured first.")
@click.option("--loss", default="0.1%", help="What the link may lose by itself, there and back.")
@click.option("--size", default=1500, type=click.IntRange(76, 9216), help="A probe's IP length.")
@click.option("--overhead", default=0, type=click.IntRange(-18, 1000), help="Bytes per frame.")
@click.option("--stage", default="2s", help="How long each of the four lasts.")
@common.as_json
def test(
    address: str,
    rate: str,
    delay: str | None,
    queue: str | None,
    loss: str,
    size: int,
    overhead: int,
    stage: str,
    as_json: bool,
) -> None:
    """Run the four stages against a responder at ADDRESS[:PORT]. Exits with 1 if any fails.

    This fills the link for about ten seconds, and other traffic on it spoils the result.
    """
    family, target = _resolve(address)
    claim = {
        "rate_bps": units.parse_rate(rate),
        "round_trip_us": round(2e6 * units.parse_duration(delay)) if delay else None,
        "queue_bytes": units.parse_size(queue) if queue else 0,
        "loss": units.parse_fraction(loss),
        "frame_bytes": size + _ETHERNET + overhead,
        "stage_us": round(1e6 * units.parse_duration(stage)),
    }
    words = ("test", target, json.dumps(claim), "--payload", str(size - _HEADERS[family]))
    done = subprocess.run([paths.binary("maelstrom-link"), *words], capture_output=True, text=True)
    if done.returncode:
        raise MaelstromError(done.stderr.strip())
    report = json.loads(done.stdout)
    common.print_json(report) if as_json else _print(report)
    sys.exit(not report["passed"])
