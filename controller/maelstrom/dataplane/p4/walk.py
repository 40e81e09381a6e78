"""The entries of the pipeline in p4src/tna: the same on a Tofino and on its stand-in on BMv2."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from maelstrom.dataplane.p4 import contract, entries
from maelstrom.dataplane.p4.client import Entry, Item, Replication
from maelstrom.dataplane.p4.layout import Intent
from maelstrom.dataplane.p4.tables import Tables
from maelstrom.model import cells
from maelstrom.model.codes import MAX_LAYERS, Code
from maelstrom.model.site import Peer, Site, Switch
from maelstrom.model.targets import Target

SIDE_RETURN = 4
EVENT_JOIN, EVENT_JOIN_AND_CLOSE, EVENT_CLOSE_AND_JOIN = 1, 2, 3
CLOCK_SECONDS = 65536e-9
UNIT_BYTES = 32
FCS_BYTES = 4
# What the pipes put in front of a frame at the point where it is counted.
NOTE_BYTES = {"members": 56, "held": 16, "repairs": 26}

# A multicast group's number is a lane's, plus one of these or a multiple of the first.
GROUPS_A_CODE = 32
SPLIT_GROUPS = 256


def _clock(seconds: float) -> int:
    return round(seconds / CLOCK_SECONDS)


def _schedule(code: Code, interleave: int, delayed: bool) -> Iterator[tuple[int, int]]:
    """The bin and event of each position in a layer's period, by docs/wire-format.md."""
    for position in range(code.r * interleave):
        lap, number = divmod(position, interleave)
        phase = (lap - (number + 1) * max(1, code.r // interleave)) % code.r
        if delayed:
            yield number, EVENT_CLOSE_AND_JOIN if phase == 0 else EVENT_JOIN
        else:
            yield number, EVENT_JOIN_AND_CLOSE if phase == code.r - 1 else EVENT_JOIN


def channel(
    site: Site, peer: Peer, mtu: int, epoch: int, first_cell: int, depth: int
) -> Iterator[Entry]:
    """A channel's entries. The last one, in `channels`, puts the others to use."""
    code = peer.code
    assert code is not None
    key = {"channel": peer.channel, "epoch": epoch}
    owner, width = peer.channel << 16 | epoch, cells.width(code)
    salt = zlib.crc32(owner.to_bytes(4))
    whole, cut = entries.geometry(site, code, mtu)
    shape = {
        "r": code.r,
        "flags": entries.flags(peer),
        "width": width,
        "salt": salt,
        "previous_salt": (salt - width) % 2**32,
        "too_long": whole - whole % UNIT_BYTES + 1,
        "cut": cut,
        "cut_units": cut // UNIT_BYTES,
        # With jumbo frames nothing is cut, and this would only overflow.
        "cut_rows": cut // contract.ROW_BYTES * cells.CELLS % 2**16,
    }
    params = {
        "epoch": epoch,
        "owner": owner,
        "too_long": entries.max_length(site, mtu) + 1,
        "width": width,
        "first_group": len(code.interleaves) * GROUPS_A_CODE,
        "credit_cap": entries.credit_cap(peer),
        "half_cap": entries.credit_cap(peer) // 2,
        **{f"{name}{n}": 0 for name in ("last_position", "due") for n in range(MAX_LAYERS)},
    }
    for layer, interleave in enumerate(code.interleaves):
        params[f"last_position{layer}"] = code.r * interleave - 1
        params[f"due{layer}"] = _clock(peer.flush_age * interleave)
        per_bin = cells.per_bin(code, interleave, depth)
        own = {
            "layers_layer": len(code.interleaves) << 4 | layer,
            "interleave": interleave,
            "bank_mask": per_bin - 1,
        }
        yield Entry("layers", {**key, "layer": layer}, "shaped", shape | own)
        for position, (number, event) in enumerate(_schedule(code, interleave, peer.delayed)):
            yield Entry(
                f"layer{layer}.schedule",
                {**key, "position": position},
                f"layer{layer}.place",
                {"first_cell": first_cell + number * per_bin, "event": event},
            )
        first_cell += interleave * per_bin
    yield Entry("channels", {"channel": peer.channel}, "protect", params)


def _region(tables: Tables, number: int, epoch: int) -> range:
    """The cells that the switch has in use for a channel."""
    start = tables.find("layer0.schedule", channel=number, epoch=epoch, position=0)
    layers = (
        tables.find("layers", channel=number, epoch=epoch, layer=n) for n in range(MAX_LAYERS)
    )
    size = sum(layer["interleave"] * (layer["bank_mask"] + 1) for layer in layers if layer)
    return range(start.get("first_cell", 0), start.get("first_cell", 0) + size)


class Walk:
    def __init__(self, target: Target) -> None:
        self._target = target

    def wiring(self, switch: Switch) -> Iterator[Item]:
        yield entries.clone_session(contract.MIRROR_SESSION, switch.helper)
        if not self._target.is_chip:
            yield entries.clone_session(contract.RECIRCULATION_SESSION, contract.RECIRCULATION_PORT)

        lanes = switch.loopbacks
        for lane, port in enumerate(lanes):
            for layers in range(1, MAX_LAYERS + 1):
                copies = [(lanes[(lane + n) % len(lanes)], n) for n in range(layers)]
                yield Replication("multicast_groups", layers * GROUPS_A_CODE + lane, copies)
            copies = [(port, n) for n in range(3)]
            yield Replication("multicast_groups", SPLIT_GROUPS + lane, copies)
        for lane, port in enumerate(lanes):
            params = {"way_back": switch.return_port, "group": SPLIT_GROUPS + lane}
            yield Entry("lanes", {"port": port}, "attach_lane", params)

        sides = list(entries.ports(switch, last_lane=len(lanes) - 1))
        yield replace(
            sides[0],
            match={"port": switch.return_port},
            params={**sides[0].params, "side": SIDE_RETURN},
        )
        yield from sides

    def route(self, site: Site, peer: Peer, next_hop: str, cookie: str) -> Entry:
        entry = entries.route(site, peer, next_hop, cookie)
        link = 18 if site.edge.vlan else 14
        headers = link + (28 if site.edge.address.version == 4 else 48)
        more = {"headers": headers, "max_wait": _clock(site.repairs.max_wait)}
        return replace(entry, params={**entry.params, **more})

    def channels(self, site: Site, intents: Sequence[Intent], tables: Tables) -> Iterator[Entry]:
        codes = {s.channel: p.code for p in site.peers if p.code for s in p.each_shard}
        depth = cells.best_depth(codes.values())
        sizes = {number: cells.needed([code], depth) for number, code in codes.items()}
        running = {
            i.peer.channel: _region(tables, i.peer.channel, i.running) for i in intents if i.running
        }
        kept = {
            i.peer.channel: running[i.peer.channel]
            for i in intents
            if i.running
            and i.may_keep
            and tables.has(
                channel(site, i.peer, i.mtu, i.running, running[i.peer.channel].start, depth)
            )
        }

        # Walks of an epoch that is ending are still on their way, so its cells are best left alone.
        # Short of room, use them too; and last, start every channel afresh, without gaps.
        for keep, avoid in ((kept, list(running.values())), (kept, []), ({}, [])):
            placed = dict(keep)
            for number in (i.peer.channel for i in intents if i.peer.channel not in keep):
                if region := cells.first_fit(sizes[number], [*placed.values(), *avoid]):
                    placed[number] = region
            if len(placed) == len(intents):
                break

        wanted: list[Entry] = []
        for intent in intents:
            number = intent.peer.channel
            epoch = intent.running if intent.running and number in keep else intent.fresh
            wanted += channel(site, intent.peer, intent.mtu, epoch, placed[number].start, depth)
        yield from sorted(wanted, key=lambda entry: (entry.table == "channels", entry.table))

    def longest(self, peer: Peer, tables: Tables) -> int | None:
        too_long = tables.find("channels", channel=peer.channel).get("too_long")
        return too_long and too_long - 1

    def extra_bytes(self, counter: str) -> int:
        return NOTE_BYTES[counter] + FCS_BYTES * self._target.is_chip
