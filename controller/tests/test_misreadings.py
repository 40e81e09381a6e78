"""What has two readings, what is impossible, and what must not take long, wherever it comes in."""

import json
import os
import threading
from ipaddress import ip_network
from pathlib import Path

import pytest
from click.testing import CliRunner

from maelstrom.cli import main
from maelstrom.config import sitefile
from maelstrom.config.configuration import Configuration
from maelstrom.model.errors import MaelstromError
from maelstrom.system import paths, reading

SAMPLE = (paths.ROOT / "targets/linux/site.yaml").read_text()


@pytest.fixture
def patch(tmp_path):
    def patch(changes, text=SAMPLE):
        return Configuration(tmp_path / "site.yaml", text).patched(changes).site()

    return patch


def peer(**keys):
    return {"peers": {"b": keys}}


def edge(**keys):
    return {"edge": keys}


REFUSED = [
    (peer(prefixes=["10.2.0.0"]), r"a network \(such as 10.2.0.0/16\) or one host \(10.2.0.0/32\)"),
    (peer(prefixes="fd00:2::"), r"fd00:2::/32\) or one host \(fd00:2::/128\)"),
    (peer(groups="239.1.1.0"), "239.1.1.0/24.* or one host"),
    ({"exclude": [{"prefix": "10.9.0.0"}]}, "a network .* or one host"),
    (peer(budget="40MB/S"), "320Mbit/s.* or .*40Mbit/s"),
    ({"titration": {"rate": "100mB/s"}}, "800Mbit/s.* or .*100Mbit/s"),
    ({"helper": {"window": "256Mb"}}, "32MB.* or .*256MB"),
    ({"split": {"ports": []}}, "all ports or none"),
    ({"split": {"ports": None}}, "`split: on`|`on` or `off`"),
    ({"cache": {}}, "on, with the defaults, or off"),
    ({"exclude": [{"protocol": "udp", "port": None}]}, "port: the value is missing"),
    (edge(address="10.1.0.255"), "the broadcast address of 10.1.0.0/24"),
    (edge(address="10.1.0.0"), "the network address of 10.1.0.0/24"),
    (edge(address="255.255.255.255"), "the broadcast address"),
    (edge(gateway="10.1.0.255"), "the broadcast address"),
    (edge(address="10.2.0.9"), r"lies in 10.2.0.0/24 \(peers.b.prefixes\)"),
    (peer(prefixes=["10.2.0.0/24", "10.1.1.0/24"]) | edge(address="10.1.1.1"), "other end"),
    (peer(address="10.2.0.255"), "the broadcast address of 10.2.0.0/24"),
    (peer(address="10.1.0.9"), r"lies in 10.1.0.0/24 \(prefixes\)"),
    (peer(budget="1" * 30_000), "too long: it has 30,000 characters"),
    (peer(budget="1" * 4000 + "x1"), "is not a rate"),
    ({"\ud800": "1"}, "not a character of text"),
    (peer(key_file="/dev/zero"), "it is a device"),
    (peer(key_file="."), "it is a folder"),
]


def overlaid(document, changes):
    if not (isinstance(document, dict) and isinstance(changes, dict)):
        return changes
    return document | {key: overlaid(document.get(key), each) for key, each in changes.items()}


@pytest.mark.parametrize(("changes", "cause"), REFUSED, ids=range(len(REFUSED)))
def test_the_file_and_the_api_refuse_alike(load, patch, tmp_path, changes, cause):
    written = overlaid(Configuration(tmp_path, SAMPLE).document, changes)
    with pytest.raises(MaelstromError, match=rf"line \d+: .*({cause})"):
        load(json.dumps(written, indent=1))
    with pytest.raises(MaelstromError, match=cause):
        patch(changes)


