"""The controller against each pipeline's committed P4Info. Most of this needs no compiler."""

import re
import shutil
from dataclasses import replace
from ipaddress import ip_address, ip_network

import finsy
import pytest

from maelstrom.config import sitefile
from maelstrom.dataplane.p4 import compiler, contract, entries, shards
from maelstrom.dataplane.p4.p4runtime.entities import encode
from maelstrom.model.codes import Code
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Exclusion, Split, Switch, Titration
from maelstrom.model.targets import TARGETS
from maelstrom.system import paths


def committed(target):
    return finsy.P4Schema(paths.ROOT / "targets" / target / compiler.P4INFO)


def outline(schema):
    """What the controller relies on. Compilers of other versions differ in the rest."""
    return (
        {
            table.alias: (
                table.size,
                [(f.alias, f.bitwidth, f.match_type) for f in table.match_fields],
            )
            for table in schema.tables
        },
        {
            action.alias: [(p.name, p.bitwidth) for p in action.params]
            for table in schema.tables
            for action in table.actions
        },
        {counter.alias: counter.size for counter in schema.counters},
    )


@pytest.mark.bmv2
def test_the_committed_p4info_is_current():
    compiled = finsy.P4Schema(compiler.ensure("bmv2").p4info)
    assert outline(committed("bmv2")) == outline(compiled), f"copy {compiler.P4INFO} from build/"


def test_the_committed_dpdk_pipeline_is_current():
    assert compiler.is_current("dpdk"), "p4src has changed: run `make pipelines`"


@pytest.mark.parametrize("file", ["pna/absorb.p4", "shared/sites.p4", "shared/software/wire.p4"])
def test_without_a_compiler_a_stale_dpdk_pipeline_is_refused(file, tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "SOURCES", shutil.copytree(compiler.SOURCES, tmp_path / "p4src"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert compiler.ensure("dpdk").program.is_file()
    with (compiler.SOURCES / file).open("a") as source:
        source.write("const bit<8> MORE = 1;\n")
    with pytest.raises(MaelstromError, match="p4c-dpdk is not on PATH"):
        compiler.ensure("dpdk")


def test_every_pipeline_has_the_same_names():
    def names(target):
        schema = committed(target)
        by_table = {
            table.alias: (
                [field.alias for field in table.match_fields],
                {action.alias: [p.name for p in action.params] for action in table.actions},
            )
            for table in schema.tables
        }
        return by_table, {counter.alias: counter.size for counter in schema.counters}

    assert names("dpdk") == names("bmv2")


@pytest.mark.parametrize("target", ["bmv2", "dpdk"])
@pytest.mark.parametrize("addresses", [("10.1.0.253", "10.2.0.253"), ("fd00::1", "fd00::2")])
def test_entries_at_the_site_files_limits_fit_the_p4info(addresses, target):
    site = sitefile.load(paths.ROOT / "targets/linux/site.yaml")
    own, remote = map(ip_address, addresses)
    peer = replace(site.peers[0], address=remote, code=Code(64, (1, 2, 127, 128)))
    peer = replace(peer, flush_age=10, budget=10**10)
    rules = [Exclusion(ip_network(f"10.9.{n}.0/24"), port=n + 1, dscp=63) for n in range(32)]
    site = replace(
        site,
        target=TARGETS[target],
        edge=replace(site.edge, address=own, vlan=4094, wan_mtu=9216),
        peers=(peer,),
        prefixes=tuple(ip_network(f"11.{n // 256}.{n % 256}.0/24") for n in range(398)),
        exclude=tuple(rules),
    )
    sharded = replace(peer, shards=64, more_channels=tuple(range(2, 65)))
    schema = committed(target)
    wanted = [
        *entries.ports(Switch("helper0")),
        *entries.fixed(site, Switch("helper0")),
        entries.route(site, peer, "02:00:00:00:00:01", "f" * 24),
        entries.protect(site, peer, site.edge.wan_mtu, 0xFFFF),
        entries.hold(peer),
        *shards.channels(replace(site, peers=(sharded,))),
    ]
    ids = [encode(entry, schema).table_entry.table_id for entry in wanted]
    for table in schema.tables:
        # A change installs the new entries before it removes the old.
        assert 0 < 2 * ids.count(table.id) <= table.size, table.alias


@pytest.mark.parametrize("folder", ["v1model", "pna"])
def test_the_controllers_numbers_are_the_pipelines(folder):
    files = ("shared/define.p4", "shared/software/types.p4", f"{folder}/types.p4")
    text = "".join((compiler.SOURCES / file).read_text() for file in files)
    numbers = {n: int(v, 0) for n, v in re.findall(r"const \S+ (\w+) = (0x\w+|\d+);", text)}

    shared = numbers.keys() & vars(contract).keys()
    assert len(shared) >= 7
    assert {name: getattr(contract, name) for name in shared} == {n: numbers[n] for n in shared}
    for group in ("UNPROTECTED", "DROPPED"):
        reasons = {f"{group}_{name.upper()}": n for n, name in enumerate(getattr(contract, group))}
        assert reasons == {name: n for name, n in numbers.items() if name.startswith(f"{group}_")}


@pytest.mark.parametrize("target", ["bmv2", "dpdk", "tofino"])
def test_every_role_fits_the_steering_table(target):
    site = sitefile.load(paths.ROOT / "targets/linux/site.yaml")
    groups = (ip_network("239.0.0.0/8"), ip_network("ff3e::1234/128"))
    peer = replace(site.peers[0], in_order=True, aggregate=True, groups=groups)
    site = replace(site, peers=(peer,), split=Split((22, 443)), titration=Titration(10**7, 10**5))

    def diverted(**how):
        wanted = [e for e in entries.fixed(site, Switch("helper0"), **how) if e.action == "divert"]
        return len({encode(e, committed(target)).SerializeToString() for e in wanted})

    assert diverted(ordered={peer.name}) == 14
    # The driver keeps no peer in order during bypass, or while the helper is down.
    assert (diverted(), diverted(bypass=True), diverted(divert=False)) == (13, 8, 0)
