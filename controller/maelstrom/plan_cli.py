"""`maelstrom plan`."""

import json
from dataclasses import asdict

import click

from maelstrom import capacity
from maelstrom.attachment import MAX_LOOPBACKS
from maelstrom.codes import DEFAULT_CODE, parse_code
from maelstrom.errors import MaelstromError
from maelstrom.targets import TARGETS
from maelstrom.units import parse_rate

# targets/tofino/README.md says where this is from.
HELPER_PPS = 300_000


@click.group()
def plan() -> None:
    """Size a deployment."""


def _rate(option: str, text: str) -> int:
    if not (rate := parse_rate(text)):
        raise MaelstromError(f"{option} must be above 0")
    return rate


@plan.command("capacity", context_settings={"show_default": True})
@click.option("--code", "spelled", default=str(DEFAULT_CODE))
@click.option("--delayed", is_flag=True, help="With delayed XORs.")
@click.option("--sizes", default="1500", help=f"IP lengths: 1500, {capacity.IMIX} or imix.")
@click.option("--rate", default="100G", help="The traffic to protect.")
@click.option("--port-rate", default="100G", help="The speed of a loopback port.")
@click.option("--wan-mtu", default=1500, type=click.IntRange(1280, 9216))
@click.option(
    "--helper-pps",
    default=HELPER_PPS,
    type=click.IntRange(min=1),
    help="Originals and segments a second that one helper takes.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def plan_capacity(
    spelled: str,
    delayed: bool,
    sizes: str,
    rate: str,
    port_rate: str,
    wan_mtu: int,
    helper_pps: int,
    as_json: bool,
) -> None:
    """Calculate what a code takes of a Tofino, and how many helpers the far side needs."""
    code, mix = parse_code(spelled), capacity.parse_mix(sizes)
    if code is None:
        raise MaelstromError("the code off recirculates nothing: name an xor code")
    TARGETS["tofino"].check_code(code)
    if max(mix) > wan_mtu:
        raise MaelstromError(f"packets of {max(mix)} bytes exceed --wan-mtu, and pass unprotected")
    wanted, port = _rate("--rate", rate), _rate("--port-rate", port_rate)
    work = capacity.per_packet(code, mix, delayed, wan_mtu)
    found = capacity.plan(code, mix, work, wanted, port, helper_pps)

    limits = [
        text
        for exceeded, text in (
            (found.loopback_ports > MAX_LOOPBACKS, f"a pipe has only {MAX_LOOPBACKS} ports"),
            (found.return_port_gbit > port / 1e9, "the repairs exceed the one return port"),
            (found.pipe_load > 1, "the passes exceed a pipe's packet rate"),
        )
        if exceeded
    ]
    if as_json:
        click.echo(json.dumps({"code": str(code), **asdict(found), "exceeds": limits}, indent=2))
        return
    rows = {
        "passes per packet": f"{found.passes_per_packet:.1f}",
        "recirculated bytes per packet": f"{found.recirculated_bytes_per_packet:,.0f}",
        "protected per loopback port": f"{found.protected_gbit_per_loopback_port:.2f} Gbit/s",
        "loopback ports": f"{found.loopback_ports}, and the return port",
        "on the return port": f"{found.return_port_gbit:.1f} Gbit/s",
        "on the WAN": f"{found.wan_gbit:.1f} Gbit/s",
        "coder pipe's packet rate": f"{found.pipe_load:.0%} used",
        "channels at full depth": str(found.channels),
        "helpers at the far side": f"{found.helpers}, at {helper_pps:,} packets/s each",
    }
    click.echo(f"{code} at {wanted / 1e9:g} Gbit/s on a Tofino, calculated:")
    for label, value in rows.items():
        click.echo(f"  {label:<31}{value}")
    for text in limits:
        click.echo(f"This does not fit: {text}.")