def test_what_has_one_reading_is_accepted(patch):
    site = patch(peer(prefixes=["10.2.0.7", "10.2.0.0/32", "fd00:2::100"]))
    assert list(map(str, site.peers[0].prefixes)) == [
        "10.2.0.7/32",
        "10.2.0.0/32",
        "fd00:2::100/128",
    ]
    wide = patch({"prefixes": "10.1.0.0/16", **edge(address="10.1.0.255")})
    assert str(wide.edge.address) == "10.1.0.255"
    narrow = patch({"prefixes": "10.1.0.252/31"})
    assert narrow.edge.address == narrow.prefixes[0].broadcast_address
    assert patch({"split": None}, SAMPLE + "split: {ports: [443]}\n").split is None
    assert [len(patch({"peers": given}).peers) for given in ({}, None)] == [1, 0]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"peers": []}, "no change or the removal of every peer"),
        ({"peers": ""}, "peers: expected keys"),
        ({"helper": []}, "helper: expected keys"),
        ({"helper": {"window": "256Mb"}}, "may mean bits"),
        ({"peers": dict.fromkeys(map(str, range(100_000)), 1)}, "at most 5,000"),
    ],
)
def test_a_patch_does_not_pass_for_something_else(patch, changes, cause):
    with pytest.raises(MaelstromError, match=cause):
        patch(changes, SAMPLE + "helper: {window: 256MB}\n")


@pytest.mark.parametrize("mark", "\u2028\u2029\f\v\x85\x1c")
def test_a_comment_ends_only_with_its_line(load, mark):
    assert load(f"{SAMPLE}# Later:{mark}mode: observe\n").mode == "protect"
    assert load(f"{SAMPLE}{mark}\n{mark}mode: observe\n").mode == "observe"
    with pytest.raises(MaelstromError, match="line 24: mode"):
        load(f"{SAMPLE}# one{mark}two\nmode: x\n")


@pytest.mark.parametrize("directive", ["%YAML 1.0", "%YAML:1.0", "%YAML 1.1", "%YAML 1.3"])
def test_a_version_directive(load, directive):
    assert load(f"{directive}\n---\n{SAMPLE}exclude: ~\n") == load(SAMPLE)


def test_merge_keys(load):
    text = SAMPLE.replace("  b:", "  b: &b") + (
        "  c: {Flush-Age: 20ms, <<: *b, address: 10.3.0.253, prefixes: 10.3.0.0/24}\n"
        "  d:\n    <<: [{budget: 2M}, *b]\n    address: 10.4.0.253\n    prefixes: 10.4.0.0/24\n"
    )
    b, c, d = load(text).peers
    assert (c.code, c.flush_age, c.prefixes) == (b.code, 0.02, (ip_network("10.3.0.0/24"),))
    assert (d.code, d.flush_age, d.budget) == (b.code, 0.01, 2_000_000)


def test_a_change_to_one_peer_leaves_those_that_merge_it_alone(patch):
    text = (
        SAMPLE.replace("  b:", "  b: &b") + "  c: {<<: *b, address: 10.3.0.1, prefixes: 10.3.0.1}"
    )
    assert [each.budget for each in patch(peer(budget="2M"), text).peers] == [2 * 10**6, 10**6]


def test_a_dscp_may_have_a_name_everywhere(load):
    site = load(SAMPLE + "repairs: {dscp: AF41}\nexclude: [{dscp: af41}, {dscp: EF}]\n")
    assert (site.repairs.dscp, [rule.dscp for rule in site.exclude]) == (34, [34, 46])


def aliases(step):
    return "a0: &a0 {k: v}\n" + "".join(
        f"a{n}: &a{n} {step.format(', '.join([f'*a{n - 1}'] * 30))}\n" for n in range(1, 7)
    )


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (
            "  c: {code: xor:8:1,19,41, shards: 2}",
            'line 23: code: .*quote it, as in "xor:8:1,19,41"',
        ),
        ("split: {ports: 80,443}", r"line 23: ports: .*\[80,443\]"),
        ("  c: {<<: 1}", "`<<` takes keys"),
        (aliases("[{}]"), "too many values"),
        (aliases("{{<<: [{}]}}"), "a0: unknown key"),
        ("exclude: &a [*a]", "nested too deeply"),
        ("exclude: " + "{a: " * 50_000, "nested too deeply"),
        ("exclude: [" + "1," * 400_000 + "]", "too many values"),
        ('mode: "\\UFFFFFFFF"', "is not YAML"),
        ("#" * 10**6, "longer than 1000000 bytes"),
    ],
    ids=range(10),
)
def test_yaml_that_is_refused(load, more, cause):
    with pytest.raises(MaelstromError, match=cause):
        load(SAMPLE + more)


