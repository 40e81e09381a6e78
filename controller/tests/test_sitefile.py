import re
from ipaddress import ip_network

import pytest

from maelstrom.config import sitefile
from maelstrom.model.codes import Code
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Exclusion, Interfaces, Switch
from maelstrom.system import paths

SAMPLE = (paths.ROOT / "targets/linux/site.yaml").read_text()
ON_BMV2 = SAMPLE.replace("target: linux", "target: bmv2").replace(
    "ports:\n  lan: lan0\n  wan: wan0", "helper:\n  interface: helper0\n"
)


def test_the_sample(load):
    site = load(SAMPLE)
    assert site.attachment == Interfaces("lan0", "wan0")
    assert site.edge.mac == "02:6d:0a:01:00:fd"
    [peer] = site.peers
    assert (peer.name, peer.channel, peer.code) == ("b", 1, Code(8, (1, 19, 41)))
    assert peer.prefixes == (ip_network("10.2.0.0/24"), ip_network("fd00:2::/64"))
    assert Exclusion(protocol=17, port=3784) in site.exclusions
    assert load(ON_BMV2).attachment == Switch("helper0")


def test_the_manuals_example_reads_like_the_sample(load):
    manual = (paths.ROOT / "docs/site-file.md").read_text()
    example = re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]
    assert load(example) == load(SAMPLE.replace("xor:8:1,19,41", "Auto"))


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", " \t\n").rstrip(),
        SAMPLE.replace(": ", ":\N{NO-BREAK SPACE}"),
        ("# Z\N{LATIN SMALL LETTER U WITH DIAERESIS}rich\n" + SAMPLE).encode("cp1252"),
        "---\n" + SAMPLE + "...\n",
        SAMPLE.replace("target: linux", "Target: Linux").replace("flush_age", "Flush-Age"),
        SAMPLE.replace("10ms", "'10 ms'").replace("1Mbit/s", "1M").replace("fd00", "FD00"),
    ],
    ids=range(9),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, saved):
    assert load(saved) == load(SAMPLE)


def test_the_helper_learns_of_xdp_without_reading_the_rest(load, tmp_path):
    text, file = ON_BMV2.replace("helper0", "helper0\n  io: XDP"), tmp_path / "alone.yaml"
    assert load(text).attachment == Switch("helper0", helper_io="xdp")
    for written, expected in ((text + "nonsense: 1\n", True), (ON_BMV2, False), (SAMPLE, False)):
        file.write_text(written)
        assert sitefile.uses_xdp(file) is expected


def test_the_helpers_limits_grow_with_its_workers_unless_they_are_given(load):
    grown = load(SAMPLE + "helper: {workers: 8}\n").recovery
    assert (grown.window, grown.injection_rate) == (256_000_000, 800_000)
    assert load(SAMPLE + "helper: {workers: 8, window: 32MB}\n").recovery.window == 32_000_000


def test_off_is_a_code_and_not_a_boolean(load):
    site = load(SAMPLE.replace("xor:8:1,19,41", "off"))
    assert site.peers[0].code is None
    assert site.claimed == (None, None)


