"""The JSON Schema, the API's models, the commands and the manual all follow the one schema."""

import json
import re
from collections import defaultdict
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from maelstrom.cli import main
from maelstrom.client import ChannelSettings, PeerSettings
from maelstrom.config import sitefile
from maelstrom.model.errors import MaelstromError
from maelstrom.model.targets import TARGETS
from maelstrom.system import paths
from maelstrom_lab import layout
from maelstrom_lab.edges import EDGES
from maelstrom_lab.settings import LabSettings

SAMPLE = (paths.ROOT / "targets/linux/site.yaml").read_text()


def run(*words):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def schema():
    exported = json.loads(run("export", "schema"))
    Draft202012Validator.check_schema(exported)
    return exported


@pytest.fixture
def verdicts(schema, tmp_path):
    """Whether an editor takes the text, and whether the controller does."""

    def verdicts(text):
        (tmp_path / "site.yaml").write_text(text)
        valid = Draft202012Validator(schema).is_valid(YAML(typ="safe").load(text))
        return valid, sitefile.is_sound(tmp_path / "site.yaml")

    return verdicts


@pytest.mark.parametrize("target", ["linux", "tofino"])
def test_the_samples(verdicts, target):
    assert verdicts((paths.ROOT / f"targets/{target}/site.yaml").read_text()) == (True, True)


@pytest.mark.parametrize("target", TARGETS)
def test_what_init_writes(verdicts, target):
    assert verdicts(run("init", "-", "--target", target)) == (True, True)


@pytest.mark.parametrize("target", EDGES)
@pytest.mark.parametrize("more", [{"titrate": True}, {"helpers": (2, 2), "edge_ip_version": 6}])
def test_what_the_lab_writes(verdicts, target, more):
    unbuilt = SimpleNamespace(pids=lambda: defaultdict(int))
    edge = EDGES[target](layout.A, LabSettings((target, target), **more), unbuilt)
    assert verdicts(json.dumps(edge._site_file())) == (True, True)


@pytest.mark.parametrize(
    ("more", "is_sound"),
    [
        ("split: on\ncache: false\ntitration:\nrack:\nexclude:\napi:\ncarrier: off", True),
        ("split: {ports: 443}\nexclude: {protocol: udp}\nrepairs: {port: '7000', dscp: EF}", True),
        ("rack: {etcd: 'http://127.0.0.1', lease: 5s}\nhelper: {reorder: 0}", True),
        ("    in_order: yes\n    rate_control: off\n    groups: 239.1.1.1", True),
        ("    by_sise: true", False),
        ("    delayed: perhaps", False),
        ("    hold: 50", False),
        ("  c: {address: 10.3.0.253}", False),
        ("mode: watch", False),
        ("repairs: {port: 65536}", False),
        ("repairs: {port: high}", False),
        ("repairs: {port: }", False),
        ("titration: {margin: 1}", False),
        ("rack: on", False),
        ("api: {tls: {cert: site.yaml}}", False),
    ],
)
def test_an_editor_and_the_controller_agree(verdicts, more, is_sound):
    assert verdicts(SAMPLE + more) == (is_sound, is_sound)


def test_a_peers_keys_are_the_same_in_the_file_the_api_and_the_commands(schema):
    def options(group):
        found = {each.name for each in main.commands[group].commands["set"].params}
        return found - {"name", "site", "dry_run", "as_json"}

    keys = set(schema["$defs"]["Peer"]["properties"])
    assert keys == set(PeerSettings.model_fields) == options("peer")
    of_the_channel = keys - {"address", "prefixes", "key_file"}
    assert of_the_channel == set(ChannelSettings.model_fields) == options("channel")


def test_what_the_controller_works_out_is_no_key(tmp_path):
    for field in ("key", "channel", "muted", "crowded_out"):
        (tmp_path / "site.yaml").write_text(f"{SAMPLE}    {field}: 1")
        with pytest.raises(MaelstromError, match=f"line 23: peers.b.{field}: unknown key"):
            sitefile.load(tmp_path / "site.yaml")


def test_the_manual_names_every_key(schema):
    spans = re.findall(r"`([\w.]+)`", (paths.ROOT / "docs/site-file.md").read_text())
    named = {word for span in spans for word in span.split(".")}
    sections = (schema, *schema["$defs"].values())
    assert {key for each in sections for key in each["properties"]} <= named