@pytest.mark.parametrize(
    "more",
    [
        "    key_file: pipe",
        "api: {token_file: pipe}",
        "api: {tls: {cert: pipe, key: pipe}}",
        "rack: {etcd: 'https://127.0.0.1', ca: pipe}",
        "rack: {etcd: 'https://127.0.0.1', user: u, password_file: pipe}",
    ],
)
def test_a_site_file_names_no_pipe(load, tmp_path, more):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(MaelstromError, match=r"line 23: .*it is a pipe"):
        load(SAMPLE + more)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("check pipe", "pipe (FIFO) that nothing writes to"),
        ("check /dev/zero", "it is a device"),
        ("run pipe", "it is a pipe"),
        ("--api https://127.0.0.1:1 --token-file pipe peer list", "nothing writes to"),
        ("--api https://127.0.0.1:1 --ca pipe peer list", "it is a pipe"),
        ("config set exclude=[{protocol:_udp,port:_}]", "port: the value is missing"),
        ("config set peers.b={code:_xor:8:1,19,41}", "quote it"),
        ("config set " + "a." * 5000 + "a=1", "nested too deeply"),
        ("init - --prefix 10.1.0.0", "a network"),
        ("plan code --loss 1% --rate 40MB/S", "may mean bytes"),
        ("plan multicast --nodes 3 --buffer 64Kb", "may mean bits"),
    ],
    ids=range(11),
)
def test_commands_refuse_the_same(tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MAELSTROM_RUN_DIR", str(tmp_path))
    os.mkfifo("pipe")
    result = CliRunner().invoke(main, [word.replace("_", " ") for word in words.split()])
    assert result.exit_code == 1 and cause in result.output


def test_check_reads_a_pipe_to_its_end_but_not_for_ever(load, monkeypatch):
    out, into = os.pipe()
    pipe = Path(f"/dev/fd/{out}")
    with monkeypatch.context() as hurried, pytest.raises(MaelstromError, match="did not end"):
        hurried.setattr(reading, "PIPE_SECONDS", 0.01)
        sitefile.load(pipe)

    def write():
        with open(into, "w") as stream:
            stream.write("# More than a pipe holds.\n" * 5000 + SAMPLE)

    threading.Thread(target=write).start()
    assert sitefile.load(pipe) == load(SAMPLE)
    os.close(out)


def test_every_byte_of_a_binary_key_counts(load, tmp_path):
    def key(secret):
        (tmp_path / "key").write_bytes(secret)
        return load(SAMPLE + "    key_file: key").peers[0].key

    assert key(b"\x81" * 32) != key(b"\x8d" * 32)
    assert key(b"0123456789abcdef\n") == key("0123456789abcdef\r\n".encode("utf-16"))


@pytest.mark.root
def test_the_machines_own_address_and_an_empty_list_of_peers(machine):
    def add(address):
        added = machine.spawn(*machine.enter, "ip", "address", "add", address, "dev", "lan0-far")
        assert added.wait() == 0

    add("10.1.0.5/24")
    add("10.1.0.6/24")
    machine.file.write_text(SAMPLE.replace("10.1.0.253", "10.1.0.6"))
    for command in ("check", "run"):
        refusal = machine.command(command, machine.file).stderr
        assert "line 9: edge.address: 10.1.0.6 is this machine's own, on lan0-far" in refusal
    machine.file.write_text(SAMPLE)
    machine.start("run")
    machine.status(lambda status: status["switch"]["up"])
    assert "machine's own" in machine.command("config", "set", "edge.address=10.1.0.5").stderr
    assert "removal of every peer" in machine.command("config", "set", "peers=[]").stderr
    assert list(machine.status(bool)["peers"]) == ["b"]
