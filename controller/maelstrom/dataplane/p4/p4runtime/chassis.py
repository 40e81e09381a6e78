"""Writes Stratum's chassis config from a site."""

from collections.abc import Iterable, Iterator

from maelstrom.dataplane.p4 import chip
from maelstrom.model import ports
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Site, Switch
from maelstrom.model.targets import PORTS_A_PIPE, Target

# In each pipe of a Tofino 1. It needs no setting up, and Stratum refuses queues for it.
_RECIRCULATION_PORT = 68
_HEAD = """\
# Written by `maelstrom export chassis` for site {site}. Change the site file, and export again.
# Start Stratum with -external_stratum_urls=127.0.0.1:9339 -read_req_log_file=
description: "Maelstrom edge {site}"
chassis {{ platform: PLT_GENERIC_BAREFOOT_TOFINO name: "maelstrom" }}
nodes {{ id: {node} slot: 1 index: 1 }}
"""


def _singleton(port: chip.Port, number: int, node: int) -> str:
    line, name = port.line, ports.spell(port.number)
    if not (place := ports.on_panel(port.number)):
        raise MaelstromError(
            f"ports.{port.role}: Stratum's chassis config cannot name device port {name}: write "
            "it as on the front panel, such as 9/0"
        )
    # Stratum has only on and off, and picks the kind by the speed.
    if line.fec not in ("none", kind := "fc" if line.speed in (10, 40) else "rs"):
        raise MaelstromError(f"ports.{port.role}: at {line.speed}G, Stratum's only FEC is {kind}")
    if line.lanes:
        raise MaelstromError(f"ports.{port.role}: Stratum cannot choose a port's lanes")
    params = ["admin_state: ADMIN_STATE_ENABLED"]
    params.append(f"fec_mode: FEC_MODE_{'OFF' if line.fec == 'none' else 'ON'}")
    if line.autoneg is not None:
        params.append(f"autoneg: TRI_STATE_{str(line.autoneg).upper()}")
    if port.loops:
        params.append("loopback_mode: LOOPBACK_STATE_MAC")
    connector, channel = place
    # Its channels count from 1, and a port that takes the whole connector has none.
    part = f" channel: {channel + 1}" if channel or line.speed not in (40, 100) else ""
    return (
        f"singleton_ports {{  # {port.role}\n"
        f'  id: {number} name: "{name}" node: {node} slot: 1 port: {connector}{part}'
        f" speed_bps: {line.speed * 10**9}\n"
        f"  config_params {{ {' '.join(params)} }}\n}}"
    )


def _buffers(planned: list[chip.Port], target: Target) -> Iterator[str]:
    for (side, pool), cells in chip.pools(target).items():
        # The green limit is written last, to the register that holds the size.
        limits = (f"color_drop_limit_{color}: {cells}" for color in ("green", "yellow", "red"))
        yield f"  pool_configs {{\n    pool: {side.upper()}_APP_POOL_{pool} pool_size: {cells}"
        yield f"    {' '.join(limits)}\n  }}"
    for number, port in enumerate(planned, 1):
        yield f"  queue_configs {{  # {port.role}\n    port: {number}"
        for place, queue in enumerate(port.queues):
            yield (
                f"    queue_mapping {{ queue_id: {place} priority: PRIO_{queue.priority} weight: 1"
                f" pool: EGRESS_APP_POOL_{queue.pool}"
                f" base_use_limit: {chip.cells(queue.size, target)} baf: DISABLE_BAF }}"
            )
        yield "  }"


def text(site: Site, more_helpers: Iterable[int] = ()) -> str:
    """`more_helpers` are the ports of a rack's other helpers."""
    switch = site.attachment
    if not isinstance(switch, Switch) or site.target.name != "tofino":
        raise MaelstromError(f"Stratum is for the tofino target, and this is {site.target.name}")
    if switch.protocol != "p4runtime":
        raise MaelstromError("with switch.protocol: bfrt, the controller sets the ports up itself")
    planned = [
        port
        for port in chip.plan(switch)
        if ports.on_panel(port.number) or port.number % PORTS_A_PIPE != _RECIRCULATION_PORT
    ]
    for number in more_helpers:
        if number in (port.number for port in planned):
            raise MaelstromError(f"port {ports.spell(number)} is already in use")
        planned.append(chip.helper_port(switch, number))
    node = switch.device_id
    lines = [
        _HEAD.format(site=site.name, node=node),
        *(_singleton(port, number, node) for number, port in enumerate(planned, 1)),
        f"\nvendor_config {{ tofino_config {{ node_id_to_qos_config {{ key: {node} value {{",
        *_buffers(planned, site.target),
        "} } } }\n",
    ]
    return "\n".join(lines)
