"""The suite's own way to a switch that it did not start."""

import subprocess
import sys
from contextlib import closing

import pytest

from maelstrom.system import paths
from rig import switches


@pytest.mark.root
@pytest.mark.dpdk
def test_the_suite_takes_a_switchs_address_and_port_map(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remote")
    with closing(switches.Dpdk(folder)) as switch:
        site = folder / "site.yaml"
        site.write_text(
            "{version: 1, site: a, target: dpdk, helper: {interface: none}, prefixes: 10.1.0.0/24,"
            f" edge: {{address: 10.1.0.253}}, switch: {{address: '{switch.settings.address}'}}}}"
        )
        options = ["--switch", site, "--port-map", "lan=lan,wan=wan,helper=helper"]
        with switch.inside():
            result = subprocess.run(
                [sys.executable, "-m", "pytest", "ptf-tests/test_steering.py", "-v", *options],
                cwd=paths.ROOT,
                capture_output=True,
                text=True,
                timeout=120,
            )
    assert result.returncode == 0, result.stdout
    assert "forwarded_and_mirrored[remote] PASSED" in result.stdout