def test_exclusions(load):
    site = load(SAMPLE + "protect_bfd: yes\nexclude:\n- {protocol: UDP, port: 53}\n- dscp: 46\n")
    assert site.exclusions == (Exclusion(protocol=17, port=53), Exclusion(dscp=46))


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("version: 1", "version: 2\nnovelty: 1", 2, "reads format 1, not 2"),
        ("version: 1\n", "", 2, "`version` is missing"),
        ("target: linux", "target: asic", 4, "'asic' is not a target"),
        ("site: a", "site: ../a", 3, "is not a name"),
        ("  wan: wan0", "  wan: lan0", 7, "LAN's interface too"),
        ("  wan: wan0", "\twan: wan0", 7, "does not allow a tab"),
        ("  gateway:", "  gatway:", 10, "did you mean `gateway`"),
        ("gateway: 10.1.0.254", "gateway: fe80::1", 10, "must be IPv4"),
        ("gateway: 10.1.0.254", "address: 10.1.0.254", 10, "repeats line 9"),
        ("gateway: 10.1.0.254", "vlan: 4095", 10, "must be 1 to 4094"),
        ("gateway: 10.1.0.254", "mac: 01:00:5e:00:00:01", 10, "not a unicast MAC"),
        ("gateway: 10.1.0.254", "gateway:", 10, "the value is missing"),
        ("address: 10.1.0.253", "address: 10.1.0.253/24", 9, "without a prefix length"),
        ("- 10.1.0.0/24", "- 10.1.0.1/24", 12, "did you mean 10.1.0.0/24"),
        ("- 10.2.0.0/24", "- 10.1.0.0/24", 18, "listed twice .prefixes, line 12"),
        ("address: 10.2.0.253", "address: 10.1.0.253", 16, "already belongs to this edge"),
        ("    address: 10.2.0.253\n", "", 15, "peers.b: `address` is missing"),
        ("xor:8:1,19,41", "xor:99:1", 20, "r must be 2 to 64"),
        ("10ms", "10", 21, "has no unit"),
        ("10ms", "[10ms]", 21, "expected one value"),
        ("budget: 1Mbit/s", "budget: [1M", 22, "flow sequence from line 22"),
        ("1Mbit/s\n", "1M\nexclude:\n- {protocol: gre, port: 1}\n", 24, "only tcp, udp and sctp"),
        ("1Mbit/s\n", "1M\nswitch: {device_id: 1}\n", 23, "has no switch"),
        ("1Mbit/s\n", "1M\nhelper: {io: xdp}\n", 23, "has no switch"),
        ("1Mbit/s\n", "1M\nhelper: {io: dpdk}\n", 23, "neither rings nor xdp"),
        ("budget: 1Mbit/s", "max_overhead: 0.2", 22, "has no unit"),
        ("budget: 1Mbit/s", "key_file: absent", 22, "cannot read .*absent"),
        ("1Mbit/s\n", "1M\nmode: watch\n", 23, "neither protect nor observe"),
        ("1Mbit/s\n", "1M\napi: {listen: 9235}\n", 23, "an address such as"),
        ("1Mbit/s\n", "1M\napi: {tls: {cert: site.yaml, key: site.yaml}}\n", 23, "not PEM"),
        ("1Mbit/s\n", "1M\ncarrier: lan0\n", 23, "the LAN's and the WAN's"),
        ("1Mbit/s\n", "1M\n\0", 23, "control character"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_cause(load, old, new, line, cause):
    assert old in SAMPLE
    with pytest.raises(MaelstromError, match=f"site.yaml, line {line}: .*{cause}"):
        load(SAMPLE.replace(old, new, 1))


def test_a_targets_limits_are_kept(load):
    wide = "xor:8:1,129"
    assert load(SAMPLE.replace("xor:8:1,19,41", wide)).peers[0].code.interleaves == (1, 129)
    with pytest.raises(MaelstromError, match=r"line 20: .*up to 128 on the bmv2 target"):
        load(ON_BMV2.replace("xor:8:1,19,41", wide))

    more = [f"  p{n}: {{address: 10.3.{n}.1, prefixes: 10.3.{n}.0/24}}\n" for n in range(64)]
    assert len(load(ON_BMV2 + "".join(more[:63])).peers) == 64
    with pytest.raises(MaelstromError, match=r"line 86: .*at most 64 peers"):
        load(ON_BMV2 + "".join(more))


def test_files_that_are_no_site_files(load, tmp_path):
    with pytest.raises(MaelstromError, match="is empty"):
        load("# nothing\n")
    with pytest.raises(MaelstromError, match="line 1: expected keys"):
        load("just words")
    with pytest.raises(MaelstromError, match="nested too deeply"):
        load("[" * 5000)
    with pytest.raises(MaelstromError, match=r"cannot read .*No such file"):
        sitefile.load(tmp_path / "absent.yaml")


ROLES = """
titration: {rate: 16 Mbit/s, express: [EF, af41, 48]}
split: {ports: [443, 22]}
cache: On
"""


def test_roles_are_off_until_they_are_named(load):
    plain, active = load(SAMPLE + "split: off\ntitration:\n"), load(SAMPLE + ROLES)
    assert plain == load(SAMPLE) and not (plain.titration or plain.split or plain.cache)
    # Only order, which is kept by default, takes traffic through the helper.
    passive = SAMPLE + "    in_order: false\n"
    assert plain.diverts and not load(passive).diverts and load(passive + ROLES).diverts
    assert (active.titration.shock_absorber, active.titration.express) == (120_000, (46, 34, 48))
    assert (active.split.ports, active.cache.port) == ((22, 443), 6237)


@pytest.mark.parametrize(
    ("more", "peer", "cause"),
    [
        ("titration: on", "", "give the link's `rate`"),
        ("titration: {rate: 1M, express: gold}", "", "'gold' is not a DSCP"),
        ("split: {memory: 10MB}", "", "4096 connections need a memory of 269MB"),
        ("cache: {port: 6235}", "", "already repairs.port"),
        ("", "groups: 10.0.0.0/8", "not a multicast group"),
        ("", "groups: 224.0.0.0/4", "must stay on their own link"),
        ("", "groups: 'ff02::1'", "must stay on their own link"),
        ("", "rate_control: fast", "choose from rounds, asynch, proactive"),
        ("", "shards: 3", "not a power of two"),
    ],
)
def test_a_mistake_in_a_role_is_named(load, more, peer, cause):
    text = re.sub(r"(?m)^( +)code:", rf"\1{peer}\n\1code:", SAMPLE)
    text = re.sub(r"(?m)^helper:\n( .*\n)*", "", text)
    with pytest.raises(MaelstromError, match=re.escape(cause)):
        load(f"{text}\n{more}\n")
