"""Reads the keys of a site file that say how the edge is wired: `attach`, `ports` and the like."""

from dataclasses import replace
from typing import Any

from maelstrom.config.document import Section
from maelstrom.model import scalars
from maelstrom.model.keys import keys_of
from maelstrom.model.scalars import integer
from maelstrom.model.site import Attachment, Interfaces, Machine, Switch
from maelstrom.model.targets import MAX_LOOPBACKS, PORTS_A_PIPE, Target


def read(top: Section, helper: Section, target: Target) -> Attachment:
    if target.has_switch:
        if _kind(top) != "wire":
            top["attach"].fail(
                f"a switch is a bump in the wire: a {_kind(top)} needs target: linux"
            )
        return _switch(top, helper, target)
    for section, key in ((top, "switch"), (helper, "interface")):
        if key in section.found:
            section[key].fail("the linux target has no switch: remove this key")
    return interfaces(top)


def _kind(top: Section) -> str:
    return top["attach"].parse(scalars.attachment) if "attach" in top.found else "wire"


def carrier(top: Section, attached: Attachment) -> tuple[str, str] | None:
    if top["carrier"].is_empty:
        return (attached.lan, attached.wan) if isinstance(attached, Interfaces) else None
    names = top.given["carrier"]
    if [name.casefold() for name in names] in (["off"], ["false"]):
        return None
    if isinstance(attached, Machine):
        top["carrier"].fail("this would take the machine's own interfaces down: remove it")
    if len(names) != 2 or names[0] == names[1]:
        top["carrier"].fail("write off, or the LAN's and the WAN's interface, like [lan0, wan0]")
    return names[0], names[1]


def interfaces(top: Section) -> Interfaces | Machine:
    if (kind := _kind(top)) != "wire":
        if "lan" in (ports := top["ports"].section(["wan"], ["lan"])).found:
            ports["lan"].fail(f"a {kind} has only `wan`, the interface towards its peers")
        return Machine(ports["wan"].parse(scalars.interface), kind == "router")
    ports = top["ports"].section(["lan", "wan"])
    found = Interfaces(*(ports[name].parse(scalars.interface) for name in ("lan", "wan")))
    if found.lan == found.wan:
        ports["wan"].fail("is the LAN's interface too")
    return found


def _switch(top: Section, helper: Section, target: Target) -> Switch:
    found = Switch(helper["interface"].parse(scalars.interface), **top.part("switch").given)
    if target.is_chip:
        ports = top["ports"].section(["lan", "wan", "helper", "return", "loopbacks"])
        return _chip_ports(ports, found)
    top["switch"].section(optional=[key for key in (*keys_of(Switch), "tls") if key != "pipes"])
    if target.walks:
        if "ports" in top.found:
            top["ports"].fail(f"the {target.name} target has fixed ports: remove this key")
        return found

    written = top["ports"].section(optional=["lan", "wan", "helper"]).found
    given: dict[str, Any] = {k: v.parse(integer(1, target.max_port)) for k, v in written.items()}
    found = replace(found, **given)
    if len({found.lan, found.wan, found.helper}) < 3:
        top["ports"].fail(
            f"lan ({found.lan}), wan ({found.wan}) and helper ({found.helper}) must all differ"
        )
    return found


def _chip_ports(ports: Section, switch: Switch) -> Switch:
    """Registers belong to a pipe, so the ports that share state must share one."""
    loopbacks = ports["loopbacks"].items()
    if not 1 <= len(loopbacks) <= MAX_LOOPBACKS:
        ports["loopbacks"].fail(f"list 1 to {MAX_LOOPBACKS} ports")
    numbers: list[int] = []
    pipes: list[int] = []
    for group in ([ports[name] for name in ("lan", "wan", "helper", "return")], loopbacks):
        for value in group:
            number = value.parse(integer(0, 4 * PORTS_A_PIPE - 1))
            pipe = number // PORTS_A_PIPE
            if number in numbers:
                value.fail(f"port {number} is already in use")
            if pipe >= switch.pipes:
                value.fail(f"port {number} is in pipe {pipe}, but switch.pipes is {switch.pipes}")
            if value is group[0]:
                if pipe in pipes:
                    value.fail(
                        f"port {number} is in the LAN's pipe: loopbacks need one of their own"
                    )
                pipes.append(pipe)
            elif pipe != pipes[-1]:
                value.fail(f"port {number} is in pipe {pipe}, but must be in pipe {pipes[-1]}")
            numbers.append(number)
    lan, wan, helper, back, *lanes = numbers
    if helper == 0:
        ports["helper"].fail("Stratum cannot mirror to port 0")
    return replace(
        switch, lan=lan, wan=wan, helper=helper, return_port=back, loopbacks=tuple(lanes)
    )
