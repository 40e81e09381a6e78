"""Reads the keys of a site file that say how the edge is wired: `attach`, `ports` and the like."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from maelstrom.config.document import Section, Value
from maelstrom.model import ports, scalars
from maelstrom.model.keys import keys_of
from maelstrom.model.ports import Line
from maelstrom.model.scalars import integer
from maelstrom.model.site import Attachment, Interfaces, Machine, Switch
from maelstrom.model.targets import MAX_LOOPBACKS, Target


def read(top: Section, helper: Section, target: Target) -> Attachment:
    if target.has_switch:
        if _kind(top) != "wire":
            top["attach"].fail(
                f"a switch is a bump in the wire: a {_kind(top)} needs target: linux"
            )
        return _switch(top, helper, target)
    for section, key in ((top, "switch"), (helper, "interface"), (helper, "io")):
        if key in section.found:
            section[key].fail("the linux target has no switch: remove this key")
    return interfaces(top)


def _kind(top: Section) -> str:
    return top["attach"].parse(scalars.attachment) if "attach" in top.found else "wire"


def _follows_carrier(top: Section) -> bool:
    """Whether a chip is to do it with its own ports, as it does by default."""
    names = [name.casefold() for name in top.given.get("carrier", ())]
    return top["carrier"].is_empty or names in (["on"], ["true"])


def carrier(top: Section, attached: Attachment) -> tuple[str, str] | None:
    if top["carrier"].is_empty:
        return (attached.lan, attached.wan) if isinstance(attached, Interfaces) else None
    if isinstance(attached, Switch) and attached.follows_carrier:
        return None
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
        if "lan" in (keys := top["ports"].section(["wan"], ["lan"])).found:
            keys["lan"].fail(f"a {kind} has only `wan`, the interface towards its peers")
        return Machine(keys["wan"].parse(scalars.interface), kind == "router")
    keys = top["ports"].section(["lan", "wan"])
    found = Interfaces(*(keys[name].parse(scalars.interface) for name in ("lan", "wan")))
    if found.lan == found.wan:
        keys["wan"].fail("is the LAN's interface too")
    return found


def _switch(top: Section, helper: Section, target: Target) -> Switch:
    found = Switch(helper["interface"].parse(scalars.interface), **top.part("switch").given)
    found = replace(found, helper_io=helper.given.get("io", found.helper_io))
    found = _protocol(top.part("switch"), found, target)
    if target.is_chip:
        needed = ["lan", "wan", "helper", "return", "loopbacks"]
        found = _chip_ports(top["ports"].section(needed, ["loopback_speed"]), found, target)
        return replace(found, follows_carrier=_follows_carrier(top))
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


def _protocol(keys: Section, switch: Switch, target: Target) -> Switch:
    if keys.given.get("protocol", "bfrt" if target.name == "tofino2" else "") != "bfrt":
        if not switch.device_id:
            keys["device_id"].fail("0 is out of range: P4Runtime's devices start at 1")
        return switch
    if not target.is_chip:
        keys["protocol"].fail(f"only a Tofino speaks bfrt, and the target is {target.name}")
    if "device_id" in keys.found:
        keys["device_id"].parse(integer(0, 2**32 - 1))
    defaults: dict[str, Any] = {"protocol": "bfrt", "address": "127.0.0.1:50052", "device_id": 0}
    return replace(switch, **{k: v for k, v in defaults.items() if k not in keys.found})


def _speed(value: Value, target: Target) -> int:
    speed = value.parse(ports.speed)
    if speed > 100 and target.name == "tofino":
        value.fail("Tofino 1 has ports of up to 100G")
    return speed


def _line(value: Value, target: Target) -> tuple[Value, Line]:
    """A port, alone or with its settings."""
    if not value.is_mapping:
        return value, Line()
    keys = value.section(["port"], ["speed", "fec", "autoneg", "lanes"])
    speed = _speed(keys["speed"], target) if "speed" in keys.found else Line.speed
    readers: dict[str, Callable[[str], Any]] = {
        "fec": partial(ports.fec, speed=speed),
        "autoneg": scalars.boolean,
        "lanes": scalars.power_of_two(8),
    }
    given = {key: keys[key].parse(read) for key, read in readers.items() if key in keys.found}
    return keys["port"], replace(Line(speed, ports.fec(None, speed)), **given)


def _chip_ports(keys: Section, switch: Switch, target: Target) -> Switch:
    loopbacks = keys["loopbacks"].items()
    if not 1 <= len(loopbacks) <= MAX_LOOPBACKS:
        keys["loopbacks"].fail(f"list 1 to {MAX_LOOPBACKS} ports")
    cabled, lines = zip(*(_line(keys[n], target) for n in ("lan", "wan", "helper")), strict=True)
    values = [*cabled, keys["return"], *loopbacks]
    switch = replace(switch, lines=lines).with_ports(each.parse(ports.port) for each in values)
    if fault := ports.misplaced(switch.front, list(switch.loopbacks), switch.pipes):
        values[fault[0]].fail(f"port {values[fault[0]].parse(str)} {fault[1]}")
    if switch.helper == 0 and switch.protocol == "p4runtime":
        keys["helper"].fail("Stratum cannot mirror to port 0")
    if "loopback_speed" in keys.found:
        return replace(switch, loopback_speed=_speed(keys["loopback_speed"], target))
    return switch
