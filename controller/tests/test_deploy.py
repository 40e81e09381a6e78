"""The files that Maelstrom writes for operators, and for other programs."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from maelstrom.cli import main
from maelstrom.config import sitefile
from maelstrom.model.targets import TARGETS
from maelstrom.system import paths


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.mark.parametrize("target", TARGETS)
def test_a_new_site_file_is_sound_and_uses_auto(tmp_path, target):
    assert run("init", tmp_path / "a.yaml", "--target", target).exit_code == 0
    assert sitefile.load(tmp_path / "a.yaml").peers[0].auto


def test_init_overwrites_nothing_and_writes_nothing_wrong(tmp_path):
    file = tmp_path / "a.yaml"
    assert "listed twice" in run("init", file, "--prefix", "10.2.0.0/24").output
    assert not file.exists()
    file.write_text("mine")
    assert "it exists" in run("init", file).output
    assert file.read_text() == "mine"


def test_what_is_commented_out_works(tmp_path, certificates):
    text = re.sub(r"# (?=\w+:( [^ ]+| \{.*)?$|  )", "", run("init", "-").output, flags=re.M)
    for name in ("b.key", "api.token"):
        (tmp_path / name).write_text("0123456789abcdef")
    for ending in ("pem", "key"):
        shutil.copy(certificates / f"server.{ending}", tmp_path / f"api.{ending}")
    (tmp_path / "a.yaml").write_text(text)
    site = sitefile.load(tmp_path / "a.yaml")
    assert site.api.tls and site.peers[0].key and site.exclude and site.edge.vlan
    assert site.peers[0].key not in run("check", tmp_path / "a.yaml", "--json").output


def test_each_alert_fires(promtool):
    tests = Path(__file__).with_name("alerts_test.yaml")
    done = subprocess.run([promtool, "test", "rules", tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    fired = re.findall(r"alertname: (\w+)\n +exp_alerts", tests.read_text())
    assert set(fired) == set(re.findall(r"alert: (\w+)", run("export", "alerts").output))


def test_systemd_accepts_the_units(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    run("export", "units", tmp_path)
    units = [
        tmp_path / unit.name.replace("@", "@a")
        for unit in (paths.ROOT / "deploy/systemd").glob("*.service")
    ]
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert done.returncode == 0 and "maelstrom-" not in done.stderr, done.stderr
